//! When the hooks of an update run, and when they do not.

use super::*;
use crate::support::eventually;

#[test]
fn an_unchanged_input_makes_no_write_also_once_its_jobs_are_swept_and_drift_runs_no_migration() {
    let site = Site::with_workloads();
    let migrate = with(&hook("migrate", MIGRATION, "1"), json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    let (notify, check) =
        (deleted_when(&hook("notify", "post-install,post-upgrade", "1"), "hook-succeeded"), hook("check", "test", "1"));
    let input = [&settings(1), &migrate, &notify, &check];
    site.update(&input).says("1 created, 2 hooks run (revision 1)");
    eventually("the Jobs are gone", || site.live(&job("", ""))["items"] == json!([]));
    site.assert_settled(&input);
    site.on_tag("status").ok().says("1 of 1 ready, 0 drifted");

    site.edit(&settings(1), json!({"data": {"version": "edited"}}));
    site.update(&input).says("1 updated (revision 2)");
    site.edit(&settings(1), json!({"data": {"version": "edited"}}));
    site.with("update -t ConfigMap/settings", &input).ok();
    site.assert_settled(&input);
    // A new test is recorded, and is no reason to migrate.
    let input = [&settings(1), &migrate, &notify, &hook("check", "test", "2")];
    site.with("diff", &input).ok().says("/check").says("recorded without being run");
    site.update(&input).says("(revision 4)");
    site.assert_settled(&input);
    assert_eq!(started(&site), "migrate notify");

    // A partial run that changes something does not use up the hooks that it leaves out.
    let input = [&settings(2), &migrate, &notify];
    site.with("update -t ConfigMap/settings", &input).ok();
    site.update(&input).says("2 hooks run");
    site.assert_settled(&input);
}

#[test]
fn a_new_hook_image_or_secret_value_is_a_new_input() {
    let site = Site::with_workloads();
    let release = |image: &str, password: &str| {
        site.update(&[&hook("migrate", MIGRATION, image), &secret("key", json!({"password": password}))])
    };
    [("1", "first"), ("2", "first"), ("2", "second"), ("2", "second")]
        .iter()
        .for_each(|(image, password)| drop(release(image, password)));
    assert_eq!(started(&site), "migrate migrate migrate");
}

#[test]
fn a_failed_hook_stops_the_release_and_an_install_stays_one_until_it_succeeds() {
    let site = Site::with_workloads();
    let input = |tag: &str| {
        let setup = with(
            &hook("setup", "pre-install", tag),
            json!({"spec": {"template": {"spec": {"serviceAccountName": "app"}}}}),
        );
        [object("v1", "ServiceAccount", "app", json!({})), settings(1), setup, hook("upgrade", "pre-upgrade", "1")]
    };
    let run = site
        .with("update -o json", &input("crash").each_ref())
        .exits(1)
        .says("pre-install hook Job")
        .says("has failed");
    let changes = run.json()["changes"].take();
    let spell = |change: &Value| {
        format!("{} {} {} {}", change["action"], change["hook"], change["name"], change["status"]).replace('"', "")
    };
    let changes: Vec<String> = changes.as_array().unwrap().iter().map(spell).collect();
    assert_eq!(changes, ["create null app done", "hook pre-install setup failed", "create null settings skipped"]);
    site.with("update", &input("crash").each_ref()).exits(1);
    site.update(&input("1").each_ref());
    site.update(&input("2").each_ref());
    assert_eq!(started(&site), "setup setup setup upgrade");
    site.on_tag("history").says("Failed").says("pre-install hook Job");
}

#[test]
fn without_a_history_hooks_run_when_something_would_be_written() {
    let site = Site::with_workloads();
    let hooks = [hook("first", "pre-install", "1"), hook("later", "pre-upgrade", "1")];
    for version in [1, 1, 2, 3, 3] {
        site.run(&format!("update {}", site.input(&[&settings(version), &hooks[0], &hooks[1]]))).ok();
    }
    assert_eq!(started(&site), "first later later");
}

#[test]
fn skip_runs_none_and_plain_applies_them_as_kubecfg_does() {
    let site = Site::with_workloads();
    let (migrate, uninstall) = (hook("migrate", MIGRATION, "1"), hook("uninstall", "pre-delete", "1"));
    site.with("update --hooks skip", &[&settings(1), &migrate, &uninstall]).ok().never_says("hook run");
    let input = [&settings(2), &migrate, &uninstall];
    site.with("update --hooks plain --wait", &input).ok().says("1 created, 1 updated");
    // Going on to real hooks writes nothing either.
    site.assert_settled(&input);
    site.on_tag("delete --hooks skip").ok();
    assert_eq!(started(&site), "migrate");
}

#[test]
fn a_preview_shows_each_hook_with_what_has_changed_and_runs_none() {
    let site = Site::with_workloads();
    let input = |version: u32| {
        let alert = annotated(&job("alert", "example.test/app:1"), ARGO_CD, "SyncFail");
        [
            settings(version),
            hook("migrate", MIGRATION, &version.to_string()),
            hook("notify", "post-upgrade", "1"),
            alert,
        ]
    };
    site.update(&input(1).each_ref());
    let diff = site.without_writes(|| site.with("diff", &input(2).each_ref())).exits(10);
    insta::assert_snapshot!(diff.stdout.replace(&site.name, "SITE"), @r#"
    # Changes 1 image
        example.test/app: 1 -> 2  in Job SITE/migrate
    # Runs 2 hooks
        Job SITE/migrate (pre-upgrade), Job SITE/notify (post-upgrade)
    # If the release fails, runs 1 hook
        Job SITE/alert (SyncFail)

    » Job SITE/migrate  (pre-upgrade hook)
        spec.template.spec.containers[main]
    -     image: example.test/app:1
    +     image: example.test/app:2
    » Job SITE/notify  (post-upgrade hook)
    » Job SITE/alert  (SyncFail hook, if the release fails)
    ~ ConfigMap SITE/settings
        data
    -     version: "1"
    +     version: "2"

    1 to update, 2 hooks to run
    "#);
    let in_order = site.with("diff -o summary", &input(2).each_ref()).stdout.replace(&site.name, "SITE");
    assert!(in_order.contains("(pre-upgrade hook)\n~ ConfigMap SITE/settings\n» Job SITE/notify"), "{in_order}");
    assert_eq!(site.with("diff -o json", &input(2).each_ref()).json()["summary"]["hook"], 2);
    let invalid = with(&input(2)[1], json!({"spec": {"backoffLimit": -1}}));
    site.with("diff", &[&settings(2), &invalid]).exits(1).says("the server rejects this hook");

    site.with("diff --save-plan plan", &input(2).each_ref()).exits(10);
    insta::assert_snapshot!(site.run("update --plan plan").ok().stdout.replace(&site.name, "SITE"), @r"
    » Job SITE/migrate  run
    ~ ConfigMap SITE/settings  updated
    » Job SITE/notify  run

    1 updated, 2 hooks run (revision 2)
    ");
    site.without_writes(|| site.run("update --plan plan")).exits(1).says("the plan runs hooks");
    site.assert_settled(&input(2).each_ref());
}

#[test]
fn hooks_that_a_filter_left_out_are_owed_to_the_next_full_update() {
    let site = Site::with_workloads();
    let input = |password: &str| {
        let key = secret("key", json!({"a": password}));
        [key, hook("setup", "pre-install", "1"), hook("migrate", "pre-upgrade", "1"), hook("check", "test", "1")]
    };
    for password in ["first", "second"] {
        site.with("update -t Secret/key -t Job/check", &input(password).each_ref()).ok().never_says("hook run");
        site.without_writes(|| site.with("update -t Secret/key -t Job/check", &input(password).each_ref())).ok();
        site.update(&input(password).each_ref()).says("1 hook run");
        site.assert_settled(&input(password).each_ref());
    }
    assert_eq!(started(&site), "setup migrate");
}

#[test]
fn a_tag_that_is_always_deployed_with_a_filter_is_installed_once() {
    let site = Site::with_workloads();
    let update = |version| {
        let [seed, migrate, other] = [("seed", "pre-install"), ("migrate", "pre-upgrade"), ("other", "pre-install")]
            .map(|(name, moment)| hook(name, moment, "1"));
        let selection = "update -t ConfigMap/settings -t Job/seed -t Job/migrate";
        site.with(selection, &[&settings(version), &seed, &migrate, &other]).ok()
    };
    update(1).says("leaves out these install hooks").says("/other");
    update(2).never_says("leaves out these install hooks");
    assert_eq!(started(&site), "seed migrate");
}
