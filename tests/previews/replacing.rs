//! Immutable fields: predicted, refused, or replaced without loss.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use crate::support::Site;
use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};

const ON_IMMUTABLE: &str = "deploy.gitops/on-immutable";

fn replaceable(object: &Value) -> Value {
    annotated(object, ON_IMMUTABLE, "replace")
}

fn reselected(app: &Value) -> Value {
    with(
        app,
        json!({"spec": {"selector": {"matchLabels": {"new": "1"}}, "template": {"metadata": {"labels": {"new": "1"}}}}}),
    )
}

fn binding(role: &str) -> Value {
    object(
        "rbac.authorization.k8s.io/v1",
        "RoleBinding",
        "a",
        json!({"roleRef": {"kind": "ClusterRole", "name": role}}),
    )
}

/// Unique to the site, and below the range that the server allocates from.
fn pinned_address(site: &Site) -> String {
    format!("127.96.0.{}", 2 + site.name[1..].parse::<u32>().unwrap() % 250)
}

#[test]
fn an_immutable_change_is_predicted_refused_and_with_the_annotation_replaced() {
    let pairs = [
        (deployment("a"), reselected(&deployment("a"))),
        (job("a", "old"), job("a", "new")),
        (binding("view"), binding("edit")),
        (service("a", json!({"clusterIP": "None"})), service("a", json!({}))),
    ];
    for (old, new) in pairs {
        let site = Site::new();
        site.update(&[&old]);
        site.with("diff", &[&new]).exits(1).says("(will be rejected)").says(ON_IMMUTABLE);
        site.sorts(&[&old], &[], || site.with("update", &[&new]).exits(1).says(ON_IMMUTABLE));

        let (new, uid) = (replaceable(&new), site.uid(&old));
        site.with("diff", &[&new]).exits(10).says("1 to replace");
        site.update(&[&new]).says("1 replaced");
        assert!(site.uid(&new).is_some() && site.uid(&new) != uid);
        site.assert_settled(&[&new]);
    }
}

#[test]
fn the_annotation_does_not_replace_what_can_be_updated() {
    let site = Site::new();
    site.update(&[&replaceable(&deployment("a"))]);
    site.sorts(&[&deployment("a")], &[], || site.update(&[&replaceable(&deployment_of("a", json!({"image": "new"})))]));
}

#[test]
fn the_old_object_stays_if_the_new_one_is_invalid() {
    let site = Site::new();
    let old = replaceable(&deployment("a"));
    site.update(&[&old]);
    let invalid = with(&reselected(&old), json!({"spec": {"replicas": -1}}));
    site.sorts(&[&old], &[], || site.with("update", &[&invalid]).exits(1).says("spec.replicas"));
}

#[test]
fn the_old_service_stays_if_another_holds_the_new_address() {
    let site = Site::new();
    let holder = site.create(&service("holder", json!({})));
    let old = replaceable(&service("a", json!({})));
    site.update(&[&old]);
    let new = with(&old, json!({"spec": {"clusterIP": holder["spec"]["clusterIP"]}}));
    site.with("diff", &[&new]).exits(1).says("/holder holds");
    site.sorts(&[&old], &[], || site.with("update", &[&new]).exits(1).says("/holder holds"));
}

#[test]
fn a_service_that_pins_its_own_node_port_can_be_replaced() {
    let site = Site::new();
    let old = replaceable(&service("a", json!({"type": "NodePort"})));
    site.update(&[&old]);
    let port = site.live(&old)["spec"]["ports"][0]["nodePort"].take();
    let new =
        with(&old, json!({"spec": {"clusterIP": pinned_address(&site), "ports": [{"port": 80, "nodePort": port}]}}));
    site.update(&[&new]).says("1 replaced");
    assert_eq!(site.live(&new)["spec"]["ports"][0]["nodePort"], port);
}

#[test]
fn the_old_object_is_put_back_if_the_real_create_fails() {
    let site = Site::new();
    let old = replaceable(&service("a", json!({})));
    site.update(&[&old]);
    let before = site.edit(&old, json!({"metadata": {"labels": {"theirs": "1"}}}));
    let proxy = Proxy::once(&site, "DELETE", "services/a", |site| {
        site.create(&service("rival", json!({"clusterIP": pinned_address(site)})));
        Fault::None
    });
    proxy
        .site
        .with("update", &[&with(&old, json!({"spec": {"clusterIP": pinned_address(&site)}}))])
        .exits(1)
        .says("was put back");
    let after = site.live(&old);
    assert_eq!((&after["spec"], &after["metadata"]["labels"]), (&before["spec"], &before["metadata"]["labels"]));
    site.with("diff", &[&old]).ok();
}

#[test]
fn what_holds_data_or_is_marked_to_be_kept_is_never_replaced() {
    let site = Site::new();
    let crd = widget_crd(&site.name, json!({}));
    let kept = annotated(&deployment("kept"), "helm.sh/resource-policy", "keep");
    let pairs = [
        (claim("a"), with(&claim("a"), json!({"spec": {"accessModes": ["ReadWriteMany"]}}))),
        (crd.clone(), with(&crd, json!({"spec": {"scope": "Cluster"}}))),
        (kept, reselected(&deployment("kept"))),
    ];
    for (old, new) in pairs {
        site.with("update --skip-gc", &[&old]).ok();
        site.sorts(&[&old], &[], || {
            site.with("update --skip-gc", &[&replaceable(&new)]).exits(1).says("never replaced")
        });
    }
}

#[test]
fn a_failed_job_runs_again_only_with_the_annotation() {
    let site = Site::new();
    let (plain, retried) =
        (job("plain", "image"), annotated(&job("retried", "image"), "deploy.gitops/on-failure", "replace"));
    site.update(&[&plain, &retried]);
    site.assert_settled(&[&plain, &retried]);
    [&plain, &retried].iter().for_each(|job| site.set_status(job, job_status(true)));
    site.with("diff", &[&plain, &retried]).exits(10).says("the Job has failed");
    site.sorts(&[&plain], &[], || site.update(&[&plain, &retried]).says("1 replaced"));
    assert_eq!(site.live(&retried)["status"], json!({}));
}

#[test]
fn the_diff_of_a_replacement_shows_the_new_object_and_no_noise() {
    let site = Site::new();
    site.update(&[&replaceable(&deployment("a")), &replaceable(&job("a", "old"))]);
    site.edit(&deployment("a"), json!({"spec": {"replicas": 10}}));
    let diff = site
        .with("diff -o json", &[&replaceable(&reselected(&deployment("a"))), &replaceable(&job("a", "new"))])
        .exits(10)
        .json();
    let paths = |at: usize| {
        diff["changes"][at]["fields"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["path"].as_str().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(paths(0), ["spec.replicas", "spec.selector.matchLabels.new", "spec.template.metadata.labels.new"]);
    assert_eq!(paths(1), ["spec.template.spec.containers[main].image"]);
}

#[test]
fn a_stateful_set_that_would_take_its_claims_with_it_is_never_replaced() {
    let site = Site::new();
    let policy = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
    let old = replaceable(&with(&workload("StatefulSet", "a", running(json!({}))), policy));
    site.update(&[&old]);
    site.sorts(&[&old], &[], || site.with("update", &[&reselected(&old)]).exits(1).says("whenDeleted"));
}

#[test]
fn an_address_that_another_service_holds_or_pins_refuses_the_run_and_names_it() {
    let site = Site::new();
    let pinned = |name| service(name, json!({"clusterIP": pinned_address(&site)}));
    for line in ["diff", "update"] {
        site.without_writes(|| site.with(line, &[&pinned("a"), &pinned("b")])).exits(1).says("/a holds");
    }
    site.update(&[&pinned("a")]);
    site.without_writes(|| site.with("update", &[&pinned("renamed")])).exits(1).says("-t Service/a");
}

#[test]
fn a_value_of_the_wrong_type_is_not_taken_for_an_immutable_field() {
    let site = Site::new();
    site.update(&[&config_map("a")]);
    let run = site.with("update --validate=false", &[&config_map_of("a", json!({"pin": 1234}))]);
    run.exits(1).never_says("immutable");
}

#[test]
fn a_node_port_moves_to_another_service_only_if_its_holder_is_written_first() {
    let site = Site::new();
    site.update(&[&service("a", json!({"type": "NodePort"}))]);
    let ports = site.live(&service("a", json!({})))["spec"]["ports"].take();
    let (giver, taker) =
        (service("a", json!({"type": "ClusterIP"})), service("b", json!({"type": "NodePort", "ports": ports})));
    for line in ["diff", "update"] {
        site.without_writes(|| site.with(line, &[&giver, &taker])).exits(1).says("depends-on");
    }
    let taker = annotated(&taker, "config.kubernetes.io/depends-on", &format!("/namespaces/{}/Service/a", site.name));
    site.with("diff", &[&giver, &taker]).exits(10).says("unchecked");
    site.update(&[&giver, &taker]);
    assert_eq!(site.live(&taker)["spec"]["ports"], ports);
}

#[test]
fn an_object_that_a_fresh_create_would_only_repeat_is_neither_replaced_nor_refused() {
    let with_metadata = |metadata: Value| {
        let mut job = job("a", "image");
        job["spec"]["template"]["metadata"] = metadata;
        job
    };
    for mark in [replaceable, Value::clone] {
        let site = Site::new();
        let (blank, empty) = (mark(&with_metadata(json!({"labels": null}))), mark(&with_metadata(json!({}))));
        site.update(&[&blank]);
        site.assert_settled(&[&blank]);
        for next in [labelled(&blank, "new", "label"), empty, mark(&job("a", "image"))] {
            site.with("diff", &[&next]).exits(10).says("1 to update");
            site.sorts(&[&blank], &[], || site.update(&[&next]).says("1 updated"));
            site.assert_settled(&[&next]);
        }
    }
}

#[test]
fn a_replacement_is_refused_for_a_marked_dependent_and_shows_the_others() {
    let site = Site::new();
    let rule = json!([{"rule": "self == oldSelf", "message": "size is immutable"}]);
    let crd = widget_crd(&site.name, json!({"size": {"x-kubernetes-validations": rule}}));
    let [old, new] = [1, 2].map(|size| replaceable(&widget(&site.name, "db", json!({"size": size}))));
    site.update(&[&crd, &old]);
    let settings = site.create(&owned_by(&config_map("settings"), &site.live(&old)));
    let disk = site.create(&owned_by(&annotated(&claim("data"), "helm.sh/resource-policy", "keep"), &settings));
    for line in ["diff", "update"] {
        site.without_writes(|| site.with(line, &[&crd, &new]))
            .exits(1)
            .says("it owns PersistentVolumeClaim")
            .says("/data");
    }
    let rules = json!([{"apiGroups": [format!("{}.test", site.name)], "resources": ["widgets"], "verbs": ["*"]}]);
    site.restricted(rules).with("update --skip-gc -o json", &[&new]).exits(1).reports("unread");

    site.edit(&disk, json!({"metadata": {"ownerReferences": null}}));
    insta::assert_snapshot!(site.with("diff", &[&crd, &new]).exits(10).stdout.replace(&site.name, "SITE"), @r"
    # Replaces 1 object
        Widget SITE/db

    ± Widget SITE/db  (deleted and created again, without what others have set: an immutable field changes)  (Kubernetes also deletes ConfigMap SITE/settings)
        spec
    -     size: 1
    +     size: 2

    1 to replace, 1 unchanged
    ");
    assert_eq!(site.with("diff -o json", &[&crd, &new]).json()["changes"][0]["dependents"][0]["name"], "settings");
    // The guards run again just before the deletion.
    let (late, owner) = (disk.clone(), settings.clone());
    let proxy = Proxy::once(&site, "PATCH", "/leases/", move |site| {
        site.edit(
            &late,
            json!({"metadata": {"ownerReferences": owned_by(&late, &owner)["metadata"]["ownerReferences"]}}),
        );
        Fault::None
    });
    site.sorts(&[&old, &disk], &[], || proxy.site.with("update", &[&crd, &new]).exits(1).says("cannot be replaced"));
    site.edit(&disk, json!({"metadata": {"ownerReferences": null}}));
    site.sorts(&[&disk], &[], || site.update(&[&crd, &new]).says("1 replaced"));
}

#[test]
fn the_endpoints_of_a_replaced_service_are_there_afterwards() {
    let endpoints = |port: u16| {
        // Nothing dials these, and Kubernetes refuses loopback here, so the address is one reserved for examples.
        object(
            "v1",
            "Endpoints",
            "a",
            json!({"subsets": [{"addresses": [{"ip": "192.0.2.1"}], "ports": [{"port": port}]}]}),
        )
    };
    let [old, new] = [json!({"clusterIP": "None", "selector": null}), json!({"selector": null})]
        .map(|spec| replaceable(&service("a", spec)));
    for (port, is_in_input) in [(80, true), (81, true), (80, false)] {
        let site = Site::new();
        let (before, after) = (endpoints(80), endpoints(port));
        let [first, second] = [[&old, &before], [&new, &after]].map(|it| it[..1 + usize::from(is_in_input)].to_vec());
        site.update(&first);
        if !is_in_input {
            site.create(&before);
        }
        site.with("diff --save-plan plan", &second).exits(10).says("/a goes with it, and is created again");
        site.run("update --plan plan").ok().says("1 replaced");
        assert_eq!(site.live(&after)["subsets"][0]["ports"][0]["port"], port);
        site.assert_settled(&second);
    }
}

#[test]
fn endpoints_are_put_back_again_after_a_late_deletion_and_never_left_to_a_finalizer() {
    let site = Site::new();
    let [old, new] = [json!({"clusterIP": "None", "selector": null}), json!({"selector": null})]
        .map(|spec| replaceable(&service("a", spec)));
    site.update(&[&old]);
    let endpoints = site.create(&labelled(&object("v1", "Endpoints", "a", json!({})), "made", "by-hand"));
    site.edit(&old, json!({"metadata": {"finalizers": ["example.test/hold"]}}));
    site.without_writes(|| site.with("update", &[&new])).exits(1).says("it has a finalizer");
    site.edit(&old, json!({"metadata": {"finalizers": null}}));

    // As a throttled endpoints controller does, once the run has put them back.
    let (direct, late, step) = (site.clone(), endpoints.clone(), AtomicUsize::new(0));
    let proxy = Proxy::new(&site, move |request| {
        let is_next = |method, number| {
            request.method == method && step.compare_exchange(number, number + 1, SeqCst, SeqCst).is_ok()
        };
        if request.target.contains("/endpoints") && !is_next("POST", 0) && is_next("GET", 1) {
            direct.lab.api.send(reqwest::Method::DELETE, &direct.path(&late), &Value::Null);
        }
        Fault::None
    });
    let (_, requests) = site.requests(|| proxy.site.update(&[&new]));
    assert!(requests.iter().filter(|it| it.verb == "create" && it.uri.contains("/endpoints")).count() >= 2);
    assert_eq!(site.live(&endpoints)["metadata"]["labels"]["made"], "by-hand");
}

#[test]
fn the_dependents_of_a_cluster_scoped_object_are_looked_for_everywhere() {
    let site = Site::new();
    let [old, new] = ["view", "edit"].map(|role| {
        replaceable(&with(&binding(role), json!({"kind": "ClusterRoleBinding", "metadata": {"name": site.name}})))
    });
    site.update(&[&old]);
    site.create(&owned_by(&annotated(&config_map("kept"), "kots.io/keep", "true"), &site.live(&old)));
    site.without_writes(|| site.with("update", &[&new])).exits(1).says("/kept, which stays");
}
