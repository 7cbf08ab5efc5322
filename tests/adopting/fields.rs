//! Server-side apply and `--take-fields`, against the real kubectl.

use serde_json::{Value, json};

use crate::support::Site;
use crate::support::objects::*;

fn apply(site: &Site, flags: &str, objects: &[&Value]) {
    site.write("applied.json", &json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string());
    site.kubectl(&format!("apply --server-side {flags} -f applied.json")).ok();
}

#[test]
fn what_kubectl_applied_server_side_and_the_input_lacks_goes_on_adoption() {
    let site = Site::new();
    let variable = |name| json!({"name": name, "value": "1"});
    let app = deployment_of("a", json!({"env": [variable("KEPT")], "ports": [{"containerPort": 80}]}));
    let container = json!({
        "env": [variable("KEPT"), variable("OLD")], "ports": [{"containerPort": 80, "protocol": "TCP"}],
        "livenessProbe": {"httpGet": {"port": 80}}, "resources": {},
    });
    let old =
        with(&deployment_of("a", container), json!({"spec": {"replicas": 3}, "metadata": {"labels": {"old": "1"}}}));
    let token = secret("token", json!({"kept": "1"}));
    apply(&site, "", &[&old, &object("v1", "Secret", "token", json!({"data": {"old": base64("hunter2")}}))]);
    site.create(&autoscaler("v2", "a"));
    site.kubectl("set env deployment/a THEIRS=1").ok();

    site.with("diff", &[&app, &token])
        .exits(10)
        .says("livenessProbe")
        .never_says("edited in the")
        .never_says("hunter2");
    assert_eq!(site.with("update -o json", &[&app, &token]).ok().codes(), [""; 0]);
    let live = site.live(&app);
    let main = &live["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(main["env"], json!([variable("KEPT"), variable("THEIRS")]));
    assert_eq!(json!([main["livenessProbe"], live["metadata"]["labels"]["old"]]), json!([null, null]));
    assert_eq!(live["spec"]["replicas"], 3);
    assert_eq!(site.live(&token)["data"], json!({"kept": base64("1")}));
    site.assert_settled(&[&app, &token]);
    site.with("diff --take-fields kubctl -o json", &[&app, &token]).ok().reports("unknown-field-manager");

    // From then on kubectl is a manager like any other.
    apply(&site, "", &[&secret("token", json!({"later": "1"}))]);
    site.assert_settled(&[&app, &token]);
    site.with("update --take-fields kubectl", &[&app, &token]).ok();
    assert_eq!(site.live(&token)["data"], json!({"kept": base64("1")}));
}

#[test]
fn any_managers_fields_can_be_taken_under_a_saved_plan_but_not_a_shared_one() {
    let site = Site::new();
    apply(&site, "--field-manager tanka", &[&config_map_of("a", json!({"key": "value", "old": "1", "shared": "1"}))]);
    apply(&site, "--field-manager operator", &[&config_map_of("a", json!({"shared": "1"}))]);
    site.with("diff --take-fields tanka --save-plan plan", &[&config_map("a")]).exits(10);
    site.run("update --plan plan --take-fields operator").exits(2);
    site.run("update --plan plan").ok();
    assert_eq!(site.live(&config_map("a"))["data"], json!({"key": "value", "shared": "1"}));
}

#[test]
fn atomic_maps_and_string_data_lose_kubectls_keys_and_a_node_port_stays() {
    let site = Site::new();
    let variable = json!({"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    let app = deployment_of("a", json!({"env": [variable]}));
    let app = with(&app, json!({"spec": {"template": {"spec": {"nodeSelector": {"disk": "ssd"}}}}}));
    let blue = json!({"track": "blue"});
    let old_app =
        with(&app, json!({"spec": {"template": {"metadata": {"labels": blue}, "spec": {"nodeSelector": blue}}}}));
    let front = service("a", json!({"type": "NodePort"}));
    apply(&site, "", &[&front]);
    let port = site.live(&front)["spec"]["ports"][0]["nodePort"].take();
    let old_front = with(&front, json!({"spec": {"selector": blue, "ports": [{"port": 80, "nodePort": port}]}}));
    apply(&site, "", &[&old_app, &old_front, &secret("token", json!({"kept": "1", "old": "1"}))]);

    let token = secret("token", json!({"kept": "1"}));
    let input = [&app, &front, &token];
    site.update(&input);
    assert_eq!(site.live(&front)["spec"]["selector"], json!({"app": "a"}));
    assert_eq!(site.live(&front)["spec"]["ports"][0]["nodePort"], port);
    assert_eq!(site.live(&app)["spec"]["template"]["spec"]["nodeSelector"], json!({"disk": "ssd"}));
    assert_eq!(site.live(&token)["data"], json!({"kept": base64("1")}));
    site.without_writes(|| site.with("update --take-fields kubectl", &input)).ok();
}
