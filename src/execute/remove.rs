//! Deletes wave by wave. Guards go stale, so each wave passes them again on fresh reads.

use futures::{StreamExt, stream};

use super::apply::STATUS_CONFLICTS;
use super::wait::{Goal, Target};
use super::{Executor, Outcome};
use crate::cluster::Reader;
use crate::cluster::{Deletion, Error, Mode};
use crate::event::Event;
use crate::plan::approval::fingerprint;
use crate::plan::guards::{self, Fates, Reason, Verdict};
use crate::plan::{Action, Candidate};
use crate::survey;

const MAX_CONFLICTS: u32 = 8;

enum Removal {
    Gone,
    Lingering,
    Spared(Reason),
}

impl<'a> Executor<'a> {
    pub(super) async fn remove_all(&self, outcome: &mut Outcome) {
        let waves = &self.plan.removals;
        let mut fates = Fates::new(waves.iter().flatten(), self.plan.spared.clone());
        let mut lingering: Vec<Target> = Vec::new();
        for (index, wave) in waves.iter().enumerate() {
            self.remove_wave(wave, &mut fates, &mut lingering, outcome).await;
            let has_more = waves[index + 1..].iter().flatten().any(|later| !later.object.is_terminating());
            if has_more && (outcome.problems.is_empty() || self.options.carry_on) {
                // A claim stays until the pods that mount it are gone, and those may be in a later wave.
                let blocking = lingering.extract_if(.., |target| !target.id.is_claim()).collect();
                outcome.problems.extend(self.wait_for("deletion", blocking).await);
            }
            if self.cluster.stop_reason().is_some() || (!outcome.problems.is_empty() && !self.options.carry_on) {
                break;
            }
        }
        if self.options.wait && outcome.problems.is_empty() {
            outcome.problems.extend(self.wait_for("deletion", lingering).await);
        }
        let is_unfinished = outcome.entries.iter().any(|entry| entry.status == super::Status::Skipped);
        let stop = self.cluster.stop_reason().filter(|_| is_unfinished);
        fates.spared[self.plan.spared.len()..].iter().for_each(|spared| outcome.spare(spared));
        outcome.problems.extend(stop.map(crate::problem::Problem::new));
    }

    async fn remove_wave(
        &self,
        wave: &'a [Candidate],
        fates: &mut Fates,
        lingering: &mut Vec<Target<'a>>,
        outcome: &mut Outcome,
    ) {
        let facts = &self.plan.facts;
        let surveyed =
            self.cluster.unless_stopped(survey::surroundings(self.cluster, &facts.catalog, wave, fates)).await;
        match surveyed {
            Ok(Ok(around)) => drop(fates.guard(wave.to_vec(), facts, &around)),
            Ok(Err(problem)) => return outcome.problems.push(problem),
            Err(_stopped) => return,
        }
        let going: Vec<&Candidate> = wave.iter().filter(|candidate| fates.is_going(candidate.object.uid())).collect();
        let start = async |candidate: &'a Candidate| (candidate, self.remove(candidate).await);
        let mut results = stream::iter(going).map(start).buffer_unordered(self.cluster.concurrency);
        while let Some((candidate, result)) = results.next().await {
            let id = &candidate.id;
            match result {
                Err(error) => {
                    outcome.fail(id, error.during(format!("{id}: cannot delete it")), self.cluster.stop_reason())
                }
                Ok(Removal::Spared(reason)) => fates.spare(candidate.clone(), reason),
                Ok(removal) => {
                    if !candidate.object.is_terminating() {
                        outcome.done(id, Action::Delete);
                        self.events.send(Event::Done(id, Action::Delete));
                    }
                    if matches!(removal, Removal::Lingering) {
                        let goal = Goal::Gone(candidate.object.uid().to_owned());
                        lingering.push(Target { id, resource: candidate.resource.clone(), goal });
                    }
                }
            }
        }
    }

    async fn remove(&self, planned: &Candidate) -> Result<Removal, Error> {
        let facts = &self.plan.facts;
        let mut how = Deletion {
            foreground: self.options.wait,
            grace_seconds: self.options.grace_seconds,
            despite_changes: false,
        };
        let mut fresh: Option<Candidate> = None;
        let (mut conflicts, mut status_conflicts) = (0, 0);
        loop {
            let Candidate { id, resource, object, basis } = fresh.as_ref().unwrap_or(planned);
            if object.is_terminating() {
                return Ok(Removal::Lingering);
            }
            match self
                .outlast_webhooks(id, async || self.cluster.delete(resource, object, how, Mode::default()).await)
                .await
            {
                Err(error) if error.is_conflict() && conflicts < MAX_CONFLICTS => conflicts += 1,
                deleted => return Ok(deleted?.map_or(Removal::Gone, |_| Removal::Lingering)),
            }
            // Another object of the same name is not the one that was judged.
            let Some(latest) = self.cluster.get_by_id(resource, id).await?.filter(|it| it.uid() == object.uid()) else {
                return Ok(Removal::Gone);
            };
            let is_status_only = fingerprint(&latest) == fingerprint(object);
            status_conflicts = if is_status_only { status_conflicts + 1 } else { 0 };
            // A controller that writes status faster than we can read must not make an object immortal.
            how.despite_changes = status_conflicts > STATUS_CONFLICTS;
            let latest = Candidate::new(resource, latest, *basis);
            let is_matched = facts.policy.filter.matches(&latest.object);
            let reason = match guards::judge(&latest, &facts.rules, &facts.policy) {
                _ if latest.object.is_terminating() => None,
                Verdict::Stays(reason) => Some(reason),
                Verdict::Goes if self.plan.approved && !is_status_only => {
                    Some(Reason::unasked("it has changed since the plan was made"))
                }
                Verdict::Goes if is_matched => None,
                _ => Some(Reason::unasked("it changed during the run, and is no longer this run's to delete")),
            };
            if let Some(reason) = reason {
                return Ok(Removal::Spared(reason));
            }
            fresh = Some(latest);
        }
    }
}
