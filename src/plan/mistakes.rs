//! Refuses an update that looks like a mistake: a dead pipe, a wrong `-n`, the wrong files.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::delete::Code;
use super::removals::Loaded;
use super::{Basis, Candidate, Draft, Purpose, Role};
use crate::history::{History, Revision};
use crate::object::{Id, Object, data};
use crate::problem::{Problem, some_of};

/// From this many dropped objects on, a much smaller input is suspect even if none of them is data.
const MANY: usize = 5;

/// What gives a mistake away, and what to check.
struct Sign(String, &'static str);

/// An object that the last release had, and that the input lacks. It counts whether or not this run can delete it.
struct Dropped<'a> {
    id: &'a Id,
    has_data: bool,
}

impl Draft {
    /// The candidates that have left the input, each with whether it goes on in another's care.
    fn departures(&self) -> impl Iterator<Item = (&Candidate, Option<Code>)> {
        let spared = self.fates.spared.iter().map(|it| (&it.candidate, Some(it.reason.code)));
        let all = self.deletions().map(|candidate| (candidate, None)).chain(spared);
        all.filter(|(candidate, _)| matches!(candidate.basis, Basis::Tag | Basis::Previous))
    }

    /// `None` if the update cannot be a mistake. Otherwise the last complete revision, if the tag has one.
    pub fn release_to_count_against<'a>(&self, history: Option<&'a History>) -> Option<Option<&'a Revision>> {
        let Purpose::Deploy { options, .. } = self.facts.purpose() else { return None };
        self.departures().next().filter(|_| !options.allow_data_loss && !self.facts.is_approved())?;
        let last = history.and_then(|history| history.revisions.iter().rfind(|it| it.is_complete()));
        last.is_none_or(|last| self.has_other_members_than(last)).then_some(last)
    }

    /// Without a `last` release to count against, what the tag owns stands in for it.
    pub fn refuse_likely_mistake(&mut self, last: Option<Loaded>) {
        let lacking = &self.facts.request.usage.lacking;
        let gone = last.as_ref().map(|(it, _)| lacking.shared_with(&it.summary.ingredients)).unwrap_or_default();
        let stored = last.and_then(|(_, objects)| objects.ok()).map(|it| it.iter().map(Object::id).collect());
        let mut before: HashSet<Id> = stored.unwrap_or_else(|| self.earlier.clone());
        before.retain(|id| self.facts.wanted.contains_key(id) || self.facts.siblings().declaring(id).next().is_none());
        let mut dropped = Vec::new();
        for (Candidate { id, object, .. }, code) in self.departures() {
            if matches!(code, Some(Code::Disowned | Code::OtherTag | Code::Unproven | Code::Controlled)) {
                before.remove(id);
            } else if before.contains(id) {
                let takes_data = self.side_effects.get(id).is_some_and(|effects| !effects.data.is_empty());
                let has_data = takes_data || data::is_data(object) || code == Some(Code::NeedsConsent);
                dropped.push(Dropped { id, has_data });
            }
        }
        dropped.sort_by_key(|it| (!it.has_data, !it.id.is_secret(), it.id));
        let signs = [
            self.empty_path(&dropped, &gone.optional_paths),
            self.wrong_namespace(&dropped, &before),
            self.shrunk(&dropped, &before),
        ];
        let signs = Vec::from_iter(signs.into_iter().flatten());
        let Some(Sign(_, check)) = signs.first() else { return };
        let what = format!("this update looks like a mistake, and drops {}", some_of(dropped.iter().map(|it| it.id)));
        let problem = Problem::new(what).hint(format!("check {check}. If the update is right, pass --allow-data-loss"));
        let problem = signs.iter().fold(problem.code("likely-mistake"), |problem, Sign(what, _)| problem.detail(what));
        self.refusals.push(problem);
    }

    /// A manifest that names its namespace would carry an instance into the environment that it extends.
    pub fn refuse_other_homes(&mut self) {
        for (namespace, environment) in &self.facts.request.policy.other_homes {
            let strays = some_of(self.changes().map(|it| &it.desired.id).filter(|id| id.namespace == *namespace));
            if !strays.is_empty() {
                let what = format!("this instance would write {strays}, in a namespace of environment {environment}");
                let hint = "take the namespace out of those manifests, or make it a variable";
                self.refusals.push(Problem::new(what).code("shared-namespace").hint(hint));
            }
        }
    }

    /// `gone` are the optional paths that the last release read, and that no longer exist.
    fn empty_path(&self, dropped: &[Dropped], gone: &BTreeSet<String>) -> Option<Sign> {
        let paths = Some(some_of(self.facts.request.empty_paths.iter().chain(gone))).filter(|it| !it.is_empty())?;
        let sign = Sign(format!("{paths} gave no objects"), "that path, or the command that writes it");
        dropped.iter().any(|it| it.has_data || it.id.is_secret()).then_some(sign)
    }

    fn wrong_namespace(&self, dropped: &[Dropped], before: &HashSet<Id>) -> Option<Sign> {
        let (wanted, name) = (&self.facts.wanted, |id: &Id| Id { namespace: String::new(), ..id.clone() });
        let inhabited: BTreeSet<&String> = wanted.keys().map(|id| &id.namespace).collect();
        let arriving: HashMap<Id, &String> =
            wanted.keys().filter(|id| !before.contains(id)).map(|id| (name(id), &id.namespace)).collect();
        let deserted = dropped.iter().filter(|it| !it.id.namespace.is_empty() && !inhabited.contains(&it.id.namespace));
        let (id, to) = deserted.filter_map(|it| Some((it.id, arriving.get(&name(it.id))?))).min()?;
        let policy = self.facts.policy();
        let check = if policy.membership.is_some() { policy.aim() } else { "-n, the context and the files" };
        let what =
            format!("it has {} {} in the namespace {to} now, and leaves nothing in {}", id.kind, id.name, id.namespace);
        Some(Sign(what, check))
    }

    fn shrunk(&self, dropped: &[Dropped], before: &HashSet<Id>) -> Option<Sign> {
        let (objects, had) = (&self.facts.request.input.objects, before.len());
        // `--allow-empty` has said that nothing is to be left.
        let is_meant =
            self.facts.purpose().deploy_options().allow_empty && objects.iter().all(|it| it.role == Role::Never);
        let drops_much = (dropped.len() >= MANY && !is_meant) || dropped.iter().any(|it| it.has_data);
        let what = format!("the last release had {had} objects, and the input has {}", objects.len());
        (objects.len() * 2 < had && drops_much).then_some(Sign(what, "the paths, the context and the tag"))
    }
}
