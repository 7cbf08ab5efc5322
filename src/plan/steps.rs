//! Turns waves of changes and of deletions into one list of steps, with the waits between them.

use std::collections::HashSet;

use super::hooks::{HookRun, Schedule};
use super::{Action, Apply, Candidate, Facts, order};
use crate::health::{self, Health};
use crate::object::{Id, Object, kinds, marks};

/// The members of a step run side by side.
pub enum Step {
    /// Unchanged objects are members too, since a later step may wait for them.
    Apply(Vec<Apply>),
    Wait(Vec<Wait>),
    Delete(Vec<Candidate>),
    Hook(Box<HookRun>),
    /// Deletes what these hooks have created in this run.
    CleanUp(Vec<Id>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub id: Id,
    pub until: Until,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Until {
    Ready,
    /// It has the values that its annotation lists.
    Properties,
    Gone,
    /// The old pod with this UID has gone. If it stays, so does what it names, and the run goes on.
    Replaced(String),
    /// A hook of an earlier run is no longer at work, whether it has succeeded or not.
    Idle,
}

/// Objects that have no order among themselves.
pub struct Wave {
    pub phase: i64,
    pub applies: Vec<Apply>,
}

pub(super) fn arrange(
    waves: Vec<Wave>,
    mut hooks: Schedule,
    leaving: Vec<Wait>,
    mut removals: Vec<Vec<Candidate>>,
    facts: &Facts,
) -> Vec<Step> {
    let mut steps = vec![Step::Wait(std::mem::take(&mut hooks.stragglers))];
    steps.extend(applying(interleave(waves, hooks.before, hooks.with), facts));
    steps.extend(hooks.after.into_iter().chain([Step::Wait(leaving)]));
    let is_needed = |candidate: &mut Candidate| hooks.needed_last.contains(&candidate.id);
    let last = removals.iter_mut().map(|wave| wave.extract_if(.., is_needed).collect()).collect();
    steps.extend(deleting(removals, facts.policy().wait, !hooks.after_deletion.is_empty()));
    steps.extend(hooks.after_deletion.into_iter().chain(deleting(last, facts.policy().wait, false)));
    steps.retain(|step| match step {
        Step::Apply(applies) => !applies.is_empty(),
        Step::Wait(waits) => !waits.is_empty(),
        Step::Delete(candidates) => !candidates.is_empty(),
        Step::Hook(_) | Step::CleanUp(_) => true,
    });
    steps
}

/// Puts hooks among the waves, each step with its phase. What goes ahead of all phases for a hook's sake has none.
fn interleave(
    mut waves: Vec<Wave>,
    before: Vec<(HashSet<Id>, Step)>,
    with: Vec<(i64, Step)>,
) -> Vec<(Option<i64>, Step)> {
    let mut steps = Vec::new();
    for (needs, hook) in before {
        let pulled =
            waves.iter_mut().map(|wave| wave.applies.extract_if(.., |it| needs.contains(&it.desired.id)).collect());
        steps.extend(pulled.map(Step::Apply).chain([hook]).map(|step| (None, step)));
    }
    let mut with = with.into_iter().peekable();
    for Wave { phase, applies } in waves {
        let is_due = |(own, step): &(i64, Step)| {
            let is_needed = |run: &HookRun| applies.iter().any(|apply| apply.prerequisites.contains(&run.desired.id));
            *own < phase || matches!(step, Step::Hook(run) if is_needed(run))
        };
        steps.extend(std::iter::from_fn(|| with.next_if(is_due)).map(|(own, step)| (Some(own.min(phase)), step)));
        steps.push((Some(phase), Step::Apply(applies)));
    }
    steps.extend(with.map(|(phase, step)| (Some(phase), step)));
    steps
}

/// Adds the waits for readiness.
fn applying(phased: Vec<(Option<i64>, Step)>, facts: &Facts) -> Vec<Step> {
    let configs = facts.request.input.selected().map(|desired| &desired.config).filter(|_| facts.policy().wait);
    let depended_on: HashSet<Id> = configs.flat_map(order::dependencies).collect();
    let mut steps = Vec::new();
    // What only the next phase waits for, and whether it deletes itself once it is done.
    let mut deferred: Vec<(Wait, bool)> = Vec::new();
    let mut phased = phased.into_iter().peekable();
    while let Some((phase, step)) = phased.next() {
        let mut barrier = Vec::new();
        for apply in if let Step::Apply(applies) = &step { &applies[..] } else { &[] } {
            let (id, config) = (&apply.desired.id, &apply.desired.config);
            let wait = |until| Wait { id: id.clone(), until };
            if apply.live.is_none() && apply.change.action == Action::Unchanged {
                // The approved plan counted on this object, and it has been deleted since.
                deferred.extend((facts.policy().wait && facts.is_approved()).then(|| (wait(Until::Ready), false)));
                continue;
            }
            barrier.extend(config.annotation(marks::WAIT_FOR_PROPERTIES).map(|_| wait(Until::Properties)));
            if id.is_crd() || marks::has(config, marks::WAIT_FOR_READY, "true") || depended_on.contains(id) {
                barrier.push(wait(Until::Ready));
            } else if facts.policy().wait {
                deferred.push((wait(Until::Ready), config["spec"]["ttlSecondsAfterFinished"].is_number()));
            }
        }
        // A Job with a TTL can be deleted during any wait, so the first wait after its wave has to watch it.
        let ends_phase = phased.peek().is_none_or(|(next, _)| phase.is_some() && *next != phase);
        let is_waiting = !barrier.is_empty() || matches!(phased.peek(), Some((_, Step::Hook(_))));
        let due = deferred.extract_if(.., |(_, expires)| ends_phase || (is_waiting && *expires));
        barrier.extend(due.map(|(wait, _)| wait));
        steps.extend([step, Step::Wait(barrier)]);
    }
    steps
}

fn deleting(removals: Vec<Vec<Candidate>>, waits_for_all: bool, is_followed: bool) -> Vec<Step> {
    let needs_request = |wave: &Vec<Candidate>| wave.iter().any(|candidate| !candidate.object.is_terminating());
    let last = removals.iter().rposition(needs_request).unwrap_or(0);
    let (mut steps, mut lingering) = (Vec::new(), Vec::new());
    for (at, wave) in removals.into_iter().enumerate() {
        lingering.extend(wave.iter().map(|candidate| Wait { id: candidate.id.clone(), until: Until::Gone }));
        // A claim stays until the pods that mount it are gone, and those may be in a later wave.
        let barrier = lingering.extract_if(.., |wait| (at < last || is_followed) && !wait.id.is_claim()).collect();
        steps.extend([Step::Delete(wave), Step::Wait(barrier)]);
    }
    steps.extend(waits_for_all.then_some(Step::Wait(lingering)));
    steps
}

/// Whether `object`, just read or written, is ready for good, so that a wait for that needs no watch.
pub fn stays_ready(object: &Object) -> bool {
    let can_relapse = !kinds::is_built_in(object.group()) || !(object["status"].is_null() || object.id().is_crd());
    !can_relapse && health::of(object) == Health::Ready
}
