//! The readiness rules, against what the real controllers report.

mod custom;
mod deployments;
mod finishing;
mod jobs;
mod node;
mod sets;
mod story;

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStderr};

use serde_json::{Value, json};

use crate::support::objects::{image, with};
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

/// A container that prints `log` and then behaves as `tag` says.
fn printing(tag: &str, log: &str) -> Value {
    with(&image(tag), json!({"env": [{"name": "LOG", "value": log}]}))
}

/// A run whose stderr is read while it goes.
struct Watched {
    child: Child,
    stderr: BufReader<ChildStderr>,
    said: String,
}

impl Watched {
    fn start(site: &Site, line: &str, objects: &[&Value]) -> Self {
        let mut child = site.start(line, objects);
        Self { stderr: BufReader::new(child.stderr.take().unwrap()), child, said: String::new() }
    }

    /// Reads on until the run has said `text`, which it must do before any error.
    #[track_caller]
    fn hears(&mut self, text: &str) -> &mut Self {
        while !self.said.contains(text) {
            let has_ended = self.stderr.read_line(&mut self.said).unwrap() == 0 || self.said.contains("\nerror: ");
            assert!(!has_ended, "expected {text:?} in:\n{}", self.said);
        }
        self
    }

    fn interrupt(self) -> Run {
        Run::of(std::process::Command::new("kill").args(["-INT", &self.child.id().to_string()])).ok();
        self.finish().exits(130)
    }

    fn finish(mut self) -> Run {
        self.stderr.read_to_string(&mut self.said).unwrap();
        Run { stderr: self.said, ..Run::of_child(self.child) }
    }
}
