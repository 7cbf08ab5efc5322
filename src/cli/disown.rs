//! `deploy disown`: let objects go without deleting them.

use super::context::Context;
use super::flags::parse_tag;
use super::revisions::refuse_environment;
use crate::event::Event;
use crate::object::{Filter, Target};
use crate::plan::Policy;
use crate::problem::{Failure, Result};
use crate::report::outcome::Format;
use crate::report::tags;
use crate::run::{Disowned, Intent, Session};

/// Take objects out of a tag, and leave them in the cluster
///
/// Take them out of the input as well, or the next update adopts them again.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  deploy disown --gc-tag web -t PersistentVolumeClaim/uploads
  deploy disown --gc-tag web -t 'ConfigMap/legacy-*' --dry-run")]
pub struct Args {
    /// The tag that owns the objects
    #[arg(long, value_name = "TAG", value_parser = parse_tag, required_unless_present = "env")]
    gc_tag: Option<String>,
    /// The objects to let go, in any namespace; KIND/NAME may hold globs (repeatable)
    #[arg(short, long = "target", value_name = "KIND/NAME", required_unless_present = "env")]
    targets: Vec<Target>,
    /// Show what would be disowned, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    // These two are taken only so that the error can name the form that works.
    #[arg(long, hide = true)]
    env: Option<String>,
    #[arg(long = "release", hide = true, requires = "env")]
    _release: Vec<String>,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    refuse_environment(args.env.as_deref(), "disown --gc-tag TAG -t KIND/NAME");
    let filter = Filter { targets: args.targets, ..Filter::default() };
    let release = context.release(Policy { tag: args.gc_tag, filter, ..Policy::default() });
    let (release, _) = context.invocation.options().apply_to((release, Intent::Inspect));
    let ran = async { Box::pin(Session::open(&release, &context.control).await?.disown(&release, args.dry_run)).await };
    let Disowned { objects, earlier, problems } =
        ran.await.unwrap_or_else(|failure| Disowned { problems: failure.0, ..Disowned::default() });
    let report = tags::Disowned { objects: &objects, earlier: &earlier, is_dry_run: args.dry_run };
    report.print(args.output, &problems, &context.console)?;
    if args.dry_run {
        context.events().send(Event::Note("dry run: nothing was changed".to_owned()));
    } else if !objects.is_empty() {
        let note = "an update adopts again what its input still has, so take these objects out of it";
        context.events().send(Event::Note(note.to_owned()));
    }
    Failure::check(problems)
}
