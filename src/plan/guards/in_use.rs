//! What an object of the input, a workload or a pod still names.

use std::collections::HashMap;

use super::{Fates, Reason, Rules, Surroundings};
use crate::object::{Id, Object, kinds, pod};
use crate::plan::claims::has_made;
use crate::plan::{Basis, Candidate};

/// A live pod or workload.
pub struct User {
    pub object: Object,
    /// Its controller, that one's controller and so on, by identity and UID, as far as they could be read.
    pub ancestors: Vec<(Id, String)>,
}

pub struct Guard<'a> {
    rules: &'a Rules,
    around: &'a Surroundings,
    named: HashMap<Id, Vec<Holder<'a>>>,
    claim_makers: Vec<Holder<'a>>,
}

#[derive(Clone, Copy)]
struct Holder<'a> {
    object: &'a Object,
    /// A workload without running pods protects only claims, which cannot be made again, unless it was spared.
    protects_all: bool,
    /// An old revision of a rollout, such as a ReplicaSet at zero. Its owner tells what is in use today.
    is_history: bool,
    asked: bool,
}

impl<'a> Guard<'a> {
    pub fn new(fates: &Fates, rules: &'a Rules, around: &'a Surroundings) -> Self {
        let mut guard = Self { rules, around, named: HashMap::new(), claim_makers: Vec::new() };
        let spared: HashMap<&Id, bool> = fates.spared.iter().map(|it| (&it.candidate.id, it.reason.asked)).collect();
        for User { object, ancestors } in &around.users {
            let id = object.id();
            let lineage =
                || [(&id, object.uid())].into_iter().chain(ancestors.iter().map(|(id, uid)| (id, uid.as_str())));
            // The input decides for a workload that it has. One that an operator made from it is not in the input.
            let is_handled = |(id, uid): (&Id, &str)| {
                let holds_pods = || kinds::is_workload(id) || !pod::specs(&rules.wanted[id].config).is_empty();
                fates.is_going(uid) || (rules.is_applied(id) && holds_pods())
            };
            let is_spent_job = id.is_job()
                && !spared.contains_key(&id)
                && ["Complete", "Failed"].iter().any(|it| object.condition(it)["status"] == "True");
            if pod::is_finished(object) || is_spent_job || lineage().any(is_handled) {
                continue;
            }
            let holder = Holder {
                object,
                protects_all: id.is("", "Pod") || spared.contains_key(&id),
                is_history: id.is("apps", "ReplicaSet") && object["spec"]["replicas"] == 0 && !ancestors.is_empty(),
                asked: lineage().any(|(id, _)| spared.get(id) == Some(&true)),
            };
            pod::references(object).into_iter().for_each(|it| guard.named.entry(it.id).or_default().push(holder));
            guard.claim_makers.extend(id.is("apps", "StatefulSet").then_some(holder));
        }
        guard
    }

    pub fn check(&self, candidate: &Candidate) -> Option<Reason> {
        let id = &candidate.id;
        let maker = || {
            let mut wanted = self.rules.wanted.values();
            id.is_claim().then(|| wanted.find(|it| has_made(&it.config, &candidate.object)).map(|it| &it.id)).flatten()
        };
        if let Some(workload) = self.rules.named_by.get(id).or_else(maker) {
            return Some(Reason::unasked(format!("{workload} still names it")));
        }
        let makers = self.claim_makers.iter().filter(|holder| has_made(holder.object, &candidate.object));
        let holders = self.named.get(id).into_iter().flatten().chain(makers);
        let protects = |holder: &&Holder| match candidate.basis {
            _ if holder.protects_all => true,
            Basis::Claim => true,
            Basis::Named | Basis::Replacement => false,
            Basis::Tag | Basis::Previous | Basis::Selector => id.is_claim() && !holder.is_history,
        };
        let holder = holders.filter(protects).min_by_key(|it| it.asked);
        if let Some(holder) = holder {
            return Some(Reason { text: format!("{} still names it", holder.object.id()), asked: holder.asked });
        }
        let is_unknown = candidate.basis == Basis::Claim && self.around.unlisted.contains_key(&id.namespace);
        is_unknown.then(|| Reason::unasked("the workloads that might use it cannot be listed"))
    }
}
