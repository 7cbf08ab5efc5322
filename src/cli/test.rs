//! `deploy test`: run the test hooks of a tag's latest release.

use super::context::Context;
use super::flags::{Output, Waiting, parse_tag};
use crate::plan::Policy;
use crate::problem::Result;
use crate::run::Intent;

/// Run the test hooks of a tag's latest release
///
/// They run one at a time, and the first that fails ends the run with status 1. No revision is recorded.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  deploy test --gc-tag web")]
pub struct Args {
    /// The tag to test
    #[arg(long, value_name = "TAG", value_parser = parse_tag)]
    gc_tag: String,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let release = args.waiting.apply_to(context.release(Policy { tag: Some(args.gc_tag), ..Policy::default() }));
    context.change(&args.output, Ok((release, Intent::Test))).await
}
