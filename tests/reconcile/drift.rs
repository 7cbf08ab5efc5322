//! Edits in the cluster, while a reconciler watches.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::*;
use crate::lab::programs::path_with;
use crate::support::eventually;
use crate::support::proxy::{Fault, Proxy};

/// Waits for an Event of this reason whose message has `part`, and returns the message.
#[track_caller]
fn await_event(site: &Site, reason: &str, part: &str) -> String {
    let mut found = None;
    eventually(&format!("an Event {reason} says {part}"), || {
        let events =
            site.lab.api.get(&format!("/api/v1/namespaces/{}/events?fieldSelector=reason%3D{reason}", site.name));
        let mut messages = events["items"].as_array().unwrap().iter().map(|it| it["message"].as_str().unwrap());
        found = messages.find(|it| it.contains(part)).map(str::to_owned);
        found.is_some()
    });
    found.unwrap()
}

#[track_caller]
fn await_data(site: &Site, object: &Value) {
    eventually(&format!("{} is as released", site.path(object)), || site.live(object)["data"] == object["data"]);
}

#[test]
fn an_edit_is_undone_and_named_without_a_revision_unless_it_is_only_reported_or_a_fight() {
    let repo = Repo::new(Site::new());
    let (site, map, watched) = (&repo.site, config_map_of("map", json!({"a": "1", "b": "1"})), settings("watched", 1));
    let key = object("v1", "Secret", "key", json!({"data": {"password": base64("canary-value")}}));
    let app = with(&deployment("app"), json!({"spec": {"replicas": 0}}));
    let hook = annotated(&config_map("hook"), "helm.sh/hook", "pre-install,pre-upgrade");
    let hook = annotated(&hook, "helm.sh/hook-delete-policy", "hook-succeeded");
    let reporting = json!({"releases": {"b": {"options": {"drift": "report"}}}});
    repo.declare(&[("a", &[&map, &key, &app, &hook]), ("b", &[&watched])], reporting);
    repo.push();
    let reconciler = repo.start("");
    site.await_object(&app);
    site.make_ready(&app);
    repo.await_state("a", "Synced");
    repo.await_state("b", "Synced");

    let ((), requests) = site.requests(|| {
        site.kubectl("scale deployment app --replicas 9").ok();
        assert!(await_event(site, "DriftRepaired", "spec.replicas").contains("by kubectl"));
        site.edit(&key, json!({"data": {"password": base64("canary-other")}}));
        await_event(site, "DriftRepaired", "data.password");
        site.remove(&map);
        await_data(site, &map);
    });
    assert!(site.live(&app)["spec"]["replicas"] == 0 && site.live(&key)["data"] == key["data"]);
    assert!(!requests.iter().any(|it| it.verb == "delete" || it.uri.contains("/hook")), "{requests:#?}");
    assert_eq!(repo.plain("a").history(), "1 Succeeded");

    site.edit(&watched, json!({"data": {"version": "by hand"}}));
    repo.await_state("b", "Drifted drift-reported");
    await_event(site, "DriftDetected", "data.version");

    for round in 0..5 {
        site.edit(&map, json!({"data": {"a": round.to_string() + "x"}}));
        await_data(site, &map);
    }
    site.edit(&map, json!({"data": {"a": "theirs", "b": "theirs"}}));
    assert!(await_event(site, "DriftFight", "data.a").contains("`deploy.gitops/ignore-fields: /data/a`"));
    repo.await_state("a", "Drifted drift-fight");
    assert_eq!(site.live(&map)["data"], json!({"a": "theirs", "b": "1"}));
    site.make_ready(&app);
    repo.write("a", &[&annotated(&map, "deploy.gitops/ignore-fields", "/data/a"), &key, &app, &hook]);
    repo.push();
    repo.await_state("a", "Synced");
    assert_eq!(site.live(&map)["data"]["a"], "theirs");
    assert!(!reconciler.log().contains("canary"));

    // The pass of a new leader finds the reported edit too, and is no release.
    reconciler.stop();
    Run::of(&mut repo.command(site, "--once"));
    assert_eq!(
        (repo.status("b")["state"].take(), site.live(&watched)["data"]["version"].take()),
        (json!("Drifted"), json!("by hand"))
    );
}

#[test]
fn a_charts_password_that_data_uses_is_not_put_back_until_an_update_has_taken_the_new_one() {
    let repo = Repo::new(Site::new());
    let [used, unused] = ["db", "session"].map(|name| secret(name, json!({"password": "{{ randAlphaNum 20 }}"})));
    let (site, used) = (&repo.site, annotated(&used, "deploy.gitops/data", "true"));
    site.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}");
    site.write("chart/templates/all.yaml", &format!("{used:#}\n---\n{unused:#}"));
    repo.declare(&[], json!({"releases": {"a": {"chart": {"ref": "chart"}}}}));
    repo.push();
    let _reconciler = repo.spawn(repo.command(site, "").env("PATH", path_with(&["helm"])));
    repo.await_state("a", "Synced");
    let password = |secret| site.live(secret)["data"]["password"].take();
    let session = password(&unused);

    // A client may also leave no note of who has set the value.
    let rotation = json!({"stringData": {"password": "rotated"}, "metadata": {"managedFields": [{}]}});
    [&used, &unused].iter().for_each(|it| _ = site.edit(it, rotation.clone()));
    eventually("the password that nothing needs is back", || password(&unused) == session);
    repo.await_state("a", "Drifted drift-unrepaired");
    assert_eq!(password(&used), base64("rotated"));

    Run::of(site.command("update --env prod").env("PATH", path_with(&["helm"]))).ok();
    repo.await_state("a", "Synced");
    site.edit(&used, json!({"data": {"password": null}}));
    eventually("the new password is the one that comes back", || password(&used) == base64("rotated"));
}

#[test]
fn a_held_release_is_repaired_without_the_source_after_a_restart_and_an_outage() {
    let repo = Repo::new(Site::new());
    let (site, first, other) = (&repo.site, settings("map", 1), settings("other", 1));
    repo.declare(&[("a", &[&first, &other])], json!({}));
    repo.push();
    let reconciler = repo.start("");
    repo.await_state("a", "Synced");
    repo.write("a", &[&settings("map", 2), &other]);
    repo.push();
    repo.await_state("a", "Synced");
    repo.prod("rollback --release a").ok();
    repo.await_state("a", "Held");
    reconciler.stop();

    // Its revisions claim the environment, and the deployfile has never had it.
    let planted = settings("planted", 1);
    repo.declare(&[("planted", &[&planted])], json!({}));
    repo.prod("update").ok();
    site.edit(&planted, json!({"data": {"version": "by hand"}}));
    fs::remove_dir_all(repo.url()).unwrap();
    site.edit(&first, json!({"data": {"version": "by hand"}}));
    site.remove(&other);
    let (is_down, has_expired) = (Arc::new(AtomicBool::new(true)), Arc::new(AtomicBool::new(false)));
    let (down, expired) = (is_down.clone(), has_expired.clone());
    let proxy = Proxy::new(site, move |request| {
        let is_watch = request.target.contains("/configmaps?") && request.target.contains("watch=true");
        match is_watch && down.load(Ordering::Relaxed) {
            true if expired.swap(true, Ordering::Relaxed) => Fault::Drop,
            true => Fault::Answer(410),
            false => Fault::None,
        }
    });
    let _next = repo.spawn(&mut repo.command(&proxy.site, ""));
    await_data(site, &first);
    await_data(site, &other);
    eventually("a watch has expired", || has_expired.load(Ordering::Relaxed));
    site.remove(&first);
    is_down.store(false, Ordering::Relaxed);
    await_data(site, &first);
    proxy.expire_watches();
    site.edit(&other, json!({"data": {"version": "by hand"}}));
    await_data(site, &other);
    assert_eq!(repo.plain("a").history(), "1 Succeeded, 2 Succeeded, 3 Succeeded");
    assert_eq!(repo.report(site, "a")["state"], "Held");
    assert_eq!(site.live(&planted)["data"]["version"], "by hand");
}

#[test]
fn what_was_deleted_while_nothing_watched_comes_back_with_a_release_if_no_repair_may_create_it() {
    let (repo, role) = (Repo::new(Site::new()), object("rbac.authorization.k8s.io/v1", "Role", "role", json!({})));
    let (site, reported) = (&repo.site, secret("reported", json!({"key": "value"})));
    let reporting = json!({"releases": {"b": {"options": {"drift": "report", "historySecrets": false}}}});
    repo.declare(&[("a", &[&settings("a", 1), &role]), ("b", &[&reported])], reporting);
    repo.push();
    let once = || Run::of(&mut repo.command(site, "--once")).ok();
    once();
    site.remove(&role);
    site.remove(&reported);
    once();
    assert_eq!((site.uid(&role).is_some(), site.uid(&reported)), (true, None));
    assert_eq!(repo.plain("a").history(), "1 Succeeded, 2 Succeeded");
    assert_eq!([&repo.status("a")["state"], &repo.status("b")["code"]], ["Synced", "drift-reported"]);
}
