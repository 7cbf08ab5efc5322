//! Waves, phases and the annotations that hold later waves back.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::{Run, Site, deploy};

fn phased(object: &Value, phase: &str) -> Value {
    annotated(object, "argocd.argoproj.io/sync-wave", phase)
}

fn depending(object: &Value, on: &str) -> Value {
    annotated(object, "config.kubernetes.io/depends-on", on)
}

#[test]
fn objects_are_created_in_the_order_of_phases_tiers_and_edges() {
    let site = Site::new();
    let early = with(
        &job("2-migrate", "image"),
        json!({"spec": {"template": {"spec": {"volumes": mounting(&config_map("1-pulled"))["volumes"]}}}}),
    );
    let input = [
        &phased(&config_map("6-last"), "1"),
        &depending(&config_map("5-after"), &format!("apps/namespaces/{}/Deployment/4-app", site.name)),
        &deployment("4-app"),
        &config_map("3-plain"),
        &annotated(&early, "kots.io/creation-phase", "-1"),
        &config_map("1-pulled"),
    ];
    site.with("update --wait=false", &input).ok();
    let versions =
        input.map(|it| site.live(it)["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap());
    assert!(versions.is_sorted_by(|a, b| a > b), "{versions:?}");
}

#[test]
fn a_cycle_or_a_bad_phase_stops_the_run_and_names_the_objects() {
    let site = Site::new();
    let map = depending(&config_map("settings"), &format!("apps/namespaces/{}/Deployment/app", site.name));
    let cycle = [&map, &workload("Deployment", "app", mounting(&map))];
    site.without_writes(|| site.with("update", &cycle))
        .exits(1)
        .says("/settings needs Deployment")
        .says("/app needs ConfigMap");
    site.without_writes(|| site.with("update", &[&phased(&config_map("a"), "soon")]))
        .exits(1)
        .says("/a: annotation")
        .says("integer");
}

#[test]
fn later_waves_wait_for_a_phase_under_wait_and_for_the_wait_annotations_always() {
    let held = phased(&deployment_of("gate", image("hold")), "-1");
    let gates = [
        ("--wait", held.clone()),
        ("", annotated(&held, "kots.io/wait-for-ready", "true")),
        ("", annotated(&held, "kots.io/wait-for-properties", ".status.readyReplicas=1,.kind=Deployment")),
    ];
    for (flags, gate) in gates {
        let site = Site::with_workloads();
        let input = [&gate, &config_map("later")];
        site.with(&format!("update --timeout 1s {flags}"), &input).exits(1).says("/later  not created");
        let run = site.start(&format!("update {flags}"), &input);
        site.pods().release("gate");
        Run::of_child(run).ok().says("/later  created");
    }
}

#[test]
fn the_graph_shows_waves_and_edges_without_a_cluster() {
    let input = json!([workload("Deployment", "app", mounting(&config_map("a"))), config_map("a"), namespace("web")])
        .to_string();
    let graph =
        |format: &str| Run::with_stdin(deploy().args(["graph", "-n", "web", "-o", format, "-"]), input.as_bytes()).ok();
    let expected = "wave 1
  Namespace web
wave 2
  ConfigMap web/a
    after Namespace web (namespace)
wave 3
  Deployment web/app
    after ConfigMap web/a (pod spec)
    after Namespace web (namespace)
";
    assert_eq!(graph("text").stdout, expected);
    graph("mermaid").says("flowchart LR\n").says("n1[\"ConfigMap web/a\"]").says("n1 -->|pod spec| n0");
    graph("dot").says("digraph deploy {").says("n1 -> n0 [label=\"pod spec\"];");
}

#[test]
fn show_can_print_in_the_order_of_creation() {
    let input = json!([deployment("third"), config_map("second"), namespace("first")]).to_string();
    let run = Run::with_stdin(deploy().args(["show", "-o", "jsonl", "--reorder=server", "-"]), input.as_bytes()).ok();
    assert_eq!(run.stdout, format!("{}\n{}\n{}\n", namespace("first"), config_map("second"), deployment("third")));
}
