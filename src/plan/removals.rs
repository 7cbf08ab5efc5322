//! The second half of planning: takes in the candidates, and passes them and the replacements through the guards.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::guards::{self, Dependents, Fates, Surroundings, User};
use super::steps::Wave;
use super::{Action, Basis, Candidate, Check, Draft, Found, Purpose, Reading, SideEffects, Until, Wait};
use super::{claims, consequences, replace};
use crate::api::Error;
use crate::history::{History, Revision, Status, back_to_complete};
use crate::object::{Id, Object, Packed, Resource, group_of, hook, kinds, marks};
use crate::problem::{Problem, some_of};

/// The claims of some namespaces, and the pods and workloads there that use any.
#[derive(Default)]
pub struct ClaimsInUse {
    pub claims: Vec<Object>,
    pub users: Vec<User>,
    /// The namespaces whose claims may not be listed.
    pub forbidden: BTreeSet<String>,
}

/// An earlier release's objects, or why they cannot be read.
pub type Loaded<'a> = (&'a Revision, Result<Vec<Object>, Problem>);

/// What the selector of `clean` matches of one kind.
pub type Swept<'a> = (&'a Arc<Resource>, Result<Vec<Object>, Error>);

impl Draft {
    /// Where the search could not look, `delete` goes by this revision.
    pub fn stands_in_for_search<'a>(&self, found: &Found, history: Option<&'a History>) -> Option<&'a Revision> {
        let is_needed = matches!(self.facts.purpose(), Purpose::Delete { .. }) && !found.gaps.is_empty();
        history.filter(|_| is_needed)?.revisions.last()
    }

    /// The candidates that have to be read by name.
    pub fn names(&mut self, found: &Found, stand_in: Option<Loaded>) -> Vec<(Id, Basis)> {
        let mut named = self.facts.request.named();
        named.extend(self.dropped_from_helm().map(|id| (id.clone(), Basis::Previous)));
        match stand_in.map(|(_, objects)| objects) {
            Some(Ok(objects)) => {
                let seen: HashSet<Id> = found.objects.iter().map(|(_, object)| object.id()).collect();
                let is_unsearched = |id: &Id| self.facts.catalog.preferred(id).is_some_and(|it| found.has_gap(it));
                let missed = objects.iter().map(Object::id).filter(|id| !seen.contains(id) && is_unsearched(id));
                named.extend(missed.map(|id| (id, Basis::Tag)));
            }
            Some(Err(problem)) => self.warnings.push(problem),
            None => {}
        }
        self.warnings.extend(found.warning());
        named
    }

    pub fn named_candidates(&mut self, named: Vec<(Id, Basis)>, mut reading: Reading) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for (id, basis) in named {
            let resource = self.facts.catalog.preferred(&id);
            let is_down = resource.is_none() && self.facts.catalog.dead.iter().any(|it| group_of(it) == id.group);
            if reading.forbidden.contains(&id) || reading.failed.contains_key(&id) || is_down {
                self.failures.push(Problem::new(format!("{id} cannot be read, so it is not deleted")));
            } else if resource.is_none() && basis == Basis::Named {
                let what = format!("{id}: the server does not serve its kind in the group {:?}", id.group);
                self.warnings.push(Problem::new(what));
            }
            candidates.extend(resource.zip(reading.live.remove(&id)).map(|(it, live)| Candidate::new(it, live, basis)));
        }
        candidates
    }

    /// Applies the guards that need only the object. `swept` is what `clean` listed.
    pub fn screen(&mut self, named: Vec<Candidate>, swept: Vec<Swept>, found: Found) {
        // An object that is both named and tagged is judged as named, which needs no proof from a record.
        let mut candidates = named;
        for (resource, listed) in swept {
            match listed {
                Ok(listed) => {
                    candidates.extend(listed.into_iter().map(|it| Candidate::new(resource, it, Basis::Selector)))
                }
                Err(error) => self.failures.push(error.during(format!("cannot list {}", resource.full_name()))),
            }
        }
        let tagged =
            found.objects.into_iter().map(|(resource, it)| Candidate::new(&resource, for_guards(it), Basis::Tag));
        candidates.extend(tagged);
        self.facts.rules = guards::Rules::new(&self.facts.request, self.applies(), &candidates);
        let is_ours = |tag: Option<&str>| tag.is_some_and(|tag| self.facts.rules.tags.contains(tag));
        let is_tagged = |object: &Object| is_ours(marks::tag(object));
        let by_name = matches!(self.facts.purpose(), Purpose::Deploy { previous, .. } if !previous.is_empty())
            || self.facts.takes_over_from_helm();
        let live =
            self.applies().filter(|apply| apply.live.as_ref().is_some_and(|live| by_name || is_ours(live.tag())));
        let mut ours: HashSet<Id> = live.map(|apply| apply.desired.id.clone()).collect();
        let found = candidates.iter().filter(|it| is_tagged(&it.object) && it.object.controller().is_none());
        ours.extend(found.filter(|it| !self.facts.policy().filter.matches(&it.object)).map(|it| it.id.clone()));
        let leftovers = candidates.iter().filter(|it| hook::runs_to_an_end(&it.id) && hook::is_hook(&it.object));
        self.hook_leftovers = leftovers.filter(|it| is_tagged(&it.object)).map(|it| it.id.clone()).collect();
        self.going = self.fates.screen(candidates, &self.facts);
        self.tag_size = ours.len() + self.deletions().count() + self.fates.spared.len();
        let applied = self.applies().filter(|apply| apply.live.is_some()).count();
        self.owned = applied + self.going.len() + self.fates.spared.len();
        // A run creates Namespaces before it takes a lock, so they are no sign of an earlier release.
        if self.tag_size == ours.len() && ours.iter().all(Id::is_namespace) {
            (self.tag_size, self.owned) = (0, self.owned - ours.len().min(self.owned));
        }
    }

    /// Where `delete` has to look for the claims of its workloads, while those are still there.
    pub fn namespaces_with_workloads(&self) -> BTreeSet<String> {
        let is_due = matches!(self.facts.purpose(), Purpose::Delete { .. }) && !self.facts.is_approved();
        let runs_pods =
            |id: &&Id| !id.namespace.is_empty() && (kinds::is_workload(id) || !kinds::is_built_in(&id.group));
        let owners = self.going.iter().map(|candidate| &candidate.id).filter(runs_pods);
        owners.filter(|_| is_due).map(|id| id.namespace.clone()).collect()
    }

    /// Under `--delete-pvcs` the workloads' claims become candidates. Otherwise they are returned.
    pub fn add_claims(&mut self, ClaimsInUse { claims, users, forbidden }: ClaimsInUse) -> Vec<Candidate> {
        let resource = Arc::new(kinds::claims());
        let is_open =
            |claim: &Object| self.fates.spared.iter().all(|spared| spared.candidate.object.uid() != claim.uid());
        let claims = claims::of_deleted_workloads(claims, &users, &self.fates).into_iter().filter(is_open);
        let claims = claims.map(|claim| Candidate::new(&resource, claim, Basis::Claim)).collect();
        if !self.facts.purpose().delete_options().is_some_and(|options| options.delete_claims) {
            return claims;
        }
        if !forbidden.is_empty() {
            let what = format!("--delete-pvcs needs to list the claims in {}", some_of(forbidden));
            self.refusals.push(Problem::new(what));
        }
        self.going.extend(self.fates.screen(claims, &self.facts));
        Vec::new()
    }

    /// What the survey needs in order to look around the candidates.
    pub fn going(&self) -> (&[Candidate], &Fates) {
        (&self.going, &self.fates)
    }

    /// Applies the guards that look at other objects.
    pub fn guard(&mut self, around: &Surroundings) {
        self.going = self.fates.guard(std::mem::take(&mut self.going), &self.facts, around);
    }

    /// The releases that a rollback of this one would go back to, if a Secret that they may need is about to go.
    pub fn predecessors<'a>(&self, history: Option<&'a History>) -> Option<Vec<&'a Revision>> {
        let deletes_secret = self.going.iter().any(|it| it.id.is_secret()) && !self.facts.rules.wanted.is_empty();
        let history = history.filter(|history| deletes_secret && history.forbidden.is_none())?;
        let mut revisions: Vec<&Revision> = back_to_complete(&history.revisions).collect();
        // A run with nothing else to write is no new release, so the one before the latest is still its predecessor.
        let only_tidies = self.going.iter().all(|it| it.id.is_secret() || it.id.is_namespace());
        if only_tidies && self.changes().next().is_none() && !history.is_unsettled() {
            revisions.extend(back_to_complete(&history.revisions[..history.revisions.len() - revisions.len()]));
        }
        revisions.retain(|revision| revision.status == Status::Succeeded && !revision.summary.secret_values);
        Some(revisions)
    }

    /// Spares the Secrets that a rollback to one of `predecessors` would need.
    pub fn guard_rollback(&mut self, predecessors: Vec<Loaded>, history: Option<&History>, around: &Surroundings) {
        let mut needs = guards::RollbackNeeds::default();
        let live = || self.applies().filter_map(|apply| apply.live.as_ref());
        let candidates = self.going.iter().chain(self.fates.spared.iter().map(|it| &it.candidate));
        let tags = || live().filter_map(Packed::tag).chain(candidates.filter_map(|it| marks::tag(&it.object)));
        let has_objects = tags().any(|tag| self.facts.rules.tags.contains(tag));
        if has_objects && history.is_some_and(|history| history.revisions.is_empty()) {
            // A tag that has objects and no history gets a baseline, which holds the live workloads.
            needs.add(live().map(|live| &**live), &self.facts.rules);
        }
        for (revision, objects) in predecessors {
            match objects {
                Ok(objects) => needs.add(&objects, &self.facts.rules),
                Err(problem) => {
                    needs.unreadable = Some(revision.number);
                    self.warnings.push(problem);
                }
            }
        }
        self.facts.rules.for_rollback = needs;
        self.guard(around);
    }

    /// Notes the data that each deletion destroys. What an old pod names is then waited for, or else spared.
    pub fn guard_old_pods(&mut self, around: &Surroundings) {
        let dependents = Dependents::new(around, &self.facts.rules.dependents);
        let effects = self
            .deletions()
            .map(|it| (it.id.clone(), SideEffects { data: dependents.data(&it.object), ..SideEffects::default() }));
        self.side_effects = effects.filter(|(_, effects)| !effects.data.is_empty()).collect();
        // An ephemeral volume is not among the dependents until it is marked, which may yet happen.
        let of_pods = guards::claims_of_pods(&Vec::from_iter(self.deletions()), &dependents, around);
        let owners = self.deletions().filter(|it| {
            dependents.usable(&it.object).iter().any(|it| it.id().is_claim())
                || of_pods.iter().any(|claim| guards::may_go_with(claim, &it.object))
        });
        self.facts.rules.claim_owners = owners.map(|it| it.id.clone()).collect();
        self.facts.rules.ephemeral.clone_from(&around.ephemeral);
        if self.facts.policy().wait {
            let pods = guards::leaving_pods(&self.going, &self.fates, &self.facts, around).into_iter();
            self.leaving =
                pods.map(|pod| Wait { id: pod.id(), until: Until::Replaced(pod.uid().to_owned()) }).collect();
        } else {
            let before = self.fates.spared.len();
            self.facts.rules.expects_rollouts = false;
            self.guard(around);
            self.postponed = self.fates.spared[before..].iter().map(|it| it.candidate.id.clone()).collect();
        }
    }

    /// Warns of what the deletions do and do not do. `left_claims` are those of [`Self::add_claims`].
    pub fn note_consequences(&mut self, left_claims: Vec<Candidate>, around: &Surroundings, history: Option<&History>) {
        self.warnings.extend(consequences::of_removals(left_claims, &self.fates, around));
        self.failures.extend(around.failures.iter().cloned());
        self.warnings.extend(consequences::of_blind_spots(self, around));
        let is_release = self.facts.purpose().is_release();
        let terminating = some_of(self.going.iter().filter(|it| it.object.is_terminating()).map(|it| &it.id));
        if !terminating.is_empty() && !is_release {
            let problem = Problem::new(format!("still being deleted: {terminating}"));
            self.warnings.push(problem.hint("--wait waits for them, and says what holds them"));
        }
        let home = history.filter(|history| is_release && !history.revisions.is_empty()).map(|it| &it.home.namespace);
        if let Some(home) = home.filter(|home| self.fates.deletes_namespace(home)) {
            let what = format!("Namespace {home} holds the tag's lock and history, so no rollback will be possible");
            self.warnings.push(Problem::new(what).hint(format!("--keep-namespace {home} spares it")));
        }
    }

    /// The live objects that are deleted in order to be created again.
    pub fn replacements(&self) -> Vec<Candidate> {
        let replaced = self.applies().filter(|apply| apply.change.action == Action::Replace);
        replaced
            .filter_map(|it| {
                Some(Candidate::new(it.resource.as_ref()?, it.live.as_deref()?.clone(), Basis::Replacement))
            })
            .collect()
    }

    /// Rejects each replacement that a guard objects to, and notes what the others take with them.
    pub fn guard_replacements(&mut self, replacements: Vec<Candidate>, around: &Surroundings) {
        let mut fates = Fates::new(&replacements, self.fates.spared.clone());
        let passed = fates.guard(replacements, &self.facts, around);
        for spared in &fates.spared[self.fates.spared.len()..] {
            let mut applies = self.waves.iter_mut().flat_map(|wave| &mut wave.applies);
            if let Some(apply) = applies.find(|apply| apply.desired.id == spared.candidate.id) {
                apply.check = Check::Rejected;
                self.refusals.push(replace::refusal(&apply.desired, &spared.reason));
            }
        }
        let dependents = Dependents::new(around, []);
        for Candidate { id, object, .. } in passed {
            let mut taken: BTreeSet<Id> = dependents.direct(&object).into_iter().map(Object::id).collect();
            let endpoints = kinds::endpoints_of(&id).and_then(|endpoints| taken.take(&endpoints));
            let restored = endpoints.filter(|_| replace::restores_endpoints(&object, &self.facts));
            taken.extend(dependents.all(&object).into_iter().map(Object::id).filter(Id::is_claim));
            if let Some(endpoints) = &restored {
                apply_first(&mut self.waves, endpoints, &id);
            }
            self.warnings.extend(consequences::of_claims_going_along(taken.iter().filter(|id| id.is_claim())));
            let data = dependents.data(&object);
            self.side_effects.insert(id, SideEffects { dependents: taken.into_iter().collect(), restored, data });
        }
    }
}

fn for_guards(object: Object) -> Object {
    if kinds::can_hold_data(object.group(), object.kind()) { object } else { object.into_metadata() }
}

/// Moves the change to `endpoints` ahead of the replacement of `service`, which puts back what it finds.
fn apply_first(waves: &mut Vec<Wave>, endpoints: &Id, service: &Id) {
    let find = |id: &Id| {
        let in_wave = |wave: &Wave| wave.applies.iter().position(|apply| apply.desired.id == *id);
        waves.iter().enumerate().find_map(|(number, wave)| Some((number, in_wave(wave)?)))
    };
    if let (Some((from, at)), Some((before, _))) = (find(endpoints), find(service))
        && from >= before
    {
        let applies = vec![waves[from].applies.remove(at)];
        waves.insert(before, Wave { phase: waves[before].phase, applies });
    }
}
