//! `deploy update`: make the cluster hold the input.

use std::path::{Path, PathBuf};

use super::context::Context;
use super::flags::{Deployment, Releasing};
use super::parse::usage_error;
use crate::plan::Policy;
use crate::problem::{Problem, Result};
use crate::run::saved::SavedPlan;
use crate::run::{Intent, Release};

/// Create and update the input's objects, and delete what the tag owns and the input lacks
#[derive(clap::Args)]
#[command(after_help = "Examples:
  deploy update --gc-tag web app.jsonnet
  deploy update --gc-tag web --wait --max-deletions 20% -J lib environments/production.jsonnet
  deploy update --gc-tag web --rollback-on-failure app.jsonnet
  deploy update --plan web.plan")]
pub struct Args {
    /// Carry out a plan from `diff --save-plan` as it stands, in place of an input
    #[arg(long, value_name = "FILE", help_heading = "Running")]
    #[arg(conflicts_with_all = [
        "skip_gc", "gc_tags_from_input", "gc_all_namespaces", "gc_scan", "previous", "previous_rev", "allow_empty",
        "allow_data_loss", "hooks", "from_helm", "take_fields",
        "max_deletions", "keep_namespace", "allow_cascade", "take_over", "validate", "create", "ignore_unknown",
    ])]
    plan: Option<PathBuf>,
    /// Put every change to the server as a dry run first, so that a rejection stops the run before any write
    #[arg(long, help_heading = "Running")]
    preflight: bool,
    /// If the release fails, go back to the last good one and wait for that; implies --wait
    #[arg(long, help_heading = "Running")]
    rollback_on_failure: bool,
    #[command(flatten)]
    releasing: Releasing,
    #[command(flatten)]
    deployment: Deployment,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let asked = match &args.plan {
        Some(path) => saved_plan(path, &args, context),
        None => args.deployment.release(context).map(|release| (release, args.deployment.intent())),
    };
    let asked = asked.map(|(release, intent)| {
        let mut release = args.releasing.apply_to(release);
        (release.options.preflight, release.options.rollback_on_failure) = (args.preflight, args.rollback_on_failure);
        release.policy.wait |= args.rollback_on_failure;
        (release, intent)
    });
    context.change(&args.releasing.output, asked).await
}

fn saved_plan(path: &Path, args: &Args, context: &Context) -> Result<(Release, Intent)> {
    if !args.deployment.input.is_empty() || !args.deployment.input.filter().is_empty() {
        usage_error("--plan runs the plan as it stands, so it takes no input and no filter");
    }
    let saved = SavedPlan::read(path)?;
    if let Some(tag) = args.deployment.tag().filter(|tag| Some(*tag) != saved.tag.as_deref()) {
        return Err(Problem::new(format!("the plan was not made for tag {tag:?}")).at(path.display()).into());
    }
    let mut release = context.release(Policy { tag: saved.tag.clone(), ..args.deployment.collection.policy() });
    release.target.state_namespace.get_or_insert_with(|| saved.state_namespace.clone());
    Ok((release, Intent::RunPlan(Box::new(saved))))
}
