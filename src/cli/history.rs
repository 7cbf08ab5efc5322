//! `deploy history`: a tag's revisions.

use super::context::Context;
use super::flags::Inspection;
use crate::problem::Result;
use crate::report::releases;

/// List the revisions of a tag
#[derive(clap::Args)]
#[command(after_help = "Example:\n  deploy history --gc-tag web -o json")]
pub struct Args {
    #[command(flatten)]
    inspection: Inspection,
}

pub async fn run(Args { inspection }: Args, context: &Context) -> Result<()> {
    let session = context.session(&inspection.gc_tag).await?;
    releases::print_history(session.history()?, inspection.output, &context.console)
}
