//! What a wait and `status` tell of pods, events and logs.

use serde_json::{Value, json};

use super::{Watched, becomes_ready, printing, stays_unready};
use crate::support::objects::*;
use crate::support::{Run, Site, eventually};

const WAIT: &str = "update --wait --timeout 90s";

fn replicated(app: &Value, replicas: u32) -> Value {
    with(app, json!({"spec": {"replicas": replicas}}))
}

/// Applies `app`, and returns once its container has crashed.
fn crashing(site: &Site, objects: &[&Value]) {
    site.update(objects);
    let pods = || site.lab.api.get(&format!("/api/v1/namespaces/{}/pods", site.name)).to_string();
    eventually("a container has crashed", || pods().contains("CrashLoopBackOff"));
}

fn warn_about(site: &Site, subject: &Value, message: &str, time: &str) {
    let (metadata, name) = (&subject["metadata"], format!("event-{}", fastrand::u32(..)));
    let subject =
        json!({"kind": subject["kind"], "name": metadata["name"], "uid": metadata["uid"], "namespace": site.name});
    let event = json!({"type": "Warning", "reason": "Odd", "message": message, "involvedObject": subject, "lastTimestamp": time});
    site.create(&object("v1", "Event", &name, event));
}

#[test]
fn pods_that_are_killed_for_memory_are_told_of_once_and_while_the_wait_goes_on() {
    let site = Site::with_workloads();
    let greedy = with(&printing("oom", "loading the cache"), json!({"resources": {"limits": {"memory": "64Mi"}}}));
    let app = replicated(&deployment_of("a", greedy), 5);
    let mut run = Watched::start(&site, WAIT, &[&app]);
    run.hears("container main: OOMKilled: exit code 137 (memory limit 64Mi").hears("\n  | loading the cache\n");
    run.hears("waiting for readiness");
    let pods = || site.lab.api.get(&format!("/api/v1/namespaces/{}/pods", site.name)).to_string();
    eventually("they have crashed again and again", || pods().contains("\"restartCount\":3"));
    let run = run.interrupt();
    // A log that was not there at the first look comes later, under its fact.
    assert!(run.stderr.matches("OOMKilled").count() <= 2, "{}", run.stderr);
    assert_eq!(run.stderr.matches("loading the cache").count(), 1, "{}", run.stderr);

    let errors = || site.with("update --wait --timeout 1s -o json", &[&app]).exits(1).json()["errors"].to_string();
    let details = || site.on_tag("status -o json").ok().json()["objects"][0]["details"].to_string();
    // Each looks once, and goes without a log that is slow to come or whose container has just started again.
    for tell in [&errors as &dyn Fn() -> String, &details, &|| site.on_tag("status").stdout] {
        eventually("the log is told under the fact", || {
            let told = tell();
            told.contains("and 4 more: container main: OOMKilled") && told.contains("| loading the cache")
        });
    }
}

#[test]
fn each_obstacle_is_told_under_its_own_workload() {
    let site = Site::with_workloads();
    let init = with(&printing("crash", "no database"), json!({"name": "setup"}));
    let from_absent = json!({"envFrom": [{"configMapRef": {"name": "absent"}}]});
    let cases = [
        ("Deployment", "a", running(image("missing")), "Failed to pull image"),
        (
            "Deployment",
            "a-b",
            with(&running(json!({})), json!({"initContainers": [init]})),
            "init container setup: Error",
        ),
        (
            "StatefulSet",
            "c",
            with(&running(json!({})), json!({"nodeSelector": {"a": "b"}})),
            "Unschedulable: 0/1 nodes",
        ),
        ("DaemonSet", "d", mounting(&config_map("unmade")), "configmap \"unmade\" not found"),
        ("ReplicaSet", "e", running(from_absent), "CreateContainerConfigError: configmap \"absent\" not found"),
    ];
    // The first two select each other's pods.
    let shared = json!({"spec": {"selector": {"matchLabels": {"app": "a"}}, "template": {"metadata": {"labels": {"app": "a"}}}}});
    let apps = cases.each_ref().map(|(kind, name, spec, _)| {
        with(&workload(kind, name, spec.clone()), if *kind == "Deployment" { shared.clone() } else { json!({}) })
    });
    let mut run = Watched::start(&site, WAIT, &apps.each_ref());
    cases.iter().for_each(|(.., fact)| _ = run.hears(fact));
    run.hears("  | no database");
    let said = run.interrupt().stderr;
    for (kind, name, _, fact) in cases {
        let subject = format!("{kind} {}/{name}: ", site.name);
        assert!(said.lines().filter(|line| line.contains(fact)).all(|line| line.starts_with(&subject)), "{said}");
    }
}

#[test]
fn the_new_template_comes_first_and_the_events_of_earlier_releases_stay_out() {
    let site = Site::with_workloads();
    let (old, new) = (deployment_of("a", printing("crash", "old log")), deployment_of("a", printing("oom", "new log")));
    crashing(&site, &[&old]);
    warn_about(&site, &site.live(&old), "of last year", "2020-01-01T00:00:00Z");
    let mut run = Watched::start(&site, WAIT, &[&new]);
    run.hears("| new log");
    warn_about(&site, &site.live(&new), "of today", &format!("{:.0}", jiff::Timestamp::now()));
    run.hears("event on a: Odd: of today");
    run.interrupt().never_says("of last year").never_says("old log");
    let status = site.on_tag("status").never_says("of last year").stdout;
    let place = |text| status.find(text).unwrap_or_else(|| panic!("{text} in {status}"));
    assert!(place("OOMKilled") < place("old pod a-") && place("old pod a-") < place("exit code 1 "), "{status}");
}

#[test]
fn a_good_rollout_tells_nothing_and_a_run_without_a_wait_reads_nothing_for_it() {
    let site = Site::with_workloads();
    let app = |tag| replicated(&deployment_of("a", image(tag)), 3);
    becomes_ready(&site, &app("1"));
    let run = site.with(WAIT, &[&app("2")]).ok();
    assert!(run.stderr.lines().skip(1).all(|line| line.starts_with("waiting for")), "{}", run.stderr);
    for (line, tag) in [(WAIT, "2"), ("update", "crash")] {
        let (_, requests) = site.requests(|| site.with(line, &[&app(tag)]).ok());
        let is_for_a_story = |uri: &str| ["/pods", "/events", "/replicasets"].iter().any(|it| uri.contains(it));
        assert!(
            requests.iter().all(|it| it.uri.contains("garbage-collect-tag") || !is_for_a_story(&it.uri)),
            "{requests:#?}"
        );
    }
}

#[test]
fn secrets_are_masked_in_logs_and_events_and_a_log_is_inert_and_bounded() {
    let site = Site::with_workloads();
    let (long, wrapped) = (noise(1, 20_000), noise(2, 90));
    site.create(&secret("theirs", json!({"THEIRS": "not-in-the-input", "LONG": long, "WRAPPED": wrapped})));
    let ours = secret("ours", json!({"OURS": "hunter22"}));
    let (start, end) = wrapped.split_at(45);
    let flood: String = (0..300).map(|n| format!("flood {n}\n")).collect();
    let hostile = "::error::one\n\u{1b}[31m##[error]two\u{1b}[2J\r::three";
    // The last ten lines start with the second half of the wrapped value.
    let log = format!(
        "{flood}{start}\n{end}\n$(OURS) and $(THEIRS)\n$(LONG)\n{}\nhunt\ner22\n{hostile}\n7\n8",
        "x".repeat(50_000)
    );
    let sources = json!({"envFrom": [{"secretRef": {"name": "ours"}}, {"secretRef": {"name": "theirs"}}]});
    let app = deployment_of("a", with(&printing("crash", &log), sources));
    crashing(&site, &[&ours, &app]);
    let pod = site.lab.api.get(&format!("/api/v1/namespaces/{}/pods", site.name))["items"][0].clone();
    warn_about(&site, &pod, "probe said not-in-the-input\n::error::four", "2020-01-01T00:00:00Z");
    let wait = || site.with("update --wait --timeout 3s", &[&ours, &app]).exits(1);
    let leaks = ["hunt", "er22", "not-in-the", &long[..12], &start[..12], &end[..12], "flood", "##[", "\u{1b}", "\r"];
    // A run goes without a log that is slow to come, and must leak nothing either way.
    for tell in [&wait as &dyn Fn() -> Run, &|| site.on_tag("status"), &|| site.on_tag("status -o json")] {
        eventually("the log is told", || {
            let output = leaks.into_iter().fold(tell().says("probe said (hidden)"), Run::never_says).output();
            assert!(output.lines().all(|line| line.len() < 1000 && !line.trim_start().starts_with("::")), "{output}");
            output.contains("| (hidden) and (hidden)") && output.contains("| 8")
        });
    }
}

#[test]
fn logs_can_be_turned_off() {
    let site = Site::with_workloads();
    let app = deployment_of("a", printing("crash", "private words"));
    crashing(&site, &[&app]);
    site.update(&[&app, &config_map("b")]);
    let (runs, requests) = site.requests(|| {
        let updated = site.with("update --wait --timeout 1s --logs=false", &[&app]);
        [updated, site.on_tag("rollback 1 --wait --timeout 1s --logs=false"), site.on_tag("status --logs=false")]
    });
    runs.into_iter().for_each(|run| drop(run.says("exit code 1").never_says("private words")));
    assert!(requests.iter().all(|it| !it.uri.contains("/log?")), "{requests:#?}");
}

#[test]
fn an_account_that_may_read_less_is_told_less() {
    let rule = |group: &str, resource: &str| json!({"apiGroups": [group], "resources": [resource], "verbs": ["get", "list", "watch"]});
    for (resources, told, untold) in [
        (&[][..], "0 of 1 replicas", "exit code"),
        (&["pods"], "exit code 1", "words"),
        (&["pods", "pods/log"], "| words", "event"),
    ] {
        let site = Site::with_workloads();
        site.create(&secret("key", json!({"a": "hunter22"})));
        let app =
            deployment_of("a", with(&printing("crash", "words"), json!({"envFrom": [{"secretRef": {"name": "key"}}]})));
        crashing(&site, &[&app]);
        let rules = resources.iter().map(|it| rule("", it)).chain([rule("apps", "deployments")]);
        let limited = site.restricted(rules.collect());
        let (run, requests) =
            limited.requests(|| limited.run(&format!("update --wait --timeout 3s {}", site.input(&[&app]))));
        run.exits(1).says("is not ready after").says(told).never_says(untold).never_says("forbidden");
        assert_eq!(requests.iter().filter(|it| it.uri.contains("/events")).count(), 1, "{requests:#?}");
    }
}

#[test]
fn the_requests_of_a_wait_do_not_grow_with_the_number_of_workloads() {
    let site = Site::new();
    let apps: Vec<Value> = (0..200).map(|n| deployment(&format!("a{n}"))).collect();
    let apps: Vec<&Value> = apps.iter().collect();
    site.update(&apps);
    // Each second of the wait takes up to three lists, so the bound below holds for no longer a timeout than this.
    let (run, requests) = site.requests(|| site.with("update --wait --timeout 7s", &apps));
    run.exits(1).says("and 185 more");
    let reads = requests
        .iter()
        .filter(|it| it.uri.starts_with("/api") && it.uri.contains(&format!("/namespaces/{}/", site.name)));
    let reads: Vec<_> = reads.filter(|it| !it.uri.contains("garbage-collect-tag")).collect();
    assert!(reads.iter().any(|it| it.uri.contains("/pods?")) && reads.len() < 30, "{reads:#?}");
}

#[test]
fn a_job_that_has_deleted_its_crashing_pod_still_gives_its_last_lines() {
    let site = Site::with_workloads();
    let spec = with(&running(printing("crash", "no such table")), json!({"restartPolicy": "OnFailure"}));
    let job = with(&job("a", ""), json!({"spec": {"backoffLimit": 3, "template": {"spec": spec}}}));
    let errors = site.with("update --wait -o json", &[&job]).exits(1).json()["errors"].to_string();
    assert!(
        ["BackoffLimitExceeded", "exit code 1", "| no such table"].iter().all(|it| errors.contains(it)),
        "{errors}"
    );
}

#[test]
fn a_bare_pod_gives_its_log() {
    let (site, bare) = (Site::with_workloads(), pod("a", running(printing("crash", "last words"))));
    crashing(&site, &[&bare]);
    stays_unready(&site, &bare).says("| last words");
}
