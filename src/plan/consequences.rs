//! Warnings about deletions that do more, or less, than a reader of the plan would think.

use std::collections::{BTreeSet, HashSet};

use super::guards::{Fates, Surroundings};
use super::{Action, Candidate, Draft};
use crate::object::{Id, Object};
use crate::problem::{Problem, some_of};

/// `unasked_claims` are those of the deleted workloads, without `--delete-pvcs`.
pub fn of_removals(unasked_claims: Vec<Candidate>, fates: &Fates, around: &Surroundings) -> Vec<Problem> {
    let mut warnings = Vec::new();
    if !around.unlisted.is_empty() {
        let kinds: BTreeSet<&String> = around.unlisted.values().flatten().collect();
        let kinds = if kinds.iter().any(|kind| *kind == "pods") { "pods".to_owned() } else { some_of(kinds) };
        let namespaces = some_of(around.unlisted.keys());
        warnings.push(Problem::new(format!("{kinds} cannot be listed in {namespaces}, so what they use is not known")));
    }
    let taken_along =
        around.dependents.iter().filter(|it| it.id().is_claim() && fates.takes_along(it) && !fates.is_going(it.uid()));
    let taken_along = some_of(taken_along.map(Object::id));
    if !taken_along.is_empty() {
        warnings.push(Problem::new(format!("Kubernetes deletes these claims along with their owners: {taken_along}")));
    }
    let staying = unasked_claims
        .iter()
        .filter(|claim| claim.object.owners().is_empty() && !fates.deletes_namespace(&claim.id.namespace));
    let staying = some_of(staying.map(|claim| &claim.id));
    if !staying.is_empty() {
        let problem = Problem::new(format!("these claims of the deleted workloads stay: {staying}"));
        warnings.push(problem.hint("--delete-pvcs deletes them along with their workloads"));
    }
    warnings
}

/// A wrong or forgotten `-n` looks like this: what is created in the default namespace is deleted in another.
pub fn of_moving(draft: &Draft) -> Option<Problem> {
    let default_namespace = &draft.facts.request.input.default_namespace;
    let created = draft.changes().filter(|apply| apply.change.action == Action::Create);
    let created: HashSet<&Id> = created.map(|apply| &apply.desired.id).collect();
    let is_moved = |id: &&Id| created.contains(&Id { namespace: default_namespace.to_owned(), ..(*id).clone() });
    let left: BTreeSet<&String> = draft.deletions().map(|it| &it.id).filter(is_moved).map(|id| &id.namespace).collect();
    let what =
        format!("objects of the same names are deleted in {} and created in {default_namespace}", some_of(&left));
    (!left.is_empty()).then(|| Problem::new(what).hint("if they are not meant to move, check -n and the context"))
}
