//! Jobs with a TTL. Kubernetes deletes one when it has ended, so only history knows that it has run.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::change::Change;
use super::removals::Loaded;
use super::{Action, Apply, Check, Desired, Draft, Plan, Purpose};
use crate::history::{History, Revision, Status};
use crate::object::health::{self, Health};
use crate::object::{Id, Object, marks, secret};

/// More than two readings of the server's clock can be off.
const CLOCK_SLACK_SECONDS: i64 = 5;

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
fn has_run<'a>(job: &Desired, releases: impl Iterator<Item = &'a Loaded<'a>>) -> bool {
    for (revision, objects) in releases {
        let (Some(owed), Ok(objects)) = (revision.owed_jobs(), objects) else { continue };
        let stored = objects.iter().find(|stored| stored.id() == job.id);
        let is_same = |stored: &Object| {
            // It may have run under a former tag.
            let mut config = Object::clone(&job.config);
            marks::tag(stored).into_iter().for_each(|tag| marks::set_tag(&mut config, tag));
            *stored == config || *stored == secret::fields::redacted(config)
        };
        if stored.is_some() || !revision.summary.partial || owed.contains(&job.id) {
            return stored.is_some_and(is_same) && !owed.contains(&job.id);
        }
    }
    false
}

/// Whether its TTL cannot have passed since a revision created it, so that someone must have deleted it.
fn is_too_young(job: &Desired, history: &History, now: Timestamp) -> bool {
    let creator = history.revisions.iter().rfind(|it| it.summary.created_jobs.contains(&job.id));
    let created = creator.and_then(|it| it.summary.started.parse::<Timestamp>().ok());
    let ttl = job.config["spec"]["ttlSecondsAfterFinished"].as_i64().unwrap_or_default();
    created.is_some_and(|created| now.duration_since(created).as_secs().max(0) + CLOCK_SLACK_SECONDS < ttl)
}

impl Draft {
    /// Those that the plan would create. In a Namespace that is new, none has been swept.
    pub(super) fn missing_jobs(&self) -> impl Iterator<Item = &Apply> {
        let is_created = |id: &Id| self.changes().any(|it| it.desired.id == *id && it.change.action == Action::Create);
        let jobs = self.changes().filter(|it| it.change.action == Action::Create && expires(&it.desired));
        jobs.filter(move |it| !self.facts.is_approved() && !is_created(&Id::of_namespace(&it.desired.id.namespace)))
    }

    /// The histories of the tags that a new release may have had before, if a Job is in question.
    pub fn former_histories(&self, history: Option<&History>) -> Vec<History> {
        let is_new = history.is_some_and(|it| it.revisions.iter().all(|it| it.status != Status::Succeeded));
        let is_asked = is_new && self.missing_jobs().next().is_some();
        if is_asked { self.facts.siblings().roster.former.histories.clone() } else { Vec::new() }
    }

    /// Does not create again what has run. `past` are the [`Self::releases_to_compare`] of `history`, and `former` has
    /// those of each former tag.
    pub fn leave_swept_jobs(
        &mut self,
        history: Option<&History>,
        past: &[Loaded],
        former: &[(&History, Vec<Loaded>)],
        now: Timestamp,
    ) {
        let is_swept = |job: &Desired| {
            let has_run_before = |(history, earlier): &(&History, Vec<Loaded>)| {
                has_run(job, past.iter().chain(earlier)) && !is_too_young(job, history, now)
            };
            (has_run(job, past.iter()) || former.iter().any(has_run_before))
                && !history.is_some_and(|history| is_too_young(job, history, now))
        };
        let swept = self.missing_jobs().filter(|it| !has_failed(it) && is_swept(&it.desired));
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
    pub fn created_jobs(&self) -> Vec<Id> {
        let created = self.changes().filter(|it| matches!(it.change.action, Action::Create | Action::Replace));
        created.filter(|it| expires(&it.desired)).map(|it| it.desired.id.clone()).collect()
    }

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
