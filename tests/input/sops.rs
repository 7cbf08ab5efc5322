//! What SOPS has encrypted is refused on every route. The real sops wrote the files in testdata/input/sops.

use serde_json::json;

use super::{HEAD, Project, config_map, in_repository, names, only_program};
use crate::support::objects::{base64, secret};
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
    run.exits(1).says("encrypted with SOPS").says("decrypt it first").never_says("ENC[")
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
        "configMapGenerator: [{name: a, files: [values.ini]}]",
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
