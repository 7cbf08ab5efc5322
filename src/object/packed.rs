//! An object that can be held as JSON text, which takes a seventh of the memory of its tree.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize, Serializer};

use super::{Object, group_of, marks, secret};

/// Dereferencing unpacks the object, and keeps the tree until the next [`Packed::pack`]. So that is always right, but a
/// pass over all objects of a run should use [`Packed::open`] or the accessors here, which keep nothing. A clone
/// copies neither the tree nor the text.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Object")]
pub struct Packed {
    /// At least one of these two is there.
    tree: OnceLock<Arc<Object>>,
    json: Option<Arc<str>>,
    outline: Arc<OnceLock<Outline>>,
}

/// What the accessors say. A run asks for these many times, and they are worked out once.
#[derive(Debug)]
struct Outline {
    api_version: Box<str>,
    uid: Box<str>,
    tag: Option<Box<str>>,
    is_terminating: bool,
    has_record: bool,
    has_replicas: bool,
    has_restart_marks: bool,
    is_left_behind: bool,
    is_shared: bool,
    lists_secret_fields: bool,
    may_hold_values: bool,
}

impl Outline {
    fn of(object: &Object) -> Self {
        let in_template = &object["spec"]["template"]["metadata"]["annotations"];
        Self {
            api_version: object.api_version().into(),
            uid: object.uid().into(),
            tag: marks::tag(object).map(Box::from),
            is_terminating: object.is_terminating(),
            has_record: object.annotation(marks::RECORD).is_some(),
            has_replicas: object["spec"]["replicas"].is_number(),
            has_restart_marks: object.annotation(marks::RESTARTS).is_some()
                || in_template[marks::RESTARTED_FOR].is_string(),
            is_left_behind: object.annotation(marks::LEFT_BY).is_some(),
            is_shared: marks::is_shared(object),
            lists_secret_fields: secret::fields::has_any(object),
            may_hold_values: secret::may_hold_values(object),
        }
    }
}

impl Packed {
    pub fn new(object: Object, packs: bool) -> Self {
        let mut packed = Self::from(object);
        // Now is the cheapest time, since the processor has just had the tree in its cache.
        packed.outline();
        if packs {
            packed.pack();
        }
        packed
    }

    /// Frees the tree.
    pub fn pack(&mut self) {
        if self.json.is_none() {
            self.outline();
            self.json = Some(serde_json::to_string(&**self).expect("any JSON value can be written").into());
        }
        self.tree.take();
    }

    #[cfg(test)]
    pub fn has_tree(&self) -> bool {
        self.tree.get().is_some()
    }

    pub fn open(&self) -> Cow<'_, Object> {
        self.tree.get().map_or_else(|| Cow::Owned(self.unpack()), |tree| Cow::Borrowed(&**tree))
    }

    pub fn into_object(mut self) -> Object {
        self.tree.take().map_or_else(|| self.unpack(), Arc::unwrap_or_clone)
    }

    /// Changes the object, which stays packed if it was.
    pub fn edit(&mut self, change: impl FnOnce(&mut Object)) {
        let (packs, mut object) = (self.json.is_some(), std::mem::take(self).into_object());
        change(&mut object);
        *self = Self::new(object, packs);
    }

    fn unpack(&self) -> Object {
        // What a cluster sent has been through this parser once, and an input that is too deep for it is refused.
        serde_json::from_str(self.json.as_deref().unwrap_or_default()).expect("what was packed can be read")
    }

    fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| Outline::of(self))
    }

    pub fn api_version(&self) -> &str {
        &self.outline().api_version
    }

    pub fn group(&self) -> &str {
        group_of(self.api_version())
    }

    pub fn uid(&self) -> &str {
        &self.outline().uid
    }

    pub fn tag(&self) -> Option<&str> {
        self.outline().tag.as_deref()
    }

    pub fn is_terminating(&self) -> bool {
        self.outline().is_terminating
    }

    /// Whether it has the last-applied annotation, whatever that holds.
    pub fn has_record(&self) -> bool {
        self.outline().has_record
    }

    pub fn is_left_behind(&self) -> bool {
        self.outline().is_left_behind
    }

    pub fn is_shared(&self) -> bool {
        self.outline().is_shared
    }

    pub fn has_replicas(&self) -> bool {
        self.outline().has_replicas
    }

    pub fn has_restart_marks(&self) -> bool {
        self.outline().has_restart_marks
    }

    pub fn lists_secret_fields(&self) -> bool {
        self.outline().lists_secret_fields
    }

    /// Whether it is or holds a Secret, or lists secret fields.
    pub fn may_hold_values(&self) -> bool {
        self.outline().may_hold_values
    }
}

impl From<Object> for Packed {
    fn from(object: Object) -> Self {
        Self { tree: Arc::new(object).into(), json: None, outline: Arc::default() }
    }
}

impl Default for Packed {
    fn default() -> Self {
        Object::default().into()
    }
}

impl Deref for Packed {
    type Target = Object;

    fn deref(&self) -> &Object {
        self.tree.get_or_init(|| self.unpack().into())
    }
}

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.open().serialize(serializer)
    }
}

impl PartialEq for Packed {
    fn eq(&self, other: &Self) -> bool {
        self.open() == other.open()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_comes_back_as_it_was_however_often_it_is_packed() {
        let raw = json!({"$serde_json::private::RawValue": "[1]"});
        let numbers = json!([0.1, 1e300, -0.0, 5e-324, i64::MIN, u64::MAX]);
        let object = Object(
            json!({"metadata": {"uid": "1"}, "numbers": numbers, "text": "\0\"\u{2028}é", "": null, "raw": raw}),
        );
        let mut packed = Packed::new(object.clone(), true);
        assert_eq!((packed.uid(), &*packed.open()), ("1", &object));
        assert!(!packed.has_tree());
        assert_eq!(*packed, object);
        packed.pack();
        assert_eq!(packed.into_object(), object);
    }
}
