//! Deletes an object and creates it again, and puts the old one back if that fails.

use std::sync::Arc;

use super::Executor;
use super::apply::Setback;
use super::delete::Removal;
use super::wait::{Goal, Target};
use crate::cluster::{Error, Mode, Reader};
use crate::object::{Object, Resource, kinds, marks};
use crate::plan::guards::Fates;
use crate::plan::{Apply, Basis, Candidate, replace};

impl<'a> Executor<'a> {
    /// For an object whose trial has just ended in a replacement.
    pub(super) async fn replace(
        &self,
        apply: &'a Apply,
        resource: &Arc<Resource>,
        live: &Object,
    ) -> Result<Object, Setback> {
        let (desired, facts) = (&*apply.desired, &self.plan.facts);
        let endpoints = match replace::restores_endpoints(live, facts) {
            true => self.cluster.get_by_id(&kinds::endpoints(), &desired.id).await.map_err(Setback::Request)?,
            false => None,
        };
        self.delete_old(apply, Candidate::new(resource, live.clone(), Basis::Replacement)).await?;
        let created = self.create_or_restore(apply, resource, live).await;
        let restored = match endpoints.filter(|endpoints| !endpoints.is_terminating()) {
            Some(old) => self.create_without_fail(&kinds::endpoints(), &replace::restoration(&old)).await.err(),
            None => None,
        };
        match restored.filter(|error| !error.already_exists()) {
            Some(error) if created.is_ok() => {
                Err(Setback::Final(desired.own(error.during("it was replaced, and its Endpoints cannot be put back"))))
            }
            _ => created,
        }
    }

    async fn delete_old(&self, apply: &'a Apply, old: Candidate) -> Result<(), Setback> {
        let (desired, mut result) = (&*apply.desired, Ok(Removal::Gone));
        let mut fates = Fates::new([&old], self.plan.spared.clone());
        self.delete(std::slice::from_ref(&old), &mut fates, |_, it| result = it).await.map_err(Setback::Final)?;
        if let Some(spared) = fates.spared.get(self.plan.spared.len()) {
            return Err(Setback::Final(replace::refusal(desired, &spared.reason)));
        }
        if result.map_err(Setback::Request)? == Removal::Gone {
            return Ok(());
        }
        let target = Target { id: &desired.id, goal: Goal::Gone(old.object.uid().to_owned()), resource: old.resource };
        match self.wait_for("an old object to go", vec![target]).await.pop() {
            Some(problem) => Err(Setback::Final(problem.hint("once it is gone, the next run creates the new one"))),
            None => Ok(()),
        }
    }

    async fn create_or_restore(&self, apply: &Apply, resource: &Resource, old: &Object) -> Result<Object, Setback> {
        let body = replace::successor(&apply.desired.config, old, &self.plan.facts.schemas);
        let failure = match self.create_without_fail(resource, &body).await {
            Ok(object) => return Ok(object),
            Err(error) => error,
        };
        let what = match self.create_without_fail(resource, &replace::restoration(old)).await {
            Ok(_) => "cannot create its replacement, so the old object was put back",
            Err(_) => "it was deleted, and neither its replacement nor the old object could be created",
        };
        Err(Setback::Final(apply.desired.own(failure.during(what))))
    }

    /// Goes out even if the run has been interrupted, since the old object is gone by now.
    async fn create_without_fail(&self, resource: &Resource, body: &Object) -> Result<Object, Error> {
        let id = body.id();
        match self.outlast_webhooks(&id, async || self.cluster.create(resource, body, Mode::ALWAYS).await).await {
            // The reply to our own request may have been lost. A Service then finds its own address taken.
            Err(error) if error.already_exists() || error.is_invalid() => {
                let found = self.cluster.get_by_id(resource, &id).await?;
                found.filter(|found| found.annotation(marks::RECORD) == body.annotation(marks::RECORD)).ok_or(error)
            }
            created => created.map(|written| written.object),
        }
    }
}
