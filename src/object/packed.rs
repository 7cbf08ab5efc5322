//! An object that can be held as JSON text, which takes a seventh of the memory of its tree.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::OnceLock;

use super::{Object, marks, secret};

/// Dereferencing unpacks the object, and keeps the tree until the next [`Packed::pack`]. So that is always right, but a
/// pass over all objects of a run should use [`Packed::open`] or the accessors here, which keep nothing.
#[derive(Clone, Debug)]
pub struct Packed {
    /// At least one of these two is there.
    tree: OnceLock<Object>,
    json: Option<Box<str>>,
    api_version: Box<str>,
    uid: Box<str>,
    tag: Option<Box<str>>,
    is_terminating: bool,
    has_record: bool,
    has_replicas: bool,
    may_hold_values: bool,
}

impl Packed {
    pub fn new(object: Object, packs: bool) -> Self {
        let mut packed = Self::from(object);
        if packs {
            packed.pack();
        }
        packed
    }

    /// Frees the tree.
    pub fn pack(&mut self) {
        if let Some(tree) = self.tree.take() {
            self.json
                .get_or_insert_with(|| serde_json::to_string(&tree).expect("any JSON value can be written").into());
        }
    }

    pub fn open(&self) -> Cow<'_, Object> {
        self.tree.get().map_or_else(|| Cow::Owned(self.unpack()), Cow::Borrowed)
    }

    pub fn into_object(mut self) -> Object {
        self.tree.take().unwrap_or_else(|| self.unpack())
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

    pub fn api_version(&self) -> &str {
        &self.api_version
    }

    pub fn uid(&self) -> &str {
        &self.uid
    }

    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    pub fn is_terminating(&self) -> bool {
        self.is_terminating
    }

    /// Whether it has the last-applied annotation, whatever that holds.
    pub fn has_record(&self) -> bool {
        self.has_record
    }

    pub fn has_replicas(&self) -> bool {
        self.has_replicas
    }

    /// Whether it is or holds a Secret, or lists secret fields.
    pub fn may_hold_values(&self) -> bool {
        self.may_hold_values
    }
}

impl From<Object> for Packed {
    fn from(object: Object) -> Self {
        Self {
            api_version: object.api_version().into(),
            uid: object.uid().into(),
            tag: marks::tag(&object).map(Box::from),
            is_terminating: object.is_terminating(),
            has_record: object.annotation(marks::RECORD).is_some(),
            has_replicas: object["spec"]["replicas"].is_number(),
            may_hold_values: secret::may_hold_values(&object),
            json: None,
            tree: object.into(),
        }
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
        self.tree.get_or_init(|| self.unpack())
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
        assert!(packed.tree.get().is_none());
        assert_eq!(*packed, object);
        packed.pack();
        assert_eq!(packed.into_object(), object);
    }
}
