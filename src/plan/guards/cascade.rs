//! Namespaces and CRDs, which take everything that they hold with them.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{Fates, Ownership, Reason, Surroundings, marked, ownership};
use crate::object::record::carried_tag;
use crate::object::{Catalog, Id, Object, group_of, marks, text};
use crate::plan::{Basis, Candidate, Facts};
use crate::problem::some_of;

#[derive(Default)]
pub struct Contents {
    /// Metadata only.
    pub objects: Vec<Object>,
    /// The kinds that could not be listed.
    pub unlisted: Vec<String>,
}

/// Why an object holds its container back, the weightiest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Hold {
    /// Spared without being asked for, another tag's, or outside this run.
    Firm,
    /// The only hold that `--allow-cascade` waives.
    Foreign,
    Asked,
}

pub struct Guard<'a> {
    fates: &'a Fates,
    facts: &'a Facts,
    around: &'a Surroundings,
    spared: HashMap<&'a Id, &'a Reason>,
    /// UIDs of what Kubernetes will delete anyway, since its owners are going or gone.
    dependents: HashSet<&'a str>,
}

impl<'a> Guard<'a> {
    pub fn new(fates: &'a Fates, facts: &'a Facts, around: &'a Surroundings) -> Self {
        let spared = fates.spared.iter().map(|it| (&it.candidate.id, &it.reason)).collect();
        let follows = |it: &&Object| it.implied_owner().is_some_and(|owner| fates.going_ids.contains(&owner));
        let dependents = around.dependents.iter().filter(follows).map(Object::uid).collect();
        let mut guard = Self { fates, facts, around, spared, dependents };
        let all = || around.contents.values().flat_map(|contents| &contents.objects);
        let present: HashSet<&str> = all().filter(|it| !it.is_terminating()).map(Object::uid).collect();
        let mut open: Vec<&Object> = all().filter(|object| !object.owners().is_empty()).collect();
        loop {
            let is_lost = |object: &Object, owner: &Value| {
                let uid = text(&owner["uid"]);
                let is_gone = !present.contains(uid) && guard.would_have_seen(object.namespace(), owner);
                fates.is_going(uid) || guard.dependents.contains(uid) || is_gone
            };
            let lost: Vec<_> = open.extract_if(.., |it| it.owners().iter().all(|owner| is_lost(it, owner))).collect();
            if lost.is_empty() {
                return guard;
            }
            guard.dependents.extend(lost.into_iter().map(Object::uid));
        }
    }

    fn would_have_seen(&self, namespace: &str, owner: &Value) -> bool {
        let versions = self.facts.catalog.versions(group_of(text(&owner["apiVersion"])), text(&owner["kind"]));
        versions.first().is_some_and(|resource| resource.namespaced && resource.collectable)
            && self.around.contents.get(&Id::of_namespace(namespace)).is_some_and(|it| it.unlisted.is_empty())
    }

    pub fn check(&self, candidate: &Candidate) -> Option<Reason> {
        if !candidate.id.is_namespace() && !candidate.id.is_crd() {
            return None;
        }
        if let Some(wanted) =
            self.facts.rules.wanted.keys().filter(|id| is_inside(id, &candidate.id, &self.facts.catalog)).min()
        {
            return Some(Reason::unasked(format!("holds {wanted}, which is in the input")));
        }
        let Some(contents) = self.around.contents.get(&candidate.id) else {
            return Some(Reason::unasked("what it holds is unknown"));
        };
        let mut holds: Vec<_> = contents.objects.iter().filter_map(|it| Some((self.hold(it, contents)?, it))).collect();
        // The pods of a workload that stays add nothing to the story.
        let holders: HashSet<&str> = holds.iter().map(|(_, object)| object.uid()).collect();
        let is_root = |object: &Object| !object.owner_uids().any(|uid| holders.contains(uid));
        holds.retain(|((hold, _), _)| *hold != Hold::Foreign || !self.facts.policy().allow_cascade);
        holds.sort_by_key(|((hold, _), object)| (!is_root(object), *hold, object.id()));
        let Some(((hold, why), first)) = holds.first() else {
            let unlisted = Some(&contents.unlisted).filter(|unlisted| !unlisted.is_empty())?;
            return Some(Reason::unasked(format!("what it holds cannot be listed: {}", some_of(unlisted))));
        };
        let others = holds[1..].iter().filter(|(_, object)| is_root(object)).map(|(_, object)| object.id());
        let others =
            Some(some_of(others)).filter(|it| !it.is_empty()).map(|it| format!(", and {it}")).unwrap_or_default();
        let way_out = if *hold == Hold::Foreign { "; --allow-cascade deletes what is foreign" } else { "" };
        Some(Reason {
            text: format!("holds {}, which {why}{others}{way_out}", first.id()),
            asked: *hold == Hold::Asked,
        })
    }

    fn hold(&self, object: &Object, contents: &Contents) -> Option<(Hold, String)> {
        let (id, rules) = (object.id(), &self.facts.rules);
        if object.is_terminating() || self.dependents.contains(object.uid()) {
            return None;
        }
        if let Some(reason) = self.spared.get(&id) {
            return Some((if reason.asked { Hold::Asked } else { Hold::Firm }, "stays".to_owned()));
        }
        let is_going = self.fates.is_going(object.uid());
        if marked::mark(object, if is_going { Basis::Named } else { Basis::Tag }, self.facts).is_some() {
            return Some((Hold::Asked, "is marked to be kept".to_owned()));
        }
        if is_going || self.is_ambient(&id, object, contents) {
            return None;
        }
        if marked::not_restorable(object, self.facts).is_some() {
            return Some((Hold::Asked, "the backup will not bring back".to_owned()));
        }
        if ownership(object, Basis::Tag, rules) == Ownership::Ours {
            return Some((Hold::Firm, "this run leaves out".to_owned()));
        }
        let tag = carried_tag(object).filter(|_| object.controller().is_none());
        let tag = tag.or_else(|| object.label(marks::RELEASE_OF).map(str::to_owned));
        Some(match (tag.filter(|tag| !rules.tags.contains(tag)), &self.facts.policy().tag) {
            (Some(other), _) => (Hold::Firm, format!("belongs to tag {other:?}")),
            (None, Some(ours)) => (Hold::Foreign, format!("tag {ours:?} does not own")),
            (None, None) => (Hold::Foreign, "this run does not delete".to_owned()),
        })
    }

    /// What Kubernetes puts in every namespace or cleans up by itself, and the tag's own history.
    fn is_ambient(&self, id: &Id, object: &Object, contents: &Contents) -> bool {
        if carried_tag(object).is_some_and(|tag| !self.facts.rules.tags.contains(&tag)) {
            return false;
        }
        match (id.group.as_str(), id.kind.as_str()) {
            ("", "Event") | ("coordination.k8s.io", "Lease") => true,
            ("", "ServiceAccount") => id.name == "default",
            ("", "ConfigMap") => matches!(id.name.as_str(), "kube-root-ca.crt" | "openshift-service-ca.crt"),
            ("", "Secret") => {
                let account = object.annotation("kubernetes.io/service-account.name");
                (account == Some("default") && id.name.starts_with("default-"))
                    || object.label(marks::RELEASE_OF).is_some_and(|tag| {
                        self.facts.rules.tags.contains(tag) || self.facts.rules.superseded.get(tag) == Some(&true)
                    })
            }
            // Endpoints follow their Service without an owner reference, so they are judged through it.
            ("", "Endpoints") => {
                let service = Id { kind: "Service".to_owned(), ..id.clone() };
                let is_service = |other: &Object| other.is("", "Service") && other.name() == id.name;
                self.fates.going_ids.contains(&service) || contents.objects.iter().any(is_service)
            }
            ("discovery.k8s.io", "EndpointSlice") => object.controller().is_some_and(|it| it["kind"] == "Endpoints"),
            _ => false,
        }
    }
}

/// Whether `container` is the object's Namespace or CRD.
pub fn is_inside(id: &Id, container: &Id, catalog: &Catalog) -> bool {
    match container.is_namespace() {
        true => id.namespace == container.name,
        false => container.is_crd() && catalog.preferred(id).is_some_and(|it| it.full_name() == container.name),
    }
}
