//! Whose field is it: ours, dropped, foreign, or a controller's.

use serde_json::json;

use crate::support::Site;
use crate::support::objects::*;

#[test]
fn drift_is_reverted_dropped_keys_go_and_foreign_keys_stay() {
    let site = Site::new();
    let map = config_map_of("a", json!({"a": "1", "b": "2"}));
    site.update(&[&map]);
    site.edit(&map, json!({"data": {"a": "edited", "c": "3"}, "metadata": {"labels": {"theirs": "x"}}}));
    site.update(&[&config_map_of("a", json!({"a": "1"}))]);
    let live = site.live(&map);
    assert_eq!(live["data"], json!({"a": "1", "c": "3"}));
    assert_eq!(live["metadata"]["labels"]["theirs"], "x");
}

#[test]
fn a_dropped_map_loses_only_our_keys_and_a_dropped_struct_goes_whole() {
    let site = Site::new();
    let template = |patch| json!({"spec": {"template": patch}});
    let ours =
        template(json!({"metadata": {"annotations": {"ours": "1"}}, "spec": {"dnsConfig": {"searches": ["a.test"]}}}));
    site.update(&[&with(&deployment("a"), ours)]);
    let theirs =
        json!({"metadata": {"annotations": {"theirs": "1"}}, "spec": {"dnsConfig": {"nameservers": ["127.0.0.53"]}}});
    site.edit(&deployment("a"), template(theirs));
    site.update(&[&deployment("a")]);
    let live = site.live(&deployment("a"))["spec"]["template"].take();
    assert_eq!(live["metadata"]["annotations"], json!({"theirs": "1"}));
    assert!(live["spec"]["dnsConfig"].is_null());
}

#[test]
fn null_removes_a_foreign_field() {
    let site = Site::new();
    let mut map = config_map("a");
    site.create(&config_map_of("a", json!({"theirs": "1"})));
    map["data"]["theirs"] = json!(null);
    site.update(&[&map]);
    assert_eq!(site.live(&map)["data"], json!({"key": "value"}));
    site.assert_settled(&[&map]);
}

#[test]
fn a_new_strategy_clears_the_defaults_of_the_old_one() {
    let site = Site::new();
    let cases = [
        ("Deployment", "strategy", "Recreate"),
        ("StatefulSet", "updateStrategy", "OnDelete"),
        ("DaemonSet", "updateStrategy", "OnDelete"),
    ];
    let plain = cases.map(|(kind, ..)| workload(kind, "a", running(json!({}))));
    site.update(&plain.each_ref());
    let changed: Vec<_> = plain
        .iter()
        .zip(cases)
        .map(|(it, (_, field, name))| with(it, json!({"spec": {field: {"type": name}}})))
        .collect();
    site.update(&changed.iter().collect::<Vec<_>>());
    for (object, (_, field, name)) in plain.iter().zip(cases) {
        assert_eq!(site.live(object)["spec"][field], json!({"type": name}));
    }
}

#[test]
fn a_service_account_changes_and_goes_along_with_its_alias() {
    let site = Site::new();
    let using = |field: &str, name: &str| workload("Deployment", "a", with(&running(json!({})), json!({field: name})));
    let accounts = || {
        ["serviceAccountName", "serviceAccount"]
            .map(|it| site.live(&deployment("a"))["spec"]["template"]["spec"][it].take())
    };
    for field in ["serviceAccountName", "serviceAccount"] {
        site.update(&[&using(field, "x")]);
        site.update(&[&using(field, "y")]);
        assert_eq!(accounts(), ["y", "y"]);
        site.update(&[&deployment("a")]);
        assert_eq!(accounts(), [json!(null), json!(null)]);
    }
}

#[test]
fn a_key_dropped_from_string_data_goes() {
    let site = Site::new();
    site.update(&[&secret("a", json!({"a": "1", "b": "2"}))]);
    let smaller = secret("a", json!({"a": "1"}));
    site.update(&[&smaller]);
    assert_eq!(site.live(&smaller)["data"], json!({"a": base64("1")}));
    site.assert_settled(&[&smaller]);
}

#[test]
fn dropped_replicas_are_left_to_an_autoscaler_and_otherwise_reset() {
    let site = Site::new();
    let names = ["in-input", "in-cluster", "none"];
    let sized = names.map(|name| with(&deployment(name), json!({"spec": {"replicas": 3}})));
    site.update(&sized.each_ref());
    sized.iter().for_each(|it| drop(site.edit(it, json!({"spec": {"replicas": 10}}))));
    site.create(&autoscaler("v2", "in-cluster"));
    let [a, b, c] = names.map(deployment);
    site.update(&[&a, &b, &c, &autoscaler("v2", "in-input")]);
    assert_eq!([&a, &b, &c].map(|it| site.live(it)["spec"]["replicas"].take()), [10, 10, 1]);
}

#[test]
fn what_the_server_respells_or_omits_is_no_change_and_needs_no_dry_run() {
    let site = Site::new();
    let container =
        json!({"env": [], "resources": {"limits": {"cpu": "1000m", "memory": "3072Mi"}, "requests": {"cpu": 0.5}}});
    let spec = with(
        &running(container),
        json!({"hostNetwork": false, "nodeSelector": {}, "volumes": [{"name": "a", "emptyDir": {}}]}),
    );
    let mut app = with(&workload("Deployment", "a", spec), json!({"spec": {"replicas": 0}, "status": {"replicas": 7}}));
    app["metadata"]["creationTimestamp"] = json!(null);
    app["spec"]["template"]["metadata"]["creationTimestamp"] = json!(null);
    site.update(&[&app]);
    let (run, requests) = site.requests(|| site.with("diff", &[&app]));
    run.ok();
    assert!(requests.iter().all(|request| !request.is_dry_run()), "{requests:#?}");
    site.assert_settled(&[&app]);
    let live = site.live(&app)["spec"].take();
    assert_eq!((&live["replicas"], &live["template"]["spec"]["volumes"][0]["emptyDir"]), (&json!(0), &json!({})));
}

#[test]
fn a_false_that_means_something_is_restored() {
    let site = Site::new();
    let app = deployment_of("a", json!({"securityContext": {"allowPrivilegeEscalation": false}}));
    let field = "/spec/template/spec/containers/0/securityContext/allowPrivilegeEscalation";
    site.update(&[&app]);
    site.edit(&app, json!([{"op": "remove", "path": field}]));
    site.update(&[&app]);
    assert_eq!(site.live(&app).pointer(field), Some(&json!(false)));
}

#[test]
fn what_only_the_server_can_tell_is_asked_with_a_dry_run() {
    let site = Site::new();
    let app = deployment_of("a", json!({"imagePullPolicy": "", "resources": {"requests": {"cpu": "0.0001"}}}));
    site.update(&[&app]);
    site.assert_settled(&[&app]);
}

#[test]
fn a_hand_edit_that_swaps_one_of_several_alternatives_is_reverted() {
    let site = Site::new();
    let app =
        deployment_of("a", json!({"env": [{"name": "A", "value": "1"}], "livenessProbe": {"httpGet": {"port": 80}}}));
    site.update(&[&app]);
    let before = site.live(&app)["spec"].take();
    let container = "/spec/template/spec/containers/0";
    site.edit(&app, json!([
        {"op": "replace", "path": format!("{container}/env/0"), "value": {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}},
        {"op": "replace", "path": format!("{container}/livenessProbe"), "value": {"exec": {"command": ["true"]}}},
    ]));
    site.update(&[&app]);
    assert_eq!(site.live(&app)["spec"], before);
}

#[test]
fn aggregated_rules_and_an_empty_ca_bundle_are_left_to_their_controllers() {
    let site = Site::new();
    let role = |name: &str, body| object("rbac.authorization.k8s.io/v1", "ClusterRole", &site.unique(name), body);
    let rule = json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]});
    let part = labelled(&role("part", json!({"rules": [rule]})), "part-of", &site.name);
    let whole = role(
        "whole",
        json!({"rules": [], "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"part-of": site.name}}]}}),
    );
    let webhook = crate::support::webhook::Webhook::down(&site);
    let client_config = with(&webhook.client_config(&site), json!({"caBundle": ""}));
    let hook = json!({"name": "a.example.test", "clientConfig": client_config, "sideEffects": "None", "admissionReviewVersions": ["v1"]});
    let hooks = object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        &site.name,
        json!({"webhooks": [hook]}),
    );
    site.update(&[&part, &whole, &hooks]);
    crate::support::eventually("the rules are aggregated", || site.live(&whole)["rules"] == json!([rule]));
    site.edit(&hooks, json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": base64("injected")}]));
    site.assert_settled(&[&part, &whole, &hooks]);
}

#[test]
fn a_create_only_object_is_never_updated_but_is_still_collected() {
    let site = Site::new();
    let once =
        |value: &str| annotated(&secret("once", json!({"password": value})), "deploy.gitops/create-only", "true");
    site.update(&[&once("first")]);
    site.assert_settled(&[&once("second")]);
    assert_eq!(site.live(&once(""))["data"]["password"], base64("first"));
    site.sorts(&[], &[&once("")], || site.update(&[&config_map("other")]));
}

#[test]
fn ignored_fields_are_set_on_creation_and_then_left_to_others() {
    let site = Site::new();
    let app = |replicas: u32, image: &str, level: &str| {
        let app = with(
            &deployment_of("a", json!({"image": image, "args": [level]})),
            json!({"spec": {"replicas": replicas}}),
        );
        annotated(&app, "deploy.gitops/ignore-fields", "/spec/replicas, /spec/template/spec/containers/0/image")
    };
    site.update(&[&app(2, "first", "info")]);
    assert_eq!(site.live(&deployment("a"))["spec"]["replicas"], 2);
    site.edit(
        &deployment("a"),
        json!([
            {"op": "replace", "path": "/spec/replicas", "value": 7},
            {"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "theirs"},
            {"op": "add", "path": "/spec/template/spec/containers/0", "value": {"name": "sidecar", "image": "sidecar"}},
        ]),
    );
    site.assert_settled(&[&app(3, "second", "info")]);
    site.update(&[&app(3, "second", "debug")]);
    let spec = site.live(&deployment("a"))["spec"].take();
    let main = &spec["template"]["spec"]["containers"][1];
    assert_eq!(json!([spec["replicas"], main["image"], main["args"]]), json!([7, "theirs", ["debug"]]));
}

#[test]
fn a_custom_resource_listed_before_its_crd_and_namespace_installs_in_one_run() {
    let site = Site::new();
    let home = site.unique("home");
    let resource = inside(&widget(&site.name, "a", json!({"size": 1})), &home);
    let input = [&resource, &namespace(&home), &widget_crd(&site.name, json!({}))];
    site.update(&input).says("3 created");
    assert_eq!(site.live(&resource)["spec"]["size"], 1);
    site.assert_settled(&input);
}

#[test]
fn without_create_a_missing_object_stops_the_run_before_any_write() {
    let site = Site::new();
    site.update(&[&config_map("a")]);
    let changed = config_map_of("a", json!({"new": "1"}));
    site.without_writes(|| site.with("update --create=false", &[&changed, &config_map("b")]))
        .exits(1)
        .says("/b: it does not exist");
    site.with("update --create=false", &[&changed]).ok().says("1 updated");
}

#[test]
fn a_create_only_object_still_gets_a_new_owner_and_a_keep_mark() {
    let site = Site::new();
    let once = |name: &str, value: &str| {
        annotated(&secret(name, json!({"password": value})), "deploy.gitops/create-only", "true")
    };
    let (old, hand_made) = (site.with_tag("old"), site.create(&once("hand-made", "theirs")));
    old.update(&[&once("moved", "first"), &once("marked", "first"), &config_map("a")]);
    site.with("update --take-over", &[&once("moved", "second"), &once("hand-made", "ours")]).ok();
    old.update(&[&annotated(&once("marked", "second"), "kots.io/keep", "true"), &config_map("a")]);
    site.sorts(&[&once("moved", ""), &once("marked", "")], &[], || old.update(&[&config_map("a")]));
    assert_eq!(
        ["moved", "marked"].map(|name| site.live(&once(name, ""))["data"]["password"].take()),
        [base64("first"), base64("first")]
    );
    site.assert_settled(&[&once("moved", "third"), &once("hand-made", "ours")]);
    assert_eq!(site.live(&hand_made), hand_made);
}

#[test]
fn an_ignored_field_may_be_named_through_string_data_and_never_covers_the_tag() {
    let site = Site::new();
    let key = annotated(
        &secret("a", json!({"password": "initial"})),
        "deploy.gitops/ignore-fields",
        "/stringData/password,/metadata/annotations",
    );
    site.with_tag("old").update(&[&key]);
    site.edit(&key, json!({"stringData": {"password": "rotated"}}));
    site.with("update --take-over", &[&key]).ok();
    assert_eq!(site.live(&key)["data"]["password"], base64("rotated"));
    // It is spared for as long as the old tag's latest release has it.
    site.sorts(&[&key], &[], || site.update(&[&config_map("a")]).says("has it too"));
    site.sorts(&[&key], &[], || site.with_tag("old").update(&[&config_map("b")]));
    site.sorts(&[], &[&key], || site.update(&[&config_map("a")]));
}

#[test]
fn the_blanks_that_templates_leave_are_no_change_and_need_no_dry_run() {
    let site = Site::new();
    let role = object("rbac.authorization.k8s.io/v1", "Role", "a", json!({"rules": []}));
    let (mut app, mut web) =
        (deployment_of("a", json!({"imagePullPolicy": ""})), service("a", json!({"type": "NodePort"})));
    (app["spec"]["strategy"], app["spec"]["replicas"], app["spec"]["template"]["spec"]["securityContext"]) =
        Default::default();
    (web["spec"]["clusterIP"], web["spec"]["ports"][0]["nodePort"]) = Default::default();
    site.update(&[&role, &app, &web]);
    let (run, requests) = site.requests(|| site.with("diff", &[&role, &app, &web]));
    run.ok();
    assert!(requests.iter().all(|request| !request.is_dry_run()), "{requests:#?}");
}

#[test]
fn a_field_that_the_new_api_version_cannot_reach_is_a_warning() {
    let site = Site::new();
    site.update(&[&with(
        &autoscaler("v2", "a"),
        json!({"spec": {"behavior": {"scaleDown": {"selectPolicy": "Disabled"}}}}),
    )]);
    site.update(&[&autoscaler("v1", "a")]).says("spec.behavior").says("autoscaling/v2");
}
