//! Which entries of an ImageStream's history stay. No I/O.

use serde_json::Value;

use super::Policy;
use super::facts::{Facts, origin, repository};
use crate::object::{Object, items, text};
use crate::registry::images::verdict::date;
use crate::registry::images::{Kind, Reason, Verdict};

pub struct Trim {
    /// Without the entries that are pruned.
    pub stream: Object,
    pub verdicts: Vec<Verdict>,
}

impl Trim {
    pub fn dropped(&self) -> impl Iterator<Item = &Verdict> {
        self.verdicts.iter().filter(|verdict| verdict.reason.prunes())
    }

    /// For the stream as it now is. An entry that has gone meanwhile counts as deleted: the answer to our own write
    /// may have been lost.
    pub fn again(&self, live: &Object, facts: &Facts, policy: &Policy) -> Self {
        let mut fresh = trim(live, facts, policy, Some(&self.verdicts));
        let gone = self.dropped().filter(|old| !fresh.verdicts.iter().any(|new| is_same_entry(old, new)));
        let gone: Vec<_> = gone.map(|old| Verdict { is_deleted: true, ..old.clone() }).collect();
        fresh.verdicts.extend(gone);
        fresh
    }
}

fn is_same_entry(one: &Verdict, other: &Verdict) -> bool {
    (&one.tags, &one.digest, one.created) == (&other.tags, &other.digest, other.created)
}

/// Given `earlier` verdicts, only what they prune too is pruned: `facts` know nothing of what was pushed since.
pub fn trim(stream: &Object, facts: &Facts, policy: &Policy, earlier: Option<&[Verdict]>) -> Trim {
    let (mut tags, mut verdicts) = (Vec::new(), Vec::new());
    for history in items(&stream["status"]["tags"]) {
        let (tag, entries) = (text(&history["tag"]), items(&history["items"]));
        let mut kept = Vec::new();
        for (place, entry) in entries.iter().enumerate() {
            let digest = facts.digest(entry);
            let mut verdict = Verdict {
                kind: Kind::TagRevision,
                repository: repository(stream),
                tags: vec![tag.to_owned()],
                digest: digest.to_owned(),
                created: date(&entry["created"]),
                size: facts.size(digest),
                reason: judge(stream, tag, place, entry, facts, policy),
                is_deleted: false,
            };
            let agrees = |it: &Verdict| it.reason.prunes() && is_same_entry(it, &verdict);
            if verdict.reason.prunes() && earlier.is_some_and(|earlier| !earlier.iter().any(agrees)) {
                verdict.reason = Reason::Changed;
            }
            kept.extend((!verdict.reason.prunes()).then(|| entry.clone()));
            verdicts.push(verdict);
        }
        // A tag that never had entries holds the conditions of a failed import.
        if entries.is_empty() {
            tags.push(history.clone());
        } else if !kept.is_empty() {
            let mut history = Object(history.clone());
            history.set(&["items"], kept);
            tags.push(history.0);
        }
    }
    let mut stream = stream.clone();
    stream.set(&["status", "tags"], tags);
    Trim { stream, verdicts }
}

/// `place` counts from the newest entry, which is the one that the tag means.
fn judge(stream: &Object, tag: &str, place: usize, entry: &Value, facts: &Facts, policy: &Policy) -> Reason {
    let (repository, digest, usage) = (repository(stream), facts.digest(entry), &facts.usage);
    if let Some(reason) = usage.of_tag(&repository, tag).filter(|_| place == 0) {
        return reason.clone();
    }
    let for_age = policy.rules.protects(date(&entry["created"]));
    if !facts.images.contains_key(digest) {
        return for_age.unwrap_or(Reason::ImageGone);
    }
    // Pods pull an imported image from where it came from, unless the stream says otherwise.
    let paths: Vec<String> = origin(entry).into_iter().chain([repository]).collect();
    let user_of = |digest| paths.iter().find_map(|path| usage.of_digest(path, digest));
    if let Some(reason) = facts.with_children([digest]).into_iter().find_map(user_of) {
        return reason.clone();
    }
    if policy.by_size {
        let is_over =
            facts.size(digest).zip(facts.size_limits.get(stream.namespace())).is_some_and(|(size, max)| size > *max);
        return if is_over { Reason::OverSizeLimit } else { Reason::WithinSizeLimit };
    }
    for_age.unwrap_or(if place < policy.rules.keep_revisions { Reason::Newest } else { Reason::Unused })
}
