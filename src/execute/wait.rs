//! Waits, through watches, for objects to be ready or gone.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::mpsc;
use tokio::time::{Instant, interval, sleep};

use super::Executor;
use crate::cluster::Reader;
use crate::event::Event;
use crate::health::{self, Health, Property};
use crate::object::{Id, Object, Resource, items, marks, text};
use crate::problem::Problem;

/// Beyond this many namespaces, a kind gets one watch across the cluster.
const WATCHED_NAMESPACES: usize = 8;
/// Even the shortest timeout leaves time to look once.
const FIRST_LOOK: Duration = Duration::from_secs(2);

pub struct Target<'a> {
    pub id: &'a Id,
    pub resource: Arc<Resource>,
    pub goal: Goal<'a>,
}

pub enum Goal<'a> {
    Ready,
    /// Those that this config's annotation lists.
    Properties(&'a Object),
    /// The object with this UID.
    Gone(String),
}

impl Goal<'_> {
    fn progress(&self, object: Option<&Object>) -> Health {
        match (self, object) {
            (Self::Gone(uid), Some(object)) if object.uid() == uid => Health::Pending(why_lingering(object)),
            (Self::Gone(_), _) => Health::Ready,
            (_, None) => Health::Pending("it does not exist".to_owned()),
            (Self::Ready, Some(object)) => health::of(object),
            (Self::Properties(config), Some(object)) => {
                let holds = |pair: &&str| Property::parse(pair).is_some_and(|property| property.holds(object));
                let unmet = marks::list(config, marks::WAIT_FOR_PROPERTIES).find(|pair| !holds(pair));
                unmet.map_or(Health::Ready, |pair| Health::Pending(format!("it does not have {pair}")))
            }
        }
    }
}

fn why_lingering(object: &Object) -> String {
    let finalizers: Vec<&str> = items(&object["metadata"]["finalizers"]).iter().map(text).collect();
    // A Namespace or a CRD says what it is still waiting for.
    let is_obstacle = |it: &&serde_json::Value| {
        it["status"] == "True" && ["Namespace", "Terminating"].iter().any(|start| text(&it["type"]).starts_with(start))
    };
    let conditions =
        items(&object["status"]["conditions"]).iter().filter(is_obstacle).map(|it| text(&it["message"]).to_owned());
    let held = (!finalizers.is_empty()).then(|| format!("held by the finalizer {}", finalizers.join(", ")));
    let reasons: Vec<String> = held.into_iter().chain(conditions).collect();
    if reasons.is_empty() { "it is still terminating".to_owned() } else { reasons.join("; ") }
}

/// An object that has not reached its goal.
pub struct Straggler<'a> {
    pub id: &'a Id,
    pub health: Health,
    pub object: Option<Object>,
    pub is_deletion: bool,
}

impl<'a> Executor<'a> {
    /// Returns no problems once all targets have reached their goals at the same time.
    pub(super) async fn wait_for(&self, what: &str, targets: Vec<Target<'a>>) -> Vec<Problem> {
        let mut positions: HashMap<&Id, Vec<usize>> = HashMap::new();
        let mut stragglers: BTreeMap<usize, Straggler> = BTreeMap::new();
        let straggler = |at: usize, health, object| Straggler {
            id: targets[at].id,
            health,
            object,
            is_deletion: matches!(targets[at].goal, Goal::Gone(_)),
        };
        for (at, target) in targets.iter().enumerate() {
            positions.entry(target.id).or_default().push(at);
            stragglers.insert(at, straggler(at, Health::Pending("it could not be read yet".to_owned()), None));
        }
        let (sender, mut states) = mpsc::unbounded_channel();
        let groups = watch_groups(&targets);
        let follow = async |(resource, ids): &(&Resource, HashSet<&Id>)| {
            let error = self.cluster.follow(resource, ids, |id, object| drop(sender.send((id.clone(), object)))).await;
            error.during(format!("cannot watch {}", resource.full_name()))
        };
        let mut watches: FuturesUnordered<_> = groups.iter().map(follow).collect();
        let (started, mut ticks) = (Instant::now(), interval(Duration::from_millis(250)));
        let mut expiry = std::pin::pin!(sleep(self.timeout.max(FIRST_LOOK)));

        while !stragglers.is_empty() {
            tokio::select! {
                biased;
                stop = self.cluster.stopped() => return vec![Problem::new(stop)],
                () = &mut expiry => return self.diagnose(stragglers.into_values().collect()).await,
                _ = ticks.tick() => {
                    let pending: Vec<_> = stragglers.values().map(|it| (it.id, it.health.why())).collect();
                    let (total, elapsed) = (targets.len(), started.elapsed());
                    self.events.send(Event::Waiting { what, pending: &pending, total, elapsed });
                }
                Some((id, object)) = states.recv() => {
                    let is_swept_job = id.is_job() && object.as_ref().is_none_or(Object::is_terminating);
                    for &at in positions.get(&id).into_iter().flatten() {
                        match targets[at].goal.progress(object.as_ref()) {
                            Health::Ready => drop(stragglers.remove(&at)),
                            // A finished Job may be cleaned up while others are still waited for.
                            _ if is_swept_job && !stragglers.contains_key(&at) => {}
                            health @ Health::Failed(_) => return self.diagnose(vec![straggler(at, health, object)]).await,
                            health => drop(stragglers.insert(at, straggler(at, health, object.clone()))),
                        }
                    }
                }
                Some(problem) = watches.next() => return vec![problem],
            }
        }
        Vec::new()
    }

    /// Such a claim is pending until a pod mounts it, so there is nothing to wait for.
    pub(super) async fn binds_on_first_use(&self, claim: &Object) -> bool {
        let class = text(&claim["spec"]["storageClassName"]);
        if !claim.is("", "PersistentVolumeClaim") || class.is_empty() || claim["status"]["phase"] != "Pending" {
            return false;
        }
        let is_lazy = |class: &Object| class["volumeBindingMode"] == "WaitForFirstConsumer";
        let classes = Resource::cluster_scoped("storage.k8s.io/v1", "StorageClass", "storageclasses");
        if let Some(wanted) = self.plan.facts.rules.wanted.get(&Id::new(classes.group(), &classes.kind, "", class)) {
            return is_lazy(&wanted.config);
        }
        match self.cluster.get(&classes, "", class).await {
            Ok(found) => found.as_ref().is_some_and(is_lazy),
            Err(error) => {
                self.events.warn(
                    error.during(format!("{}: not waited for, since its StorageClass cannot be read", claim.id())),
                );
                true
            }
        }
    }
}

fn watch_groups<'a>(targets: &'a [Target]) -> Vec<(&'a Resource, HashSet<&'a Id>)> {
    let mut kinds: BTreeMap<&Resource, BTreeMap<&str, HashSet<&Id>>> = BTreeMap::new();
    for target in targets {
        kinds.entry(&target.resource).or_default().entry(&target.id.namespace).or_default().insert(target.id);
    }
    let mut groups = Vec::new();
    for (resource, namespaces) in kinds {
        match namespaces.len() > WATCHED_NAMESPACES {
            true => groups.push((resource, namespaces.into_values().flatten().collect())),
            false => groups.extend(namespaces.into_values().map(|ids| (resource, ids))),
        }
    }
    groups
}
