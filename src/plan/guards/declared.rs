//! An object that two tags declare belongs to the first. It stays for as long as the other's latest release has it.

use std::collections::HashMap;

use super::{Reason, Rules};
use crate::history::{Revision, Status};
use crate::object::{Id, Object};
use crate::plan::Basis;

/// What the latest releases of other tags have.
#[derive(Default)]
pub struct Declared {
    /// Each with a tag that has it.
    objects: HashMap<Id, String>,
    /// Namespaces, each with a tag whose release has objects there and cannot be read.
    unreadable: HashMap<String, String>,
}

impl Declared {
    /// Goes by the revision's summary, which names only namespaces.
    pub fn may_have_any(revision: &Revision, ids: &[&Id]) -> bool {
        let may_have = |id: &&Id| id.namespace.is_empty() || revision.summary.namespaces.contains(&id.namespace);
        revision.status != Status::Unreadable && ids.iter().any(may_have)
    }

    /// `objects` are `None` if the revision cannot be read.
    pub fn add(&mut self, tag: &str, revision: &Revision, objects: Option<Vec<Object>>) {
        match objects {
            Some(objects) => self.objects.extend(objects.iter().map(|object| (object.id(), tag.to_owned()))),
            None => self.unreadable.extend(revision.summary.namespaces.iter().map(|it| (it.clone(), tag.to_owned()))),
        }
    }

    pub fn check(&self, id: &Id, basis: Basis, rules: &Rules) -> Option<Reason> {
        // As in kubecfg, `delete PATHS` without a tag deletes what it is told to.
        if basis == Basis::Named && rules.tags.is_empty() {
            return None;
        }
        let text = match self.objects.get(id) {
            Some(tag) => {
                format!(
                    "the latest release of tag {tag:?} has it too; release that tag without it, or with --take-over"
                )
            }
            None => {
                let tag = self.unreadable.get(if id.is_namespace() { &id.name } else { &id.namespace })?;
                format!("the latest release of tag {tag:?} cannot be read, and may have it too")
            }
        };
        Some(Reason::unasked(text))
    }

    pub fn tag_of(&self, id: &Id) -> Option<&String> {
        self.objects.get(id)
    }
}
