//! Secret values outside a Secret's data and the listed fields: in a nested Secret, or where a chart has copied one.
//!
//! For storing, such a field counts as listed, so it stays in its object's namespace like any other value. An object
//! that comes back with its values is again as it was released.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Content, Home, Summary};
use crate::object::Object;
use crate::object::secret::fields::{self, Pointer};

/// On an object in a Secret of values: its `Note`.
const NOTE: &str = "deploy.gitops/repeats";

#[derive(Default)]
pub struct Repeats {
    pub fields: Vec<Pointer>,
    /// As the fields spell them.
    pub values: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
struct Note {
    values: BTreeSet<String>,
    /// The fields that the object itself lists.
    listed: Option<String>,
}

impl Content {
    /// Comes before the revision is sealed.
    pub fn note_repeats(&mut self, home: &Home, summary: &Summary, find: impl Fn(&Object) -> Repeats) {
        for stored in self.objects.iter_mut().chain(&mut self.hooks) {
            let object = stored.open();
            let (Repeats { fields, values }, namespace) = (find(&object), object.namespace());
            // A cluster-scoped object has no namespace to keep it, and a rollback needs a webhook's certificate.
            if fields.is_empty() || (summary.secret_values && (namespace.is_empty() || namespace == home.namespace)) {
                self.repeated_values.extend(values);
                continue;
            }
            stored.edit(|object| {
                let listed = object.annotation(fields::ANNOTATION).map(str::to_owned);
                fields::mark(object, fields);
                object.set_annotation(NOTE, json!(Note { values, listed }).to_string());
            });
        }
    }
}

/// The object as a revision's own Secrets have it if its values are elsewhere.
pub(super) fn redacted(mut object: Object) -> Object {
    if object.annotation(NOTE).is_some() {
        object.remove_annotation(NOTE);
    }
    fields::redacted(object)
}

/// Undoes `note_repeats`, and returns the values.
pub(super) fn take_note(object: &mut Object) -> BTreeSet<String> {
    let note = object.annotation(NOTE).and_then(|json| serde_json::from_str(json).ok());
    let Some(Note { values, listed }) = note else { return BTreeSet::new() };
    object.remove_annotation(NOTE);
    match listed {
        Some(listed) => object.set_annotation(fields::ANNOTATION, listed),
        None => object.remove_annotation(fields::ANNOTATION),
    }
    values
}
