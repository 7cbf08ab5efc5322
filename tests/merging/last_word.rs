//! What the schemas object to is put to the server, which may mend it or tolerate it.

use serde_json::{Value, json};

use crate::support::Site;
use crate::support::objects::*;
use crate::support::published::{await_schema, await_served};
use crate::support::webhook::{WRITES, Webhook};

/// The list of required fields, as the published schema has it.
const REQUIRED: &str = r#"["colour"]"#;

fn requiring_colour(site: &Site) -> Value {
    let mut crd = widget_crd(&site.name, json!({"colour": {"type": "string"}}));
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["required"] = json!(["colour"]);
    crd
}

#[test]
fn a_resource_that_lacks_a_newly_required_field_does_not_stop_the_run() {
    let (site, new) = (Site::new(), |n: &str| config_map_of("a", json!({"n": n})));
    let (operator, resource) = (site.with_tag("operator"), widget(&site.name, "a", json!({"size": 1})));
    let lenient = widget_crd(&site.name, json!({}));
    operator.update(&[&lenient]);
    await_served(&site, &lenient);
    site.update(&[&resource, &new("1")]);
    operator.update(&[&requiring_colour(&site)]);
    await_schema(&site, REQUIRED);
    site.with("diff", &[&resource, &new("2")]).exits(10);
    site.update(&[&resource, &new("2")]).says("1 updated");
    site.on_tag("rollback").ok();

    // The server lets a fault stand for as long as that part of the object is left alone, from Kubernetes 1.30 on.
    if !crate::lab::programs::has_only_beta_policies() {
        site.update(&[&labelled(&resource, "new", "1"), &new("2")]);
        site.run(&format!("validate {}", site.input(&[&resource]))).ok();
    }
    for faulty in [widget(&site.name, "a", json!({"size": 2})), widget(&site.name, "b", json!({"size": 1}))] {
        for line in [site.tagged_line("update", &[&faulty, &new("3")]), format!("validate {}", site.input(&[&faulty]))]
        {
            let run = site.without_writes(|| site.run(&line)).exits(1).says("missing required field spec.colour");
            assert_eq!(run.stderr.matches("error:").count(), 1, "{}", run.stderr);
        }
    }
}

#[test]
fn a_crd_may_rule_out_in_one_run_what_its_resources_already_have() {
    let site = Site::new();
    let [a, b] = ["a", "b"].map(|name| widget(&site.name, name, json!({"size": 1})));
    site.update(&[&widget_crd(&site.name, json!({})), &a]);
    let crd = requiring_colour(&site);
    site.without_writes(|| site.with("update", &[&crd, &a, &b])).exits(1).says("/b: missing").never_says("/a: missing");
    site.with("diff", &[&crd, &labelled(&a, "new", "1")]).exits(10).says("may reject it then");
    site.update(&[&crd, &a]).says("1 updated");
}

#[test]
fn admission_may_fill_in_a_required_field_or_mend_a_type() {
    let site = Site::new();
    site.with_tag("operator").update(&[&requiring_colour(&site)]);
    await_served(&site, &requiring_colour(&site));
    await_schema(&site, REQUIRED);
    let webhook = Webhook::down(&site).register(&site, WRITES, &["widgets", "deployments"]);
    webhook.start(|object| {
        let add = |path, value| json!({"op": "add", "path": path, "value": value});
        Ok(match object["kind"].as_str() {
            Some("Widget") => json!([add("/spec/colour", json!("red")), add("/spec/size", json!(1))]),
            _ => json!([add("/spec/selector", json!({"matchLabels": {"app": "a"}}))]),
        })
    });
    let app = with(&deployment("a"), json!({"spec": {"selector": null}}));
    let hook = annotated(&widget(&site.name, "hook", json!({})), "helm.sh/hook", "post-install");
    let input = [&app, &widget(&site.name, "a", json!({"size": "small"})), &hook];
    site.update(&input).says("2 created");
    site.assert_settled(&input);
}
