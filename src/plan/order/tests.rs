//! Ordering by example, and its law on seeded random graphs.

use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::plan::Basis;

fn object(api_version: &str, kind: &str, name: &str, annotations: Value) -> Object {
    let mut object = Object(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}));
    if !kinds::is_cluster_scoped(object.group(), kind) {
        object.set(&["metadata", "namespace"], "web");
    }
    object.set(&["metadata", "annotations"], annotations);
    object
}

fn app() -> Vec<Object> {
    let plain = |api_version, kind, name| object(api_version, kind, name, json!({}));
    let mut binding = plain("rbac.authorization.k8s.io/v1", "RoleBinding", "binding");
    binding.set(&["roleRef"], json!({"kind": "Role", "name": "role"}));
    vec![
        plain("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "hook"),
        plain("apps/v1", "Deployment", "operator"),
        binding,
        plain("a.test/v1", "Widget", "widget"),
        plain("rbac.authorization.k8s.io/v1", "Role", "role"),
        plain("v1", "Namespace", "web"),
        plain("apiextensions.k8s.io/v1", "CustomResourceDefinition", "crd"),
    ]
}

fn waves(objects: &[Object]) -> Result<String> {
    let graph = creation(&objects.iter().collect::<Vec<_>>())?;
    let wave =
        |(_, members): &(i64, Vec<usize>)| members.iter().map(|&at| objects[at].name()).collect::<Vec<_>>().join(" ");
    Ok(graph.waves.iter().map(wave).collect::<Vec<_>>().join(" > "))
}

fn deletion_waves(objects: Vec<Object>) -> String {
    let resource = Arc::new(kinds::pods());
    let waves = deletion(objects.into_iter().map(|it| Candidate::new(&resource, it, Basis::Tag)).collect()).unwrap();
    let wave = |wave: &Vec<Candidate>| wave.iter().map(|it| it.id.name.as_str()).collect::<Vec<_>>().join(" ");
    waves.iter().map(wave).collect::<Vec<_>>().join(" > ")
}

#[test]
fn creation_follows_the_tiers_and_the_edges() {
    assert_eq!(waves(&app()).unwrap(), "crd > web > role widget > binding > operator > hook");
}

#[test]
fn deletion_takes_interceptors_then_custom_resources_then_the_rest_in_reverse() {
    assert_eq!(deletion_waves(app()), "hook > widget > operator > binding > role > web > crd");
    let mut objects = app();
    objects[4].set_annotation(marks::DELETION_PHASE, "-1");
    assert!(deletion_waves(objects).starts_with("role > hook"));
}

#[test]
fn a_prerequisite_is_pulled_into_the_earliest_phase_that_needs_it() {
    let mut job = object("batch/v1", "Job", "migrate", json!({"kots.io/creation-phase": "-1"}));
    let container = json!({"name": "c", "envFrom": [{"secretRef": {"name": "key"}}]});
    job.set(&["spec", "template", "spec", "containers"], json!([container]));
    let objects = [
        object("v1", "ConfigMap", "plain", json!({})),
        object("v1", "Secret", "key", json!({"argocd.argoproj.io/sync-wave": "5"})),
        object("v1", "Namespace", "web", json!({})),
        job,
    ];
    assert_eq!(waves(&objects).unwrap(), "web > key > migrate > plain");
}

#[test]
fn a_cycle_or_a_bad_phase_names_the_objects() {
    let needing = |name, other| {
        object("v1", "ConfigMap", name, json!({marks::DEPENDS_ON: format!("/namespaces/web/ConfigMap/{other}")}))
    };
    let cycle = waves(&[needing("outside", "a"), needing("a", "b"), needing("b", "a")]).unwrap_err();
    assert_eq!(
        cycle.0[0].details,
        ["ConfigMap web/a needs ConfigMap web/b (depends-on)", "ConfigMap web/b needs ConfigMap web/a (depends-on)"]
    );
    let bad = waves(&[object("v1", "ConfigMap", "a", json!({"kots.io/deletion-phase": "soon"}))]).unwrap_err();
    assert!(bad.0[0].what.starts_with("ConfigMap web/a: annotation kots.io/deletion-phase must be an integer"));
}

#[test]
fn in_any_graph_a_prerequisite_is_in_an_earlier_wave() {
    let kinds = [("", "v1", "ConfigMap"), ("apps", "apps/v1", "Deployment"), ("a.test", "a.test/v1", "Widget")];
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let chosen: Vec<_> = (0..12).map(|_| kinds[random.usize(..3)]).collect();
        let build = |at: usize| {
            let earlier = (0..at).filter(|_| random.u8(..4) == 0);
            let needs: Vec<_> =
                earlier.map(|it| format!("{}/namespaces/web/{}/o{it}", chosen[it].0, chosen[it].2)).collect();
            let marks =
                json!({marks::DEPENDS_ON: needs.join(","), "kots.io/creation-phase": random.i8(-1..2).to_string()});
            object(chosen[at].1, chosen[at].2, &format!("o{at}"), marks)
        };
        let objects: Vec<Object> = (0..12).map(build).collect();
        let graph = creation(&objects.iter().collect::<Vec<_>>()).unwrap();
        let wave = |at: usize| graph.waves.iter().position(|(_, members)| members.contains(&at)).unwrap();
        for (at, needs) in graph.prerequisites.iter().enumerate() {
            assert_eq!(needs.len(), marks::list(&objects[at], marks::DEPENDS_ON).count());
            assert!(needs.iter().all(|&(needed, _)| wave(needed) < wave(at)), "seed {seed}");
        }
    }
}
