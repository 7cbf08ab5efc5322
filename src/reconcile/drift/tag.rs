//! What the watches have shown of one tag, and when that is worth a look. There is no I/O here.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use serde_json::json;

use super::fights::Fights;
use crate::history::oversight::Resumption;
use crate::history::{Home, Revision, Status, Watched};
use crate::object::record::Record;
use crate::object::{Id, Object, entries, hook, marks};
use crate::plan::Facts;
use crate::plan::repair::{Edit, may_have_drifted};
use crate::run::repair::{Findings, Hindrance, Suspicion};

/// Changes within this time of the first are looked at together.
pub const DEBOUNCE: Duration = Duration::from_millis(100);
/// The least time from a look that has repaired nothing to the next, so that a busy object costs little.
const REST: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// As much of a revision as is kept in memory.
pub struct Head {
    pub namespace: String,
    pub latest: Latest,
    /// The project, the environment and the release.
    pub membership: Option<[String; 3]>,
    is_complete: bool,
    namespaces: BTreeSet<String>,
    watched: Option<Watched>,
    version: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Latest {
    pub number: u64,
    pub status: Status,
    pub is_rollback: bool,
    pub rollout: String,
    pub commit: Option<String>,
}

impl Head {
    pub fn of(revision: Revision) -> Self {
        let (is_complete, Revision { number, status, summary, secrets, .. }) = (revision.is_complete(), revision);
        let rollout = summary.membership.as_ref().map(|it| it.rollout.clone()).unwrap_or_default();
        Self {
            namespace: secrets.first().map_or("", Object::namespace).to_owned(),
            latest: Latest {
                number,
                status,
                is_rollback: summary.rollback_to.is_some(),
                rollout,
                commit: summary.commit,
            },
            membership: summary.membership.map(|it| [it.project, it.environment, it.release]),
            is_complete,
            namespaces: summary.namespaces,
            watched: summary.watched,
            version: secrets.first().map_or(0, version),
        }
    }
}

fn version(object: &Object) -> u64 {
    object.resource_version().parse().unwrap_or(u64::MAX)
}

/// An object that has, or has had, a record of its own with the tag.
struct Member {
    /// Of all but its status.
    content: u64,
    api_version: String,
    record: String,
    is_present: bool,
    is_hook: bool,
}

pub struct Lock {
    pub namespace: String,
    pub created: String,
    /// Until when a run may be taken to hold it.
    pub held_until: Option<Instant>,
}

#[derive(Default)]
pub struct Tag {
    /// By their namespaces and numbers.
    heads: BTreeMap<(String, u64), Head>,
    pub lock: Option<Lock>,
    /// The kinds of revisions that do not name them.
    pub learnt_kinds: Option<BTreeSet<String>>,
    members: HashMap<Id, Member>,
    /// Each counts only if its resourceVersion is above the revision's, since a run has written it otherwise.
    suspects: BTreeMap<Id, u64>,
    /// The digest of the members that were there when they were last compared with a revision.
    compared: Option<String>,
    pub fights: Fights,
    pub resumption: Option<Resumption>,
    /// The edits that stay.
    pub left: BTreeSet<(Edit, Hindrance)>,
    due: Option<Instant>,
    not_before: Option<Instant>,
    failures: u32,
    pub is_looked_at: bool,
}

impl Tag {
    /// Its revisions, the oldest first. Those that are not beside its lock are someone else's doing.
    fn revisions(&self) -> impl DoubleEndedIterator<Item = &Head> {
        self.heads.values().filter(|it| self.lock.as_ref().is_none_or(|lock| it.namespace == lock.namespace))
    }

    pub fn head(&self) -> Option<&Head> {
        self.revisions().next_back()
    }

    pub fn membership(&self) -> Option<&[String; 3]> {
        self.revisions().rev().find_map(|it| it.membership.as_ref())
    }

    pub fn is_empty(&self) -> bool {
        self.heads.is_empty()
            && self.lock.is_none()
            && !self.is_looked_at
            && !self.members.values().any(|it| it.is_present)
    }

    /// The finished revisions that describe it today.
    fn current(&self) -> Vec<&Head> {
        let mut finished = Vec::from_iter(self.revisions().filter(|it| it.latest.status != Status::InProgress));
        finished.split_off(finished.iter().rposition(|it| it.is_complete).unwrap_or(0))
    }

    pub fn kinds(&self) -> impl Iterator<Item = &String> {
        let named = self.current().into_iter().flat_map(|it| &it.watched).flat_map(|it| &it.kinds);
        named.chain(self.learnt_kinds.iter().flatten())
    }

    /// Where its history and its objects are.
    pub fn namespaces(&self) -> impl Iterator<Item = &String> {
        self.current().into_iter().flat_map(|it| it.namespaces.iter().chain([&it.namespace]))
    }

    pub fn set_head(&mut self, place: (String, u64), head: Option<Head>, now: Instant) {
        let before = self.head().map(|it| it.latest.clone());
        match head {
            Some(head) => drop(self.heads.insert(place, head)),
            None => drop(self.heads.remove(&place)),
        }
        if self.head().map(|it| &it.latest) != before.as_ref() {
            self.learnt_kinds = None;
            self.start_afresh(now);
        }
    }

    /// After a release or a resumption, all that was left alone gets another chance.
    pub fn start_afresh(&mut self, now: Instant) {
        (self.fights, self.compared, self.failures, self.not_before) = Default::default();
        self.suspects.extend(self.left.iter().map(|(edit, _)| (edit.id.clone(), u64::MAX)));
        self.wake(now);
    }

    pub fn wake(&mut self, now: Instant) {
        self.due.get_or_insert(now + DEBOUNCE);
    }

    /// Takes in an object that has the tag's label.
    pub fn see(&mut self, tag: &str, object: &Object, facts: &Facts, now: Instant) {
        let (id, content) = (object.id(), content(object));
        let known = self.members.get(&id);
        if known.is_some_and(|it| it.is_present && it.content == content) {
            return;
        }
        // Controllers copy labels and annotations to what they make.
        if marks::tag(object) != Some(tag) || !matches!(Record::of(object), Record::Own(_)) {
            return self.lose(&id, now);
        }
        let record = object.annotation(marks::RECORD).unwrap_or_default().to_owned();
        let is_left = self.left.iter().any(|(edit, _)| edit.id == id);
        if is_left || may_have_drifted(object, facts) {
            self.suspects.insert(id.clone(), u64::MAX);
        } else if id.is_secret() || known.is_some_and(|it| it.record != record) {
            self.suspects.entry(id.clone()).and_modify(|it| *it = version(object).max(*it)).or_insert(version(object));
        }
        let (api_version, is_hook) = (object.api_version().to_owned(), hook::is_hook(object));
        self.members.insert(id, Member { content, api_version, record, is_present: true, is_hook });
        self.wake(now);
    }

    /// The object is gone, or is no longer marked as the tag's.
    pub fn lose(&mut self, id: &Id, now: Instant) {
        if let Some(member) = self.members.get_mut(id).filter(|it| it.is_present) {
            member.is_present = false;
            // The same members may be missing twice in a row, with a repair between.
            self.compared = None;
            self.wake(now);
        }
    }

    /// When it wants a look, if nothing else changes.
    pub fn next_look(&self) -> Option<Instant> {
        let free = self.lock.as_ref().and_then(|it| it.held_until);
        [self.due.filter(|_| !self.is_looked_at)?].into_iter().chain(self.not_before).chain(free).max()
    }

    /// Whether it has yet to get its first look at something.
    pub fn is_pending(&self) -> bool {
        self.is_looked_at
            || (self.due.is_some() && self.failures == 0 && self.lock.as_ref().is_none_or(|it| it.held_until.is_none()))
    }

    /// What to look at now. `None` if all is as its revision says.
    pub fn suspicion(&mut self, tag: &str) -> Option<Suspicion> {
        self.due = None;
        let suspects = std::mem::take(&mut self.suspects);
        let Some(head) = self.head() else {
            self.members.retain(|_, it| it.is_present);
            return None;
        };
        let ids = BTreeSet::from_iter(suspects.into_iter().filter(|(_, it)| *it > head.version).map(|(id, _)| id));
        let present =
            Watched::digest(self.members.iter().filter(|(_, it)| it.is_present && !it.is_hook).map(|it| it.0));
        let is_whole = head.is_complete && head.watched.as_ref().is_some_and(|it| it.members == present);
        let lacks_some = !is_whole && self.compared.as_ref() != Some(&present);
        let home = Home { tag: tag.to_owned(), namespace: head.namespace.clone() };
        self.compared = Some(present);
        if is_whole {
            self.members.retain(|_, it| it.is_present);
        }
        (lacks_some || !ids.is_empty()).then(|| {
            self.is_looked_at = true;
            let records = self.members.iter().map(|(id, member)| (id.clone(), member.stand_in(id))).collect();
            Suspicion { home, ids: (!lacks_some).then_some(ids), records }
        })
    }

    /// Has the same looked at again: soon, or after a pause that grows if the look `has_failed`.
    pub fn look_again(&mut self, suspicion: &Suspicion, has_failed: bool, now: Instant) {
        match &suspicion.ids {
            Some(ids) => self.suspects.extend(ids.iter().map(|id| (id.clone(), u64::MAX))),
            None => self.compared = None,
        }
        self.failures += u32::from(has_failed);
        let pause = if has_failed { (DEBOUNCE * 2u32.pow(self.failures.min(10))).min(LONGEST_RETRY) } else { REST / 2 };
        (self.is_looked_at, self.not_before) = (false, Some(now + pause));
        self.wake(now);
    }

    /// Returns the edits that stay and have not been told of.
    pub fn take(&mut self, suspicion: &Suspicion, findings: &Findings, now: Instant) -> Vec<(Edit, Hindrance)> {
        self.fights.note_repairs(&findings.repaired, now);
        let new = findings.left.iter().filter(|it| !self.left.contains(it)).cloned().collect();
        self.left.retain(|(edit, _)| suspicion.ids.as_ref().is_some_and(|ids| !ids.contains(&edit.id)));
        self.left.extend(findings.left.iter().cloned());
        if suspicion.ids.is_none() {
            self.members.retain(|id, it| it.is_present || findings.objects.contains_key(id));
            let is_unnamed = self.current().iter().any(|it| it.watched.is_none());
            let kinds = findings.objects.iter().map(|(id, (api_version, _))| format!("{api_version}/{}", id.kind));
            self.learnt_kinds = is_unnamed.then(|| kinds.collect());
        }
        if findings.problems.is_empty() {
            (self.is_looked_at, self.failures) = (false, 0);
            self.not_before = findings.repaired.is_empty().then(|| now + REST - DEBOUNCE);
        } else {
            self.look_again(suspicion, true, now);
        }
        new
    }

    pub fn keeps_failing(&self) -> bool {
        self.failures >= 3
    }
}

impl Member {
    fn stand_in(&self, id: &Id) -> Object {
        let metadata = json!({"name": id.name, "namespace": id.namespace, "annotations": {marks::RECORD: self.record}});
        Object(json!({"apiVersion": self.api_version, "kind": id.kind, "metadata": metadata}))
    }
}

fn content(object: &Object) -> u64 {
    let mut hasher = DefaultHasher::new();
    let fields = entries(object).filter(|(key, _)| !matches!(key.as_str(), "status" | "metadata"));
    let is_noise = |key: &str| matches!(key, "resourceVersion" | "managedFields" | "generation");
    fields.chain(entries(&object["metadata"]).filter(|(key, _)| !is_noise(key))).for_each(|it| it.hash(&mut hasher));
    hasher.finish()
}

#[cfg(test)]
mod tests;
