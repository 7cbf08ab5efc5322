//! From a job to a plan: survey, validate, order, decide.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Job, Session};
use crate::event::Event;
use crate::object::{Id, Object, Resource};
use crate::plan::change::{self, Change};
use crate::plan::{Action, Apply, Check, Desired, Facts, Input, Plan, Role, Wave, order, refusal};
use crate::problem::{Failure, Result};
use crate::survey::{self, Found, Reading, Search};

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Enough to act on.
    Run,
    /// Every change also goes through a server dry run.
    Preview,
}

impl Session {
    pub async fn plan(&self, job: &Job, depth: Depth) -> Result<Plan> {
        self.reading(self.build(job, depth)).await
    }

    async fn build(&self, job: &Job, depth: Depth) -> Result<Plan> {
        let is_validated = !job.policy.skip_validation;
        if !job.input.faults.is_empty() {
            // Such names may not even make a request, so nothing is surveyed.
            return Err(Failure(self.faults(
                &job.input,
                &self.schemas(&job.input).await?,
                is_validated,
                job.policy.ignore_unknown,
            )));
        }
        let defined = job.input.defined_kinds();
        let resource = |config: &Object| {
            [&defined, &self.catalog].into_iter().find_map(|it| it.exact(config.api_version(), config.kind()))
        };
        let configs: Vec<&Object> = job.input.objects.iter().map(|desired| &desired.config).collect();
        let graph = order::creation(&configs, |config| resource(config).is_none())?;

        let (schemas, (mut reading, found)) = futures::try_join!(self.schemas(&job.input), self.survey(job))?;
        Failure::check(self.faults(&job.input, &schemas, is_validated, job.policy.ignore_unknown))?;
        reading.live.values().for_each(|live| self.events.send(Event::Secret(live)));

        let autoscaled = self.autoscaled(&job.input, &reading).await?;
        let (policy, catalog) = (job.policy.clone(), self.catalog.clone());
        let facts = Facts { policy, catalog, schemas, autoscaled, ..Facts::default() };
        let mut plan = Plan {
            warnings: graph.warnings,
            approved: job.approval.is_some(),
            is_partial: job.is_partial,
            facts,
            ..Plan::default()
        };
        let is_container = |id: &&Id| id.is_namespace() || id.is_crd();
        let vanishing: HashSet<Id> = reading
            .live
            .iter()
            .filter(|(id, live)| is_container(id) && live.is_terminating())
            .map(|(id, _)| id.clone())
            .collect();
        for (phase, members) in graph.waves {
            let mut applies = Vec::new();
            for (at, desired) in members.into_iter().map(|at| (at, &job.input.objects[at])) {
                if desired.role == Role::LeftOut {
                    continue;
                }
                let needs: Vec<Id> =
                    graph.prerequisites[at].iter().map(|&(needed, _)| job.input.objects[needed].id.clone()).collect();
                // What a terminating Namespace or CRD still holds will be gone before that can be created again.
                let live = reading.live.remove(&desired.id).filter(|_| !needs.iter().any(|id| vanishing.contains(id)));
                let is_unreadable = reading.forbidden.contains(&desired.id) && desired.role == Role::Applied;
                let (change, check) = match is_unreadable {
                    true => (Change { action: Action::Update, ..Change::default() }, Check::Unreadable),
                    false => (change::decide(desired, live.as_ref(), &plan.facts), Check::NotAsked),
                };
                let resource = resource(&desired.config).cloned();
                applies.push(Apply { desired: desired.clone(), resource, live, change, check, prerequisites: needs });
            }
            plan.waves.push(Wave { phase, applies });
        }
        survey::dry_run::refine(&self.cluster, &mut plan, depth == Depth::Preview).await;

        self.plan_removals(job, &mut plan, found).await?;
        if job.purpose.deploys() {
            refusal::review(&mut plan, &job.input, depth == Depth::Preview);
        }
        Ok(plan)
    }

    /// The live objects of the input, and what else the tag search found.
    async fn survey(&self, job: &Job) -> Result<(Reading, Found)> {
        // A version that this run adds cannot be read yet, but the object may exist under another.
        let readable = |desired: &Desired| {
            self.catalog
                .exact(desired.config.api_version(), &desired.id.kind)
                .or_else(|| self.catalog.preferred(&desired.id))
        };
        let mut unread: HashMap<&Id, &Arc<Resource>> =
            job.input.selected().filter_map(|it| Some((&it.id, readable(it)?))).collect();
        let mut live = HashMap::new();
        let mut found = Found::default();
        if job.searches {
            // The search lists the input's kinds anyway, so it reads most of the input on the way.
            let kinds: HashMap<_, _> =
                unread.iter().map(|(id, resource)| ((&*id.group, &*id.kind), *resource)).collect();
            let whole = |it: &Arc<Resource>| {
                kinds.get(&(it.group(), &*it.kind)).filter(|_| !job.policy.full_scan).map(|it| Arc::clone(it))
            };
            found = self.search(job, whole).await?;
            let is_read = |(resource, object): &mut (Arc<Resource>, Object)| {
                !job.policy.full_scan && unread.get(&object.id()).is_some_and(|wanted| *wanted == resource)
            };
            live.extend(found.objects.extract_if(.., is_read).map(|(_, object)| (object.id(), object)));
            unread.retain(|id, _| !live.contains_key(*id));
        }
        let mut reading =
            survey::read(&self.cluster, unread.into_iter().map(|(id, resource)| (&**resource, id))).await?;
        live.extend(reading.live);
        reading.live = live;
        Ok((reading, found))
    }

    pub(super) async fn search(
        &self,
        job: &Job,
        whole: impl Fn(&Arc<Resource>) -> Option<Arc<Resource>>,
    ) -> Result<Found> {
        let revisions = self.state.iter().flat_map(|state| &state.history.revisions);
        let fallback = revisions.flat_map(|revision| &revision.summary.namespaces).chain(&job.home).cloned().collect();
        let (only_namespace, full_scan) = (job.policy.only_namespace.as_deref(), job.policy.full_scan);
        let search = Search { tags: &job.tags, only_namespace, fallback: &fallback, full_scan };
        Ok(search.run(&self.cluster, &self.catalog, whole).await?)
    }

    async fn autoscaled(&self, input: &Input, reading: &Reading) -> Result<HashSet<Id>> {
        let mut targets: HashSet<Id> =
            input.objects.iter().filter_map(|desired| change::scale_target(&desired.config)).collect();
        let drops_replicas = |desired: &&Arc<Desired>| {
            // Decoding a record is the dear part, so the live count is looked at first.
            let live = reading.live.get(&desired.id).filter(|live| live["spec"]["replicas"].is_number());
            let is_open = desired.config["spec"].get("replicas").is_none() && !targets.contains(&desired.id);
            live.is_some_and(|live| is_open && change::drops_replicas(&change::base_of(live), &desired.config))
        };
        let namespaces = input.selected().filter(drops_replicas).map(|desired| desired.id.namespace.clone()).collect();
        targets.extend(survey::autoscaled(&self.cluster, &self.catalog, &namespaces).await?);
        Ok(targets)
    }
}
