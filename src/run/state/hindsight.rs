//! Reads what it takes to tell whether the latest release has turned out to fail.

use std::collections::BTreeMap;

use futures::future::join_all;

use crate::cluster::{Cluster, Patience, Query, Reader};
use crate::history::History;
use crate::object::health::{self, Scene};
use crate::object::{Id, Object, Resource, kinds};
use crate::plan::{Plan, hindsight};

impl History {
    /// The latest revision, if its own rollout is seen to fail. What cannot be read shows no failure.
    pub async fn failing(&self, cluster: &Cluster, plan: &Plan) -> Option<u64> {
        let (latest, before) = hindsight::latest_change(self)?;
        let (suspects, mut by_namespace) = (plan.suspects(), BTreeMap::<&str, Vec<&Object>>::new());
        suspects.iter().for_each(|suspect| by_namespace.entry(suspect.namespace()).or_default().push(suspect));
        let look = async |(namespace, suspects): (&str, Vec<&Object>)| {
            let scene = scene(cluster, namespace, &suspects).await;
            let failed = suspects.into_iter().filter(|it| hindsight::has_failed(it, &scene, latest, cluster.now()));
            failed.map(Object::id).collect::<Vec<Id>>()
        };
        let failed = Some(join_all(by_namespace.into_iter().map(look)).await.concat()).filter(|it| !it.is_empty())?;
        let before = match before {
            Some(before) => self.load_members(cluster, before).await.ok()?,
            None => Vec::new(),
        };
        hindsight::is_to_blame(&failed, &self.load_members(cluster, latest).await.ok()?, &before)
            .then_some(latest.number)
    }
}

async fn scene(cluster: &Cluster, namespace: &str, workloads: &[&Object]) -> Scene {
    let selectors = health::selectors(workloads);
    let list = async |resource: Resource| {
        let mut found = Vec::new();
        for labels in &selectors {
            let query = Query { labels, patience: Patience::Brief, ..Query::within(namespace) };
            found.extend(cluster.list(&resource, query).await.ok()?);
        }
        Some(found)
    };
    let sets = Resource::namespaced("apps/v1", "ReplicaSet", "replicasets");
    let (pods, sets) = futures::join!(list(kinds::pods()), list(sets));
    Scene::new(pods.unwrap_or_default(), sets, Vec::new())
}
