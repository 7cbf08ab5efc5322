//! The examples, run as their READMEs say.

use serde_json::{Value, json};

use super::{Project, in_repository, objects, only_program};
use crate::support::{Run, deploy};

fn show(example: &str, args: &[&str]) -> Vec<Value> {
    let helm = only_program("helm");
    let mut command = deploy();
    command.current_dir(in_repository("examples").join(example)).env("PATH", helm.path());
    objects(Run::of(command.args(["show", "-o", "jsonl"]).args(args)))
}

fn kinds(objects: &[Value]) -> String {
    objects.iter().map(|object| object["kind"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_jsonnet_app_differs_by_environment() {
    let staging = show("jsonnet-app", &["-J", "lib", "environments/staging.jsonnet"]);
    let production = show("jsonnet-app", &["-J", "lib", "-A", "version=1.27.4", "environments/production.jsonnet"]);
    assert_eq!(kinds(&staging), "Namespace ServiceAccount Deployment ConfigMap Ingress Service");
    assert_eq!(
        kinds(&production),
        "Namespace CronJob ServiceAccount PodDisruptionBudget Deployment ConfigMap Ingress Service"
    );
    let (small, large) = (&staging[2]["spec"], &production[4]["spec"]);
    assert_eq!([&small["replicas"], &large["replicas"]], [1, 3]);
    assert_eq!(large["template"]["spec"]["containers"][0]["image"], "nginxinc/nginx-unprivileged:1.27.4");
    assert_ne!(small["template"]["metadata"]["annotations"], large["template"]["metadata"]["annotations"]);
    assert_eq!(
        staging[3]["data"]["settings.yaml"],
        "checkout:\n  enabled: false\n  timeoutSeconds: 30\ncurrency: EUR\n"
    );
}

#[test]
fn the_yaml_app_is_its_whole_directory() {
    let found = show("yaml-app", &["."]);
    assert_eq!(kinds(&found), "CronJob Namespace ConfigMap Deployment Service");
    let pod = &found[3]["spec"]["template"];
    assert_eq!(
        pod["metadata"]["labels"],
        json!({"app.kubernetes.io/name": "notes", "app.kubernetes.io/component": "web"})
    );
    assert_eq!(pod["spec"]["volumes"][0]["configMap"]["defaultMode"], 0o444);
}

#[test]
fn the_helm_app_renders_its_chart_and_patches_it() {
    let found = show("helm-app", &["main.jsonnet"]);
    assert_eq!(kinds(&found), "Deployment Service Namespace");
    assert_eq!(
        found[0]["metadata"],
        json!({"name": "carts-cache", "namespace": "carts", "labels": {"team": "storefront"}})
    );
    let pod = &found[0]["spec"]["template"]["spec"];
    assert_eq!(pod["containers"][0]["args"], json!(["--memory-limit=256"]));
    assert_eq!(pod["automountServiceAccountToken"], false);
}

#[test]
fn the_helm_apps_archive_holds_the_templates_and_values_of_its_chart() {
    let (example, unpacked) = (in_repository("examples/helm-app"), Project::new());
    let archive = std::fs::File::open(example.join("cache-0.1.0.tgz")).unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(archive)).unpack(unpacked.path("")).unwrap();
    let contents = |root: std::path::PathBuf| {
        let files = walkdir::WalkDir::new(root).sort_by_file_name().into_iter().flatten();
        // helm rewrites Chart.yaml as it packs.
        let files = files.filter(|file| file.file_type().is_file() && file.file_name() != "Chart.yaml");
        files.map(|file| std::fs::read_to_string(file.path()).unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(contents(unpacked.path("cache")), contents(example.join("chart/cache")));
}
