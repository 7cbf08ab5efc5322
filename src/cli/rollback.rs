//! `deploy rollback`: deploy an earlier revision again.

use super::context::Context;
use super::flags::{Collection, Releasing, parse_tag};
use crate::plan::Policy;
use crate::problem::Result;
use crate::run::Intent;

/// Go back to an earlier revision of a tag
///
/// A rollback is an ordinary plan, with guards and collection, and is recorded as a new revision.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  deploy rollback --gc-tag web --wait
  deploy rollback 7 --gc-tag web --dry-run")]
pub struct Args {
    /// The revision to go back to [default: the last complete one that was not rolled back from]
    revision: Option<u64>,
    /// The tag to roll back
    #[arg(long, value_name = "TAG", value_parser = parse_tag)]
    gc_tag: String,
    #[command(flatten)]
    collection: Collection,
    #[command(flatten)]
    releasing: Releasing,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let release =
        args.releasing.apply_to(context.release(Policy { tag: Some(args.gc_tag), ..args.collection.policy() }));
    context.change(&args.releasing.output, Ok((release, Intent::Rollback(args.revision)))).await
}
