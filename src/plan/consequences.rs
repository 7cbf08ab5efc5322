//! Warnings about changes that do more, or less, than a reader of the plan would think.

use std::collections::{BTreeSet, HashSet};

use super::{Action, Draft};
use crate::object::Id;
use crate::problem::{Problem, some_of};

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
