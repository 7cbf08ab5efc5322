//! Helm's and Argo CD's hooks, on real controllers.

mod never;

use serde_json::Value;

use crate::support::objects::*;

const HELM: &str = "helm.sh/hook";
const ARGO_CD: &str = "argocd.argoproj.io/hook";

/// A Job that is a hook at these moments, in Helm's words. Its image's tag directs the lab's node.
fn hook(name: &str, moments: &str, tag: &str) -> Value {
    let job = job(name, &format!("example.test/app:{tag}"));
    annotated(&with(&job, serde_json::json!({"spec": {"backoffLimit": 0}})), HELM, moments)
}
