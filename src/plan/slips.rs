//! Refuses an update that would destroy data and looks like a mistake: a dead pipe, a wrong `-n`, the wrong files.

use std::collections::{BTreeSet, HashMap};

use super::{Action, Apply, Draft, Purpose};
use crate::object::{Id, record};
use crate::problem::{Problem, some_of};

/// What gives a slip away, and what to check.
struct Sign(String, &'static str);

impl Draft {
    /// What an old pod holds back counts as deleted. A later run would delete it, and show none of the signs.
    pub(super) fn slip(&self) -> Option<Problem> {
        let Purpose::Deploy { options, .. } = self.facts.purpose() else { return None };
        if options.allow_data_loss {
            return None;
        }
        let deleted: Vec<&Id> = self.deletions().map(|candidate| &candidate.id).chain(&self.postponed).collect();
        let mut lost: BTreeSet<&Id> = self.side_effects.values().flat_map(|effects| &effects.data).collect();
        // The same goes for a claim that someone else's pod happens to use, if this run deletes what is around it.
        let in_use = self
            .fates
            .spared
            .iter()
            .filter(|it| !it.reason.asked && it.candidate.object.is_data())
            .map(|it| &it.candidate.id);
        let is_abandoned = |id: &&Id| {
            self.deletions().any(|it| it.id.namespace == id.namespace) && !self.facts.rules.named_by.contains_key(id)
        };
        lost.extend(in_use.filter(is_abandoned));
        let mut signs = Vec::from_iter(self.empty_path());
        if !lost.is_empty() {
            signs.extend(self.move_between_namespaces(&deleted).into_iter().chain(self.mass_deletion(deleted.len())));
        }
        let has_empty_path = !self.facts.request.empty_paths.is_empty();
        lost.extend(deleted.iter().filter(|id| has_empty_path && id.is_secret()));
        let Sign(_, check) = signs.first().filter(|_| !lost.is_empty())?;
        let keep = if lost.iter().any(|id| id.is_secret()) {
            ""
        } else {
            ". With --keep-pvcs, the data stays for as long as every run has that flag"
        };
        let problem = Problem::new(format!(
            "this update would destroy the data in {}, and it looks like a mistake",
            some_of(lost)
        ));
        let problem = problem.hint(format!("check {check}. If the update is right, pass --allow-data-loss{keep}"));
        Some(signs.iter().fold(problem, |problem, Sign(what, _)| problem.detail(what)))
    }

    fn empty_path(&self) -> Option<Sign> {
        let paths = Some(some_of(&self.facts.request.empty_paths)).filter(|paths| !paths.is_empty())?;
        Some(Sign(format!("{paths} gave no objects"), "that path, or the command that writes it"))
    }

    fn move_between_namespaces(&self, deleted: &[&Id]) -> Option<Sign> {
        // An object that the tag adopts arrives just as one that it creates.
        let tag = &self.facts.policy().tag;
        // If all the input is in the default namespace, an earlier run with the same wrong `-n` may have made it.
        let input = &self.facts.request.input;
        let is_all_at_home =
            input.objects.iter().all(|it| ["", &input.default_namespace].contains(&it.id.namespace.as_str()));
        let arrives = |apply: &&Apply| {
            is_all_at_home
                || apply.change.action == Action::Create
                || (tag.is_some() && apply.live.as_ref().is_some_and(|live| record::carried_tag(live) != *tag))
        };
        let name = |id: &Id| Id { namespace: String::new(), ..id.clone() };
        let arriving: HashMap<Id, &String> =
            self.applies().filter(arrives).map(|it| (name(&it.desired.id), &it.desired.id.namespace)).collect();
        let (id, to) = deleted.iter().filter_map(|id| Some((id, arriving.get(&name(id))?))).min()?;
        let policy = self.facts.policy();
        let check = if policy.membership.is_some() { policy.aim() } else { "-n, the context and the files" };
        Some(Sign(format!("it deletes {id}, and has the same in the namespace {to}"), check))
    }

    fn mass_deletion(&self, count: usize) -> Option<Sign> {
        let what = format!("it deletes {count} of the {} objects that the tag owns", self.tag_size);
        (count * 2 > self.tag_size).then_some(Sign(what, "the paths, the context and the tag"))
    }
}
