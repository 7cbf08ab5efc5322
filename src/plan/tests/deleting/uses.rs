//! The third law: nothing that stays uses what goes.

use super::*;

#[test]
fn whatever_can_start_a_pod_keeps_what_it_names() {
    let ended = json!({"status": {"phase": "Succeeded", "conditions": [{"type": "Complete", "status": "True"}]}});
    for used in [config("ConfigMap", "a"), config("Secret", "a"), claim("a")] {
        let name = used.id().to_string().replace("home/", "").replace("PersistentVolumeClaim", "PVC");
        for kind in ["Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob"] {
            let theirs = user(kind, "theirs", &[&used]);
            assert_eq!(world(&[&used], &[&theirs]).prune(&[]), format!("{name}: in-use"), "{kind}");
            assert_eq!(world(&[&used, &theirs], &[]).prune(&[&theirs]), format!("{name}: in-use"), "{kind}");
            assert!(!world(&[&used, &theirs], &[]).prune(&[]).contains("in-use"), "{kind}");
        }
        for done in ["Pod", "Job"].map(|kind| with(user(kind, "done", &[&used]), ended.clone())) {
            assert_eq!(world(&[&used], &[&done]).prune(&[]), format!("-{name}"));
        }
        let (app, old) = (user("Deployment", "app", &[]), user("ReplicaSet", "app-old", &[&used]));
        assert_eq!(world(&[&used], &[&app, &old]).chain(&[&app, &old]).prune(&[]), format!("-{name}"));
    }
}

#[test]
fn a_stateful_set_uses_its_claims_and_no_lookalike() {
    let ([idle, dated], set) = (["data-db-4", "data-db-20240101"].map(claim), database("db", &[]));
    assert_eq!(world(&[&idle, &dated], &[&set]).prune(&[]), "-PVC data-db-20240101, PVC data-db-4: in-use");
}

#[test]
fn an_old_pod_keeps_what_it_names_unless_the_run_waits_for_it() {
    let old = config("ConfigMap", "old");
    let (app, pod) = (user("Deployment", "app", &[&old]), user("Pod", "app-1", &[&old]));
    let (mut world, new) = (world(&[&old, &app], &[&pod]), user("Deployment", "app", &[]));
    assert_eq!(world.chain(&[&app, &pod]).prune(&[&new]), "ConfigMap old: old-pod");
    let waiting = world.prune_with(&[&new], Policy { wait: true, ..tagged() });
    assert!(outline(&waiting).contains("Wait until Pod app-1 is Replaced"));
    assert_eq!(codes(&waiting), "-ConfigMap old");
    assert_eq!(world.prune(&[]), "-ConfigMap old, -Deployment app");
}

#[test]
fn a_spared_object_keeps_what_it_names() {
    let key = config("Secret", "key");
    let resource = with(config("Widget", "a"), json!({"spec": {"credentials": {"name": "key"}}}));
    assert_eq!(world(&[&key, &marked(resource.clone())], &[]).prune(&[]), "Secret key: in-use, Widget a: keep-mark");
    assert_eq!(world(&[&key], &[]).deployed("other", resource.clone()).prune(&[]), "Secret key: in-use");
    let plan =
        world(&[&key, &marked(user("Deployment", "a", &[&key]))], &[]).uninstall(DeleteOptions::default(), tagged());
    assert!(plan.spared.len() == 2 && plan.spared.iter().all(|it| it.reason.kept_on_request));
    assert_eq!(world(&[&key, &resource], &[]).prune(&[]), "-Secret key, -Widget a");
}

#[test]
fn a_resource_without_a_namespace_uses_its_secret_in_any() {
    let (key, issuer) =
        (config("Secret", "key"), with(config("Tenant", "a"), json!({"spec": {"secretRef": {"name": "key"}}})));
    assert_eq!(world(&[&key], &[]).prune(&[&issuer]), "Secret key: in-use");
}

#[test]
fn the_user_of_a_dependent_keeps_its_owner_unless_it_goes_along() {
    let owner = config("Widget", "owner");
    for used in [claim("a"), config("Secret", "a")] {
        let (pod, idle) = (user("Pod", "user", &[&used]), user("Deployment", "idle", &[&used]));
        let owning =
            |others: &[&Object]| world(&[&owner], &[&[&used], others].concat()).chain(&[&owner, &used]).clone();
        assert_eq!(owning(&[&pod]).prune(&[]), "Widget owner: in-use");
        assert_eq!(owning(&[&idle]).prune(&[]), "Widget owner: in-use");
        assert_eq!(owning(&[]).prune(&[&idle]), "Widget owner: in-use");
        assert_eq!(owning(&[&pod]).chain(&[&owner, &pod]).prune(&[]), "-Widget owner");
    }
    let (account, token) = (config("ServiceAccount", "a"), token_of("a"));
    assert_eq!(world(&[&account], &[&token, &user("Pod", "a", &[&token])]).prune(&[]), "ServiceAccount a: in-use");
    let test = annotated(user("Pod", "check", &[&token]), "helm.sh/hook", "test");
    assert_eq!(world(&[&account], &[&token]).prune(&[&test]), "ServiceAccount a: in-use");
}

#[test]
fn data_that_outlives_its_workload_keeps_that_workloads_secrets() {
    let (password, settings, disk) =
        (config("Secret", "password"), config("ConfigMap", "settings"), bound(claim("data-db-0")));
    let set = database("db", &[&password, &settings]);
    let before = world(&[&set, &password, &settings], &[&disk]);
    let plan = before.prune_with(&[], tagged());
    assert_eq!(codes(&plan), "-ConfigMap settings, -StatefulSet db, Secret password: used-by-data");

    // The note on the claim holds in later runs, whoever else mounts it, until the data goes.
    let after = before.after(&plan);
    assert_eq!(after.prune(&[]), "Secret password: used-by-data");
    assert_eq!(after.prune(&[&user("CronJob", "backup", &[&disk])]), "Secret password: used-by-data");
    assert!(after.prune_with(&[], tagged()).notes.is_empty());
    assert_eq!(after.prune(&[&database("db", &[])]), "Secret password: used-by-data");
    for world in [&before, &after] {
        let plan = world.prune_with(&[], consenting(&["PersistentVolumeClaim/data-db-0"]));
        assert!(
            plan.spared.is_empty() && codes(&plan).contains("-PVC data-db-0!, -Secret password"),
            "{}",
            codes(&plan)
        );
    }
}

#[test]
fn a_workload_that_lets_go_of_data_leaves_its_secrets_with_it_and_a_job_leaves_none() {
    let (password, disk) = (config("Secret", "password"), bound(claim("disk")));
    let (app, stateless) = (user("Deployment", "app", &[&password, &disk]), user("Deployment", "app", &[]));
    let before = world(&[&app, &password, &disk], &[]);
    let plan = before.prune_with(&[&stateless], tagged());
    assert_eq!(codes(&plan), "PVC disk: needs-consent, Secret password: used-by-data");
    assert_eq!(codes(&plan), before.after(&plan).deployed(TAG, stateless.clone()).prune(&[&stateless]));

    let job = user("Job", "migrate", &[&password, &disk]);
    assert_eq!(world(&[&job, &password, &disk], &[]).prune(&[&disk]), "-Job migrate, -Secret password");
    let renamed = user("Deployment", "renamed", &[&password, &disk]);
    assert!(before.prune_with(&[&renamed, &password, &disk], tagged()).notes.is_empty());
}

#[test]
fn a_job_that_follows_the_workload_does_not_free_its_secrets() {
    let (password, disk) = (config("Secret", "password"), bound(claim("data-db-0")));
    let (set, dump) = (database("db", &[&password]), user("Job", "dump", &[&password, &disk]));
    let before = world(&[&set, &password], &[&disk]);
    let mut after = before.after(&before.prune_with(&[&dump, &password], tagged()));
    assert_eq!(after.deployed(TAG, dump).prune(&[]), "-Job dump, Secret password: used-by-data");
}

#[test]
fn history_tells_of_a_workload_that_was_deleted_by_hand() {
    let (password, disk) = (config("Secret", "password"), bound(claim("data-db-0")));
    let mut world = world(&[&password], &[&disk]);
    world.release(Default::default(), &[database("db", &[&password]), password.clone()], &[]);
    assert_eq!(world.prune(&[]), "Secret password: used-by-data");
    let plan = world.uninstall(Default::default(), tagged());
    assert_eq!(codes(&plan), "Secret password: used-by-data");
    assert!(plan.notes.iter().any(|note| note.id == disk.id() && note.is_vital()));
    let plan = world.uninstall(Default::default(), consenting(&["PersistentVolumeClaim/home/data-db-0"]));
    assert_eq!(codes(&plan), "-PVC data-db-0!, -Secret password");
}

#[test]
fn an_operators_pods_and_a_secret_that_it_made_count_too() {
    let (resource, password, disk) = (config("Widget", "db"), config("Secret", "password"), bound(claim("disk")));
    let pod = user("Pod", "db-1", &[&password, &disk]);
    let mut world = world(&[&resource], &[&pod, &password, &disk]);
    assert_eq!(world.chain(&[&resource, &pod]).prune(&[]), "-Widget db");
    assert_eq!(world.chain(&[&resource, &password]).prune(&[]), "Widget db: used-by-data");
}
