//! Each is an error before any write, with its place and a way out. The file's own faults are in `src/project/tests.rs`.

use serde_json::json;

use super::*;
use crate::support::proxy::{Fault, Proxy};

#[test]
fn a_mistyped_name_a_missing_path_and_a_wrong_option_are_named() {
    let repo = Repo::new();
    repo.run("update --env prod").exits(1).says("there is no deployfile.yaml").says("`deploy init`");
    let file = "version: 1\nname: shop\nreleases:\n  api:\n    paths:\n      - api.json\n      - secrets/{env}.yaml\n\
                environments:\n  prod:\n    clusters: [{context: eu}]\n";
    repo.eu.write("api.json", "[]");
    repo.eu.write("deployfile.yaml", file);
    let mut said = String::new();
    for line in
        ["--env prd", "--env prod --release apis --only-cluster ue", "--env prod", "--env prod --project absent"]
    {
        said += &repo.without_writes(&format!("update {line}")).exits(1).stderr;
    }
    repo.eu.write(
        "deployfile.yaml",
        &format!("{file}options:\n  rollback-on-failure: true\n  timeout: soon\n  wait: [true]\n  context: us\n"),
    );
    said += &repo.prod("show").exits(1).stderr;
    insta::assert_snapshot!(said, @r#"
    error: the deployfile has no environment "prd"
      --> deployfile.yaml:8, at environments
      hint: did you mean prod? Nothing was changed.
    error: environment prod has no cluster "ue"
      --> deployfile.yaml:10, at environments.prod.clusters
      hint: the choices are eu
    error: environment prod has no release "apis"
      --> deployfile.yaml:3, at releases
      hint: did you mean api? Nothing was changed.
    error: release api: secrets/prod.yaml does not exist
      --> deployfile.yaml:7, at releases.api.paths.1
      hint: paths start from the deployfile's folder; correct this one, or create the file. Nothing was changed.
    error: the deployfile does not exist
      --> absent
      hint: check --project. Nothing was changed.
    error: unknown option "context"
      --> deployfile.yaml:15, at options.context
      hint: `deploy envs --schema` lists the options; a tag or a namespace is a key of its release
    error: unknown option "rollback-on-failure"
      --> deployfile.yaml:12, at options.rollback-on-failure
      hint: did you mean rollbackOnFailure?
    error: the option timeout is not valid: expected a duration such as 90s, 5m or 1h30m
      --> deployfile.yaml:13, at options.timeout
      hint: `deploy envs --schema` describes each option
    error: the option wait is not valid: it takes a single value
      --> deployfile.yaml:14, at options.wait
      hint: `deploy envs --schema` describes each option
    "#);
}

#[test]
fn a_context_that_is_absent_ambiguous_or_elsewhere_is_refused() {
    let repo = Repo::new();
    let path = repo.eu.folder.path().join("kubeconfig");
    let mut config: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    config["contexts"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "us-admin", "context": {"cluster": "us", "user": "u"}}));
    std::fs::write(path, config.to_string()).unwrap();
    let us = repo.us.lab.server();
    for (cluster, cause) in [
        (json!({"context": "uss"}), "did you mean us?"),
        (json!({"server": us}), "add `context:` to the cluster"),
        (json!({"server": format!("{us}/other")}), "has no context for the server"),
        (json!({"name": "x", "context": "eu", "server": us}), "and the deployfile asks for"),
        (json!({"name": "again", "context": "eu"}), "the clusters eu and again are one and the same"),
        (json!({"inCluster": true}), "cluster in-cluster: "),
    ] {
        repo.declare_with(
            &[("a", &[&settings(1)])],
            json!({"environments": {"prod": {"clusters": [{"context": "eu"}, cluster]}}}),
        );
        repo.eu.without_writes(|| repo.prod("update")).exits(1).says(cause).says("at environments.prod.clusters.1");
    }
}

#[test]
fn an_unreachable_cluster_or_one_cluster_under_two_addresses_stops_all() {
    let repo = Repo::new();
    repo.declare_with(&[("a", &[&settings(1)])], in_two_stages());
    let dead = Proxy::new(&repo.us, |_| Fault::Answer(401));
    repo.write_kubeconfig(&repo.eu, &dead.site);
    repo.without_writes("update --env prod").exits(1).says("cluster us: ").says("at environments.prod.clusters.0");
    assert!(repo.prod("diff -o json").exits(1).json()["errors"][0].as_str().unwrap().contains("cluster us"));
    let alias = Proxy::new(&repo.eu, |_| Fault::None);
    repo.write_kubeconfig(&repo.eu, &alias.site);
    repo.without_writes("update --env prod").exits(1).says("the clusters eu and us are one and the same");
}

#[test]
fn the_file_loads_as_people_save_it() {
    let repo = Repo::new();
    repo.eu.write("a.json", &settings(1).to_string());
    let file = "# ours\n---\nversion: 1\nname: shop\noptions:\n  # wait: true\nreleases:\n  a: &a\n    paths: [a.json]\n    needs:\n\
                environments:\n  prod:\n    clusters:\n    - context: eu\n    releases:\n      a: {<<: *a, namespace: web}\n";
    let path = repo.eu.write("deployfile.yaml", file);
    let clean = repo.prod("show").ok().says("namespace: web").stdout;
    let windows = format!("\u{feff}{}", file.replace('\n', " \r\n"));
    for bytes in [windows.clone().into_bytes(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        std::fs::write(&path, bytes).unwrap();
        assert_eq!(repo.prod("show").ok().stdout, clean);
    }
    std::fs::rename(&path, path.with_extension("yml")).unwrap();
    repo.prod("show").exits(1).says("rename it to deployfile.yaml");
}

#[test]
fn a_name_from_the_file_is_no_command_to_a_ci_runner() {
    let repo = Repo::new();
    let clusters = json!([{"context": "eu", "name": "x\n::error::boo"}]);
    repo.declare_with(&[("a", &[])], json!({"environments": {"prod": {"clusters": clusters}}}));
    repo.prod("diff --only-cluster q").exits(1).says("error::boo").never_says("\n::error");
}

#[test]
fn what_would_be_guessed_at_or_ignored_is_an_error() {
    let repo = Repo::new();
    repo.declare(&[("a", &[&settings(1)])]);
    for line in ["update --env staging --env prod", "envs --env a --env b", "show --env prod --project . --project .."]
    {
        repo.without_writes(line).exits(2);
    }
    repo.prod("show --env prod").ok();
    for flag in ["-V", "-A"] {
        repo.without_writes(&format!("update --env prod {flag} image.tag=2 -o json"))
            .exits(1)
            .reports("unused-variable");
    }
    // A pipeline may pass the same variables to every release.
    repo.eu.write("programs/b.jsonnet", "[]");
    repo.declare_with(&[("a", &[&settings(1)])], json!({"releases": {"b": {"paths": ["programs"]}}}));
    repo.prod("show --release a -V image.tag=2").ok();

    repo.declare_with(&[("a", &[&settings(1)])], json!({"options": {"rollbackOnFailure": "yes"}}));
    for command in ["diff", "update"] {
        repo.without_writes(&format!("{command} --env prod -o json")).exits(1).reports("invalid-option");
    }
}

#[test]
fn a_broken_link_does_not_lead_to_the_project_above_and_a_run_names_its_deployfile() {
    let repo = Repo::new();
    repo.declare(&[("a", &[&settings(1)])]);
    let inner = repo.eu.write("inner/notes", "").with_file_name("deployfile.yaml");
    let run = |line: &str| Run::of(repo.command(line).current_dir(inner.parent().unwrap()));
    run("update --env prod").ok().says(&repo.eu.folder.path().join("deployfile.yaml").to_string_lossy());
    std::os::unix::fs::symlink("absent", &inner).unwrap();
    let delete = || run("delete --env prod --all-releases -o json");
    repo.eu.without_writes(delete).exits(1).reports("broken-deployfile-link");
}
