//! `deploy validate`: check the input against the server's schemas.

use std::collections::BTreeSet;

use super::context::Context;
use super::flags::require_input;
use super::input::InputArgs;
use crate::object::{Id, Manifest};
use crate::plan::{Policy, Role, order};
use crate::problem::{Failure, Problem, Result, some_of};

/// Check the input against the server's schemas and its own CRDs, and report every fault
#[derive(clap::Args)]
#[command(after_help = "Examples:
  deploy validate -J lib environments/production.jsonnet
  deploy validate --ignore-unknown=false manifests/")]
pub struct Args {
    /// Only warn of a kind that nothing defines
    #[arg(long, default_value_t = true)]
    ignore_unknown: bool,
    /// Evaluate twice, and fail if the results differ, since such an input is never unchanged
    #[arg(long, default_value_t = true)]
    repeat_eval: bool,
    #[command(flatten)]
    input: InputArgs,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    require_input(&args.input);
    let source = args.input.source(context)?;
    let load = context.spawn(move || {
        let manifests = source.load()?;
        if args.repeat_eval && source.is_repeatable() {
            check_same(&manifests, &source.load()?)?;
        }
        Ok(manifests)
    });
    let (session, manifests) = context.session_with(None, load).await?;
    let input =
        session.input(manifests, &Policy { filter: args.input.filter(), ..Policy::default() }, |_| Role::Applied)?;
    let mut problems = session.faults(&input, &session.schemas(&input).await?, true, args.ignore_unknown);
    let configs: Vec<_> = input.objects.iter().map(|desired| &desired.config).collect();
    problems.extend(order::creation(&configs, |_| false).err().into_iter().flat_map(|failure| failure.0));
    Failure::check(problems)?;
    let count = input.selected().count();
    context.console.print(&format!("{count} {} valid\n", if count == 1 { "object is" } else { "objects are" }))
}

fn check_same(first: &[Manifest], second: &[Manifest]) -> Result<(), Problem> {
    let differing = first.iter().zip(second).filter(|(a, b)| a.object != b.object).map(|(a, _)| a);
    let extra = first.iter().skip(second.len()).chain(second.iter().skip(first.len()));
    let ids: BTreeSet<Id> = differing.chain(extra).map(|manifest| manifest.object.id()).collect();
    if ids.is_empty() {
        return Ok(());
    }
    let problem = Problem::new(format!("two evaluations of the input differ in {}", some_of(ids)));
    Err(problem.hint("look for random values or times, often in a Helm chart, or pass --repeat-eval=false"))
}
