//! Kubernetes objects as JSON, and what can be read from one without a cluster.

mod filter;
mod id;
mod manifest;
mod selector;

use std::ops::Deref;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use filter::{Filter, Target};
pub use id::Id;
pub use manifest::{Manifest, Origin};
pub use selector::Selector;

/// Any object. Accessors read a missing or mistyped field as empty, since files and clusters can send anything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Object(pub Value);

impl Object {
    pub fn api_version(&self) -> &str {
        text(&self.0["apiVersion"])
    }

    pub fn group(&self) -> &str {
        group_of(self.api_version())
    }

    pub fn kind(&self) -> &str {
        text(&self.0["kind"])
    }

    pub fn name(&self) -> &str {
        text(&self.0["metadata"]["name"])
    }

    /// Empty if the object names none.
    pub fn namespace(&self) -> &str {
        text(&self.0["metadata"]["namespace"])
    }

    pub fn id(&self) -> Id {
        Id::new(self.group(), self.kind(), self.namespace(), self.name())
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][key].as_str()
    }

    /// Sets the field at `path`, making maps on the way.
    pub fn set(&mut self, path: &[&str], value: impl Into<Value>) {
        let mut slot = &mut self.0;
        for key in path {
            if !slot.is_object() {
                *slot = Value::Object(Map::new());
            }
            slot = &mut slot[*key];
        }
        *slot = value.into();
    }

    pub fn set_annotation(&mut self, key: &str, value: impl Into<Value>) {
        self.set(&["metadata", "annotations", key], value);
    }

    /// Takes out the field at `path`.
    pub fn remove(&mut self, path: &[&str]) -> Option<Value> {
        let (last, parents) = path.split_last()?;
        parents.iter().try_fold(&mut self.0, |value, key| value.get_mut(key))?.as_object_mut()?.remove(*last)
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

/// The group of an `apiVersion`; empty for the core group.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// A string's text; empty for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list's items; none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A map's entries; none for anything else.
pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
