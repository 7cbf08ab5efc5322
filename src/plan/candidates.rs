//! Which live objects a run considers for deletion: what the search found, what is named, and what history knows.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::delete::{Code, Ownership, Reason, ownership};
use super::removals::Loaded;
use super::{Basis, Candidate, Draft, Found, Purpose, Reading, Role};
use crate::api::Error;
use crate::history::{History, Revision, back_to_complete};
use crate::object::marks::{self, Occasion};
use crate::object::{Id, Object, Resource, data, group_of, hook};
use crate::problem::Problem;

/// What the selector of `clean` matches of one kind.
pub type Swept<'a> = (&'a Arc<Resource>, Result<Vec<Object>, Error>);

impl Draft {
    /// Whether the revision has other objects than the input.
    pub(super) fn has_other_members_than(&self, revision: &Revision) -> bool {
        !self.facts.purpose().is_release() || revision.summary.members.as_ref() != Some(self.facts.members_digest())
    }

    /// Where the search could not look, these revisions tell what the tag has.
    pub fn stand_ins_for_search<'a>(&self, found: &Found, history: Option<&'a History>) -> Vec<&'a Revision> {
        let revisions = history.filter(|_| !found.gaps.is_empty()).map_or(&[][..], |history| &history.revisions);
        back_to_complete(revisions).filter(|revision| self.has_other_members_than(revision)).collect()
    }

    /// The candidates that have to be read by name.
    pub fn names(&mut self, found: &Found, stand_ins: Vec<Loaded>) -> Vec<(Id, Basis)> {
        let mut named = self.facts.request.named();
        named.extend(self.dropped_from_helm().map(|id| (id.clone(), Basis::Previous)));
        let (request, mut missed) = (self.facts.request.clone(), BTreeSet::new());
        for (_, objects) in stand_ins {
            let objects = objects.map_err(|problem| self.warnings.push(problem)).unwrap_or_default();
            let home = Some(&request.input.default_namespace);
            let bound = home.filter(|_| request.purpose.deploy_options().only_default_namespace);
            // A hook may never have run.
            let may_go = |it: &&Object| match Role::of(it, false) {
                Role::Applied => marks::keep_mark(it, &[Occasion::Prune]).is_none() || !request.purpose.is_release(),
                role => role == Role::Hook && !request.purpose.is_release(),
            };
            let ids = objects.iter().filter(may_go).filter(|it| request.policy.filter.matches(it)).map(Object::id);
            let ids = ids.filter(|id| bound.is_none_or(|home| id.namespace.is_empty() || id.namespace == *home));
            missed.extend(ids.filter(|id| found.gap_at(id).is_some()));
        }
        if !missed.is_empty() {
            let wanted = request.input.objects.iter().filter(|_| request.purpose.is_release()).map(|it| &it.id);
            wanted.chain(named.iter().map(|(id, _)| id)).for_each(|id| _ = missed.remove(id));
            missed.retain(|id| self.facts.siblings().declaring(id).next().is_none());
        }
        self.warnings.extend(found.warning());
        named.into_iter().chain(missed.into_iter().map(|id| (id, Basis::Tag))).collect()
    }

    pub fn named_candidates(&mut self, named: Vec<(Id, Basis)>, mut reading: Reading) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for (id, basis) in named {
            let resource = self.facts.catalog.preferred(&id);
            let is_down = resource.is_none() && self.facts.catalog.dead.iter().any(|it| group_of(it) == id.group);
            let unread = Problem::new(format!("{id} cannot be read, so it is not deleted")).code(Code::Unread.name());
            if let Some(kind) = resource.filter(|_| reading.forbidden.contains(&id)) {
                self.failures.push(unread.hint(format!("grant get, list and delete on {}", kind.full_name())));
            } else if reading.failed.contains_key(&id) || is_down {
                self.failures.push(unread);
            } else if resource.is_none() && basis == Basis::Named {
                let what = format!("{id}: the server does not serve its kind in the group {:?}", id.group);
                self.warnings.push(Problem::new(what).code("kind-not-served"));
            }
            candidates.extend(resource.zip(reading.live.remove(&id)).map(|(it, live)| Candidate::new(it, live, basis)));
        }
        candidates
    }

    /// Takes in the candidates, and applies the first law. `swept` is what `clean` listed.
    pub fn take_candidates(&mut self, named: Vec<Candidate>, swept: Vec<Swept>, mut found: Found) {
        self.facts.take_rules();
        // An object that is both named and tagged is judged as named, which needs no proof from a record.
        let mut candidates = named;
        for (resource, listed) in swept {
            match listed {
                Ok(listed) => {
                    candidates.extend(listed.into_iter().map(|it| Candidate::new(resource, it, Basis::Selector)))
                }
                Err(error) => {
                    let failure = error.during(format!("cannot list {}", resource.full_name()));
                    self.failures.push(failure.code(Code::Unread.name()));
                }
            }
        }
        let tagged = std::mem::take(&mut found.objects).into_iter();
        candidates.extend(tagged.map(|(resource, it)| Candidate::new(&resource, slim(it), Basis::Tag)));
        let is_tagged = |it: &&Candidate| marks::tag(&it.object).is_some_and(|it| self.facts.rules.tags.contains(it));
        let tagged = || candidates.iter().filter(is_tagged);
        let leftovers = tagged().filter(|it| hook::runs_to_an_end(&it.id) && hook::is_hook(&it.object));
        self.hook_leftovers = leftovers.map(|it| it.id.clone()).collect();
        let left_out = tagged().filter(|it| !self.facts.policy().filter.matches(&it.object));
        let left_out = left_out.filter(|it| it.object.controller().is_none()).map(|it| it.id.clone()).collect();
        self.admit(candidates, &found);
        self.count_owned(left_out);
    }

    /// Adds those of `candidates` that are this run's to delete to what is going, or spares them.
    pub(super) fn admit(&mut self, candidates: Vec<Candidate>, found: &Found) {
        let known = self.going.iter().chain(self.fates.spared.iter().map(|it| &it.candidate));
        let mut seen: HashSet<Id> = known.map(|it| it.id.clone()).collect();
        for candidate in candidates {
            let Candidate { id, object, basis, .. } = &candidate;
            if seen.contains(id) || !self.facts.policy().filter.matches(object) {
                continue;
            }
            // An update prunes only what it can search for.
            let gap = found.gap_at(id).filter(|_| *basis == Basis::Tag && self.facts.purpose().is_release());
            let reason = match ownership(object, *basis, &self.facts.rules) {
                // Each Service's endpoints copy its labels. They end here, so that most runs never make the graph.
                Ownership::NotOurs => continue,
                _ if self.wanted().has(id, object) => continue,
                Ownership::Unproven(reason) => Some(reason),
                Ownership::Ours if object.is_terminating() => None,
                Ownership::Ours => self.facts.objection(&candidate).or_else(|| gap.map(|gap| gap.reason(id))),
            };
            seen.insert(id.clone());
            match reason {
                Some(reason) => self.fates.spare(candidate, reason),
                None => {
                    self.fates.doom([&candidate]);
                    self.going.push(candidate);
                }
            }
        }
    }

    /// `left_out` are the tag's objects that a filter hides.
    fn count_owned(&mut self, left_out: Vec<Id>) {
        let tags = &self.facts.rules.tags;
        let by_name = matches!(self.facts.purpose(), Purpose::Deploy { previous, .. } if !previous.is_empty())
            || self.facts.takes_over_from_helm();
        let live = || self.applies().filter_map(|apply| Some((&apply.desired.id, apply.live.as_ref()?)));
        let ours = live().filter(|(_, live)| by_name || live.tag().is_some_and(|tag| tags.contains(tag)));
        let others = self.deletions().chain(self.fates.spared.iter().map(|it| &it.candidate));
        // What a `delete` has left is no sign of an earlier release.
        let (mut leftovers, mut earlier) = (0, HashSet::from_iter(left_out));
        let ours = ours.map(|(id, live)| (id, live.is_left_behind()));
        for (id, is_left) in ours.chain(others.map(|it| (&it.id, it.object.annotation(marks::LEFT_BY).is_some()))) {
            leftovers += usize::from(is_left);
            earlier.extend((!is_left).then(|| id.clone()));
        }
        self.owned = live().count() + self.going.len() + self.fates.spared.len();
        // Nor are the Namespaces that a run creates before it takes a lock.
        if earlier.iter().all(|id| id.is_namespace() && self.is_applied(id)) {
            self.owned = self.owned.saturating_sub(leftovers + earlier.drain().count());
        }
        self.earlier = earlier;
    }

    fn is_applied(&self, id: &Id) -> bool {
        self.facts.wanted.contains_key(id)
    }
}

/// A kind that the search could not list everywhere.
#[derive(Clone)]
pub struct Gap {
    pub group: String,
    /// `None` for all kinds of an API that is not answering.
    pub kind: Option<Arc<Resource>>,
    /// Where it could be listed.
    pub searched: Vec<String>,
    pub error: Option<Error>,
}

impl Gap {
    pub fn covers(&self, id: &Id) -> bool {
        self.group == id.group
            && self.kind.as_ref().is_none_or(|it| it.kind == id.kind)
            && !self.searched.contains(&id.namespace)
    }

    fn reason(&self, id: &Id) -> Reason {
        let kind = self.kind.as_ref().map_or_else(|| id.kind.clone(), |kind| kind.full_name());
        let what = format!("cannot list {kind}, so the run cannot prune them");
        let failure = match &self.error {
            Some(error) if !error.is_forbidden() => error.during(what),
            _ => Problem::new(what).hint(format!("grant list on {kind}")),
        };
        Reason::unread(format!("this run cannot list {kind}"), failure)
    }
}

fn slim(object: Object) -> Object {
    if data::is_data_kind(object.group(), object.kind()) { object } else { object.into_metadata() }
}
