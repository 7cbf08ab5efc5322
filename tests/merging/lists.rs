//! Lists merge by their keys, in the config's order.

use serde_json::{Value, json};

use crate::support::Site;
use crate::support::objects::*;
use crate::support::published::await_schema;

fn containers(site: &Site) -> Value {
    site.live(&deployment("a"))["spec"]["template"]["spec"]["containers"].take()
}

fn env(pairs: &str) -> Value {
    pairs.split(' ').map(|pair| json!({"name": pair[..1], "value": pair[2..]})).collect()
}

#[test]
fn an_injected_sidecar_survives_a_new_image() {
    let site = Site::new();
    site.update(&[&deployment("a")]);
    let sidecar = json!({"name": "sidecar", "image": "mesh"});
    site.edit(&deployment("a"), json!([{"op": "add", "path": "/spec/template/spec/containers/0", "value": sidecar}]));
    site.assert_settled(&[&deployment("a")]);
    site.update(&[&deployment_of("a", json!({"image": "new"}))]);
    assert_eq!([0, 1].map(|at| containers(&site)[at]["image"].take()), ["mesh", "new"]);
}

#[test]
fn repeated_and_reordered_variables_end_up_as_configured() {
    let site = Site::new();
    for pairs in ["A=1 B=2 A=3", "A=1 B=2", "B=2 A=1", "B=2 B=4"] {
        let app = deployment_of("a", json!({"env": env(pairs)}));
        site.update(&[&app]);
        assert_eq!(containers(&site)[0]["env"], env(pairs));
        site.assert_settled(&[&app]);
    }
}

#[test]
fn ports_are_told_apart_by_number_and_defaulted_protocol() {
    let site = Site::new();
    let (udp, tcp) = (json!({"name": "udp", "port": 53, "protocol": "UDP"}), json!({"name": "tcp", "port": 53}));
    for (ports, expected) in
        [(json!([udp]), "udp/UDP"), (json!([udp, tcp]), "udp/UDP tcp/TCP"), (json!([tcp]), "tcp/TCP")]
    {
        let dns = service("dns", json!({"ports": ports}));
        site.update(&[&dns]);
        let spell = |port: &Value| format!("{}/{}", port["name"].as_str().unwrap(), port["protocol"].as_str().unwrap());
        assert_eq!(
            site.live(&dns)["spec"]["ports"].as_array().unwrap().iter().map(spell).collect::<Vec<_>>().join(" "),
            expected
        );
        site.assert_settled(&[&dns]);
    }
}

#[test]
fn a_port_renumbered_by_hand_is_put_back() {
    let site = Site::new();
    let services = [service("named", json!({"ports": [{"name": "http", "port": 80}]})), service("unnamed", json!({}))];
    site.update(&services.each_ref());
    services
        .iter()
        .for_each(|it| drop(site.edit(it, json!([{"op": "replace", "path": "/spec/ports/0/port", "value": 81}]))));
    site.update(&services.each_ref());
    for ports in services.map(|it| site.live(&it)["spec"]["ports"].take()) {
        assert_eq!((ports.as_array().unwrap().len(), &ports[0]["port"]), (1, &json!(80)));
    }
}

#[test]
fn a_custom_resources_keyed_list_keeps_a_foreign_entry() {
    let site = Site::new();
    let entry = json!({"type": "object", "required": ["id"], "properties": {"id": {"type": "string"}, "weight": {"type": "integer"}}});
    let list =
        json!({"type": "array", "items": entry, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["id"]});
    let crd = widget_crd(&site.name, json!({"parts": list}));
    let weighing = |weight: u32| widget(&site.name, "a", json!({"parts": [{"id": "ours", "weight": weight}]}));
    site.update(&[&crd, &weighing(1)]);
    site.edit(&weighing(1), json!([{"op": "add", "path": "/spec/parts/-", "value": {"id": "theirs"}}]));
    site.update(&[&crd, &weighing(2)]);
    assert_eq!(site.live(&weighing(2))["spec"]["parts"], json!([{"id": "ours", "weight": 2}, {"id": "theirs"}]));

    // The same holds when the schema comes from the server and not from the input.
    await_schema(&site, r#""parts""#);
    site.with("update --skip-gc", &[&weighing(3)]).ok();
    assert_eq!(site.live(&weighing(3))["spec"]["parts"], json!([{"id": "ours", "weight": 3}, {"id": "theirs"}]));
}

#[test]
fn a_dropped_finalizer_goes_and_a_foreign_one_stays() {
    let site = Site::new();
    site.update(&[&finalized(&config_map("a"))]);
    site.edit(
        &config_map("a"),
        json!([{"op": "add", "path": "/metadata/finalizers/-", "value": "example.test/theirs"}]),
    );
    site.update(&[&config_map("a")]);
    assert_eq!(site.live(&config_map("a"))["metadata"]["finalizers"], json!(["example.test/theirs"]));
}
