//! An update that destroys data is refused if it looks like a mistake.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::{Run, Site, eventually};

/// An app whose pod runs, on a bound claim.
fn app(name: &str) -> [Value; 4] {
    let disk = claim(&format!("{name}-data"));
    [config_map(name), service(name, json!({})), workload("Deployment", name, mounting(&disk)), disk]
}

fn installed() -> (Site, [Value; 4]) {
    let (site, app) = (Site::with_workloads(), app("shop"));
    site.with("update --wait", &app.each_ref()).ok();
    (site, app)
}

fn await_bound(site: &Site, claim: &Value) {
    eventually("the claim is bound", || site.live(claim)["status"]["phase"] == "Bound");
}

#[test]
fn a_forgotten_namespace_is_refused_and_the_refusal_gives_the_way_out() {
    let (site, app) = installed();
    let other = site.unique("other");
    site.create_namespace(&other);
    let line = format!("update -n {other}");
    site.with(&format!("diff -n {other}"), &app.each_ref())
        .exits(1)
        .says("/shop-data  (DESTROYS DATA)")
        .says("--allow-data-loss");
    let refusal = site.without_writes(|| site.with(&line, &app.each_ref())).exits(1).stderr;
    insta::assert_snapshot!(refusal[refusal.find("error:").unwrap()..].replace(&site.name, "SITE"), @r"
    error: this update would destroy the data in PersistentVolumeClaim SITE/shop-data, and it looks like a mistake
      it deletes ConfigMap SITE/shop, and has the same in the namespace SITE-other
      it deletes 4 of the 4 objects that the tag owns
      hint: check -n, the context and the files. If the update is right, pass --allow-data-loss. With --keep-pvcs, the data stays for as long as every run has that flag. Nothing was changed.
    ");
    site.sorts(&[], &[&app[3]], || site.with(&format!("{line} --allow-data-loss"), &app.each_ref()).ok());
}

#[test]
fn the_wrong_file_a_subdirectory_and_a_pipe_that_dies_are_refused() {
    let (site, ours) = installed();
    site.without_writes(|| site.with("update", &app("staging").each_ref())).exits(1).says("4 of the 4 objects");
    site.write("root/config/map.json", &ours[0].to_string());
    site.without_writes(|| site.on_tag("update root/config")).exits(1).says("3 of the 4 objects");
    let mut piped = site.command(&format!("update --gc-tag {} -", site.tag));
    site.without_writes(|| Run::with_stdin(&mut piped, ours[0].to_string().as_bytes())).exits(1).says("/shop-data");
    site.write("empty.yaml", "");
    site.without_writes(|| site.on_tag("update --allow-empty empty.yaml")).exits(1).says("empty.yaml gave no objects");
    site.without_writes(|| site.with("diff --save-plan plan", &[&ours[0]])).exits(1);
    assert!(!site.folder.path().join("plan").exists());
}

#[test]
fn a_secret_counts_as_data_when_a_path_gives_nothing() {
    let site = Site::new();
    let (key, others) = (secret("key", json!({"password": "value"})), ["a", "b"].map(config_map));
    let line = format!("{} -", site.tagged_line("update", &others.each_ref()));
    Run::with_stdin(&mut site.command(&line), key.to_string().as_bytes()).ok();
    site.without_writes(|| site.run(&line))
        .exits(1)
        .says("stdin gave no objects")
        .says("/key")
        .never_says("--keep-pvcs");
    site.sorts(&[], &[&key], || site.update(&others.each_ref()));
}

#[test]
fn a_slip_is_refused_although_an_old_pod_would_put_the_loss_off_to_the_next_run() {
    let (site, _) = installed();
    let disk = claim("staging-data");
    let input = [&workload("Deployment", "shop", mounting(&disk)), &disk];
    site.without_writes(|| site.with("update", &input)).exits(1).says("/shop-data").says("3 of the 4 objects");
}

#[test]
fn an_ordinary_drop_of_a_claim_works_and_is_marked_in_every_preview() {
    let (site, app) = installed();
    let rest = [&app[0], &app[1]];
    insta::assert_snapshot!(site.with("diff", &rest).exits(10).stdout.replace(&site.name, "SITE"), @r"
    # Destroys the data of 1 volume
        PersistentVolumeClaim SITE/shop-data
    # Deletes 2 objects
        Deployment SITE/shop, PersistentVolumeClaim SITE/shop-data

    - PersistentVolumeClaim SITE/shop-data  (DESTROYS DATA)
    - Deployment SITE/shop

    2 to delete, 2 unchanged; DESTROYS DATA in 1 volume
    ");
    site.with("diff -o markdown", &rest).exits(10).says("DESTROYS DATA");
    let changes = site.with("update --dry-run -o json", &rest).ok().json()["changes"].take();
    assert_eq!([&changes[0]["destroysData"], &changes[1]["destroysData"]], [false, true]);
    site.on_tag("delete --dry-run").ok().says("/shop-data  (DESTROYS DATA)");
    let previous = site.input(&app.each_ref());
    site.with(&format!("diff --offline --previous {previous}"), &rest[..1]).exits(10).says("DESTROYS DATA");
    site.sorts(&rest, &[&app[2], &app[3]], || site.update(&rest));
}

#[test]
fn a_filter_does_not_make_one_claim_the_whole_tag() {
    let site = Site::with_workloads();
    let (maps, disk) = (["a", "b"].map(config_map), claim("disk"));
    site.with("update --wait", &[&maps[0], &maps[1], &disk]).ok();
    site.sorts(&[], &[&disk], || site.with("update -t PersistentVolumeClaim/disk", &maps.each_ref()).ok());
}

#[test]
fn data_counts_when_it_goes_with_an_owner_a_namespace_or_a_crd_and_keep_pvcs_spares_those() {
    let site = Site::with_workloads();
    let name = site.unique("home");
    let (home, crd, owner) = (namespace(&name), widget_crd(&site.name, json!({})), config_map("owner"));
    let volume = json!({
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "none",
        "persistentVolumeReclaimPolicy": "Delete", "csi": {"driver": "example.test", "volumeHandle": "a"},
    });
    let volume = object("v1", "PersistentVolume", &site.name, json!({"spec": volume}));
    let (anchor, holders) = (config_map("anchor"), [&home, &crd, &owner, &volume]);
    site.update(&[&holders[..], &[&anchor]].concat());
    let theirs = site.create(&widget(&site.name, "theirs", json!({})));
    let claims = [
        inside(&claim("inside"), &name),
        owned_by(&claim("of-widget"), &theirs),
        owned_by(&claim("of-map"), &site.live(&owner)),
    ];
    claims.iter().for_each(|claim| await_bound(&site, &site.create(claim)));

    let diff = site.with("diff --allow-cascade", &[&anchor]).exits(1).says("4 of the 5 objects");
    assert_eq!(diff.stdout.matches("(DESTROYS DATA").count(), 4, "{}", diff.stdout);
    let all = [&holders[..], &claims.each_ref()].concat();
    site.sorts(&all, &[], || site.with("update --allow-cascade --keep-pvcs", &[&anchor]).ok().says("4 spared"));
    site.sorts(&all, &[&anchor], || site.on_tag("delete --allow-cascade --keep-pvcs").ok());
    site.on_tag("delete --keep-pvcs --delete-pvcs").exits(2);
}

#[test]
fn keep_pvcs_holds_in_a_rollback_and_lets_an_unbound_claim_go() {
    let site = Site::with_workloads();
    let (bound, pending) = (claim("bound"), with(&claim("pending"), json!({"spec": {"storageClassName": "absent"}})));
    site.update(&[&config_map("a")]);
    site.update(&[&config_map("a"), &bound, &pending]);
    await_bound(&site, &bound);
    site.sorts(&[&bound], &[&pending], || site.on_tag("rollback --keep-pvcs").ok().says("--keep-pvcs is on"));
}

#[test]
fn a_saved_plan_destroys_no_data_that_it_did_not_show() {
    let site = Site::with_workloads();
    let (owner, rest) = (config_map("owner"), ["a", "b"].map(config_map));
    site.update(&[&owner, &rest[0], &rest[1]]);
    site.with("diff --save-plan plan", &rest.each_ref()).exits(10).never_says("DESTROYS");
    let late = site.create(&owned_by(&claim("late"), &site.live(&owner)));
    await_bound(&site, &late);
    site.sorts(&[&owner, &late], &[], || site.run("update --plan plan").ok().says("did not show as lost"));
    site.with("diff --save-plan plan", &rest.each_ref()).exits(10).says("DESTROYS");
    site.sorts(&[], &[&owner], || site.run("update --plan plan").ok());
}

#[test]
fn scaling_down_a_set_that_deletes_its_claims_is_marked_and_heeds_every_protection() {
    let site = Site::with_workloads();
    let set = set_that_deletes_claims;
    site.with("update --wait", &[&set(3)]).ok();
    site.with("diff", &[&set(2)])
        .exits(10)
        .says("DESTROYS DATA: PersistentVolumeClaim")
        .says("/data-db-2")
        .never_says("db-1");
    site.without_writes(|| site.with("update --keep-pvcs", &[&set(2)])).exits(1).says("whenScaled");
    site.edit(&claim("data-db-1"), json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}));
    site.without_writes(|| site.with("update", &[&set(1)])).exits(1).says("/data-db-1, but it is marked");
    site.with("update --wait", &[&set(2)]).ok();
    eventually("Kubernetes has deleted the claim", || site.uid(&claim("data-db-2")).is_none());
}

#[test]
fn a_wrong_namespace_does_not_get_through_in_two_steps() {
    let (site, app) = installed();
    let other = site.unique("other");
    site.create_namespace(&other);
    let refused = || {
        site.without_writes(|| site.with(&format!("update -n {other}"), &app.each_ref())).exits(1).says("/shop-data")
    };
    let backup = site.create(&pod("backup", mounting(&app[3])));
    refused();
    site.remove(&backup);
    site.with(&format!("update -n {other} --skip-gc"), &app.each_ref()).ok();
    refused();
}

#[test]
fn dropping_one_of_several_tenants_is_no_slip() {
    let site = Site::with_workloads();
    let tenants =
        ["a", "b", "c"].map(|name| [namespace(&site.unique(name)), inside(&claim("data"), &site.unique(name))]);
    let all: Vec<&Value> = tenants.iter().flatten().collect();
    site.with("update --wait", &all).ok();
    site.sorts(&all[..4], &all[4..], || site.update(&all[..4]));
}

#[test]
fn a_rollback_spares_a_claim_that_is_older_than_the_release_that_lacked_it() {
    let (site, ours) = installed();
    let typo = claim("shop-dat");
    site.update(&[
        &ours[0],
        &ours[1],
        &workload("Deployment", "shop", with(&mounting(&typo), running(image("crash")))),
        &typo,
    ]);
    site.with("update --wait", &ours.each_ref()).ok();
    site.edit(&ours[2], json!({"spec": {"replicas": 0}}));
    eventually("no pod is left", || site.live(&pod("", json!({})))["items"] == json!([]));
    site.sorts(&[&ours[3]], &[], || site.on_tag("rollback").ok().says("did not create it"));
}
