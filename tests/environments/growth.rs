//! What many releases cost, in requests and in locks.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::*;

/// Each release has a ConfigMap for each of `suffixes`.
fn declare(repo: &Repo, releases: usize, suffixes: &[&str]) {
    let names: Vec<String> = (0..releases).map(|number| format!("r{number}")).collect();
    let own = |name: &String| suffixes.iter().map(|suffix| config_map(&format!("{name}-{suffix}"))).collect();
    let objects: Vec<Vec<Value>> = names.iter().map(own).collect();
    let inputs: Vec<Vec<&Value>> = objects.iter().map(|it| it.iter().collect()).collect();
    let releases: Vec<(&str, &[&Value])> = names.iter().zip(&inputs).map(|(name, it)| (&**name, &it[..])).collect();
    repo.declare_with(&releases, json!({"environments": {"prod": {"clusters": [{"context": "us"}]}}}));
}

/// The requests beside discovery and the search, whose number goes by the kinds that other tests have left.
fn cost(repo: &Repo, line: &str) -> (Run, usize) {
    let (run, requests) = repo.us.requests(|| repo.prod(line));
    let is_fixed = |uri: &str| uri.contains("garbage-collect-tag") || uri.starts_with("/openapi/v3/");
    (run, requests.iter().filter(|request| request.code != 429 && !is_fixed(&request.uri)).count())
}

#[test]
fn only_so_many_releases_hold_their_locks_and_each_adds_few_requests() {
    const RELEASES: usize = 100;
    let repo = Repo::new();
    declare(&repo, RELEASES, &["kept", "dropped"]);
    let [held, most] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let seen = most.clone();
    let proxy = Proxy::new(&repo.us, move |request| {
        if request.method == "POST" && request.target.contains("/leases") {
            seen.fetch_max(held.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        } else if String::from_utf8_lossy(&request.body).contains("\"holderIdentity\":null") {
            held.fetch_sub(1, Ordering::SeqCst);
        }
        Fault::None
    });
    repo.write_kubeconfig(&repo.eu, &proxy.site);
    repo.prod("update").ok();
    assert!((2..=16).contains(&most.load(Ordering::SeqCst)), "{most:?}");
    repo.write_kubeconfig(&repo.eu, &repo.us);

    // Discovery makes three requests, and the locks and histories two.
    let (run, requests) = cost(&repo, "status");
    assert_eq!((run.ok().stdout.lines().count(), requests), (RELEASES, 3 + 2 + RELEASES));

    // The releases share what their deletions have to read.
    declare(&repo, RELEASES, &["kept"]);
    let (run, requests) = repo.us.requests(|| repo.prod("diff"));
    run.exits(10);
    assert!(requests.len() <= 6 * RELEASES, "{} requests", requests.len());

    repo.us.remove(&config_map("r7-kept"));
    repo.prod("status").ok().says("/r7-kept").never_says("/r8-kept");
}
