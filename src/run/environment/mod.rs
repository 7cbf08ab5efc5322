//! Runs the releases of an environment: all are loaded and planned, on every cluster, before the first one writes.

mod from_history;
mod group;
pub mod offline;
mod opening;
mod planning;
mod running;
mod saved;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::{join_all, try_join_all};

use group::{Group, Run};
pub use saved::EnvironmentPlan;
use saved::Removal;

use super::{Answer, Intent, Process, Release, Session};
use crate::cluster;
use crate::plan::{DeleteOptions, Depth};
use crate::problem::{Failure, Problem, Result};
use crate::report::environment::{Ending, Entry, Report, Subject};

/// An environment, as far as one command is about it.
pub struct Environment {
    pub project: String,
    pub name: String,
    /// What its tags start with, unless they are shortened or given.
    pub tag_prefix: String,
    /// The deployfile's folder.
    pub directory: PathBuf,
    /// The lowest stage first.
    pub targets: Vec<Target>,
    pub prune: Prune,
    /// Marks the revisions of this command, or of all the commands that run one saved plan.
    pub rollout: String,
    /// The user has named the clusters.
    pub has_chosen_clusters: bool,
}

pub struct Target {
    pub name: String,
    /// Starts the label of each of its releases. It is empty if the environment has one cluster.
    pub label: String,
    /// Where the deployfile has it.
    pub place: String,
    pub stage: u64,
    pub settings: cluster::Settings,
    /// Each after those that it needs. Those that do not run are here too, since objects move between releases.
    pub members: Vec<Member>,
    /// The tags that other environments have on this cluster.
    pub foreign_tags: HashSet<String>,
    /// How a release that has left the file is removed. It lacks only the tag.
    pub removal: (Release, DeleteOptions),
}

pub struct Member {
    pub name: String,
    pub needs: Vec<String>,
    pub release: Release,
    pub intent: Intent,
    pub is_selected: bool,
}

/// Which of the releases that have left the file are removed, or looked at by a command that only looks.
pub enum Prune {
    Nothing,
    All,
    Named(Vec<String>),
    /// By cluster and tag.
    Approved(Vec<(String, String, Arc<Removal>)>),
}

/// How far a run goes.
#[derive(Clone, Copy)]
pub enum Mode<'a> {
    Preview,
    Save { with_secrets: bool },
    Ask(&'a dyn Fn(&Report) -> Answer),
    Execute,
}

/// An error means that nothing was written. The plan is there only if `mode` asks for one, and it can be run.
pub async fn run(
    mut environment: Environment,
    mode: Mode<'_>,
    process: &Process,
) -> Result<(Report, Option<EnvironmentPlan>)> {
    let mut groups = opening::open(&mut environment, process).await?;
    from_history::check_rollback(&environment, &groups)?;
    from_history::leave_out_idle(&mut groups);
    let depth = (!matches!(mode, Mode::Execute)).then_some(Depth::Preview);
    plan(&mut groups, depth).await?;
    match mode {
        Mode::Preview => return Ok((preview(&environment, &mut groups), None)),
        Mode::Save { with_secrets } => {
            let saved = saved::save(&environment, &mut groups, with_secrets).await;
            return Ok((preview(&environment, &mut groups), saved));
        }
        Mode::Ask(ask) if !is_refused(&groups, Depth::Preview) => {
            try_join_all(groups.iter_mut().map(Group::limit_to_plans)).await?;
            let shown = preview(&environment, &mut groups);
            if shown.has_writes() {
                let answer = ask(&shown);
                if !process.spawn(|| Ok(answer())).await? {
                    return Err(Problem::new("the plan was not approved").into());
                }
            }
            plan(&mut groups, None).await?;
        }
        Mode::Ask(_) | Mode::Execute => {}
    }
    let mut report = environment.report(&groups);
    report.is_refused = is_refused(&groups, depth.unwrap_or_default());
    report.entries = match report.is_refused {
        true => groups.into_iter().flat_map(Group::refused).collect(),
        false => Box::pin(running::in_stages(groups)).await,
    };
    Ok((report, None))
}

/// Without a `depth`, each release is planned as its options say.
async fn plan(groups: &mut [Group], depth: Option<Depth>) -> Result<()> {
    all(join_all(groups.iter_mut().map(|group| Box::pin(group.plan(depth)))).await).map(drop)
}

/// A plan that someone is asked about must have no fault at all. A plain run goes on past what it could not look at.
fn is_refused(groups: &[Group], depth: Depth) -> bool {
    groups.iter().flat_map(|group| &group.runs).any(|run| match &run.plan {
        Ok(plan) => !plan.refusals.is_empty() || (depth == Depth::Preview && !plan.failures.is_empty()),
        Err(_) => true,
    })
}

fn preview(environment: &Environment, groups: &mut [Group]) -> Report {
    let mut report = environment.report(groups);
    for run in groups.iter_mut().flat_map(|group| &mut group.runs) {
        let (namespaces, removes_history) = (run.undeclared_namespaces(), run.removes_history());
        let ending = match std::mem::replace(&mut run.plan, Err(Failure(Vec::new()))) {
            Ok(plan) => {
                run.session.announce_preview(&plan);
                Ending::Planned { errors: plan.errors(), plan: Box::new(plan), namespaces, removes_history }
            }
            Err(failure) => Ending::Refused(failure.0),
        };
        report.entries.push(Entry { subject: run.subject.clone(), ending });
    }
    report
}

/// A session for each selected release, for a command that only looks. With `surveys`, one search serves them all.
pub async fn sessions(
    mut environment: Environment,
    surveys: bool,
    process: &Process,
) -> Result<(Report, Vec<(Subject, Session)>)> {
    let mut groups = opening::open(&mut environment, process).await?;
    if surveys {
        try_join_all(groups.iter_mut().map(Group::survey_whole)).await?;
    }
    let report = environment.report(&groups);
    Ok((report, groups.into_iter().flat_map(|group| group.runs).map(|run| (run.subject, run.session)).collect()))
}

/// How many objects each selected release has, if all are valid.
pub async fn validate(
    mut environment: Environment,
    ignore_unknown: bool,
    process: &Process,
) -> Result<Vec<(Subject, usize)>> {
    let groups = opening::open(&mut environment, process).await?;
    let check = async |run: &Run| {
        let input = run.input().cloned().unwrap_or_default();
        let count = input.selected().count();
        run.session.validate(input, ignore_unknown).await.map_err(|failure| run.subject.own(failure))?;
        Ok((run.subject.clone(), count))
    };
    all(join_all(groups.iter().flat_map(|group| &group.runs).map(check)).await)
}

/// Every value, or else every problem.
fn all<T>(results: Vec<Result<T>>) -> Result<Vec<T>> {
    let (mut values, mut problems) = (Vec::new(), Vec::new());
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(failure) => problems.extend(failure.0),
        }
    }
    Failure::check(problems).map(|()| values)
}

impl Environment {
    pub fn selected(&self) -> impl Iterator<Item = (Subject, &Member)> {
        let all = self.targets.iter().flat_map(|target| target.members.iter().map(move |member| (target, member)));
        all.filter(|(_, it)| it.is_selected).map(|(target, it)| (target.subject(&it.name, it.tag()), it))
    }

    fn report(&self, groups: &[Group]) -> Report {
        Report { left: groups.iter().flat_map(|group| group.left.clone()).collect(), ..Report::new(&self.name) }
    }
}

impl Target {
    fn subject(&self, release: &str, tag: &str) -> Subject {
        Subject {
            label: format!("{}{release}", self.label),
            release: release.to_owned(),
            cluster: self.name.clone(),
            tag: tag.to_owned(),
            context: self.settings.context.clone(),
            server: None,
        }
    }

    /// Loading is work for the processor, so more at once would only take more memory.
    fn loads_at_once() -> usize {
        *crate::parallel::CORES
    }
}

impl Member {
    fn tag(&self) -> &str {
        self.release.policy.tag.as_deref().unwrap_or_default()
    }
}
