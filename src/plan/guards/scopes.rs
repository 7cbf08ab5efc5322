//! Where the dependents of a candidate are looked for. To look everywhere would take a list of every kind.

use std::collections::BTreeSet;

use super::{Dependents, Rules, Surroundings};
use crate::object::{Id, Object, kinds};
use crate::plan::{Basis, Candidate};

#[derive(Clone, Copy, PartialEq)]
pub enum Look {
    /// While planning.
    First,
    /// Just before a deletion.
    Again,
}

/// A dependent is in its owner's namespace, or anywhere if that is empty.
#[derive(Default)]
pub struct Scopes {
    /// Namespaces in which every kind is listed, since an operator can make objects of any.
    pub every_kind: BTreeSet<String>,
    pub claims: BTreeSet<String>,
    /// Namespaces whose token Secrets are listed. No other list shows which Secrets those are.
    pub tokens: BTreeSet<String>,
    /// Namespaces and CRDs whose contents are listed.
    pub containers: BTreeSet<Id>,
}

impl Scopes {
    /// Adds what is still to be listed, now that `around` has been found, and returns only that.
    pub fn widen(&mut self, candidates: &[&Candidate], around: &Surroundings, rules: &Rules, look: Look) -> Self {
        let (index, mut new) = (Dependents::new(around, []), Self::default());
        for Candidate { id, basis, .. } in candidates {
            // A hook has had no first look, and a claim that was found may have gained a user or a mark since.
            let look = if *basis == Basis::Hook || rules.claim_owners.contains(id) { Look::First } else { look };
            new.cover(id.clone(), *basis == Basis::Replacement, look);
        }
        let taken = candidates.iter().flat_map(|candidate| index.all(&candidate.object));
        // The contents of a Namespace include all the dependents of what is in it.
        let is_covered = |it: &&Object| around.contents.contains_key(&Id::of_namespace(it.namespace()));
        taken.filter(|it| !is_covered(it)).for_each(|dependent| new.cover(dependent.id(), false, look));
        for (new, done) in [(&mut new.every_kind, &mut self.every_kind), (&mut new.claims, &mut self.claims)] {
            new.retain(|namespace| !done.contains("") && done.insert(namespace.clone()));
        }
        let doomed = candidates.iter().flat_map(|it| index.all(&it.object).into_iter().chain([&it.object]));
        let homes = doomed.filter(|it| it.is("", "ServiceAccount")).map(|account| account.namespace().to_owned());
        new.tokens = homes.filter(|namespace| self.tokens.insert(namespace.clone())).collect();
        new.containers.retain(|id| self.containers.insert(id.clone()));
        new
    }

    fn cover(&mut self, owner: Id, is_replaced: bool, look: Look) {
        if is_replaced || !kinds::is_built_in(&owner.group) {
            self.every_kind.insert(owner.namespace.clone());
        }
        // Other kinds own claims only if someone has seen to that by hand, which one look is enough to find.
        if is_replaced || kinds::may_make_claims(&owner) || look == Look::First {
            self.claims.insert(owner.namespace.clone());
        }
        self.containers.extend((owner.is_namespace() || owner.is_crd()).then_some(owner));
    }
}
