//! What keeps an object from being deleted. Each guard is a file, and gives its reason.

mod cascade;
mod data;
mod declared;
mod dependents;
mod in_use;
mod marked;
mod ownership;
mod pod_claims;
mod rollback;
mod scopes;
mod volumes;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

pub use cascade::Contents;
pub use declared::Declared;
pub use dependents::Dependents;
pub use in_use::UNTIL_THE_POD_HAS_GONE;
pub use in_use::{User, ended_user, leaving_pods, other_user};
pub use marked::{keep_reason, protection};
pub use ownership::{Ownership, ownership};
pub use pod_claims::{claims_of_pods, may_go_with, owns_lasting_claim, seems_lasting};
pub use rollback::RollbackNeeds;
pub use scopes::{Look, Scopes};

use super::claims::has_made;
use super::{Action, Apply, Basis, Candidate, Desired, Facts, Request, Role, Spared, hooks, unread};
use crate::object::{Id, Object, Packed, hook, kinds, references};
use crate::parallel;

#[derive(Clone, Debug, PartialEq)]
pub struct Reason {
    pub text: String,
    /// The user marked the object or asked to keep it, so leaving it is no failure of `delete`.
    pub asked: bool,
}

impl Reason {
    pub fn asked(text: impl Into<String>) -> Self {
        Self { text: text.into(), asked: true }
    }

    pub fn unasked(text: impl Into<String>) -> Self {
        Self { text: text.into(), asked: false }
    }
}

/// What the guards know of the run. For `delete` and `clean`, nothing is wanted.
#[derive(Default)]
pub struct Rules {
    pub tags: BTreeSet<String>,
    /// The namespaces that the input or the context names.
    pub home: BTreeSet<String>,
    pub wanted: HashMap<Id, Arc<Desired>>,
    pub wanted_uids: HashSet<String>,
    /// What wanted objects name, to the first that does.
    pub named_by: HashMap<Id, Id>,
    /// The same for hooks.
    pub named_by_hooks: HashMap<Id, Id>,
    /// The UIDs of the owners of wanted objects, to one such object.
    pub owners_of_wanted: HashMap<String, Id>,
    /// The same for their implied owners, which only a name tells.
    pub implied_owners_of_wanted: HashMap<Id, Id>,
    /// The candidates that can go along with another, whatever becomes of them as candidates.
    pub dependents: Vec<Object>,
    /// The candidates that may take a claim along, as the plan found.
    pub claim_owners: HashSet<Id>,
    /// The claims of the deleted workloads' ephemeral volumes. A later wave, such as their Namespace's, can still
    /// find them, and no longer the workloads.
    pub ephemeral: HashSet<Id>,
    pub for_rollback: RollbackNeeds,
    /// The workloads whose pods are being replaced, by this run or since an earlier one.
    pub rolling: HashSet<Id>,
    /// The pods that the run's rollouts replace count as gone already.
    pub expects_rollouts: bool,
    /// The data that may be destroyed, once a plan has settled that.
    pub doomed_data: Option<HashSet<Id>>,
    /// The tags that the environment releases before this one, each with whether it is deleted.
    pub superseded: HashMap<String, bool>,
}

impl Rules {
    pub fn new<'a>(request: &Request, applies: impl Iterator<Item = &'a Apply>, candidates: &[Candidate]) -> Self {
        let mut rules = Self::of_owner(request);
        if request.purpose.is_release() {
            rules.want(request, applies);
        }
        if candidates.iter().any(|candidate| candidate.object.controller().is_none()) {
            rules.superseded.clone_from(&request.policy.siblings.ahead.superseded);
        }
        let dependents = candidates.iter().map(|it| &it.object).filter(|it| Dependents::can_include(it));
        let doomed_data =
            request.approved.as_ref().and_then(|it| Some(it.approval.data.as_ref()?.iter().cloned().collect()));
        Self { dependents: dependents.cloned().collect(), expects_rollouts: true, doomed_data, ..rules }
    }

    /// Enough to tell what the run's tags own.
    pub fn of_owner(request: &Request) -> Self {
        Self { tags: request.tags.clone(), home: request.input.namespaces(), ..Self::default() }
    }

    fn want<'a>(&mut self, Request { input, .. }: &Request, applies: impl Iterator<Item = &'a Apply>) {
        self.wanted = input.objects.iter().map(|desired| (desired.id.clone(), desired.clone())).collect();
        let used = input.objects.iter().filter(|desired| desired.role != Role::Never).collect();
        for (desired, ties) in parallel::map(used, |desired| (desired, Ties::of(&desired.config.open()))) {
            match desired.role == Role::Hook {
                true => self.named_by_hooks.extend(ties.named.into_iter().map(|it| (it, desired.id.clone()))),
                false => self.note(&desired.id, ties),
            }
        }
        let examine = |apply @ Apply { live, change, .. }: &'a Apply| {
            // The merge keeps what others added, such as an injected volume.
            let body = (change.action != Action::Unchanged).then(|| change.body.open());
            let live = live.as_ref().map(Packed::open);
            let result = body.as_deref().or(live.as_deref())?;
            let is_rolling = live.as_ref().is_some_and(|live| in_use::is_rolling(live, result, change.action));
            Some((apply, Ties::of(result), is_rolling))
        };
        for (Apply { desired, live, .. }, ties, is_rolling) in
            parallel::map(applies.collect(), examine).into_iter().flatten()
        {
            self.note(&desired.id, ties);
            self.wanted_uids.extend(live.as_ref().map(|live| live.uid().to_owned()));
            self.rolling.extend(is_rolling.then(|| desired.id.clone()));
        }
    }

    fn note(&mut self, id: &Id, Ties { named, owners, implied_owner }: Ties) {
        for named in named {
            self.named_by.entry(named).or_insert_with(|| id.clone());
        }
        self.owners_of_wanted.extend(owners.into_iter().map(|uid| (uid, id.clone())));
        self.implied_owners_of_wanted.extend(implied_owner.map(|owner| (owner, id.clone())));
    }

    fn is_wanted(&self, id: &Id, object: &Object) -> bool {
        let is_leftover = || hook::generator(object).is_some_and(|hook| self.wanted.contains_key(&hook));
        self.wanted.contains_key(id) || self.wanted_uids.contains(object.uid()) || is_leftover()
    }

    /// An object of the input that uses `object`. What hooks use does not hold against their own delete policies.
    fn user(&self, id: &Id, object: &Object, basis: Basis) -> Option<&Id> {
        let maker = || {
            let sets = self.wanted.values().filter(|it| it.id.is("apps", "StatefulSet"));
            let mut sets = sets.filter(|it| it.role != Role::Hook || basis != Basis::Hook);
            sets.find(|it| has_made(&it.config, object)).map(|it| &it.id)
        };
        let named = self.named_by.get(id).or(self.named_by_hooks.get(id).filter(|_| basis != Basis::Hook));
        named.or_else(|| id.is_claim().then(maker)?)
    }

    fn is_applied(&self, id: &Id) -> bool {
        self.wanted.get(id).is_some_and(|desired| desired.role.is_ordinary())
    }
}

/// What an object names, the UIDs of its owners, and its implied owner.
struct Ties {
    named: Vec<Id>,
    owners: Vec<String>,
    implied_owner: Option<Id>,
}

impl Ties {
    fn of(object: &Object) -> Self {
        let owners = object.owner_uids().map(str::to_owned).collect();
        let named = references(object).into_iter().map(|reference| reference.id).collect();
        Self { named, owners, implied_owner: object.implied_owner() }
    }
}

/// What the survey found around the candidates.
#[derive(Default)]
pub struct Surroundings {
    pub users: Vec<User>,
    /// The kinds of pods and workloads that could not be listed, by namespace.
    pub unlisted: BTreeMap<String, Vec<String>>,
    /// The claim that each PersistentVolume is bound to; `None` if that may not be read.
    pub bound: HashMap<Id, Option<Object>>,
    /// By its claim, each PersistentVolume that Kubernetes deletes once that claim has gone.
    pub volumes: HashMap<Id, Object>,
    /// What lies where the candidates may have dependents, and can go along with another object.
    pub dependents: Vec<Object>,
    /// The claims of ephemeral volumes among what would go with a hook or with a workload's pods.
    pub ephemeral: HashSet<Id>,
    /// The claims of pods whose workload is not known, since the pod or its controller may not be read.
    pub untraced: Vec<Object>,
    /// The namespaces whose claims may not be listed.
    pub unseen_claims: BTreeSet<String>,
    /// The same for token Secrets.
    pub unseen_tokens: BTreeSet<String>,
    pub declared: Declared,
    /// The lists of dependents that failed.
    pub failures: Vec<crate::problem::Problem>,
    /// What each Namespace and CRD holds.
    pub contents: HashMap<Id, Contents>,
}

/// Which candidates go and which stay. Guards only ever move one from the first to the second.
#[derive(Default)]
pub struct Fates {
    going_uids: HashSet<String>,
    going_ids: HashSet<Id>,
    pub spared: Vec<Spared>,
}

impl Fates {
    pub fn new<'a>(going: impl IntoIterator<Item = &'a Candidate>, spared: Vec<Spared>) -> Self {
        let mut fates = Self { spared, ..Self::default() };
        going.into_iter().for_each(|candidate| fates.doom(candidate));
        fates
    }

    fn doom(&mut self, candidate: &Candidate) {
        self.going_uids.insert(candidate.object.uid().to_owned());
        self.going_ids.insert(candidate.id.clone());
    }

    pub fn spare(&mut self, candidate: Candidate, reason: Reason) {
        self.going_uids.remove(candidate.object.uid());
        self.going_ids.remove(&candidate.id);
        self.spared.push(Spared { candidate, reason });
    }

    pub fn is_going(&self, uid: &str) -> bool {
        self.going_uids.contains(uid)
    }

    pub fn deletes_namespace(&self, name: &str) -> bool {
        self.going_ids.contains(&Id::of_namespace(name))
    }

    fn deletes_workload_in(&self, namespace: &str) -> bool {
        let runs_pods = |id: &Id| kinds::is_workload(id) || !kinds::is_built_in(&id.group);
        self.going_ids.iter().any(|id| runs_pods(id) && [namespace, ""].contains(&id.namespace.as_str()))
    }

    /// Whether Kubernetes deletes `object` because all of its owners go.
    pub fn takes_along(&self, object: &Object) -> bool {
        !object.owners().is_empty() && object.owner_uids().all(|uid| self.is_going(uid))
    }

    /// Applies the guards that need only the object, and returns the candidates that pass.
    pub fn screen(&mut self, candidates: Vec<Candidate>, facts: &Facts) -> Vec<Candidate> {
        let mut seen: HashSet<Id> = self.spared.iter().map(|it| it.candidate.id.clone()).collect();
        let mut going = Vec::new();
        for candidate in candidates {
            let is_open = !seen.contains(&candidate.id) && !self.going_ids.contains(&candidate.id);
            if !is_open || !facts.policy().filter.matches(&candidate.object) {
                continue;
            }
            match judge(&candidate, facts) {
                Verdict::NotOurs => {}
                Verdict::Stays(reason) => {
                    seen.insert(candidate.id.clone());
                    self.spare(candidate, reason);
                }
                Verdict::Goes => {
                    self.doom(&candidate);
                    going.push(candidate);
                }
            }
        }
        going
    }

    /// Applies the guards that look at other objects, and returns the candidates that pass.
    pub fn guard(&mut self, mut going: Vec<Candidate>, facts: &Facts, around: &Surroundings) -> Vec<Candidate> {
        // Each object that stays can be a reason for another to stay.
        loop {
            let in_use = in_use::Guard::new(self, facts, around);
            let dependents = dependents::Guard::new(self, facts, around);
            let cascade = cascade::Guard::new(self, facts, around);
            let check = |it: &Candidate| {
                if let Some(failure) = around.failures.first() {
                    return Some(Reason::unasked(format!("what goes with it is not known: {}", failure.what)));
                }
                // A replaced object is back a moment later, so only what goes with it is lost.
                if it.basis == Basis::Replacement {
                    let by_dependent = dependents.check(it, &in_use).or_else(|| data::check_unseen(it, facts, around));
                    return by_dependent.or_else(|| unread::check(it, facts));
                }
                if it.basis == Basis::Hook {
                    return hooks::objection(&it.object, facts)
                        .or_else(|| in_use.check(it))
                        .or_else(|| dependents.check(it, &in_use))
                        .or_else(|| data::check_unseen(it, facts, around));
                }
                let by_workload = in_use.check(it).or_else(|| rollback::check(it, facts));
                let by_user = by_workload.or_else(|| volumes::check(it, self, facts, around));
                let by_cascade = by_user.or_else(|| cascade.check(it)).or_else(|| dependents.check(it, &in_use));
                let by_doubt = by_cascade.or_else(|| data::check_unseen(it, facts, around));
                by_doubt.or_else(|| around.declared.check(&it.id, it.basis, &facts.rules))
            };
            let reasons: Vec<_> =
                going.iter().map(|it| if it.object.is_terminating() { None } else { check(it) }).collect();
            if reasons.iter().all(Option::is_none) {
                return going;
            }
            for (candidate, reason) in std::mem::take(&mut going).into_iter().zip(reasons) {
                match reason {
                    Some(reason) => self.spare(candidate, reason),
                    None => going.push(candidate),
                }
            }
        }
    }
}

pub enum Verdict {
    /// Wanted, or someone else's: not part of the plan at all.
    NotOurs,
    Stays(Reason),
    Goes,
}

/// The guards that need only the object.
pub fn judge(candidate: &Candidate, facts: &Facts) -> Verdict {
    let rules = &facts.rules;
    if rules.is_wanted(&candidate.id, &candidate.object) {
        return Verdict::NotOurs;
    }
    let reason = match ownership(&candidate.object, candidate.basis, rules) {
        Ownership::NotOurs => return Verdict::NotOurs,
        Ownership::Unproven(reason) => Some(reason),
        Ownership::Ours if candidate.object.is_terminating() => None,
        Ownership::Ours if candidate.basis == Basis::Replacement => marked::check(candidate, facts),
        Ownership::Ours => facts
            .siblings()
            .objection(candidate, |other| cascade::is_inside(other, &candidate.id, &facts.catalog))
            .or_else(|| marked::check(candidate, facts))
            .or_else(|| facts.helm.as_ref()?.disowns(candidate))
            .or_else(|| unread::check(candidate, facts)),
    };
    reason.map_or(Verdict::Goes, Verdict::Stays)
}

#[cfg(test)]
mod tests;
