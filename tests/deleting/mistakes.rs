//! An update that looks like a mistake is refused before its first write.

use serde_json::json;

use crate::support::objects::*;
use crate::support::{Run, Site};

#[track_caller]
fn refuses(site: &Site, run: impl FnOnce() -> Run) -> Run {
    site.without_writes(run).exits(1).reports("likely-mistake")
}

#[test]
fn a_blank_file_and_a_pipe_that_dies_cost_no_secret() {
    let site = Site::new();
    let (key, others) = (secret("key", json!({"password": "value"})), ["a", "b"].map(config_map));
    site.write("manifests/rest.json", &json!(others).to_string());
    site.write("manifests/db.yaml", &key.to_string());
    site.on_tag("update manifests").ok();
    for blank in ["", "\r\n \n", "\u{feff}"] {
        site.write("manifests/db.yaml", blank);
        refuses(&site, || site.on_tag("update -o json manifests")).says("db.yaml gave no objects");
    }
    refuses(&site, || site.on_tag("update -o json manifests/rest.json -")).says("stdin gave no objects");
    site.without_writes(|| site.on_tag("diff --save-plan plan manifests")).exits(1);
    assert!(!site.folder.path().join("plan").exists());
    site.on_tag("diff --allow-data-loss manifests").exits(10);
    // Someone has written that comment.
    site.write("manifests/db.yaml", "# moved to the vault\n");
    site.sorts(&[], &[&key], || site.on_tag("update manifests").ok());
}

#[test]
fn one_file_of_many_and_another_namespace_are_refused_until_they_are_waived() {
    let site = Site::new();
    let (all, other) = (["a", "b", "c", "d", "e", "f"].map(config_map), site.unique("other"));
    let all = all.each_ref();
    site.create_namespace(&other);
    site.update(&all);
    refuses(&site, || site.with("update -o json --max-deletions 10", &all[..1]));
    refuses(&site, || site.with(&format!("update -o json -n {other}"), &all));
    site.with(&format!("update -n {other} --skip-gc"), &all).ok();
    refuses(&site, || site.with(&format!("update -o json -n {other}"), &all));
    site.sorts(&[], &all, || site.with(&format!("update -n {other} --allow-data-loss"), &all).ok());
    site.with(&format!("update -n {other} --allow-data-loss"), &all[..1]).ok().says("5 deleted");
}

#[test]
fn a_waived_sign_is_no_consent_and_does_not_come_back() {
    let site = Site::new();
    let data = ["a", "b"].map(|name| annotated(&config_map(name), "deploy.gitops/data", "true"));
    let rest = [&config_map("rest")];
    site.update(&[&data[0], &data[1], rest[0]]);
    refuses(&site, || site.with("update -o json --delete-data */*", &rest));
    site.sorts(&data.each_ref(), &[], || site.with("update --allow-data-loss", &rest).ok());
    site.assert_settled(&rest);
}

#[test]
fn deleting_a_tag_is_refused_in_a_namespace_that_it_is_not_in() {
    let site = Site::new();
    let (near, away) = (config_map("near"), site.unique("away"));
    let far = inside(&config_map("far"), &away);
    site.create_namespace(&away);
    site.update(&[&near, &far]);
    site.without_writes(|| site.on_tag("delete -o json -n staging")).exits(1).reports("wrong-namespace");
    site.on_tag("delete --dry-run").ok().never_says("warning");
    site.sorts(&[], &[&near, &far], || site.on_tag(&format!("delete -o json -n {away}")))
        .ok()
        .reports("deletes-beyond-namespace");
}
