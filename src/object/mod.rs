//! Kubernetes objects as JSON, and what can be read from one without a cluster.

mod catalog;
pub mod data;
mod filter;
pub mod health;
pub mod hook;
mod id;
pub mod kinds;
pub mod managers;
mod manifest;
pub mod marks;
pub mod merge;
mod packed;
pub mod permissions;
pub mod pod;
pub mod record;
mod references;
pub mod schema;
pub mod secret;
mod selector;

use std::ops::Deref;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use catalog::{Catalog, Resource};
pub use filter::{Filter, Target};
pub use id::{Id, home_group};
pub use manifest::{Manifest, Origin};
pub use packed::Packed;
pub use references::{is_user_kind, references};
pub use selector::{Selector, is_label_key, is_label_value};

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

    /// A hook that gets a new name on each run goes by its `generateName`.
    pub fn id(&self) -> Id {
        let name = if self.name().is_empty() { text(&self.0["metadata"]["generateName"]) } else { self.name() };
        Id::new(self.group(), self.kind(), self.namespace(), name)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.group() == group
    }

    pub fn uid(&self) -> &str {
        text(&self.0["metadata"]["uid"])
    }

    pub fn resource_version(&self) -> &str {
        text(&self.0["metadata"]["resourceVersion"])
    }

    /// In UTC and whole seconds, so two compare as text.
    pub fn created(&self) -> &str {
        text(&self.0["metadata"]["creationTimestamp"])
    }

    pub fn is_terminating(&self) -> bool {
        self.0["metadata"]["deletionTimestamp"].is_string()
    }

    pub fn owners(&self) -> &[Value] {
        items(&self.0["metadata"]["ownerReferences"])
    }

    /// The reference to the owner that manages this object.
    pub fn controller(&self) -> Option<&Value> {
        self.owners().iter().find(|owner| owner["controller"] == true)
    }

    /// What Kubernetes deletes this object with, although no owner reference says so: the Service of Endpoints, and
    /// the ServiceAccount of a token.
    pub fn implied_owner(&self) -> Option<Id> {
        let service = self.is("", "Endpoints").then(|| Id::new("", "Service", self.namespace(), self.name()));
        service.or_else(|| secret::account_of_token(self))
    }

    /// The entry of `status.conditions` of this type; null if there is none.
    pub fn condition(&self, name: &str) -> &Value {
        items(&self.0["status"]["conditions"]).iter().find(|it| it["type"] == name).unwrap_or(&Value::Null)
    }

    /// Drops all but the type and the metadata.
    pub fn into_metadata(mut self) -> Self {
        if let Some(fields) = self.0.as_object_mut() {
            fields.retain(|key, _| matches!(key.as_str(), "apiVersion" | "kind" | "metadata"));
        }
        self
    }

    /// Drops the status and the metadata that only the server sets.
    pub fn without_server_fields(mut self) -> Self {
        const SERVER_SET: [&str; 8] = [
            "uid",
            "resourceVersion",
            "generation",
            "creationTimestamp",
            "deletionTimestamp",
            "deletionGracePeriodSeconds",
            "managedFields",
            "selfLink",
        ];
        self.remove(&["status"]);
        for field in SERVER_SET {
            self.remove(&["metadata", field]);
        }
        self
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

    /// Removes an annotation, and the map with it if that leaves it empty.
    pub fn remove_annotation(&mut self, key: &str) {
        self.remove(&["metadata", "annotations", key]);
        if entries(&self.0["metadata"]["annotations"]).next().is_none() {
            self.remove(&["metadata", "annotations"]);
        }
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
