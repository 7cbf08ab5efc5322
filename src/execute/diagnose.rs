//! Explains a wait that failed: what is not ready, its pods' troubles and recent warning events.

use std::collections::HashSet;
use std::time::Duration;

use futures::future::join_all;

use super::Executor;
use super::wait::Straggler;
use crate::cluster::Reader;
use crate::cluster::{Patience, Query};
use crate::health::{Health, pod_trouble};
use crate::object::{Object, Resource, entries, kinds, text};
use crate::problem::{Problem, some_of};

/// The rest are only named.
const EXPLAINED: usize = 10;
const LINES_OF_EACH: usize = 3;
const TIME_LIMIT: Duration = Duration::from_secs(5);

impl Executor<'_> {
    pub(super) async fn diagnose(&self, stragglers: Vec<Straggler<'_>>) -> Vec<Problem> {
        let (first, rest) = stragglers.split_at(stragglers.len().min(EXPLAINED));
        let mut problems = join_all(first.iter().map(|straggler| self.explain(straggler))).await;
        if !rest.is_empty() {
            problems
                .push(Problem::new(format!("the wait also timed out for {}", some_of(rest.iter().map(|it| it.id)))));
        }
        problems
    }

    async fn explain(&self, straggler: &Straggler<'_>) -> Problem {
        let (id, timeout) = (straggler.id, humantime::format_duration(self.timeout));
        let mut lines = vec![straggler.health.why().to_owned()];
        if let Some(object) = straggler.object.as_ref().filter(|_| !straggler.is_deletion) {
            lines.extend(tokio::time::timeout(TIME_LIMIT, self.evidence(object)).await.unwrap_or_default());
        }
        let problem = match straggler.health {
            Health::Failed(_) => Problem::new(format!("{id} has failed")),
            _ if straggler.is_deletion => Problem::new(format!("{id} is still there after {timeout}")).hint(
                "see to the controller behind the finalizer, or raise --timeout; deploy never removes a finalizer",
            ),
            _ => Problem::new(format!("{id} is not ready after {timeout}")),
        };
        problem.relaying(lines.join("\n  "))
    }

    /// Whatever can be read. An account without access to pods or events just gets less.
    async fn evidence(&self, object: &Object) -> Vec<String> {
        let query = Query { patience: Patience::Brief, ..Query::within(object.namespace()) };
        let labels =
            entries(&object["spec"]["selector"]["matchLabels"]).map(|(key, value)| format!("{key}={}", text(value)));
        let labels = labels.collect::<Vec<_>>().join(",");
        let pods = match labels.is_empty() {
            true => Vec::new(),
            false => self.cluster.list(&kinds::pods(), query.labelled(&labels)).await.unwrap_or_default(),
        };
        let troubles = pods.iter().filter_map(|pod| Some(format!("pod {}: {}", pod.name(), pod_trouble(pod)?)));

        let subjects: HashSet<(&str, &str)> = pods.iter().chain([object]).map(|it| (it.kind(), it.name())).collect();
        let is_relevant = |event: &Object| {
            let (kind, name) = (text(&event["involvedObject"]["kind"]), text(&event["involvedObject"]["name"]));
            let is_replica_set =
                kind == "ReplicaSet" && name.rsplit_once('-').is_some_and(|(owner, _)| owner == object.name());
            is_replica_set || subjects.contains(&(kind, name))
        };
        let (resource, warnings) =
            (Resource::namespaced("v1", "Event", "events"), Query { fields: "type=Warning", ..query });
        let mut events = self.cluster.list_where(&resource, warnings, is_relevant).await.unwrap_or_default();
        events.sort_by_key(|it| text(&it["lastTimestamp"]).max(text(&it["metadata"]["creationTimestamp"])).to_owned());
        let events = events.iter().rev().map(|event| {
            format!(
                "event on {}: {}: {}",
                text(&event["involvedObject"]["name"]),
                text(&event["reason"]),
                text(&event["message"])
            )
        });
        troubles.take(LINES_OF_EACH).chain(events.take(LINES_OF_EACH)).collect()
    }
}
