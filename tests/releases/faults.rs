//! Each kind of passing fault, one at a time.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Run, Site, eventually, webhook};

#[test]
fn a_write_whose_reply_is_lost_is_recognised_as_ours() {
    let changed = config_map_of("changed", json!({"new": "1"}));
    for (method, part) in [
        ("POST", "configmaps"),
        ("PATCH", "configmaps"),
        ("DELETE", "configmaps"),
        ("POST", "secrets"),
        ("PATCH", "leases"),
    ] {
        let site = Site::new();
        site.update(&[&config_map("changed"), &config_map("dropped")]);
        let proxy = Proxy::once(&site, method, part, |_| Fault::DropAfter);
        proxy.site.update(&[&changed, &config_map("new")]).says("1 created, 1 updated, 1 deleted (revision 2)");
        site.assert_settled(&[&changed, &config_map("new")]);
    }
}

#[test]
fn a_renewal_whose_reply_is_lost_does_not_cost_the_lock() {
    let site = Site::with_workloads();
    site.update(&[&config_map("dropped")]);
    let lost_renewal = Arc::new(OnceLock::new());
    let (direct, lost) = (site.clone(), lost_renewal.clone());
    let proxy = Proxy::new(&site, move |request| {
        // The lock was taken before the pod started, and is not released while the pod is held.
        if request.method != "PATCH" || !request.target.contains("/leases/") || direct.pods().journal().is_empty() {
            return Fault::None;
        }
        let patch: Value = serde_json::from_slice(&request.body).unwrap();
        let is_first = patch["spec"]["renewTime"].as_str().is_some_and(|time| lost.set(time.to_owned()).is_ok());
        if is_first { Fault::DropAfter } else { Fault::None }
    });
    let run = proxy.site.start("update --wait", &[&deployment_of("a", image("hold"))]);
    let spec = || site.state("Lease")[0]["spec"].take();
    eventually("a renewal follows the one whose reply was lost", || {
        lost_renewal.get().is_some_and(|lost| spec()["renewTime"].as_str().unwrap() > lost.as_str())
    });
    site.pods().release("a");
    Run::of_child(run).ok().says("1 created, 1 deleted (revision 2)").never_says("lock");
    assert_eq!(spec()["holderIdentity"], Value::Null);
}

#[test]
fn retry_after_is_obeyed() {
    let site = Site::new();
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let seen = arrivals.clone();
    let proxy = Proxy::new(&site, move |request| {
        let mut seen = seen.lock().unwrap();
        let is_create = request.method == "POST" && request.target.contains("configmaps");
        seen.extend(is_create.then(Instant::now));
        if is_create && seen.len() == 1 { Fault::Throttle(2) } else { Fault::None }
    });
    proxy.site.update(&[&config_map("a")]);
    let arrivals = arrivals.lock().unwrap();
    assert!(arrivals[1] - arrivals[0] >= Duration::from_secs(2));
}

#[test]
fn a_list_whose_token_expires_starts_over() {
    let site = Site::new();
    let many: Vec<_> = (0..520).map(|n| object("v1", "ServiceAccount", &format!("a{n}"), json!({}))).collect();
    site.update(&many.iter().collect::<Vec<_>>());
    let proxy = Proxy::once(&site, "GET", "continue=", |_| Fault::Answer(410));
    proxy.site.with("diff -o summary --allow-data-loss", &[&many[0]]).exits(10).says("519 to delete, 1 unchanged");
    site.on_tag("delete").ok().says("520 deleted");
}

#[test]
fn a_request_that_hangs_is_given_up_and_sent_again() {
    let site = Site::new();
    let is_over = Arc::new(AtomicBool::new(false));
    let flag = is_over.clone();
    let proxy = Proxy::once(&site, "POST", "configmaps", move |_| {
        eventually("the run is over", || flag.load(Ordering::SeqCst));
        Fault::Drop
    });
    proxy.site.with("update --request-timeout 3s", &[&config_map("a")]).ok();
    is_over.store(true, Ordering::SeqCst);
}

#[test]
fn a_webhook_that_starts_late_is_retried_until_the_timeout() {
    let site = Site::new();
    let hook = webhook::register(&site);
    site.with("update --timeout 1s", &[&config_map("a")]).exits(1).says("failed calling webhook");
    let attempts = Arc::new(AtomicU32::new(0));
    let count = attempts.clone();
    let proxy = Proxy::new(&site, move |request| {
        let is_create =
            request.method == "POST" && request.target.contains("configmaps") && !request.target.contains("dryRun");
        count.fetch_add(is_create.into(), Ordering::SeqCst);
        Fault::None
    });
    let run = proxy.site.start("update", &[&config_map("a")]);
    eventually("the create is sent again", || attempts.load(Ordering::SeqCst) >= 2);
    hook.start(|_| Ok(json!([])));
    Run::of_child(run).ok().says("1 created");
}

#[test]
fn a_denial_is_never_retried_whatever_its_code() {
    let site = Site::new();
    let calls = Arc::new(AtomicU32::new(0));
    let count = calls.clone();
    let _hook = webhook::install(&site, move |_| Err(format!("denial {}", count.fetch_add(1, Ordering::SeqCst))));
    site.with("update", &[&config_map("a")]).exits(1).says("denial 0");
    assert_eq!(calls.load(Ordering::SeqCst), 1);
}

#[test]
fn a_server_that_does_not_aggregate_discovery_is_refused() {
    let site = Site::new();
    let proxy = Proxy::new(&site, |request| if request.target == "/apis" { Fault::PlainJson } else { Fault::None });
    site.without_writes(|| proxy.site.with("update -o json", &[&config_map("a")]))
        .exits(1)
        .reports("unsupported-server");
}
