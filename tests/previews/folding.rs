//! A large diff opens with what matters, and folds only what is the same.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::{Run, Site};

const APPS: usize = 12;

fn role(verbs: &[&str]) -> Value {
    let rules = json!([
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list"]},
        {"apiGroups": [""], "resources": ["secrets"], "verbs": verbs},
    ]);
    object("rbac.authorization.k8s.io/v1", "Role", "operator", json!({"rules": rules}))
}

/// Shaped like a release of kube-prometheus: ten large CRDs, and 100 objects with a version label, of which a dozen
/// have an image and one is a role.
fn stack(version: u64) -> Vec<Value> {
    let described = |n| json!({"type": "string", "description": format!("Field {n}.\nAs of version {version}.")});
    let fields: Value = (0..120).map(|n| (format!("field{n}"), described(n))).collect();
    let apps = (0..APPS).map(|n| {
        deployment_of(&format!("app-{n:02}"), json!({"image": format!("example.test/app-{n:02}:{version}.{n}")}))
    });
    let others = (APPS + 1..100).map(|n| config_map(&format!("settings-{n}")));
    let objects = apps.chain([role(&["get", "list"][..version as usize])]).chain(others);
    let objects = objects.map(|it| labelled(&it, "app.kubernetes.io/version", &format!("v{version}")));
    (0..10).map(|n| widget_crd(&format!("group{n}"), fields.clone())).chain(objects).collect()
}

fn offline<'a>(site: &'a Site, before: &[Value], after: &[Value]) -> impl Fn(&str) -> Run + use<'a> {
    let [before, after] = [before, after].map(|objects| site.input(&objects.iter().collect::<Vec<_>>()));
    move |flags| {
        site.run(&format!("diff --offline -n shop --gc-tag shop --previous {before} {after} {flags}")).exits(10)
    }
}

#[test]
fn a_large_upgrade_shows_every_image_and_the_new_verb_in_a_few_screens() {
    let site = Site::new();
    let diff = offline(&site, &stack(1), &stack(2));
    let (text, comment) = (diff("").stdout, diff("-o markdown").stdout);
    assert!(text.lines().count() <= 300, "{text}");
    let (above_the_fold, _) = comment.split_once("<details>").unwrap();
    for n in 0..APPS {
        assert!(above_the_fold.contains(&format!("example.test/app-{n:02}: 1.{n} -> 2.{n}")), "{comment}");
    }
    assert!(above_the_fold.contains("Role shop/operator: list on secrets"), "{comment}");
    insta::assert_snapshot!("upgrade_text", text);
    insta::assert_snapshot!("upgrade_comment", comment);

    let full = diff("--full").never_says("as above").stdout;
    assert_eq!(full.matches("+     app.kubernetes.io/version: v2\n").count(), 100);
    assert_eq!(full.matches("+     As of version 2.\n").count(), 1200);
    let document = diff("-o json").json();
    let fields = document["changes"].as_array().unwrap().iter().map(|it| it["fields"].as_array().unwrap().len());
    assert_eq!(fields.sum::<usize>(), 1200 + 100 + APPS + 1);
}

#[test]
fn consequences_and_folding_hold_against_the_servers_defaults() {
    let site = Site::new();
    let release = |version: usize, fields: Value| {
        let objects = [
            widget_crd(&site.name, fields),
            deployment_of("api", image(&version.to_string())),
            deployment("idle"),
            role(&["get", "list"][..version]),
            config_map("a"),
            config_map("b"),
        ];
        objects.map(|it| labelled(&it, "version", &format!("v{version}")))
    };
    site.update(&release(1, json!({"old": {"type": "string"}})).each_ref());
    let next = release(2, json!({"size": {"type": "string", "description": "In words."}}));
    let run = site.without_writes(|| site.with("diff", &next.each_ref())).exits(10);
    assert_eq!(site.with("update --dry-run", &next.each_ref()).ok().stdout, run.stdout);
    site.with("update --dry-run --full", &next.each_ref()).ok().says("description: In words.").never_says("as above");
    insta::assert_snapshot!(run.stdout.replace(&site.name, "SITE"), @r#"
    # Changes 1 image
        example.test/app: 1 -> 2  in Deployment SITE/api
    # Restarts the pods of 1 workload
        Deployment SITE/api
    # Grants permissions through 1 object
        Role SITE/operator: list on secrets
    # Can break the users of 1 CRD
        widgets.SITE.test: 1 field removed, 1 type changed

    ~ Deployment SITE/api
        metadata.labels  (change 1, in 6 objects)
    -     version: v1
    +     version: v2
        spec.template.spec.containers[main]
    -     image: example.test/app:1
    +     image: example.test/app:2
    ~ Role SITE/operator
        rules[1]
          verbs:
          - get
    +     - list
        and change 1, as above
    ~ CustomResourceDefinition widgets.SITE.test
        schema of v1: 1 description changed
    !     removes spec.old
    !     changes the type of spec.size: "integer" -> "string"
        and change 1, as above
    ~ ConfigMap SITE/a
    ~ ConfigMap SITE/b
    ~ Deployment SITE/idle
        in each of these 3 objects:
        change 1, as above

    6 to update
    "#);
}

#[test]
fn masked_values_are_not_folded_and_reach_no_summary() {
    let site = Site::new();
    let release = |version: &str| -> Vec<Value> {
        let secrets = ["a", "b", "c"].map(|name| secret(name, json!({"image": format!("hush.test/{name}:{version}")})));
        let nested = secret("inner", json!({"image": format!("hush.test/inner:{version}")}));
        secrets.into_iter().chain([widget("group", "carrier", json!({"template": nested}))]).collect()
    };
    let diff = offline(&site, &release("1"), &release("2"));
    for flags in ["", "--full", "-o markdown"] {
        let run = diff(flags).never_says("hush").never_says("as above").never_says("in each of");
        assert_eq!(run.stdout.matches("+     image: (hidden, new)").count(), 4, "{}", run.stdout);
    }
}
