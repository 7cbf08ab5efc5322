//! Whether an update runs its hooks. An unchanged input must not, or it would never make zero writes.

use std::collections::HashMap;

use crate::history::{History, Revision, Status, back_to_complete};
use crate::object::hook::{self, Moment};
use crate::object::{Id, Object, Packed, marks, secret};
use crate::plan::removals::Loaded;
use crate::plan::{Apply, Draft, HookMode, Purpose, Role, change};
use crate::problem::{Problem, some_of};

/// What an update is to its tag.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Novelty {
    pub is_install: bool,
    /// The hooks of an install or an upgrade run.
    pub is_due: bool,
    /// The latest release did not succeed, and had this very input.
    pub is_retry: bool,
    /// The latest revision lacks something that a later `test`, `rollback` or `delete` needs.
    pub has_new_hooks: bool,
    /// A filter leaves out hooks that are due, so the next update that has them all runs them.
    pub owes_hooks: bool,
    /// It is an install whose filter leaves out every such hook, as to create the Secrets first.
    pub is_preparation: bool,
}

fn is_test(object: &Object) -> bool {
    hook::is_hook(object) && hook::moments(object).all(|moment| moment == Moment::Test)
}

impl Draft {
    /// The revisions that the input is compared with, the newest first.
    pub fn releases_to_compare<'a>(&self, history: Option<&'a History>) -> Vec<&'a Revision> {
        let request = &self.facts.request;
        let has_hooks =
            request.input.objects.iter().any(|desired| desired.role == Role::Hook) || self.leaves_out_hooks();
        let history = history.filter(|_| has_hooks && matches!(request.purpose, Purpose::Deploy { .. }));
        let revisions = back_to_complete(history.map_or(&[], |history| &history.revisions));
        revisions
            .enumerate()
            .filter(|(age, it)| *age == 0 || it.status == Status::Succeeded)
            .map(|(_, it)| it)
            .collect()
    }

    fn leaves_out_hooks(&self) -> bool {
        self.has_update_hooks(Role::LeftOut)
    }

    fn has_update_hooks(&self, role: Role) -> bool {
        let objects = self.facts.request.input.objects.iter().filter(|desired| desired.role == role);
        let is_due_in_updates =
            |config: &Object| hook::is_hook(config) && hook::moments(config).any(Moment::is_in_update);
        self.facts.policy().hooks == HookMode::Run
            && objects.map(|desired| desired.config.open()).any(|it| is_due_in_updates(&it))
    }

    /// An install that runs some hooks is the tag's only one, so the install hooks that it leaves out never run.
    pub(super) fn missed_install_hooks(&self) -> Option<Problem> {
        let objects = &self.facts.request.input.objects;
        let is_last_chance = self.novelty.is_install && self.novelty.owes_hooks && !self.novelty.is_preparation;
        let is_install_only = |config: &Object| {
            let has = |moment| hook::moments(config).any(|it| it == moment);
            (has(Moment::PreInstall) && !has(Moment::PreUpgrade))
                || (has(Moment::PostInstall) && !has(Moment::PostUpgrade))
        };
        let missed =
            objects.iter().filter(|it| is_last_chance && it.role == Role::LeftOut && is_install_only(&it.config));
        let missed = Some(some_of(missed.map(|desired| &desired.id))).filter(|missed| !missed.is_empty())?;
        let what = format!("the filter leaves out these install hooks, and every later update is an upgrade: {missed}");
        Some(Problem::new(what).hint("to have them run, install without -t and -l"))
    }

    pub(in crate::plan) fn is_install(&self, history: Option<&History>) -> bool {
        if let Some(hooks) = self.facts.request.approved.as_ref().and_then(|it| it.approval.hooks) {
            return hooks.install;
        }
        if self.facts.takes_over_from_helm() {
            return false;
        }
        let is_untagged_upgrade = self.facts.request.tags.is_empty()
            && self.applies().filter_map(|it| it.live.as_ref()).any(Packed::has_record);
        let owns_nothing = self.tag_size == 0 && !is_untagged_upgrade;
        history.and_then(History::awaits_install).unwrap_or(owns_nothing)
    }

    /// `instances` are what earlier runs have left of the hooks that would run.
    pub(super) fn novelty(
        &self,
        history: Option<&History>,
        past: &[Loaded],
        instances: &HashMap<Id, Vec<Object>>,
    ) -> Novelty {
        let history = history.filter(|history| history.forbidden.is_none());
        let succeeded: Vec<&Loaded> = past.iter().filter(|(it, _)| it.status == Status::Succeeded).collect();
        let is_unsettled = history.is_some_and(History::is_unsettled);
        let is_retry = match past.first() {
            Some(newest) => {
                is_unsettled
                    && self.differs_from(&[newest], is_test) == Some(false)
                    && (newest.0.summary.secret_values || !self.has_new_secret_values(instances))
            }
            None => true,
        };
        // History holds no values, so a Secret that was edited in the cluster looks like one that the input changes.
        let has_new_values = || {
            !succeeded.first().is_some_and(|(it, _)| it.summary.secret_values) && self.has_new_secret_values(instances)
        };
        let is_install = self.is_install(history);
        let was_owed = succeeded.first().is_some_and(|(it, _)| it.summary.owes_hooks);
        let leaves_out_hooks = self.leaves_out_hooks();
        let is_due = match (&self.facts.request.approved, self.differs_from(&succeeded, is_test)) {
            (Some(approved), _) => approved.approval.hooks.is_some_and(|hooks| hooks.run),
            _ if is_unsettled || (was_owed && !leaves_out_hooks) => true,
            (None, Some(differs)) if !past.is_empty() => differs || has_new_values(),
            (None, _) => {
                self.would_write(instances)
                    || (is_install && history.is_some() && instances.values().all(Vec::is_empty))
            }
        };
        let has_new_hooks =
            !past.is_empty() && !self.facts.is_approved() && self.differs_from(&succeeded, |_| false) == Some(true);
        let owes_hooks = leaves_out_hooks && (is_due || was_owed);
        let is_preparation = is_install && leaves_out_hooks && !self.has_update_hooks(Role::Hook);
        Novelty { is_install, is_due, is_retry, has_new_hooks, owes_hooks, is_preparation }
    }

    /// Compares the input with the newest of `releases` that has all of it, and with those since. `None` if one of
    /// them cannot be read.
    fn differs_from(&self, releases: &[&Loaded], is_ignored: fn(&Object) -> bool) -> Option<bool> {
        if releases.is_empty() {
            return Some(true);
        }
        let counts = |object: &&Object| !is_ignored(object) && !hook::is_never_applied(object);
        let selected = self.facts.request.input.selected().filter(|desired| counts(&&*desired.config.open()));
        let configs: HashMap<&Id, &Packed> = selected.map(|desired| (&desired.id, &desired.config)).collect();
        for (revision, objects) in releases {
            let stored: Vec<&Object> = objects.as_ref().ok()?.iter().filter(counts).collect();
            let common: Vec<_> = stored.iter().filter_map(|it| Some((*it, *configs.get(&it.id())?))).collect();
            let is_same = |&(stored, config): &(&Object, &Packed)| {
                let config = &*config.open();
                stored == config
                    || (!revision.summary.secret_values
                        && (secret::is_secret(config) || secret::fields::has_any(config))
                        && *stored == secret::fields::redacted(config.clone()))
            };
            if !common.iter().all(is_same) {
                return Some(true);
            }
            if common.len() == configs.len() {
                return Some(!self.is_partial && stored.len() > common.len());
            }
        }
        Some(true)
    }

    fn has_new_secret_values(&self, instances: &HashMap<Id, Vec<Object>>) -> bool {
        let secrets = self.changes().filter(|apply| apply.desired.id.is_secret());
        let mut secrets = secrets.filter_map(|apply| Some((apply.live.as_ref()?, &apply.change.body)));
        let has_new_fields = |apply: &Apply| {
            let config = &apply.desired.config;
            let before =
                apply.live.as_ref().filter(|_| secret::fields::has_any(config)).map(|live| change::base_of(live));
            before.is_some_and(|before| secret::fields::differ(config, &before))
        };
        let lists_fields = |id| self.facts.rules.wanted.get(id).is_some_and(|it| secret::fields::has_any(&it.config));
        secrets.any(|(live, body)| live["data"] != body["data"])
            || self.changes().any(has_new_fields)
            || self.changed_hooks(instances).any(|id| id.is_secret() || lists_fields(id))
    }

    /// Without a history, this is all there is to go by.
    fn would_write(&self, instances: &HashMap<Id, Vec<Object>>) -> bool {
        self.changes().next().is_some()
            || self.deletions().next().is_some()
            || self.changed_hooks(instances).next().is_some()
    }

    /// The hooks whose leftover was made from another config.
    fn changed_hooks<'a>(&'a self, instances: &'a HashMap<Id, Vec<Object>>) -> impl Iterator<Item = &'a Id> {
        let is_changed = |(id, live): &(&Id, &Vec<Object>)| {
            let Some(desired) = self.facts.rules.wanted.get(*id) else { return false };
            let is_ours = |live: &&Object| marks::tag(live) == marks::tag(&desired.config);
            let mut ours = live.iter().filter(is_ours).peekable();
            let is_outdated = |live: &Object| {
                let data = || desired.config["data"].as_object().into_iter().flatten();
                !super::start::has_config_of(live, desired)
                    || (id.is_secret() && data().any(|(key, value)| live["data"][key] != *value))
            };
            ours.peek().is_some() && ours.all(is_outdated)
        };
        instances.iter().filter(is_changed).map(|(id, _)| id)
    }
}
