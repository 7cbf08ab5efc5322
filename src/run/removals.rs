//! The second half of planning: gathers candidates and passes them through the guards.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures::future::join_all;

use super::{Job, Purpose, Session};
use crate::cluster::Reader;
use crate::cluster::{Patience, Query};
use crate::object::{Id, Object, group_of, kinds};
use crate::plan::guards::{self, Fates, Rules};
use crate::plan::{Basis, Candidate, Plan, claims, consequences, order};
use crate::problem::{Problem, Result, some_of};
use crate::state::Status;
use crate::survey::{self, Found};

impl Session {
    pub(super) async fn plan_removals(&self, job: &Job, plan: &mut Plan, found: Found) -> Result<()> {
        plan.warnings.extend(found.warning());
        let mut named = job.named.clone();
        if job.purpose == Purpose::Remove {
            named.extend(self.recorded_beyond(&found).await.into_iter().map(|id| (id, Basis::Tag)));
        }
        let tagged =
            found.objects.into_iter().map(|(resource, it)| Candidate::new(&resource, it.into_metadata(), Basis::Tag));
        // An object that is both named and tagged is judged as named, which needs no proof from a record.
        let mut candidates = self.read_named(&named, plan).await?;
        if let Some(approval) = &job.approval {
            plan.refusals.splice(..0, approval.breaches(plan, &candidates));
            self.check_newer_releases(approval, plan, &candidates).await?;
        }
        candidates.extend(self.sweep(job, plan).await);
        candidates.extend(tagged);
        let mut rules =
            Rules { tags: job.tags.clone(), home: job.home.clone(), undoing: job.undoing.clone(), ..Rules::default() };
        rules.want(&job.input, plan.applies());
        plan.facts.rules = rules;

        let mut fates = Fates::new([], job.spared.clone());
        let mut going = fates.screen(candidates, &plan.facts);
        plan.owned = plan.applies().filter(|apply| apply.live.is_some()).count() + going.len() + fates.spared.len();
        let mut left_behind = Vec::new();
        if job.purpose == Purpose::Remove && job.approval.is_none() {
            let claims = self.claims(&going, &fates, plan).await?;
            match job.policy.delete_claims {
                true => going.extend(fates.screen(claims, &plan.facts)),
                false => left_behind = claims,
            }
        }
        let around = survey::surroundings(&self.cluster, &self.catalog, &going, &fates).await?;
        going = fates.guard(going, &plan.facts, &around);
        if self.note_rollback_needs(plan, &going).await {
            going = fates.guard(going, &plan.facts, &around);
        }

        plan.warnings.extend(consequences::of_removals(left_behind, &fates, &around));
        let terminating = some_of(going.iter().filter(|it| it.object.is_terminating()).map(|it| &it.id));
        if !terminating.is_empty() && !job.purpose.deploys() {
            let problem = Problem::new(format!("still being deleted: {terminating}"));
            plan.warnings.push(problem.hint("--wait waits for them, and says what holds them"));
        }
        let state = self.state.as_ref().filter(|state| job.purpose.deploys() && !state.history.revisions.is_empty());
        let home = state.map(|state| Id::of_namespace(&state.home.namespace));
        if let Some(home) = home.filter(|home| fates.deletes_namespace(&home.name)) {
            let problem =
                Problem::new(format!("{home} holds the tag's lock and history, so no rollback will be possible"));
            plan.warnings.push(problem.hint(format!("--keep-namespace {} spares it", home.name)));
        }
        plan.removals = order::deletion(going)?;
        plan.spared = fates.spared;
        plan.spared.sort_by(|a, b| a.candidate.id.cmp(&b.candidate.id));
        Ok(())
    }

    /// The latest release's objects of the kinds that the search could not cover.
    async fn recorded_beyond(&self, found: &Found) -> Vec<Id> {
        let history = self.state.as_ref().map(|state| &state.history).filter(|_| found.warning().is_some());
        let Some((history, latest)) = history.and_then(|it| Some((it, it.revisions.last()?))) else {
            return Vec::new();
        };
        let objects = history.load(&self.cluster, latest).await.map_err(|it| self.events.warn(it)).unwrap_or_default();
        let seen: HashSet<Id> = found.objects.iter().map(|(_, object)| object.id()).collect();
        let is_open = |id: &Id| !seen.contains(id) && self.catalog.preferred(id).is_some_and(|it| found.has_gap(it));
        objects.iter().map(Object::id).filter(is_open).collect()
    }

    async fn read_named(&self, named: &[(Id, Basis)], plan: &mut Plan) -> Result<Vec<Candidate>> {
        let served = named.iter().filter_map(|(id, basis)| Some((self.catalog.preferred(id)?, id, *basis)));
        let mut reading =
            survey::read(&self.cluster, served.clone().map(|(resource, id, _)| (&**resource, id))).await?;
        for (id, basis) in named {
            let is_unserved = self.catalog.preferred(id).is_none();
            if reading.forbidden.contains(id)
                || (is_unserved && self.catalog.dead.iter().any(|it| group_of(it) == id.group))
            {
                plan.failures.push(Problem::new(format!("{id} cannot be read, so it is not deleted")));
            } else if is_unserved && *basis == Basis::Named {
                plan.warnings.push(Problem::new(format!(
                    "{id}: the server does not serve its kind in the group {:?}",
                    id.group
                )));
            }
        }
        let candidate = |(resource, id, basis)| Some(Candidate::new(resource, reading.live.remove(id)?, basis));
        Ok(served.filter_map(candidate).collect())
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
        let resource = Arc::new(kinds::claims());
        let (claims, users, forbidden) = survey::claims_and_users(&self.cluster, &self.catalog, &namespaces).await?;
        if plan.facts.policy.delete_claims && !forbidden.is_empty() {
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
        let has_secret = going.iter().any(|it| it.id.is_secret()) && !plan.facts.rules.wanted.is_empty();
        let Some(history) = history.filter(|_| has_secret) else { return false };
        let mut releases = history.revisions.iter().rev().filter(|revision| revision.status == Status::Succeeded);
        let rules = &plan.facts.rules;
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
        if history.revisions.is_empty() {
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
        plan.facts.rules.for_rollback = needed;
        is_any_needed
    }
}
