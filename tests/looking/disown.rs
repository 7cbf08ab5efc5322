//! `disown`, and what the tag's later runs do with the object.

use serde_json::json;

use crate::support::objects::*;
use crate::support::{Site, TAG};

#[test]
fn no_later_run_of_the_tag_touches_a_disowned_object() {
    let (site, stays) = (Site::new(), config_map("stays"));
    let (old, free) = (config_map_of("free", json!({"v": "1"})), config_map_of("free", json!({"v": "2"})));
    site.update(&[&stays, &old]);
    site.update(&[&stays, &free]);
    site.with("diff --save-plan deleting.plan", &[&stays]).exits(10);
    site.without_writes(|| site.on_tag("disown -t configmap/free --dry-run")).ok().says("would be disowned");
    assert_eq!(site.on_tag("disown -t ConfigMap/free -o json").ok().changes(), ["disown ConfigMap free"]);
    let after = site.live(&free);
    assert_eq!((&after["data"], &after["metadata"]["labels"][TAG]), (&free["data"], &json!(null)));
    assert!(!record_of(&after).to_string().contains(TAG));

    site.without_writes(|| site.on_tag("disown -t ConfigMap/free")).ok().says("was disowned before");
    site.on_tag("status --check").ok().never_says("free");
    site.on_tag("history").says("disowned since: ConfigMap");
    site.run("update --plan deleting.plan").exits(1).says("has changed since the plan was made");
    site.with(&format!("update --previous {}", site.input(&[&stays, &free])), &[&stays]).ok().says("has disowned it");
    site.update(&[&stays]);
    site.on_tag("diff --revisions 2..3").ok().says("it was disowned");
    site.on_tag("rollback 1").ok();
    site.with("delete", &[&free]).ok().says("has disowned it");
    site.sorts(&[&free], &[&stays], || site.on_tag("delete").ok());
    assert_eq!(site.live(&free), after);
}

#[test]
fn a_rollback_does_not_bring_back_what_its_new_owner_has_deleted() {
    let (site, stays, free) = (Site::new(), config_map("stays"), config_map("free"));
    site.update(&[&stays, &free]);
    site.on_tag("disown -t ConfigMap/free").ok();
    site.remove(&free);
    site.on_tag("status --check").ok();
    site.update(&[&stays, &config_map("new")]);
    site.on_tag("rollback").ok();
    assert_eq!(site.uid(&free), None);
    site.on_tag("show --revision 1").ok().says("name: free");
}

#[test]
fn a_plan_from_before_does_not_hand_the_object_back_to_a_rollback() {
    let (site, free) = (Site::new(), config_map("free"));
    site.update(&[&free]);
    site.with("diff --save-plan adding.plan", &[&free, &config_map("a")]).exits(10);
    site.on_tag("disown -t ConfigMap/free").ok();
    let after = site.live(&free);
    site.run("update --plan adding.plan").ok();
    site.update(&[&config_map("a"), &config_map("b")]);
    site.on_tag("rollback 2").ok();
    assert_eq!(site.live(&free), after);
}

#[test]
fn an_input_that_still_has_the_object_adopts_it_again_and_says_so() {
    let (site, stays, free) = (Site::new(), config_map("stays"), config_map("free"));
    site.update(&[&stays, &free]);
    site.on_tag("disown -t ConfigMap/free").ok().says("take these objects out of it");
    site.update(&[&stays, &free]).says("adopts again");
    site.assert_settled(&[&stays, &free]);
    site.sorts(&[&stays, &free], &[], || site.on_tag("rollback").ok());
    site.sorts(&[&stays], &[&free], || site.update(&[&stays]));
}

#[test]
fn a_disowned_object_keeps_its_namespace() {
    let site = Site::new();
    let (home, stays) = (namespace(&site.unique("inner")), config_map("stays"));
    let free = inside(&config_map("free"), &site.unique("inner"));
    site.update(&[&stays, &home, &free]);
    site.on_tag("disown -t ConfigMap/free").ok();
    site.sorts(&[&home, &free], &[], || site.with("update --allow-cascade", &[&stays]).ok());
}

#[test]
fn a_mistyped_target_or_a_held_lock_stops_it() {
    let site = Site::new();
    site.update(&[&config_map("settings"), &config_map("other")]);
    site.without_writes(|| site.on_tag("disown -t ConfigMap/other -t ConfigMap/setings"))
        .exits(1)
        .says("did you mean ConfigMap/settings?");
    site.edit(&site.state("Lease")[0], json!({"spec": {"holderIdentity": "someone", "leaseDurationSeconds": 600}}));
    site.without_writes(|| site.on_tag("disown -t ConfigMap/other --timeout 1ms")).exits(1).says("held by someone");
}

#[test]
fn an_object_that_would_go_along_with_one_of_the_tag_is_not_disowned_alone() {
    let (site, owner, stays) = (Site::new(), config_map("owner"), config_map("stays"));
    let (front, endpoints) = (service("db", json!({"selector": null})), object("v1", "Endpoints", "db", json!({})));
    let (child, grandchild, disk) = (config_map("child"), config_map("grandchild"), claim("disk"));
    site.update(&[&stays, &owner, &front, &endpoints, &child, &grandchild, &disk]);
    let between = site.create(&owned_by(&config_map("between"), &site.live(&owner)));
    for (dependent, owner) in [(&child, site.live(&owner)), (&disk, site.live(&child)), (&grandchild, between)] {
        let mut patch = owned_by(&json!({}), &owner);
        patch["metadata"]["ownerReferences"][0]["controller"] = json!(false);
        site.edit(dependent, patch);
    }
    let (of_owner, of_service) = ("-t ConfigMap/owner", "-t Service/db");
    for (target, way_out) in [("*/child", of_owner), ("*/grandchild", of_owner), ("Endpoints/db", of_service)] {
        site.without_writes(|| site.on_tag(&format!("disown -t {target}"))).exits(1).says(way_out);
    }
    site.on_tag("disown -t */disk").ok();
    site.on_tag("disown -t */db -t */owner -t */*child").ok();
    site.sorts(&[&owner, &front, &endpoints, &child, &grandchild, &disk], &[&stays], || site.on_tag("delete").ok());
}

#[test]
fn a_rollback_restores_an_object_that_was_adopted_again_until_it_is_disowned_again() {
    let (site, stays) = (Site::new(), config_map("stays"));
    let free = |version: &str| config_map_of("free", json!({"v": version}));
    site.update(&[&stays, &free("1")]);
    site.on_tag("disown -t ConfigMap/free").ok();
    site.update(&[&stays, &free("2")]);
    site.on_tag("rollback 1").ok();
    assert_eq!(site.live(&free(""))["data"]["v"], "1");
    site.on_tag("disown -t ConfigMap/free").ok();
    site.remove(&free(""));
    site.on_tag("rollback 1").ok();
    assert_eq!(site.uid(&free("")), None);
}

#[test]
fn a_claim_behind_a_foreign_owner_and_a_token_are_not_disowned_alone() {
    let (site, owner, disk) = (Site::new(), config_map("owner"), claim("disk"));
    let [account, token] = account_and_token("robot");
    site.update(&[&owner, &disk, &account, &token]);
    let mut patch = owned_by(&json!({}), &site.create(&owned_by(&config_map("between"), &site.live(&owner))));
    patch["metadata"]["ownerReferences"][0]["controller"] = json!(false);
    site.edit(&disk, patch);
    for (target, way_out) in [("*/disk", "-t ConfigMap/owner"), ("Secret/robot", "-t ServiceAccount/robot")] {
        site.without_writes(|| site.on_tag(&format!("disown -t {target}"))).exits(1).says(way_out);
    }
}

#[test]
fn an_update_that_fails_before_a_disowned_object_does_not_bring_it_back_into_rollbacks() {
    let (site, stays, free) = (Site::new(), config_map("stays"), config_map("free"));
    site.update(&[&stays, &free]);
    site.on_tag("disown -t ConfigMap/free").ok();
    site.remove(&free);
    // A Namespace comes first, and the server refuses this name.
    site.with("update", &[&stays, &free, &object("v1", "Namespace", "Not_Valid", json!({}))]).exits(1);
    assert!(site.on_tag("history").ok().stdout.contains("Failed"));
    site.on_tag("rollback 1").ok();
    assert_eq!(site.uid(&free), None);
}

#[test]
fn a_rollback_undoes_what_a_failed_update_did_to_an_object_that_it_adopted_again() {
    let (site, stays) = (Site::new(), config_map("stays"));
    let free = |version: &str| config_map_of("free", json!({"v": version}));
    site.update(&[&stays, &free("1")]);
    site.on_tag("disown -t ConfigMap/free").ok();
    // No controller makes a Deployment ready here.
    site.with("update --wait --timeout 1s", &[&stays, &free("2"), &deployment("app")]).exits(1);
    site.on_tag("rollback 1").ok();
    assert_eq!(site.live(&free(""))["data"]["v"], "1");
}

#[test]
fn a_rollback_does_not_create_a_disowned_object_that_a_failed_update_only_meant_to_adopt() {
    let (site, stays, free) = (Site::new(), config_map("stays"), config_map("free"));
    site.update(&[&stays, &free]);
    site.on_tag("disown -t ConfigMap/free").ok();
    site.with("update", &[&stays, &free, &object("v1", "Namespace", "Not_Valid", json!({}))]).exits(1);
    site.remove(&free);
    site.on_tag("rollback 1").ok();
    assert_eq!(site.uid(&free), None);
}
