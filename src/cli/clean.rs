//! `deploy clean`: remove leftovers of given kinds by label.

use super::changing::change;
use super::context::Context;
use super::environment::{EnvArgs, Inputs, Scope};
use super::flags::Output;
use crate::object::{Filter, Selector};
use crate::plan::{CleanOptions, Policy};
use crate::problem::{Problem, Result};
use crate::run::Intent;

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
    output: Output,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let asked = if args.selector.is_empty() {
        Err(Problem::new("the selector is empty, so it would match everything").hint("give -l KEY=VALUE").into())
    } else {
        let policy = Policy { filter: Filter { targets: Vec::new(), selector: args.selector }, ..Policy::default() };
        let options =
            CleanOptions { kinds: args.kind, except_kinds: args.except_kind, all_namespaces: args.all_namespaces };
        Ok((context.release(policy), Intent::Clean(options)))
    };
    let alone = EnvArgs::default();
    change(alone.rollout(asked, Scope::reading(Inputs::None), context).await, &alone, &args.output, context).await
}
