//! `disown`: which objects leave their tag, and what is written to each.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::{Draft, Reading, change};
use crate::history::Revision;
use crate::object::marks::is_disowned;
use crate::object::record::{self, Record};
use crate::object::{Catalog, Id, Object, Resource, Target, group_of, hook, marks, text};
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

/// For each object, those whose deletion would make Kubernetes delete it too.
pub type Lineage = HashMap<Id, Vec<Id>>;

/// The owners of `object`, the implied one included.
pub fn parents(object: &Object, catalog: &Catalog) -> Vec<Id> {
    let owners = object.owners().iter().map(|owner| {
        let id = Id::new(group_of(text(&owner["apiVersion"])), text(&owner["kind"]), "", text(&owner["name"]));
        let is_namespaced = catalog.preferred(&id).is_some_and(|resource| resource.namespaced);
        if is_namespaced { Id { namespace: object.namespace().to_owned(), ..id } } else { id }
    });
    owners.chain(object.implied_owner()).collect()
}

/// `mentioned` has the live objects of `mentions`. `lineage` leads up from the objects that the targets name.
pub fn plan(
    tag: &str,
    targets: &[Target],
    owned: Vec<(Arc<Resource>, Object)>,
    mentions: &[Mentions],
    mentioned: Reading,
    lineage: &Lineage,
) -> Result<Disowning> {
    let spell = |object: &Object| format!("{}/{}", object.kind(), object.name());
    let names: Vec<String> = owned.iter().map(|(_, object)| spell(object)).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let is_named = |object: &Object| targets.iter().any(|target| target.matches(object));
    let (mut objects, staying): (Vec<_>, Vec<_>) = owned.into_iter().partition(|(_, object)| is_named(object));
    let staying: BTreeSet<Id> = staying.iter().map(|(_, object)| object.id()).collect();
    objects.sort_by_key(|(_, object)| object.id());
    let mut earlier: Vec<Object> = mentioned.live.into_values().filter(|live| is_disowned(live, tag)).collect();
    earlier.sort_by_key(Object::id);

    let leaving = || objects.iter().map(|(_, object)| object);
    let mut refusals: Vec<Problem> =
        leaving().filter_map(|it| refusal(it).or_else(|| bond(&it.id(), lineage, &staying))).collect();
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

/// A deletion is sure to see an owner's dependents only among PVCs and the tag's objects, since other kinds may be
/// forbidden. So one of `staying` could take a disowned object along, unless every link between them is of those sorts.
fn bond(id: &Id, lineage: &Lineage, staying: &BTreeSet<Id>) -> Option<Problem> {
    let (mut ancestors, mut open) = (BTreeSet::new(), vec![id]);
    while let Some(child) = open.pop() {
        open.extend(lineage.get(child).into_iter().flatten().filter(|parent| ancestors.insert(*parent)));
    }
    let is_seen = id.is_claim() && ancestors.iter().all(|it| it.is_claim() || staying.contains(it));
    let holder = ancestors.into_iter().find(|it| staying.contains(it)).filter(|_| !is_seen)?;
    let what = format!("{id} cannot be disowned alone: Kubernetes would delete it with {holder}, which the tag keeps");
    let is_implicit = matches!((&*holder.kind, &*id.kind), ("Service", "Endpoints") | ("ServiceAccount", "Secret"));
    let otherwise = if is_implicit { "" } else { ", or remove the owner reference" };
    Some(Problem::new(what).hint(format!("add -t {}/{} to disown both{otherwise}", holder.kind, holder.name)))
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

impl Draft {
    /// An object that is still in the input is adopted like any other, which undoes its `disown`.
    pub fn warn_of_undone_disowning(&mut self) {
        let Some(tag) = self.facts.policy().tag.as_deref() else { return };
        let tagged = self.applies().filter(|apply| apply.change.body.tag() == Some(tag));
        let ids = some_of(
            tagged
                .filter_map(|it| it.live.as_ref().filter(|live| is_disowned(&live.open(), tag)).map(|live| live.id())),
        );
        if !ids.is_empty() {
            let what = format!("tag {tag:?} has disowned {ids}, and adopts again what the input still has");
            self.warnings.push(
                Problem::new(what)
                    .hint("to let it go, disown it again, and take it out of the input before the next update"),
            );
        }
    }
}
