//! `deploy status`: what a tag owns, and how it is doing.

use super::context::Context;
use super::flags::Inspection;
use crate::problem::Result;
use crate::report::releases;

/// List what a tag owns, whether it is ready, and whether it has been edited in the cluster
#[derive(clap::Args)]
#[command(after_help = "Example:\n  deploy status --gc-tag web")]
pub struct Args {
    #[command(flatten)]
    inspection: Inspection,
    /// Show the last lines of crashing containers, with the values of known Secrets masked
    #[arg(long, default_value_t = true)]
    logs: bool,
}

pub async fn run(Args { inspection, logs }: Args, context: &Context) -> Result<()> {
    let mut session = context.session(&inspection.gc_tag).await?;
    session.events = session.events.with_logs(logs);
    let (standings, state) = (session.status(&inspection.gc_tag).await?, session.tag_state()?);
    releases::print_status(
        &state.history,
        state.holder(&session.cluster),
        &standings,
        inspection.output,
        &context.console,
    )
}
