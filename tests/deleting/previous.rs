//! Deleting by comparing the previous manifests with the current ones.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::{Run, Site, deploy};

fn untagged(site: &Site, command: &str, previous: &[&Value], current: &[&Value]) -> Run {
    site.run(&format!("{command} --previous {} {}", site.input(previous), site.input(current)))
}

fn git(site: &Site, line: &str) -> String {
    let mut git = Command::new("git");
    git.current_dir(site.folder.path()).env("GIT_CONFIG_GLOBAL", "/dev/null");
    Run::of(git.args(["-c", "user.name=test", "-c", "user.email=test@example.test"]).args(line.split(' '))).ok().stdout
}

#[test]
fn what_the_old_manifests_had_goes_tagged_or_not_but_never_another_tags() {
    let site = Site::new();
    let [plain, ours, theirs, unlisted, marked] = ["plain", "ours", "theirs", "unlisted", "marked"].map(config_map);
    for object in [&plain, &unlisted, &annotated(&marked, "kots.io/keep", "true"), &autoscaler("v1", "a")] {
        site.create(object);
    }
    site.update(&[&ours]);
    site.with_tag("other").update(&[&theirs]);
    let previous = site.input(&[&plain, &ours, &theirs, &marked, &autoscaler("v1", "a"), &config_map("never-existed")]);
    let current = [&autoscaler("v2", "a")];
    let expected = [
        "delete ConfigMap ours",
        "delete ConfigMap plain",
        "spare ConfigMap marked",
        "spare ConfigMap theirs",
        "update HorizontalPodAutoscaler a",
    ];
    assert_eq!(site.with(&format!("diff -o json --previous {previous}"), &current).exits(10).changes(), expected);
    let update = || site.with(&format!("update -o json --previous {previous}"), &current).ok();
    assert_eq!(site.sorts(&[&theirs, &unlisted, &marked, current[0]], &[&plain, &ours], update).changes(), expected);
}

#[test]
fn it_needs_no_tag_and_passes_the_same_guards() {
    let site = Site::new();
    let [kept, gone] = ["kept", "gone"].map(|name| namespace(&site.unique(name)));
    let (app, map) = (workload("Deployment", "a", mounting(&config_map("used"))), config_map("used"));
    let previous = [&kept, &gone, &app, &map];
    site.run(&format!("update {}", site.input(&previous))).ok();
    site.without_writes(|| untagged(&site, "update", &previous, &[])).exits(1).says("--allow-empty");
    site.without_writes(|| untagged(&site, "update --max-deletions 1", &previous, &[&app])).exits(1);
    let line = format!("update --keep-namespace {}", site.unique("kept"));
    site.sorts(&[&kept, &map], &[&gone], || untagged(&site, &line, &previous, &[&app]).ok());
}

#[test]
fn nothing_is_deleted_if_either_side_does_not_parse() {
    let site = Site::new();
    site.create(&config_map("a"));
    let good = site.input(&[&config_map("a")]);
    site.write("bad.yaml", "kind: [ConfigMap\n");
    for line in [format!("update --previous {good} bad.yaml"), format!("update --previous bad.yaml {good}")] {
        site.without_writes(|| site.run(&line)).exits(1).says("bad.yaml");
    }
}

#[test]
fn a_git_revision_is_evaluated_without_touching_the_work_tree() {
    let site = Site::new();
    site.write(
        "app/main.jsonnet",
        "[{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: name}} for name in import 'names.libsonnet']",
    );
    site.write("lib/names.libsonnet", "['a', 'b']");
    ["init -q", "add app lib", "commit -qm first"].iter().for_each(|line| drop(git(&site, line)));
    site.run("update -J lib app").ok();
    site.write("lib/names.libsonnet", "['a']");
    let before = git(&site, "status --porcelain");
    site.run("diff --offline -J lib --previous-rev HEAD app").exits(10).says("- ConfigMap default/b");
    site.without_writes(|| site.run("update -J lib --previous-rev no-such-ref app")).exits(1).says("no-such-ref");
    site.sorts(&[&config_map("a")], &[&config_map("b")], || site.on_tag("update -J lib --previous-rev HEAD app").ok());
    assert_eq!(git(&site, "status --porcelain"), before);
    assert_eq!(site.on_tag("history -o json").json()["revisions"][0]["commit"], git(&site, "rev-parse HEAD").trim());
}

#[test]
fn an_offline_diff_needs_no_cluster_and_no_kubeconfig() {
    let folder = tempfile::tempdir().unwrap();
    let marked = annotated(&config_map("marked"), "kots.io/keep", "true");
    let old = json!([
        deployment("app"),
        config_map("dropped"),
        marked,
        namespace("web"),
        namespace("empty"),
        autoscaler("v1", "app")
    ]);
    let new = json!([deployment_of("app", json!({"image": "new"})), config_map("added"), autoscaler("v2", "app")]);
    for (name, objects) in [("old.json", old), ("new.json", new)] {
        std::fs::write(folder.path().join(name), objects.to_string()).unwrap();
    }
    let diff = |line: &str| {
        Run::of(deploy().current_dir(&folder).args(["diff", "--offline", "-n", "web"]).args(line.split(' ')))
    };
    let expected = [
        "create ConfigMap added",
        "delete ConfigMap dropped",
        "delete Namespace empty",
        "spare ConfigMap marked",
        "spare Namespace web",
        "update Deployment app",
        "update HorizontalPodAutoscaler app",
    ];
    assert_eq!(diff("-o json --previous old.json new.json").exits(10).changes(), expected);
    diff("--previous old.json new.json")
        .says("    spec.template.spec.containers[main]\n-     image: example.test/app:1\n+     image: new\n");
    assert_eq!(diff("--previous new.json new.json").ok().stdout, "3 unchanged\n");
    diff("new.json").exits(2);
}
