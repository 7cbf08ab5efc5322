//! One run at a time for each tag, and runs that are stopped.

use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Run, Site, eventually};

/// A run that holds the lock, and waits for a Deployment that is not ready.
fn waiting_run(site: &Site, name: &str) -> Child {
    let run = site.start("update --wait", &[&deployment(name)]);
    site.await_object(&deployment(name));
    run
}

fn holder(site: &Site) -> Value {
    site.state("Lease")[0]["spec"]["holderIdentity"].take()
}

#[test]
fn two_runs_at_once_both_succeed_and_leave_exactly_one_input() {
    for is_first_release in [true, false] {
        let site = Site::new();
        let away = site.unique("away");
        site.create_namespace(&away);
        if !is_first_release {
            site.update(&[&config_map("before")]);
        }
        let inputs = ["a", "b"]
            .map(|side| (0..15).map(|n| inside(&config_map(&format!("{side}{n}")), &site.name)).collect::<Vec<_>>());
        // Their contexts differ, so at first they do not even agree on where the lock is.
        let lines = ["update".to_owned(), format!("update -n {away}")];
        let runs = [0, 1].map(|at| site.start(&lines[at], &inputs[at].iter().collect::<Vec<_>>()));
        runs.into_iter().for_each(|run| drop(Run::of_child(run).ok()));
        let mut counts = inputs.map(|input| input.iter().filter(|it| site.uid(it).is_some()).count());
        counts.sort_unstable();
        assert_eq!((counts, site.state("Lease").len(), holder(&site)), ([0, 15], 1, Value::Null));
    }
}

#[test]
fn a_run_queues_behind_another_and_then_plans_afresh() {
    let site = Site::new();
    let first = waiting_run(&site, "first");
    site.with("diff", &[&config_map("second")]).says("is changing this tag right now");
    site.on_tag("status").ok().says("locked by");
    site.with("update --timeout 1s", &[&config_map("second")]).exits(1).says("is still held by");
    site.on_tag("delete --timeout 1s").exits(1).says("is still held by");
    let second = site.start("update", &[&config_map("second")]);
    site.sorts(&[], &[&deployment("first")], || {
        site.make_ready(&deployment("first"));
        [first, second].map(|run| Run::of_child(run).ok())
    });
}

#[test]
fn a_run_that_slips_in_between_the_plan_and_the_lock_is_noticed() {
    let site = Site::new();
    site.update(&[&config_map("a")]);
    let proxy = Proxy::once(&site, "PATCH", "/leases/", |site| {
        site.update(&[&config_map("slipped-in")]);
        Fault::None
    });
    proxy.site.update(&[&config_map("a"), &config_map("b")]);
    assert_eq!(["a", "b", "slipped-in"].map(|name| site.uid(&config_map(name)).is_some()), [true, true, false]);
}

#[test]
fn a_signal_stops_the_run_records_a_failure_and_frees_the_lock() {
    for signal in ["-INT", "-TERM"] {
        let site = Site::new();
        site.update(&[&config_map("old")]);
        let run = waiting_run(&site, "a");
        Run::of(Command::new("sh").args(["-c", &format!("kill {signal} {}", run.id())])).ok();
        site.sorts(&[&config_map("old")], &[], || {
            Run::of_child(run).exits(130).says("interrupted").says("/old  not deleted")
        });
        assert_eq!((site.history().as_str(), holder(&site)), ("1 Succeeded, 2 Failed", Value::Null));
    }
}

#[test]
fn a_killed_runs_lock_expires_and_its_revision_is_marked_abandoned() {
    let site = Site::new();
    let brief = Proxy::with_lease_of(3, &site, |_| Fault::None);
    let mut run = waiting_run(&brief.site, "a");
    run.kill().and_then(|()| run.wait()).unwrap();
    assert_eq!(site.history(), "1 InProgress");
    site.on_tag("rollback 1 --dry-run").exits(1).says("no finished revision 1");
    site.with("update --timeout 20s", &[&deployment("a")]).ok();
    assert_eq!(site.history(), "1 Abandoned, 2 Succeeded");
    site.assert_settled(&[&deployment("a")]);
}

#[test]
fn a_clock_that_is_ahead_does_not_take_a_live_lock() {
    let site = Site::new();
    let brief = Proxy::with_lease_of(6, &site, |_| Fault::None);
    let first = waiting_run(&brief.site, "first");
    let (ahead, before) = (Proxy::new(&site, |_| Fault::Skew(20)), holder(&site));
    // By this clock the lock has expired, which shows that the skew is in force.
    ahead.site.on_tag("status").ok().never_says("locked by");
    for timeout in ["1s", "8s"] {
        ahead.site.with(&format!("update --timeout {timeout}"), &[&config_map("a")]).exits(1).says("is still held by");
    }
    assert_eq!(holder(&site), before);
    site.make_ready(&deployment("first"));
    Run::of_child(first).ok();
}

#[test]
fn a_short_timeout_gets_past_a_dead_lock_and_not_past_one_that_is_meant_to_last() {
    let site = Site::new();
    site.update(&[&config_map("a")]);
    let lock = |seconds: u32, renewed: &str| {
        let spec = json!({"holderIdentity": "someone", "leaseDurationSeconds": seconds, "renewTime": renewed});
        site.edit(&site.state("Lease")[0], json!({"spec": spec}));
    };
    for renewed in ["2001-01-01T00:00:00.000000Z", "2201-01-01T00:00:00.000000Z"] {
        lock(3, renewed);
        site.with("update --timeout 1s", &[&config_map("a")]).ok().says("taking over from someone");
    }
    lock(3600, &format!("{:.6}", jiff::Timestamp::now()));
    site.with("update --timeout 1s", &[&config_map("a")]).exits(1).says("is still held by someone");
}

#[test]
fn a_run_that_loses_the_lock_stops_writing() {
    let site = Site::new();
    site.update(&[&config_map("old")]);
    let run = waiting_run(&site, "a");
    site.edit(&site.state("Lease")[0], json!({"spec": {"holderIdentity": "someone else"}}));
    site.sorts(&[&config_map("old")], &[], || Run::of_child(run).exits(1).says("lost the tag's lock"));
    assert_eq!(holder(&site), "someone else");
}

#[test]
fn a_run_that_cannot_have_its_lock_and_history_is_refused_unless_it_is_told_to_go_on() {
    let (site, a) = (Site::new(), config_map("a"));
    let rule = |group: &str, resources: Value| json!({"apiGroups": [group], "resources": resources, "verbs": ["*"]});
    let limited = site.restricted(json!([rule("", json!(["configmaps"]))]));
    let refused = limited.without_writes(|| limited.with("update -o json", &[&a])).exits(1).reports("no-lock");
    site.with("update --state-namespace missing -o json", &[&a]).exits(1).reports("no-lock");
    let other = Site::new();
    let without_leases = other.restricted(json!([rule("", json!(["configmaps", "secrets"]))]));
    without_leases.with("update -o json", &[&a]).exits(1).reports("no-lock");
    assert!(site.live(&a).is_null() && other.live(&a).is_null());
    limited.with("update --require-lock=false -o json", &[&a]).ok().reports("unrecorded");
    limited.with("update", &[&a]).ok();

    // The Role that the refusal prints is enough.
    let role = refused.stderr.lines().skip_while(|line| !line.contains("apiVersion:"));
    site.write("role.yaml", &role.take_while(|line| !line.contains("hint:")).collect::<Vec<_>>().join("\n"));
    site.kubectl("create -f role.yaml").ok();
    site.kubectl(&format!("create rolebinding state --role deploy-state --user {}", limited.account)).ok();
    eventually("the binding is in force", || limited.kubectl("auth can-i create leases").code == Some(0));
    limited.with("update", &[&a, &config_map("b")]).ok();
    assert!(limited.history().ends_with("Succeeded"));
}

#[test]
fn the_inputs_only_namespace_has_the_state_if_the_default_one_is_forbidden_or_missing() {
    let site = Site::new();
    let admin = site.bound_to("ClusterRole", "cluster-admin");
    let version = |number: &str| inside(&config_map_of("a", json!({"version": number})), &site.name);
    admin.with("update -n default --state-namespace default -o json", &[&version("1")]).exits(1).reports("no-lock");
    for number in ["1", "2"] {
        admin.with("update -n default", &[&version(number)]).ok();
    }
    assert_eq!(admin.history(), "1 Succeeded, 2 Succeeded");

    let (other, own) = (site.with_tag("other"), site.unique("own"));
    other.with("update -n missing", &[&namespace(&own), &inside(&config_map("a"), &own)]).ok();
    assert_eq!(
        (other.history().as_str(), &other.state("Lease")[0]["metadata"]["namespace"]),
        ("1 Succeeded", &json!(own))
    );
}

#[test]
fn an_install_that_creates_its_own_namespace_and_is_cancelled_is_an_install_again() {
    let site = Site::new();
    let own = site.unique("own");
    let (space, hook) = (namespace(&own), annotated(&config_map("seed"), "helm.sh/hook", "post-install"));
    let (line, input) = (format!("update -n {own}"), [&space, &deployment("a"), &hook]);
    let run = site.start(&format!("{line} --wait"), &input);
    site.await_object(&inside(&deployment("a"), &own));
    assert!(holder(&site).is_string());
    Run::of(Command::new("sh").args(["-c", &format!("kill -TERM {}", run.id())])).ok();
    Run::of_child(run).exits(130);
    site.with(&line, &input).ok();
    assert!(site.uid(&inside(&hook, &own)).is_some());
    assert_eq!(site.history(), "1 Failed, 2 Succeeded");
}

#[test]
fn the_state_stays_where_it_is_and_any_valid_tag_has_a_name() {
    let site = Site::new();
    let away = site.unique("away");
    site.create_namespace(&away);
    let [upper, lower] = ["My_Tag", "my-tag"].map(|suffix| site.with_tag(suffix));
    upper.with(&format!("update --state-namespace {away}"), &[&config_map("a")]).ok();
    lower.with(&format!("update --state-namespace {away}"), &[&config_map("b")]).ok();
    upper.update(&[&config_map("c")]);
    assert_eq!([upper.history(), lower.history()], ["1 Succeeded, 2 Succeeded", "1 Succeeded"]);
    for state in [upper.state("Lease"), upper.state("Secret")].concat() {
        assert!(
            state["metadata"]["namespace"] == away && !state["metadata"].to_string().contains("garbage-collect-tag"),
            "{state}"
        );
    }
}

#[test]
fn a_late_reply_to_a_renewal_does_not_leave_the_next_one_queued_behind_the_writes() {
    let site = Site::new();
    site.update(&[&config_map("first")]);
    let [renewals, recoveries] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let (renewed, recovered, direct) = (renewals.clone(), recoveries.clone(), site.clone());
    let proxy = Proxy::with_lease_of(6, &site, move |request| {
        let body = String::from_utf8_lossy(&request.body);
        let is_renewal = request.method == "PATCH" && body.contains("renewTime") && !body.contains("acquireTime");
        if is_renewal && renewed.fetch_add(1, Ordering::SeqCst) == 0 {
            // The renewal lands, and its reply takes longer than the run waits for one.
            direct.edit(&direct.state("Lease")[0], serde_json::from_str(&body).unwrap());
            eventually("the run renews again", || renewed.load(Ordering::SeqCst) > 1);
            return Fault::Drop;
        }
        recovered.fetch_add((request.method == "GET" && request.target.contains("/leases/")).into(), Ordering::SeqCst);
        if request.method == "POST" && request.target.contains("configmaps") && recovered.load(Ordering::SeqCst) == 0 {
            std::thread::sleep(Duration::from_secs(3));
        }
        Fault::None
    });
    let many: Vec<Value> = (0..400).map(|n| config_map(&format!("slow-{n}"))).collect();
    proxy.site.update(&many.iter().collect::<Vec<_>>()).says("400 created");
    assert!(recoveries.load(Ordering::SeqCst) > 0, "the second renewal met no conflict");
}
