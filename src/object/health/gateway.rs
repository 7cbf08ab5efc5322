//! Readiness in the Gateway API, whose objects are refused until their certificates, backends and grants are there.

use serde_json::Value;

use super::{Health, UNSEEN, condition, describe, is_stale};
use crate::object::{Object, items, text};

pub const GROUP: &str = "gateway.networking.k8s.io";

/// The reasons that blame the object's own spec. Any other can clear when another object arrives.
const FINAL_REASONS: [&str; 6] = [
    "IncompatibleFilters",
    "InvalidKind",
    "InvalidRouteKinds",
    "UnsupportedAddress",
    "UnsupportedProtocol",
    "UnsupportedValue",
];

pub fn gateway(object: &Object) -> Health {
    let listener = |report: &Value| match judge(object, report, "Programmed") {
        Health::Ready => Health::Ready,
        Health::Pending(why) => Health::Pending(format!("listener {}: {why}", text(&report["name"]))),
        Health::Failed(why) => Health::Failed(format!("listener {}: {why}", text(&report["name"]))),
    };
    let status = &object["status"];
    worst([judge(object, status, "Programmed")].into_iter().chain(items(&status["listeners"]).iter().map(listener)))
}

/// A parent that the route has left, or whose controller has gone, may keep an old report for good.
pub fn route(object: &Object) -> Health {
    let reports = items(&object["status"]["parents"]);
    let is_current = |report: &&Value| !is_stale(object, condition(report, "Accepted"));
    match reports.iter().any(|report| is_current(&report)) {
        true => worst(reports.iter().filter(is_current).map(|report| judge(object, report, "Accepted"))),
        false if items(&object["spec"]["parentRefs"]).is_empty() => Health::Ready,
        false => judge(object, reports.first().unwrap_or(&Value::Null), "Accepted"),
    }
}

fn worst(verdicts: impl Iterator<Item = Health>) -> Health {
    verdicts.min_by_key(|it| (!matches!(it, Health::Failed(_)), *it == Health::Ready)).unwrap_or(Health::Ready)
}

/// `report` is a status, or a part of one with conditions of its own.
fn judge(object: &Object, report: &Value, goal: &str) -> Health {
    let names = ["Accepted", "ResolvedRefs", goal];
    let refused = || names.into_iter().filter(|name| condition(report, name)["status"] == "False");
    if names.iter().any(|name| is_stale(object, condition(report, name))) {
        Health::pending(UNSEEN)
    } else if let Some(name) = refused().find(|name| FINAL_REASONS.contains(&text(&condition(report, name)["reason"])))
    {
        Health::Failed(describe(report, name))
    } else {
        let obstacle = refused().next().or((condition(report, goal)["status"] != "True").then_some(goal));
        obstacle.map_or(Health::Ready, |name| Health::Pending(describe(report, name)))
    }
}
