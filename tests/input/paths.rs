//! Which files are read, and which objects are found in them.

use std::os::unix::fs::symlink;

use super::{Project, config_map, names, objects, only_program};
use crate::support::Run;

#[test]
fn a_directory_is_its_manifests_in_order_less_what_is_hidden_or_vendored() {
    let read = ["app/a.yaml", "app/b/c.yml", "app/b/d.json", "app/e.jsonnet"];
    let skipped = ["app/.f.yaml", "app/.git/g.yaml", "app/b/vendor/h.jsonnet", "app/jsonnetfile.lock.json"];
    let files = read.iter().rev().chain(&skipped).chain(&["app/i.libsonnet", "app/README.md"]);
    let project = files.fold(Project::new(), |project, name| project.with(name, config_map(name)));
    symlink("nowhere", project.path("app/.#a.yaml")).unwrap();
    assert_eq!(names(project.show(&["app"])), read);
    assert_eq!(names(project.show(&["app/.git", "app/i.libsonnet"])), ["app/.git/g.yaml", "app/i.libsonnet"]);
}

#[test]
fn links_in_a_directory_are_followed() {
    let project = Project::new().with("common/a.yaml", config_map("a")).with("app/b.yaml", config_map("b"));
    symlink("../common", project.path("app/a")).unwrap();
    assert_eq!(names(project.show(&["app"])), ["a", "b"]);
}

#[test]
fn an_unreadable_part_of_a_directory_fails_the_whole_load() {
    for (link, target) in
        [("app/gone.yaml", "nowhere"), ("app/gone", "nowhere"), ("app/loop", "."), ("app/x.yaml", "/dev/null")]
    {
        let project = Project::new().with("app/a.yaml", config_map("a"));
        symlink(target, project.path(link)).unwrap();
        project.show(&["app"]).exits(1).says(&format!("cannot read {link}")).never_says("ConfigMap");
    }
}

#[test]
fn a_missing_or_empty_path_is_an_error() {
    Project::new().show(&["gone.yaml", "gone.jsonnet"]).exits(1).says("cannot read gone.yaml").says("gone.jsonnet");
    Project::new().with("a.yaml", config_map("a")).show(&[""]).exits(1).says("a path is empty");
    Project::new().show(&[]).exits(2).says("no input");
}

#[test]
fn paths_flags_stdin_and_inline_code_are_read_in_order() {
    let project = Project::new().with("a.yaml", config_map("a")).with("b.yaml", config_map("b"));
    let mut command =
        project.command(&["show", "-o", "jsonl", "-e", &config_map("e"), "-f", "b.yaml", "-", "-f", "a.yaml"]);
    let stream = config_map("c") + "\n" + &config_map("d");
    assert_eq!(names(Run::with_stdin(&mut command, stream.as_bytes())), ["b", "c", "d", "a", "e"]);
}

#[test]
fn an_empty_input_holds_no_objects() {
    let project = Project::new().with("a.yaml", "").with("b.json", "{}").with("c.jsonnet", "[null]").with("d.json", "");
    assert_eq!(project.show(&[".", "-"]).ok().output(), "");
}

#[test]
fn objects_are_found_at_any_depth_with_keys_in_sorted_order() {
    let code = "local o(name) = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: name } };
        local list(items) = { apiVersion: 'v1', kind: 'List', items: items };
        { z: o('e'), a: [[o('a')], null, { kind: o('b') }], m: list([o('c'), list([o('d')]), list(null)]),
          h:: o('h') }";
    assert_eq!(names(Project::new().show(&["-e", code])), ["a", "b", "c", "d", "e"]);
}

#[test]
fn a_typed_list_gives_its_items_their_kind_and_a_named_list_kind_stays_whole() {
    let text = "{apiVersion: v1, kind: SecretList, items: [{metadata: {name: a}}]}
---
{apiVersion: example.test/v1, kind: AllowList, metadata: {name: b}, items: [10.0.0.0/8]}";
    let found = objects(Project::new().with("a.yaml", text).show(&["a.yaml"]));
    assert_eq!(found.iter().map(|object| &object["kind"]).collect::<Vec<_>>(), ["Secret", "AllowList"]);
}

#[test]
fn identical_duplicates_collapse_and_differing_ones_name_both_places() {
    let project =
        Project::new().with("a.yaml", config_map("a")).with("b.jsonnet", format!("{{ x: {} }}", config_map("a")));
    assert_eq!(names(project.show(&["."])), ["a"]);
    let project = project.with("b.jsonnet", format!("{{ x: {} {{ data: {{ k: 'hunter2' }} }} }}", config_map("a")));
    let run = project.show(&["a.yaml", "b.jsonnet"]).exits(1).says("ConfigMap a is defined twice");
    run.says("b.jsonnet, at $.x").says("a.yaml:1").never_says("hunter2");
}

#[test]
fn targets_and_selectors_restrict_what_is_shown() {
    let code = "[{ apiVersion: 'v1', kind: kind,
        metadata: { name: std.asciiLower(kind) + '-' + tier, labels: { tier: tier } } }
        for kind in ['Secret', 'Service'] for tier in ['web', 'db']]";
    let shown = |flags: &[&str]| names(Project::new().show(&[&["-e", code], flags].concat()));
    assert_eq!(shown(&["-t", "secret/*", "--target", "*/*-db"]), ["secret-web", "secret-db", "service-db"]);
    assert_eq!(shown(&["-t", "Service/*", "-l", "tier notin (db)"]), ["service-web"]);
    Project::new().show(&["-e", code, "-t", "Service"]).exits(2).says("KIND/NAME");
}

fn kustomization() -> Project {
    Project::new()
        .with("app/a.yaml", config_map("a"))
        .with("app/overlay/kustomization.yaml", "namePrefix: built-\nresources: [b.yaml]\n")
        .with("app/overlay/b.yaml", config_map("b"))
        .with("app/overlay/unlisted.yaml", config_map("unlisted"))
}

#[test]
fn a_kustomization_is_built_by_kustomize_or_by_kubectl() {
    for builder in ["kustomize", "kubectl"] {
        let (project, path) = (kustomization(), only_program(builder));
        let show = |directory| Run::of(project.command(&["show", "-o", "jsonl", directory]).env("PATH", path.path()));
        assert_eq!(names(show("app/overlay")), ["built-b"]);
        assert_eq!(names(show("app")), ["a", "built-b"]);
    }
}

#[test]
fn a_kustomization_without_a_program_to_build_it_is_an_error() {
    let project = kustomization();
    let run = Run::of(project.command(&["show", "app"]).env("PATH", project.path("app")));
    run.exits(1).says("neither kustomize nor kubectl").says("app/overlay");
}

#[test]
fn a_failed_kustomize_build_is_reported_without_secret_values() {
    let path = only_program("kustomize");
    let show = |project: Project| Run::of(project.command(&["show", "."]).env("PATH", path.path())).exits(1);
    show(Project::new().with("kustomization.yaml", "resources: [gone.yaml]"))
        .says("kustomize build failed")
        .says("gone.yaml");
    let generator = "secretGenerator: [{name: a, literals: [hunter2]}]";
    show(Project::new().with("kustomization.yaml", generator)).never_says("hunter2");
    let nameless = Project::new().with("s.yaml", "{apiVersion: v1, kind: Secret, stringData: {a: hunter2}}");
    show(nameless.with("kustomization.yaml", "resources: [s.yaml]")).never_says("hunter2");
    let secret = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\nstringData:\n  ";
    let slipped =
        Project::new().with("s.yaml", format!("{secret}a:b\n")).with("p.yaml", format!("{secret}c: hunter2\n"));
    show(slipped.with("kustomization.yaml", "{resources: [s.yaml], patches: [{path: p.yaml}]}")).never_says("hunter2");
}
