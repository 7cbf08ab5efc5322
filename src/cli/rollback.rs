//! `deploy rollback`: deploy an earlier revision again.

use super::context::Context;
use super::environment::{AllReleases, EnvArgs};
use super::flags::{Releasing, parse_tag};
use crate::plan::Policy;
use crate::problem::Result;
use crate::run::{Intent, Release};

/// Go back to an earlier revision of a tag
///
/// A rollback is an ordinary plan, with guards and pruning, and is recorded as a new revision.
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

impl Args {
    pub fn asked(&self, context: &Context) -> (Release, Intent) {
        let policy = Policy { tag: self.gc_tag.clone(), message: self.releasing.message(), ..Policy::default() };
        (context.release(policy), Intent::Rollback(self.revision))
    }
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    context.change(&args.releasing.output, Ok(args.asked(context))).await
}
