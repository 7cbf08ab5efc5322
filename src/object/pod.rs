//! Pod specs, and the objects that they name.

use serde_json::Value;

use super::{Id, Object, entries, items, kinds, text};

/// An object that a pod needs.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub id: Id,
    /// The pod starts without it.
    pub optional: bool,
}

/// Every pod spec in an object. They are found by their shape, so those of custom resources count too.
pub fn specs(object: &Object) -> Vec<&Value> {
    fn search<'a>(value: &'a Value, found: &mut Vec<&'a Value>) {
        if items(&value["containers"]).iter().any(|it| it["name"].is_string() || it["image"].is_string()) {
            found.push(value);
        } else {
            entries(value).map(|(_, child)| child).chain(items(value)).for_each(|child| search(child, found));
        }
    }
    let mut found = Vec::new();
    if !kinds::is_built_in(object.group()) || kinds::is_workload(&object.id()) {
        search(&object["spec"], &mut found);
    }
    found
}

pub fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    ["initContainers", "containers", "ephemeralContainers"].into_iter().flat_map(|field| items(&spec[field]))
}

/// Whether pods can name objects of this kind.
pub fn can_be_named(id: &Id) -> bool {
    id.group.is_empty() && matches!(&*id.kind, "ConfigMap" | "Secret" | "PersistentVolumeClaim" | "ServiceAccount")
}

/// The ConfigMaps, Secrets, claims and ServiceAccounts that the object's pod specs name.
pub fn references(object: &Object) -> Vec<Reference> {
    let mut found = Vec::new();
    let mut add = |kind: &str, source: &Value, field: &str| {
        if let Some(name) = source[field].as_str().filter(|name| !name.is_empty()) {
            found.push(Reference {
                id: Id::new("", kind, object.namespace(), name),
                optional: source["optional"] == true,
            });
        }
    };
    for spec in specs(object) {
        add("ServiceAccount", spec, "serviceAccountName");
        add("ServiceAccount", spec, "serviceAccount");
        items(&spec["imagePullSecrets"]).iter().for_each(|secret| add("Secret", secret, "name"));
        for volume in items(&spec["volumes"]) {
            add("ConfigMap", &volume["configMap"], "name");
            add("PersistentVolumeClaim", &volume["persistentVolumeClaim"], "claimName");
            for source in items(&volume["projected"]["sources"]) {
                add("ConfigMap", &source["configMap"], "name");
                add("Secret", &source["secret"], "name");
            }
            // Storage drivers name their credentials in one of these three ways.
            for (_, source) in entries(volume) {
                add("Secret", source, "secretName");
                add("Secret", &source["secretRef"], "name");
                add("Secret", &source["nodePublishSecretRef"], "name");
            }
        }
        for container in containers(spec) {
            for source in items(&container["envFrom"]) {
                add("ConfigMap", &source["configMapRef"], "name");
                add("Secret", &source["secretRef"], "name");
            }
            for variable in items(&container["env"]) {
                add("ConfigMap", &variable["valueFrom"]["configMapKeyRef"], "name");
                add("Secret", &variable["valueFrom"]["secretKeyRef"], "name");
            }
        }
    }
    found
}

/// Whether `claim` is one that the StatefulSet makes from its templates, for any ordinal.
pub fn makes_claim(workload: &Object, claim: &Id) -> bool {
    let is_made_from = |template: &Value| {
        let prefix = format!("{}-{}-", text(&template["metadata"]["name"]), workload.name());
        let ordinal = claim.name.strip_prefix(&prefix).unwrap_or_default();
        !ordinal.is_empty() && ordinal.bytes().all(|byte| byte.is_ascii_digit())
    };
    claim.is_claim()
        && claim.namespace == workload.namespace()
        && items(&workload["spec"]["volumeClaimTemplates"]).iter().any(is_made_from)
}

/// The claims that Kubernetes makes for the pod's ephemeral volumes.
pub fn ephemeral_claims(pod: &Object) -> impl Iterator<Item = Id> {
    let volumes = items(&pod["spec"]["volumes"]).iter().filter(|volume| volume["ephemeral"].is_object());
    let names = volumes.map(|volume| format!("{}-{}", pod.name(), text(&volume["name"])));
    names.map(|name| Id::new("", "PersistentVolumeClaim", pod.namespace(), &name))
}

pub fn has_ended(pod: &Object) -> bool {
    matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_way_to_name_an_object_is_found_at_any_depth() {
        let spec = json!({
            "serviceAccountName": "account",
            "imagePullSecrets": [{"name": "pull"}],
            "volumes": [
                {"configMap": {"name": "volume"}},
                {"secret": {"secretName": "volume"}},
                {"persistentVolumeClaim": {"claimName": "disk"}},
                {"projected": {"sources": [{"secret": {"name": "projected"}}, {"configMap": {"name": "projected"}}]}},
                {"csi": {"nodePublishSecretRef": {"name": "csi"}}},
            ],
            "initContainers": [{"name": "i", "envFrom": [{"secretRef": {"name": "from", "optional": true}}]}],
            "containers": [{"name": "c", "env": [{"valueFrom": {"configMapKeyRef": {"name": "key"}}}]}],
        });
        let custom = json!({"apiVersion": "a.test/v1", "kind": "A", "spec": {"pools": [{"template": {"spec": spec}}]}});
        let found = references(&Object(custom));
        let names: Vec<String> = found.iter().map(|it| it.id.to_string()).collect();
        assert_eq!(
            names.join(", "),
            "ServiceAccount account, Secret pull, ConfigMap volume, Secret volume, PersistentVolumeClaim disk, \
             Secret projected, ConfigMap projected, Secret csi, Secret from, ConfigMap key"
        );
        assert_eq!(found.iter().filter(|it| it.optional).count(), 1);
    }

    #[test]
    fn a_stateful_set_makes_only_claims_that_end_in_an_ordinal() {
        let set = Object(json!({
            "metadata": {"name": "db", "namespace": "a"},
            "spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]},
        }));
        let makes = |namespace, name| makes_claim(&set, &Id::new("", "PersistentVolumeClaim", namespace, name));
        assert!(makes("a", "data-db-0") && makes("a", "data-db-12"));
        assert!(!makes("b", "data-db-0") && !makes("a", "data-db-1-0") && !makes("a", "data-db-"));
    }
}
