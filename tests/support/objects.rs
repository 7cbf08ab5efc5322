//! Small, valid objects for tests to start from.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{RECORD, TAG};

pub fn object(api_version: &str, kind: &str, name: &str, body: Value) -> Value {
    with(&json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}), body)
}

/// `base` with a merge patch applied.
pub fn with(base: &Value, patch: Value) -> Value {
    let mut object = base.clone();
    json_patch::merge(&mut object, &patch);
    object
}

pub fn annotated(base: &Value, key: &str, value: &str) -> Value {
    with(base, json!({"metadata": {"annotations": {key: value}}}))
}

pub fn labelled(base: &Value, key: &str, value: &str) -> Value {
    with(base, json!({"metadata": {"labels": {key: value}}}))
}

pub fn inside(base: &Value, namespace: &str) -> Value {
    with(base, json!({"metadata": {"namespace": namespace}}))
}

pub fn finalized(base: &Value) -> Value {
    with(base, json!({"metadata": {"finalizers": ["example.test/hold"]}}))
}

/// With `owner`, a live object, as its controller.
pub fn owned_by(base: &Value, owner: &Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    let reference =
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "controller": true});
    with(base, json!({"metadata": {"ownerReferences": [reference]}}))
}

pub fn namespace(name: &str) -> Value {
    object("v1", "Namespace", name, json!({}))
}

pub fn config_map(name: &str) -> Value {
    config_map_of(name, json!({"key": "value"}))
}

pub fn config_map_of(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", name, json!({"data": data}))
}

pub fn secret(name: &str, values: Value) -> Value {
    object("v1", "Secret", name, json!({"stringData": values}))
}

pub fn service(name: &str, spec: Value) -> Value {
    object(
        "v1",
        "Service",
        name,
        json!({"spec": with(&json!({"selector": {"app": name}, "ports": [{"port": 80}]}), spec)}),
    )
}

pub fn claim(name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", name, json!({"spec": spec}))
}

/// A pod spec with one container, `main`, that has these further fields.
pub fn running(container: Value) -> Value {
    json!({"containers": [with(&json!({"name": "main", "image": "example.test/app:1"}), container)]})
}

/// A pod spec that mounts a ConfigMap, a Secret or a claim.
pub fn mounting(source: &Value) -> Value {
    let name = &source["metadata"]["name"];
    let volume = match source["kind"].as_str().unwrap() {
        "ConfigMap" => json!({"name": "volume", "configMap": {"name": name}}),
        "Secret" => json!({"name": "volume", "secret": {"secretName": name}}),
        _ => json!({"name": "volume", "persistentVolumeClaim": {"claimName": name}}),
    };
    with(&running(json!({})), json!({"volumes": [volume]}))
}

pub fn pod(name: &str, spec: Value) -> Value {
    object("v1", "Pod", name, json!({"spec": spec}))
}

pub fn workload(kind: &str, name: &str, pod_spec: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec});
    object("apps/v1", kind, name, json!({"spec": {"selector": {"matchLabels": {"app": name}}, "template": template}}))
}

/// The StatefulSet `db`, whose claims go when it is scaled down.
pub fn set_that_deletes_claims(replicas: u32) -> Value {
    let spec = json!({
        "replicas": replicas,
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim("")["spec"]}],
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
    });
    with(&workload("StatefulSet", "db", running(json!({}))), json!({"spec": spec}))
}

pub fn deployment(name: &str) -> Value {
    deployment_of(name, json!({}))
}

/// A Deployment whose container has these further fields.
pub fn deployment_of(name: &str, container: Value) -> Value {
    workload("Deployment", name, running(container))
}

/// A container's fields for an image with this tag, which tells the lab's node how the container behaves.
pub fn image(tag: &str) -> Value {
    json!({"image": format!("example.test/app:{tag}")})
}

pub fn job(name: &str, image: &str) -> Value {
    let spec = with(&running(json!({"image": image})), json!({"restartPolicy": "Never"}));
    object("batch/v1", "Job", name, json!({"spec": {"template": {"spec": spec}}}))
}

/// The status of a Job that has ended, as the server insists on it.
pub fn job_status(has_failed: bool) -> Value {
    let time = "2026-01-01T00:00:00Z";
    let condition = |name| json!({"type": name, "status": "True", "reason": "BackoffLimitExceeded"});
    match has_failed {
        true => {
            json!({"startTime": time, "failed": 1, "conditions": [condition("FailureTarget"), condition("Failed")]})
        }
        false => {
            let conditions = [condition("SuccessCriteriaMet"), condition("Complete")];
            json!({"startTime": time, "completionTime": time, "succeeded": 1, "conditions": conditions})
        }
    }
}

pub fn autoscaler(version: &str, target: &str) -> Value {
    let target_ref = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": target});
    let spec = json!({"scaleTargetRef": target_ref, "maxReplicas": 20});
    object(&format!("autoscaling/{version}"), "HorizontalPodAutoscaler", target, json!({"spec": spec}))
}

/// The CRD of `Widget` in the group `SITE.test`, whose spec has these properties.
pub fn widget_crd(site: &str, properties: Value) -> Value {
    let spec = json!({"type": "object", "properties": with(&json!({"size": {"type": "integer"}}), properties)});
    let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": status}}});
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let names = json!({"kind": "Widget", "plural": "widgets"});
    let spec = json!({"group": format!("{site}.test"), "scope": "Namespaced", "names": names, "versions": [version]});
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("widgets.{site}.test"),
        json!({"spec": spec}),
    )
}

pub fn widget(site: &str, name: &str, spec: Value) -> Value {
    object(&format!("{site}.test/v1"), "Widget", name, json!({"spec": spec}))
}

/// The rules of a Role with every right on `kinds`, and the lists that any deletion may need.
pub fn rights_to_prune(kinds: &[&str]) -> Value {
    let workloads = ["deployments", "replicasets", "statefulsets", "daemonsets", "jobs", "cronjobs"];
    let listed = [&["pods", "persistentvolumeclaims"][..], &workloads].concat();
    json!([
        {"apiGroups": ["*"], "resources": kinds, "verbs": ["*"]},
        {"apiGroups": ["*"], "resources": listed, "verbs": ["list"]},
    ])
}

pub fn tagged(base: &Value, tag: &str) -> Value {
    labelled(&annotated(base, TAG, tag), TAG, tag)
}

/// `config` as kubecfg sends it: tagged, and with a record of exactly what the input said.
pub fn as_kubecfg_left_it(config: &Value, tag: &str) -> Value {
    let config = tagged(config, tag);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    writeln!(gzip, "{config}").unwrap();
    annotated(&config, RECORD, &BASE64_STANDARD.encode(gzip.finish().unwrap()))
}

pub fn record_of(live: &Value) -> Value {
    serde_json::from_str(&unpack(&live["metadata"]["annotations"][RECORD])).unwrap()
}

/// The text inside gzip and base64.
pub fn unpack(encoded: &Value) -> String {
    let mut text = String::new();
    flate2::read::GzDecoder::new(&BASE64_STANDARD.decode(encoded.as_str().unwrap()).unwrap()[..])
        .read_to_string(&mut text)
        .unwrap();
    text
}

pub fn base64(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

/// Text that does not compress.
pub fn noise(seed: u64, length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| random.alphanumeric()).collect()
}

/// A ValidatingAdmissionPolicy or its binding, in the version that the lab serves.
pub fn admission_policy(kind: &str, name: &str, body: Value) -> Value {
    let version = if crate::lab::programs::has_only_beta_policies() { "v1beta1" } else { "v1" };
    object(&format!("admissionregistration.k8s.io/{version}"), kind, name, body)
}

/// A ServiceAccount, and a token Secret of the same name that belongs to it.
pub fn account_and_token(name: &str) -> [Value; 2] {
    let token = object("v1", "Secret", name, json!({"type": "kubernetes.io/service-account-token"}));
    [object("v1", "ServiceAccount", name, json!({})), annotated(&token, "kubernetes.io/service-account.name", name)]
}
