//! `deploy history`: a tag's revisions.

use super::context::Context;
use super::flags::Inspection;
use crate::plan::Policy;
use crate::problem::Result;
use crate::report::releases;
use crate::run::Session;

/// List the revisions of a tag
#[derive(clap::Args)]
#[command(after_help = "Example:\n  deploy history --gc-tag web -o json")]
pub struct Args {
    #[command(flatten)]
    pub inspection: Inspection,
}

pub async fn run(Args { inspection }: Args, context: &Context) -> Result<()> {
    let session =
        Session::open(&context.release(Policy { tag: inspection.gc_tag, ..Policy::default() }), &context.process)
            .await?;
    session.warn_of_unknown_tag().await;
    releases::print_history(session.history()?, inspection.output, &context.console)
}
