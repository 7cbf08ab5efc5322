//! `disown`: which objects leave their tag, and what is written to each.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Draft, Reading, change};
use crate::history::Revision;
use crate::object::record::{self, Record};
use crate::object::{Id, Object, Resource, Target, hook, marks};
use crate::problem::{Failure, Problem, Result, some_of, suggestion};

/// All that one `disown` does.
pub struct Disowning {
    /// The live objects that lose the tag.
    pub objects: Vec<(Arc<Resource>, Object)>,
    /// What an earlier `disown` has let go already. That run may have stopped before it came to the history.
    pub earlier: Vec<Object>,
    /// By a revision's number, the objects that no longer count as part of it.
    pub revisions: Vec<(u64, Vec<Id>)>,
}

/// A revision, with those of its objects that a target names.
pub type Mentions<'a> = (&'a Revision, Vec<Id>);

/// `mentioned` has the live objects of `mentions`.
pub fn plan(
    tag: &str,
    targets: &[Target],
    owned: Vec<(Arc<Resource>, Object)>,
    mentions: &[Mentions],
    mentioned: Reading,
) -> Result<Disowning> {
    let spell = |object: &Object| format!("{}/{}", object.kind(), object.name());
    let names: Vec<String> = owned.iter().map(|(_, object)| spell(object)).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let is_named = |object: &Object| targets.iter().any(|target| target.matches(object));
    let mut objects: Vec<_> = owned.into_iter().filter(|(_, object)| is_named(object)).collect();
    objects.sort_by_key(|(_, object)| object.id());
    let mut earlier: Vec<Object> = mentioned.live.into_values().filter(|live| is_disowned(live, tag)).collect();
    earlier.sort_by_key(Object::id);

    let leaving = || objects.iter().map(|(_, object)| object);
    let mut refusals: Vec<Problem> = leaving().filter_map(refusal).collect();
    for target in targets.iter().filter(|target| !leaving().chain(&earlier).any(|it| target.matches(it))) {
        let problem = Problem::new(format!("tag {tag:?} owns nothing that matches {target}"));
        refusals.push(if names.is_empty() { problem } else { problem.hint(suggestion(&target.to_string(), &names)) });
    }
    Failure::check(refusals)?;

    let ids: BTreeSet<Id> = leaving().chain(&earlier).map(Object::id).collect();
    let note = |(revision, mentioned): &Mentions| {
        let mut all = BTreeSet::from_iter(revision.disowned());
        let before = all.len();
        all.extend(mentioned.iter().filter(|id| ids.contains(id)).cloned());
        (all.len() > before).then(|| (revision.number, all.into_iter().collect()))
    };
    Ok(Disowning { revisions: mentions.iter().filter_map(note).collect(), objects, earlier })
}

fn refusal(live: &Object) -> Option<Problem> {
    let why = match () {
        () if live.is_terminating() => "it is being deleted, which cannot be undone",
        () if hook::is_hook(live) => "it is a hook, so its delete policy decides when it goes",
        () => return None,
    };
    Some(Problem::new(format!("{} cannot be disowned: {why}", live.id())))
}

impl Disowning {
    pub fn has_writes(&self) -> bool {
        !self.objects.is_empty() || !self.revisions.is_empty()
    }
}

/// `live` without the tag, and with the annotation that keeps the tag's runs from deleting it.
pub fn without_tag(live: &Object, tag: &str) -> Object {
    let mut body = live.clone();
    change::remove_tag(&mut body);
    // The record stays, as the merge base of whoever adopts the object. A tag in it would still prove ownership.
    if let Record::Own(mut recorded) = Record::of(live) {
        change::remove_tag(&mut recorded);
        body.set_annotation(marks::RECORD, record::encode(&recorded));
    }
    let tags: BTreeSet<&str> = marks::list(live, marks::DISOWNED_BY).chain([tag]).collect();
    body.set_annotation(marks::DISOWNED_BY, Vec::from_iter(tags).join(","));
    body
}

/// Whether `tag` has let the object go, and has not adopted it since.
pub fn is_disowned(live: &Object, tag: &str) -> bool {
    marks::list(live, marks::DISOWNED_BY).any(|it| it == tag) && marks::tag(live) != Some(tag)
}

impl Draft {
    /// An object that is still in the input is adopted like any other, which undoes its `disown`.
    pub fn warn_of_undone_disowning(&mut self) {
        let Some(tag) = self.facts.policy().tag.as_deref() else { return };
        let tagged = self.applies().filter(|apply| marks::tag(&apply.change.body) == Some(tag));
        let ids = some_of(tagged.filter_map(|it| it.live.as_ref()).filter(|it| is_disowned(it, tag)).map(Object::id));
        if !ids.is_empty() {
            let what = format!("tag {tag:?} has disowned {ids}, and adopts again what the input still has");
            self.warnings.push(Problem::new(what).hint("take an object out of the input, and then disown it"));
        }
    }
}
