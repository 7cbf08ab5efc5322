//! An object is not deleted if Kubernetes would delete something protected along with it.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::cascade::is_inside;
use super::pod_claims::may_go_with;
use super::{Fates, Ownership, Reason, Surroundings, in_use, marked, ownership};
use crate::object::record::{Record, carried_tag};
use crate::object::{Id, Object, items, kinds, pod};
use crate::plan::{Basis, Candidate, Facts, Purpose, replace};

/// What goes along with what: the dependents of an owner, also of an implied one, and a Namespace's or CRD's contents.
///
/// A dependent with several owners counts for each, since the others may go at any time.
pub struct Dependents<'a> {
    by_owner: HashMap<&'a str, Vec<&'a Object>>,
    by_implied_owner: HashMap<Id, Vec<&'a Object>>,
    around: &'a Surroundings,
}

impl<'a> Dependents<'a> {
    /// `known` are objects that were read for another reason.
    pub fn new(around: &'a Surroundings, known: impl IntoIterator<Item = &'a Object>) -> Self {
        let mut index = Self { by_owner: HashMap::new(), by_implied_owner: HashMap::new(), around };
        let contents = around.contents.values().flat_map(|contents| &contents.objects);
        for object in around.dependents.iter().chain(contents).chain(known).filter(|it| !it.is_terminating()) {
            object.owner_uids().for_each(|uid| index.by_owner.entry(uid).or_default().push(object));
            if let Some(owner) = object.implied_owner() {
                index.by_implied_owner.entry(owner).or_default().push(object);
            }
        }
        index
    }

    /// Whether `object` can go along with something other than its Namespace or CRD.
    pub fn can_include(object: &Object) -> bool {
        !object.owners().is_empty() || object.implied_owner().is_some()
    }

    /// The UIDs of the owners of which any one keeps `object` in being. A token goes with its account whoever owns it.
    pub fn keepers(object: &Object) -> impl Iterator<Item = &str> {
        object.owner_uids().filter(|_| object.implied_owner().is_none())
    }

    pub fn direct(&self, object: &Object) -> Vec<&'a Object> {
        let id = object.id();
        let owned = self.by_owner.get(object.uid()).into_iter().flatten().copied();
        let contents = self.around.contents.get(&id).into_iter().flat_map(|it| &it.objects);
        let untraced = self.around.untraced.iter().filter(|claim| may_go_with(claim, object));
        let implied = self.by_implied_owner.get(&id).into_iter().flatten().copied();
        owned.chain(contents.chain(untraced).filter(|it| !it.is_terminating())).chain(implied).collect()
    }

    /// The data that is destroyed when `object` is deleted.
    pub fn data(&self, object: &Object) -> Vec<Id> {
        let all = self.all(object).into_iter().chain([object]);
        let data = all.filter(|it| it.is_data()).map(Object::id).filter(|id| !self.around.ephemeral.contains(id));
        BTreeSet::from_iter(data).into_iter().collect()
    }

    /// What goes with `object` and can still be needed by a pod. The pods of a Namespace go with all that they use.
    pub fn usable(&self, object: &Object) -> Vec<&'a Object> {
        let all = if object.is("", "Namespace") { Vec::new() } else { self.all(object) };
        all.into_iter().filter(|it| is_kept_by_users(it) && pod::can_be_named(&it.id())).collect()
    }

    /// Everything that goes with `object`, the nearest first.
    pub fn all(&self, object: &Object) -> Vec<&'a Object> {
        let mut seen = HashSet::from([object.uid()]);
        let mut all: Vec<&Object> = self.direct(object).into_iter().filter(|it| seen.insert(it.uid())).collect();
        let mut next = 0;
        while let Some(dependent) = all.get(next) {
            all.extend(self.direct(dependent).into_iter().filter(|it| seen.insert(it.uid())));
            next += 1;
        }
        all
    }
}

pub struct Guard<'a> {
    fates: &'a Fates,
    facts: &'a Facts,
    around: &'a Surroundings,
    dependents: Dependents<'a>,
    spared: HashMap<&'a Id, &'a Reason>,
}

impl<'a> Guard<'a> {
    pub fn new(fates: &'a Fates, facts: &'a Facts, around: &'a Surroundings) -> Self {
        let known = fates.spared.iter().map(|it| &it.candidate.object).chain(&facts.rules.dependents);
        let spared = fates.spared.iter().map(|it| (&it.candidate.id, &it.reason)).collect();
        Self { fates, facts, around, dependents: Dependents::new(around, known), spared }
    }

    pub fn check(&self, candidate: &Candidate, in_use: &in_use::Guard) -> Option<Reason> {
        let dependents = self.dependents.all(&candidate.object);
        // A replacement puts the Service's Endpoints back, which is enough unless they are marked.
        let restored = kinds::endpoints_of(&candidate.id).filter(|_| candidate.basis == Basis::Replacement);
        let is_lost = |id: &Id| Some(id) != restored.as_ref();
        let doomed = [&candidate.object].into_iter().chain(dependents.iter().copied());
        if let Some(wanted) = doomed.flat_map(|object| self.wanted_with(object)).find(is_lost) {
            return Some(Reason::unasked(format!("it owns {wanted}, which is in the input")));
        }
        // A run that ends while a finalizer holds the Service cannot put them back, and the next does not know them.
        let is_slow = !items(&candidate.object["metadata"]["finalizers"]).is_empty();
        let has_endpoints = self.dependents.by_implied_owner.contains_key(&candidate.id);
        let only_copy = restored.as_ref().filter(|id| has_endpoints && !self.facts.rules.wanted.contains_key(id));
        if let Some(id) = only_copy.filter(|_| is_slow && replace::restores_endpoints(&candidate.object, self.facts)) {
            return Some(Reason::unasked(format!(
                "it has a finalizer, so {id} could be lost unless it is in the input"
            )));
        }
        let verb = if candidate.id.is_namespace() { "holds" } else { "owns" };
        // A hook goes by its own delete policy, although it is in the input.
        let stays =
            |it: &&Object| !self.fates.is_going(it.uid()) || (candidate.basis != Basis::Hook && self.is_kept(it));
        let by_dependent = dependents.iter().copied().filter(stays).find_map(|dependent| {
            let id = dependent.id();
            let reason = self
                .mark(dependent, candidate.basis)
                .or_else(|| self.need(&id, dependent, candidate.basis).filter(|_| is_lost(&id)))?;
            let text = match self.around.untraced.iter().any(|it| it.uid() == dependent.uid()) {
                true => {
                    format!("it may own {id}, which {}, and this account may not read whose pod owns that", reason.text)
                }
                false => format!("it {verb} {id}, which {}", reason.text),
            };
            Some(Reason { text, ..reason })
        });
        let by_volume = || {
            let claims = [&candidate.object].into_iter().chain(dependents.iter().copied()).filter(|it| it.is_data());
            let volumes = claims.filter_map(|claim| self.around.volumes.get(&claim.id()));
            volumes.filter(stays).find_map(|it| self.volume(it, candidate.basis))
        };
        let by_user = || {
            let mut usable = self.dependents.usable(&candidate.object).into_iter();
            usable.find_map(|it| in_use.check_dependent(it, candidate, &dependents))
        };
        by_dependent.or_else(by_volume).or_else(by_user)
    }

    /// Whether a dependent that is going has to be protected all the same: it is only being replaced, or it has been
    /// marked since the plan was made. kubecfg's strategy does not count, since a deletion by name goes despite it.
    fn is_kept(&self, dependent: &Object) -> bool {
        self.facts.rules.is_wanted(&dependent.id(), dependent)
            || marked::mark(dependent, Basis::Named, self.facts).is_some()
    }

    /// Why a PersistentVolume must not go along with its claim.
    fn volume(&self, volume: &Object, basis: Basis) -> Option<Reason> {
        let (id, marked) = (volume.id(), marked::keep_reason(volume, self.facts));
        let marked = marked.map(|reason| Reason { text: format!("stays, as {}", reason.text), ..reason });
        let reason = marked.or_else(|| self.need(&id, volume, basis))?;
        Some(Reason { text: format!("Kubernetes would also delete {id}, which {}", reason.text), ..reason })
    }

    /// The objects of the input that would go with `object`. They may not exist yet, so no list shows them.
    fn wanted_with(&self, object: &Object) -> Vec<Id> {
        let (id, rules) = (object.id(), &self.facts.rules);
        // `implied_owners_of_wanted` leaves out Endpoints that are a hook or are never applied.
        let endpoints = kinds::endpoints_of(&id).filter(|endpoints| rules.wanted.contains_key(endpoints));
        let inside = || rules.wanted.keys().filter(|it| is_inside(it, &id, &self.facts.catalog)).min();
        let inside = if id.is_namespace() || id.is_crd() { inside() } else { None };
        let owned = [rules.owners_of_wanted.get(object.uid()), rules.implied_owners_of_wanted.get(&id), inside];
        owned.into_iter().flatten().cloned().chain(endpoints).collect()
    }

    fn mark(&self, dependent: &Object, basis: Basis) -> Option<Reason> {
        // Someone may have taken it from its pod since the plan was made.
        let is_a_pods = pod::controlling(dependent).is_some();
        let is_ephemeral = |id| self.around.ephemeral.contains(&id) || self.facts.rules.ephemeral.contains(&id);
        let reason = match basis {
            // An ephemeral volume has to go, or its pod could never be replaced.
            _ if is_a_pods && is_ephemeral(dependent.id()) => marked::keep_reason(dependent, self.facts),
            // No plan shows data that goes with a hook.
            Basis::Hook => marked::keep_reason(dependent, self.facts)
                .or_else(|| dependent.is_data().then(|| Reason::unasked("it holds data"))),
            _ => marked::protection(dependent, self.facts),
        };
        let reason = reason.filter(|_| !has_inherited_marks(dependent))?;
        Some(Reason { text: format!("stays, as {}", reason.text), ..reason })
    }

    /// Any other reason why `dependent` must stay. `basis` is why its owner would go.
    fn need(&self, id: &Id, dependent: &Object, basis: Basis) -> Option<Reason> {
        let rules = &self.facts.rules;
        if rules.is_wanted(id, dependent) {
            return Some(Reason::unasked("is in the input"));
        }
        // What a controller made is expected to go with it, unless the user said otherwise.
        let is_free = dependent.controller().is_none();
        if let Some(reason) = self.spared.get(id).filter(|reason| reason.asked || is_free) {
            return Some(Reason { text: "stays".to_owned(), asked: reason.asked });
        }
        let has_keeper =
            Dependents::keepers(dependent).any(|it| rules.wanted_uids.contains(it) && !self.fates.is_going(it));
        if let Some(user) =
            (is_kept_by_users(dependent) && !has_keeper).then(|| self.user(id, dependent, basis)).flatten()
        {
            return Some(Reason::unasked(format!("{user} still names")));
        }
        if let Some(release) = self.facts.siblings().declaring(id).next() {
            return Some(Reason::unasked(format!("release {} has", release.name)));
        }
        // That holds even if the same command deletes that tag, which may spare the dependent.
        if let Some(tag) = self.around.declared.tag_of(id).filter(|_| !rules.tags.is_empty()) {
            return Some(Reason::unasked(format!("the latest release of tag {tag:?} has")));
        }
        if !id.is_claim() {
            let is_anothers = |tag: &String| !rules.tags.is_empty() && !rules.tags.contains(tag);
            let tag = is_free.then(|| carried_tag(dependent)).flatten().filter(is_anothers)?;
            return Some(Reason::unasked(format!("belongs to tag {tag:?}")));
        }
        let is_excepted = matches!(self.facts.purpose(), Purpose::Clean(sweep) if sweep.keeps_claims);
        let asked = is_excepted || marked::not_restorable(dependent, self.facts).is_some();
        let is_anothers = ownership(dependent, Basis::Claim, rules) != Ownership::Ours;
        (asked || is_anothers).then(|| Reason { text: "stays".to_owned(), asked })
    }

    /// An object of the input, or of another release of the environment, that uses `object`.
    fn user(&self, id: &Id, object: &Object, basis: Basis) -> Option<String> {
        let own = self.facts.rules.user(id, object, basis);
        own.map(Id::to_string).or_else(|| self.facts.siblings().user(id, object))
    }
}

/// What a controller made is expected to go with it, whoever uses it. But a claim cannot be made again.
fn is_kept_by_users(dependent: &Object) -> bool {
    dependent.controller().is_none() || dependent.is("", "PersistentVolumeClaim")
}

/// Controllers copy annotations to what they make, and an old ReplicaSet keeps a mark that its Deployment has lost.
fn has_inherited_marks(object: &Object) -> bool {
    let is_made = matches!(object.kind(), "Pod" | "ReplicaSet" | "ControllerRevision" | "Job" | "EndpointSlice");
    let is_copy = || !object.id().is_claim() && Record::of(object) == Record::Copied;
    object.controller().is_some() && ((is_made && kinds::is_built_in(object.group())) || is_copy())
}
