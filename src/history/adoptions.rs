//! Which objects a release gave the tag without creating them. A rollback must not delete those.

use std::collections::HashSet;

use super::{Content, Revision, Status};
use crate::object::Id;

#[derive(Clone, Debug, Default)]
pub struct Adoptions {
    pub adopted: HashSet<Id>,
    /// Set if a newer revision cannot be read. It may have adopted anything but these, which the tag had before.
    pub accounted_for: Option<HashSet<Id>>,
}

impl Adoptions {
    /// Whether the summaries prove that nothing is adopted.
    pub fn are_ruled_out(revisions: &[Revision]) -> bool {
        revisions.last().is_none_or(|newest| newest.status != Status::Unreadable && newest.summary.adopted == 0)
    }

    /// From the newest revision that can be read.
    pub fn noted_in(content: Content, is_newest: bool) -> Self {
        let own = || (!is_newest).then(|| content.objects.iter().map(|object| object.id()).collect());
        let accounted_for = content.accounted_for.map(HashSet::from_iter).or_else(own);
        Self { adopted: content.adopted.into_iter().collect(), accounted_for }
    }

    /// When no revision can be read.
    pub fn unknown() -> Self {
        Self { adopted: HashSet::new(), accounted_for: Some(HashSet::new()) }
    }

    /// Whether history fails to prove that a release created the object.
    pub fn may_include(&self, id: &Id) -> bool {
        self.adopted.contains(id) || self.accounted_for.as_ref().is_some_and(|known| !known.contains(id))
    }
}
