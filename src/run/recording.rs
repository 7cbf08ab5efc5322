//! Opens and closes the revision of a run that holds the lock.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};

use super::{Job, Purpose, Session, Settings};
use crate::cluster::Error;
use crate::execute::Outcome;
use crate::merge;
use crate::object::{Id, Object, record};
use crate::plan::{Action, Plan, Role, change};
use crate::problem::Result;
use crate::state::{Content, History, Lock, Status, Summary};

impl Session {
    /// Opens a revision if the run is a release. `None` if the account may not keep a history.
    pub(super) async fn begin(
        &self,
        job: &Job,
        plan: &Plan,
        lock: &Lock,
        settings: Settings,
    ) -> Result<Option<History>> {
        let Some(mut history) = self.state.as_ref().map(|state| state.history.clone()) else { return Ok(None) };
        let is_release = job.purpose.deploys() && (plan.has_writes() || history.is_unsettled());
        let needs_baseline =
            is_release && history.revisions.is_empty() && history.forbidden.is_none() && plan.owned > 0;
        let baseline = if needs_baseline { self.reading(self.baseline(job, plan)).await? } else { Vec::new() };
        let open = async {
            history.forbidden.clone().map_or(Ok(()), Err)?;
            history.settle(&self.cluster, Status::Abandoned).await?;
            if !baseline.is_empty() {
                let partial = job.policy.only_namespace.is_some();
                let summary = Summary { baseline: true, partial, ..self.summary(job, lock) };
                let content = Content { objects: baseline.into_iter().map(Cow::Owned).collect(), adopted: Vec::new() };
                history.record(&self.cluster, Status::InProgress, summary, content).await?;
                history.settle(&self.cluster, Status::Succeeded).await?;
            }
            if is_release { self.record(job, plan, &mut history, lock).await } else { Ok(()) }
        };
        let Err(error) = open.await else { return Ok(Some(history)) };
        // A revision that lacks a part must not look usable.
        let _ = history.settle(&self.cluster, Status::Failed).await;
        if error.code() != 403 && !error.is_denial() {
            return Err(error.during("cannot record the release").into());
        }
        self.tolerate(error.during(format!("tag {:?} runs without history", lock.home.tag)), settings).map(|()| None)
    }

    pub(super) async fn record(&self, job: &Job, plan: &Plan, history: &mut History, lock: &Lock) -> Result<(), Error> {
        let mut objects: Vec<Cow<Object>> = Vec::new();
        for apply in plan.applies() {
            let config = &apply.desired.config;
            let has_lost_values = apply.desired.role == Role::Frozen && apply.desired.id.is_secret();
            objects.push(match apply.live.as_ref().filter(|_| has_lost_values && job.policy.history_secrets) {
                Some(live) => Cow::Owned(Object(merge::fill_in(config, live, plan.facts.schemas.of(config)))),
                None if has_lost_values && job.policy.history_secrets => continue,
                None => Cow::Borrowed(config),
            });
        }
        // A rollback leaves Jobs alone, but they are still part of the release.
        let left_out = job.input.objects.iter().filter(|desired| desired.role == Role::LeftOut && !job.is_partial);
        objects.extend(left_out.map(|desired| Cow::Borrowed(&desired.config)));
        let mut summary = Summary { partial: plan.is_partial, commit: job.commit.clone(), ..self.summary(job, lock) };
        if let Purpose::Rollback { from, to } = job.purpose {
            (summary.rollback_from, summary.rollback_to) = (Some(from), Some(to));
        }
        // No rollback goes back past the first revision, so what that adopts needs no note.
        let adopted = match history.revisions.is_empty() {
            true => Vec::new(),
            false => adopted(plan, history.adopted(&self.cluster).await),
        };
        history.record(&self.cluster, Status::InProgress, summary, Content { objects, adopted }).await
    }

    pub(super) async fn finish(
        &self,
        job: &Job,
        history: &mut History,
        outcome: &mut Outcome,
        settings: Settings,
    ) -> Result<(), Error> {
        if job.has_removed_tag(outcome) {
            return history.remove_all(&self.cluster).await;
        }
        outcome.revision = history.revisions.last().filter(|it| it.status == Status::InProgress).map(|it| it.number);
        history
            .settle(&self.cluster, if outcome.problems.is_empty() { Status::Succeeded } else { Status::Failed })
            .await?;
        match outcome.revision.is_some() && self.cluster.stop_reason().is_none() {
            true => history.prune(&self.cluster, settings.retention).await,
            false => Ok(()),
        }
    }

    /// What the tag's objects were last given, from their records.
    async fn baseline(&self, job: &Job, plan: &Plan) -> Result<Vec<Object>> {
        let (owned, schemas) = self.owned(job).await?;
        let uids: HashSet<&str> = owned.iter().map(Object::uid).collect();
        // What this run adopts was there before it, so going back must not delete it.
        let taken = plan.applies().filter(|apply| apply.change.held_by.is_none() && !owned.is_empty());
        let adopted = taken.filter_map(|apply| apply.live.as_ref()).filter(|live| !uids.contains(live.uid()));
        let objects = owned.iter().map(|live| (live, &schemas)).chain(adopted.map(|live| (live, &plan.facts.schemas)));
        Ok(objects.map(|(live, schemas)| change::recorded_config(live, schemas.of(live))).collect())
    }

    fn summary(&self, job: &Job, lock: &Lock) -> Summary {
        Summary {
            run: lock.holder.clone(),
            who: self.who(),
            started: format!("{:.0}", self.cluster.now()),
            secret_values: job.policy.history_secrets,
            ..Summary::default()
        }
    }
}

/// What `plan` adopts, and those of the `earlier` adoptions that still exist.
fn adopted(plan: &Plan, mut earlier: HashSet<Id>) -> Vec<Id> {
    let live = || plan.applies().filter_map(|it| Some((it, it.live.as_ref().filter(|live| !live.is_terminating())?)));
    let candidates = plan.deletions().chain(plan.spared.iter().map(|it| &it.candidate)).map(|it| &it.id);
    let existing: HashSet<&Id> = live().map(|(apply, _)| &apply.desired.id).chain(candidates).collect();
    // A partial run does not see all that exists.
    earlier.retain(|id| plan.is_partial || existing.contains(id));
    let tagged = live().filter(|(apply, _)| apply.change.action != Action::Unchanged);
    let new = tagged.filter(|(_, live)| record::carried_tag(live) != plan.facts.policy.tag);
    earlier.extend(new.map(|(apply, _)| apply.desired.id.clone()));
    BTreeSet::from_iter(earlier).into_iter().collect()
}
