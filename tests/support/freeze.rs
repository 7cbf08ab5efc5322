//! Holds a real controller's report still, for a test of a state that otherwise lasts an instant.

use reqwest::Method;
use serde_json::{Value, json};

use super::objects::{admission_policy, running, with, workload};
use super::{Site, eventually};

/// Denies every write to the status of the site's Deployments or ReplicaSets, for each until it is thawed.
pub fn freeze_statuses(site: &Site, kind: &str) {
    let resource = format!("{}s/status", kind.to_lowercase());
    let constraints = json!({
        "resourceRules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": [resource]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": site.name}},
        "objectSelector": {"matchExpressions": [{"key": "thawed", "operator": "DoesNotExist"}]},
    });
    let policy = json!({"spec": {"matchConstraints": constraints, "validations": [{"expression": "false"}]}});
    site.create(&admission_policy("ValidatingAdmissionPolicy", &site.name, policy));
    let binding = json!({"spec": {"policyName": site.name, "validationActions": ["Deny"]}});
    site.create(&admission_policy("ValidatingAdmissionPolicyBinding", &site.name, binding));
    await_status_code(site, kind, 422);
}

/// Waits until a write to a status of this kind gets `code`. A change to a policy takes up to a second to apply.
fn await_status_code(site: &Site, kind: &str, code: u16) {
    let probe = site.create(&with(&workload(kind, "probe", running(json!({}))), json!({"spec": {"replicas": 0}})));
    let target = format!("{}/status?dryRun=All", site.path(&probe));
    eventually(&format!("a status gets {code}"), || site.lab.api.send(Method::PATCH, &target, &json!({})).0 == code);
    site.remove(&probe);
}

/// The edit also makes the controller look at the object again.
pub fn thaw(site: &Site, object: &Value) {
    site.edit(object, json!({"metadata": {"labels": {"thawed": "yes"}}}));
}

/// Objects that do not exist yet are thawed too. The others are edited, since each denial has doubled the controller's
/// pause before it retries them, which can grow past a run's timeout.
pub fn thaw_all(site: &Site, kind: &str) {
    site.remove(&admission_policy("ValidatingAdmissionPolicyBinding", &site.name, json!({})));
    await_status_code(site, kind, 200);
    for frozen in site.live(&workload(kind, "", json!({})))["items"].as_array().unwrap() {
        thaw(site, &with(frozen, json!({"apiVersion": "apps/v1", "kind": kind})));
    }
}
