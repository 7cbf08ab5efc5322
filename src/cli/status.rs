//! `deploy status`: what a tag owns, and how it is doing.

use super::context::Context;
use super::flags::Inspection;
use crate::plan::Policy;
use crate::problem::Result;
use crate::report::releases::Status;
use crate::run::{Release, Session};

/// List what a tag owns, whether it is ready, and whether it has been edited in the cluster
#[derive(clap::Args)]
#[command(after_help = "Example:\n  deploy status --gc-tag web")]
pub struct Args {
    #[command(flatten)]
    pub inspection: Inspection,
    /// Show the last lines of crashing containers, with the values of known Secrets masked
    #[arg(long, default_value_t = true)]
    logs: bool,
}

impl Args {
    pub fn release(&self, context: &Context) -> Release {
        let mut release = context.release(Policy { tag: self.inspection.gc_tag.clone(), ..Policy::default() });
        release.options.hides_logs = !self.logs;
        release
    }
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let session = Session::open(&args.release(context), &context.process).await?;
    let state = session.tag_state()?;
    let standings = session.status(&state.home.tag).await?;
    let status = Status { history: &state.history, holder: state.holder(&session.cluster), standings: &standings };
    status.print(args.inspection.output, &context.console)
}
