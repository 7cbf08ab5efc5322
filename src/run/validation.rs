//! Checks the input against the server's kinds and schemas, and its own CRDs.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::Session;
use crate::cluster::Reader;
use crate::object::kinds::is_built_in;
use crate::object::{Catalog, Object, text};
use crate::plan::{Desired, Input, Role};
use crate::problem::{Problem, Result, some_of};
use crate::schema::{self, Schemas};

impl Session {
    pub async fn schemas(&self, input: &Input) -> Result<Schemas> {
        let defined = input.defined_kinds();
        let is_needed = |config: &&Object| {
            let (api_version, kind) = (config.api_version(), config.kind());
            defined.exact(api_version, kind).is_none() && self.catalog.exact(api_version, kind).is_some()
        };
        let versions: BTreeSet<&str> =
            input.selected().map(|it| &it.config).filter(is_needed).map(Object::api_version).collect();
        let mut schemas =
            self.cluster.schemas(&versions).await.map_err(|error| error.during("cannot read the server's OpenAPI"))?;
        input.selected().filter(|desired| desired.id.is_crd()).for_each(|crd| schemas.add_crd(&crd.config));
        Ok(schemas)
    }

    /// Everything that is wrong with the input.
    pub fn faults(&self, input: &Input, schemas: &Schemas, is_validated: bool, ignore_unknown: bool) -> Vec<Problem> {
        let mut problems = input.faults.clone();
        problems.extend(self.unknown_kinds(input, ignore_unknown));
        for desired in input.selected().filter(|desired| is_validated && desired.role == Role::Applied) {
            let found = schema::validate(&desired.config, schemas.of(&desired.config));
            problems.extend(found.into_iter().map(|it| desired.own(it)).filter(|it| !input.faults.contains(it)));
        }
        problems
    }

    /// Objects of kinds that neither the server nor the input defines.
    fn unknown_kinds(&self, input: &Input, ignore_unknown: bool) -> Vec<Problem> {
        let defined = input.defined_kinds();
        let services = input.selected().filter(|desired| desired.id.is("apiregistration.k8s.io", "APIService"));
        let promised: HashSet<&str> = services.map(|service| text(&service.config["spec"]["group"])).collect();
        let check = |desired: &Arc<Desired>| {
            let (api_version, kind) = (desired.config.api_version(), desired.config.kind());
            // A CRD in the input decides, also about the versions that it takes away.
            let catalog: &Catalog = if defined.preferred(&desired.id).is_some() { &defined } else { &self.catalog };
            if catalog.exact(api_version, kind).is_some() || promised.contains(desired.config.group()) {
                return None;
            }
            let problem = desired.problem(format!("the server does not serve {api_version} {kind}"));
            let kinds: Vec<&str> = self.catalog.all().map(|resource| resource.kind.as_str()).collect();
            let similar = similar::get_close_matches(kind, &kinds, 1, 0.8).first().copied().unwrap_or(kind);
            let elsewhere = some_of(catalog.named(similar).iter().map(|it| format!("{} {}", it.api_version, it.kind)));
            let define_it = "add its CRD to the input, or pass --ignore-unknown if this run installs it another way";
            Some(problem.hint(match () {
                () if self.catalog.dead.contains(api_version) => "its APIService is not available".to_owned(),
                () if elsewhere.is_empty() => define_it.to_owned(),
                () if is_built_in(desired.config.group()) => format!("did you mean {elsewhere}?"),
                () => format!("did you mean {elsewhere}? If not, {define_it}"),
            }))
        };
        let unknown: Vec<Problem> = input.selected().filter_map(check).collect();
        if !ignore_unknown {
            return unknown;
        }
        unknown.into_iter().for_each(|problem| self.events.warn(Problem { hint: None, ..problem }));
        Vec::new()
    }
}
