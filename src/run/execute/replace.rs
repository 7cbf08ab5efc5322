//! Deletes an object and creates it again, and puts the old one back if that fails.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use tokio::time::sleep;

use super::Executor;
use super::apply::Setback;
use super::delete::Removal;
use super::wait::{Goal, Target};
use crate::cluster::{Error, Mode, Reader};
use crate::object::{Object, Resource, kinds, marks};
use crate::plan::{Apply, Basis, Candidate, replace};
use crate::problem::Problem;

const CONTROLLER_LAG: Duration = Duration::from_secs(1);
const MAX_RESTORATIONS: usize = 60;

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
        if let Some(old) = endpoints.filter(|endpoints| !endpoints.is_terminating()) {
            let body = replace::restoration(&old);
            // If this fails, so that they are missing, `keep_endpoints` tries again and reports it.
            let _ = self.create_without_fail(&kinds::endpoints(), &body).await;
            self.restored.lock().await.push(body);
        }
        created
    }

    /// The endpoints controller also deletes the Endpoints of a Service that it saw go, and its request can come
    /// after they were put back. So they are looked at until a pause has passed without a loss.
    pub(super) async fn keep_endpoints(&self) -> Result<(), Problem> {
        let (restored, resource) = (std::mem::take(&mut *self.restored.lock().await), kinds::endpoints());
        let restore = async |body: &Object| {
            let failed =
                |error: Error| error.during(format!("{} went with its Service, and cannot be put back", body.id()));
            if self.cluster.get_by_id(&resource, &body.id()).await.map_err(failed)?.is_some() {
                return Ok(false);
            }
            let error = self.create_without_fail(&resource, body).await.err().filter(|error| !error.already_exists());
            error.map_or(Ok(true), |error| Err(failed(error)))
        };
        for _ in (0..MAX_RESTORATIONS).filter(|_| !restored.is_empty()) {
            sleep(CONTROLLER_LAG).await;
            if !try_join_all(restored.iter().map(restore)).await?.contains(&true) {
                return Ok(());
            }
        }
        restored.first().map_or(Ok(()), |body| {
            Err(Problem::new(format!("something keeps deleting Endpoints, such as {}", body.id())))
        })
    }

    async fn delete_old(&self, apply: &'a Apply, old: Candidate) -> Result<(), Setback> {
        let (desired, mut result) = (&*apply.desired, Ok(Removal::Gone));
        let mut fates = self.plan.fates().aside(std::slice::from_ref(&old));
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
