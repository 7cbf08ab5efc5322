//! What admission and controllers do to an object causes no write, and an edit is still undone.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::support::Site;
use crate::support::objects::*;
use crate::support::webhook::{WRITES, Webhook};

const IMAGE: &str = "/spec/template/spec/containers/0/image";

/// Moves the image of each Deployment to a mirror, and stamps the object.
fn mirror(site: &Site, operations: &[&str]) -> Webhook {
    let (webhook, clock) = (Webhook::down(site).register(site, operations, &["deployments"]), AtomicU32::new(0));
    webhook.start(move |object| {
        let image = object.pointer(IMAGE).and_then(Value::as_str).unwrap_or_default();
        Ok(json!([
            {"op": "add", "path": IMAGE, "value": image.replace("example.test", "mirror.test")},
            {"op": "add", "path": "/metadata/annotations/stamp", "value": clock.fetch_add(1, Ordering::SeqCst).to_string()},
        ]))
    });
    webhook
}

#[test]
fn a_rewritten_image_and_a_stamp_are_no_change_and_no_edit() {
    for operations in [WRITES, &["CREATE"]] {
        let site = Site::new();
        let _webhook = mirror(&site, operations);
        let (app, live_image) = (deployment("a"), || site.live(&deployment("a")).pointer(IMAGE).cloned().unwrap());
        site.update(&[&app]);
        site.assert_settled(&[&app]);
        assert_eq!(live_image(), "mirror.test/app:1");
        let new = deployment_of("a", image("2"));
        site.with("diff", &[&new]).exits(10).says("app:2").never_says("edited in the cluster");

        site.edit(&app, json!([{"op": "replace", "path": IMAGE, "value": "mirror.test/app:edited"}]));
        for input in [&app, &new] {
            site.with("diff", &[input]).exits(10).says("edited in the cluster");
        }
        site.update(&[&app]).says("1 updated");
        assert!(live_image().as_str().unwrap().ends_with("/app:1"));
    }
}

#[test]
fn a_bare_key_leaves_what_others_have_added() {
    let site = Site::new();
    let (mut app, mut certificate) = (deployment("a"), object("v1", "Secret", "certificate", json!({})));
    app["spec"]["template"]["metadata"]["annotations"] = Value::Null;
    app["spec"]["template"]["spec"]["containers"][0]["env"] = Value::Null;
    certificate["data"] = Value::Null;
    site.update(&[&app, &certificate]);
    site.kubectl("rollout restart deployment/a").ok();
    site.kubectl("set env deployment/a RELOADED=1").ok();
    site.edit(&certificate, json!({"stringData": {"tls.key": "generated"}}));
    site.assert_settled(&[&app, &certificate]);

    let template = site.live(&app)["spec"]["template"].take();
    let mut scaled = app.clone();
    scaled["spec"]["replicas"] = json!(2);
    site.with("diff", &[&scaled]).exits(10).never_says("edited in the cluster");
    site.update(&[&scaled, &certificate]);
    assert_eq!(site.live(&app)["spec"]["template"], template);
}

#[test]
fn a_new_null_still_removes_a_whole_map() {
    let site = Site::new();
    let mut app = deployment("a");
    site.update(&[&app]);
    site.edit(&app, json!({"spec": {"template": {"spec": {"nodeSelector": {"theirs": "1"}}}}}));
    app["spec"]["template"]["spec"]["nodeSelector"] = Value::Null;
    site.update(&[&app]);
    assert!(site.live(&app)["spec"]["template"]["spec"]["nodeSelector"].is_null());
}

#[test]
fn a_pull_secret_that_a_controller_adds_stays_and_ours_are_still_merged() {
    let site = Site::new();
    let names =
        |names: &[&str]| json!({"imagePullSecrets": Vec::from_iter(names.iter().map(|it| json!({"name": it})))});
    let account = |ours: &[&str]| object("v1", "ServiceAccount", "a", names(ours));
    site.update(&[&account(&["a", "b"])]);
    site.edit(&account(&[]), names(&["a", "b", "injected"]));
    site.assert_settled(&[&account(&["a", "b"])]);
    site.edit(&account(&[]), names(&["b", "injected"]));
    site.update(&[&account(&["a"])]);
    assert_eq!(site.live(&account(&[]))["imagePullSecrets"], names(&["injected", "a"])["imagePullSecrets"]);
}

#[test]
fn what_a_controller_respells_is_no_change_and_another_value_is_drift() {
    let site = Site::new();
    let text = |format: &str| json!({"type": "string", "format": format});
    let crd = widget_crd(
        &site.name,
        json!({
            "every": text("duration"), "plain": {"type": "string"}, "at": text("date-time"),
            "memory": {"x-kubernetes-int-or-string": true}, "steps": {"type": "array", "items": {"type": "string"}},
        }),
    );
    let spec =
        json!({"every": "2h", "plain": "90s", "at": "2030-01-01T01:00:00+01:00", "memory": "1024Mi", "steps": ["5m"]});
    let respelled =
        json!({"every": "2h0m0s", "plain": "1m30s", "at": "2030-01-01T00:00:00Z", "memory": "1Gi", "steps": ["5m0s"]});
    let (resource, settings) = (widget(&site.name, "a", spec), config_map_of("a", json!({"every": "2h"})));
    let input = [&crd, &resource, &settings];
    site.update(&input);
    site.edit(&resource, json!({"spec": respelled}));
    site.assert_settled(&input);

    site.edit(&resource, json!({"spec": {"every": "3h0m0s"}}));
    site.edit(&settings, json!({"data": {"every": "2h0m0s"}}));
    site.update(&input).says("2 updated");
    assert_eq!(site.live(&resource)["spec"], with(&respelled, json!({"every": "2h"})));
}

#[test]
fn the_blanks_of_a_bare_pod_are_left_as_admission_and_the_scheduler_fill_them() {
    let site = Site::with_workloads();
    let mut spec = with(&running(json!({})), json!({"nodeName": "", "serviceAccountName": "", "tolerations": []}));
    (spec["volumes"], spec["priority"], spec["containers"][0]["volumeMounts"]) = Default::default();
    let mut bare = pod("a", json!({}));
    bare["spec"] = spec;
    site.with("update --wait", &[&bare]).ok();
    assert!(site.live(&bare)["spec"]["volumes"].is_array());
    site.assert_settled(&[&bare]);
    bare["spec"]["containers"][0]["image"] = json!("example.test/app:2");
    site.sorts(&[&bare], &[], || site.update(&[&bare]).says("1 updated"));
}
