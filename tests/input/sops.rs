//! What SOPS has encrypted and nothing here can decrypt is refused on every route, unless it is decrypted in the
//! cluster. The real sops wrote the files in testdata/input/sops, with a key that is gone.

use serde_json::{Value, json};

use super::{HEAD, Project, config_map, in_repository, names, objects, only_program};
use crate::support::objects::{annotated, base64, config_map_of, secret, with};
use crate::support::{Run, Site};

const FILES: [&str; 7] =
    ["secret.yaml", "secret.json", "documents.yaml", "list.yaml", "values.env", "values.ini", "key.pem"];

fn encrypted(name: &str) -> String {
    std::fs::read_to_string(in_repository("testdata/input/sops").join(name)).unwrap()
}

fn project() -> Project {
    FILES.iter().fold(Project::new(), |project, name| project.with(name, encrypted(name)))
}

#[track_caller]
fn assert_refused(run: Run) -> Run {
    assert_eq!(run.stdout, "");
    run.exits(1).says("encrypted with SOPS").never_says("ENC[")
}

#[test]
fn ciphertext_does_not_overwrite_a_password_whatever_validate_says() {
    let (site, plain) = (Site::new(), secret("db", json!({"password": "hunter2"})));
    site.update(&[&plain]);
    site.write("secret.yaml", &encrypted("secret.yaml"));
    for flags in ["--validate=false", "--validate=true"] {
        assert_refused(site.run(&format!("update {flags} secret.yaml")));
    }
    assert_eq!(site.live(&plain)["data"]["password"], base64("hunter2"));
}

#[test]
fn an_encrypted_file_is_refused_as_a_path_on_stdin_and_in_jsonnet() {
    let project = project().with("plain.json", config_map("a"));
    for name in FILES {
        assert_refused(project.show(&[name])).says(name);
        assert_refused(Run::with_stdin(&mut project.command(&["show", "-"]), encrypted(name).as_bytes()));
        for import in ["import", "importstr", "importbin"] {
            let code = format!("(import 'plain.json') {{ size: std.length({import} '{name}') }}");
            assert_refused(project.show(&["-e", &code])).says(name);
        }
        assert_refused(project.show(&["plain.json", "--overlay", name]));
        assert_refused(project.show(&["-e", "[]", "--ext-str-file", &format!("a={name}")]));
    }
    assert_refused(project.show(&["."])).says("documents.yaml");
}

#[test]
fn what_is_left_of_an_encrypted_file_is_refused_inside_other_values() {
    let (project, document) = (Project::new(), format!("file={}", encrypted("secret.json")));
    for code in [
        "file",
        "{ apiVersion: 'v1', kind: 'List', items: [file] }",
        "{ app: [file { sops:: null }] }",
        "file { stringData: {}, sops: { version: '3' } }",
        "file { sops:: null, stringData:: null, data: { a: std.base64(file.stringData.password) } }",
        "file { sops:: null, stringData: { url: 'postgres://app:%(password)s@db' % file.stringData } }",
    ] {
        let code = format!("local file = std.extVar('file'); {code}");
        assert_refused(project.show(&["--ext-code", &document, "-e", &code]));
    }
}

#[test]
fn ciphertext_out_of_a_kustomization_is_refused() {
    let path = only_program("kustomize");
    for kustomization in [
        "resources: [secret.yaml]",
        "resources: [list.yaml]",
        "secretGenerator: [{name: a, envs: [values.env]}]",
        "secretGenerator: [{name: a, files: [key.pem]}]",
        "configMapGenerator: [{name: a, envs: [values.env]}]",
    ] {
        let project = project().with("kustomization.yaml", kustomization);
        assert_refused(Run::of(project.command(&["show", "."]).env("PATH", path.path())));
    }
}

#[test]
fn a_mere_mention_of_sops_is_no_ciphertext() {
    let policy = format!("{HEAD}spec: {{sops: {{mac: a}}, pattern: 'ENC[AES256_GCM,data:*'}}");
    let project = Project::new().with("a.yaml", policy).with("b.jsonnet", format!("{{ sops: {} }}", config_map("b")));
    assert_eq!(names(project.show(&["."])), ["a", "b"]);
}

fn sops_secret() -> Value {
    objects(Project::new().with("a.yaml", encrypted("sops-secret.yaml")).show(&["a.yaml"])).remove(0)
}

#[test]
fn a_sops_secret_passes_whole_as_a_manifest_on_every_route() {
    let (text, object, path) = (encrypted("sops-secret.yaml"), sops_secret(), only_program("kustomize"));
    for value in [&object["sops"]["mac"], &object["spec"]["secretTemplates"][0]["stringData"]["password"]] {
        assert!(value.as_str().is_some_and(|value| value.starts_with("ENC[") && text.contains(value)), "{value}");
    }
    let project = Project::new()
        .with("a.yaml", &text)
        .with("list.json", json!({"apiVersion": "v1", "kind": "List", "items": [object]}).to_string())
        .with("kustomization.yaml", "resources: [a.yaml]");
    for run in [
        project.show(&["list.json"]),
        project.show(&["-e", "import 'list.json'"]),
        project.show(&["-e", "std.parseYaml(importstr 'a.yaml')"]),
        Run::with_stdin(&mut project.command(&["show", "-o", "jsonl", "-"]), text.as_bytes()),
        Run::of(project.command(&["show", "-o", "jsonl", "."]).env("PATH", path.path())),
    ] {
        assert_eq!(objects(run), std::slice::from_ref(&object));
    }
}

#[test]
fn a_config_map_may_hold_whole_encrypted_files() {
    let files: Value = FILES.iter().map(|name| (*name, encrypted(name))).collect();
    let files = with(&config_map_of("files", files), json!({"binaryData": {"a": base64(&encrypted("key.pem"))}}));
    let site = Site::new();
    site.update(&[&files]);
    assert_eq!(site.live(&files)["data"], files["data"]);
    site.write("files.yaml", &site.run(&format!("show {}", site.input(&[&files]))).ok().stdout);
    site.run(&format!("diff --gc-tag {} files.yaml", site.tag)).ok();

    let project = project().with("kustomization.yaml", "configMapGenerator: [{name: a, files: [values.ini]}]");
    let path = only_program("kustomize");
    let generated = objects(Run::of(project.command(&["show", "-o", "jsonl", "."]).env("PATH", path.path())));
    assert_eq!(generated[0]["data"]["values.ini"], encrypted("values.ini"));
}

#[test]
fn other_ciphertext_is_refused_beside_what_the_cluster_decrypts() {
    let (allowed, file) = (sops_secret(), encrypted("values.env"));
    let (value, holder) = (allowed["sops"]["mac"].as_str().unwrap(), config_map_of("a", json!({"file": file})));
    let refused = [
        with(&allowed, json!({"apiVersion": "example.test/v1"})),
        with(&allowed, json!({"kind": "Secret"})),
        with(&allowed, json!({"sops": null})),
        annotated(&allowed, "note", value),
        annotated(&holder, "note", &file),
        with(&holder, json!({"data": {"password": value}})),
        with(&holder, json!({"data": {"part": format!("hmac: {value}")}})),
        with(&holder, json!({"sops": allowed["sops"]})),
        secret("a", json!({"file": file})),
    ];
    for document in refused.iter().map(Value::to_string).chain([encrypted("secret.yaml")]) {
        let project = Project::new()
            .with("alone.yaml", &document)
            .with("both.yaml", format!("{}---\n{document}", encrypted("sops-secret.yaml")));
        assert_refused(project.show(&["alone.yaml"]));
        assert_refused(project.show(&["both.yaml"]));
        assert_refused(project.show(&["-e", "std.parseYaml(importstr 'both.yaml')[0]"]));
    }
}
