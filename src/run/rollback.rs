//! The job of `rollback`: an earlier revision's objects, as an ordinary deployment.

use super::{Job, Purpose, Session};
use crate::object::{Id, Manifest, Object, Origin, marks, references};
use crate::plan::guards::Undoing;
use crate::plan::{Policy, Role, TakeOver, change};
use crate::problem::{Failure, Problem, Result, some_of};
use crate::state::{self, History, Revision, Status};
use crate::survey::{self, Reading};

impl Session {
    pub async fn rollback(&self, number: Option<u64>, mut policy: Policy) -> Result<Job> {
        let history = self.history()?;
        let (from, target) = choose(history, number)?;
        let mut objects = history.load(&self.cluster, target).await?;
        let ids: Vec<Id> = objects.iter().map(Object::id).collect();
        let served = ids.iter().filter_map(|id| Some((&**self.catalog.preferred(id)?, id)));
        let reading = self.reading(async { Ok(survey::read(&self.cluster, served).await?) }).await?;
        objects.iter_mut().for_each(|object| carry_keep_marks(object, &reading));
        let origin = Origin::new(&format!("revision {}", target.number));
        let manifests = objects.into_iter().map(|object| Manifest { object, origin: origin.clone() }).collect();
        let role = |object: &Object| match object.id() {
            id if id.is_job() => Role::LeftOut,
            id if id.is_secret() && !target.summary.secret_values => Role::Frozen,
            _ => Role::Applied,
        };
        policy.skip_gc |= target.summary.partial;
        // History that holds values keeps holding them.
        policy.history_secrets |= target.summary.secret_values;
        if policy.take_over == TakeOver::Refuse {
            policy.take_over = TakeOver::Skip;
        }
        let job = Job::new(self.input(manifests, &policy, role)?, policy);
        let lost_secret = self.check_secrets(&job, target, &reading)?;
        let undoing = Undoing { adopted: history.adopted(&self.cluster).await, lost_secret };

        let jobs = some_of(job.input.objects.iter().filter(|it| it.role == Role::LeftOut).map(|it| &it.id));
        if !jobs.is_empty() {
            self.events.warn(Problem::new(format!("a rollback does not run Jobs again, so it leaves out {jobs}")));
        }
        if target.summary.partial {
            self.events.warn(Problem::new(format!("revision {} is partial, so nothing is collected", target.number)));
        }
        let (purpose, commit) = (Purpose::Rollback { from, to: target.number }, target.summary.commit.clone());
        Ok(Job { purpose, commit, undoing, ..job })
    }

    /// Secrets whose values were not stored have to be live still. Returns one that is gone and that nothing names.
    fn check_secrets(&self, job: &Job, target: &Revision, reading: &Reading) -> Result<Option<Id>> {
        let frozen: Vec<&Id> = job.input.objects.iter().filter(|it| it.role == Role::Frozen).map(|it| &it.id).collect();
        let is_gone = |id: &&Id| !reading.live.contains_key(*id) && !reading.forbidden.contains(*id);
        let (gone, kept): (Vec<&Id>, Vec<&Id>) = frozen.into_iter().partition(is_gone);
        let mut refusals = Vec::new();
        for &id in &gone {
            let names_it = |config: &Object| references(config).iter().any(|it| it.id == *id && !it.optional);
            let what = format!("{id} is gone, and revision {} holds no Secret values", target.number);
            match job.input.selected().find(|desired| names_it(&desired.config)) {
                Some(user) => {
                    refusals.push(Problem::new(what).hint(format!("{} needs it, so create it again first", user.id)))
                }
                None => self.events.warn(Problem::new(what)),
            }
        }
        if !kept.is_empty() {
            let what = format!("history holds no Secret values, so these stay as they are: {}", some_of(kept));
            self.events
                .warn(Problem::new(what).hint("deploy with --history-secrets to make Secrets part of a rollback"));
        }
        Failure::check(refusals).map(|()| gone.first().copied().cloned())
    }
}

/// Gives `object` the keep marks that it was last deployed with, since the next update may count on them.
fn carry_keep_marks(object: &mut Object, reading: &Reading) {
    let recorded = reading.live.get(&object.id()).map(change::base_of).unwrap_or_default();
    if marks::protection(&recorded).is_some() {
        let marks = marks::PROTECTIONS.into_iter().filter_map(|key| Some((key, recorded.annotation(key)?)));
        marks.for_each(|(key, value)| object.set_annotation(key, value));
    }
}

/// The number of the current revision, and the one to go back to.
fn choose(history: &History, number: Option<u64>) -> Result<(u64, &Revision), Problem> {
    let tag = &history.home.tag;
    let hint = format!("`deploy history --gc-tag {tag}` lists the revisions");
    let current = history.revisions.last().ok_or_else(|| Problem::new(format!("tag {tag:?} has no history")))?;
    let target = match number {
        None => state::rollback_target(&history.revisions).ok_or_else(|| {
            Problem::new(format!("tag {tag:?} has no earlier complete revision to go back to")).hint(&hint)
        })?,
        Some(number) => history
            .revisions
            .iter()
            .find(|it| it.number == number && it.status != Status::InProgress)
            .ok_or_else(|| Problem::new(format!("tag {tag:?} has no finished revision {number}")).hint(&hint))?,
    };
    Ok((current.number, target))
}
