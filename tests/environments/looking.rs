//! The commands that only look, and `init`.

use std::process::Command;

use serde_json::json;

use super::*;

#[test]
fn status_history_and_envs_cover_every_release() {
    let (repo, a) = (Repo::new(), config_map("a"));
    repo.declare_with(&[("a", &[&a]), ("b", &[&settings(1)])], with(&in_two_stages(), needs("b", &["a"])));
    repo.prod("update").ok();
    repo.us.edit(&settings(1), json!({"data": {"version": "edited"}}));
    let status = repo.prod("status -o json").ok().json();
    let drifted: Value =
        status["releases"].as_array().unwrap().iter().map(|it| it["summary"]["drifted"].clone()).collect();
    assert_eq!(drifted, json!([0, 0, 0, 1]));
    repo.prod("status --release b --only-cluster us")
        .ok()
        .says("release b on us")
        .says("1 drifted")
        .never_says("release a");
    let history = repo.prod("history -o json --release a").ok().json();
    assert_eq!(history["releases"][1]["revisions"][0]["environment"], "prod");

    let (envs, requests) = repo.eu.requests(|| repo.run("envs -o json").ok().json());
    let second = &envs["environments"][0]["clusters"][1];
    assert_eq!(json!([second["server"], second["releases"][1]["tag"]]), json!([repo.us.lab.server(), repo.tag("b")]));
    assert!(requests.is_empty());
}

#[test]
fn show_graph_and_an_offline_diff_need_no_cluster_and_the_last_reads_the_old_deployfile() {
    let (repo, [a, b, moving, gone]) = (Repo::new(), ["a", "b", "moving", "gone"].map(config_map));
    let git = |line: &str| {
        let mut git = Command::new("git");
        git.current_dir(repo.eu.folder.path()).args(["-c", "user.name=t", "-c", "user.email=t@example.test"]);
        Run::of(git.args(line.split(' '))).ok()
    };
    let declare = |releases: &[(&str, &[&Value])], level: &str, patch: Value| {
        let tuned = json!({"releases": {"tuned": {"namespace": "web", "paths": ["tuned.jsonnet"], "extStr": {"level": level}}}});
        repo.declare_with(releases, with(&tuned, patch));
    };
    repo.eu.write(
        "tuned.jsonnet",
        "{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'tuned'}, data: {level: std.extVar('level')}}",
    );
    declare(&[("a", &[&a, &moving]), ("old", &[&gone])], "info", json!({}));
    ["init -q", "add .", "commit -qm first"].into_iter().for_each(|line| drop(git(line)));
    std::fs::remove_file(repo.eu.folder.path().join("kubeconfig")).unwrap();
    repo.prod("diff --offline --previous-rev HEAD").ok();
    declare(&[("a", &[&a]), ("b", &[&b, &moving])], "debug", needs("b", &["a"]));
    let run = repo
        .prod("diff --offline --previous-rev HEAD -o json")
        .exits(10)
        .says("release old is no longer in the deployfile");
    let actions = |run: &Run| {
        let spell = |release: &Value, change: &Value| {
            format!("{} {} {}", release["release"], change["action"], change["name"]).replace('"', "")
        };
        let releases = run.json()["releases"].take();
        let changes = releases
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|it| it["changes"].as_array().unwrap().iter().map(move |change| spell(it, change)));
        changes.collect::<Vec<_>>()
    };
    assert_eq!(actions(&run), ["a spare moving", "tuned update tuned", "b create b", "b update moving"]);
    let pruned = repo.prod("diff --offline --previous-rev HEAD --prune-releases -o json").exits(10);
    assert_eq!(actions(&pruned).last().unwrap(), "old delete gone");

    insta::assert_snapshot!(repo.normalized(&(repo.prod("graph").ok().stdout + &repo.prod("graph -o mermaid").ok().stdout)), @r#"
    stage 1, cluster eu
      release a
        wave 1
          ConfigMap shop/a
      release tuned
        wave 1
          ConfigMap web/tuned
      release b, after a
        wave 1
          ConfigMap shop/b
          ConfigMap shop/moving
    flowchart LR
      subgraph c1["stage 1, cluster eu"]
        n0["a"]
        n1["tuned"]
        n2["b"]
      end
      n0 -->|needs| n2
    "#);
    repo.prod("show --release tuned")
        .ok()
        .says("# release tuned on eu\n---\n")
        .says("namespace: web")
        .says("level: debug");
    repo.prod("show --export-dir out").ok();
    assert!(repo.eu.folder.path().join("out/tuned/v1.ConfigMap-web.tuned.yaml").exists());
}

#[test]
fn init_writes_a_project_that_works_and_overwrites_nothing() {
    let site = Site::with_workloads();
    let folder = format!("My {}_shop", site.name);
    let file = site.write(&format!("{folder}/notes"), "").with_file_name("deployfile.yaml");
    let run = |line: &str| Run::of(site.command(line).current_dir(file.parent().unwrap()));
    site.without_writes(|| run("init")).ok().says("deploy update --env dev");
    run("diff --env dev").exits(10);
    run("update --env dev --wait").ok().never_says("warning");
    assert!(site.uid(&deployment(&format!("my-{}-shop-hello", site.name))).is_some());
    run("diff --env dev").ok();

    std::fs::remove_file(&file).unwrap();
    run("init").exits(1).says("hello/app.yaml exists already, so nothing was written");
    assert!(!file.exists());
}

#[test]
fn the_shipped_schema_is_the_current_one_and_accepts_the_example() {
    let (site, path) = (Site::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/docs/deployfile.schema.json"));
    let printed = site.run("envs --schema").ok();
    if std::env::var_os("DEPLOY_BLESS").is_some() {
        std::fs::write(path, &printed.stdout).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == printed.stdout, "run the tests with DEPLOY_BLESS=1");
    let mut example = site.run(&format!("eval -o json {}/deployfile.yaml", example::SHOP)).ok().json();
    assert!(jsonschema::is_valid(&printed.json(), &example));
    example["options"] = json!({"wiat": true});
    assert!(!jsonschema::is_valid(&printed.json(), &example));
}
