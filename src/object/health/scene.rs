//! Which pods and warning events of a namespace belong to an object, and which pods run its current template.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use serde_json::Value;

use super::is_stale;
use crate::object::{Object, entries, is_label_key, is_label_value, kinds, text};

const HASH: &str = "pod-template-hash";
/// Beyond so many selectors, one list of the whole namespace is cheaper.
const SELECTORS: usize = 3;
/// Beyond so many values, a selector only asks for the key.
const VALUES: usize = 50;

/// What was read of one namespace.
#[derive(Default)]
pub struct Scene {
    /// By the UID of their controller, and so are the ReplicaSets.
    pods: HashMap<String, Vec<Object>>,
    /// `None` if they were not read.
    replica_sets: Option<HashMap<String, Vec<Object>>>,
    /// By the UID of their subject.
    warnings: HashMap<String, Vec<Object>>,
}

pub struct Member<'a> {
    pub pod: &'a Object,
    /// It runs an earlier template.
    pub is_old: bool,
}

impl Scene {
    pub fn new(pods: Vec<Object>, replica_sets: Option<Vec<Object>>, warnings: Vec<Object>) -> Self {
        let by = |objects: Vec<Object>, key: fn(&Object) -> Option<&Value>| {
            let mut groups: HashMap<String, Vec<Object>> = HashMap::new();
            for object in objects {
                if let Some(uid) = key(&object).and_then(|it| it["uid"].as_str()) {
                    groups.entry(uid.to_owned()).or_default().push(object);
                }
            }
            groups
        };
        Self {
            pods: by(pods, Object::controller),
            replica_sets: replica_sets.map(|sets| by(sets, Object::controller)),
            warnings: by(warnings, |event| event.get("involvedObject")),
        }
    }

    /// The pods of a workload, or a pod itself. Those of the current template come first, and of these the newest.
    pub fn members<'a>(&'a self, workload: &'a Object) -> Vec<Member<'a>> {
        if workload.is("", "Pod") {
            return vec![Member { pod: workload, is_old: false }];
        }
        let owned = |owner: &Object| self.pods.get(owner.uid()).into_iter().flatten();
        let mut members: Vec<_> = owned(workload).map(|pod| Member { pod, is_old: is_old(workload, pod) }).collect();
        for set in self.sets_of(workload) {
            let is_old = !is_current_set(workload, set);
            members.extend(owned(set).map(|pod| Member { pod, is_old }));
        }
        if self.replica_sets.is_none() && workload.is("apps", "Deployment") {
            let is_named_for_it = |pod: &&Object| {
                let set = format!("{}-{}", workload.name(), pod.label(HASH).unwrap_or_default());
                pod.controller().is_some_and(|owner| owner["kind"] == "ReplicaSet" && owner["name"] == set)
            };
            // Without ReplicaSets, the newest pod has to stand for the current template.
            let pods: Vec<_> = self.pods.values().filter(|pods| is_named_for_it(&&pods[0])).flatten().collect();
            let is_known = !is_stale(workload, &workload["status"]) && workload["status"]["updatedReplicas"].is_u64();
            let newest = pods.iter().map(|pod| created(pod)).max().filter(|_| is_known);
            let current: Vec<_> =
                pods.iter().filter(|it| Some(created(it)) == newest).map(|it| it.label(HASH)).collect();
            members.extend(pods.iter().map(|pod| Member { pod, is_old: !current.contains(&pod.label(HASH)) }));
        }
        members.sort_by_key(|it| (it.is_old, std::cmp::Reverse(created(it.pod)), it.pod.name()));
        members
    }

    fn sets_of<'a>(&'a self, workload: &Object) -> &'a [Object] {
        self.replica_sets.as_ref().and_then(|sets| sets.get(workload.uid())).map_or(&[], Vec::as_slice)
    }

    pub fn current_sets<'a>(&'a self, workload: &'a Object) -> impl Iterator<Item = &'a Object> {
        self.sets_of(workload).iter().filter(|set| is_current_set(workload, set))
    }

    /// The newest first. An earlier object of the same name has another UID, so its events are not among them.
    pub fn warnings(&self, subject: &Object) -> Vec<&Object> {
        let mut warnings: Vec<_> = self.warnings.get(subject.uid()).into_iter().flatten().collect();
        warnings.sort_by_key(|event| std::cmp::Reverse(last_seen(event)));
        warnings
    }
}

pub fn created(object: &Object) -> Option<Timestamp> {
    object.created().parse().ok()
}

pub fn last_seen(event: &Object) -> Option<Timestamp> {
    let times = [&event["series"]["lastObservedTime"], &event["lastTimestamp"], &event["eventTime"]];
    times.into_iter().filter_map(|time| text(time).parse().ok()).max().or_else(|| created(event))
}

/// A Deployment's controller decides this in the same way.
fn is_current_set(workload: &Object, set: &Object) -> bool {
    let template = |owner: &Object| {
        let mut template = Object(owner["spec"]["template"].clone());
        template.remove(&["metadata", "labels", HASH]);
        template
    };
    !workload.is("apps", "Deployment") || template(workload) == template(set)
}

fn is_old(workload: &Object, pod: &Object) -> bool {
    let (label, current) = match (workload.group(), workload.kind()) {
        ("apps", "StatefulSet") if is_stale(workload, &workload["status"]) => return true,
        ("apps", "StatefulSet") => ("controller-revision-hash", workload["status"]["updateRevision"].as_str()),
        ("apps", "DaemonSet") => {
            ("pod-template-generation", workload.annotation("deprecated.daemonset.template.generation"))
        }
        _ => return false,
    };
    pod.label(label).zip(current).is_some_and(|(its, current)| its != current)
}

/// The labels that all pods of a workload have. `None` for an object that runs no pods of its own.
fn pod_labels(object: &Object) -> Option<BTreeMap<&str, &str>> {
    let selector = &object["spec"]["selector"];
    let runs_pods = match kinds::is_built_in(object.group()) {
        true => kinds::is_workload(&object.id()) && selector.is_object(),
        false => selector["matchLabels"].is_object(),
    };
    let labels = if object.is("", "ReplicationController") { selector } else { &selector["matchLabels"] };
    let labels = entries(labels).filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)));
    runs_pods.then(|| labels.filter(|(key, value)| is_label_key(key) && is_label_value(value)).collect())
}

/// A few label selectors that between them find all pods of these objects, and as few others as they can.
pub fn selectors(objects: &[&Object]) -> Vec<String> {
    let mut groups: BTreeMap<Option<&str>, Vec<BTreeMap<&str, &str>>> = BTreeMap::new();
    for labels in objects.iter().filter_map(|object| pod_labels(object)) {
        groups.entry(labels.keys().next().copied()).or_default().push(labels);
    }
    if groups.len() > SELECTORS || groups.contains_key(&None) {
        return vec![String::new()];
    }
    let selector = |group: &Vec<BTreeMap<&str, &str>>| {
        let requirement = |key: &&str| {
            let values: BTreeSet<&str> = group.iter().map(|labels| labels.get(key).copied()).collect::<Option<_>>()?;
            Some(match Vec::from_iter(values) {
                values if values.len() > VALUES => (*key).to_owned(),
                values => format!("{key} in ({})", values.join(",")),
            })
        };
        group[0].keys().filter_map(requirement).collect::<Vec<_>>().join(",")
    };
    groups.values().map(selector).collect()
}
