//! A rollback is an ordinary plan, made from a revision.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Run, Site, eventually};

const WITHOUT_VALUES: &str = "update --history-secrets=false";

fn release(number: u32) -> Value {
    config_map_of("a", json!({"release": number.to_string()}))
}

#[test]
fn it_restores_collects_and_keeps_walking_back() {
    let site = Site::new();
    let only_in = |number: u32| config_map(&format!("only-in-{number}"));
    site.on_tag("rollback").exits(1).says("has no history");
    (1..=3).for_each(|number| drop(site.update(&[&release(number), &only_in(number)])));
    let expected = ["create ConfigMap only-in-2", "delete ConfigMap only-in-3", "update ConfigMap a"];
    assert_eq!(site.without_writes(|| site.on_tag("rollback --dry-run -o json")).ok().changes(), expected);
    site.without_writes(|| site.on_tag("rollback --max-deletions 0")).exits(1);
    assert_eq!(site.on_tag("rollback -o json").ok().changes(), expected);
    site.on_tag("rollback").ok();
    site.assert_settled(&[&release(1), &only_in(1)]);
    site.on_tag("rollback").exits(1).says("no earlier complete revision");
    site.on_tag("rollback 9").exits(1).says("has no revision 9");
    site.on_tag("rollback 3").ok();
    site.assert_settled(&[&release(3), &only_in(3)]);
    site.on_tag("history").says("rollback to 2").says("rollback to 1").says("rollback to 3");
}

#[test]
fn after_a_failed_release_it_goes_to_the_last_good_one() {
    let site = Site::new();
    site.update(&[&release(1)]);
    site.with("update --wait --timeout 1s", &[&release(2), &deployment("broken")]).exits(1);
    site.sorts(&[], &[&deployment("broken")], || site.on_tag("rollback --wait").ok());
    site.assert_settled(&[&release(1)]);
}

#[test]
fn a_partial_revision_is_not_chosen_and_collects_nothing_when_named() {
    let site = Site::new();
    let other = config_map("other");
    site.update(&[&release(1), &other]);
    site.with("update --skip-gc", &[&release(2)]).ok();
    site.update(&[&release(3), &other]);
    site.sorts(&[&other], &[], || site.on_tag("rollback").ok().says("to revision 1"));
    site.sorts(&[&other], &[], || site.on_tag("rollback 2").ok().says("is partial"));
    assert_eq!(site.live(&release(2))["data"], release(2)["data"]);
}

#[test]
fn it_does_not_run_jobs_again_and_skips_what_another_tag_has_taken() {
    let site = Site::new();
    let (gone_job, kept_job, moved) = (job("gone", "image"), job("kept", "image"), config_map("moved"));
    site.update(&[&release(1), &gone_job, &kept_job, &moved]);
    site.update(&[&release(2), &kept_job, &moved]);
    let theirs = config_map_of("moved", json!({"theirs": "1"}));
    site.with_tag("other").with("update --take-over", &[&theirs]).ok();
    site.sorts(&[&kept_job, &moved], &[], || {
        site.on_tag("rollback --wait").ok().says("does not run Jobs again").says("(skipped)")
    });
    assert!(site.live(&gone_job).is_null());
    assert_eq!(site.live(&moved)["data"], theirs["data"]);
}

#[test]
fn without_values_it_leaves_secrets_as_they_are_and_is_refused_if_one_is_gone() {
    let site = Site::new();
    let key = |value: &str| secret("key", json!({"password": value}));
    let app = workload("Deployment", "app", mounting(&key("")));
    site.with(WITHOUT_VALUES, &[&release(1), &app, &key("first")]).ok();
    site.with(WITHOUT_VALUES, &[&release(2), &app, &key("second")]).ok();
    site.on_tag("rollback -o json").ok().reports("values-not-restored");
    site.assert_settled(&[&release(1), &app, &key("second")]);
    site.remove(&key(""));
    site.without_writes(|| site.on_tag("rollback 2")).exits(1).says("/key is gone").says("/app needs it");
}

#[test]
fn with_values_it_restores_secrets() {
    let site = Site::new();
    let key = |value: &str| secret("key", json!({"password": value}));
    for value in ["first", "second"] {
        site.with("update", &[&key(value)]).ok();
    }
    site.remove(&key(""));
    site.on_tag("rollback").ok();
    assert_eq!(site.live(&key(""))["data"]["password"], base64("first"));
}

#[test]
fn it_deletes_no_secret_while_one_of_its_own_is_beyond_recall() {
    let site = Site::new();
    let [old, new] = ["old", "new"].map(|name| secret(name, json!({"key": name})));
    site.with(WITHOUT_VALUES, &[&release(1), &old]).ok();
    site.update(&[&release(2), &new]);
    site.sorts(&[&new], &[], || site.on_tag("rollback").ok().says("/old is gone"));
}

#[test]
fn it_deletes_what_the_undone_releases_created_and_not_what_they_adopted() {
    let site = Site::new();
    let (by_hand, taken, created) = (claim("by-hand"), config_map("taken"), config_map("created"));
    site.create(&by_hand);
    site.with_tag("other").update(&[&taken]);
    site.update(&[&release(1)]);
    site.update(&[&release(2), &by_hand, &created]);
    site.with("update --take-over", &[&release(3), &by_hand, &taken, &created]).ok();
    site.sorts(&[&by_hand, &taken], &[&created], || site.on_tag("rollback 1").ok().says("adopted it"));
    for number in 4..=6 {
        site.with("update --keep-succeeded 2", &[&release(number), &by_hand]).ok();
        site.sorts(&[&by_hand], &[], || site.on_tag("rollback --keep-succeeded 2").ok());
    }
    site.sorts(&[], &[&by_hand], || site.update(&[&release(7)]));
    site.update(&[&release(8), &by_hand]);
    site.sorts(&[], &[&by_hand], || site.on_tag("rollback").ok());
}

#[test]
fn it_never_takes_a_keep_mark_away() {
    let site = Site::new();
    site.update(&[&release(1), &claim("disk")]);
    site.update(&[&release(2), &annotated(&claim("disk"), "helm.sh/resource-policy", "keep")]);
    site.on_tag("rollback").ok();
    site.sorts(&[&claim("disk")], &[], || site.update(&[&release(2)]));
    site.on_tag("rollback 1").ok();
    site.sorts(&[&claim("disk")], &[], || site.update(&[&release(2)]));
}

#[test]
fn one_that_queues_for_the_lock_runs_as_if_it_had_started_afterwards() {
    let site = Site::new();
    let (adopted, app) = (site.create(&config_map("adopted")), deployment("app"));
    (1..=2).for_each(|number| drop(site.update(&[&release(number)])));
    // The update has the lock, and records its revision only once the rollback has read the history.
    let polls = Arc::new(AtomicUsize::new(0));
    let (seen, counted) = (polls.clone(), polls);
    let slow = Proxy::once(&site, "POST", "/secrets", move |_| {
        eventually("the rollback queues", || seen.load(Ordering::SeqCst) > 1);
        Fault::None
    });
    let watched = Proxy::new(&site, move |request| {
        counted.fetch_add(request.target.contains("/leases?").into(), Ordering::SeqCst);
        Fault::None
    });
    let update = slow.site.start("update", &[&release(3), &config_map("adopted"), &app]);
    eventually("the update has the lock", || site.state("Lease")[0]["spec"]["holderIdentity"].is_string());
    let rollback = watched.site.on_tag("rollback").ok();
    Run::of_child(update).ok();
    rollback.says("from revision 3 to revision 2").never_says("to revision 1").says("adopted it");
    assert_eq!((site.uid(&adopted).as_deref(), site.uid(&app)), (adopted["metadata"]["uid"].as_str(), None));
    assert_eq!(site.live(&release(2))["data"], release(2)["data"]);
}

#[test]
fn a_damaged_revision_does_not_make_it_delete_what_was_adopted() {
    for damage in
        [json!({"data": {"content": "AAAA"}}), json!({"metadata": {"annotations": {"deploy.gitops/summary": "?"}}})]
    {
        let site = Site::new();
        let adopted = site.create(&claim("adopted"));
        site.update(&[&release(1)]);
        site.update(&[&release(2), &claim("adopted")]);
        site.edit(&site.state("Secret")[1], damage);
        site.on_tag("rollback --dry-run").ok().says("may have adopted it");
        site.with("update -t ConfigMap/a", &[&release(3), &claim("adopted")]).ok();
        site.sorts(&[&adopted], &[], || site.on_tag("rollback 1").ok().says("may have adopted it"));
        site.sorts(&[&adopted], &[], || site.on_tag("rollback 1").ok());
    }
}

fn await_crash(site: &Site, tag: &str) {
    eventually("the pod is seen to crash", || {
        site.live(&pod("", json!({})))["items"].as_array().unwrap().iter().any(|pod| {
            pod["spec"]["containers"][0]["env"][0]["value"] == tag
                && pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"] == "CrashLoopBackOff"
        })
    });
}

fn app(name: &str, image_tag: &str, version: &str) -> Value {
    deployment_of(name, with(&image(image_tag), json!({"env": [{"name": "VERSION", "value": version}]})))
}

#[test]
fn after_a_good_release_and_two_that_crash_it_goes_to_the_good_one() {
    let site = Site::with_workloads();
    site.update(&[&app("app", "1", "first")]);
    site.update(&[&app("app", "crash", "second")]);
    await_crash(&site, "second");
    site.update(&[&app("app", "crash", "third")]);
    assert_eq!(site.history(), "1 Succeeded, 2 Succeeded, 3 Succeeded");
    site.on_tag("history").ok().says("found failing");
    site.on_tag("rollback --wait --timeout 60s").ok();
    site.assert_settled(&[&app("app", "1", "first")]);
}

#[test]
fn a_release_is_not_passed_over_for_what_was_broken_before_it_or_is_only_slow() {
    let site = Site::with_workloads();
    let broken = app("broken", "crash", "broken");
    site.update(&[&app("app", "1", "first"), &broken]);
    await_crash(&site, "broken");
    for version in ["second", "third"] {
        site.update(&[&app("app", "hold", version), &broken]);
    }
    site.update(&[&app("app", "1", "fourth"), &broken]);
    site.on_tag("rollback").ok();
    site.assert_settled(&[&app("app", "hold", "third"), &broken]);
}

#[test]
fn repairs_are_no_step_back_and_push_nothing_out_of_the_history() {
    let site = Site::new();
    let away = site.unique("away");
    site.create_namespace(&away);
    // The revisions differ only in a value that they keep in another namespace.
    let key = |value: &str| inside(&secret("key", json!({"password": value})), &away);
    for value in ["first", "second", "second", "second", "second"] {
        site.with("update --keep-succeeded 2", &[&release(1), &key(value)]).ok();
        site.edit(&release(1), json!({"data": {"release": "edited"}}));
    }
    assert_eq!(site.history(), "1 Succeeded, 2 Succeeded, 4 Succeeded, 5 Succeeded");
    site.on_tag("rollback").ok();
    site.assert_settled(&[&release(1), &key("first")]);
}

#[test]
fn it_leaves_crds_as_they_are_and_creates_one_that_is_gone() {
    let site = Site::new();
    let [old, new] = [json!({}), json!({"colour": {"type": "string"}})].map(|it| widget_crd(&site.name, it));
    let [dropped, added] = ["dropped", "added"].map(|name| widget_crd(&site.unique(name), json!({})));
    site.update(&[&release(1), &old, &dropped]);
    site.update(&[&release(2), &old]);
    site.update(&[&release(2), &new, &added]);
    let theirs = widget(&site.name, "theirs", json!({"colour": "red"}));
    eventually("the field is stored", || {
        let path = format!("{}?dryRun=All", site.path(&widget(&site.name, "", json!({}))).trim_end_matches('/'));
        site.lab.api.send(reqwest::Method::POST, &path, &theirs).1["spec"] == theirs["spec"]
    });
    site.create(&theirs);
    // The first has nothing to write, and is still a step.
    site.sorts(&[&new, &added], &[], || [(); 2].map(|()| site.on_tag("rollback").ok()));
    assert_eq!(site.live(&new)["spec"]["versions"], new["spec"]["versions"]);
    assert_eq!(site.edit(&theirs, json!({"spec": {"size": 1}}))["spec"]["colour"], "red");
    assert!(site.uid(&dropped).is_some() && site.live(&release(1))["data"] == release(1)["data"]);
    site.on_tag("status --check").ok();
}
