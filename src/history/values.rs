//! Where a revision keeps secret values: each in the namespace of its object, so that only those who could read it
//! there can. Those of the state namespace are part of the revision, and each other namespace gets a Secret of its own.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::revision::{MAX_CONTENT_BYTES, PART_BYTES};
use super::{Content, Home, Revision, Summary, repeats};
use crate::object::secret::fields;
use crate::object::{Id, Object, Packed, marks, record, text};

impl Summary {
    /// Whether the revision was made to keep the values of this namespace. They may have gone with it since.
    pub fn keeps_values_in(&self, namespace: &str) -> bool {
        self.secret_values || self.values_in.contains(namespace)
    }

    pub fn keeps_values(&self) -> bool {
        self.secret_values || !self.values_in.is_empty()
    }

    /// The namespaces whose values are in Secrets of their own.
    pub fn values_away<'a>(&'a self, home: &'a Home) -> impl Iterator<Item = &'a String> {
        self.values_in.iter().filter(|namespace| **namespace != home.namespace)
    }

    /// Turns the wish in `secret_values` into where the values of `content` go. A cluster-scoped object's go nowhere.
    pub(super) fn place_values(&mut self, home: &Home, content: &Content) {
        let namespaces: BTreeSet<String> = content.holders().map(|it| it.open().namespace().to_owned()).collect();
        let is_all_home = namespaces.iter().all(|it| *it == home.namespace) && content.without_values.is_empty();
        if self.secret_values && !is_all_home {
            self.secret_values = false;
            self.values_in = namespaces.into_iter().filter(|namespace| !namespace.is_empty()).collect();
        }
    }
}

impl Content {
    /// The Secrets, and the objects with decrypted fields.
    fn holders(&self) -> impl Iterator<Item = &Packed> {
        self.objects.iter().chain(&self.hooks).filter(|it| is_holder(it))
    }

    fn holders_mut(&mut self) -> impl Iterator<Item = &mut Packed> {
        self.objects.iter_mut().chain(&mut self.hooks).filter(|it| is_holder(it))
    }

    /// The objects that hold values, by namespace, in an order that does not hang on the plan's.
    pub fn values(&self) -> BTreeMap<String, Vec<Object>> {
        let mut holders: Vec<Object> = self.holders().map(|it| it.open().into_owned()).collect();
        holders.sort_by_cached_key(Object::id);
        let mut values: BTreeMap<String, Vec<Object>> = BTreeMap::new();
        holders.into_iter().for_each(|it| values.entry(it.namespace().to_owned()).or_default().push(it));
        values
    }

    /// Takes out the values that the revision's own Secrets must not hold. Returns whether there were any.
    pub(super) fn redact(&mut self, home: &Home, summary: &Summary) -> bool {
        let stays = |it: &Packed| {
            summary.keeps_values_in(&home.namespace)
                && (summary.secret_values || it.open().namespace() == home.namespace)
        };
        let leaving: Vec<&mut Packed> = self.holders_mut().filter(|it| !stays(it)).collect();
        let had_any = !leaving.is_empty();
        leaving.into_iter().for_each(|it| it.edit(|object| *object = repeats::redacted(std::mem::take(object))));
        had_any
    }

    /// Puts back the values that were kept `away`, and lists the objects that still lack theirs. Whoever may write
    /// Secrets in a namespace can change no more than its values by this.
    pub fn restore(&mut self, home: &Home, summary: &Summary, away: Vec<Object>) {
        let mut away: Vec<(Id, Object)> = away.into_iter().map(|whole| (whole.id(), whole)).collect();
        let (mut lacking, mut repeated) = (Vec::new(), Vec::new());
        for stored in self.holders_mut().filter(|_| !summary.secret_values) {
            let redacted = stored.open();
            let id = redacted.id();
            let fits = |(its, whole): &(Id, Object)| *its == id && repeats::redacted(whole.clone()) == *redacted;
            match away.iter().position(fits) {
                Some(at) => {
                    let mut whole = away.swap_remove(at).1;
                    repeated.extend(repeats::take_note(&mut whole));
                    *stored = whole.into();
                }
                None if id.namespace == home.namespace && summary.keeps_values_in(&id.namespace) => {}
                None => lacking.push(id),
            }
        }
        self.without_values.extend(lacking);
        self.repeated_values.extend(repeated);
    }
}

fn is_holder(object: &Packed) -> bool {
    object.may_hold_values() && fields::holds_any(&object.open())
}

impl Revision {
    /// Whether `stored`, one of its objects as loaded, surely has all its values. A Secret whose values are all empty
    /// looks like one without them; [`Content::without_values`] tells those apart.
    pub fn has_values_of(&self, stored: &Object) -> bool {
        !fields::holds_any(stored) || (self.summary.keeps_values_in(stored.namespace()) && !fields::is_redacted(stored))
    }

    /// What the names of its Secrets of values start with. The random part keeps apart those of a history that was lost.
    fn values_name(&self, home: &Home) -> String {
        format!("{}-v{}-values-{}", home.name(), self.number, self.summary.values_id.as_deref().unwrap_or_default())
    }

    pub fn values_selector(&self, home: &Home) -> String {
        format!("{},{}={}", home.selector(), marks::VALUES_OF, self.number)
    }

    /// Which part of this revision's values the Secret is, if it is one.
    pub fn values_part(&self, home: &Home, secret: &Object) -> Option<usize> {
        secret.name().strip_prefix(&self.values_name(home))?.strip_prefix("-p")?.parse().ok()
    }

    /// The Secrets that keep the values of these objects of a namespace.
    pub fn pack_values(&self, home: &Home, namespace: &str, objects: &[Object]) -> Vec<Object> {
        let bytes = record::gzip(json!(objects).to_string().as_bytes());
        let part = |(index, bytes): (usize, &[u8])| {
            let name = format!("{}-p{index}", self.values_name(home));
            let labels = json!({marks::RELEASE_OF: home.tag, marks::VALUES_OF: self.number.to_string()});
            Object(json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": name, "namespace": namespace, "labels": labels},
                "type": "deploy.gitops/values",
                "data": {"content": BASE64_STANDARD.encode(bytes)},
            }))
        };
        bytes.chunks(PART_BYTES).enumerate().map(part).collect()
    }

    /// The whole objects in the Secrets of one namespace. gzip's checksum finds a damaged or a missing part, and then
    /// there are none.
    pub fn unpack_values(&self, home: &Home, namespace: &str, secrets: &[Object]) -> Vec<Object> {
        let mut parts: Vec<_> = secrets.iter().filter_map(|it| Some((self.values_part(home, it)?, it))).collect();
        parts.sort_by_key(|(index, _)| *index);
        let decode =
            |(_, part): (_, &Object)| BASE64_STANDARD.decode(text(&part["data"]["content"])).unwrap_or_default();
        let json = record::gunzip(&parts.into_iter().flat_map(decode).collect::<Vec<u8>>(), MAX_CONTENT_BYTES);
        let objects: Vec<Object> = json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        objects.into_iter().filter(|object| object.namespace() == namespace).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::Status;

    fn secret(namespace: &str, value: &str) -> Object {
        let metadata = json!({"name": "key", "namespace": namespace});
        Object(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"a": value}}))
    }

    fn decrypted(namespace: Option<&str>, value: &str) -> Object {
        let metadata = json!({"name": "a", "namespace": namespace, "annotations": {fields::ANNOTATION: "/spec/a"}});
        Object(json!({"apiVersion": "a.test/v1", "kind": "A", "metadata": metadata, "spec": {"a": value}}))
    }

    #[test]
    fn a_value_is_stored_in_its_own_namespace_alone_and_comes_back_unless_that_is_out_of_reach() {
        let home = Home { tag: "web".to_owned(), namespace: "home".to_owned() };
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let value = |namespace: &str| format!("value-of-{namespace}-");
            let mut objects = vec![decrypted(None, &value(""))];
            for namespace in ["home", "one", "two"] {
                objects.extend([secret(namespace, &value(namespace)), decrypted(Some(namespace), &value(namespace))]);
            }
            objects.retain(|_| random.bool());
            random.shuffle(&mut objects);
            let (keeps, reachable) = (random.u8(..4) > 0, ["one", "two", "none"][random.usize(..3)]);
            let content =
                Content { objects: objects.iter().cloned().map(Packed::from).collect(), ..Content::default() };
            let wish = Summary { secret_values: keeps, ..Summary::default() };
            let parts = Revision::pack(&home, 1, Status::Succeeded, wish, content.clone());
            let revision = &Revision::from_secrets(&home, parts.clone())[0];
            let mut loaded = revision.unpack(&parts).unwrap();
            let shown = json!([loaded, parts]).to_string();
            assert!(["", "one", "two"].iter().all(|it| !shown.contains(&value(it))), "seed {seed}");

            let mut away = Vec::new();
            for namespace in revision.summary.values_away(&home) {
                let secrets = revision.pack_values(&home, namespace, &content.values()[namespace]);
                assert!(Revision::from_secrets(&home, secrets.clone()).is_empty());
                let kept = revision.unpack_values(&home, namespace, &secrets);
                assert!(secrets.iter().chain(&kept).all(|it| it.namespace() == namespace), "seed {seed}");
                away.extend(kept.into_iter().filter(|_| namespace == reachable));
            }
            loaded.restore(&home, &revision.summary, away);
            for (original, stored) in objects.iter().zip(&loaded.objects) {
                let is_back = keeps && ["home", reachable].contains(&original.namespace());
                let found = [**stored == *original, revision.has_values_of(stored)];
                assert_eq!(
                    (found, loaded.without_values.contains(&stored.id())),
                    ([is_back; 2], !is_back),
                    "seed {seed}"
                );
            }
        }
    }

    #[test]
    fn a_secret_of_values_cannot_change_anything_but_values() {
        let home = Home { tag: "web".to_owned(), namespace: "home".to_owned() };
        let stored = fields::redacted(decrypted(Some("one"), "a"));
        let mut content = Content { objects: vec![stored.clone().into()], ..Content::default() };
        let mut forged = decrypted(Some("one"), "b");
        forged.set(&["spec", "privileged"], true);
        content.restore(&home, &Summary::default(), vec![forged, secret("one", "b")]);
        assert_eq!((json!(content.objects), content.without_values), (json!([stored]), vec![stored.id()]));
    }
}
