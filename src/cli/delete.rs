//! `deploy delete`: remove the input's objects, or all that a tag owns.

use super::context::Context;
use super::flags::{Containers, Hooks, Output, Waiting, parse_tag};
use super::input::InputArgs;
use super::parse::usage_error;
use crate::object::Selector;
use crate::plan::{DeleteOptions, Policy};
use crate::problem::Result;
use crate::run::{Intent, Release};

/// Delete the input's objects, or with no input, all that a tag owns
///
/// Exits 1 if it has to leave something that is not marked or asked to be kept.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  deploy delete app.jsonnet
  deploy delete --gc-tag web --wait --delete-pvcs
  deploy delete --gc-tag web --for-restore --restore-selector 'tier in (app,db)'")]
pub struct Args {
    /// With no input, delete all that this tag owns, and its history; with one, spare what other tags own
    #[arg(long, value_name = "TAG", value_parser = parse_tag, help_heading = "Deleting")]
    gc_tag: Option<String>,
    /// Also delete the claims that the deleted workloads mount or made, unless something else uses them
    #[arg(long, help_heading = "Deleting")]
    delete_pvcs: bool,
    /// Leave what a Velero backup will not bring back
    #[arg(long, help_heading = "Deleting")]
    for_restore: bool,
    /// The label selector that the backup was taken with
    #[arg(long, value_name = "SELECTOR", requires = "for_restore", help_heading = "Deleting")]
    restore_selector: Option<Selector>,
    /// The seconds that pods get to stop; negative means their own setting
    #[arg(long, value_name = "SECONDS", default_value_t = -1, allow_negative_numbers = true, help_heading = "Deleting")]
    grace_period: i32,
    #[command(flatten)]
    containers: Containers,
    #[command(flatten)]
    hooks: Hooks,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    input: InputArgs,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    if args.input.is_empty() && args.gc_tag.is_none() {
        usage_error("name the files whose objects to delete, or a tag with --gc-tag");
    }
    if args.delete_pvcs && args.containers.keep_pvcs {
        usage_error("--delete-pvcs and --keep-pvcs contradict each other");
    }
    let policy = Policy {
        tag: args.gc_tag.clone(),
        filter: args.input.filter(),
        hooks: args.hooks.mode(),
        ..args.containers.policy()
    };
    let intent = Intent::Delete(DeleteOptions {
        delete_claims: args.delete_pvcs,
        for_restore: args.for_restore.then(|| args.restore_selector.clone().unwrap_or_default()),
        grace_seconds: args.grace_period.try_into().ok(),
        names_namespace: context.connection.namespace.as_deref().is_some_and(|name| !name.is_empty()),
    });
    let input = (!args.input.is_empty()).then(|| args.input.source(context)).transpose();
    let release = input.map(|input| args.waiting.apply_to(Release { input, ..context.release(policy) }));
    context.change(&args.output, release.map(|release| (release, intent))).await
}
