//! Where hooks go among the other steps.

use super::*;
use crate::support::{Run, eventually};

fn argo(name: &str, moment: &str, wave: i32, tag: &str) -> Value {
    let job = with(&job(name, &format!("example.test/app:{tag}")), json!({"spec": {"backoffLimit": 0}}));
    annotated(&annotated(&job, ARGO_CD, moment), "argocd.argoproj.io/sync-wave", &wave.to_string())
}

/// A hook that runs as an account, and mounts a ConfigMap and a Secret, with those and the account's role.
fn needy(moments: &str, home: &str) -> Vec<Value> {
    let rbac = |kind, body| object("rbac.authorization.k8s.io/v1", kind, "migrate", body);
    let subjects = json!([{"kind": "ServiceAccount", "name": "migrate"}]);
    let volumes =
        json!([{"name": "a", "configMap": {"name": "script"}}, {"name": "b", "secret": {"secretName": "key"}}]);
    let spec = json!({"spec": {"template": {"spec": {"serviceAccountName": "migrate", "volumes": volumes}}}});
    let objects = [
        with(&hook("migrate", moments, "1"), spec),
        object("v1", "ServiceAccount", "migrate", json!({})),
        rbac("Role", json!({})),
        rbac("RoleBinding", json!({"roleRef": {"kind": "Role", "name": "migrate"}, "subjects": subjects})),
        config_map("script"),
        secret("key", json!({"a": "value"})),
        config_map("unrelated"),
    ];
    objects.iter().map(|object| inside(object, home)).chain([namespace(home)]).collect()
}

fn in_order(run: &Run) -> String {
    let changes = run.json()["changes"].take();
    changes.as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn what_a_hook_needs_is_applied_before_it_and_deleted_after_it() {
    let site = Site::with_workloads();
    let input = needy("pre-install,post-delete", &site.unique("home"));
    let run = site.with("update -o json", &input.iter().collect::<Vec<_>>()).ok();
    assert_eq!(in_order(&run), "Namespace ConfigMap Role Secret ServiceAccount RoleBinding Job ConfigMap");
    let run = site.on_tag("delete -o json").ok();
    assert_eq!(in_order(&run), "Job ConfigMap Job ConfigMap Role RoleBinding Secret ServiceAccount Namespace");
    assert!(input.iter().all(|object| site.uid(object).is_none()));
}

#[test]
fn a_hook_runs_after_the_hooks_that_it_needs_whatever_their_names() {
    let site = Site::with_workloads();
    let input: Vec<Value> = needy("pre-install", &site.name)[..6]
        .iter()
        .map(|it| deleted_when(&annotated(it, HELM, "pre-install"), "hook-succeeded"))
        .collect();
    let run = site.with("update -o json --timeout 60s", &input.iter().collect::<Vec<_>>()).ok();
    assert!(in_order(&run).ends_with(" Job"), "{}", run.stdout);
    assert!(input.iter().all(|object| site.live(object).is_null()));
}

#[test]
fn argo_cds_hooks_go_by_wave_and_post_sync_waits_for_readiness() {
    let site = Site::with_workloads();
    let late = annotated(&deployment_of("late", image("hold")), "argocd.argoproj.io/sync-wave", "2");
    // Argo CD's annotation wins over Helm's.
    let both = annotated(&argo("both", "PreSync", 5, "1"), HELM, "post-install");
    let hooks = [
        argo("after", "PostSync", 0, "1"),
        argo("with", "Sync", 1, "1"),
        both,
        argo("z-first", "PreSync", -1, "1"),
        argo("alert", "SyncFail", 0, "1"),
    ];
    let input: Vec<&Value> = hooks.iter().chain([&late]).collect();
    let run = site.start("update", &input);
    site.pods().await_running("late");
    assert!(site.live(&hooks[0]).is_null());
    site.pods().release("late");
    Run::of_child(run).ok();
    assert_eq!(started(&site), "z-first both with late after");
}

#[test]
fn a_failure_hook_runs_when_the_release_fails_and_nothing_is_collected() {
    let site = Site::with_workloads();
    site.update(&[&config_map("old")]);
    let input = [&argo("check", "PostSync", 0, "crash"), &argo("alert", "SyncFail", 0, "1"), &settings(1)];
    site.sorts(&[&config_map("old")], &[], || site.with("update", &input).exits(1).says("PostSync hook Job"));
    assert_eq!(started(&site), "check alert");
}

#[test]
fn under_wait_an_object_waits_for_what_it_depends_on() {
    let site = Site::with_workloads();
    let reference = format!("batch/namespaces/{}/Job/prepare", site.name);
    let app = annotated(&deployment("app"), "config.kubernetes.io/depends-on", &reference);
    let run = site.start("update --wait", &[&app, &job("prepare", "example.test/app:hold")]);
    site.pods().await_running("prepare");
    eventually("the Job is seen to run", || site.live(&job("prepare", ""))["status"]["active"] == 1);
    assert!(site.live(&app).is_null());
    site.pods().release("prepare");
    Run::of_child(run).ok();
    assert!(site.pods().story().starts_with("prepare started, prepare exited 0, app"), "{}", site.pods().story());
}

#[test]
fn tests_run_only_when_asked_and_record_nothing() {
    let site = Site::with_workloads();
    site.on_tag("test").exits(1).says("has no history");
    site.update(&[&settings(1)]);
    site.without_writes(|| site.on_tag("test")).ok().says("no test hooks");
    site.update(&[&settings(1), &hook("a", "test", "1"), &hook("b", "test", "crash"), &hook("c", "test", "1")]);
    site.without_writes(|| site.on_tag("test --dry-run")).ok().says("3 hooks to run");
    (0..2).for_each(|_| {
        drop(site.on_tag("test").exits(1).says("1 hook run, 1 failed, 1 not attempted").never_says("roll back"))
    });
    assert_eq!((started(&site).as_str(), site.history().as_str()), ("a b a b", "1 Succeeded, 2 Succeeded"));
}

#[test]
fn what_a_hook_has_changed_is_merged_again_after_it() {
    for is_saved in [false, true] {
        let site = Site::with_workloads();
        let app = |name, tag| with(&deployment_of(name, image(tag)), json!({"spec": {"replicas": 2}}));
        let (same, removed, migrate) =
            (app("same", "1"), config_map("removed"), hook("migrate", "pre-upgrade", "hold"));
        site.update(&[&same, &app("changed", "1"), &removed, &settings(1), &migrate]);
        let input = [&same, &app("changed", "2"), &removed, &settings(1), &migrate];
        site.with("diff --save-plan plan", &input).exits(10);
        let line = if is_saved { "update --plan plan".to_owned() } else { site.tagged_line("update", &input) };
        let run = std::thread::scope(|scope| {
            let run = scope.spawn(|| site.run(&format!("{line} --wait --timeout 60s -o json")));
            site.pods().await_running("migrate");
            input[..2].iter().for_each(|app| drop(site.edit(app, json!({"spec": {"replicas": 0}}))));
            site.remove(&removed);
            site.edit(&settings(1), json!({"data": {"theirs": "1"}}));
            site.pods().release("migrate");
            run.join().unwrap().ok()
        });
        let expected =
            ["create ConfigMap removed", "hook Job migrate", "update Deployment changed", "update Deployment same"];
        assert_eq!(
            (run.changes(), &run.json()["summary"]["unchanged"]),
            (expected.map(String::from).into(), &json!(1))
        );
        assert_eq!(site.live(&same)["status"]["readyReplicas"], 2);
        site.assert_settled(&input);
    }
}
