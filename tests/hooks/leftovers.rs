//! What a hook leaves behind, and what its delete policy never removes.

use super::*;

fn jobs(site: &Site) -> Vec<String> {
    let listed = site.live(&job("", ""))["items"].take();
    let alive = listed.as_array().unwrap().iter().filter(|job| job["metadata"]["deletionTimestamp"].is_null());
    alive.map(|job| job["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_hook_may_have_a_generated_name_and_its_leftover_goes_with_it() {
    let site = Site::with_workloads();
    let generated = with(&hook("", MIGRATION, "1"), json!({"metadata": {"name": null, "generateName": "migrate-"}}));
    let mut names = Vec::new();
    for version in 1..=2 {
        site.update(&[&settings(version), &generated]).says("1 hook run");
        site.assert_settled(&[&settings(version), &generated]);
        names.extend(jobs(&site));
    }
    assert!(names.len() == 2 && names[0] != names[1] && names[0].starts_with("migrate-"), "{names:?}");
    site.with("update --hooks plain", &[&generated]).exits(1).says("only a generateName");
    site.update(&[&settings(2)]).says("1 deleted");
    assert_eq!(jobs(&site), [""; 0]);
}

#[test]
fn a_delete_policy_removes_no_data_namespace_crd_marked_or_foreign_object() {
    let site = Site::with_workloads();
    let foreign = config_map("foreign");
    site.create(&foreign);
    let in_use = secret("in-use", json!({"a": "value"}));
    let marked = annotated(&config_map("marked"), "helm.sh/resource-policy", "keep");
    let kept = [
        claim("disk"),
        namespace(&site.unique("home")),
        widget_crd(&site.name, json!({})),
        marked,
        foreign,
        in_use.clone(),
    ];
    let hooks: Vec<Value> = kept
        .iter()
        .chain([&config_map("plain")])
        .map(|it| deleted_when(&annotated(it, HELM, MIGRATION), "before-hook-creation,hook-succeeded"))
        .collect();
    let release = |version| {
        let ordinary = [settings(version), workload("Deployment", "app", mounting(&in_use))];
        site.update(&hooks.iter().chain(&ordinary).collect::<Vec<_>>()).says("7 hooks run")
    };
    release(1).says("/disk is not deleted").says("/foreign is not deleted: this tag does not own it");
    site.sorts(&kept.each_ref(), &[], || release(2));
    assert!(site.live(&config_map("plain")).is_null());
    site.sorts(&[&kept[4]], &[], || site.on_tag("delete").ok());
}

#[test]
fn a_delete_policy_removes_an_account_together_with_the_token_that_an_earlier_run_left() {
    let site = Site::new();
    let hooks = account_and_token("migrator").map(|it| annotated(&it, HELM, MIGRATION));
    site.update(&[&settings(1), &hooks[0], &hooks[1]]);
    let [account, token] = hooks.map(|it| deleted_when(&it, "hook-succeeded"));
    site.sorts(&[], &[&account, &token], || site.update(&[&settings(2), &account, &token]))
        .never_says("is not deleted");
}

#[test]
fn a_job_that_the_tag_does_not_own_refuses_the_run() {
    let site = Site::with_workloads();
    let migrate = hook("migrate", MIGRATION, "1");
    site.create(&migrate);
    for line in ["diff", "update"] {
        site.without_writes(|| site.with(line, &[&settings(1), &migrate])).exits(1).says("this tag does not own it");
    }
}

#[test]
fn a_hook_that_is_a_secret_is_masked_and_is_not_stored_if_values_are_turned_off() {
    let site = Site::with_workloads();
    let key = annotated(&secret("key", json!({"password": "canary-value"})), HELM, "pre-install,test");
    let input = [&settings(1), &deleted_when(&key, "hook-succeeded")];
    site.with("diff", &input).exits(10).never_says("canary-value").never_says(&base64("canary-value"));
    site.with("diff --save-plan plan", &input).exits(1).says("--plan-secrets");
    site.with("update --history-secrets=false", &input).ok();
    assert!(!unpack(&site.state("Secret")[0]["data"]["content"]).contains(&base64("canary-value")));
    site.assert_settled(&input);
    site.without_writes(|| site.on_tag("test")).ok().says("history holds no values for the hook");
}

#[test]
fn a_tag_is_not_deleted_while_its_delete_hooks_fail_or_cannot_be_read() {
    let site = Site::with_workloads();
    site.update(&[&settings(1), &hook("backup", "pre-delete", "crash")]);
    site.sorts(&[&settings(1)], &[], || {
        site.on_tag("delete").exits(1).says("pre-delete hook Job");
        site.edit(&site.state("Secret")[0], json!({"data": {"content": "AAAA"}}));
        site.on_tag("delete").exits(1).says("--hooks skip")
    });
    site.sorts(&[], &[&settings(1), &job("backup", "")], || site.on_tag("delete --hooks skip").ok());
}

#[test]
fn a_foreign_object_stays_foreign_also_without_a_tag() {
    let site = Site::with_workloads();
    let foreign = site.create(&config_map_of("foreign", json!({"mine": "1"})));
    let merged = deleted_when(&annotated(&config_map("foreign"), HELM, MIGRATION), "hook-succeeded");
    for version in 1..=2 {
        let line = format!("update {}", site.input(&[&settings(version), &merged]));
        site.sorts(&[&foreign], &[], || site.run(&line).ok().says("1 hook run"));
    }
    assert_eq!(site.live(&foreign)["data"], json!({"mine": "1", "key": "value"}));
}
