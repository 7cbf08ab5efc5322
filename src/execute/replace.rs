//! Deletes an object and creates it again, and puts the old one back if that fails.

use std::sync::Arc;

use super::Executor;
use super::apply::Setback;
use super::wait::{Goal, Target};
use crate::cluster::Reader;
use crate::cluster::{Deletion, Error, Mode};
use crate::object::{Object, Resource, marks};
use crate::plan::replace::{self, Cause};
use crate::plan::{Action, Apply};
use crate::survey::replacement::Replacement;

impl<'a> Executor<'a> {
    /// `rejection` is the server's 422 to an update, if that is what led here.
    pub(super) async fn replace(
        &self,
        apply: &'a Apply,
        resource: &Arc<Resource>,
        live: &Object,
        cause: Cause,
        rejection: Option<Error>,
    ) -> Result<Object, Setback> {
        let desired = &*apply.desired;
        let vetted =
            Replacement { resource, desired, live, cause, rejection }.vet(self.cluster, &self.plan.facts).await;
        let body = vetted.map_err(|doubt| Setback::Final(doubt.into_problem(desired)))?;
        if self.plan.approved && apply.change.action != Action::Replace {
            let problem = desired.problem("it has to be replaced, which the approved plan does not say");
            return Err(Setback::Final(problem.hint("make a new plan and review it again")));
        }

        let lingering = self.cluster.delete(resource, live, Deletion::default(), Mode::default()).await;
        if lingering.map_err(Setback::Request)?.is_some() {
            let target =
                Target { id: &desired.id, resource: resource.clone(), goal: Goal::Gone(live.uid().to_owned()) };
            if let Some(problem) = self.wait_for("an old object to go", vec![target]).await.pop() {
                return Err(Setback::Final(problem.hint("once it is gone, the next run creates the new one")));
            }
        }
        let failure = match self.create_without_fail(resource, &body).await {
            Ok(object) => return Ok(object),
            Err(error) => error,
        };
        let what = match self.create_without_fail(resource, &replace::restoration(live)).await {
            Ok(_) => "cannot create its replacement, so the old object was put back",
            Err(_) => "it was deleted, and neither its replacement nor the old object could be created",
        };
        Err(Setback::Final(desired.own(failure.during(what))))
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
