//! Workloads whose replica count belongs to an autoscaler, so that dropping `replicas` must not scale them down.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::adoption::Inherited;
use super::{Desired, Input, Reading, change};
use crate::object::{Id, Object, Packed, group_of, kinds, text};
use crate::parallel;

pub fn targets<'a>(autoscalers: impl IntoIterator<Item = &'a Object>) -> HashSet<Id> {
    autoscalers.into_iter().filter_map(target).collect()
}

/// What the input's own autoscalers scale.
pub fn targets_of(input: &Input) -> HashSet<Id> {
    let may_scale =
        |desired: &&Arc<Desired>| desired.id.group == "autoscaling" || !kinds::is_built_in(&desired.id.group);
    input.objects.iter().filter(may_scale).filter_map(|desired| target(&desired.config.open())).collect()
}

/// The namespaces in which the input drops a replica count that none of `known` accounts for.
pub fn namespaces_in_doubt(
    input: &Input,
    reading: &Reading<Packed>,
    inherited: &Inherited,
    known: &HashSet<Id>,
) -> BTreeSet<String> {
    let drops_replicas = |desired: &Desired| {
        // Decoding a record is the dear part, so the live count is looked at first.
        let live = reading.live.get(&desired.id).filter(|live| live.has_replicas());
        let is_unread = reading.failed.contains_key(&desired.id) || reading.forbidden.contains(&desired.id);
        if (live.is_none() && !is_unread) || known.contains(&desired.id) {
            return false;
        }
        let config = &*desired.config.open();
        let drops = |base: &Object| change::drops_replicas(base, config);
        let was_set =
            |live: &Packed| drops(&change::base_of(&live.open())) || inherited.taken(&desired.id).iter().any(drops);
        config["spec"].get("replicas").is_none()
            && (live.is_some_and(was_set) || (is_unread && config["spec"].is_object()))
    };
    let in_doubt = parallel::map(input.selected().collect(), |it| drops_replicas(it).then(|| it.id.namespace.clone()));
    in_doubt.into_iter().flatten().collect()
}

/// The object whose replicas an autoscaler sets: a HorizontalPodAutoscaler, or KEDA's ScaledObject.
fn target(autoscaler: &Object) -> Option<Id> {
    let target = autoscaler["spec"].get("scaleTargetRef")?;
    let group = group_of(target["apiVersion"].as_str().unwrap_or("apps/v1"));
    Some(Id::new(group, target["kind"].as_str().unwrap_or("Deployment"), autoscaler.namespace(), text(&target["name"])))
}
