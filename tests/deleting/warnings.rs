//! Deletions and changes that do more, or less, than their command seems to say.

use serde_json::json;

use crate::support::objects::*;
use crate::support::{Site, eventually};

#[test]
fn a_preview_tries_deletions_on_the_server_and_deletes_nothing() {
    let site = Site::new();
    let (guarded, plain, rest) = (config_map("guarded"), config_map("plain"), config_map("rest"));
    site.update(&[&guarded, &plain, &rest]);
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["configmaps"]});
    let expression = format!("oldObject.metadata.name != 'guarded' || oldObject.metadata.namespace != '{}'", site.name);
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]});
    let policy = |kind, spec| admission_policy(kind, &site.name, json!({"spec": spec}));
    site.create(&policy("ValidatingAdmissionPolicy", spec));
    site.create(&policy(
        "ValidatingAdmissionPolicyBinding",
        json!({"policyName": site.name, "validationActions": ["Deny"]}),
    ));
    site.sorts(&[&guarded, &plain], &[], || {
        eventually("the policy is in force", || site.with("diff", &[&rest]).code == Some(1));
        site.with("diff", &[&rest]).says("/guarded  (will be rejected)").says("/plain\n").says("rejects its deletion");
        assert_eq!(site.with("diff -o json", &[&rest]).json()["changes"][0]["rejected"], true);
        site.without_writes(|| site.with("update --preflight", &[&rest])).exits(1);
        site.on_tag("delete --dry-run").exits(1).says("will be rejected")
    });
}

#[test]
fn a_deletion_that_the_account_may_not_try_is_unchecked_and_stops_a_preflight() {
    let site = Site::new();
    site.update(&[&config_map("old"), &config_map("a")]);
    let reader = site.restricted(json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]));
    reader.with("diff", &[&config_map("a")]).exits(10).says("/old  (unchecked: this account may not delete it)");
    reader.with("update --preflight", &[&config_map("a")]).exits(1).says("Nothing was changed");
}

#[test]
fn an_update_without_the_tag_warns_that_history_will_not_have_it() {
    let site = Site::new();
    site.update(&[&config_map("a")]);
    site.run(&format!("update {}", site.input(&[&config_map("a")]))).ok().never_says("warning");
    let changed = site.input(&[&config_map_of("a", json!({"new": "1"}))]);
    site.run(&format!("update {changed}"))
        .ok()
        .says("a rollback will skip this version")
        .says(&format!("--gc-tag {}", site.tag));
}
