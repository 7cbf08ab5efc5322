//! Whether, and to what, a release that has failed is rolled back.

use super::{Action, Apply, Plan, Policy, change};
use crate::history::{History, Revision, Status, back_to_complete};
use crate::object::{Object, entries, marks, secret};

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
        Policy { keep_data: true, allow_cascade: false, max_deletions: None, wait: true, ..self.facts.policy().clone() }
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
