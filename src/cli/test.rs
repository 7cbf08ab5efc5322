//! `deploy test`: run the test hooks of a tag's latest release.

use super::changing::change;
use super::context::Context;
use super::environment::{EnvArgs, Inputs, Scope};
use super::flags::{Output, parse_tag};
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
    #[arg(long, value_name = "TAG", value_parser = parse_tag, required_unless_present = "env")]
    gc_tag: Option<String>,
    #[command(flatten)]
    pub environment: EnvArgs,
    #[command(flatten)]
    pub output: Output,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let asked = (context.release(Policy { tag: args.gc_tag, ..Policy::default() }), Intent::Test);
    let rollout = args.environment.rollout(Ok(asked), Scope::reading(Inputs::None), context).await;
    change(rollout, &args.environment, &args.output, context).await
}
