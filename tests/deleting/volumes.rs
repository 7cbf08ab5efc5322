//! A PersistentVolume with the reclaim policy `Delete` goes along with its claim.

use serde_json::{Value, json};

use crate::support::Site;
use crate::support::objects::*;

/// A claim, and the volume that is bound to it.
fn bound(site: &Site, name: &str, policy: &str) -> (Value, Value) {
    let spec = json!({
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "persistentVolumeReclaimPolicy": policy,
        "csi": {"driver": "example.test", "volumeHandle": name}, "claimRef": {"namespace": site.name, "name": name},
    });
    let volume = object("v1", "PersistentVolume", &site.unique(name), json!({"spec": spec}));
    (with(&claim(name), json!({"spec": {"volumeName": site.unique(name)}})), volume)
}

fn kept(volume: &Value) -> Value {
    annotated(volume, "helm.sh/resource-policy", "keep")
}

#[test]
fn a_claim_stays_if_a_protected_volume_would_go_with_it() {
    let (site, owner) = (Site::new(), config_map("owner"));
    let [marked, disowned, wanted, owned, plain] =
        ["marked", "disowned", "wanted", "owned", "plain"].map(|name| bound(&site, name, "Delete"));
    let retained = bound(&site, "retained", "Retain");
    [&marked, &owned, &retained].iter().for_each(|(_, volume)| drop(site.create(&kept(volume))));
    site.update(&[&owner, &marked.0, &disowned.0, &disowned.1, &wanted.0, &wanted.1, &plain.0, &plain.1, &retained.0]);
    site.create(&owned_by(&owned.0, &site.live(&owner)));
    site.on_tag("disown -t PersistentVolume/*disowned").ok();

    let staying = [&marked.0, &disowned.0, &wanted.0, &owner];
    site.sorts(&staying, &[&plain.0, &plain.1, &retained.0], || {
        site.with("update --allow-data-loss --keep-pvcs=false", &[&wanted.1])
            .ok()
            .says("has disowned it")
            .says("it is marked")
    });
    site.sorts(&[&marked.0, &disowned.0, &owner], &[&wanted.0, &wanted.1], || {
        site.on_tag("delete --keep-pvcs=false").ok()
    });
}

#[test]
fn a_set_is_not_scaled_down_if_a_marked_volume_would_go() {
    let site = Site::new();
    let (disk, volume) = bound(&site, "data-db-1", "Delete");
    site.update(&[&set_that_deletes_claims(2)]);
    site.create(&disk);
    site.create(&kept(&volume));
    site.without_writes(|| site.with("update", &[&set_that_deletes_claims(1)])).exits(1).says(&format!(
        "would also delete PersistentVolume {}, which stays, as it is marked",
        site.unique("data-db-1")
    ));
}
