//! `suspend` and `resume`, and what `status` and `list` say of a release.

use serde_json::json;

use super::*;
use crate::support::{await_next_second, eventually};

fn version(repo: &Repo, name: &str) -> Value {
    repo.site.live(&settings(name, 0))["data"]["version"].take()
}

#[test]
fn an_update_leaves_a_suspended_release_out_unless_it_names_it() {
    let repo = Repo::new(Site::new());
    let declare =
        |version| repo.declare(&[("a", &[&settings("a", version)]), ("b", &[&settings("b", version)])], json!({}));
    declare(1);
    repo.prod("update").ok();
    assert_eq!(repo.status("a"), Value::Null);
    repo.prod("suspend --message why").exits(2);
    repo.prod("suspend --release c --message why -o json").exits(1).reports("unknown-release");
    repo.prod("suspend --release a --message outage --for 2h").ok().says("outage");

    declare(2);
    let diff = repo.prod("diff -o json").exits(10).reports("suspended");
    assert_eq!(diff.json()["releases"].as_array().unwrap().len(), 1);
    repo.prod("update").ok().says("outage");
    assert_eq!([version(&repo, "a"), version(&repo, "b")], ["1", "2"]);
    repo.prod("update --release a").ok();
    let listed = repo.site.run("list -o json").ok().json()["tags"].take();
    let listed = listed.as_array().unwrap().iter().find(|it| it["tag"] == repo.tag("a")).unwrap();
    assert_eq!((version(&repo, "a"), &listed["reconcile"]["state"]), (json!("2"), &json!("Suspended")));
    assert!(listed["reconcile"]["suspension"]["until"].is_string());

    repo.declare(&[("b", &[&settings("b", 2)])], json!({}));
    repo.site.without_writes(|| repo.prod("update --prune-releases -o json")).ok().reports("suspended");
    repo.prod("resume --release a").ok();
    assert_eq!(repo.leases(&repo.site).len(), 2, "only the locks stay");
    repo.site.sorts(&[], &[&settings("a", 0)], || repo.prod("update --prune-releases").ok());
}

#[test]
fn a_suspension_outlasts_the_deletion_of_its_release_with_its_namespace() {
    let repo = Repo::new(Site::with_workloads());
    let name = repo.site.unique("own");
    let own = namespace(&name);
    repo.declare(&[("a", &[&own, &settings("a", 1)])], json!({"releases": {"a": {"namespace": name}}}));
    repo.prod("update").ok();
    repo.prod("suspend --release a --message retired").ok();
    repo.prod("delete --release a").ok();
    repo.push();
    Run::of(&mut repo.command(&repo.site, "--once")).ok();
    assert_eq!((repo.site.uid(&own), &repo.status("a")["suspension"]["message"]), (None, &json!("retired")));
}

#[test]
fn the_right_to_create_a_lease_in_another_namespace_suspends_no_installed_release() {
    let (repo, tenant) = (Repo::new(Site::new()), Site::new());
    repo.declare(&[("a", &[&settings("a", 1)])], json!({}));
    repo.prod("update").ok();
    repo.prod("suspend --release a --message forged").ok();
    let is_ledger = |it: &Value| it["metadata"]["annotations"]["deploy.gitops/suspension"].is_string();
    let mut copy = repo.leases(&repo.site).into_iter().find(is_ledger).unwrap();
    repo.prod("resume --release a").ok();
    await_next_second();
    copy = with(&copy, json!({"metadata": {"namespace": tenant.name, "resourceVersion": null}}));
    tenant.create(&copy);

    repo.write("a", &[&settings("a", 2)]);
    repo.prod("update").ok().never_says("forged");
    assert_eq!(version(&repo, "a"), "2");
    repo.write("a", &[&settings("a", 3)]);
    repo.push();
    Run::of(&mut repo.command(&repo.site, "--once")).ok();
    assert_eq!((version(&repo, "a"), repo.status("a")["state"].take()), (json!("3"), json!("Synced")));
}

#[test]
fn an_account_that_cannot_see_the_lock_stores_no_suspension_that_would_not_count() {
    let repo = Repo::new(Site::new());
    let (site, home) = (&repo.site, repo.site.unique("home"));
    site.create_namespace(&home);
    repo.declare(&[("a", &[&settings("a", 1)])], json!({}));
    repo.prod(&format!("update --state-namespace {home}")).ok();
    let limited = site.bound_to("ClusterRole", "cluster-admin");
    let suspend = || limited.run("suspend --env prod --release a --message outage -o json");
    limited.without_writes(suspend).exits(1).reports("history-out-of-sight").says(&home);
}

#[test]
fn a_reconciler_heeds_a_suspension_until_it_ends_and_shows_when_it_has_stopped() {
    let repo = Repo::new(Site::new());
    // Its namespace is yet to be created.
    let (namespace, late) = (repo.site.unique("late"), settings("late", 1));
    let patch = json!({"releases": {"late": {"namespace": namespace}}});
    repo.declare(&[("a", &[&settings("a", 1)]), ("b", &[&settings("b", 1)]), ("late", &[&late])], patch);
    repo.push();
    repo.prod("suspend --release late --message early").ok();
    let reconciler = repo.start("");
    repo.await_state("a", "Synced");
    repo.prod("suspend --release a --message outage").ok();
    repo.await_state("a", "Suspended");

    repo.site.edit(&settings("a", 0), json!({"data": {"version": "by hand"}}));
    repo.write("a", &[&settings("a", 2)]);
    repo.write("b", &[&settings("b", 2)]);
    repo.push();
    repo.await_state("b", "Synced");
    reconciler.stop();
    let (status, list) = (repo.status("b"), repo.prod("list").ok());
    assert_eq!([&status["state"], &status["code"]], ["Unknown", "reconciler-stopped"]);
    list.says("Unknown").says("outage").says("early");

    let _next = repo.start("");
    repo.site.edit(&settings("b", 0), json!({"data": {"version": "by hand"}}));
    eventually("the other release is repaired", || version(&repo, "b") == "2");
    assert_eq!((version(&repo, "a"), repo.site.uid(&inside(&late, &namespace))), (json!("by hand"), None));
    repo.prod("suspend --release a --message shortly --for 1s").ok();
    repo.prod("resume --release late").ok();
    repo.site.await_object(&inside(&late, &namespace));
    repo.await_state("a", "Synced");
    assert_eq!(version(&repo, "a"), "2");
    eventually("its state has moved to its own namespace", || repo.report(&repo.site, "late").is_null());
}
