//! What an object names and cannot work without.

use serde_json::Value;

use super::pod::{self, Reference};
use super::{Id, Object, entries, items, kinds, text};

/// Each kind that a key can speak of, with the words that do.
const WORDS: [(&str, &[&str]); 3] = [
    ("Secret", &["secret", "cert", "credential", "password", "token", "tls", "auth"]),
    ("ConfigMap", &["config"]),
    ("PersistentVolumeClaim", &["claim", "pvc", "volume"]),
];

/// Whether objects of one of Kubernetes' own kinds use others, which their metadata does not show.
pub fn is_user_kind(id: &Id) -> bool {
    kinds::is_workload(id) || id.is("networking.k8s.io", "Ingress") || id.is("", "ServiceAccount")
}

/// What its pod specs name, a claim's volume, and what an Ingress, an account or a custom resource has under a key
/// that speaks of it. A cluster-scoped resource may name no namespace, and the identity then has none.
pub fn references(object: &Object) -> Vec<Reference> {
    let (id, mut found) = (object.id(), pod::references(object));
    if id.is_claim() {
        let volume = object["spec"]["volumeName"].as_str().filter(|name| !name.is_empty());
        found.extend(volume.map(|name| Reference { id: Id::new("", "PersistentVolume", "", name), optional: false }));
    } else if !kinds::is_built_in(&id.group) || (is_user_kind(&id) && !kinds::is_workload(&id)) {
        let fields = entries(object).filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status"));
        fields.for_each(|(key, value)| search(value, key, "", &Value::Null, &id.namespace, &mut found));
    }
    found
}

/// `value` stands under `key` in the map `siblings`, which stands under `outer`.
fn search(value: &Value, key: &str, outer: &str, siblings: &Value, home: &str, found: &mut Vec<Reference>) {
    entries(value).for_each(|(inner, child)| search(child, inner, key, value, home, found));
    items(value).iter().for_each(|item| search(item, key, outer, siblings, home, found));
    let Some(name) = value.as_str().filter(|name| !name.is_empty() && name.len() <= 512) else { return };
    let speaks = |kind: &str, words: &[&str]| match (key, siblings["kind"].as_str()) {
        ("name", Some(stated)) => stated.eq_ignore_ascii_case(kind),
        _ => {
            let key = if key == "name" { outer } else { key }.to_lowercase();
            words.iter().any(|word| key.contains(word))
        }
    };
    let stated = ["namespace", "secretNamespace"].map(|key| text(&siblings[key])).into_iter().find(|it| !it.is_empty());
    let (namespace, name) = name.split_once('/').unwrap_or((stated.unwrap_or(home), name));
    for (kind, _) in WORDS.iter().filter(|(kind, words)| speaks(kind, words)) {
        found.push(Reference { id: Id::new("", kind, namespace, name), optional: siblings["optional"] == true });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_resource_uses_what_it_names_under_a_key_that_speaks_of_it() {
        let key_ref = json!({"name": "a", "key": "other"});
        for (spec, expected) in [
            (json!({"tls": {"backend": {"clientCertificateRef": {"name": "a"}}}}), "Secret home/a"),
            (json!({"listeners": [{"name": "b", "certificateRefs": [{"name": "a", "namespace": "x"}]}]}), "Secret x/a"),
            (json!({"caCertificateRefs": [{"kind": "ConfigMap", "name": "a"}]}), "ConfigMap home/a"),
            (json!({"valuesFrom": [{"kind": "Secret", "name": "a"}]}), "Secret home/a"),
            (json!({"secretStoreRef": {"kind": "SecretStore", "name": "a"}}), ""),
            (json!({"passwordSecretKeyRef": key_ref}), "Secret home/a"),
            (json!({"existingSecret": "x/a"}), "Secret x/a"),
            (json!({"secrets": ["a", "b"]}), "Secret home/a, Secret home/b"),
            (json!({"configMapName": "a"}), "ConfigMap home/a"),
            (json!({"source": {"persistentVolumeClaimName": "a"}}), "PersistentVolumeClaim home/a"),
            (json!({"name": "a", "serviceName": "a", "backendRefs": [{"name": "a"}], "secretName": ""}), ""),
        ] {
            let metadata = json!({"name": "a", "namespace": "home", "labels": {"secret": "label"}});
            let object = Object(json!({"apiVersion": "a.test/v1", "kind": "A", "metadata": metadata, "spec": spec}));
            let found: Vec<String> = references(&object).iter().map(|it| it.id.to_string()).collect();
            assert_eq!(found.join(", "), expected, "{spec}");
        }
    }
}
