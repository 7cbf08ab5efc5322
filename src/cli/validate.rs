//! `deploy validate`: check the input against the server's schemas.

use std::collections::BTreeSet;

use super::context::Context;
use super::environment::EnvArgs;
use super::input::InputArgs;
use crate::input::{Destination, Source};
use crate::object::{Id, Manifest};
use crate::plan::Policy;
use crate::problem::{Problem, Result, some_of};
use crate::run::{self, Session};

/// Check the input against the server's schemas and its own CRDs, and report every fault
#[derive(clap::Args)]
#[command(after_help = "Examples:
  deploy validate -J lib environments/production.jsonnet
  deploy validate --ignore-unknown=false manifests/")]
pub struct Args {
    /// Only warn of a kind that nothing defines
    #[arg(long, default_value_t = true)]
    pub ignore_unknown: bool,
    /// Evaluate twice, and fail if the results differ, since such an input is never unchanged
    #[arg(long, default_value_t = true)]
    pub repeat_eval: bool,
    #[command(flatten)]
    pub environment: EnvArgs,
    #[command(flatten)]
    pub input: InputArgs,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    args.environment.require_input(&args.input);
    let source = args.input.source(context)?;
    let load = |source: Source| {
        let events = context.events().clone();
        context.control.spawn(move || {
            let manifests = run::read_input(&source, &events)?.manifests;
            match source.chart {
                _ if !args.repeat_eval => {}
                None if source.is_repeatable() => check_same(&manifests, &source.load()?)?,
                _ => check_repeatable(&source)?,
            }
            Ok(manifests)
        })
    };
    let mut release = context.release(Policy { filter: args.input.filter(), ..Policy::default() });
    release.target = super::tanka::bind(release.target, Some(&source), context).await?;
    let (session, manifests) = if source.chart.is_some() {
        let session = Session::open(&release, &context.control).await?;
        let destination =
            Destination { compares_renderings: args.repeat_eval, ..session.chart_destination(&release, &[]).await? };
        (session, load(Source { destination, ..source }).await?)
    } else {
        Session::open_with(&release, &context.control, load(source)).await?
    };
    let input = session.input(manifests, &release.policy)?;
    let count = input.selected().count();
    session.validate(input, args.ignore_unknown).await?;
    context.console.print(&(verdict(count) + "\n"))
}

pub fn verdict(count: usize) -> String {
    format!("{count} {} valid", if count == 1 { "object is" } else { "objects are" })
}

/// A chart has compared its own two renderings. A password that it generates differs only until it exists.
pub fn check_repeatable(source: &Source) -> Result<()> {
    let paths = Source { chart: None, ..source.clone() };
    if paths.is_repeatable() {
        check_same(&paths.load()?, &paths.load()?)?;
    }
    Ok(())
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
