//! `delete`: by paths or by tag, with claims, and before a restore.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{STRATEGY, Site};

fn database(name: &str) -> Value {
    let template = json!({"metadata": {"name": "data"}, "spec": claim("")["spec"]});
    with(&workload("StatefulSet", name, running(json!({}))), json!({"spec": {"volumeClaimTemplates": [template]}}))
}

#[test]
fn paths_delete_their_objects_as_in_kubecfg() {
    let site = Site::new();
    let (plain, other) = (config_map("plain"), config_map("other"));
    let (ignored, kept) =
        (annotated(&config_map("ignored"), STRATEGY, "ignore"), annotated(&config_map("kept"), "kots.io/keep", "true"));
    site.update(&[&plain, &other, &ignored, &kept]);
    let input =
        site.input(&[&plain, &ignored, &kept, &config_map("missing"), &widget(&site.name, "unserved", json!({}))]);
    site.without_writes(|| site.run(&format!("delete --dry-run {input}"))).ok().says("2 to delete, 1 spared");
    site.sorts(&[&other, &kept], &[&plain, &ignored], || site.run(&format!("delete --grace-period 0 {input}")).ok());
    site.run("delete").exits(2);
}

#[test]
fn a_tag_goes_with_its_history_and_the_namespace_that_holds_it() {
    let site = Site::new();
    let name = site.unique("home");
    let home = namespace(&name);
    for release in ["first", "second"] {
        site.with(&format!("update -n {name}"), &[&home, &deployment(release)]).ok();
    }
    assert_eq!(site.history(), "1 Succeeded, 2 Succeeded");
    assert_eq!(site.state("Lease")[0]["metadata"]["namespace"], name);
    assert_eq!(site.on_tag("delete --wait").ok().stderr.matches("warning: the tag").count(), 0);
    assert!(site.live(&home).is_null() && site.state("Lease").is_empty());
}

#[test]
fn history_is_removed_only_once_all_is_gone() {
    let site = Site::new();
    site.update(&[&config_map("a"), &config_map("b")]);
    let user = site.create(&pod("theirs", mounting(&config_map("a"))));
    site.sorts(&[&config_map("a")], &[&config_map("b")], || {
        site.on_tag("delete").exits(1).says("not everything was deleted")
    });
    assert_eq!(site.history(), "1 Succeeded");
    site.remove(&user);
    site.on_tag("delete").ok();
    assert!(site.state("Secret").is_empty() && site.state("Lease").is_empty());
    site.without_writes(|| site.on_tag("delete")).ok();
}

#[test]
fn a_wait_names_what_is_stuck_and_does_not_delete_it_twice() {
    let site = Site::new();
    let stuck = finalized(&config_map("stuck"));
    site.update(&[&stuck]);
    site.on_tag("delete --wait --timeout 1s").exits(1).says("/stuck is still there after 1s").says("example.test/hold");
    let (run, requests) = site.requests(|| site.on_tag("delete --wait --timeout 1s"));
    run.exits(1).says("example.test/hold");
    assert!(requests.iter().all(|request| request.verb != "delete"), "{requests:#?}");
    assert!(site.live(&stuck)["metadata"]["finalizers"].to_string().contains("example.test/hold"));
}

#[test]
fn a_wait_searches_again_until_nothing_is_left() {
    let site = Site::new();
    site.update(&[&config_map("a")]);
    let proxy = Proxy::once(&site, "DELETE", "configmaps/a", |site| {
        site.create(&tagged(&config_map("straggler"), &site.tag));
        Fault::None
    });
    proxy.site.on_tag("delete --wait").ok().says("2 deleted");
    assert!(site.live(&config_map("a")).is_null() && site.live(&config_map("straggler")).is_null());
}

#[test]
fn a_claim_never_blocks_the_deletion_of_the_pod_that_mounts_it() {
    let site = Site::new();
    let disk = annotated(&claim("disk"), "kots.io/deletion-phase", "-1");
    // Only a scheduled pod holds a claim back.
    let user = pod("user", with(&mounting(&disk), json!({"nodeName": "node", "terminationGracePeriodSeconds": 0})));
    site.update(&[&disk, &user]);
    site.on_tag("delete --wait --timeout 60s").ok();
    assert!(site.live(&disk).is_null() && site.live(&user).is_null());
}

#[test]
fn claims_stay_by_default_and_the_output_says_so() {
    let site = Site::new();
    site.update(&[&database("db")]);
    let made = site.create(&claim("data-db-0"));
    site.sorts(&[&made], &[&database("db")], || site.on_tag("delete").ok().says("/data-db-0").says("--delete-data"));
}

#[test]
fn delete_pvcs_takes_only_the_claims_that_nothing_else_has() {
    let site = Site::new();
    let names = ["data-db-0", "data-db-7", "mounted", "by-pod", "data-db-1-0", "unrelated", "shared", "idle", "theirs"];
    let [first, scaled_down, mounted, by_pod, lookalike, unrelated, shared, idle, theirs] = names.map(claim);
    let users = [&mounted, &shared, &idle, &theirs]
        .map(|it| workload("Deployment", it["metadata"]["name"].as_str().unwrap(), mounting(it)));
    site.update(&[&database("db"), &users[0], &users[1], &users[2], &users[3]]);
    site.with_tag("other").update(&[&theirs]);
    [&first, &scaled_down, &mounted, &by_pod, &lookalike, &unrelated, &shared, &idle]
        .iter()
        .for_each(|it| drop(site.create(it)));
    site.create(&owned_by(&pod("db-0", mounting(&by_pod)), &site.live(&database("db"))));
    site.create(&pod("foreign", mounting(&shared)));
    site.create(&with(&workload("Deployment", "foreign", mounting(&idle)), json!({"spec": {"replicas": 0}})));
    let (kept, gone) = ([&lookalike, &unrelated, &shared, &idle, &theirs], [&first, &scaled_down, &mounted, &by_pod]);
    site.sorts(&kept, &gone, || site.on_tag("delete --delete-pvcs").exits(1).says("3 spared"));
}

#[test]
fn before_a_restore_only_what_the_backup_brings_back_goes() {
    let site = Site::new();
    let name = site.unique("home");
    let tier = |object: &Value, tier| labelled(object, "tier", tier);
    let (app, cache, home) =
        (tier(&config_map("app"), "app"), tier(&config_map("cache"), "cache"), tier(&namespace(&name), "app"));
    let excluded =
        inside(&labelled(&tier(&config_map("excluded"), "db"), "velero.io/exclude-from-backup", "true"), &name);
    site.update(&[&app, &cache, &excluded, &home]);
    let delete = || {
        crate::support::Run::of(
            site.command(&format!("delete --gc-tag {} --for-restore --allow-cascade", site.tag))
                .args(["--restore-selector", "tier in (app, db),!canary"]),
        )
    };
    site.sorts(&[&cache, &excluded, &home], &[&app], || delete().ok());
    site.sorts(&[&excluded, &home], &[&cache], || site.on_tag("delete --for-restore").ok());
    assert_eq!(site.history(), "1 Succeeded");
}

#[test]
fn claims_that_kubernetes_deletes_with_their_owner_are_named_and_marked_ones_spare_it() {
    let site = Site::new();
    let [plain, marked] = ["plain", "marked"].map(database);
    site.update(&[&plain, &marked]);
    site.create(&owned_by(&claim("data-plain-0"), &site.live(&plain)));
    let kept = site.create(&owned_by(&annotated(&claim("data-marked-0"), "kots.io/keep", "true"), &site.live(&marked)));
    site.with("diff", &[&config_map("a")]).says("(Kubernetes also deletes PersistentVolumeClaim").says("/data-plain-0");
    site.sorts(&[&marked, &kept], &[&plain], || {
        site.on_tag("delete").ok().says("it owns PersistentVolumeClaim").never_says("workloads stay")
    });
}

#[test]
fn an_interactive_delete_takes_only_what_it_showed_and_still_fails_for_what_it_left() {
    let site = Site::new();
    site.update(&[&database("db"), &config_map("used")]);
    site.create(&pod("theirs", mounting(&config_map("used"))));
    let shown = site.create(&claim("data-db-0"));
    let proxy = Proxy::once(&site, "GET", "statefulsets/db", |site| {
        site.create(&claim("data-db-1"));
        Fault::None
    });
    let mut delete = proxy.site.command(&format!("delete -i --delete-pvcs --gc-tag {}", site.tag));
    site.sorts(&[&config_map("used")], &[&shown], || crate::support::Run::with_stdin(&mut delete, b"y\n").exits(1));
    assert!(site.uid(&claim("data-db-1")).is_some());
    assert_eq!(site.history(), "1 Succeeded");
}

#[test]
fn history_stays_while_it_names_something_that_could_not_be_searched_for() {
    let site = Site::new();
    site.update(&[&config_map("a"), &service("web", json!({}))]);
    let rules = rights_to_prune(&["configmaps", "secrets", "leases"]);
    site.sorts(&[], &[&config_map("a")], || {
        site.restricted(rules).on_tag("delete").exits(1).says("/web cannot be read")
    });
    assert_eq!(site.history(), "1 Succeeded");
}

#[test]
fn a_command_that_finds_nothing_to_do_says_why() {
    let site = Site::new();
    site.update(&[&finalized(&config_map("stuck"))]);
    site.with("diff -t cm/stuck", &[&config_map("stuck")]).ok().says("the filter matches no object");
    site.run(&format!("delete {}", site.input(&[&with(&deployment("a"), json!({"apiVersion": "v1"}))])))
        .ok()
        .says("does not serve");
    site.run(&format!("update --require-lock {}", site.input(&[&config_map("a")]))).exits(1).says("--gc-tag");
    site.on_tag("delete").ok();
    site.on_tag("delete").ok().says("still being deleted").says("/stuck");
}

#[test]
fn a_dated_copy_of_a_claim_is_not_taken_for_one_that_the_set_made() {
    let site = Site::new();
    site.update(&[&database("db")]);
    let [dated, padded] = ["data-db-20261201", "data-db-01"].map(|name| site.create(&claim(name)));
    let made = site.create(&labelled(&claim("data-db-1200"), "app", "db"));
    site.sorts(&[&dated, &padded], &[&made], || site.on_tag("delete --delete-pvcs").ok());
}

#[test]
fn a_plan_that_takes_the_history_along_or_moves_objects_to_another_namespace_says_so() {
    let site = Site::new();
    let [old, new] = ["old", "new"].map(|name| site.unique(name));
    site.with(&format!("update -n {old}"), &[&namespace(&old), &config_map("a")]).ok();
    let run = site.with(&format!("diff --allow-data-loss -n {new}"), &[&namespace(&new), &config_map("a")]).exits(10);
    run.says("holds the tag's lock and history").says(&format!("deleted in {old} and created in {new}"));
}

#[test]
fn an_empty_tag_is_a_usage_error() {
    let site = Site::new();
    site.run(&format!("update --gc-tag= {}", site.input(&[&config_map("a")]))).exits(2);
}
