//! `deploy rollback`: deploy an earlier revision again.

use super::context::Context;
use super::flags::{Collection, Release, parse_tag};
use crate::event::Event;
use crate::plan::Policy;
use crate::problem::Result;
use crate::run::Purpose;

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
    release: Release,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let prepare = async {
        let session = context.session(Some(&args.gc_tag)).await?;
        let (tag, history_secrets) = (Some(args.gc_tag.clone()), args.release.history_secrets);
        let job = session.rollback(args.revision, Policy { tag, history_secrets, ..args.collection.policy() }).await?;
        if let Purpose::Rollback { from, to } = job.purpose {
            context.events.send(Event::Note(format!("rolling back from revision {from} to revision {to}")));
        }
        Ok((session, job))
    };
    context.change(&args.release.output, args.release.settings(), prepare).await
}
