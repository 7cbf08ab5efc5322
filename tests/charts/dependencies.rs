//! A chart's folder whose dependencies are not in its `charts/`.

use serde_json::json;

use super::sources::Published;
use super::{command, git, helm, refusal, run};
use crate::support::{Run, Site};

/// Writes a chart whose ConfigMap tells its name, its version and its files.
fn write(site: &Site, name: &str, version: &str, dependencies: &str) {
    let metadata = format!("{{apiVersion: v2, name: {name}, version: {version}, dependencies: [{dependencies}]}}");
    site.write(&format!("{name}/Chart.yaml"), &metadata);
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Chart.Name }}-{{ .Chart.Version }}\n\
                    data:\n  files: '{{ range $name, $_ := .Files.Glob \"*.txt\" }}{{ $name }} {{ end }}'";
    site.write(&format!("{name}/templates/a.yaml"), template);
}

#[test]
fn they_are_fetched_by_the_lock_into_a_copy_and_render_as_after_helm_dependency_build() {
    let site = Site::new();
    let published = Published::start(&site);
    write(&site, "db", "1.0.0", "");
    published.add(&site, "db", "1.0.0");
    helm(&site, &format!("repo add ours {} --username me --password hunter2@", published.url));
    write(&site, "common", "0.1.0", "");
    for (file, text) in [(".helmignore", "a.txt"), ("a.txt", ""), ("b.txt", "")] {
        site.write(&format!("common/{file}"), text);
    }
    let dependencies = format!(
        "{{name: db, version: 1.x, repository: '{}', alias: first}}, {{name: db, version: 1.x, repository: '@ours', alias: second}}, \
         {{name: common, version: ~0.1, repository: 'file://../common'}}",
        published.url
    );
    write(&site, "app", "1.0.0", &dependencies);
    site.write("app/.helmignore", "b.txt");
    refusal(&site, "--chart app").reports("missing-chart-dependency").says("db 1.x").never_says("common");

    helm(&site, "dependency update app");
    let expected = run(&site, "show --chart app").ok().says("second-1.0.0").says("b.txt").never_says("a.txt").stdout;
    let charts = site.folder.path().join("app/charts");
    std::fs::remove_dir_all(&charts).unwrap();
    published.add(&site, "db", "1.1.0");
    for helm in ["helm3", "helm"] {
        assert_eq!(Run::of(&mut command(&site, helm, "show --chart app")).ok().stdout, expected);
    }
    assert!(!charts.exists());

    write(&site, "app", "1.0.0", &dependencies.replace("1.x", "^1.1"));
    refusal(&site, "--chart app").reports("missing-chart-dependency");
    write(&site, "app", "1.0.0", &dependencies.replace("1.x", "1.1.0"));
    run(&site, "show --chart app").ok().says("first-1.1.0");
    write(&site, "app", "1.0.0", &dependencies.replacen("1.x", "1.0.0", 1).replace("1.x", "^1.0"));
    helm(&site, "dependency update app");
    std::fs::remove_dir_all(&charts).unwrap();
    refusal(&site, "--chart app").reports("ambiguous-chart-dependency");
    write(&site, "app", "1.0.0", &dependencies.replacen("1.x", "~1.0", 1).replace("1.x", "~1.1"));
    helm(&site, "dependency update app");
    let expected = run(&site, "show --chart app").ok().says("first-1.0.0").says("second-1.1.0").stdout;
    std::fs::remove_dir_all(&charts).unwrap();
    published.add(&site, "db", "1.1.1");
    assert_eq!(run(&site, "show --chart app").ok().stdout, expected);
}

#[test]
fn two_versions_that_fit_one_range_are_refused_since_helm_would_take_either() {
    let site = Site::new();
    write(&site, "db", "1.0.0", "");
    for version in ["1.0.0", "1.1.0"] {
        helm(&site, &format!("package db --version {version} --destination app/charts"));
    }
    write(&site, "app", "1.0.0", "{name: db, version: 1.x}");
    refusal(&site, "--chart app").reports("ambiguous-chart-dependency").says("db-1.0.0.tgz, charts/db-1.1.0.tgz");
    git(&site, &["init -q", "add app", "commit -qm first"]);
    write(&site, "outer", "1.0.0", "{name: app, version: 1.0.0, repository: 'file://../app'}");
    refusal(&site, "--chart outer").reports("ambiguous-chart-dependency").says("charts/app-1.0.0.tgz/charts/db-1.0.0");

    write(&site, "app", "1.0.0", "{name: db, version: ~1.0, alias: old}, {name: db, version: ~1.1, alias: new}");
    run(&site, "show --chart app").ok().says("old-1.0.0").says("new-1.1.0");
    run(&site, "diff --offline --previous-rev HEAD --chart app").exits(10);
    write(&site, "app", "1.0.0", "");
    refusal(&site, "--chart app").reports("ambiguous-chart-dependency");
    site.write("app/.helmignore", "db-1.1.0.tgz");
    run(&site, "show --chart app").ok().says("db-1.0.0");
}

#[test]
fn a_subchart_may_lie_beside_its_archive_until_it_is_edited() {
    let site = Site::new();
    write(&site, "app", "1.0.0", "{name: sub, version: 1.0.0, repository: 'file://./charts/sub'}");
    site.write("app/charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}");
    site.write("app/charts/sub/values.yaml", "mode: a");
    helm(&site, "dependency update app");
    run(&site, "show --chart app").ok();
    site.write("app/charts/sub/values.yaml", "mode: b");
    refusal(&site, "--chart app").reports("ambiguous-chart-dependency");
}

#[test]
fn a_local_one_is_completed_too_and_has_to_fit_and_to_lie_in_the_project() {
    let site = Site::new();
    let local =
        |name: &str, version: &str| format!("{{name: {name}, version: '{version}', repository: 'file://../{name}'}}");
    write(&site, "app", "1.0.0", &local("web", "*"));
    write(&site, "web", "2.0.0", &local("common", "3.x"));
    write(&site, "common", "3.0.0", "");
    run(&site, "show --chart app").ok().says("web-2.0.0").says("common-3.0.0");
    for (version, dependencies) in [("4.0.0", String::new()), ("3.0.0", local("web", "*"))] {
        write(&site, "common", version, &dependencies);
        refusal(&site, "--chart app").reports("missing-chart-dependency");
    }
    let outside = Site::new();
    write(&outside, "web", "2.0.0", "");
    let repository = format!("file://{}/web", outside.folder.path().display());
    write(&site, "app", "1.0.0", &json!({"name": "web", "version": "2.0.0", "repository": repository}).to_string());
    git(&site, &["init -q"]);
    refusal(&site, "--chart app").reports("outside-project");
}

#[test]
fn an_earlier_revision_has_the_versions_that_it_named() {
    let site = Site::new();
    let published = Published::start(&site);
    write(&site, "db", "1.0.0", "");
    ["1.0.0", "2.0.0"].iter().for_each(|version| published.add(&site, "db", version));
    let dependency =
        |version: &str| format!("{{name: db, version: {version}, repository: '{}'}}", published.url_with_login());
    write(&site, "app", "1.0.0", &dependency("1.0.0"));
    site.write(".gitignore", "charts/");
    git(&site, &["init -q", "add app .gitignore", "commit -qm first"]);
    write(&site, "app", "1.0.0", &dependency("2.0.0"));
    helm(&site, "package db --version 2.0.0 --destination app/charts");
    run(&site, "diff --offline --previous-rev HEAD --chart app").exits(10).says("db-1.0.0").says("db-2.0.0");
}
