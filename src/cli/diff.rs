//! `deploy diff`: the plan that `update` would carry out.

use std::path::PathBuf;

use super::Exit;
use super::context::Context;
use super::environment::{EnvArgs, Pruning};
use super::flags::{Deployment, require_input};
use super::parse::usage_error;
use super::revisions;
use crate::plan::Plan;
use crate::problem::{Failure, Problem, Result};
use crate::report::preview::{self, Format, Preview};
use crate::run::{self, Mode, Report};

/// Show what `update` would change
///
/// Exits 0 if nothing would change, 10 if something would, and 1 if the update would fail or be refused.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  deploy diff --env production
  deploy diff --gc-tag web app.jsonnet
  deploy diff --gc-tag web -o markdown --save-plan web.plan app.jsonnet
  deploy diff --gc-tag web --revisions 7..8
  deploy diff --offline --previous-rev origin/main manifests/")]
pub struct Args {
    /// How to print the plan
    #[arg(short, long, value_name = "FORMAT", default_value = "text", help_heading = "Output")]
    pub output: Format,
    /// Fold nothing: show a repeated change in each object, and CRDs' schemas line by line
    #[arg(long, help_heading = "Output")]
    full: bool,
    /// Print the values of Secrets
    #[arg(long, help_heading = "Output")]
    show_secrets: bool,
    /// Hide the values of Secrets, as is done anyway unless --show-secrets is given
    #[arg(long, help_heading = "Output")]
    omit_secrets: bool,
    /// What to compare the input with
    #[arg(long, value_name = "STRATEGY", default_value = "all", help_heading = "Output")]
    diff_strategy: Strategy,
    /// Save the plan for `update --plan`
    #[arg(long, value_name = "FILE", conflicts_with = "offline", help_heading = "Output")]
    pub save_plan: Option<PathBuf>,
    /// Save the plan although it holds the values of Secrets
    #[arg(long, requires = "save_plan", help_heading = "Output")]
    pub plan_secrets: bool,
    /// Compare with --previous or --previous-rev, without a cluster or a kubeconfig
    #[arg(long, help_heading = "Output")]
    pub offline: bool,
    /// Compare two revisions from the tag's history, in place of an input and the cluster
    #[arg(long, value_name = "A..B", value_parser = revisions::parse_range, help_heading = "Output")]
    #[arg(conflicts_with_all = ["save_plan", "offline", "previous", "previous_rev", "diff_strategy", "from_helm"])]
    pub revisions: Option<(u64, u64)>,
    #[command(flatten)]
    pub environment: EnvArgs,
    #[command(flatten)]
    pub pruning: Pruning,
    #[command(flatten)]
    pub deployment: Deployment,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Strategy {
    /// The live objects
    All,
    /// The same, since fields that others set never show as changes
    Subset,
    /// The last-applied records, which hides edits that were made in the cluster
    LastApplied,
}

impl Args {
    pub fn check_usage(&self) {
        if self.preview_options().against_record && self.save_plan.is_some() {
            usage_error("--diff-strategy last-applied hides changes, so its plan cannot be saved for approval");
        }
        if self.offline && !self.deployment.has_previous() {
            usage_error("--offline needs --previous or --previous-rev to compare with");
        }
    }

    pub fn preview_options(&self) -> preview::Options {
        let against_record = self.diff_strategy == Strategy::LastApplied && !self.offline;
        preview::Options { show_secrets: self.show_secrets && !self.omit_secrets, against_record, full: self.full }
    }
}

pub async fn run(args: Args, context: &Context) -> Result<Exit> {
    args.check_usage();
    let planned = plan(&args, context).await;
    let (plan, errors) =
        planned.inspect_err(|failure| preview::print_failure(args.output, &failure.0, &context.console))?;
    let preview = Preview::new(&plan, args.preview_options());
    if preview.hidden > 0 {
        context.events().warn(preview::hidden_warning(preview.hidden));
    }
    let exit = if preview.has_differences() { Exit::Differences } else { Exit::Done };
    preview.print(args.output, &errors, &context.console)?;
    run::free_later(plan);
    Failure::check(errors)?;
    Ok(exit)
}

/// The plan, and why it cannot run or could not be saved.
async fn plan(args: &Args, context: &Context) -> Result<(Plan, Vec<Problem>)> {
    if let Some(range) = args.revisions {
        let plan =
            Box::pin(revisions::compare(range, args.deployment.gc_tag.as_deref(), &args.deployment.input, context))
                .await?;
        return Ok((plan, Vec::new()));
    }
    require_input(&args.deployment.input);
    let (mut release, intent) = context.invocation.options().apply_to(args.deployment.asked(context)?);
    if args.offline {
        let plan = run::offline_plan(&release, &intent, &context.process).await?;
        let errors = plan.errors();
        return Ok((plan, errors));
    }
    release.target = super::tanka::bind(release.target, release.input.as_ref(), context).await?;
    let mode = if args.save_plan.is_some() { Mode::Save { with_secrets: args.plan_secrets } } else { Mode::Preview };
    let Report::Preview { plan, mut errors, saved } = run::run(&release, &intent, mode, &context.process).await? else {
        unreachable!("a preview carries nothing out")
    };
    errors.extend(saved.zip(args.save_plan.as_ref()).and_then(|(saved, path)| saved.write(path).err()));
    Ok((*plan, errors))
}
