//! Which releases take part in a rollback or a test, both of which go by history and not by the repo.

use std::collections::BTreeSet;

use super::Environment;
use super::group::{Group, Run};
use crate::history::{History, rollback_target};
use crate::problem::{Failure, Problem, Result};
use crate::run::requests::{Lookup, Work};

impl Run {
    fn history(&self) -> Option<&History> {
        self.session.state.as_ref().map(|state| &state.history)
    }

    /// Why its history gives the run nothing to do.
    fn why_idle(&self) -> Option<&'static str> {
        let revisions = &self.history().filter(|history| history.forbidden.is_none())?.revisions;
        match self.work {
            Work::FromHistory(Lookup::Rollback(None), _) if rollback_target(revisions).is_none() => {
                Some("it has no earlier revision, so it stays as it is")
            }
            Work::FromHistory(Lookup::Test, _) if revisions.is_empty() => Some("it has no history, so it has no tests"),
            _ => None,
        }
    }
}

/// One step back is right only on the clusters that took the same step forward.
pub(super) fn check_rollback(environment: &Environment, groups: &[Group]) -> Result<()> {
    let is_rollback = |run: &&Run| matches!(run.work, Work::FromHistory(Lookup::Rollback(_), _));
    let rollbacks: Vec<&Run> = groups.iter().flat_map(|group| &group.runs).filter(is_rollback).collect();
    let mut problems = Vec::new();
    for (at, run) in rollbacks.iter().enumerate().filter(|_| !environment.has_chosen_clusters) {
        let Some(first) = rollbacks[..at].iter().find(|it| it.subject.release == run.subject.release) else { continue };
        let is_numbered = matches!(run.work, Work::FromHistory(Lookup::Rollback(Some(_)), _));
        let is_alike = |(a, b): (&History, &History)| {
            a.is_in_step_with(b) && (!is_numbered || a.newest_number() == b.newest_number())
        };
        let are_idle = first.why_idle().is_some() && run.why_idle().is_some();
        if !are_idle && !first.history().zip(run.history()).is_some_and(is_alike) {
            let (release, one, other) = (&run.subject.release, &first.subject.cluster, &run.subject.cluster);
            let what = format!("release {release} is not at the same point of its history on {one} and on {other}");
            let way_out = format!(
                "see `deploy history --env {}`, and name the clusters to roll back with --only-cluster",
                environment.name
            );
            problems.push(Problem::new(what).hint(way_out));
        }
    }
    Failure::check(problems)
}

/// Among several releases, one that has nothing to do does not hold up the rest.
pub(super) fn leave_out_idle(groups: &mut [Group]) {
    let runs = || groups.iter().flat_map(|group| &group.runs);
    let names: BTreeSet<&String> = runs().map(|run| &run.subject.release).collect();
    if names.len() < 2 || runs().all(|run| run.why_idle().is_some()) {
        return;
    }
    for Group { runs, .. } in groups {
        runs.iter()
            .for_each(|run| run.why_idle().into_iter().for_each(|why| run.session.events.warn(Problem::new(why))));
        let kept: Vec<usize> = (0..runs.len()).filter(|&at| runs[at].why_idle().is_none()).collect();
        runs.retain(|run| run.why_idle().is_none());
        for run in runs {
            run.after = run.after.iter().filter_map(|old| kept.binary_search(old).ok()).collect();
        }
    }
}
