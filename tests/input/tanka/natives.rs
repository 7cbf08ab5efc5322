//! Tanka's native functions, with the real helm and kustomize.

use serde_json::{Value, json};

use super::{PROD, static_project};
use crate::input::{Project, config_map, in_repository, only_program};
use crate::support::Run;

const TEMPLATE: &str = "apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-k8s}
data:
  mode: {{ .Values.mode }}
  place: {{ .Release.Namespace }}
  kube: {{ .Capabilities.KubeVersion.Minor | quote }}
  api: {{ .Capabilities.APIVersions.Has \"example.test/v1\" | quote }}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: hook, annotations: {helm.sh/hook: pre-install}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: check, annotations: {helm.sh/hook: test}}}
";

fn project(call: &str) -> Project {
    let crd =
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: as.example.test}}";
    static_project(json!({"namespace": "web"}), "import 'app/main.libsonnet'")
        .with("lib/app/main.libsonnet", format!("local here = {{ calledFrom: std.thisFile }}; {call}"))
        .with("lib/app/chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}")
        .with("lib/app/chart/templates/all.yaml", TEMPLATE)
        .with("lib/app/chart/crds/a.yaml", crd)
        .with("lib/app/base/kustomization.yaml", "{resources: [a.json], namePrefix: my-}")
        .with("lib/app/base/a.json", config_map("a"))
}

fn run(command: &str, program: &str, call: &str) -> Run {
    let folder = only_program(program);
    Run::of(project(call).command(&[command, "-o", "json", PROD]).env("PATH", folder.path()))
}

fn keys(value: &Value) -> Vec<&str> {
    value.as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn a_chart_becomes_a_map_of_its_objects() {
    let options = "values: { mode: 'on' }, Namespace: 'shop', kubeVersion: 'v1.27.3', apiVersions: ['example.test/v1']";
    let call = format!("std.native('helmTemplate')('shop', './chart', here {{ {options} }})");
    let found = run("eval", "helm", &call).ok().json();
    let all =
        ["config_map_shop_k_8s", "custom_resource_definition_as.example.test", "pod_check", "service_account_hook"];
    assert_eq!(keys(&found), all);
    assert_eq!(found[all[0]]["data"], json!({"mode": "on", "place": "shop", "kube": "27", "api": "true"}));
}

#[test]
fn options_leave_out_crds_tests_and_hooks_and_name_the_objects() {
    let call = "local render(options) = std.objectFields(std.native('helmTemplate')('a', 'chart', here + options));
    [render({ includeCrds: false, skipTests: true, nameFormat: '{{ print .apiVersion \"/\" .kind }}' }), render({ noHooks: true })]";
    assert_eq!(
        run("eval", "helm", call).ok().json(),
        json!([
            ["v1/ConfigMap", "v1/ServiceAccount"],
            ["config_map_a_k_8s", "custom_resource_definition_as.example.test"]
        ])
    );
}

#[test]
fn a_kustomization_is_built_and_its_objects_get_the_namespace() {
    let found = run("show", "kustomize", "std.native('kustomizeBuild')('base', here).config_map_my_a").ok().json();
    assert_eq!(found["metadata"], json!({"name": "my-a", "namespace": "web"}));
}

#[test]
fn a_call_that_cannot_work_says_why() {
    for (arguments, message) in [
        ("'chart', {}", "calledFrom is not set"),
        ("'gone', here", "there is nothing at lib/app/gone"),
        ("'chart', here { noHooks: 'yes' }", "noHooks must be a boolean"),
        ("'chart', here { nameFormat: '{{ .apiVersion }}' }", "two objects get the name \"v1\""),
    ] {
        run("eval", "helm", &format!("std.native('helmTemplate')('a', {arguments})")).exits(1).says(message);
    }
    run("eval", "helm", "std.native('kustomizeBuild')('base', here)").exits(1).says("neither kustomize nor kubectl");
}

/// The recorded results are those of go-yaml 3.0.1, called as Tanka calls it.
#[test]
fn text_is_read_and_written_as_by_go() {
    let recorded = std::fs::read_to_string(in_repository("testdata/input/tanka/natives.json")).unwrap();
    let call = "[std.native(c.native)(c.text) for c in import 'cases.json']";
    let found = project(call).with("lib/cases.json", &recorded).eval(&[PROD]).ok().json();
    for (index, case) in serde_json::from_str::<Vec<Value>>(&recorded).unwrap().iter().enumerate() {
        assert_eq!(found[index], case["result"], "{case}");
    }
    let call = r#"[std.native('manifestJsonFromJson')(@' {"b":[1.0,{ },[]],"a" : "<\", :"}', 1), std.native('sha256')('')[:8]]"#;
    let json = "{\n \"b\": [\n  1.0,\n  {},\n  []\n ],\n \"a\": \"<\\\", :\"\n}\n";
    assert_eq!(project(call).eval(&[PROD]).ok().json(), json!([json, "e3b0c442"]));
}
