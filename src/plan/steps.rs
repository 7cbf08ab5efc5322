//! Turns waves of changes and of deletions into one list of steps, with the waits between them.

use super::{Action, Apply, Candidate, Facts};
use crate::health::{self, Health};
use crate::object::{Id, Object, kinds, marks};

/// The members of a step run side by side.
pub enum Step {
    /// Unchanged objects are members too, since a later step may wait for them.
    Apply(Vec<Apply>),
    Wait(Vec<Wait>),
    Delete(Vec<Candidate>),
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
}

/// Objects that have no order among themselves.
pub struct Wave {
    pub phase: i64,
    pub applies: Vec<Apply>,
}

pub(super) fn arrange(waves: Vec<Wave>, leaving: Vec<Wait>, removals: Vec<Vec<Candidate>>, facts: &Facts) -> Vec<Step> {
    let mut steps = applying(waves, facts);
    steps.push(Step::Wait(leaving));
    steps.extend(deleting(removals, facts.policy().wait));
    steps.retain(|step| match step {
        Step::Apply(applies) => !applies.is_empty(),
        Step::Wait(waits) => !waits.is_empty(),
        Step::Delete(candidates) => !candidates.is_empty(),
    });
    steps
}

fn applying(waves: Vec<Wave>, facts: &Facts) -> Vec<Step> {
    let mut steps = Vec::new();
    // What only the next phase waits for, and whether it deletes itself once it is done.
    let mut deferred: Vec<(Wait, bool)> = Vec::new();
    let mut waves = waves.into_iter().peekable();
    while let Some(Wave { phase, applies }) = waves.next() {
        let mut barrier = Vec::new();
        for apply in &applies {
            let (id, config) = (&apply.desired.id, &apply.desired.config);
            let wait = |until| Wait { id: id.clone(), until };
            if apply.live.is_none() && apply.change.action == Action::Unchanged {
                // The approved plan counted on this object, and it has been deleted since.
                deferred.extend((facts.policy().wait && facts.is_approved()).then(|| (wait(Until::Ready), false)));
                continue;
            }
            barrier.extend(config.annotation(marks::WAIT_FOR_PROPERTIES).map(|_| wait(Until::Properties)));
            if id.is_crd() || marks::has(config, marks::WAIT_FOR_READY, "true") {
                barrier.push(wait(Until::Ready));
            } else if facts.policy().wait {
                deferred.push((wait(Until::Ready), config["spec"]["ttlSecondsAfterFinished"].is_number()));
            }
        }
        // A Job with a TTL can be deleted during any wait, so the first wait after its wave has to watch it.
        let ends_phase = waves.peek().is_none_or(|next| next.phase != phase);
        let is_waiting = !barrier.is_empty();
        let due = deferred.extract_if(.., |(_, expires)| ends_phase || (is_waiting && *expires));
        barrier.extend(due.map(|(wait, _)| wait));
        steps.extend([Step::Apply(applies), Step::Wait(barrier)]);
    }
    steps
}

fn deleting(removals: Vec<Vec<Candidate>>, waits_for_all: bool) -> Vec<Step> {
    let needs_request = |wave: &Vec<Candidate>| wave.iter().any(|candidate| !candidate.object.is_terminating());
    let last = removals.iter().rposition(needs_request).unwrap_or(0);
    let (mut steps, mut lingering) = (Vec::new(), Vec::new());
    for (at, wave) in removals.into_iter().enumerate() {
        lingering.extend(wave.iter().map(|candidate| Wait { id: candidate.id.clone(), until: Until::Gone }));
        // A claim stays until the pods that mount it are gone, and those may be in a later wave.
        let barrier = lingering.extract_if(.., |wait| at < last && !wait.id.is_claim()).collect();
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
