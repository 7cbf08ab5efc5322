//! Custom resources. Their operators do not run in the lab, so the tests write what those would report.

use serde_json::{Value, json};

use super::{Watched, becomes_ready, stays_unready};
use crate::support::Site;
use crate::support::objects::*;
use crate::support::published::await_served;

fn conditions(pairs: &[(&str, &str)]) -> Value {
    let condition = |(name, status): &(&str, &str)| json!({"type": name, "status": status, "observedGeneration": 1});
    json!({"conditions": pairs.iter().map(condition).collect::<Value>()})
}

fn ready_column() -> Value {
    json!([{"name": "Ready", "type": "string", "jsonPath": r#".status.conditions[?(@.type=="Ready")].status"#}])
}

fn refusal(reason: &str) -> Value {
    json!({"conditions": [{"type": "Accepted", "status": "False", "reason": reason}]})
}

/// Installs the CRD, and returns a resource of it.
fn resource_of(site: &Site, group: &str, kind: &str) -> Value {
    let spec = json!({"parentRefs": [{"name": "gateway"}]});
    let resource = object(&format!("{group}/v1"), kind, "a", json!({"spec": spec}));
    let path = site.path(&resource);
    let plural = path.rsplit('/').nth(1).unwrap();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({
        "name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}},
        "additionalPrinterColumns": if kind == "HelmRelease" { ready_column() } else { json!([]) },
    });
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
    let crd = object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("{plural}.{group}"),
        json!({"spec": spec}),
    );
    // A group under k8s.io needs this.
    let crd = site.create(&annotated(&crd, "api-approved.kubernetes.io", "unapproved, for a test"));
    await_served(site, &crd);
    resource
}

#[test]
fn well_known_kinds_are_ready_only_when_their_operators_say_so() {
    // These groups are not the site's own, and every other test's search would have to list them.
    let site = Site::apart();
    let (ready, parent) = (conditions(&[("Ready", "True")]), |pairs| json!({"parents": [conditions(pairs)]}));
    let kinds = [
        ("cert-manager.io", "Certificate", ready.clone(), None),
        ("helm.toolkit.fluxcd.io", "HelmRelease", ready, Some(conditions(&[("Stalled", "True")]))),
        ("bitnami.com", "SealedSecret", conditions(&[("Synced", "True")]), Some(conditions(&[("Synced", "False")]))),
        (
            "gateway.networking.k8s.io",
            "Gateway",
            conditions(&[("Programmed", "True")]),
            Some(refusal("UnsupportedAddress")),
        ),
        (
            "gateway.networking.k8s.io",
            "HTTPRoute",
            parent(&[("Accepted", "True")]),
            Some(json!({"parents": [refusal("UnsupportedValue")]})),
        ),
        ("postgresql.cnpg.io", "Cluster", json!({"phase": "Cluster in healthy state"}), None),
        (
            "argoproj.io",
            "Rollout",
            json!({"phase": "Healthy", "observedGeneration": "1"}),
            Some(json!({"phase": "Degraded"})),
        ),
        ("monitoring.coreos.com", "Prometheus", conditions(&[("Available", "True")]), None),
    ];
    let resources = kinds.each_ref().map(|(group, kind, ..)| resource_of(&site, group, kind));
    let input = resources.each_ref();
    site.with("update --wait --timeout 1s", &input).exits(1).says("is not ready after 1s");
    let status = site.on_tag("status").output();
    assert_eq!(status.matches("not reported yet").count(), kinds.len(), "{status}");

    resources.iter().zip(&kinds).for_each(|(resource, (_, _, ready, _))| site.set_status(resource, ready.clone()));
    site.with("update --wait", &input).ok();
    for (resource, (_, kind, ready, failed)) in resources.iter().zip(kinds) {
        let Some(failed) = failed else { continue };
        site.set_status(resource, failed);
        site.with("update --wait --timeout 1h", &input).exits(1).says(&format!("{kind} {}/a has failed", site.name));
        site.set_status(resource, ready);
    }

    // A Gateway is refused while its certificate is being issued.
    let of_kind = |kind: &str| resources.iter().find(|it| it["kind"] == kind).unwrap();
    site.set_status(of_kind("Gateway"), refusal("ListenersNotValid"));
    let mut run = Watched::start(&site, "update --wait --timeout 1h", &input);
    run.hears("ListenersNotValid");
    site.set_status(of_kind("Gateway"), conditions(&[("Programmed", "True")]));
    run.finish().ok();

    let template = with(&deployment("template"), json!({"spec": {"replicas": 0}}));
    let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "template"});
    let rollout = with(of_kind("Rollout"), json!({"spec": {"workloadRef": reference}}));
    site.with("update --skip-gc", &[&template, &rollout]).ok();
    site.make_ready(&template);
    let generation = site.live(&template)["metadata"]["generation"].as_u64().unwrap();
    for (seen, code) in [(generation - 1, 1), (generation, 0)] {
        site.set_status(&rollout, json!({"observedGeneration": "2", "workloadObservedGeneration": seen.to_string()}));
        site.with("update --skip-gc --wait --timeout 1s", &[&template, &rollout]).exits(code);
    }
}

#[test]
fn a_kind_with_a_ready_column_is_waited_for_also_by_an_account_that_may_not_read_its_crd() {
    let site = Site::new();
    let mut crd = widget_crd(&site.name, json!({}));
    crd["spec"]["versions"][0]["additionalPrinterColumns"] = ready_column();
    await_served(&site, &site.create(&crd));
    let widget = widget(&site.name, "a", json!({}));
    let limited = site.restricted(json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    for site in [&site, &limited] {
        stays_unready(site, &widget);
        site.on_tag("status --check").exits(1);
    }
    site.set_status(&widget, conditions(&[("Ready", "True")]));
    becomes_ready(&limited, &widget);
}

/// With its CRD installed.
fn sized_widget(site: &Site) -> impl Fn(u32) -> Value {
    let crd = widget_crd(&site.name, json!({}));
    site.with_tag("crd").update(&[&crd]);
    await_served(site, &crd);
    |size| widget(&site.name, "a", json!({"size": size}))
}

#[test]
fn an_observed_generation_may_be_a_string() {
    let site = Site::new();
    let widget = sized_widget(&site);
    site.update(&[&widget(1)]);
    site.set_status(&widget(1), json!({"observedGeneration": "1"}));
    becomes_ready(&site, &widget(1));
    stays_unready(&site, &widget(2)).says("has not seen the latest change");
    site.set_status(&widget(2), json!({"observedGeneration": "2"}));
    becomes_ready(&site, &widget(2));
}

#[test]
fn a_property_can_name_a_key_with_dots() {
    let site = Site::with_workloads();
    let waiting_for = |revision: u32| {
        let property = format!(r".metadata.annotations.deployment\.kubernetes\.io/revision={revision}");
        annotated(&deployment("a"), "kots.io/wait-for-properties", &property)
    };
    site.with("update --timeout 90s", &[&waiting_for(1)]).ok();
    site.with("update --timeout 1s", &[&waiting_for(2)]).exits(1).says("it does not have");
}
