//! Which releases take part in a command that goes by their histories: a rollback, a test, or a saved plan.

use std::collections::{BTreeSet, HashMap};

use super::opening::Connected;
use crate::event::{Event, Events};
use crate::history::{History, rollback_target};
use crate::problem::{Failure, Problem, Result};
use crate::run::{Intent, Member, Rollout};
use crate::state::State;

/// A selected release on one cluster.
struct Candidate<'a> {
    cluster: &'a str,
    member: &'a mut Member,
    state: &'a State,
    events: Events,
}

/// Leaves out the releases that have nothing to do.
pub(super) fn select(rollout: &mut Rollout, connections: &[Connected], events: &Events) -> Result<()> {
    let Some(environment) = &rollout.environment else { return Ok(()) };
    let mut candidates = Vec::new();
    for (target, connected) in rollout.targets.iter_mut().zip(connections) {
        for (member, state) in target.members.iter_mut().zip(&connected.states).filter(|(it, _)| it.is_selected) {
            let events = events.of_release(&format!("{}{}", target.label, member.name));
            candidates.extend(state.as_ref().map(|state| Candidate { cluster: &target.name, member, state, events }));
        }
    }
    for Candidate { member, state, events, .. } in &mut candidates {
        if matches!(member.intent, Intent::RunPlan(_)) && state.history.is_made_by(&rollout.id) {
            member.is_selected = false;
            events.send(Event::Note("the plan has been carried out already".to_owned()));
        }
    }
    if !rollout.has_chosen_clusters {
        check_in_step(&candidates, &environment.name)?;
    }
    leave_out_idle(candidates);
    Ok(())
}

impl Candidate<'_> {
    /// Why its history gives it nothing to do.
    fn why_idle(&self) -> Option<&'static str> {
        let revisions = &self.state.history.readable().ok()?.revisions;
        match self.member.intent {
            Intent::Rollback(None) if rollback_target(revisions).is_none() => {
                Some("it has no earlier revision, so it stays as it is")
            }
            Intent::Test if revisions.is_empty() => Some("it has no history, so it has no tests"),
            _ => None,
        }
    }
}

/// One step back is right only on the clusters that took the same step forward.
fn check_in_step(candidates: &[Candidate], environment: &str) -> Result<()> {
    let (mut firsts, mut problems) = (HashMap::new(), Vec::new());
    for candidate in candidates {
        let Intent::Rollback(number) = candidate.member.intent else { continue };
        let first: &Candidate = firsts.entry(&candidate.member.name).or_insert(candidate);
        let is_alike = |a: &History, b: &History| {
            a.is_in_step_with(b) && (number.is_none() || a.newest_number() == b.newest_number())
        };
        let are_idle = first.why_idle().is_some() && candidate.why_idle().is_some();
        if first.cluster != candidate.cluster && !are_idle && !is_alike(&first.state.history, &candidate.state.history)
        {
            let (release, one, other) = (&candidate.member.name, first.cluster, candidate.cluster);
            let what = format!("release {release} is not at the same point of its history on {one} and on {other}");
            let way_out = format!(
                "see `deploy history --env {environment}`, and name the clusters to roll back with --only-cluster"
            );
            problems.push(Problem::new(what).code("clusters-out-of-step").hint(way_out));
        }
    }
    Failure::check(problems)
}

/// Among several releases, one that has nothing to do does not hold up the rest.
fn leave_out_idle(candidates: Vec<Candidate>) {
    let names: BTreeSet<&String> = candidates.iter().map(|it| &it.member.name).collect();
    if names.len() < 2 || candidates.iter().all(|it| it.why_idle().is_some()) {
        return;
    }
    for candidate in candidates {
        if let Some(why) = candidate.why_idle() {
            candidate.events.warn(Problem::new(why).code("nothing-to-do"));
            candidate.member.is_selected = false;
        }
    }
}
