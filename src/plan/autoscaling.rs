//! Workloads whose replica count belongs to an autoscaler, so that dropping `replicas` must not scale them down.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::adoption::Inherited;
use super::{Desired, Input, Reading, change};
use crate::object::{Id, Object, group_of, text};

pub fn targets<'a>(autoscalers: impl IntoIterator<Item = &'a Object>) -> HashSet<Id> {
    autoscalers.into_iter().filter_map(target).collect()
}

/// The namespaces in which the input drops a replica count that none of `known` accounts for.
pub fn namespaces_in_doubt(
    input: &Input,
    reading: &Reading,
    inherited: &Inherited,
    known: &HashSet<Id>,
) -> BTreeSet<String> {
    let drops_replicas = |desired: &&Arc<Desired>| {
        // Decoding a record is the dear part, so the live count is looked at first.
        let live = reading.live.get(&desired.id).filter(|live| live["spec"]["replicas"].is_number());
        let is_open = desired.config["spec"].get("replicas").is_none() && !known.contains(&desired.id);
        let drops = |base: &Object| change::drops_replicas(base, &desired.config);
        let was_set = |live| drops(&change::base_of(live)) || inherited.all(&desired.id).any(drops);
        let is_unread = reading.failed.contains_key(&desired.id) || reading.forbidden.contains(&desired.id);
        is_open && (live.is_some_and(was_set) || (is_unread && desired.config["spec"].is_object()))
    };
    input.selected().filter(drops_replicas).map(|desired| desired.id.namespace.clone()).collect()
}

/// The object whose replicas an autoscaler sets: a HorizontalPodAutoscaler, or KEDA's ScaledObject.
fn target(autoscaler: &Object) -> Option<Id> {
    let target = autoscaler["spec"].get("scaleTargetRef")?;
    let group = group_of(target["apiVersion"].as_str().unwrap_or("apps/v1"));
    Some(Id::new(group, target["kind"].as_str().unwrap_or("Deployment"), autoscaler.namespace(), text(&target["name"])))
}
