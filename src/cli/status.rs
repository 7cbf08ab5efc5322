//! `deploy status`: what a tag owns, and how it is doing.

use super::context::Context;
use super::flags::Inspection;
use crate::plan::Policy;
use crate::problem::{Failure, Problem, Result};
use crate::report::releases::Status;
use crate::run::Session;

/// List what a tag owns, whether it is ready, and whether it has been edited in the cluster
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  deploy status --gc-tag web\n  deploy status --env production --check")]
pub struct Args {
    #[command(flatten)]
    pub inspection: Inspection,
    /// Exit 1 unless the tag exists, its latest release succeeded, and every object is ready and has not drifted
    #[arg(long)]
    check: bool,
}

impl Args {
    /// Why the command fails although the status could be read.
    pub fn faults(&self, status: &Status) -> Vec<Problem> {
        if self.check { status.faults() } else { Vec::new() }
    }
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let session = Session::open(
        &context.inspection(Policy { tag: args.inspection.gc_tag.clone(), ..Policy::default() }),
        &context.process,
    )
    .await?;
    let state = session.tag_state()?;
    let standings = session.status(&state.home.tag).await?;
    let status = Status { history: &state.history, holder: state.holder(&session.cluster), standings: &standings };
    if standings.is_empty() {
        session.warn_of_unknown_tag().await;
    }
    let faults = args.faults(&status);
    status.print(args.inspection.output, &faults, &context.console)?;
    Failure::check(faults)
}
