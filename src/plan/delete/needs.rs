//! The reads that the answer for one candidate depends on, and the fifth law.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::candidate::Basis;
use super::graph::{Graph, Presence};
use super::reason::Reason;
use super::sight::Read;
use crate::api::Error;
use crate::object::{Id, Resource, kinds, pod};
use crate::problem::{Problem, some_of};

#[derive(Clone, Copy, PartialEq)]
pub enum Look {
    /// Through every kind, which is done once for a candidate.
    First,
    /// Just before its deletion, at what can have changed in a way that matters: claims, pods, workloads and contents.
    Again,
    /// The same after a wait, in which another tag may well have released.
    AfterWaiting,
}

/// Something that has to be known. Many candidates share each.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Question {
    /// What a candidate may own in this namespace, or anywhere if that is empty. For a custom resource, the answer has
    /// to be complete, since its operator may make objects of any kind.
    Dependents {
        namespace: String,
        of_custom: bool,
    },
    Users(String),
    Contents(Id),
    Tokens(String),
    Object(Id),
    OtherTags(String),
}

/// The ways in which a read may fail without sparing anything.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Excuse {
    None,
    Forbidden,
    /// What backs a custom kind can be down for good, and must not hold up every deletion in the cluster.
    ForbiddenOrDown,
}

impl Graph<'_> {
    /// `lost` is the candidate and all that may go with it.
    pub(super) fn questions(&self, lost: &[usize], basis: Basis, look: Look) -> HashSet<Question> {
        let root = &self.nodes[lost[0]].id;
        let of_custom = !kinds::is_built_in(&root.group) || root.is_crd();
        let mut questions = HashSet::from([Question::Dependents { namespace: root.namespace.clone(), of_custom }]);
        for &at in lost.iter().filter(|&&at| self.nodes[at].is_live()) {
            let (node, namespace) = (self.nodes[at], || self.nodes[at].id.namespace.clone());
            let is_missed = at != lost[0] || basis != Basis::Replacement;
            questions.extend((is_missed && pod::can_be_named(&node.id)).then(|| Question::Users(namespace())));
            questions.extend(node.is_container().then(|| Question::Contents(node.id.clone())));
            questions.extend(node.id.is("", "ServiceAccount").then(|| Question::Tokens(namespace())));
            let may_be_shared = if at == lost[0] { basis.is_for_good() } else { node.may_be_declared() };
            questions.extend((may_be_shared && look != Look::Again).then(|| Question::OtherTags(namespace())));
            // Only its spec tells which data a workload leaves behind.
            let is_unknown = kinds::is_workload(&node.id) && !node.has_spec && look == Look::First;
            questions.extend(is_unknown.then(|| Question::Object(node.id.clone())));
            let volume = node.uses.iter().filter(|_| node.id.is_claim()).cloned();
            // Whether a dependent or a user stays hangs on its owners.
            let relatives = self.owned(at).iter().copied().chain(self.contents(at)).chain(self.users(at));
            let owners = relatives.flat_map(|it| self.unlisted_owners(it));
            questions.extend(volume.chain(owners).map(Question::Object));
        }
        questions
    }

    /// The owners of an object, at any depth, that no list has shown.
    fn unlisted_owners(&self, at: usize) -> Vec<Id> {
        let owners = self.lineage(at).into_iter().flat_map(|it| &self.nodes[it].owners);
        owners.filter(|it| self.presence(it) == Presence::Unknown).filter_map(|it| self.address(it)).collect()
    }

    fn needs(&self, question: &Question, look: Look) -> Vec<(Read, Excuse)> {
        let list = |kind: &Arc<Resource>, namespace: &str, excuse| {
            (Read::List { namespace: namespace.to_owned(), kind: kind.clone() }, excuse)
        };
        // Events never hold a deletion back, and can be many.
        let kinds_in = |namespace: &str| {
            let is_cluster = namespace.is_empty();
            self.catalog.collectable().filter(move |it| (it.namespaced || is_cluster) && it.full_name() != "events")
        };
        let is = |kind: &Resource, test: fn(&Id) -> bool| test(&Id::new(kind.group(), &kind.kind, "", ""));
        match question {
            Question::Dependents { namespace, of_custom } => {
                let (claims, others): (Vec<_>, Vec<_>) = kinds_in(namespace).partition(|it| is(it, Id::is_claim));
                let excuse = if *of_custom { Excuse::Forbidden } else { Excuse::ForbiddenOrDown };
                let others = others.into_iter().filter(|_| look == Look::First).map(|it| list(it, namespace, excuse));
                // The walk up from each claim shows whose it is, even if a kind between the two may not be listed.
                let seen = self.within(namespace).into_iter().filter(|&it| self.nodes[it].id.is_claim());
                let owners = seen.filter(|&it| !self.nodes[it].is_terminating).flat_map(|it| self.unlisted_owners(it));
                let owners = owners.filter(|owner| namespace.is_empty() || !owner.namespace.is_empty()).map(|owner| {
                    let is_needed = *of_custom || kinds::is_workload(&owner);
                    (Read::Get(owner), if is_needed { Excuse::None } else { Excuse::ForbiddenOrDown })
                });
                claims.into_iter().map(|it| list(it, namespace, Excuse::None)).chain(others).chain(owners).collect()
            }
            Question::Users(namespace) => {
                let workloads = kinds_in(namespace).filter(|it| is(it, kinds::is_workload));
                // Hardly a role has that long outdated kind, and the pods of one that runs any are seen.
                let excuse =
                    |it: &Resource| if it.kind == "ReplicationController" { Excuse::Forbidden } else { Excuse::None };
                workloads.map(|it| list(it, namespace, excuse(it))).collect()
            }
            Question::Contents(id) if id.is_namespace() => {
                kinds_in(&id.name).map(|it| list(it, &id.name, Excuse::None)).collect()
            }
            Question::Contents(crd) => {
                vec![
                    self.defined_by(crd)
                        .map_or((Read::Get(crd.clone()), Excuse::None), |it| list(it, "", Excuse::None)),
                ]
            }
            Question::Tokens(namespace) => vec![(Read::Tokens(namespace.clone()), Excuse::Forbidden)],
            Question::Object(id) => vec![(Read::Get(id.clone()), Excuse::ForbiddenOrDown)],
            Question::OtherTags(namespace) => vec![(Read::OtherTags(namespace.clone()), Excuse::Forbidden)],
        }
    }

    fn defined_by(&self, crd: &Id) -> Option<&Arc<Resource>> {
        self.catalog.all().find(|kind| crd.name.ends_with(kind.group()) && kind.full_name() == crd.name)
    }

    pub(super) fn open_reads(&self, question: &Question, look: Look) -> impl Iterator<Item = Read> {
        self.needs(question, look).into_iter().map(|(read, _)| read).filter(|it| !self.sight.answers.contains_key(it))
    }

    /// The reads that have failed without an excuse.
    pub(super) fn gaps(&self, question: &Question, look: Look) -> Vec<(Read, Error)> {
        let gap = |(read, excuse): (Read, Excuse)| {
            let error = self.sight.answers.get(&read)?.as_ref().err()?;
            let is_custom = !kinds::is_built_in(self.kind_of(&read).split_once('.').map_or("", |(_, group)| group));
            let is_down = error.is_webhook_down() || matches!(error.code(), 0 | 429 | 503 | 504);
            let is_excused = (excuse >= Excuse::Forbidden && error.is_forbidden())
                || (excuse == Excuse::ForbiddenOrDown && is_custom && is_down)
                // Its CRD has been deleted since discovery.
                || (error.is_not_found() && !matches!(question, Question::Contents(id) if id.is_crd()));
            (!is_excused).then(|| (read, error.clone()))
        };
        self.needs(question, look).into_iter().filter_map(gap).collect()
    }

    /// As RBAC calls it.
    fn kind_of(&self, read: &Read) -> String {
        match read {
            Read::List { kind, .. } => kind.full_name(),
            Read::Get(id) => self.catalog.preferred(id).map_or_else(|| id.kind.clone(), |kind| kind.full_name()),
            Read::Tokens(_) | Read::OtherTags(_) => "secrets".to_owned(),
        }
    }

    /// The reason that `gaps` give, with each right that is missing.
    pub(super) fn unread(&self, gaps: &[&(Read, Error)]) -> Option<Reason> {
        let spell = |read: &Read| match read {
            Read::List { namespace, .. } | Read::Tokens(namespace) | Read::OtherTags(namespace) => {
                ("list", namespace.clone(), self.kind_of(read))
            }
            Read::Get(id) => ("get", id.namespace.clone(), self.kind_of(read)),
        };
        let describe = |gaps: &mut dyn Iterator<Item = &&(Read, Error)>, join: fn(Vec<&String>) -> String| {
            let reads = Vec::from_iter(BTreeSet::from_iter(gaps.map(|(read, _)| spell(read))));
            let part = |same: &[(&'static str, String, String)]| {
                let ((verb, namespace, _), kinds) = (&same[0], join(same.iter().map(|it| &it.2).collect()));
                (*verb, format!("{kinds} in {}", if namespace.is_empty() { "the whole cluster" } else { namespace }))
            };
            Vec::from_iter(reads.chunk_by(|a, b| (a.0, &a.1) == (b.0, &b.1)).map(part))
        };
        if gaps.is_empty() {
            return None;
        }
        let lacking = describe(&mut gaps.iter(), |kinds| some_of(kinds));
        let lacking = some_of(lacking.iter().map(|(verb, kinds)| format!("{verb} {kinds}")));
        let all = |kinds: Vec<&String>| Vec::from_iter(kinds.into_iter().cloned()).join(", ");
        let rights = describe(&mut gaps.iter().filter(|(_, error)| error.is_forbidden()), all);
        let rights = Vec::from_iter(rights.iter().map(|(verb, kinds)| format!("{verb} on {kinds}")));
        let failure = match gaps.iter().filter(|(_, error)| !error.is_forbidden()).min_by_key(|(read, _)| read) {
            Some((_, error)) => error.during(format!("cannot {lacking}")).hint("run this again once that works"),
            None => Problem::new(format!("this account may not {lacking}")),
        };
        let failure = if rights.is_empty() { failure } else { failure.hint(format!("grant {}", rights.join("; "))) };
        Some(Reason::unread(
            format!("what needs it or goes with it is not known, as this run cannot {lacking}"),
            failure,
        ))
    }

    /// Why the contents of a Namespace or CRD cannot be known, although no read has failed.
    pub(super) fn hidden_contents(&self, at: usize) -> Option<Reason> {
        let (node, dead) = (self.nodes[at], some_of(self.catalog.dead_stores()));
        let (why, hint) = if node.id.is_namespace() && !dead.is_empty() {
            (format!("{dead} is not answering"), "repair that API, or delete its APIService")
        } else if node.id.is_crd()
            && self.defined_by(&node.id).is_none()
            // One that never got that far has stored nothing.
            && node.object.open().condition("Established")["status"] == "True"
        {
            (format!("{} serves no version", node.id), "serve a version again, or delete the CRD with kubectl")
        } else {
            return None;
        };
        Some(Reason::unread(format!("what it holds is not known, as {why}"), Problem::new(why).hint(hint)))
    }
}
