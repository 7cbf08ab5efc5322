//! Helm's and Argo CD's hooks, on real controllers.

mod against_helm;
mod due;
mod interrupted;
mod leftovers;
mod never;
mod order;

use serde_json::{Value, json};

use crate::support::Site;
use crate::support::objects::*;

const HELM: &str = "helm.sh/hook";
const ARGO_CD: &str = "argocd.argoproj.io/hook";

/// A Job that is a hook at these moments, in Helm's words. Its image's tag directs the lab's node.
fn hook(name: &str, moments: &str, tag: &str) -> Value {
    let job = job(name, &format!("example.test/app:{tag}"));
    annotated(&with(&job, json!({"spec": {"backoffLimit": 0}})), HELM, moments)
}

const MIGRATION: &str = "pre-install,pre-upgrade";

fn deleted_when(hook: &Value, policy: &str) -> Value {
    annotated(hook, "helm.sh/hook-delete-policy", policy)
}

fn settings(version: u32) -> Value {
    config_map_of("settings", json!({"version": version.to_string()}))
}

/// The workloads whose pods have started so far, in order.
fn started(site: &Site) -> String {
    let starts = site.pods().journal().into_iter().filter(|entry| entry.exit_code.is_none());
    starts.map(|entry| entry.workload).collect::<Vec<_>>().join(" ")
}
