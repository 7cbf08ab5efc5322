//! `deploy clean`: remove leftovers of given kinds by label.

use std::sync::Arc;

use super::context::Context;
use super::flags::{Containers, Output, Waiting};
use crate::event::Events;
use crate::object::{Catalog, Filter, Resource, Selector};
use crate::plan::Policy;
use crate::problem::{Problem, Result, some_of};
use crate::run::{Job, Purpose, Sweep};

/// Delete leftovers that match a label selector
///
/// Leaves what a controller or a tag owns and what is marked to be kept. Carries on past a kind that fails.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  deploy clean --kind ConfigMap --kind jobs.batch -l pipeline=preview-12 -n previews
  deploy clean --except-kind PersistentVolumeClaim -l app=old -A --dry-run")]
pub struct Args {
    /// The labels that an object must have
    #[arg(short = 'l', long, help_heading = "Choosing")]
    selector: Selector,
    /// A kind, plural or short name, perhaps with .GROUP (repeatable) [default: every namespaced kind]
    #[arg(long, value_delimiter = ',', required_unless_present = "except_kind", help_heading = "Choosing")]
    kind: Vec<String>,
    /// A kind to leave alone (repeatable)
    #[arg(long, value_name = "KIND", value_delimiter = ',', help_heading = "Choosing")]
    except_kind: Vec<String>,
    /// Look in every namespace, in place of that of -n or the context
    #[arg(short = 'A', long, help_heading = "Choosing")]
    all_namespaces: bool,
    #[command(flatten)]
    containers: Containers,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let prepare = async {
        if args.selector.is_empty() {
            return Err(Problem::new("the selector is empty, so it would match everything")
                .hint("give -l KEY=VALUE")
                .into());
        }
        let session = context.session(None).await?;
        let namespace = if args.all_namespaces { String::new() } else { session.cluster.namespace.clone() };
        let sweep = Sweep { kinds: kinds(&args, &session.catalog, &context.events)?, namespace };
        let mut excepted = args.except_kind.iter().flat_map(|name| session.catalog.named(name));
        let policy = Policy {
            keep_claims: excepted.any(|kind| kind.full_name() == "persistentvolumeclaims"),
            filter: Filter { targets: Vec::new(), selector: args.selector.clone() },
            ..args.containers.policy()
        };
        Ok((session, Job { purpose: Purpose::Sweep, policy, sweep: Some(sweep), ..Job::default() }))
    };
    let mut settings = args.waiting.settings();
    settings.execute.carry_on = true;
    context.change(&args.output, settings, prepare).await
}

fn kinds(args: &Args, catalog: &Catalog, events: &Events) -> Result<Vec<Arc<Resource>>, Problem> {
    let mut kinds: Vec<&Arc<Resource>> =
        catalog.collectable().filter(|it| args.kind.is_empty() && it.namespaced).collect();
    for name in &args.kind {
        let found = catalog.named(name);
        // As in kubectl, `Service` means Kubernetes' own, whatever else has that name.
        let own = found.iter().find(|resource| crate::object::kinds::is_built_in(resource.group()));
        match (own, &found[..]) {
            (Some(only), _) | (None, [only]) => kinds.push(only),
            (None, []) => events.warn(Problem::new(format!("the server does not serve the kind {name}"))),
            (None, several) => {
                let names = some_of(several.iter().map(|resource| resource.full_name()));
                return Err(
                    Problem::new(format!("several kinds are called {name}")).hint(format!("name one of {names}"))
                );
            }
        }
    }
    for name in &args.except_kind {
        let found = catalog.named(name);
        let is_also_asked_for = args.kind.iter().any(|kind| kind.eq_ignore_ascii_case(name));
        if found.is_empty() && !is_also_asked_for {
            let problem = Problem::new(format!("--except-kind names {name}, which the server does not serve"));
            // With every kind in play, a misspelt exception would delete the very thing that it was to save.
            if args.kind.is_empty() {
                return Err(problem.hint("check its spelling, or leave it out"));
            }
            events.warn(problem);
        }
        kinds.retain(|kind| !found.contains(kind));
    }
    kinds.sort();
    kinds.dedup();
    Ok(kinds.into_iter().cloned().collect())
}
