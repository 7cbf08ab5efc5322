//! `deploy test`: run the test hooks of a tag's latest release.

use super::context::Context;
use super::environment::EnvArgs;
use super::flags::{Output, parse_tag};
use crate::plan::Policy;
use crate::problem::Result;
use crate::run::{Intent, Release};

/// Run the test hooks of a tag's latest release
///
/// They run one at a time, and the first that fails ends the run with status 1. No revision is recorded.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  deploy test --gc-tag web")]
pub struct Args {
    /// The tag to test
    #[arg(long, value_name = "TAG", value_parser = parse_tag, required_unless_present = "env")]
    gc_tag: Option<String>,
    #[command(flatten)]
    pub environment: EnvArgs,
    #[command(flatten)]
    pub output: Output,
}

impl Args {
    pub fn asked(&self, context: &Context) -> (Release, Intent) {
        (context.release(Policy { tag: self.gc_tag.clone(), ..Policy::default() }), Intent::Test)
    }
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    context.change(&args.output, Ok(args.asked(context))).await
}
