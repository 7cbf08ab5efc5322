//! The images, restarts and permissions that a preview opens with.

use super::*;

#[test]
fn images_are_found_in_any_shape_and_restarts_follow_the_strategy() {
    let release = |v: &str| {
        let app = format!("host.test:5000/app:{v}");
        let custom = json!({"spec": {
            "image": {"repository": "chart", "tag": v},
            "sidecarImage": format!("sidecar-{v}"),
            "args": [format!("--reloader=host.test/reloader:{v}"), format!("--url=https://host.test/a:{v}")],
            "labels": {"image": v},
        }});
        vec![
            workload("Deployment", "plain", &app, json!({})),
            workload("Deployment", "paused", &app, json!({"paused": true})),
            workload("Deployment", "off", &app, json!({"replicas": 0})),
            workload("Deployment", "scaled", "same", json!({"replicas": v.parse::<u8>().unwrap()})),
            workload(
                "DaemonSet",
                "manual",
                &format!("agent@sha256:{v}"),
                json!({"updateStrategy": {"type": "OnDelete"}}),
            ),
            workload("StatefulSet", &format!("renamed-{v}"), "db:1", json!({})),
            object("a.test/v1", "A", "custom", custom),
            config_map("no-image", json!({"image": v})),
        ]
    };
    insta::assert_snapshot!(opening(&release("1"), &release("2")), @r"
    # Deletes 1 object
        StatefulSet renamed-1
    # Changes 6 images
        agent: sha256:1 -> sha256:2  in DaemonSet manual
        host.test/reloader: 1 -> 2  in A custom
        host.test:5000/app: 1 -> 2  in Deployment off, Deployment paused, Deployment plain
        image.tag: 1 -> 2  in A custom
        sidecar-1 -> sidecar-2  in A custom
        db:1 (new)  in StatefulSet renamed-2
    # Restarts the pods of 3 workloads
        DaemonSet manual (only as they are deleted), Deployment paused (once it is resumed), Deployment plain
    ");
}

#[test]
fn only_what_no_earlier_rule_allowed_counts_as_gained() {
    let rule = |groups: &[&str], resources: &[&str], verbs: &[&str]| json!({"apiGroups": groups, "resources": resources, "verbs": verbs});
    let named =
        |resource: &str| json!({"apiGroups": [""], "resources": [resource], "resourceNames": ["x"], "verbs": ["get"]});
    let urls = |urls: &[&str]| json!({"nonResourceURLs": urls, "verbs": ["get"]});
    let role = |rules: Value| [rbac("ClusterRole", json!({"rules": rules}))];
    let before = role(json!([
        rule(&[""], &["pods"], &["*"]),
        rule(&["*"], &["*/scale"], &["get"]),
        named("secrets"),
        urls(&["/metrics/*"])
    ]));
    let narrower = role(json!([
        rule(&[""], &["pods"], &["get", "delete"]),
        rule(&["apps"], &["deployments/scale"], &["get"]),
        named("pods"),
        urls(&["/metrics/slis"])
    ]));
    assert_eq!(opening(&before, &narrower), "");
    let wider = role(json!([
        rule(&[""], &["pods", "pods/exec", "secrets"], &["get"]),
        rule(&["apps"], &["deployments/scale"], &["*"]),
        named("configmaps"),
        urls(&["*"])
    ]));
    insta::assert_snapshot!(opening(&before, &wider), @r"
    # Grants permissions through 1 object
        ClusterRole a: * on deployments.apps/scale
        ClusterRole a: get on configmaps named x, pods/exec, secrets, the URL *
    ");

    let many: Vec<String> = (0..200).map(|n| n.to_string()).collect();
    let vast = role(json!([{"apiGroups": many, "resources": many, "resourceNames": many, "verbs": many}]));
    assert!(opening(&before, &vast).contains("ClusterRole a: perhaps all of"));
}

#[test]
fn bindings_and_aggregation_grant_too() {
    let binding = |kind: &str, role: &str, users: &[&str]| {
        let subjects: Value = users.iter().map(|name| json!({"kind": "User", "name": name})).collect();
        rbac(kind, json!({"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": subjects}))
    };
    let before = [
        binding("RoleBinding", "view", &["ann", "bob"]),
        binding("ClusterRoleBinding", "view", &["ann"]),
        rbac("ClusterRole", json!({})),
    ];
    let aggregating = json!({
        "metadata": {"labels": {"rbac.authorization.k8s.io/aggregate-to-edit": "true"}},
        "aggregationRule": {"clusterRoleSelectors": [{}]},
    });
    let after = [
        binding("RoleBinding", "view", &["bob", "cat"]),
        binding("ClusterRoleBinding", "cluster-admin", &["ann"]),
        rbac("ClusterRole", aggregating),
    ];
    insta::assert_snapshot!(opening(&before, &after), @r"
    # Grants permissions through 3 objects
        ClusterRole a: the rules of the ClusterRoles that its aggregationRule now selects
        ClusterRole a: its rules, to all who have the ClusterRole edit
        ClusterRoleBinding a: ClusterRole cluster-admin to User ann
        RoleBinding a: ClusterRole view to User cat
    ");
}

#[test]
fn an_image_that_is_no_longer_given_is_listed() {
    let app = |images: &[&str]| {
        let containers: Value = images.iter().map(|image| json!({"name": &image[..3], "image": image})).collect();
        object("apps/v1", "Deployment", "app", json!({"spec": {"template": {"spec": {"containers": containers}}}}))
    };
    let custom = |spec: Value| object("a.test/v1", "A", "custom", json!({"spec": spec}));
    let before = [app(&["web:1", "proxy:1"]), custom(json!({"image": "pinned:1", "steps": [{"image": "old:1"}]}))];
    let after = [app(&["web:2"]), custom(json!({"steps": [{"image": "new:1"}, {}]}))];
    insta::assert_snapshot!(opening(&before, &after), @r"
    # Changes 4 images
        old:1 -> new:1  in A custom
        web: 1 -> 2  in Deployment app
        pinned:1 (removed)  in A custom
        proxy:1 (removed)  in Deployment app
    # Restarts the pods of 1 workload
        Deployment app
    ");
}

#[test]
fn an_image_that_another_container_still_runs_is_not_removed() {
    let app = |more| {
        let mut app = workload("Deployment", "app", "web:1", json!({}));
        json_patch::merge(&mut app, &json!({"spec": {"template": {"spec": more}}}));
        [app]
    };
    let opening = opening(&app(json!({"initContainers": [{"name": "setup", "image": "web:1"}]})), &app(json!({})));
    assert!(opening.contains("Restarts") && !opening.contains("web:1"), "{opening}");
}
