use serde_json::{Value, json};

use super::*;
use crate::object::{Manifest, Origin};
use crate::plan::{Input, Policy, Request, Role, offline};

fn object(api_version: &str, kind: &str, name: &str, mut body: Value) -> Value {
    (body["apiVersion"], body["kind"], body["metadata"]["name"]) = (json!(api_version), json!(kind), json!(name));
    body
}

fn config_map(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", name, json!({"data": data}))
}

fn workload(kind: &str, name: &str, image: &str, mut spec: Value) -> Value {
    spec["template"]["spec"]["containers"] = json!([{"name": "main", "image": image}]);
    object("apps/v1", kind, name, json!({"spec": spec}))
}

fn rbac(kind: &str, body: Value) -> Value {
    object("rbac.authorization.k8s.io/v1", kind, "a", body)
}

fn crd(versions: Value) -> Value {
    let spec = json!({"group": "a.test", "names": {"kind": "A", "plural": "as"}, "versions": versions});
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "as.a.test", json!({"spec": spec}))
}

fn plan(before: &[Value], after: &[Value]) -> Plan {
    let policy = Policy { tag: Some("ours".to_owned()), ..Policy::default() };
    let input = |objects: &[Value]| {
        let manifest = |it: &Value| Manifest { object: Object(it.clone()), origin: Origin::new("test") };
        Input::new(objects.iter().map(manifest).collect(), "", &policy, |_| Role::Applied)
    };
    let request =
        Request { input: input(after), policy: policy.clone(), tags: ["ours".to_owned()].into(), ..Request::default() };
    offline::plan(request, &input(before)).unwrap()
}

fn text(before: &[Value], after: &[Value]) -> String {
    Preview::new(&plan(before, after), Options::default()).text(true, &[], false)
}

fn opening(before: &[Value], after: &[Value]) -> String {
    text(before, after).split("\n\n").next().filter(|it| it.starts_with('#')).unwrap_or_default().to_owned()
}

fn part<'a>(title: &str, plan: &'a Plan, errors: &'a [Problem]) -> Part<'a> {
    Part { title: title.to_owned(), preview: Preview::new(plan, Options::default()), errors }
}

fn comment(parts: &[Part]) -> String {
    comment::of(&releases(parts), &Console::new(false))
}

#[test]
fn a_change_that_differs_in_any_way_is_not_folded() {
    let maps = |values: [Value; 7]| -> Vec<Value> {
        ('a'..).zip(values).map(|(name, data)| config_map(&name.to_string(), data)).collect()
    };
    let (old, new) = (json!({"v": "1"}), json!({"v": "2"}));
    let before = [old.clone(), old.clone(), old.clone(), old.clone(), json!({"v": "0"}), old, json!({"w": "1"})];
    let after = [
        new.clone(),
        new.clone(),
        json!({"v": "2", "x": "y"}),
        json!({"v": "3"}),
        new,
        json!({"v": 2}),
        json!({"w": "2"}),
    ];
    insta::assert_snapshot!(text(&maps(before), &maps(after)), @r#"
    ~ ConfigMap a
    ~ ConfigMap b
        in each of these 2 objects:
        data  (change 1, in 3 objects)
    -     v: "1"
    +     v: "2"
    ~ ConfigMap c
        data
    +     x: "y"
        and change 1, as above
    ~ ConfigMap d
        data
    -     v: "1"
    +     v: "3"
    ~ ConfigMap e
        data
    -     v: "0"
    +     v: "2"
    ~ ConfigMap f
        data
    -     v: "1"
    +     v: 2
    ~ ConfigMap g
        data
    -     w: "1"
    +     w: "2"

    7 to update
    "#);
}

#[test]
fn only_our_own_tag_is_left_out_of_a_new_object_and_only_in_the_folded_text() {
    let mut new = config_map("a", json!({}));
    new["metadata"]["labels"] = json!({"team": "web"});
    let plan = plan(&[], &[new]);
    let preview = |full| Preview::new(&plan, Options { full, ..Options::default() });
    insta::assert_snapshot!(preview(false).text(true, &[], false), @r"
    + ConfigMap a
    +   apiVersion: v1
    +   data: {}
    +   kind: ConfigMap
    +   metadata:
    +     labels:
    +       team: web
    +     name: a

    1 to create
    ");
    assert_eq!(preview(true).text(true, &[], false).matches("garbage-collect-tag: ours").count(), 2);
    assert_eq!(preview(false).json(), preview(true).json());
}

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
fn a_schema_spells_out_what_can_break_and_counts_the_rest() {
    let version = |name: &str, served: bool, schema: Value| json!({"name": name, "served": served, "schema": {"openAPIV3Schema": schema}});
    let string = json!({"type": "string"});
    let before = json!({"description": "Old.", "required": ["mode"], "properties": {
        "description": string,
        "list": {"items": {"properties": {"type": string, "gone": string}}},
        "map": {"additionalProperties": {"properties": {"key": string}}},
        "mode": {"enum": ["a", "b"], "default": "a"},
        "wider": {"enum": ["a"], "maximum": 1, "pattern": "a"},
        "size": {"minimum": 0, "x-kubernetes-validations": [{"rule": "self > 0"}]},
    }});
    let after = json!({"description": "New.", "required": ["mode", "size"], "properties": {
        "list": {"items": {"properties": {"type": {"type": "integer"}}}},
        "map": {"additionalProperties": {}},
        "mode": {"enum": ["b"], "default": "b"},
        "wider": {"enum": ["a", "b"], "maximum": 2},
        "size": {"minimum": 1, "x-kubernetes-validations": [{"rule": "self > 0"}, {"rule": "self < 9"}]},
        "optional": {"required": ["inner"], "properties": {"inner": string}},
    }});
    let old = [version("v1", true, before), version("v1beta1", true, json!({})), version("v1alpha1", true, json!({}))];
    let new = [version("v1", true, after.clone()), version("v1beta1", false, json!({})), version("v2", true, after)];
    insta::assert_snapshot!(text(&[crd(json!(old))], &[crd(json!(new))]), @r#"
    # Can break the users of 1 CRD
        as.a.test: 1 version removed, 1 version no longer served, 3 fields removed, 1 field newly required, 1 type changed, 4 constraints added or changed

    ~ CustomResourceDefinition as.a.test
    !   removes version v1alpha1
        schema of v1: 1 description changed, 3 constraints loosened, 1 field added
    !     removes description
    !     removes list[].gone
    !     removes map[*].key
    !     requires size
    !     changes the type of list[].type: "string" -> "integer"
    !     default: "a" -> "b"  at mode
    !     enum: ["a","b"] -> ["b"]  at mode
    !     minimum: 0 -> 1  at size
    !     new rule: self < 9  at size
        spec.versions[v1beta1]
    -     served: true
    +     served: false
        spec.versions
    +     - name: v2
    +       schema:
    +         openAPIV3Schema: (8 fields; --full shows them)
    +       served: true

    1 to update
    "#);
    assert!(text(&[], &[crd(json!(new))]).contains("openAPIV3Schema: (8 fields; --full shows them)"));
}

#[test]
fn several_releases_share_one_opening_and_one_count() {
    let app = |image| [workload("Deployment", "api", image, json!({}))];
    let (changed, same, failed) = (plan(&app("api:1"), &app("api:2")), plan(&app("a"), &app("a")), Plan::default());
    let (small, errors) =
        (plan(&[config_map("a", json!({"k": "1"}))], &[config_map("a", json!({"k": "2"}))]), [Problem::new("no way")]);
    let parts = [
        part("dns", &same, &[]),
        part("web\u{1b}\n```", &small, &[]),
        part("api", &changed, &[]),
        part("db", &failed, &errors),
        part("mail", &same, &[]),
    ];
    insta::assert_snapshot!(text_of_all(&parts, false), @r#"
    = api: 1 to update
    # Changes 1 image
        api: 1 -> 2  in Deployment api
    # Restarts the pods of 1 workload
        Deployment api

    = web\u{1b}\n```: 1 to update
    ~ ConfigMap a
        data
    -     k: "1"
    +     k: "2"

    = api: 1 to update
    ~ Deployment api
        spec.template.spec.containers[main]
    -     image: api:1
    +     image: api:2

    = db: no changes; the run would fail

    = no changes in 2 releases: dns, mail

    2 to update, 2 unchanged; the run would fail
    "#);
    insta::assert_snapshot!(comment(&parts), @r#"
    ### deploy: 2 to update, 2 unchanged; the run would fail

    ```diff
    = db: no changes; the run would fail
    - error: no way
    ```

    ```diff
    = api: 1 to update
    # Changes 1 image
        api: 1 -> 2  in Deployment api
    # Restarts the pods of 1 workload
        Deployment api
    ```

    ````diff
    = web\u{1b}\n```: 1 to update
    ~ ConfigMap a
    = api: 1 to update
    ~ Deployment api
    = db: no changes; the run would fail
    = no changes in 2 releases: dns, mail
    ````

    <details><summary>Fields</summary>

    ````diff
    = web\u{1b}\n```: 1 to update
    ~ ConfigMap a
        data
    -     k: "1"
    +     k: "2"
    = api: 1 to update
    ~ Deployment api
        spec.template.spec.containers[main]
    -     image: api:1
    +     image: api:2
    ````

    </details>
    "#);
}

#[test]
fn a_full_comment_drops_the_least_important_of_all_releases() {
    let bulk: Vec<Value> =
        (0..30).map(|n| config_map(&format!("bulk-{n}"), json!({"text": "line of text\n".repeat(600)}))).collect();
    let app = |image| workload("Deployment", "api", image, json!({}));
    let (first, last) = (plan(&[], &bulk), plan(&[app("api:1"), config_map("dropped", json!({}))], &[app("api:2")]));
    let comment = comment(&[part("first", &first, &[]), part("last", &last, &[])]);
    assert!((50_000..=60_000).contains(&comment.len()), "{}", comment.len());
    for kept in ["api: 1 -> 2", "- ConfigMap dropped", "+     image: api:2", "+ ConfigMap bulk-0", "more lines"] {
        assert!(comment.contains(kept), "{kept}");
    }
    insta::assert_snapshot!(comment.lines().last().unwrap(), @r"There is no room for what matters least: the fields of 23 more objects. `deploy diff` shows all.");
}

#[test]
fn a_comment_fits_although_its_consequences_do_not() {
    let apps = |v: u8| -> Vec<Value> {
        (0..400).map(|n| workload("Deployment", &format!("{n:x>60}"), &format!("{n:`>200}:{v}"), json!({}))).collect()
    };
    let plan = plan(&apps(1), &apps(2));
    let comment = comment(&[part("", &plan, &[])]);
    assert!(comment.len() <= 60_000 && comment.contains("# Restarts the pods of 400 workloads"), "{comment}");
    insta::assert_snapshot!(comment.lines().last().unwrap(), @r"There is no room for what matters least: 995 more lines of the lists above and the fields of 400 more objects. `deploy diff` shows all.");
}

#[test]
fn a_line_of_an_object_is_no_command_to_a_ci_runner() {
    let script = |last: &str| [config_map("a", json!({"text": format!("::error::x\n##[group]{last}\n")}))];
    let text = text(&script("1"), &script("2"));
    assert!(text.contains(r":\:error::x") && !text.contains("##["), "{text}");
}

#[test]
fn a_comment_shows_the_part_of_a_long_line_that_changes() {
    let query =
        |word: &str| [config_map("a", json!({"query": format!("first\n{0}{word} {0}\n", "same ".repeat(200))}))];
    let plan = plan(&query("before"), &query("after"));
    let comment = comment(&[part("", &plan, &[])]);
    assert!(comment.contains("same before same") && comment.contains("same after same"), "{comment}");
}

#[test]
fn a_long_text_comes_after_shorter_changes() {
    let maps = |v: &str| [config_map("a", json!({"k": "line\n".repeat(1000) + v})), config_map("b", json!({"k": v}))];
    assert!(text(&maps("1"), &maps("2")).starts_with("~ ConfigMap b\n"));
}

#[test]
fn entries_whose_names_are_masked_are_not_folded() {
    let pods = |v: &str| {
        ["a", "b", "c"].map(|name| object("a.test/v1", "A", name, json!({"spec": [{"name": "(hidden)", "v": v}]})))
    };
    assert_eq!(text(&pods("1"), &pods("2")).matches("spec[(hidden)]").count(), 3);
}

#[test]
fn decrypted_values_reach_no_summary_line_and_are_not_folded() {
    let listing = |mut object: Value, pointer: &str| {
        object["metadata"]["annotations"] = json!({crate::object::secret::fields::ANNOTATION: pointer});
        object
    };
    let release = |v: &str| -> Vec<Value> {
        let hush = format!("hush.test/app:{v}");
        let app =
            |name| listing(workload("Deployment", name, &hush, json!({})), "/spec/template/spec/containers/0/image");
        let rule = json!({"apiGroups": [""], "resources": ["pods"], "resourceNames": [hush], "verbs": ["get"]});
        let binding = json!({"roleRef": {"kind": "Role", "name": "a"}, "subjects": [{"kind": "User", "name": hush}]});
        let schema = json!({"openAPIV3Schema": {"properties": {"password": {"default": hush}}}});
        let others = [
            listing(rbac("Role", json!({"rules": [rule]})), "/rules/0/resourceNames"),
            listing(rbac("RoleBinding", binding), "/subjects/0/name"),
            listing(crd(json!([{"name": "v1", "schema": schema}])), "/spec/versions/0/schema"),
        ];
        ["a", "b", "c"].map(app).into_iter().chain(others).collect()
    };
    for before in [release("1"), Vec::new()] {
        let plan = plan(&before, &release("2"));
        let parts = [part("", &plan, &[])];
        for output in [text_of_all(&parts, false), comment(&parts)] {
            assert!(!output.contains("hush") && !output.contains("in each of"), "{output}");
            assert!(output.contains("Role a: get on pods named (hidden"), "{output}");
        }
    }
}
