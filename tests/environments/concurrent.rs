//! Two runs of one environment, and a run that is killed.

use std::sync::{Arc, Barrier};

use serde_json::json;

use super::*;
use crate::support::eventually;
use crate::support::proxy::{Fault, Hold, Proxy};

#[test]
fn two_runs_that_each_hold_a_lock_which_the_other_wants_both_end() {
    let (repo, [a, b]) = (Repo::new(), ["a", "b"].map(config_map));
    let both_hold_a_lock = Arc::new(Barrier::new(2));
    // Each run's first write to an object waits until the other run has got that far, with the other release.
    let start = |first: &str, second: &str| {
        let barrier = both_hold_a_lock.clone();
        let proxy = Proxy::once(&repo.eu, "POST", "/configmaps", move |_| {
            barrier.wait();
            Fault::None
        });
        let twin = Repo {
            eu: Site { folder: Arc::new(tempfile::tempdir().unwrap()), ..repo.eu.clone() },
            us: repo.us.clone(),
        };
        twin.write_kubeconfig(&proxy.site, &repo.us);
        twin.declare_with(&[("a", &[&a]), ("b", &[&b])], needs(second, &[first]));
        (twin.start("update"), proxy, twin)
    };
    for (child, _proxy, _twin) in [start("a", "b"), start("b", "a")] {
        Run::of_child(child).ok();
    }
    assert_eq!(["a", "b"].map(|it| repo.plain(&repo.eu, it).history()), ["1 Succeeded", "1 Succeeded"]);
}

#[test]
fn two_first_runs_at_once_install_each_release_once() {
    let (repo, [a, b]) = (Repo::new(), ["a", "b"].map(config_map));
    let (crd, widget) = (widget_crd(&repo.eu.name, json!({})), widget(&repo.eu.name, "w", json!({})));
    repo.declare_with(
        &[("a", &[&a, &crd]), ("b", &[&b]), ("c", &[&widget])],
        with(&in_two_stages(), needs("c", &["a"])),
    );
    [repo.start("update"), repo.start("update")].into_iter().for_each(|child| drop(Run::of_child(child).ok()));
    for site in [&repo.eu, &repo.us] {
        assert_eq!(["a", "b", "c"].map(|it| repo.plain(site, it).history()), ["1 Succeeded"; 3]);
    }
    repo.assert_settled();
}

#[test]
fn a_run_that_is_killed_between_stages_is_finished_by_the_next() {
    let (repo, old) = (Repo::new(), config_map("old"));
    repo.declare_with(&[("app", &[&settings(1), &old])], in_two_stages());
    repo.prod("update").ok();
    repo.declare_with(&[("app", &[&settings(2)])], in_two_stages());
    let hold = Hold::default();
    let held = hold.clone();
    let proxy = Proxy::new(&repo.us, move |request| {
        held.pass(request, true);
        if request.method == "GET" { Fault::None } else { Fault::Drop }
    });
    repo.write_kubeconfig(&repo.eu, &proxy.site);
    let mut child = repo.start("update");
    eventually("the second stage is about to write", || hold.has_begun());
    child.kill().unwrap();
    child.wait().unwrap();
    hold.end();
    let histories = || [&repo.eu, &repo.us].map(|site| repo.plain(site, "app").history());
    assert_eq!(histories(), ["1 Succeeded, 2 Succeeded", "1 Succeeded"]);

    repo.write_kubeconfig(&repo.eu, &repo.us);
    repo.eu.without_writes(|| repo.us.sorts(&[&settings(1)], &[&old], || repo.prod("update").ok()));
    assert_eq!(histories(), ["1 Succeeded, 2 Succeeded"; 2]);
}

#[test]
fn a_release_that_another_run_changed_while_this_one_waited_is_planned_again() {
    let repo = Repo::new();
    repo.declare(&[("app", &[&settings(1)])]);
    repo.prod("update").ok();
    let base = deployment_of("base", image("hold"));
    repo.declare_with(&[("base", &[&base]), ("app", &[&settings(1)])], needs("app", &["base"]));
    let child = repo.start("update");
    repo.eu.pods().await_running("base");
    repo.plain(&repo.eu, "app").update(&[&settings(2)]);
    repo.eu.pods().release("base");
    Run::of_child(child).ok();
    assert_eq!(repo.eu.live(&settings(1))["data"]["version"], "1");
}
