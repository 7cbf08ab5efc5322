//! What an object of the input, a workload or a pod still names.

use std::collections::{HashMap, HashSet};

use super::{Dependents, Fates, Reason, Rules, Surroundings};
use crate::health::{self, Health};
use crate::object::{Id, Object, kinds, pod};
use crate::plan::claims::has_made;
use crate::plan::{Action, Basis, Candidate, Facts};

/// Ends the reason of what only an old pod holds back.
pub const UNTIL_THE_POD_HAS_GONE: &str =
    "; once that pod has gone, the next run deletes it, and one with --wait waits for that";

/// A live pod or workload.
pub struct User {
    pub object: Object,
    /// Its controller, that one's controller and so on, by identity and UID, as far as they could be read.
    pub ancestors: Vec<(Id, String)>,
    /// One of its controllers is gone, so Kubernetes is about to delete it.
    pub is_orphan: bool,
}

impl User {
    /// Whether this is a pod that ends without anyone's help, at the latest once the run's rollouts are done.
    fn is_leaving(&self, rules: &Rules) -> bool {
        let is_replaced = self.ancestors.iter().any(|(id, _)| rules.rolling.contains(id));
        self.object.is("", "Pod") && (self.object.is_terminating() || self.is_orphan || is_replaced)
    }

    /// Whether this is the object with that UID, or one of its dependents.
    fn descends_from(&self, uid: &str) -> bool {
        let ancestors = self.ancestors.iter().map(|(_, uid)| uid.as_str());
        self.object.owner_uids().chain(ancestors).chain([self.object.uid()]).any(|it| it == uid)
    }
}

/// Whether a rollout is about to replace the workload's pods, or is under way.
pub fn is_rolling(live: &Object, result: &Object, action: Action) -> bool {
    let has_new_pods = action == Action::Replace || result["spec"]["template"] != live["spec"]["template"];
    replaces_its_pods(result) && (has_new_pods || health::of(live) != Health::Ready)
}

fn replaces_its_pods(workload: &Object) -> bool {
    let (spec, strategy) = (&workload["spec"], &workload["spec"]["updateStrategy"]);
    let is_held_back = spec["paused"] == true
        || strategy["type"] == "OnDelete"
        || strategy["rollingUpdate"]["partition"].as_u64().is_some_and(|partition| partition > 0);
    ["Deployment", "StatefulSet", "DaemonSet"].iter().any(|kind| workload.is("apps", kind)) && !is_held_back
}

/// The pods that have to be gone before `going` can be deleted.
pub fn leaving_pods<'a>(
    going: &[Candidate],
    fates: &Fates,
    facts: &Facts,
    around: &'a Surroundings,
) -> Vec<&'a Object> {
    let dependents = Dependents::new(around, &facts.rules.dependents);
    let along = going.iter().flat_map(|candidate| dependents.usable(&candidate.object));
    let doomed: HashSet<Id> = going.iter().map(|candidate| candidate.id.clone()).chain(along.map(Object::id)).collect();
    let users = around.users.iter().filter(|user| counts(user, fates, facts) && user.is_leaving(&facts.rules));
    users.map(|user| &user.object).filter(|it| pod::references(it).iter().any(|it| doomed.contains(&it.id))).collect()
}

/// What uses `claim`: an object of any release's input other than this one's hooks, or a pod that stays. The pods of
/// the objects with the UIDs `letting_go` do not count.
pub fn other_user(claim: &Object, letting_go: &[&str], users: &[User], fates: &Fates, facts: &Facts) -> Option<String> {
    let (id, rules) = (claim.id(), &facts.rules);
    let is_other = |user: &&User| user.object.is("", "Pod") && !letting_go.iter().any(|uid| user.descends_from(uid));
    let mut staying = users.iter().filter(is_other).filter(|it| counts(it, fates, facts) && !it.is_leaving(rules));
    let pod = staying.find(|user| pod::references(&user.object).iter().any(|it| it.id == id));
    let declared = rules.named_by.get(&id).map(Id::to_string).or_else(|| facts.siblings().user(&id, claim));
    declared.or(pod.map(|user| user.object.id().to_string()))
}

/// A pod that has ended with `claim` mounted, and that stays. The same pods do not count as for [`other_user`].
pub fn ended_user(claim: &Id, letting_go: &[&str], users: &[User], fates: &Fates) -> Option<Id> {
    let stays = |user: &&User| {
        let mut lineage = user.ancestors.iter().map(|(_, uid)| uid.as_str()).chain([user.object.uid()]);
        let is_going = lineage.any(|uid| letting_go.contains(&uid) || fates.is_going(uid));
        !is_going && !user.is_orphan && !user.object.is_terminating()
    };
    let mut ended = users.iter().filter(stays).map(|user| &user.object).filter(|it| pod::has_ended(it));
    ended.find(|pod| pod::references(pod).iter().any(|it| it.id == *claim)).map(Object::id)
}

/// Whether what `user` names is in use.
fn counts(user: &User, fates: &Fates, facts: &Facts) -> bool {
    let (User { object, ancestors, is_orphan }, rules) = (user, &facts.rules);
    let id = object.id();
    let lineage = || [(&id, object.uid())].into_iter().chain(ancestors.iter().map(|(id, uid)| (id, uid.as_str())));
    if pod::has_ended(object) || lineage().any(|(_, uid)| fates.is_going(uid)) {
        return false;
    }
    if id.is("", "Pod") && facts.purpose().is_release() {
        // An orphan may be the pod of a workload that an earlier step of this run has deleted.
        return !(*is_orphan && fates.deletes_workload_in(&id.namespace));
    }
    // The input decides for a workload that it has. One that an operator made from it is not in the input.
    let holds_pods = |id: &Id| kinds::is_workload(id) || !pod::specs(&rules.wanted[id].config).is_empty();
    !object.is_terminating() && !is_orphan && !lineage().any(|(id, _)| rules.is_applied(id) && holds_pods(id))
}

pub struct Guard<'a> {
    rules: &'a Rules,
    around: &'a Surroundings,
    named: HashMap<Id, Vec<Holder<'a>>>,
    claim_makers: Vec<Holder<'a>>,
}

#[derive(Clone, Copy)]
struct Holder<'a> {
    user: &'a User,
    /// A workload without running pods protects only claims, which cannot be made again, unless it was spared.
    protects_all: bool,
    /// An old revision of a rollout, such as a ReplicaSet at zero. Its owner tells what is in use today.
    is_history: bool,
    is_leaving: bool,
    asked: bool,
}

impl Holder<'_> {
    fn protects(&self, id: &Id, basis: Basis) -> bool {
        match basis {
            _ if self.protects_all => true,
            Basis::Claim => true,
            Basis::Named | Basis::Replacement | Basis::Hook => false,
            Basis::Tag | Basis::Previous | Basis::Selector => id.is_claim() && !self.is_history,
        }
    }
}

/// The reason that the most lasting of `holders` gives. `describe` gets its identity.
fn strongest<'a>(holders: impl Iterator<Item = &'a Holder<'a>>, describe: impl Fn(Id) -> String) -> Option<Reason> {
    let holder = holders.min_by_key(|it| (it.is_leaving, it.asked))?;
    let when = if holder.is_leaving { UNTIL_THE_POD_HAS_GONE } else { "" };
    Some(Reason { text: describe(holder.user.object.id()) + when, asked: holder.asked })
}

impl<'a> Guard<'a> {
    pub fn new(fates: &Fates, facts: &'a Facts, around: &'a Surroundings) -> Self {
        let rules = &facts.rules;
        let mut guard = Self { rules, around, named: HashMap::new(), claim_makers: Vec::new() };
        let spared: HashMap<&Id, bool> = fates.spared.iter().map(|it| (&it.candidate.id, it.reason.asked)).collect();
        for user @ User { object, ancestors, .. } in around.users.iter().filter(|user| counts(user, fates, facts)) {
            let (id, is_leaving) = (object.id(), user.is_leaving(rules));
            let is_spent_job = id.is_job()
                && !spared.contains_key(&id)
                && ["Complete", "Failed"].iter().any(|it| object.condition(it)["status"] == "True");
            if is_spent_job || (is_leaving && rules.expects_rollouts) {
                continue;
            }
            let holder = Holder {
                user,
                protects_all: id.is("", "Pod") || spared.contains_key(&id),
                is_history: id.is("apps", "ReplicaSet") && object["spec"]["replicas"] == 0 && !ancestors.is_empty(),
                is_leaving,
                asked: ancestors.iter().map(|(id, _)| id).chain([&id]).any(|id| spared.get(id) == Some(&true)),
            };
            pod::references(object).into_iter().for_each(|it| guard.named.entry(it.id).or_default().push(holder));
            guard.claim_makers.extend(id.is("apps", "StatefulSet").then_some(holder));
        }
        guard
    }

    pub fn check(&self, Candidate { id, object, basis, .. }: &Candidate) -> Option<Reason> {
        if let Some(workload) = self.rules.user(id, object, *basis) {
            return Some(Reason::unasked(format!("{workload} still names it")));
        }
        let holders = self.holders(id, object).filter(|holder| holder.protects(id, *basis));
        strongest(holders, |holder| format!("{holder} still names it")).or_else(|| {
            let is_unknown = *basis == Basis::Claim && self.around.unlisted.contains_key(&id.namespace);
            is_unknown.then(|| Reason::unasked("the workloads that might use it cannot be listed"))
        })
    }

    /// Why `dependent` must not go along with `owner`. `along` is all that does.
    pub fn check_dependent(&self, dependent: &Object, owner: &Candidate, along: &[&Object]) -> Option<Reason> {
        let id = dependent.id();
        let doomed = || along.iter().map(|it| it.uid()).chain([owner.object.uid()]);
        let is_left_without =
            |it: &&Holder| !Dependents::keepers(dependent).chain(doomed()).any(|uid| it.user.descends_from(uid));
        // Only the owner comes back after a replacement or a hook's run.
        let basis = if owner.basis == Basis::Named { Basis::Named } else { Basis::Tag };
        // A replacement cannot be put off until the old pods have gone.
        let counts = |it: &&Holder| it.protects(&id, basis) && !(it.is_leaving && owner.basis == Basis::Replacement);
        let holders = self.holders(&id, dependent).filter(counts).filter(is_left_without);
        strongest(holders, |holder| format!("it owns {id}, which {holder} still names"))
    }

    fn holders(&self, id: &Id, object: &Object) -> impl Iterator<Item = &Holder<'a>> {
        let makers = self.claim_makers.iter().filter(move |holder| has_made(&holder.user.object, object));
        self.named.get(id).into_iter().flatten().chain(makers)
    }
}
