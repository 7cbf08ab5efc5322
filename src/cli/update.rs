//! `deploy update`: make the cluster hold the input.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::context::Context;
use super::environment::{EnvArgs, Pruning};
use super::flags::{Deployment, Releasing, require_input};
use super::parse::usage_error;
use crate::plan::Policy;
use crate::problem::{Problem, Result};
use crate::run::saved::SavedPlan;
use crate::run::{Intent, Release};

/// The ids of the flags and options that a saved plan has settled.
pub const SETTLED_BY_A_PLAN: [&str; 18] = [
    "skip_gc",
    "gc_tags_from_input",
    "gc_all_namespaces",
    "gc_scan",
    "previous",
    "previous_rev",
    "allow_empty",
    "allow_data_loss",
    "hooks",
    "from_helm",
    "take_fields",
    "max_deletions",
    "keep_namespace",
    "allow_cascade",
    "take_over",
    "validate",
    "create",
    "ignore_unknown",
];

/// Create and update the input's objects, and delete what the tag owns and the input lacks
#[derive(clap::Args)]
#[command(after_help = "Examples:
  deploy update --env production
  deploy update --gc-tag web app.jsonnet
  deploy update --gc-tag web --wait --max-deletions 20% -J lib environments/production.jsonnet
  deploy update --gc-tag web --rollback-on-failure app.jsonnet
  deploy update --plan web.plan")]
pub struct Args {
    /// Carry out a plan from `diff --save-plan` as it stands, in place of an input
    #[arg(long, value_name = "FILE", help_heading = "Running")]
    #[arg(conflicts_with_all = SETTLED_BY_A_PLAN)]
    pub plan: Option<PathBuf>,
    #[command(flatten)]
    pub environment: EnvArgs,
    #[command(flatten)]
    pub pruning: Pruning,
    #[command(flatten)]
    pub releasing: Releasing,
    #[command(flatten)]
    pub deployment: Deployment,
}

impl Args {
    pub fn asked(&self, context: &Context) -> Result<(Release, Intent)> {
        let (mut release, intent) = self.deployment.asked(context)?;
        release.policy.message = self.releasing.message();
        Ok((release, intent))
    }
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let asked = match &args.plan {
        Some(path) => saved_plan(path, &args, context),
        None => {
            require_input(&args.deployment.input);
            args.asked(context)
        }
    };
    context.change(&args.releasing.output, asked).await
}

fn saved_plan(path: &Path, args: &Args, context: &Context) -> Result<(Release, Intent)> {
    if !args.deployment.input.is_empty() || !args.deployment.input.filter().is_empty() {
        usage_error("--plan runs the plan as it stands, so it takes no input and no filter");
    }
    let saved = SavedPlan::read(path)?;
    if let Some(tag) = args.deployment.gc_tag.as_deref().filter(|tag| Some(*tag) != saved.tag.as_deref()) {
        return Err(Problem::new(format!("the plan was not made for tag {tag:?}")).at(path.display()).into());
    }
    let mut release =
        context.release(Policy { tag: saved.tag.clone(), message: args.releasing.message(), ..Policy::default() });
    release.target.state_namespace.get_or_insert_with(|| saved.state_namespace.clone());
    Ok((release, Intent::RunPlan(Arc::new(saved))))
}
