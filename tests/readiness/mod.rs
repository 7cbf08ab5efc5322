//! The readiness rules, against what the real controllers report.

mod custom;
mod deployments;
mod jobs;
mod node;
mod sets;

use serde_json::Value;

use crate::support::{Run, Site, eventually};

/// Waits until the object's status has `expected` at `pointer`, and returns that status.
#[track_caller]
fn await_status(site: &Site, object: &Value, pointer: &str, expected: impl Into<Value>) -> Value {
    let (expected, mut status) = (expected.into(), Value::Null);
    eventually(&format!("{} has {pointer}={expected}", site.path(object)), || {
        status = site.live(object)["status"].take();
        status.pointer(pointer) == Some(&expected)
    });
    status
}

/// Waits until the object has a condition with this type or reason.
#[track_caller]
fn await_condition(site: &Site, object: &Value, word: &str) {
    eventually(&format!("{} reports {word}", site.path(object)), || {
        let conditions = site.live(object)["status"]["conditions"].take();
        conditions.as_array().is_some_and(|all| all.iter().any(|it| it["type"] == word || it["reason"] == word))
    });
}

#[track_caller]
fn becomes_ready(site: &Site, object: &Value) {
    site.with("update --wait --timeout 90s", &[object]).ok();
}

/// Asserts that a wait for the object times out, and does not fail before that.
#[track_caller]
fn stays_unready(site: &Site, object: &Value) -> Run {
    site.with("update --wait --timeout 1s", &[object]).exits(1).says("is not ready after 1s")
}
