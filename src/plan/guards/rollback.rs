//! What a rollback needs and could not bring back, and what it must not take away.

use std::collections::{HashMap, HashSet};

use super::{Reason, Rules};
use crate::object::{Id, Object, references};
use crate::plan::Candidate;

/// What is known of the releases that a rollback undoes. It is empty for any other run.
#[derive(Clone, Default)]
pub struct Undoing {
    /// Objects that a release gave the tag without creating them.
    pub adopted: HashSet<Id>,
    /// A Secret of the earlier release that is gone, and whose values history does not hold.
    pub lost_secret: Option<Id>,
}

pub fn check(candidate: &Candidate, rules: &Rules) -> Option<Reason> {
    let id = &candidate.id;
    let text = if let Some(user) = rules.for_rollback.get(id) {
        format!("a rollback of {user} needs it, so it goes one release later")
    } else if rules.undoing.adopted.contains(id) {
        "a release adopted it and did not create it; the next update that lacks it deletes it".to_owned()
    } else {
        let lost = rules.undoing.lost_secret.as_ref().filter(|_| id.is_secret())?;
        format!("it may be the successor of {lost}, which cannot be brought back")
    };
    Some(Reason::unasked(text))
}

/// The Secrets that the still wanted objects of an earlier release named.
pub fn secrets_named<'a>(release: impl IntoIterator<Item = &'a Object>, rules: &Rules) -> HashMap<Id, Id> {
    let mut named = HashMap::new();
    for user in release.into_iter().filter(|object| rules.wanted.contains_key(&object.id())) {
        let ids = references(user).into_iter().map(|reference| reference.id);
        // One that is named today has a better reason to stay.
        named.extend(ids.filter(|id| id.is_secret() && !rules.named_by.contains_key(id)).map(|id| (id, user.id())));
    }
    named
}
