//! `deploy list`: every tag of the cluster.

use super::context::Context;
use crate::plan::Policy;
use crate::problem::{Problem, Result};
use crate::report::outcome::Format;
use crate::report::tags::{self, Tag};
use crate::run::Session;

/// List the tags of the cluster, each with its latest revision
#[derive(clap::Args)]
#[command(after_help = "Example:\n  deploy list --context production")]
pub struct Args {
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let session = Session::open(&context.release(Policy::default()), &context.control).await?;
    let directory = session.directory().await?;
    if !directory.is_complete {
        let what = format!(
            "this account may not list Leases and Secrets everywhere, so only Namespace {} was searched",
            session.cluster.state_namespace
        );
        context.events().warn(Problem::new(what).hint("choose another namespace with -n"));
    }
    let states: Vec<_> = directory.states().filter(|state| !state.history.revisions.is_empty()).collect();
    let tags: Vec<Tag> =
        states.iter().map(|it| Tag { history: &it.history, holder: it.holder(&session.cluster) }).collect();
    tags::print(&tags, directory.is_complete, args.output, &context.console)
}
