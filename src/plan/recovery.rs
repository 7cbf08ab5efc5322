//! Whether, and to what, a release that has failed is rolled back.

use std::collections::BTreeMap;

use super::delete::Consent;
use super::{Action, Apply, Input, Plan, Policy, Purpose, Request, Role, TakeOver, change};
use crate::history::{History, Revision, Status, back_to_complete};
use crate::object::{Id, Manifest, Object, Origin, entries, marks, secret};

const FIRST_RELEASE: &str = "there is no earlier release to go back to, so its objects are left for inspection";

/// The revisions that say what ran before the failed release, the newest first, or why it is left as it is.
pub fn last_good(history: &History, has_deleted: bool) -> Result<Vec<&Revision>, &'static str> {
    let good: Vec<&Revision> =
        back_to_complete(&history.revisions).filter(|it| it.status == Status::Succeeded).collect();
    match () {
        () if good.is_empty() => Err(FIRST_RELEASE),
        () if has_deleted => {
            Err("it was ready, and failed only in deleting what the earlier release needs, so it stays")
        }
        () => Ok(good),
    }
}

impl Plan {
    /// The policy of the rollback. Nobody has looked at its plan, so it destroys no data, whatever the update could.
    pub fn recovery_policy(&self) -> Policy {
        let consent = Consent::default();
        Policy { consent, allow_cascade: false, max_deletions: None, wait: true, ..self.facts.policy().clone() }
    }

    /// The requests that hand back, as they were, those of the objects that this plan takes from other tags which it has
    /// `reached`. No revision of its own tag has them, so a rollback alone would leave them as the failed run made them.
    pub fn returns(&self, reached: impl Fn(&Id) -> bool) -> Vec<Request> {
        let ours = self.facts.policy().tag.clone().unwrap_or_default();
        let mut by_tag: BTreeMap<&str, Vec<Manifest>> = BTreeMap::new();
        // A rollback runs no Job again, and leaves CRDs as they are.
        let goes_back = |id: &Id| reached(id) && !id.is_job() && !id.is_crd();
        for apply in self.changes().filter(|it| it.change.action != Action::Create && goes_back(&it.desired.id)) {
            let Some(live) = apply.live.as_deref() else { continue };
            let Some(tag) = marks::tag(live).filter(|tag| *tag != ours) else { continue };
            let object = change::recorded_config(live, self.facts.schemas.of(live));
            by_tag.entry(tag).or_default().push(Manifest { object, origin: Origin::new("its last-applied record") });
        }
        let request = |(tag, mut manifests): (&str, Vec<Manifest>)| {
            let (filter, siblings, take_fields) = Default::default();
            let (tag, take_over) = (Some(tag.to_owned()), TakeOver::From(ours.clone()));
            let policy = Policy {
                tag,
                take_over,
                skip_gc: true,
                from_helm: None,
                filter,
                siblings,
                take_fields,
                ..self.recovery_policy()
            };
            let namespace = &self.facts.request.input.default_namespace;
            Input::scope(&mut manifests, &self.facts.catalog, namespace);
            Request::new(Purpose::default(), Input::new(manifests, namespace, &policy, |_| Role::Applied), policy)
        };
        by_tag.into_iter().map(request).collect()
    }

    pub fn secrets_written(&self) -> Vec<&Object> {
        self.changes().filter(|it| it.desired.id.is_secret()).map(|it| &*it.desired.config).collect()
    }

    /// The configs that bring back the Secrets and secret fields which this plan changes. History need not hold them.
    pub fn secrets_before(&self) -> Vec<Object> {
        let holds_values =
            |it: &Apply| it.desired.id.is_secret() || it.live.as_deref().is_some_and(secret::fields::has_any);
        let changed = self.changes().filter(|apply| holds_values(apply) && apply.change.action != Action::Create);
        let before = |(live, config): (&Object, &Object)| {
            let mut before = change::recorded_config(live, self.facts.schemas.of(config));
            // The plan may overwrite a key that someone else had set.
            let overwritten = entries(&live["data"]).filter(|(key, _)| config["data"].get(key).is_some());
            overwritten.for_each(|(key, value)| before.set(&["data", key], value.clone()));
            before
        };
        let changed = changed.filter_map(|apply| Some((apply.live.as_deref()?, &*apply.desired.config)));
        let is_ours = |(live, config): &(&Object, &Object)| marks::tag(live) == marks::tag(config);
        let hooks = self.hooks().filter_map(|run| Some((run.secret_before.as_ref()?, &*run.desired.config)));
        changed.chain(hooks.filter(is_ours)).map(before).collect()
    }
}
