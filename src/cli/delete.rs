//! `deploy delete`: remove the input's objects, or all that a tag owns.

use super::changing::change;
use super::context::Context;
use super::environment::{AllReleases, EnvArgs, Inputs, Pruning, Scope};
use super::flags::{Output, parse_tag};
use super::input::InputArgs;
use super::parse::usage_error;
use crate::object::Selector;
use crate::plan::{DeleteOptions, Policy};
use crate::problem::Result;
use crate::run::{Intent, Release};

/// Delete the input's objects, or with no input, all that a tag owns
///
/// Data stays unless --delete-data names it. Exits 1 if it has to leave anything else that is not marked or asked to be kept.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  deploy delete --env staging --all-releases
  deploy delete app.jsonnet
  deploy delete --gc-tag web --wait --delete-pvcs
  deploy delete --gc-tag web --for-restore --restore-selector 'tier in (app,db)'")]
pub struct Args {
    /// With no input, delete all that this tag owns, and its history; with one, spare what other tags own
    #[arg(long, value_name = "TAG", value_parser = parse_tag, help_heading = "Deleting")]
    gc_tag: Option<String>,
    /// Also delete the PVCs, and those that the deleted workloads mount or made, unless something else uses them
    #[arg(long, help_heading = "Deleting")]
    delete_pvcs: bool,
    /// Leave what a Velero backup will not bring back
    #[arg(long, help_heading = "Deleting")]
    for_restore: bool,
    /// The label selector that the backup was taken with
    #[arg(long, value_name = "SELECTOR", requires = "for_restore", help_heading = "Deleting")]
    restore_selector: Option<Selector>,
    #[command(flatten)]
    pub environment: EnvArgs,
    #[command(flatten)]
    pub all: AllReleases,
    #[command(flatten)]
    pub pruning: Pruning,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    input: InputArgs,
}

impl Args {
    pub fn check_usage(&self, context: &Context) {
        if self.delete_pvcs && context.invocation.options().keep_pvcs == Some(true) {
            usage_error("--delete-pvcs and --keep-pvcs contradict each other");
        }
    }

    /// Under `--env` the input holds only the flags, for the releases that stay.
    pub fn asked(&self, context: &Context) -> Result<(Release, Intent)> {
        let policy = Policy { tag: self.gc_tag.clone(), filter: self.input.filter(), ..Policy::default() };
        let intent = Intent::Delete(DeleteOptions {
            delete_claims: self.delete_pvcs,
            for_restore: self.for_restore.then(|| self.restore_selector.clone().unwrap_or_default()),
            grace_seconds: None,
            names_namespace: context.connection.namespace.as_deref().is_some_and(|name| !name.is_empty()),
        });
        let has_input = !self.input.is_empty() || self.environment.env.is_some();
        let input = has_input.then(|| self.input.source(context)).transpose()?;
        Ok((Release { input, ..context.release(policy) }, intent))
    }
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    if args.input.is_empty() && args.gc_tag.is_none() && args.environment.env.is_none() {
        usage_error("name the files whose objects to delete, a tag with --gc-tag, or an environment with --env");
    }
    args.check_usage(context);
    args.environment.require_choice(&args.all, "delete");
    let scope = Scope { prunes: args.pruning.prune_releases, ..Scope::reading(Inputs::Unselected) };
    let rollout = args.environment.rollout(args.asked(context), scope, context).await;
    change(rollout, &args.environment, &args.output, context).await
}
