//! Readiness of custom resources: kstatus's conditions and the `Ready` column, and a table for operators that say it otherwise.

use serde_json::Value;

use super::{Health, Known, UNSEEN, condition, describe, is_stale, number};
use crate::object::{Id, Object, group_of, text};

use Sign::{False, NotTrue, Phase, True};

/// Something that a status can say.
enum Sign {
    /// About the condition of this type.
    True(&'static str),
    False(&'static str),
    NotTrue(&'static str),
    Phase(&'static str),
}

struct Rule {
    group: &'static str,
    kind: &'static str,
    /// All of these make an object ready.
    ready: &'static [Sign],
    /// Any of these makes it failed.
    failed: &'static [Sign],
}

const RULES: &[Rule] = &[
    Rule { group: "cert-manager.io", kind: "Certificate", ready: &[True("Ready"), NotTrue("Issuing")], failed: &[] },
    Rule { group: "bitnami.com", kind: "SealedSecret", ready: &[True("Synced")], failed: &[False("Synced")] },
    Rule { group: "postgresql.cnpg.io", kind: "Cluster", ready: &[Phase("Cluster in healthy state")], failed: &[] },
    Rule { group: "argoproj.io", kind: "Rollout", ready: &[Phase("Healthy")], failed: &[Phase("Degraded")] },
    Rule { group: "monitoring.coreos.com", kind: "Prometheus", ready: &[True("Available")], failed: &[] },
];

pub fn resource(object: &Object, known: Known) -> Health {
    if has_stale_workload(object, known.workload) {
        return Health::pending(UNSEEN);
    }
    let rule = RULES.iter().find(|rule| object.is(rule.group, rule.kind));
    // Flux writes no status for such a repository.
    let is_silent = object.is("source.toolkit.fluxcd.io", "HelmRepository") && object["spec"]["type"] == "oci";
    match (by_conventions(object), rule.map(|rule| judge(object, rule.ready, rule.failed)), known.column) {
        // A rule may know of a failure that the conventions take for a delay.
        (Health::Ready, Some(health), _) | (Health::Pending(_), Some(health @ Health::Failed(_)), _) => health,
        (Health::Ready, None, Some(column)) if !is_silent && object.condition("Ready").is_null() => {
            column.judge(object)
        }
        (health, ..) => health,
    }
}

/// The Deployment that an Argo Rollout takes its pod template from.
pub fn workload_of(object: &Object) -> Option<Id> {
    let named = object["spec"].get("workloadRef").filter(|_| object.is("argoproj.io", "Rollout"))?;
    Some(Id::new(group_of(text(&named["apiVersion"])), text(&named["kind"]), object.namespace(), text(&named["name"])))
}

/// A change of that Deployment leaves the Rollout's own generation as it is.
fn has_stale_workload(object: &Object, workload: Option<&Object>) -> bool {
    let noted = number(&object["metadata"]["annotations"]["rollout.argoproj.io/workload-generation"]);
    let current = noted.max(workload.and_then(|it| it["metadata"]["generation"].as_i64()));
    workload_of(object).is_some() && number(&object["status"]["workloadObservedGeneration"]) < current
}

fn by_conventions(object: &Object) -> Health {
    let ready = [NotTrue("Reconciling"), True("Ready")];
    judge(object, if object.condition("Ready").is_null() { &ready[..1] } else { &ready }, &[True("Stalled")])
}

fn judge(object: &Object, ready: &[Sign], failed: &[Sign]) -> Health {
    let report = &object["status"];
    if ready.iter().chain(failed).any(|sign| sign.is_outdated(object, report)) {
        Health::pending(UNSEEN)
    } else if let Some(sign) = failed.iter().find(|sign| sign.holds(report)) {
        Health::Failed(sign.describe(report))
    } else {
        ready.iter().find(|sign| !sign.holds(report)).map_or(Health::Ready, |it| Health::Pending(it.describe(report)))
    }
}

impl Sign {
    fn holds(&self, report: &Value) -> bool {
        match *self {
            True(name) => condition(report, name)["status"] == "True",
            False(name) => condition(report, name)["status"] == "False",
            NotTrue(name) => condition(report, name)["status"] != "True",
            Phase(phase) => report["phase"] == phase,
        }
    }

    fn is_outdated(&self, object: &Object, report: &Value) -> bool {
        match *self {
            True(name) | False(name) => is_stale(object, condition(report, name)),
            // An operator may leave such a condition behind for good once its work is done.
            NotTrue(_) | Phase(_) => false,
        }
    }

    /// What the report says on this sign's subject.
    fn describe(&self, report: &Value) -> String {
        match *self {
            True(name) | False(name) | NotTrue(name) => describe(report, name),
            Phase(_) => {
                let phase = format!("its phase is {}", report["phase"].as_str().unwrap_or("not reported yet"));
                super::join([&phase, text(&report["phaseReason"]), text(&report["message"])])
            }
        }
    }
}
