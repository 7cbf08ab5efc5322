//! What each command does under `--env`.

mod assembly;
pub mod clusters;
mod flags;
mod looking;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use assembly::{Assembly, Inputs};
pub use flags::{AllReleases, EnvArgs, Pruning};

use super::context::{Context, add_way_back, quoted_flags, with_last_word};
use super::flags::Output;
use super::parse::usage_error;
use super::{Command, Exit, diff};
use crate::event::{Event, Events};
use crate::fetch::Snapshot;
use crate::problem::{Failure, Problem, Result};
use crate::project::{self, Project};
use crate::report::environment::{Ending, Labeller, Report};
use crate::report::outcome;
use crate::report::preview::{self, Format};
use crate::run::environment::{self as run, Environment, EnvironmentPlan, Mode};
use crate::run::{Answer, Process};

/// The deployfile that `--project` names or the working directory has, and its path.
pub fn read_project(named: Option<&Path>, context: &Context) -> Result<(Project, PathBuf)> {
    let here = &context.connection.directory;
    let path = project::find(here, named)?;
    Ok((Project::read(&path, here, context.warn())?, path))
}

/// One command on one environment.
struct Task<'a> {
    context: &'a Context,
    command: &'a Command,
    choice: &'a EnvArgs,
    labeller: Arc<Labeller>,
    /// Its events carry the labels of their releases.
    process: Process,
}

pub async fn run(command: &Command, choice: &EnvArgs, context: &Context) -> Result<Exit> {
    flags::refuse_contradictions(&context.invocation);
    let labeller = Arc::new(Labeller::new(context.console.clone()));
    let process = Process { events: Events::new(labeller.clone()), ..context.process.clone() };
    let task = Task { context, command, choice, labeller, process };
    let require_choice = |all: &AllReleases| {
        if choice.release.is_empty() && !all.all_releases {
            usage_error(&format!("{} --env needs --release NAME, or --all-releases", context.invocation.subcommand));
        }
    };
    match command {
        Command::Diff(args) => return task.diff(args).await,
        Command::Update(args) => {
            let environment = match &args.plan {
                Some(path) => task.saved_plan(path),
                None if args.deployment.has_previous() => usage_error(PREVIOUS_IS_OFFLINE),
                None => task.environment(Inputs::All, true, args.pruning.prune_releases),
            };
            task.change(&args.releasing.output, environment).await
        }
        Command::Delete(args) => {
            require_choice(&args.all);
            args.check_usage(context);
            task.change(&args.output, task.environment(Inputs::Unselected, true, args.pruning.prune_releases)).await
        }
        Command::Rollback(args) => {
            require_choice(&args.all);
            if args.revision.is_some() && choice.release.len() != 1 {
                usage_error(
                    "each release counts its own revisions, so a revision's number needs exactly one --release",
                );
            }
            task.change(&args.releasing.output, task.environment(Inputs::None, true, false)).await
        }
        Command::Test(args) => task.change(&args.output, task.environment(Inputs::None, true, false)).await,
        Command::History(args) => task.history(args).await,
        Command::Status(args) => task.status(args).await,
        Command::Validate(args) => task.validate(args).await,
        Command::Show(args) => task.show(args).await,
        Command::Graph(args) => task.graph(args).await,
        _ => unreachable!("no other command has --env"),
    }
    .map(|()| Exit::Done)
}

const PREVIOUS_IS_OFFLINE: &str =
    "under --env the tags tell what to delete, so --previous-rev is only for diff --offline";

impl Task<'_> {
    fn assembly(&self, inputs: Inputs, needs_cluster: bool, prunes: bool) -> Assembly<'_> {
        let Self { context, command, choice, process, .. } = self;
        Assembly { context, command, process, choice, inputs, needs_cluster, prunes }
    }

    fn environment(&self, inputs: Inputs, needs_cluster: bool, prunes: bool) -> Result<Environment> {
        let (project, _) = read_project(self.choice.project.as_deref(), self.context)?;
        self.assembly(inputs, needs_cluster, prunes).of_today(&project)
    }

    fn saved_plan(&self, path: &Path) -> Result<Environment> {
        if ["release", "prune_releases", "targets", "selector"].iter().any(|id| self.context.invocation.has(id)) {
            usage_error(
                "--plan runs the plan as it stands, so it takes no --release, no --prune-releases and no filter",
            );
        }
        let (plan, mut environment) = (EnvironmentPlan::read(path)?, self.environment(Inputs::None, true, false)?);
        plan.impose(&mut environment, path).map(|()| environment)
    }

    /// Stands in for a report that could not be made, so that a failure never looks like an empty result.
    fn print_failure(&self, format: Format, failure: &Failure) {
        match format {
            Format::Json => {
                let report = Report::new(self.choice.env.as_deref().unwrap_or_default());
                let _ = report.print_json(Vec::new(), &failure.0, &self.labeller);
            }
            format => preview::print_failure(format, &failure.0, &self.context.console),
        }
    }

    async fn change(&self, output: &Output, environment: Result<Environment>) -> Result<()> {
        let (console, options) = (&self.context.console, preview::Options { full: output.full, ..Default::default() });
        let format = if output.output == outcome::Format::Json { Format::Json } else { Format::Text };
        if format == Format::Json {
            console.reserve_stdout();
        }
        let ask = |report: &Report| -> Answer {
            let question = format!("Carry out this plan in environment {}?", report.environment);
            Box::new(console.confirm(|colour| report.preview_text(options, colour), &question))
        };
        let mode = match output {
            Output { dry_run: true, .. } => Mode::Preview,
            Output { interactive: true, .. } => Mode::Ask(&ask),
            _ => Mode::Execute,
        };
        let ran = async { Box::pin(run::run(environment?, mode, &self.process)).await }.await;
        let (mut report, _) = ran.map_err(|failure| {
            self.print_failure(format, &failure);
            with_last_word(failure, "Nothing was changed.")
        })?;
        if output.dry_run {
            report.print_preview(format, options, &self.labeller)?;
            self.context.events().send(Event::Note("dry run: nothing was changed".to_owned()));
            return Failure::check(report.problems());
        }
        self.add_ways_back(&mut report);
        report.print_outcomes(output.output, &self.labeller)?;
        let mut problems = report.problems();
        if problems.is_empty() && !report.entries.iter().all(|entry| entry.has_succeeded()) {
            problems.push(Problem::new("the run was interrupted before every release had started"));
        }
        Failure::check(problems).map_err(|failure| {
            if report.is_refused { with_last_word(failure, "Nothing was changed.") } else { failure }
        })
    }

    fn add_ways_back(&self, report: &mut Report) {
        let project = self.choice.project.as_ref().map(|path| path.to_string_lossy().into_owned());
        for entry in &mut report.entries {
            let (subject, Ending::Ran { outcome, .. }) = (&entry.subject, &mut entry.ending) else { continue };
            let cluster = (subject.label != subject.release).then(|| subject.cluster.clone());
            let choice = [
                ("env", &self.choice.env),
                ("release", &Some(subject.release.clone())),
                ("only-cluster", &cluster),
                ("project", &project),
            ];
            add_way_back(outcome, &quoted_flags(&choice), &self.context.connection);
        }
    }

    async fn diff(&self, args: &diff::Args) -> Result<Exit> {
        args.check_usage();
        if args.deployment.has_previous() && !args.offline {
            usage_error(PREVIOUS_IS_OFFLINE);
        }
        let (report, unsaved) =
            self.plan(args).await.inspect_err(|failure| self.print_failure(args.output, failure))?;
        let has_differences = report.print_preview(args.output, args.preview_options(), &self.labeller)?;
        Failure::check(report.problems().into_iter().chain(unsaved).collect())?;
        Ok(if has_differences { Exit::Differences } else { Exit::Done })
    }

    /// The plans, and why their file could not be written.
    async fn plan(&self, args: &diff::Args) -> Result<(Report, Option<Problem>)> {
        let (project, path) = read_project(self.choice.project.as_deref(), self.context)?;
        let assembly = self.assembly(Inputs::All, !args.offline, args.pruning.prune_releases);
        let environment = assembly.of_today(&project)?;
        if let Some(revision) = args.deployment.previous_rev.as_deref() {
            let snapshot = Arc::new(Snapshot::take(&path, revision)?);
            let earlier = Project::read_at(&path, &snapshot, Arc::new(drop))?;
            let earlier = earlier.map(|project| assembly.of_the_past(&project)).transpose()?.flatten();
            return Ok((run::offline::diff(&environment, earlier.as_ref(), &snapshot, &self.process).await?, None));
        }
        let mode =
            if args.save_plan.is_some() { Mode::Save { with_secrets: args.plan_secrets } } else { Mode::Preview };
        let (report, saved) = Box::pin(run::run(environment, mode, &self.process)).await?;
        Ok((report, saved.zip(args.save_plan.as_ref()).and_then(|(saved, path)| saved.write(path).err())))
    }
}
