//! What a tag owns, how ready it is, and whether it has drifted from its records.

use std::collections::{BTreeSet, HashSet};

use super::{Depth, Job, Session};
use crate::cluster::Reader;
use crate::health::{self, Health, Standing};
use crate::object::record::Record;
use crate::object::{Id, Manifest, Object, Origin};
use crate::plan::guards::{Ownership, Rules, ownership};
use crate::plan::replace::Cause;
use crate::plan::{Apply, Basis, Input, Policy, Role, change};
use crate::problem::Result;
use crate::schema::Schemas;
use crate::state::Status;
use crate::survey;

impl Session {
    /// The whole live objects that the job's tag owns, and their schemas.
    pub(super) async fn owned(&self, job: &Job) -> Result<(Vec<Object>, Schemas)> {
        let found = self.search(job, |resource| Some(resource.clone())).await?;
        found.warning().into_iter().for_each(|warning| self.events.warn(warning));
        let rules =
            Rules { tags: job.policy.tag.iter().cloned().collect(), home: job.home.clone(), ..Rules::default() };
        let objects = found.objects.into_iter().map(|(_, object)| object);
        let owned: Vec<Object> = objects.filter(|it| ownership(it, Basis::Tag, &rules) == Ownership::Ours).collect();
        let versions: BTreeSet<&str> = owned.iter().map(Object::api_version).collect();
        let schemas =
            self.cluster.schemas(&versions).await.map_err(|error| error.during("cannot read the server's OpenAPI"))?;
        Ok((owned, schemas))
    }

    pub async fn status(&self, tag: &str) -> Result<Vec<Standing>> {
        let policy = Policy {
            tag: Some(tag.to_owned()),
            skip_gc: true,
            skip_validation: true,
            ignore_unknown: true,
            ..Policy::default()
        };
        let empty = Input { default_namespace: self.cluster.namespace.clone(), ..Input::default() };
        let (owned, schemas) = self.reading(self.owned(&Job::new(empty, policy.clone()))).await?;

        // Drift is what a deployment of the records themselves would change.
        let origin = Origin::new("its last-applied record");
        let manifest = |live: &Object| Manifest {
            object: change::recorded_config(live, schemas.of(live)),
            origin: origin.clone(),
        };
        let recorded = owned.iter().filter(|live| matches!(Record::of(live), Record::Own(_)) && !live.is_terminating());
        let job = Job::new(self.input(recorded.map(manifest).collect(), &policy, |_| Role::Applied)?, policy);
        let plan = self.plan(&job, Depth::Run).await?;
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
        let reading =
            survey::read(&self.cluster, ids.iter().filter_map(|id| Some((&**self.catalog.preferred(id)?, id)))).await?;
        objects.retain(|object| !reading.live.contains_key(&object.id()) && !reading.forbidden.contains(&object.id()));
        Ok(objects)
    }
}
