//! The storage provisioner. It makes and deletes volumes, and Kubernetes' own binder does the rest.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Api, Retry, call, get, text};

const DRIVER: &str = "lab.example.test";
const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";
const VOLUMES: &str = "/api/v1/persistentvolumes";

pub fn create_classes(api: &Api) {
    for (name, mode, is_default) in [("standard", "Immediate", "true"), ("first-use", "WaitForFirstConsumer", "false")]
    {
        let metadata =
            json!({"name": name, "annotations": {"storageclass.kubernetes.io/is-default-class": is_default}});
        api.ok(Method::POST, CLASSES, &json!({"metadata": metadata, "provisioner": DRIVER, "volumeBindingMode": mode}));
    }
}

/// Null if the claim names no class that exists.
pub fn class_of(api: &Api, claim: &Value) -> Result<Value, Retry> {
    match text(&claim["spec"]["storageClassName"]) {
        "" => Ok(Value::Null),
        name => get(api, &format!("{CLASSES}/{name}")),
    }
}

pub fn provision(api: &Api, claim: &Value) -> Result<(), Retry> {
    let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
    // The binder sets this once it has found no volume that fits and, if the class asks for one, a pod has come.
    let provisioner = &metadata["annotations"]["volume.kubernetes.io/storage-provisioner"];
    if provisioner.is_null() || spec["volumeName"].is_string() || metadata["deletionTimestamp"].is_string() {
        return Ok(());
    }
    let name = format!("pvc-{}", text(&metadata["uid"]));
    if !get(api, &format!("{VOLUMES}/{name}"))?.is_null() {
        return Ok(());
    }
    let volume = json!({
        "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": provisioner}},
        "spec": {
            "accessModes": spec["accessModes"],
            "capacity": spec["resources"]["requests"],
            "claimRef": {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "namespace": metadata["namespace"],
                "name": metadata["name"],
                "uid": metadata["uid"],
            },
            "csi": {"driver": DRIVER, "volumeHandle": name},
            "persistentVolumeReclaimPolicy": class_of(api, claim)?["reclaimPolicy"].as_str().unwrap_or("Delete"),
            "storageClassName": spec["storageClassName"],
            "volumeMode": spec["volumeMode"],
        },
    });
    call(api, Method::POST, VOLUMES, &volume).map(drop)
}

pub fn reclaim(api: &Api, volume: &Value) -> Result<(), Retry> {
    let (metadata, spec) = (&volume["metadata"], &volume["spec"]);
    let is_spent = volume["status"]["phase"] == "Released" && spec["persistentVolumeReclaimPolicy"] == "Delete";
    if !is_spent || spec["csi"].is_null() || metadata["deletionTimestamp"].is_string() {
        return Ok(());
    }
    let options = json!({"preconditions": {"resourceVersion": metadata["resourceVersion"]}});
    call(api, Method::DELETE, &format!("{VOLUMES}/{}", text(&metadata["name"])), &options).map(drop)
}
