//! The second half of planning: gathers candidates and passes them through the guards.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::join_all;

use super::{Job, Purpose, Session};
use crate::cluster::{Patience, Query};
use crate::object::{Id, Object, Resource, kinds};
use crate::plan::guards::{self, Fates, Rules};
use crate::plan::{Basis, Candidate, Plan, claims, order};
use crate::problem::{Problem, Result, some_of};
use crate::release::Status;
use crate::survey;

impl Session<'_> {
    pub(super) async fn plan_removals(&self, job: &Job, plan: &mut Plan, tagged: Vec<Candidate>) -> Result<()> {
        // An object that is both named and tagged is judged as named, which needs no proof from a record.
        let mut candidates = self.read_named(job, plan).await?;
        if let Some(approval) = &job.approval {
            plan.refusals.splice(..0, approval.breaches(plan, &candidates));
        }
        candidates.extend(self.sweep(job, plan).await);
        candidates.extend(tagged);
        let mut rules = Rules { tags: job.tags.clone(), home: job.home.clone(), ..Rules::default() };
        rules.want(&job.input, plan.applies());
        plan.grounds.rules = rules;

        let mut fates = Fates::default();
        let mut going = fates.screen(candidates, &plan.grounds);
        plan.owned = plan.applies().filter(|apply| apply.live.is_some()).count() + going.len() + fates.spared.len();
        let mut left_behind = Vec::new();
        if job.purpose == Purpose::Remove {
            let claims = self.claims(&going, &fates, plan).await?;
            match job.policy.delete_claims {
                true => going.extend(fates.screen(claims, &plan.grounds)),
                false => left_behind = claims,
            }
        }
        let around = survey::surroundings(&self.cluster, &self.catalog, &going, &fates).await?;
        going = fates.guard(going, &plan.grounds, &around);
        if self.note_rollback_needs(plan, &going).await {
            going = fates.guard(going, &plan.grounds, &around);
        }

        if !around.blind.is_empty() {
            let what =
                format!("pods cannot be listed in {}, so only the input shows what is in use", some_of(&around.blind));
            plan.warnings.push(Problem::new(what));
        }
        left_behind.retain(|claim| !going.iter().any(|it| it.id == Id::of_namespace(&claim.id.namespace)));
        if !left_behind.is_empty() {
            let what =
                format!("these claims of the deleted workloads stay: {}", some_of(left_behind.iter().map(|it| &it.id)));
            plan.warnings.push(Problem::new(what).hint("--delete-pvcs deletes them along with their workloads"));
        }
        plan.removals = order::deletion(going)?;
        plan.spared = fates.spared;
        plan.spared.sort_by(|a, b| a.candidate.id.cmp(&b.candidate.id));
        Ok(())
    }

    async fn read_named(&self, job: &Job, plan: &mut Plan) -> Result<Vec<Candidate>> {
        let is_dead = |id: &Id| self.catalog.dead.iter().any(|version| crate::object::group_of(version) == id.group);
        // Nothing exists of a kind that the server does not serve.
        let served = job.named.iter().filter_map(|(id, basis)| Some((self.catalog.preferred(id)?, id, *basis)));
        let mut reading =
            survey::read(&self.cluster, served.clone().map(|(resource, id, _)| (&**resource, id))).await?;
        let unknown = job
            .named
            .iter()
            .map(|(id, _)| id)
            .filter(|id| reading.forbidden.contains(id) || (self.catalog.preferred(id).is_none() && is_dead(id)));
        plan.failures.extend(unknown.map(|id| Problem::new(format!("{id} cannot be read, so it is not deleted"))));
        Ok(served
            .filter_map(|(resource, id, basis)| Some(Candidate::new(resource, reading.live.remove(id)?, basis)))
            .collect())
    }

    async fn sweep(&self, job: &Job, plan: &mut Plan) -> Vec<Candidate> {
        let Some(sweep) = &job.sweep else { return Vec::new() };
        let labels = job.policy.filter.selector.to_string();
        let query = Query { patience: Patience::Brief, ..Query::within(&sweep.namespace).labelled(&labels).metadata() };
        let mut candidates = Vec::new();
        for (resource, listed) in
            sweep.kinds.iter().zip(join_all(sweep.kinds.iter().map(|it| self.cluster.list(it, query))).await)
        {
            match listed {
                Ok(objects) => {
                    candidates.extend(objects.into_iter().map(|it| Candidate::new(resource, it, Basis::Selector)))
                }
                Err(error) => plan.failures.push(error.during(format!("cannot list {}", resource.full_name()))),
            }
        }
        candidates
    }

    /// The claims of the workloads that are going. They have to be found while those are still there.
    async fn claims(&self, going: &[Candidate], fates: &Fates, plan: &mut Plan) -> Result<Vec<Candidate>> {
        let runs_pods = |id: &Id| kinds::is_workload(id) || !kinds::is_built_in(&id.group);
        let owners = going.iter().map(|candidate| &candidate.id).filter(|id| runs_pods(id) && !id.namespace.is_empty());
        let namespaces: BTreeSet<String> = owners.map(|id| id.namespace.clone()).collect();
        let resource = Arc::new(Resource::namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims"));
        let (claims, users, forbidden) =
            survey::claims_and_users(&self.cluster, &self.catalog, &resource, &namespaces).await?;
        if plan.grounds.policy.delete_claims && !forbidden.is_empty() {
            plan.refusals
                .push(Problem::new(format!("--delete-pvcs needs to list the claims in {}", some_of(forbidden))));
        }
        let claims = claims::of_deleted_workloads(claims, &users, fates);
        let is_decided =
            |claim: &Object| fates.spared.iter().any(|spared| spared.candidate.object.uid() == claim.uid());
        Ok(claims
            .into_iter()
            .filter(|it| !is_decided(it))
            .map(|claim| Candidate::new(&resource, claim, Basis::Claim))
            .collect())
    }

    /// Tells the guards which of the going Secrets a rollback needs. Returns whether there are any.
    async fn note_rollback_needs(&self, plan: &mut Plan, going: &[Candidate]) -> bool {
        let history = self.state.as_ref().map(|state| &state.history).filter(|history| history.forbidden.is_none());
        let has_secret = going.iter().any(|it| it.id.is_secret()) && !plan.grounds.rules.wanted.is_empty();
        let Some(history) = history.filter(|_| has_secret) else { return false };
        let mut releases = history.revisions.iter().rev().filter(|revision| revision.status == Status::Succeeded);
        let rules = &plan.grounds.rules;
        let mut needed = HashMap::new();
        // A partial revision is never rolled back to by default, so the search goes on to a complete one.
        let mut add_release = async |needed: &mut HashMap<Id, Id>| {
            for revision in releases.by_ref() {
                match history.load(&self.cluster, revision).await {
                    Ok(_) if revision.summary.secret_values => {}
                    Ok(objects) => needed.extend(guards::secrets_named(&objects, rules)),
                    Err(problem) => self.events.warn(problem),
                }
                if revision.is_complete() {
                    break;
                }
            }
        };
        add_release(&mut needed).await;
        if history.revisions.is_empty() && !plan.grounds.policy.history_secrets {
            // The baseline that is about to be recorded holds the live workloads.
            needed = guards::secrets_named(plan.applies().filter_map(|apply| apply.live.as_ref()), rules);
        }
        // A run with nothing else to write is no new release, so the one before the latest is still its predecessor.
        if plan.changes().next().is_none()
            && !history.is_unsettled()
            && going.iter().all(|it| it.id.is_secret() || it.id.is_namespace())
        {
            add_release(&mut needed).await;
        }
        let is_any_needed = going.iter().any(|candidate| needed.contains_key(&candidate.id));
        plan.grounds.rules.for_rollback = needed;
        is_any_needed
    }
}
