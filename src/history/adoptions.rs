//! Which objects a release gave the tag without creating them. A rollback must not delete those.

use std::collections::HashSet;

use super::Content;
use crate::object::Id;

#[derive(Clone, Debug, Default)]
pub struct Adoptions {
    pub adopted: HashSet<Id>,
    /// Set if a newer revision cannot be read. It may have adopted anything but these, which the tag had before.
    accounted_for: Option<HashSet<Id>>,
}

impl Adoptions {
    /// From the newest revision that can be read.
    pub fn noted_in(content: Content, is_newest: bool) -> Self {
        let accounted_for = (!is_newest).then(|| content.objects.iter().map(|object| object.id()).collect());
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
