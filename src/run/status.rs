//! What a tag owns, how ready it is, and whether it has drifted from its records.

use std::collections::HashSet;
use std::sync::Arc;

use super::Session;
use super::requests::Work;
use crate::health::{self, Health, Standing};
use crate::history::Status;
use crate::object::record::Record;
use crate::object::{Id, Manifest, Object, Origin};
use crate::plan::replace::Cause;
use crate::plan::{Apply, DeployOptions, Depth, Input, Policy, Purpose, Request, change};
use crate::problem::Result;
use crate::survey;

impl Session {
    pub async fn status(&self, tag: &str) -> Result<Vec<Standing>> {
        let policy = Policy { tag: Some(tag.to_owned()), skip_gc: true, skip_validation: true, ..Policy::default() };
        let options = DeployOptions { ignore_unknown: true, ..DeployOptions::default() };
        let request = |input| Request::new(Purpose::Deploy { options, previous: Vec::new() }, input, policy.clone());
        let (owned, schemas) = self.owned(&request(Input::empty(&self.cluster.namespace))).await?;

        // Drift is what a deployment of the records themselves would change.
        let origin = Origin::new("its last-applied record");
        let manifest = |live: &Object| Manifest {
            object: change::recorded_config(live, schemas.of(live)),
            origin: origin.clone(),
        };
        let recorded = owned.iter().filter(|live| matches!(Record::of(live), Record::Own(_)) && !live.is_terminating());
        let request = request(self.input(recorded.map(manifest).collect(), &policy)?);
        let plan = self.plan(&Work::Fixed(Arc::new(request)), Depth::Run).await?;
        let is_drift = |apply: &&Apply| apply.change.renewal != Some(Cause::FailedJob);
        let drifted: HashSet<&Id> = plan.changes().filter(is_drift).map(|apply| &apply.desired.id).collect();

        let standing = |object: &Object, health: Option<Health>| {
            let (id, api_version) = (object.id(), object.api_version().to_owned());
            Standing { has_drifted: health.is_none() || drifted.contains(&id), id, api_version, health }
        };
        let mut standings: Vec<Standing> = owned.iter().map(|live| standing(live, Some(health::of(live)))).collect();
        standings.extend(self.reading(self.missing(&owned)).await?.iter().map(|object| standing(object, None)));
        standings.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(standings)
    }

    /// The objects of the latest release that are no longer in the cluster.
    async fn missing(&self, owned: &[Object]) -> Result<Vec<Object>> {
        let Some(history) = self.state.as_ref().map(|state| &state.history) else { return Ok(Vec::new()) };
        let Some(latest) = history.revisions.last().filter(|it| it.status == Status::Succeeded) else {
            return Ok(Vec::new());
        };
        let mut objects =
            history.load(&self.cluster, latest).await.map_err(|problem| self.events.warn(problem)).unwrap_or_default();
        let owned: HashSet<Id> = owned.iter().map(Object::id).collect();
        // A finished Job is often cleaned up on purpose.
        objects.retain(|object| !owned.contains(&object.id()) && !object.id().is_job());
        let ids: Vec<Id> = objects.iter().map(Object::id).collect();
        let reading = survey::read_served(&self.cluster, &self.catalog, &ids).await?;
        objects.retain(|object| reading.is_gone(&object.id()));
        Ok(objects)
    }
}
