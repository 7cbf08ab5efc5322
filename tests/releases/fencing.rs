//! A run that is paused past its lock's expiry, and whose requests reach the server after another has taken over.

use std::sync::Arc;

use serde_json::{Value, json};

use super::process::Process;
use crate::support::objects::*;
use crate::support::proxy::{Fault, Hold, Proxy};
use crate::support::{Run, Site, eventually};

const FENCED_BY: &str = "deploy.gitops/fenced-by";

/// A run whose writes wait in a proxy.
struct Stalled {
    process: Process,
    proxy: Arc<Proxy>,
    hold: Hold,
}

impl Stalled {
    /// Runs `line` up to its first write of this method whose target or body holds `part`.
    fn at(site: &Site, line: &str, method: &'static str, part: &'static str) -> Self {
        let hold = Hold::default();
        let held = hold.clone();
        let proxy = Arc::new(Proxy::with_lease_of(3, site, move |request| {
            let has_part = request.target.contains(part) || String::from_utf8_lossy(&request.body).contains(part);
            held.pass(request, request.method == method && has_part);
            Fault::None
        }));
        let mut process = Process::start(&proxy.site, line);
        eventually("the run sends that write", || hold.has_begun() || process.has_ended());
        assert!(hold.has_begun(), "{}", process.finish().output());
        Self { process, proxy, hold }
    }

    fn updating(site: &Site, objects: &[&Value], method: &'static str, part: &'static str) -> Self {
        Self::at(site, &site.tagged_line("update", objects), method, part)
    }

    fn resume(self) -> Run {
        self.hold.end();
        self.proxy.await_writes();
        self.process.finish()
    }
}

/// Each case waits for a lock to expire, so they are played side by side.
fn side_by_side<T: Send>(cases: impl IntoIterator<Item = T>, play: impl Fn(T) + Sync) {
    std::thread::scope(|scope| cases.into_iter().for_each(|case| drop(scope.spawn(|| play(case)))));
}

fn is_fenced(site: &Site, object: &Value) -> bool {
    site.live(object)["metadata"]["annotations"][FENCED_BY].is_string()
}

fn lease(site: &Site) -> Value {
    site.state("Lease").remove(0)
}

/// As if a run had died with the lock, without the long wait.
fn abandon_lock(site: &Site) {
    site.edit(&lease(site), json!({"spec": {"holderIdentity": "someone", "leaseDurationSeconds": 1}}));
}

#[test]
fn a_stopped_process_deletes_nothing_once_it_continues() {
    let (site, anchor) = (Site::new(), config_map("anchor"));
    let many: Vec<Value> = (0..200).map(|n| config_map(&format!("many-{n}"))).chain([anchor.clone()]).collect();
    let many: Vec<&Value> = many.iter().collect();
    site.update(&many);
    // The proxy makes sure that the signal finds the run collecting, with requests on their way.
    let mut stopped =
        Stalled::at(&site, &site.tagged_line("update --allow-data-loss", &[&anchor]), "DELETE", "/configmaps/");
    stopped.process.signal("STOP");
    site.sorts(&many, &[], || {
        site.update(&many).says("taking over from");
        stopped.process.signal("CONT");
        stopped.resume().exits(1).says("lost the tag's lock");
    });
    assert_eq!(site.history(), "1 Succeeded, 2 Abandoned, 3 Succeeded");
}

#[test]
fn late_deletions_miss_what_the_successor_wants_or_spares() {
    side_by_side(["wants", "spares", "cannot read the revision", "finds the Lease removed"], |case| {
        let (site, anchor, data, settings) = (Site::new(), config_map("anchor"), claim("data"), config_map("settings"));
        site.update(&[&anchor, &data, &settings]);
        let stalled = Stalled::updating(&site, &[&anchor], "DELETE", "/");
        match case {
            "cannot read the revision" => {
                drop(site.edit(&site.state("Secret")[1], json!({"data": {"content": base64("damaged")}})))
            }
            "finds the Lease removed" => site.remove(&lease(&site)),
            _ => {}
        }
        site.sorts(&[&anchor, &data, &settings], &[], || {
            match case {
                "spares" => site.with("update --skip-gc", &[&anchor]).ok(),
                _ => site.update(&[&anchor, &data, &settings]),
            };
            if case == "finds the Lease removed" {
                // That run has had no time to doubt its lock, so it would read again and retry.
                let mut stalled = stalled;
                stalled.process.signal("KILL");
                return drop(stalled.resume());
            }
            stalled.resume().exits(1).says("lost the tag's lock");
        });
        assert_eq!(is_fenced(&site, &anchor), case == "cannot read the revision", "{case}");
        assert_eq!(site.history(), "1 Succeeded, 2 Abandoned, 3 Succeeded", "{case}");
    });
}

#[test]
fn late_patches_miss_and_the_annotation_changes_nothing_else() {
    let site = Site::new();
    let release = |version: &str| {
        [config_map_of("a", json!({"version": version})), secret("a", json!({"version": version})), deployment("a")]
    };
    let (old, new) = (release("1"), release("2"));
    site.update(&old.each_ref());
    let content = || old.each_ref().map(|it| site.live(it)).map(|it| (it["data"].clone(), it["spec"].clone()));
    let before = content();
    let stalled = Stalled::updating(&site, &new.each_ref()[..2], "PATCH", r#""version":"#);
    site.update(&old.each_ref());
    stalled.resume().exits(1).says("lost the tag's lock");
    assert_eq!(content(), before);
    assert!(old.iter().all(|object| is_fenced(&site, object)));
    site.assert_settled(&old.each_ref());
    site.on_tag("status").ok().says("0 drifted");
    site.with("diff", &new.each_ref()).exits(10).never_says(FENCED_BY);
}

#[test]
fn a_late_delete_misses_the_claims_of_a_stateful_set_that_is_gone() {
    let (site, data, theirs) = (Site::new(), claim("data-db-0"), claim("theirs"));
    let templates = json!({"spec": {"volumeClaimTemplates": [claim("data")]}});
    let set = with(&workload("StatefulSet", "db", running(json!({}))), templates);
    site.update(&[&set]);
    let before = [&data, &theirs].map(|claim| site.create(claim));
    let line = format!("delete --delete-pvcs --gc-tag {}", site.tag);
    let stalled = Stalled::at(&site, &line, "DELETE", "/persistentvolumeclaims/");
    eventually("the StatefulSet is gone", || site.uid(&set).is_none());
    site.sorts(&[&data], &[], || {
        site.update(&[&set]);
        stalled.resume().exits(1).says("lost the tag's lock");
    });
    assert_eq!(site.live(&theirs), before[1]);
    assert_eq!(lease(&site)["metadata"]["annotations"], Value::Null);
}

#[test]
fn a_successor_that_does_not_finish_fencing_leaves_it_to_the_next() {
    side_by_side(["INT", "KILL", "is refused"], |fate| {
        let (site, anchor, data) = (Site::new(), config_map("anchor"), claim("data"));
        site.update(&[&anchor, &data]);
        let stalled = Stalled::updating(&site, &[&anchor], "DELETE", "/");
        let has_tried = Arc::new(std::sync::OnceLock::new());
        let tried = has_tried.clone();
        let proxy = Proxy::with_lease_of(3, &site, move |request| {
            if !String::from_utf8_lossy(&request.body).contains(FENCED_BY) {
                return Fault::None;
            }
            let _ = tried.set(());
            Fault::Answer(if fate == "is refused" { 401 } else { 503 })
        });
        let mut second = Process::start(&proxy.site, &site.tagged_line("update", &[&anchor, &data]));
        eventually("the successor has begun to fence", || has_tried.get().is_some());
        if fate != "is refused" {
            second.signal(fate);
        }
        assert_ne!(second.finish().code, Some(0));
        assert_eq!(lease(&site)["spec"]["holderIdentity"].is_string(), fate == "KILL");
        assert!(!is_fenced(&site, &data));
        // So that only the Lease can tell the next run.
        site.remove(&site.state("Secret")[1]);
        site.sorts(&[&data], &[], || {
            site.update(&[&anchor, &data]).says("taking over from");
            stalled.resume().exits(1);
        });
        site.assert_settled(&[&anchor, &data]);
    });
}

#[test]
fn an_account_that_may_not_patch_is_warned_and_one_that_may_update_fences() {
    for (verbs, can_fence) in [(json!(["get", "list"]), false), (json!(["get", "list", "update"]), true)] {
        let site = Site::new();
        site.update(&[&config_map("a")]);
        let limited = site.restricted(json!([
            {"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs},
            {"apiGroups": ["", "coordination.k8s.io"], "resources": ["secrets", "leases"], "verbs": ["*"]},
        ]));
        abandon_lock(&site);
        let run = limited.update(&[&config_map("a")]);
        assert_eq!(run.stderr.contains("cannot annotate ConfigMap"), !can_fence, "{}", run.output());
        assert_eq!(is_fenced(&site, &config_map("a")), can_fence);
        limited.assert_settled(&[&config_map("a")]);
    }
}

#[test]
fn a_saved_plan_outlasts_its_own_fencing_and_anothers() {
    for is_its_own in [true, false] {
        let site = Site::new();
        let kept = secret("kept", json!({"key": "1"}));
        let old = [config_map("changed"), config_map("dropped"), kept.clone()];
        site.update(&old.each_ref());
        let changed = config_map_of("changed", json!({"key": "new"}));
        let kept = if is_its_own { secret("kept", json!({"key": "2"})) } else { kept };
        site.with("diff --save-plan plan --plan-secrets", &[&changed, &kept]).exits(10);
        abandon_lock(&site);
        if !is_its_own {
            site.update(&old.each_ref());
        }
        site.sorts(&[&changed, &kept], &[&old[1]], || site.run("update --plan plan").ok());
        assert!(is_fenced(&site, &changed) && is_fenced(&site, &kept));
        site.assert_settled(&[&changed, &kept]);
    }
}

#[test]
fn a_woken_run_leaves_the_history_and_the_lease_to_its_successor() {
    let cases = [
        ("update", "PATCH", "Succeeded", "1 Succeeded, 2 Abandoned, 3 InProgress"),
        ("update", "POST", "/secrets", "1 Succeeded, 2 InProgress"),
        ("update", "PATCH", r#""holderIdentity":null"#, "1 Succeeded, 2 Succeeded, 3 InProgress"),
        ("delete", "DELETE", "/secrets/", "1 Succeeded, 2 InProgress"),
        ("delete", "DELETE", "/leases/", "1 InProgress"),
    ];
    side_by_side(cases, |(command, method, part, history)| {
        let site = Site::new();
        site.update(&[&config_map("a")]);
        let stalled = match command {
            "update" => Stalled::updating(&site, &[&config_map("a"), &config_map("b")], method, part),
            _ => Stalled::at(&site, &format!("delete --gc-tag {}", site.tag), method, part),
        };
        let successor =
            Process::start(&site, &site.tagged_line("update --wait", &[&config_map("a"), &deployment("c")]));
        site.await_object(&deployment("c"));
        let holder = lease(&site)["spec"]["holderIdentity"].take();
        stalled.resume();
        assert_eq!((site.history().as_str(), &lease(&site)["spec"]["holderIdentity"]), (history, &holder), "{part}");
        site.make_ready(&deployment("c"));
        successor.finish().ok().never_says("warning");
        assert_eq!(site.history(), history.replace("InProgress", "Succeeded"), "{part}");
    });
}

#[test]
fn a_revision_that_is_created_late_neither_stops_the_successor_nor_stays_open() {
    side_by_side([true, false], |successor_records| {
        let site = Site::new();
        site.update(&[&config_map("a")]);
        let mut stalled = Stalled::updating(&site, &[&config_map("a"), &config_map("b")], "POST", "/secrets");
        if successor_records {
            stalled.process.signal("KILL");
            let (hold, theirs) = (stalled.hold.clone(), stalled.proxy.clone());
            let proxy = Proxy::once(&site, "POST", "/secrets", move |_| {
                hold.end();
                theirs.await_writes();
                Fault::None
            });
            proxy.site.update(&[&config_map("a"), &config_map("c")]);
            assert_eq!(site.history(), "1 Succeeded, 2 Abandoned, 3 Succeeded");
        } else {
            site.update(&[&config_map("a")]);
            stalled.resume().exits(1).says("lost the tag's lock");
            assert_eq!(site.history(), "1 Succeeded, 2 Failed");
        }
        assert_eq!(site.uid(&config_map("b")), None);
    });
}
