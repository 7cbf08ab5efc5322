//! Readiness of custom resources: a table for the kinds of well-known operators, and kstatus's conditions for any kind.

use serde_json::Value;

use super::{Health, UNSEEN, condition, describe, is_stale};
use crate::object::{Object, items, text};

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
    kinds: &'static [&'static str],
    /// All of these make an object ready.
    ready: &'static [Sign],
    /// Any of these makes it failed.
    failed: &'static [Sign],
    /// Whether the status has a report from each of the object's parents, of which one that is ready is enough.
    is_per_parent: bool,
    /// The `spec.type` for which the operator writes no status.
    silent_type: Option<&'static str>,
}

/// The rule of most operators, from which the others are derived.
const fn by_ready(group: &'static str, kinds: &'static [&'static str]) -> Rule {
    Rule { group, kinds, ready: &[True("Ready")], failed: &[], is_per_parent: false, silent_type: None }
}

const GATEWAY_API: &str = "gateway.networking.k8s.io";
const REFUSED: &[Sign] = &[False("Accepted"), False("ResolvedRefs")];

const RULES: &[Rule] = &[
    Rule { ready: &[True("Ready"), NotTrue("Issuing")], ..by_ready("cert-manager.io", &["Certificate"]) },
    by_ready("cert-manager.io", &["Issuer", "ClusterIssuer"]),
    by_ready("external-secrets.io", &["ExternalSecret"]),
    by_ready("keda.sh", &["ScaledObject"]),
    by_ready("kustomize.toolkit.fluxcd.io", &["Kustomization"]),
    by_ready("helm.toolkit.fluxcd.io", &["HelmRelease"]),
    by_ready("source.toolkit.fluxcd.io", &["GitRepository", "OCIRepository", "Bucket", "HelmChart"]),
    Rule { silent_type: Some("oci"), ..by_ready("source.toolkit.fluxcd.io", &["HelmRepository"]) },
    by_ready("image.toolkit.fluxcd.io", &["ImageRepository", "ImagePolicy", "ImageUpdateAutomation"]),
    // Flux's Alert and Provider have no status.
    by_ready("notification.toolkit.fluxcd.io", &["Receiver"]),
    Rule { ready: &[True("Synced")], failed: &[False("Synced")], ..by_ready("bitnami.com", &["SealedSecret"]) },
    Rule { ready: &[True("Programmed")], failed: REFUSED, ..by_ready(GATEWAY_API, &["Gateway"]) },
    Rule { ready: &[True("Accepted")], failed: REFUSED, is_per_parent: true, ..by_ready(GATEWAY_API, &["HTTPRoute"]) },
    Rule { ready: &[Phase("Cluster in healthy state")], ..by_ready("postgresql.cnpg.io", &["Cluster"]) },
    Rule { ready: &[Phase("Healthy")], failed: &[Phase("Degraded")], ..by_ready("argoproj.io", &["Rollout"]) },
    Rule { ready: &[True("Available")], ..by_ready("monitoring.coreos.com", &["Prometheus"]) },
];

pub fn resource(object: &Object) -> Health {
    let rule = RULES.iter().find(|rule| rule.applies_to(object));
    match (by_conventions(object), rule) {
        (Health::Ready, Some(rule)) => rule.judge(object),
        // A rule may know of a failure that the conventions take for a delay.
        (pending @ Health::Pending(_), Some(rule)) => Some(rule.judge(object)).filter(is_failure).unwrap_or(pending),
        (health, _) => health,
    }
}

fn by_conventions(object: &Object) -> Health {
    let (status, has_ready) = (&object["status"], !object.condition("Ready").is_null());
    let ready = [NotTrue("Reconciling"), True("Ready")];
    judge(object, status, if has_ready { &ready } else { &ready[..1] }, &[True("Stalled")])
}

fn is_failure(health: &Health) -> bool {
    matches!(health, Health::Failed(_))
}

impl Rule {
    fn applies_to(&self, object: &Object) -> bool {
        let is_silent = self.silent_type.is_some_and(|silent| object["spec"]["type"] == silent)
            || (self.is_per_parent && items(&object["spec"]["parentRefs"]).is_empty());
        self.group == object.group() && self.kinds.contains(&object.kind()) && !is_silent
    }

    fn judge(&self, object: &Object) -> Health {
        let judge = |report| judge(object, report, self.ready, self.failed);
        if !self.is_per_parent {
            return judge(&object["status"]);
        }
        let verdicts = items(&object["status"]["parents"]).iter().map(judge);
        let decisive = verdicts.min_by_key(|health| (!is_failure(health), *health != Health::Ready));
        decisive.unwrap_or_else(|| judge(&Value::Null))
    }
}

/// `report` is the object's status, or a part of it with conditions of its own.
fn judge(object: &Object, report: &Value, ready: &[Sign], failed: &[Sign]) -> Health {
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
