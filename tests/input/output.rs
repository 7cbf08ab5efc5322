//! What `show` and `eval` print and export.

use std::io::Read;
use std::process::Stdio;

use serde_json::json;

use super::{Project, config_map, names, objects};
use crate::support::Run;

fn app() -> Project {
    let code = "{
        local job = { kind: 'Job', apiVersion: 'batch/v1', metadata: { name: 'a', namespace: 'web' } },
        web: { apiVersion: 'v1', kind: 'List', items: [job] },
        zone: { apiVersion: 'v1', kind: 'Secret', metadata: { name: '../b' } },
        hidden:: 5,
    }";
    Project::new().with("app.jsonnet", code)
}

fn files_in(project: &Project, directory: &str) -> Vec<String> {
    let root = project.path(directory);
    let files =
        walkdir::WalkDir::new(&root).sort_by_file_name().into_iter().flatten().filter(|it| it.file_type().is_file());
    files.map(|file| file.path().strip_prefix(&root).unwrap().display().to_string()).collect()
}

#[test]
fn show_frames_yaml_and_json_as_kubecfg_does() {
    let yaml = "---
apiVersion: batch/v1
kind: Job
metadata:
  name: a
  namespace: web
---
apiVersion: v1
kind: Secret
metadata:
  name: ../b
";
    assert_eq!(app().run(&["show", "app.jsonnet"]).ok().stdout, yaml);
    let json = app().run(&["show", "--format", "json", "app.jsonnet"]).ok().stdout;
    assert!(json.starts_with("{\n  \"apiVersion\": \"batch/v1\",\n") && json.contains("\n}\n---\n{\n"), "{json}");
    assert_eq!(names(Project::new().with("a.json", json).show(&["a.json"])), ["a", "../b"]);
}

#[test]
fn provenance_names_the_file_and_the_path() {
    let expected = json!({
        "kubecfg.github.com/provenance-file": "app.jsonnet",
        "kubecfg.github.com/provenance-path": "$.web.items[0]",
    });
    assert_eq!(objects(app().show(&["--show-provenance", "app.jsonnet"]))[0]["metadata"]["annotations"], expected);
    app().show(&["--show-provenance=false", "app.jsonnet"]).ok().never_says("provenance");
}

#[test]
fn an_export_has_a_file_for_each_object_and_loads_again() {
    let project = app();
    assert_eq!(project.run(&["show", "--export-dir", "out/new", "app.jsonnet"]).ok().stdout, "");
    assert_eq!(files_in(&project, "out/new"), ["batch-v1.Job-web.a.yaml", "v1.Secret-default...-b.yaml"]);
    assert_eq!(objects(project.show(&["out"])), objects(project.show(&["app.jsonnet"])));
    project.run(&["show", "--export-dir", "out", "app.jsonnet"]).exits(1).says("is not empty");
}

#[test]
fn exported_names_follow_the_template_and_the_extension() {
    let project = app();
    let template = r#"--export-filename-format={{.kind | lower}}/{{printf "%02d" (resourceIndex .)}}"#;
    project
        .run(&["show", "--export-dir=out", template, "--export-filename-extension=txt", "-ojson", "app.jsonnet"])
        .ok();
    assert_eq!(files_in(&project, "out"), ["job/00.txt", "secret/01.txt"]);
    assert!(std::fs::read_to_string(project.path("out/secret/01.txt")).unwrap().starts_with('{'));
}

#[test]
fn an_export_with_a_clashing_or_escaping_name_writes_nothing() {
    let project = app();
    let absolute = format!("{}/{{{{.kind}}}}", project.path("elsewhere").display());
    let cases = [("same", "is also that of Job web/a"), ("../{{.kind}}", "leads out"), (&absolute, "leads out")];
    for (template, cause) in cases.into_iter().chain([("{{trunc 2 .metadata.name}}/a", "leads out")]) {
        project
            .run(&["show", "--export-dir=out", "--export-filename-format", template, "app.jsonnet"])
            .exits(1)
            .says(cause);
        assert_eq!(files_in(&project, ""), ["app.jsonnet"]);
    }
    project.run(&["show", "--export-filename-format={{sprig .kind}}", "app.jsonnet"]).exits(2).says("unsupported");
}

#[test]
fn a_reader_that_stops_early_ends_show_quietly() {
    let code = "[{ apiVersion: 'v1', kind: 'A', metadata: { name: 'a' + n }, v: std.repeat('x', 9999) }
        for n in std.range(1, 99)]";
    let project = Project::new();
    let mut child =
        project.command(&["show", "-e", code]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 4]).unwrap();
    assert_eq!(Run::from(child.wait_with_output().unwrap()).ok().stderr, "");
}

#[test]
fn eval_prints_any_value_a_part_of_it_or_its_keys() {
    let project = app().with("list.jsonnet", "function(n) [n, { a: '$' }]").with("a.yaml", "a: {b: 0644}");
    let printed = |args: &[&str]| project.run(&[&["eval"], args].concat()).ok().stdout;
    assert_eq!(printed(&["app.jsonnet", "-e", "$.web.items[0].metadata"]), "name: a\nnamespace: web\n");
    assert_eq!(printed(&["app.jsonnet", "--expr", "$.hidden + self.hidden"]), "10\n");
    assert_eq!(printed(&["app.jsonnet", "-k"]), "- web\n- zone\n");
    assert_eq!(printed(&["app.jsonnet", "-k", "-e", "$.zone.metadata", "-o", "json"]), "[\n   \"name\"\n]\n");
    assert_eq!(printed(&["list.jsonnet", "-A", "n=x", "-e", "$[0] + $[1].a + '$'"]), "x$$\n");
    assert_eq!(printed(&["a.yaml", "-e", "$.a.b"]), "420\n");
    assert_eq!(printed(&["-e", "1 + 1"]), "2\n");
    project.run(&["eval", "list.jsonnet", "-A", "n=x", "-k"]).exits(1).says("only an object has keys");
    project.run(&["eval", "app.jsonnet", "a.yaml"]).exits(1).says("exactly one input");
}

#[test]
fn an_export_whose_names_cannot_all_be_written_writes_nothing() {
    for second in ["./a", "a/b", &"x".repeat(256)] {
        let project = Project::new().with("a.yaml", format!("{}\n---\n{}", config_map("a"), config_map("b")));
        let template = format!("{{{{if eq .metadata.name \"a\"}}}}a{{{{else}}}}{second}{{{{end}}}}");
        let flags = ["--export-dir", "out", "--export-filename-extension=", "--export-filename-format", &template];
        project.run(&[&["show", "a.yaml"], &flags[..]].concat()).exits(1).says("--export-filename-format");
        assert!(!project.path("out").exists(), "{second}");
    }
}
