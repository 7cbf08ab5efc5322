//! Where a run goes: its context, server and tag.

use serde_json::{Value, json};

#[derive(Default)]
pub struct Destination {
    pub context: Option<String>,
    pub server: Option<String>,
    pub tag: Option<String>,
}

impl Destination {
    /// `None` for a run that has no cluster.
    pub fn sentence(&self) -> Option<String> {
        let name =
            |noun, value: &Option<String>| value.as_ref().map_or(format!("no {noun}"), |it| format!("{noun} {it}"));
        let server = self.server.as_ref()?;
        Some(format!("{}, server {server}, {}", name("context", &self.context), name("tag", &self.tag)))
    }

    pub fn add_to(&self, document: &mut Value) {
        for (field, value) in [("context", &self.context), ("server", &self.server), ("tag", &self.tag)] {
            document[field] = json!(value);
        }
    }
}
