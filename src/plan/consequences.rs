//! Warnings about deletions that do more, or less, than a reader of the plan would think.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt::Display;

use super::guards::{Fates, Surroundings};
use super::{Action, Candidate, Draft, Purpose};
use crate::object::{Id, Object, kinds};
use crate::problem::{Problem, some_of};

/// `unasked_claims` are those of the deleted workloads, without `--delete-pvcs`.
pub fn of_removals(unasked_claims: Vec<Candidate>, fates: &Fates, around: &Surroundings) -> Vec<Problem> {
    let mut warnings = Vec::from_iter(of_unlisted_users(&around.unlisted));
    let taken_along =
        around.dependents.iter().filter(|it| it.id().is_claim() && fates.takes_along(it) && !fates.is_going(it.uid()));
    warnings.extend(of_claims_going_along(taken_along.map(Object::id)));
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

/// `unlisted` has the kinds of pods and workloads that could not be listed, by namespace.
pub fn of_unlisted_users(unlisted: &BTreeMap<String, Vec<String>>) -> Option<Problem> {
    let kinds: BTreeSet<&String> = unlisted.values().flatten().collect();
    let kinds = if kinds.iter().any(|kind| *kind == "pods") { "pods".to_owned() } else { some_of(kinds) };
    let what = format!("{kinds} cannot be listed in {}, so what they use is not known", some_of(unlisted.keys()));
    (!unlisted.is_empty()).then(|| Problem::new(what))
}

pub fn of_claims_going_along(claims: impl Iterator<Item = impl Display>) -> Option<Problem> {
    let claims = Some(some_of(claims)).filter(|claims| !claims.is_empty())?;
    Some(Problem::new(format!("Kubernetes deletes these claims along with their owners: {claims}")))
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
    (!left.is_empty()).then(|| {
        Problem::new(what).hint(format!("if they are not meant to move, check {}", draft.facts.policy().aim()))
    })
}

pub fn of_unseen_claims<'a>(going: impl Iterator<Item = &'a Candidate>, around: &Surroundings) -> Option<Problem> {
    let is_blind = |id: &&Id| kinds::may_make_claims(id) && around.unseen_claims.contains(&id.namespace);
    let owners = Some(some_of(going.map(|it| &it.id).filter(is_blind))).filter(|ids| !ids.is_empty())?;
    let what = format!("PVCs cannot be listed, so it is not known whether any go along with {owners}");
    Some(Problem::new(what).hint("grant list on persistentvolumeclaims"))
}

/// Deletions that reach further than the run can see, or than the user may think.
pub fn of_blind_spots(draft: &Draft, around: &Surroundings) -> Vec<Problem> {
    let deleted = |test: &dyn Fn(&Id) -> bool| {
        Some(some_of(draft.deletions().map(|it| &it.id).filter(|id| test(id)))).filter(|ids| !ids.is_empty())
    };
    let mut warnings = Vec::new();
    let dead = &draft.facts.catalog.dead;
    if let Some(namespaces) = deleted(&|id| id.is_namespace() && !dead.is_empty()) {
        let what =
            format!("{} is not answering, so what it holds in {namespaces} is not known, and goes too", some_of(dead));
        warnings.push(Problem::new(what).hint("--keep-namespace spares a Namespace"));
    }
    warnings.extend(of_unseen_claims(draft.deletions(), around));
    let untraced = |id: &Id| around.untraced.iter().any(|claim| claim.namespace() == id.namespace);
    if let Some(workloads) = deleted(&|id| kinds::makes_pods(id) && untraced(id)) {
        let claims = some_of(around.untraced.iter().map(Object::id));
        let what = format!(
            "the pods that own {claims} cannot be traced, so it is not known whether any go along with {workloads}"
        );
        warnings.push(Problem::new(what).hint("grant list and get on pods, replicasets and jobs"));
    }
    if let Some(accounts) = deleted(&|id| id.is("", "ServiceAccount") && around.unseen_tokens.contains(&id.namespace)) {
        let what = format!("Secrets cannot be listed, so it is not known whether any tokens go along with {accounts}");
        warnings.push(Problem::new(what).hint("grant list on secrets"));
    }
    let home = &draft.facts.request.input.default_namespace;
    let seems_bounded =
        matches!(draft.facts.purpose(), Purpose::Delete { options, named: None } if options.names_namespace);
    if let Some(elsewhere) = deleted(&|id| seems_bounded && id.namespace != *home && *id != Id::of_namespace(home)) {
        let what = format!("-n {home} does not limit the deletion of a tag, which also takes {elsewhere}");
        warnings.push(Problem::new(what).hint("to delete a part of the tag, name its files, or use -t or -l"));
    }
    warnings
}

/// A run without a tag records no revision.
pub fn of_bypassing_history(draft: &Draft) -> Option<Problem> {
    let changed = || draft.changes().filter_map(|it| Some((&it.desired.id, it.live.as_ref()?.tag()?)));
    let tag = changed().map(|(_, tag)| tag).min().filter(|_| draft.facts.request.tags.is_empty())?;
    let objects = some_of(changed().filter(|(_, owner)| *owner == tag).map(|(id, _)| id));
    let what = format!(
        "this run changes {objects} of tag {tag:?} and records no revision, so a rollback will skip this version"
    );
    Some(
        Problem::new(what)
            .hint(format!("pass --gc-tag {tag}, with -t or --skip-gc if the input is only a part of the tag")),
    )
}
