//! What an object names and cannot work without.

use super::pod::{self, Reference};
use super::{Id, Object, items, text};

/// What its pod specs name, and the Secrets and volumes that other common kinds do.
pub fn references(object: &Object) -> Vec<Reference> {
    let (spec, home) = (&object["spec"], object.namespace());
    let secret = |name| Id::new("", "Secret", home, text(name));
    let ids: Vec<Id> = match (object.group(), object.kind()) {
        ("networking.k8s.io", "Ingress") => items(&spec["tls"]).iter().map(|tls| secret(&tls["secretName"])).collect(),
        ("", "ServiceAccount") => items(&object["imagePullSecrets"]).iter().map(|it| secret(&it["name"])).collect(),
        ("", "PersistentVolumeClaim") => vec![Id::new("", "PersistentVolume", "", text(&spec["volumeName"]))],
        ("gateway.networking.k8s.io", "Gateway") => {
            let certificates = items(&spec["listeners"]).iter().flat_map(|it| items(&it["tls"]["certificateRefs"]));
            certificates
                .map(|it| Id::new("", "Secret", it["namespace"].as_str().unwrap_or(home), text(&it["name"])))
                .collect()
        }
        _ => return pod::references(object),
    };
    ids.into_iter().filter(|id| !id.name.is_empty()).map(|id| Reference { id, optional: false }).collect()
}
