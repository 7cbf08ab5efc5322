//! Which releases take part in a command that goes by their histories: a rollback, a test, or a saved plan.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::group::Group;
use super::opening::Connected;
use crate::event::{Event, Events};
use crate::history::rollouts::{self, Trail};
use crate::history::{History, rollback_target};
use crate::object::{Manifest, Origin};
use crate::plan::{Input, Policy, Role};
use crate::problem::{Failure, Problem, Result};
use crate::run::{Intent, Member, Rollout, Session};
use crate::state::State;

const NO_EARLIER_REVISION: &str = "it has no earlier revision, so it stays as it is";

/// A selected release on one cluster.
struct Candidate<'a> {
    cluster: &'a str,
    member: &'a mut Member,
    state: &'a State,
    events: Events,
}

/// Leaves out the releases that have nothing to do. Returns the rollout that this one undoes, if it does.
pub(super) fn select(rollout: &mut Rollout, connections: &[Connected], events: &Events) -> Result<Option<String>> {
    let Some(environment) = &rollout.environment else { return Ok(None) };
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
    if rollout.undoes_the_last {
        return undo_the_last(candidates, &environment.name).map(Some);
    }
    if !rollout.has_chosen_clusters {
        check_in_step(&candidates, &environment.name)?;
    }
    leave_out_idle(candidates);
    Ok(None)
}

fn trail(state: &State) -> Trail<'_> {
    Trail { history: &state.history, is_cut_short: state.is_claimed() }
}

/// Each release gets its revision by number, so that no other run can make it go further back.
fn undo_the_last(candidates: Vec<Candidate>, environment: &str) -> Result<String> {
    candidates.iter().try_for_each(|it| it.state.history.readable().map(drop))?;
    let trails: Vec<Trail> = candidates.iter().map(|it| trail(it.state)).collect();
    let Some(last) = rollouts::last(&trails).filter(|last| trails.iter().any(|it| it.before(last).is_some())) else {
        let what = format!("no release has an earlier revision than the last rollout of environment {environment}");
        return Err(Problem::new(what)
            .code("nothing-to-undo")
            .hint("`deploy delete` removes what it has installed")
            .into());
    };
    for (Candidate { member, events, .. }, trail) in candidates.into_iter().zip(&trails) {
        let number = trail.before(last).map(|revision| revision.number);
        (member.intent, member.is_selected) = (Intent::Rollback(number), number.is_some());
        if number.is_none() && trail.is_at(last) {
            events.warn(Problem::new(NO_EARLIER_REVISION).code("nothing-to-do"));
        }
    }
    Ok(last.to_owned())
}

/// Notes in the revisions how many releases the rollout changes. An update that is repeated after a failure or a kill
/// joins the rollout that it finishes, so that one rollback undoes both.
pub(super) fn join_unfinished(groups: &mut [Group], rollout: &Rollout) {
    let runs = || groups.iter().flat_map(|group| &group.runs).filter(|run| !run.has_left);
    let trails: Vec<(Trail, bool)> =
        runs().filter_map(|run| Some((trail(run.session.state.as_ref()?), run.takes_lock()))).collect();
    // A saved plan knows by its own rollout what it has done already.
    let is_update = rollout.selected().all(|(_, member)| matches!(member.intent, Intent::Deploy { .. }));
    let own = (rollout.id.as_str(), trails.iter().filter(|(_, changes)| *changes).count());
    let (id, size) = rollouts::resumed(&trails).filter(|_| is_update).unwrap_or(own);
    let id = id.to_owned();
    for run in groups.iter_mut().flat_map(|group| &mut group.runs).filter(|run| run.work.policy().membership.is_some())
    {
        let planned = run.plan.get_mut().map(|plan| &mut Arc::make_mut(&mut plan.facts.request).policy);
        for membership in planned.into_iter().chain([run.work.policy_mut()]).flat_map(|policy| &mut policy.membership) {
            (membership.rollout, membership.size) = (id.clone(), size);
        }
    }
}

/// What a release holds on to while others undo `rollout`: its latest objects, unless that rollout has installed it.
pub(super) async fn held(session: &Session, rollout: &str) -> Result<Input> {
    let state = session.tag_state()?;
    let Some(latest) = state.history.revisions.last().filter(|_| !trail(state).is_at(rollout)) else {
        return Ok(Input::default());
    };
    let objects = session.reading(async { Ok(state.history.load(&session.cluster, latest).await?) }).await?;
    let origin = Origin::new(&format!("revision {}", latest.number));
    let manifests = objects.into_iter().map(|object| Manifest { object, origin: origin.clone() }).collect();
    Ok(Input::new(manifests, "", &Policy::default(), |object| Role::of(object, false)))
}

impl Candidate<'_> {
    /// Why its history gives it nothing to do.
    fn why_idle(&self) -> Option<&'static str> {
        let revisions = &self.state.history.readable().ok()?.revisions;
        match self.member.intent {
            Intent::Rollback(None) if rollback_target(revisions).is_none() => Some(NO_EARLIER_REVISION),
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
