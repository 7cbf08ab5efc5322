//! A release that is cut short converges, and never has two copies of its migration running.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use super::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Run, eventually};

fn assert_never_two_at_once(site: &Site) {
    let mut running = 0;
    for entry in site.pods().journal().iter().filter(|entry| entry.workload.starts_with("migrate")) {
        running += if entry.exit_code.is_none() { 1 } else { -1 };
        assert!(running <= 1, "{}", site.pods().story());
    }
}

/// Clears the Lease of a killed run, which saves the test from waiting for it to expire.
fn free_lock(site: &Site) {
    site.state("Lease").iter().for_each(|lease| drop(site.edit(lease, json!({"spec": {"holderIdentity": null}}))));
}

#[test]
fn a_hook_that_is_still_running_after_a_kill_is_waited_for_and_not_started_again() {
    let site = Site::with_workloads();
    let backup = annotated(&hook("backup", MIGRATION, "1"), "helm.sh/hook-weight", "-1");
    let input = [&settings(1), &backup, &hook("migrate", MIGRATION, "hold")];
    let mut first = site.start("update", &input);
    site.pods().await_running("migrate");
    first.kill().and_then(|()| first.wait()).unwrap();
    free_lock(&site);
    site.with("diff", &input).exits(10).says("so it is only waited for").never_says("/backup");
    let proxy = Proxy::once(&site, "GET", "/jobs?fieldSelector", |site| {
        site.pods().release("migrate");
        Fault::None
    });
    proxy.site.update(&input).says("was started by an earlier run");
    assert_eq!(started(&site), "backup migrate");
    site.assert_settled(&input);
}

#[test]
fn a_new_migration_waits_for_the_old_one_even_under_another_name_unless_that_never_began() {
    let site = Site::with_workloads();
    site.with("update --timeout 1s", &[&hook("migrate", MIGRATION, "missing")]).exits(1);
    let old = site.start("update", &[&hook("migrate", MIGRATION, "hold")]);
    site.pods().await_running("migrate");
    eventually("the pod is seen to run", || site.live(&pod("", json!({})))["items"][0]["status"]["phase"] == "Running");
    Run::of(std::process::Command::new("kill").arg(old.id().to_string())).ok();
    Run::of_child(old).exits(130);

    let input = [&settings(1), &hook("migrate-2", MIGRATION, "1")];
    site.with("update --timeout 1s", &input).exits(1).says("/migrate of an earlier run is still at work");
    assert!(site.live(&settings(1)).is_null());
    site.pods().release("migrate");
    site.update(&input);
    assert_eq!(site.pods().story(), "migrate started, migrate exited 0, migrate-2 started, migrate-2 exited 0");
}

/// Kills an upgrade just before or after its write with this number, and runs it again. Returns whether it got that far.
fn kill_at(write: usize, is_after: bool) -> bool {
    let site = Site::with_workloads();
    let generated = |job: Value| {
        if write.is_multiple_of(2) {
            job
        } else {
            with(&job, json!({"metadata": {"name": null, "generateName": "migrate-"}}))
        }
    };
    let release = |version: u32, tag| {
        let notify = deleted_when(&hook("notify", "post-upgrade", "1"), "hook-succeeded");
        [settings(version), config_map(&format!("only-{version}")), generated(hook("migrate", MIGRATION, tag)), notify]
    };
    site.update(&release(1, "1").each_ref());
    let (new, writes, victim) = (release(2, "hold"), Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new(None::<u32>)));
    let (count, pid) = (writes.clone(), victim.clone());
    let proxy = Proxy::new(&site, move |request| {
        let is_renewal =
            request.target.contains("/leases/") && !String::from_utf8_lossy(&request.body).contains("holderIdentity");
        if request.method == "GET" || is_renewal || count.fetch_add(1, Ordering::SeqCst) != write {
            return Fault::None;
        }
        Run::of(std::process::Command::new("kill").args(["-KILL", &pid.lock().unwrap().unwrap().to_string()])).ok();
        if is_after { Fault::DropAfter } else { Fault::Drop }
    });
    // A migration is let go only while a run is alive, so it outlives one that is killed as it creates it.
    let finish = |mut run: std::process::Child| {
        eventually("the run ends", || {
            let is_running =
                site.pods().journal().iter().filter(|it| it.workload.starts_with("migrate")).count() % 2 == 1;
            let has_ended = run.try_wait().unwrap().is_some();
            if is_running && !has_ended {
                site.pods().release("migrate");
                eventually("it has ended", || {
                    site.pods().journal().iter().filter(|it| it.workload.starts_with("migrate")).count() % 2 == 0
                });
            }
            has_ended
        });
        Run::of_child(run)
    };
    let first = {
        let mut victim = victim.lock().unwrap();
        let run = proxy.site.start("update", &new.each_ref());
        *victim = Some(run.id());
        run
    };
    let was_killed = finish(first).code.is_none();
    if was_killed {
        // The proxy passes the fatal write on only after the kill.
        proxy.await_writes();
        free_lock(&site);
        finish(site.start("update", &new.each_ref())).ok();
    }
    site.assert_settled(&new.each_ref());
    assert_never_two_at_once(&site);
    let journal = site.pods().journal();
    assert!(
        journal.iter().filter(|it| it.workload.starts_with("migrate") && it.exit_code == Some(0)).count() >= 2,
        "{journal:?}"
    );
    assert!(site.uid(&config_map("only-1")).is_none() && site.uid(&new[3]).is_none());
    was_killed
}

#[test]
fn a_kill_at_any_write_converges_with_one_migration_at_a_time() {
    let last = std::thread::scope(|scope| {
        [false, true]
            .map(|is_after| scope.spawn(move || (0..).find(|write| !kill_at(*write, is_after))))
            .map(|it| it.join().unwrap())
    });
    // The lock, the revision, the old migration, the new one, two applies, a hook and its removal, a deletion.
    assert!(last.iter().all(|writes| writes.unwrap() >= 11), "{last:?}");
}

#[test]
fn a_hook_that_an_older_release_left_running_does_not_stand_for_the_hooks_before_it() {
    let site = Site::with_workloads();
    let release = |version, tag| {
        [settings(version), hook("migrate", "pre-upgrade", tag), hook("notify", "post-upgrade", "missing")]
    };
    site.update(&[&settings(1)]);
    site.with("update --timeout 10s", &release(2, "1").each_ref()).exits(1).says("post-upgrade hook");
    for _ in 0..2 {
        site.with("update", &release(3, "crash").each_ref()).exits(1).says("pre-upgrade hook Job");
    }
    assert_eq!(site.live(&settings(0))["data"]["version"], "2");
}

#[test]
fn nor_does_one_that_an_earlier_attempt_at_the_same_input_left() {
    let site = Site::with_workloads();
    let [migrate, notify] = [hook("migrate", "pre-upgrade", "1"), hook("notify", "post-upgrade", "missing")];
    let input = [&settings(2), &migrate, &notify];
    site.update(&[&settings(1)]);
    site.with("update --timeout 10s --rollback-on-failure", &input).exits(1).says("post-upgrade hook");
    let proxy = Proxy::once(&site, "POST", "/jobs", |_| Fault::Answer(403));
    proxy.site.with("update", &input).exits(1).says("pre-upgrade hook Job");
    site.with("update --timeout 10s", &input).exits(1).never_says("started by an earlier run");
    assert_eq!(started(&site).matches("migrate").count(), 2);
}

#[test]
fn nor_one_of_a_rollback_or_of_other_secret_values() {
    let site = Site::with_workloads();
    let [migrate, notify] =
        [hook("migrate", "pre-upgrade", "1"), hook("notify", "post-upgrade,post-rollback", "missing")];
    let [old, new] = ["old", "new"].map(|url| secret("database", json!({"url": url})));
    site.update(&[&settings(1), &old, &migrate, &notify]);
    site.update(&[&old, &settings(2), &hook("notify", "test", "missing")]);
    site.on_tag("rollback 1 --timeout 5s").exits(1).says("post-rollback hook");
    for (runs, key) in [(1, &old), (2, &new)] {
        let run = site.with("update --timeout 10s", &[&settings(1), key, &migrate, &notify]);
        run.exits(1).never_says("started by an earlier run");
        assert_eq!(started(&site).matches("migrate").count(), runs);
    }
}
