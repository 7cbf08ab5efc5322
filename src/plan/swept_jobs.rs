//! Jobs with a TTL. Kubernetes deletes one when it has ended, so only history knows that it has run.

use std::collections::BTreeSet;

use super::change::Change;
use super::removals::Loaded;
use super::{Action, Apply, Check, Desired, Draft, Plan, Purpose};
use crate::health::{self, Health};
use crate::history::{History, Revision};
use crate::object::{Id, Object, secret};

pub fn expires(desired: &Desired) -> bool {
    desired.id.is_job() && desired.config["spec"]["ttlSecondsAfterFinished"].is_number()
}

fn has_failed(apply: &Apply) -> bool {
    let mut live = apply.live.as_deref().cloned().unwrap_or_default();
    // One that is being swept has still failed.
    live.remove(&["metadata", "deletionTimestamp"]);
    matches!(health::of(&live), Health::Failed(_))
}

/// Whether the newest of `releases` that can tell has run the Job as it is wanted now, and has not seen it fail.
fn has_run(job: &Desired, releases: &[Loaded]) -> bool {
    for (revision, objects) in releases {
        let (Some(owed), Ok(objects)) = (revision.owed_jobs(), objects) else { continue };
        let stored = objects.iter().find(|stored| stored.id() == job.id);
        let is_same =
            |stored: &Object| *stored == *job.config || *stored == secret::fields::redacted(Object::clone(&job.config));
        if stored.is_some() || !revision.summary.partial || owed.contains(&job.id) {
            return stored.is_some_and(is_same) && !owed.contains(&job.id);
        }
    }
    false
}

impl Draft {
    /// Those that the plan would create. In a Namespace that is new, none has been swept.
    pub(super) fn missing_jobs(&self) -> impl Iterator<Item = &Apply> {
        let is_created = |id: &Id| self.changes().any(|it| it.desired.id == *id && it.change.action == Action::Create);
        let jobs = self.changes().filter(|it| it.change.action == Action::Create && expires(&it.desired));
        jobs.filter(move |it| !self.facts.is_approved() && !is_created(&Id::of_namespace(&it.desired.id.namespace)))
    }

    /// Does not create again what has run. `past` are the [`Self::releases_to_compare`].
    pub(super) fn leave_swept_jobs(&mut self, past: &[Loaded]) {
        let swept = self.missing_jobs().filter(|it| !has_failed(it) && has_run(&it.desired, past));
        let swept: Vec<Id> = swept.map(|it| it.desired.id.clone()).collect();
        for apply in
            self.waves.iter_mut().flat_map(|wave| &mut wave.applies).filter(|it| swept.contains(&it.desired.id))
        {
            (apply.live, apply.change, apply.check) = (None, Change::default(), Check::NotAsked);
        }
    }
}

/// By the newest revision that can tell.
fn owed_so_far(history: &History) -> Vec<Id> {
    history.revisions.iter().rev().find_map(Revision::owed_jobs).unwrap_or_default()
}

impl Plan {
    /// Whether history has yet to learn of a failed Job, before that is swept.
    pub(super) fn finds_failed_job(&self, history: &History) -> bool {
        let mut failed = self.applies().filter(|it| expires(&it.desired) && has_failed(it));
        failed.any(|it| !owed_so_far(history).contains(&it.desired.id))
    }

    /// The Jobs that have to run if they are missing, once this run has ended. `None` if there is nothing to say.
    /// `is_written` tells what the run has written, and `is_blamed` what it has failed for.
    pub fn owed_jobs(
        &self,
        history: &History,
        is_written: impl Fn(&Id) -> bool,
        is_blamed: impl Fn(&Id) -> bool,
    ) -> Option<Vec<Id>> {
        let jobs: Vec<&Id> =
            self.facts.request.input.objects.iter().filter(|it| expires(it)).map(|it| &it.id).collect();
        let mut owed = BTreeSet::from_iter(owed_so_far(history));
        if let Purpose::Rollback(undoing) = self.facts.purpose() {
            let target = history.revisions.iter().find(|it| it.number == undoing.to);
            owed.extend(
                target.and_then(Revision::owed_jobs).unwrap_or_else(|| jobs.iter().copied().cloned().collect()),
            );
        }
        owed.retain(|id| self.is_partial || jobs.contains(&id));
        for apply @ Apply { desired, live, change, .. } in self.applies().filter(|it| expires(&it.desired)) {
            let is_owed = match change.action {
                Action::Unchanged if live.is_none() => continue,
                Action::Create | Action::Replace => !is_written(&desired.id),
                _ => has_failed(apply),
            };
            match is_owed || is_blamed(&desired.id) {
                true => owed.insert(desired.id.clone()),
                false => owed.remove(&desired.id),
            };
        }
        (!jobs.is_empty() || !owed.is_empty()).then(|| owed.into_iter().collect())
    }
}
