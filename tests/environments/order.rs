//! Needs, stages and failures.

use serde_json::json;

use super::*;
use crate::support::eventually;

#[test]
fn a_release_starts_once_what_it_needs_is_ready_and_the_others_do_not_wait() {
    let (repo, [after, beside]) = (Repo::new(), ["after", "beside"].map(config_map));
    let base = deployment_of("base", image("hold"));
    repo.declare_with(&[("base", &[&base]), ("after", &[&after]), ("beside", &[&beside])], needs("after", &["base"]));
    let child = repo.start("update");
    repo.eu.pods().await_running("base");
    eventually("the other has ended", || repo.plain(&repo.eu, "beside").history() == "1 Succeeded");
    assert_eq!(repo.eu.uid(&after), None);
    repo.eu.pods().release("base");
    Run::of_child(child).ok().says(&format!("+ [after] ConfigMap {}/after  created", repo.eu.name));
}

#[test]
fn a_failure_stops_its_dependents_and_later_stages_and_the_summary_says_what_stands_where() {
    let (repo, [after, beside]) = (Repo::new(), ["after", "beside"].map(config_map));
    let patch = with(&in_two_stages(), needs("after", &["base"]));
    repo.declare_with(&[("base", &[&settings(1)])], in_two_stages());
    repo.prod("update").ok();
    let broken = with(&job("check", "example.test/app:crash"), json!({"spec": {"backoffLimit": 0}}));
    repo.declare_with(&[("base", &[&settings(2), &broken]), ("after", &[&after]), ("beside", &[&beside])], patch);
    let run = repo.us.without_writes(|| repo.prod("update")).exits(1);
    let run = run.says("deploy rollback 1 --env=prod --release=base --only-cluster=eu --wait");
    insta::assert_snapshot!(&run.stdout[run.stdout.find("RELEASE").unwrap()..], @r"
    RELEASE  CLUSTER  RESULT       DETAILS
    base     eu       failed       1 created, 1 updated (revision 2)
    beside   eu       succeeded    1 created (revision 1)
    after    eu       not started  base did not succeed
    base     us       not started  stage 1 did not succeed
    beside   us       not started  stage 1 did not succeed
    after    us       not started  stage 1 did not succeed
    ");
    assert!(repo.eu.uid(&after).is_none() && repo.eu.uid(&beside).is_some());

    // One step back on `us` would undo a release that was good.
    repo.without_writes("rollback --env prod --release base")
        .exits(1)
        .says("not at the same point of its history on eu and on us");
    repo.prod("rollback 1 --release base --only-cluster eu").ok();
    assert_eq!(repo.eu.live(&settings(1))["data"]["version"], "1");
}

#[test]
fn a_fault_on_the_last_cluster_stops_the_run_before_the_first_write() {
    let repo = Repo::new();
    let by_cluster = with(&in_two_stages(), json!({"releases": {"b": {"paths": ["{cluster}.json"]}}}));
    repo.declare_with(&[("a", &[&settings(1)]), ("b", &[])], by_cluster);
    repo.eu.write("eu.json", &deployment("web").to_string());
    repo.eu.write("us.json", &with(&deployment("web"), json!({"spec": {"replica": 2}})).to_string());
    let run = repo
        .without_writes("update --env prod -o json")
        .exits(1)
        .says("[us/b] Deployment")
        .says("Nothing was changed.");
    assert_eq!(results(&run), ["eu/a not started", "eu/b not started", "us/a not started", "us/b refused"]);
}

#[test]
fn a_preview_knows_the_crds_and_namespaces_that_a_needed_release_brings() {
    let repo = Repo::new();
    let (name, own) = (&repo.eu.name, repo.eu.unique("own"));
    let crd = with(&widget_crd(name, json!({})), json!({"spec": {"scope": "Cluster"}}));
    let (space, small) = (namespace(&repo.eu.unique("extra")), widget(name, "w", json!({"size": 1})));
    let guest = inside(&config_map("guest"), &repo.eu.unique("extra"));
    let patch = json!({"releases": {"app": {"needs": ["operator"], "namespace": own}}});
    let declare = |widget: &Value, patch: &Value| {
        repo.declare_with(&[("operator", &[&crd, &space]), ("app", &[widget, &guest, &settings(1)])], patch.clone());
    };
    declare(&small, &json!({}));
    repo.without_writes("update --env prod").exits(1).says("so add operator to this release's needs");
    declare(&widget(name, "w", json!({"size": "large"})), &patch);
    repo.without_writes("update --env prod").exits(1).says("spec.size");
    repo.prod("validate").exits(1).says("spec.size");
    declare(&small, &patch);
    repo.prod("validate").ok().says("[app] 3 objects are valid");
    repo.without_writes("update --env prod --release app").exits(1).says("so add --release operator");
    repo.without_writes("diff --env prod").exits(10).says("+ Widget w").says(&format!("creating its namespace {own}"));
    repo.prod("update --preflight").ok().says("[app] Widget w  created");
    repo.assert_settled();

    // The CRD and the Namespace can go only once the app has.
    repo.without_writes("delete --env prod --all-releases --dry-run").ok().never_says("spared");
    repo.eu.sorts(&[&namespace(&own)], &[&crd, &space, &guest], || repo.prod("delete --all-releases").ok());
}

#[test]
fn a_declared_namespace_exists_before_any_lock_and_goes_after_the_releases_inside_it() {
    let repo = Repo::new();
    let name = repo.eu.unique("shared");
    let space = labelled(&namespace(&name), "team", "a");
    let hook = annotated(&job("first", "example.test/app:1"), "helm.sh/hook", "pre-install");
    let patch = json!({"releases": {"guest": {"namespace": name}, "host": {"namespace": name}}});
    repo.declare_with(&[("guest", &[&settings(1)]), ("host", &[&space, &hook])], patch);
    repo.prod("diff --save-plan plan").exits(10).never_says("creating its namespace");
    repo.prod("update --plan plan --require-lock").ok().never_says("warning").says("/first  run");
    assert_eq!(
        (repo.owner(&space), repo.plain(&repo.eu, "host").history()),
        (json!(repo.tag("host")), "1 Succeeded".to_owned())
    );
    repo.assert_settled();
    repo.without_writes("delete --env prod --all-releases --dry-run").ok().never_says("spared");
    repo.eu.sorts(&[], &[&space], || repo.prod("delete --all-releases").ok());
}

#[test]
fn a_namespace_that_a_killed_run_created_does_not_make_the_install_an_upgrade() {
    let repo = Repo::new();
    let space = namespace(&repo.eu.unique("early"));
    repo.eu.create(&tagged(&space, &repo.tag("app")));
    let hook = annotated(&job("first", "example.test/app:1"), "helm.sh/hook", "pre-install");
    repo.declare(&[("app", &[&space, &hook])]);
    repo.prod("update").ok().says("/first  run");
    assert_eq!(repo.plain(&repo.eu, "app").history(), "1 Succeeded");
}

#[test]
fn rollback_and_test_reach_the_chosen_releases_on_every_cluster() {
    let (repo, once) = (Repo::new(), config_map("once"));
    let check = annotated(&config_map("check"), "helm.sh/hook", "test");
    for version in [1, 2] {
        repo.declare_with(
            &[("app", &[&settings(version), &check]), ("base", &[&once])],
            with(&in_two_stages(), needs("app", &["base"])),
        );
        repo.prod("update").ok();
    }
    let releases = [("app", &[&check][..]), ("base", &[&once]), ("new", &[])];
    repo.declare_with(&releases, with(&in_two_stages(), needs("app", &["base"])));
    repo.prod("test").ok().says("[eu/new] it has no history").says("[us/app] ConfigMap").says("/check  run");
    // A rollback must work when the manifests do not.
    std::fs::remove_file(repo.eu.folder.path().join("app.json")).unwrap();
    let run = repo.prod("rollback --release app,base -o json").ok().reports("nothing-to-do");
    assert_eq!(results(&run), ["eu/app succeeded", "us/app succeeded"]);
    assert_eq!([&repo.eu, &repo.us].map(|site| site.live(&settings(1))["data"]["version"].take()), ["1", "1"]);
}
