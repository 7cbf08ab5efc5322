//! Which kinds `clean` looks through.

use std::sync::Arc;

use super::{CleanOptions, Input, Policy, Purpose, Request};
use crate::object::{Catalog, Resource, kinds};
use crate::problem::{Problem, some_of};

#[derive(Clone)]
pub struct Sweep {
    pub kinds: Vec<Arc<Resource>>,
    /// Empty for all namespaces.
    pub namespace: String,
    /// Claims are among the excepted kinds, so an owner that would take one with it stays too.
    pub keeps_claims: bool,
}

pub fn request(
    options: &CleanOptions,
    mut policy: Policy,
    catalog: &Catalog,
    namespace: &str,
) -> Result<Request, Problem> {
    let mut warnings = Vec::new();
    let mut excepted = options.except_kinds.iter().flat_map(|name| catalog.named(name));
    let sweep = Sweep {
        kinds: resolve(options, catalog, &mut warnings)?,
        namespace: if options.all_namespaces { String::new() } else { namespace.to_owned() },
        keeps_claims: excepted.any(|kind| kind.full_name() == "persistentvolumeclaims"),
    };
    // Naming a kind is consent to destroy its data.
    let named = sweep.kinds.iter().filter(|_| !options.kinds.is_empty()).map(|it| format!("{}/*", it.kind));
    let is_kept = |target: &String| target.starts_with("PersistentVolume") && policy.consent.volumes == Some(false);
    let named = Vec::from_iter(named.filter(|target| !is_kept(target)).filter_map(|target| target.parse().ok()));
    policy.consent.targets.extend(named);
    Ok(Request { warnings, ..Request::new(Purpose::Clean(sweep), Input::empty(namespace), policy) })
}

fn resolve(
    options: &CleanOptions,
    catalog: &Catalog,
    warnings: &mut Vec<Problem>,
) -> Result<Vec<Arc<Resource>>, Problem> {
    let mut kinds: Vec<&Arc<Resource>> =
        catalog.collectable().filter(|it| options.kinds.is_empty() && it.namespaced).collect();
    for name in &options.kinds {
        let found = catalog.named(name);
        // As in kubectl, `Service` means Kubernetes' own, whatever else has that name.
        let own = found.iter().find(|resource| kinds::is_built_in(resource.group()));
        match (own, &found[..]) {
            (Some(only), _) | (None, [only]) => kinds.push(only),
            (None, []) => warnings.push(Problem::new(format!("the server does not serve the kind {name}"))),
            (None, several) => {
                let names = some_of(several.iter().map(|resource| resource.full_name()));
                return Err(
                    Problem::new(format!("several kinds are called {name}")).hint(format!("name one of {names}"))
                );
            }
        }
    }
    for name in &options.except_kinds {
        let found = catalog.named(name);
        let is_also_asked_for = options.kinds.iter().any(|kind| kind.eq_ignore_ascii_case(name));
        if found.is_empty() && !is_also_asked_for {
            let problem = Problem::new(format!("--except-kind names {name}, which the server does not serve"));
            // With every kind in play, a misspelt exception would delete the very thing that it was to save.
            if options.kinds.is_empty() {
                return Err(problem.hint("check its spelling, or leave it out"));
            }
            warnings.push(problem);
        }
        kinds.retain(|kind| !found.contains(kind));
    }
    kinds.sort();
    kinds.dedup();
    Ok(kinds.into_iter().cloned().collect())
}
