//! `deploy update`: make the cluster hold the input.

use std::path::{Path, PathBuf};

use super::context::Context;
use super::flags::{Deployment, Release};
use super::parse::usage_error;
use crate::problem::{Problem, Result};
use crate::run::saved::SavedPlan;
use crate::run::{Job, Session};

/// Create and update the input's objects, and delete what the tag owns and the input lacks
#[derive(clap::Args)]
#[command(after_help = "Examples:
  deploy update --gc-tag web app.jsonnet
  deploy update --gc-tag web --wait --max-deletions 20% -J lib environments/production.jsonnet
  deploy update --plan web.plan")]
pub struct Args {
    /// Carry out a plan from `diff --save-plan` as it stands, in place of an input
    #[arg(long, value_name = "FILE", help_heading = "Running")]
    #[arg(conflicts_with_all = [
        "skip_gc", "gc_tags_from_input", "gc_all_namespaces", "gc_scan", "previous", "previous_rev", "allow_empty",
        "max_deletions", "keep_namespace", "allow_cascade", "take_over", "validate", "create", "ignore_unknown",
    ])]
    plan: Option<PathBuf>,
    #[command(flatten)]
    release: Release,
    #[command(flatten)]
    deployment: Deployment,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let prepare = async {
        match &args.plan {
            Some(path) => resume(path, &args, context).await,
            None => args.deployment.job(context, args.release.history_secrets).await,
        }
    };
    context.change(&args.release.output, args.release.settings(), prepare).await
}

async fn resume(path: &Path, args: &Args, context: &Context) -> Result<(Session, Job)> {
    if !args.deployment.input.is_empty() || !args.deployment.input.filter().is_empty() {
        usage_error("--plan runs the plan as it stands, so it takes no input and no filter");
    }
    let saved = SavedPlan::read(path)?;
    if let Some(tag) = args.deployment.tag().filter(|tag| Some(*tag) != saved.tag.as_deref()) {
        return Err(Problem::new(format!("the plan was not made for tag {tag:?}")).at(path.display()).into());
    }
    let mut connection = context.connection.clone();
    connection.state_namespace.get_or_insert_with(|| saved.state_namespace.clone());
    let session = Session::open(context.connect(&connection).await?, saved.tag.as_deref(), &context.events).await?;
    let job = session.resume(saved, args.release.history_secrets).await?;
    Ok((session, job))
}
