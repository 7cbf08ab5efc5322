//! `parseHelmChart`, with the real helm.

use serde_json::json;

use super::{Project, only_program};
use crate::support::Run;

const TEMPLATE: &str = "apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  mode: {{ required \"mode is needed\" .Values.mode | quote }}
  size: {{ .Values.size | quote }}
  kube: {{ .Capabilities.KubeVersion.Minor | quote }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, namespace: own, annotations: {helm.sh/hook: pre-install}}}
";

fn chart() -> Vec<u8> {
    chart_of(TEMPLATE)
}

fn chart_of(template: &str) -> Vec<u8> {
    archive_of(template, "")
}

/// `more` goes into `Chart.yaml`.
fn archive_of(template: &str, more: &str) -> Vec<u8> {
    let crd = |name| {
        format!("{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: {name}}}}}\n")
    };
    let files = [
        ("Chart.yaml", format!("{{apiVersion: v2, name: app, version: 1.0.0, {more}}}")),
        ("values.yaml", "size: 1".to_owned()),
        ("crds/all.yaml", format!("---\n{}---\n{}", crd("one"), crd("two"))),
        ("templates/maps.yaml", template.to_owned()),
        ("templates/off.yaml", "{{ if false }}a: 1{{ end }}".to_owned()),
        ("templates/NOTES.txt", "Thanks.".to_owned()),
        ("charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}".to_owned()),
        ("charts/sub/templates/crds/a.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: sub}}".to_owned()),
    ];
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, format!("app/{path}"), content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

fn render(archive: &[u8], arguments: &str, has_helm: bool) -> Run {
    let project = Project::new().with("chart.tgz", archive);
    let helm = only_program("helm");
    let code =
        format!("(import 'kubecfg.libsonnet').parseHelmChart(importbin 'chart.tgz', 'shop', 'web', {arguments})");
    let path = if has_helm { helm.path().to_owned() } else { project.path("") };
    Run::of(project.command(&["eval", "-o", "json", "--exec", &code]).env("PATH", path))
}

#[test]
fn a_chart_becomes_its_templates_objects_with_crds_and_namespaces() {
    let files = render(&chart(), "{ mode: 'on' }, { KubeVersion: { Version: 'v1.27.3' } }", true).ok().json();
    let paths = [
        "app/charts/sub/templates/crds/a.yaml",
        "app/crds/all.yaml",
        "app/templates/maps.yaml",
        "app/templates/off.yaml",
    ];
    assert_eq!(files.as_object().unwrap().keys().collect::<Vec<_>>(), paths);
    assert_eq!(files[paths[0]][0]["metadata"], json!({"name": "sub", "namespace": "web"}));
    assert_eq!(files[paths[1]][1]["metadata"], json!({"name": "two"}));
    assert_eq!(files[paths[2]][0]["metadata"], json!({"name": "shop", "namespace": "web"}));
    assert_eq!(files[paths[2]][0]["data"], json!({"mode": "on", "size": "1", "kube": "27"}));
    assert_eq!(files[paths[2]][1]["metadata"]["namespace"], "own");
    assert_eq!(files[paths[3]], json!([]));
}

#[test]
fn a_chart_that_cannot_be_rendered_says_why() {
    render(&chart(), "{}", true).exits(1).says("helm failed").says("mode is needed");
    render(&chart(), "{}", false).exits(1).says("needs the helm program");
    render(b"apiVersion: v2", "{}", true).exits(1).says("not a chart archive");
    render(&chart(), "{}, { KubeVersion: '1.27' }", true).exits(1).says("capabilities takes KubeVersion");
}

#[test]
fn a_subchart_follows_its_condition_and_its_alias() {
    let dependency = "{name: sub, version: 1.0.0, alias: other, condition: wanted}";
    let archive = archive_of(TEMPLATE, &format!("dependencies: [{dependency}]"));
    let subchart_paths = |values| {
        let files = render(&archive, values, true).ok().json();
        files.as_object().unwrap().keys().filter(|path| path.contains("/charts/")).cloned().collect::<Vec<_>>()
    };
    assert_eq!(subchart_paths("{ mode: 'a', wanted: true }"), ["app/charts/other/templates/crds/a.yaml"]);
    assert_eq!(subchart_paths("{ mode: 'a', wanted: false }"), [""; 0]);
}

#[test]
fn an_unknown_capability_is_only_warned_about() {
    let run = render(&chart(), "{ mode: 'a' }, { HelmVersion: {}, KubeVersion: { Major: 1, Minor: 27 } }", true);
    let files = run.ok().says("ignores the capability \"HelmVersion\"").json();
    assert_eq!(files["app/templates/maps.yaml"][0]["data"]["kube"], "27");
}

#[test]
fn an_object_that_helm_would_drop_is_an_error_and_a_lists_items_get_the_namespace() {
    let hook = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {helm.sh/hook: crd-install}}}";
    render(&chart_of(hook), "{}", true).exits(1).says("does not know");
    let list = "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]}";
    let files = render(&chart_of(list), "{}", true).ok().json();
    assert_eq!(files["app/templates/maps.yaml"][0]["items"][0]["metadata"]["namespace"], "web");
}

#[test]
fn helms_error_keeps_its_cause_and_loses_the_values() {
    render(&chart_of("a: {{ .Values.x.y }}"), "{}", true).exits(1).says("nil pointer");
    for template in ["a: *{{ .Values.p }}", "{{ range .Values.p }}{{ end }}", "a: {{ mustToDate \"2006\" .Values.p }}"]
    {
        render(&chart_of(template), "{ p: 'hunter' + 2 }", true).exits(1).never_says("hunter2");
    }
}
