//! `deploy rollback`: deploy an earlier revision again.

use super::changing::change;
use super::context::Context;
use super::environment::{AllReleases, EnvArgs, Inputs, Scope};
use super::flags::{Releasing, parse_tag};
use super::parse::usage_error;
use crate::plan::Policy;
use crate::problem::Result;
use crate::run::{Intent, Rollout};

/// Go back to an earlier revision of a tag
///
/// A rollback is an ordinary plan, with pruning, and is recorded as a new revision. With --all-releases it
/// undoes the environment's last rollout.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  deploy rollback --env production --release api
  deploy rollback --gc-tag web --wait
  deploy rollback 7 --gc-tag web --dry-run")]
pub struct Args {
    /// The revision to go back to [default: the last complete one that was not rolled back from]
    pub revision: Option<u64>,
    /// The tag to roll back
    #[arg(long, value_name = "TAG", value_parser = parse_tag, required_unless_present = "env")]
    gc_tag: Option<String>,
    #[command(flatten)]
    pub environment: EnvArgs,
    #[command(flatten)]
    pub all: AllReleases,
    #[command(flatten)]
    pub releasing: Releasing,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let choice = &args.environment;
    choice.require_choice(&args.all, "rollback");
    if choice.env.is_some() && args.revision.is_some() && choice.release.len() != 1 {
        usage_error("each release counts its own revisions, so a revision's number needs exactly one --release");
    }
    let policy = Policy { tag: args.gc_tag, message: args.releasing.message(), ..Policy::default() };
    let asked = (context.release(policy), Intent::Rollback(args.revision));
    let rollout = choice.rollout(Ok(asked), Scope::reading(Inputs::None), context).await;
    let rollout = rollout.map(|rollout| Rollout { undoes_the_last: args.all.all_releases, ..rollout });
    change(rollout, choice, &args.releasing.output, context).await
}
