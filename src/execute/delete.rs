//! The one way in which a user's object is deleted, be it for good or to replace it.

use futures::{StreamExt, stream};

use super::Executor;
use super::apply::STATUS_CONFLICTS;
use crate::cluster::{Deletion, Error, Mode, Reader};
use crate::plan::approval::fingerprint;
use crate::plan::guards::{Fates, Look, Reason};
use crate::plan::{Basis, Candidate, consequences, reconsider};
use crate::problem::Problem;
use crate::survey;

const MAX_CONFLICTS: u32 = 8;

#[derive(PartialEq)]
pub enum Removal {
    Gone,
    /// A finalizer holds it.
    Lingering,
}

impl Executor<'_> {
    /// Guards go stale, so `candidates` pass them again on fresh reads. Those that stay are noted in `fates`, and
    /// each of the others goes to `note` with its result.
    pub(super) async fn delete<'c>(
        &self,
        candidates: &'c [Candidate],
        fates: &mut Fates,
        mut note: impl FnMut(&'c Candidate, Result<Removal, Error>),
    ) -> Result<(), Problem> {
        let facts = &self.plan.facts;
        let around = survey::surroundings(self.cluster, facts, candidates, fates, Look::Again);
        let around = self.cluster.unless_stopped(around).await.map_err(Problem::new)??;
        fates.guard(candidates.to_vec(), facts, &around);
        let going: Vec<&Candidate> = candidates.iter().filter(|it| fates.is_going(it.object.uid())).collect();
        // The plan has warned of the others.
        let hooks = going.iter().copied().filter(|it| it.basis == Basis::Hook);
        consequences::of_unseen_claims(hooks, &around).into_iter().for_each(|warning| self.events.warn(warning));
        let start = async |candidate: &'c Candidate| (candidate, self.send_deletion(candidate).await);
        let mut results = stream::iter(going).map(start).buffer_unordered(self.cluster.concurrency);
        while let Some((candidate, result)) = results.next().await {
            match result {
                Ok(Ok(removal)) => note(candidate, Ok(removal)),
                Ok(Err(reason)) => fates.spare(candidate.clone(), reason),
                Err(error) => note(candidate, Err(error)),
            }
        }
        Ok(())
    }

    /// The inner error is why the object stays, having changed since the guards saw it.
    async fn send_deletion(&self, planned: &Candidate) -> Result<Result<Removal, Reason>, Error> {
        let facts = &self.plan.facts;
        let is_for_good = planned.basis != Basis::Replacement;
        let mut how = Deletion {
            // The pods of a hook's last run have to be gone before its next begins.
            foreground: (facts.policy().wait && is_for_good) || planned.basis == Basis::Hook,
            grace_seconds: facts.purpose().delete_options().and_then(|options| options.grace_seconds),
            despite_changes: false,
        };
        let mut fresh: Option<Candidate> = None;
        let (mut conflicts, mut status_conflicts) = (0, 0);
        loop {
            let Candidate { id, resource, object, basis } = fresh.as_ref().unwrap_or(planned);
            if object.is_terminating() {
                return Ok(Ok(Removal::Lingering));
            }
            let delete = async || self.cluster.delete(resource, object, how, Mode::default()).await;
            let conflict = match self.outlast_webhooks(id, delete).await {
                Err(error) if error.is_conflict() && conflicts < MAX_CONFLICTS => error,
                deleted => return Ok(Ok(deleted?.map_or(Removal::Gone, |_| Removal::Lingering))),
            };
            conflicts += 1;
            // Another object of the same name is not the one that was judged.
            let latest = self.cluster.get_by_id(resource, id).await?.filter(|it| it.uid() == object.uid());
            let is_status_only = latest.as_ref().is_some_and(|latest| fingerprint(latest) == fingerprint(object));
            if !is_for_good && !is_status_only {
                // Whether it still needs replacing is for a new merge to say.
                return Err(conflict);
            }
            let Some(latest) = latest.map(|latest| Candidate::new(resource, latest, *basis)) else {
                return Ok(Ok(Removal::Gone));
            };
            if let Some(reason) = reconsider::deletion(&latest, is_status_only, facts) {
                return Ok(Err(reason));
            }
            status_conflicts = if is_status_only { status_conflicts + 1 } else { 0 };
            // A controller that writes status faster than we can read must not make an object immortal.
            how.despite_changes = status_conflicts > STATUS_CONFLICTS && reconsider::may_ignore_status(&latest.id);
            fresh = Some(latest);
        }
    }
}
