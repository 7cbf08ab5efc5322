//! What a run has to record in its tag's history.

use std::collections::{BTreeSet, HashSet};

use super::{Action, Apply, Plan, Purpose, Role, change};
use crate::history::{Adoptions, Content, History, Summary, Supervision, members_digest};
use crate::object::schema::Schemas;
use crate::object::{Id, Object, Packed, data, entries, record, secret};

impl Plan {
    /// After a revision that did not succeed, even a release without changes records one.
    pub fn records_revision(&self, history: &History) -> bool {
        self.facts.purpose().is_release() && (self.has_writes() || self.has_news_to_record(history))
    }

    pub(super) fn has_news_to_record(&self, history: &History) -> bool {
        history.is_unsettled()
            || self.undoes_a_rollout()
            || self.facts.policy().membership.as_ref().is_some_and(|it| !it.removes.is_empty())
            || self.novelty.has_new_hooks
            || self.novelty.has_new_values
            || self.facts.request.charts.needs_revision
            || self.steps_back(history)
            || self.finds_failed_job(history)
            || self.has_other_members(history)
            || self.has_other_ingredients(history)
            || self.has_news_for_the_reconciler(history)
            || self.facts.policy().membership.as_ref().is_some_and(|ours| history.other_membership(ours).is_some())
    }

    fn supervision(&self) -> Option<&Supervision> {
        let policy = self.facts.policy();
        policy.membership.as_ref().and(policy.supervision.as_ref()).filter(|_| !self.facts.is_recovery())
    }

    /// The reconciler knows from revisions alone which objects to watch, and what is asked of it.
    fn has_news_for_the_reconciler(&self, history: &History) -> bool {
        (self.facts.policy().is_reconciled && history.membership().is_none() && self.applies().next().is_some())
            || self.supervision().is_some_and(|ours| !history.revisions.is_empty() && *ours != history.supervision())
    }

    /// Only its revision tells the next rollback of the environment that this release has gone back.
    fn undoes_a_rollout(&self) -> bool {
        self.facts.policy().membership.is_some()
            && matches!(self.facts.purpose(), Purpose::Rollback(it) if it.from != it.to)
    }

    /// Adding or dropping an object that another tag owns writes nothing, but that tag's pruning goes by our revision.
    fn has_other_members(&self, history: &History) -> bool {
        let latest =
            history.revisions.last().filter(|it| it.is_complete() && !self.is_partial && !self.facts.is_approved());
        let Some(members) = latest.and_then(|revision| revision.summary.members.as_ref()) else { return false };
        let wanted = self.facts.request.input.members().map(|desired| &desired.id);
        let spared = self.spared.iter().map(|spared| &spared.candidate.id);
        let spared = spared.filter(|id| self.facts.siblings().declaring(id).next().is_none());
        // The signs of a mistake are counted against the revision, so a run that waives them has to replace it.
        let is_waived = self.facts.purpose().deploy_options().allow_data_loss;
        self.facts.members_digest() != members && (is_waived || members_digest(wanted.chain(spared)) != *members)
    }

    /// Moving a value into a variable, or an object into an optional file, writes nothing either.
    fn has_other_ingredients(&self, history: &History) -> bool {
        history.revisions.last().is_some_and(|it| self.facts.request.usage.contradicts(&it.summary.ingredients))
    }

    /// A rollback that has nothing to write, since it leaves Jobs and CRDs alone, is still a step: the next goes further.
    fn steps_back(&self, history: &History) -> bool {
        let Purpose::Rollback(undoing) = self.facts.purpose() else { return false };
        let target = history.revisions.iter().find(|it| it.number == undoing.to);
        history.revisions.last().zip(target).is_some_and(|(latest, target)| {
            ![Some(latest.number), latest.summary.rollback_to].contains(&Some(target.number))
                && !latest.has_content_of(target)
        })
    }

    /// Whether the run writes anything, to its objects or to the tag's state.
    pub fn needs_lock(&self, history: &History, has_lease: bool) -> bool {
        let has_state_to_see_to = match self.facts.purpose() {
            Purpose::Delete { .. } => self.facts.request.uninstalls() && (has_lease || !history.revisions.is_empty()),
            _ => self.records_revision(history),
        };
        self.refusals.is_empty() && (self.has_writes() || has_state_to_see_to)
    }

    /// Whether the tag has objects and no history, so that there would be nothing to roll back to.
    pub fn needs_baseline(&self, history: &History) -> bool {
        self.records_revision(history) && history.revisions.is_empty() && history.forbidden.is_none() && self.owned > 0
    }

    /// What the tag's objects were last given, from their records. `schemas` are those of `owned`.
    pub fn baseline(&self, owned: &[Object], schemas: &Schemas) -> (Summary, Content) {
        let uids: HashSet<&str> = owned.iter().map(Object::uid).collect();
        // What this run adopts was there before it, so going back must not delete it.
        let taken = self.applies().filter(|it| it.change.held_by.is_none() && !it.desired.config.is_shared());
        let taken = taken.filter(|_| !owned.is_empty());
        let adopted = taken.filter_map(|apply| apply.live.as_ref()).filter(|live| !uids.contains(live.uid()));
        let adopted = adopted.map(|live| &**live);
        let objects = owned.iter().map(|live| (live, schemas)).chain(adopted.map(|live| (live, &self.facts.schemas)));
        let objects = objects.map(|(live, schemas)| change::recorded_config(live, schemas.of(live)).into());
        let summary = Summary {
            baseline: true,
            partial: self.facts.purpose().deploy_options().only_default_namespace,
            secret_values: self.facts.policy().history_secrets,
            ..Summary::default()
        };
        (summary, Content { objects: objects.collect(), ..Content::default() })
    }

    /// The objects and hooks of this run's revision.
    pub fn content(&self) -> Content {
        let request = &self.facts.request;
        let mut objects: Vec<Packed> =
            self.applies().filter(|it| !it.desired.config.is_shared()).map(with_live_values).collect();
        // A rollback leaves Jobs and CRDs alone, but they are still part of the release.
        let left_out = request.input.members().filter(|it| it.role == Role::LeftOut && !request.is_partial);
        objects.extend(left_out.map(|desired| desired.config.clone()));
        let hooks = request.input.objects.iter().filter_map(|desired| match desired.role {
            Role::Hook => Some(desired.config.clone()),
            Role::Never => Some(Object::clone(&desired.config).into_metadata().into()),
            _ => None,
        });
        let mut content = Content { objects, hooks: hooks.collect(), ..Content::default() };
        // Only a saved plan or a revision can have lost a Secret's values, and neither writes such a Secret.
        let is_second_hand = self.facts.is_approved() || matches!(request.purpose, Purpose::Rollback(_));
        let written: HashSet<&Id> =
            self.applies().map(|it| &it.desired).filter(|it| it.role == Role::Applied).map(|it| &it.id).collect();
        let stored = content.objects.iter().chain(&content.hooks).filter(|it| is_second_hand && it.may_hold_values());
        let blank = stored.map(Packed::open).filter(|it| secret::fields::is_redacted(it)).map(|it| it.id());
        content.without_values = blank.filter(|id| !written.contains(id)).collect();
        content
    }

    /// The revision of this run. `earlier` is what the tag has adopted so far.
    pub fn revision(&self, history: &History, earlier: &Adoptions) -> (Summary, Content) {
        let request = &self.facts.request;
        let mut summary = Summary {
            partial: self.is_partial,
            install: self.novelty.is_install,
            owes_hooks: self.novelty.owes_hooks,
            preparation: self.novelty.is_preparation,
            // An update must not take a rollback's hooks for its own.
            attempt: self.hooks().next().filter(|_| self.novelty.is_due).map(|run| run.attempt.clone()),
            commit: request.commit.clone(),
            dirty: request.is_dirty,
            message: request.policy.message.clone(),
            overrides: request.policy.overrides.clone(),
            ingredients: request.usage.found.clone(),
            membership: request.policy.membership.clone(),
            supervision: self.supervision().cloned().unwrap_or_else(|| history.supervision()),
            secret_values: request.policy.history_secrets,
            rendering: request.charts.rendering.clone(),
            ..Summary::default()
        };
        if let Purpose::Rollback(undoing) = &request.purpose {
            (summary.rollback_from, summary.rollback_to) = (Some(undoing.from), Some(undoing.to));
            summary.reason.clone_from(&undoing.reason);
            let target = history.revisions.iter().find(|it| it.number == undoing.to);
            summary.overrides = target.map(|it| it.summary.overrides.clone()).unwrap_or_default();
            summary.ingredients = target.map(|it| it.summary.ingredients.clone()).unwrap_or_default();
            summary.ancestors = target.map(|it| it.summary.ancestors.clone()).unwrap_or_default();
            // The message of a run that rolls itself back describes the release that failed.
            summary.message.take_if(|_| undoing.reason.is_some());
        }
        // No rollback goes back past the first revision, so what that adopts needs no note.
        let adopted = if history.revisions.is_empty() { Vec::new() } else { self.adopted(earlier) };
        // A complete run settles a doubt by counting all that it sees as adopted. A partial one has to pass it on.
        let doubt = earlier.accounted_for.as_ref().filter(|_| self.is_partial);
        let accounted_for = doubt.map(|ids| BTreeSet::from_iter(ids).into_iter().cloned().collect());
        (summary, Content { adopted, accounted_for, ..self.content() })
    }

    /// What this run adopts, and those of the `earlier` adoptions that still exist.
    fn adopted(&self, earlier: &Adoptions) -> Vec<Id> {
        let live =
            || self.applies().filter_map(|it| Some((it, it.live.as_ref().filter(|live| !live.is_terminating())?)));
        let candidates = self.deletions().chain(self.spared.iter().map(|it| &it.candidate)).map(|it| &it.id);
        let existing = live().map(|(apply, _)| &apply.desired.id).chain(candidates);
        let mut adopted: BTreeSet<&Id> = existing.filter(|id| earlier.may_include(id)).collect();
        // A partial run does not see all that exists.
        adopted.extend(earlier.adopted.iter().filter(|_| self.is_partial));
        let tagged = live().filter(|(it, _)| it.change.action != Action::Unchanged && !it.desired.config.is_shared());
        let new = tagged.filter(|(_, live)| record::carried_tag(&live.open()) != self.facts.policy().tag);
        adopted.extend(new.map(|(apply, _)| &apply.desired.id));
        // Nothing proves that a release has created what could not be read.
        adopted.extend(self.facts.unread.keys());
        // Data that outlives the release that dropped it is not the work of a later one that has it again.
        adopted
            .extend(self.spared.iter().map(|it| &it.candidate).filter(|it| data::is_data(&it.object)).map(|it| &it.id));
        adopted.into_iter().cloned().collect()
    }
}

/// A saved plan or a revision may lack the secret values of an object that the run leaves as it is. Those are the live ones.
fn with_live_values(Apply { desired, live, .. }: &Apply) -> Packed {
    let mut config = desired.config.clone();
    let Some(live) = live.as_ref().filter(|_| config.may_hold_values()) else { return config };
    config.edit(|config| {
        let keys: Vec<String> = entries(&config["data"]).map(|(key, _)| key.clone()).collect();
        let is_blank = desired.role == Role::Frozen && desired.id.is_secret() && secret::fields::is_redacted(config);
        if is_blank && keys.iter().all(|key| live["data"][key].is_string()) {
            keys.iter().for_each(|key| config.set(&["data", key], live["data"][key].clone()));
        }
        if secret::fields::has_any(config) {
            super::rollback::keep_secret_fields(config, live);
        }
    });
    config
}
