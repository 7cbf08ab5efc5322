//! Whether a pod can go on the node.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Api, NAME, Retry, call, get, items, labels, text, volumes};

pub enum Fit {
    Fits,
    /// A volume is being provisioned for it.
    Soon,
    Unschedulable(String),
}

pub fn fit(api: &Api, pod: &Value) -> Result<Fit, Retry> {
    let unschedulable = |why: &str| Ok(Fit::Unschedulable(format!("0/1 nodes are available: {why}.")));
    if pod["spec"]["nodeSelector"].as_object().into_iter().flatten().any(|(key, value)| labels()[key] != *value) {
        return unschedulable("1 node(s) didn't match Pod's node affinity/selector");
    }
    let mut unbound = Vec::new();
    for name in items(&pod["spec"]["volumes"]).iter().filter_map(|volume| claim_name(pod, volume)) {
        let path = format!("/api/v1/namespaces/{}/persistentvolumeclaims/{name}", text(&pod["metadata"]["namespace"]));
        let claim = get(api, &path)?;
        if claim.is_null() {
            return unschedulable(&format!("persistentvolumeclaim {name:?} not found"));
        } else if claim["metadata"]["deletionTimestamp"].is_string() {
            return unschedulable(&format!("persistentvolumeclaim {name:?} is being deleted"));
        } else if claim["status"]["phase"] != "Bound" {
            if volumes::class_of(api, &claim)?["volumeBindingMode"] != "WaitForFirstConsumer" {
                return unschedulable("pod has unbound immediate PersistentVolumeClaims");
            }
            unbound.push(path);
        }
    }
    let selection = json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": NAME}}});
    for path in &unbound {
        call(api, Method::PATCH, path, &selection)?;
    }
    Ok(if unbound.is_empty() { Fit::Fits } else { Fit::Soon })
}

fn claim_name(pod: &Value, volume: &Value) -> Option<String> {
    let generated = || format!("{}-{}", text(&pod["metadata"]["name"]), text(&volume["name"]));
    let named = volume["persistentVolumeClaim"]["claimName"].as_str().map(str::to_owned);
    named.or_else(|| volume["ephemeral"].is_object().then(generated))
}
