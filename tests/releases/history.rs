//! Revisions, retention and `status`.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::{Site, eventually};

fn release(number: u32) -> Value {
    config_map_of("a", json!({"release": number.to_string()}))
}

fn invalid() -> Value {
    service("invalid", json!({"ports": [{"port": 0}]}))
}

#[test]
fn only_a_run_with_something_to_write_is_a_revision() {
    let site = Site::new();
    site.update(&[&release(1)]);
    site.assert_settled(&[&release(1)]);
    site.with("update", &[&release(1), &invalid()]).exits(1);
    site.update(&[&release(1)]);
    site.assert_settled(&[&release(1)]);
    assert_eq!(site.history(), "1 Succeeded, 2 Failed, 3 Succeeded");
    let history = site.on_tag("history -o json").json();
    let first = &history["revisions"][0];
    assert_eq!(
        json!([history["version"], first["who"], first["objects"], first["partial"]]),
        json!([1, "tester", 1, false])
    );
    assert!(first["started"].as_str().unwrap() <= first["finished"].as_str().unwrap());
    site.on_tag("history").ok().says("REVISION  STATUS").says("2         Failed");
}

#[test]
fn retention_keeps_successes_and_failures_apart() {
    let site = Site::new();
    (1..=7).for_each(|number| drop(site.update(&[&release(number)])));
    assert_eq!(site.history(), "3 Succeeded, 4 Succeeded, 5 Succeeded, 6 Succeeded, 7 Succeeded");
    (8..=9).for_each(|number| {
        drop(
            site.with("update --preflight=false --keep-succeeded -1 --keep-failed 1", &[&release(number), &invalid()])
                .exits(1),
        )
    });
    assert!(site.history().ends_with("6 Succeeded, 7 Succeeded, 9 Failed"));
    site.with("update --skip-gc --keep-succeeded 1 --keep-failed 0", &[&release(10)]).ok();
    assert_eq!(site.history(), "7 Succeeded, 10 Succeeded");
}

#[test]
fn a_tag_from_kubecfg_gets_a_baseline_to_go_back_to() {
    let site = Site::new();
    let large = config_map_of("large", json!({"text": noise(1, 400_000)}));
    [release(1), config_map("dropped")].iter().for_each(|it| drop(site.create(&as_kubecfg_left_it(it, &site.tag))));
    site.run(&format!("update {}", site.input(&[&tagged(&large, &site.tag)]))).ok();
    site.update(&[&release(2)]);
    site.on_tag("history").says("baseline");
    site.on_tag("rollback").ok();
    site.assert_settled(&[&release(1), &config_map("dropped"), &large]);
}

#[test]
fn a_revision_of_several_mebibytes_is_stored_and_rolled_back_to() {
    let site = Site::new();
    let large: Vec<_> =
        (0..3).map(|n| config_map_of(&format!("large-{n}"), json!({"text": noise(n, 600_000)}))).collect();
    site.update(&large.iter().collect::<Vec<_>>());
    assert_eq!(site.state("Secret").len(), 2);
    site.update(&[&release(2)]);
    site.on_tag("rollback --keep-succeeded 2").ok();
    assert!(large.iter().all(|it| site.live(it)["data"] == it["data"]));
    assert_eq!((site.history().as_str(), site.state("Secret").len()), ("2 Succeeded, 3 Succeeded", 3));
}

#[test]
fn a_damaged_revision_stops_nothing_else() {
    let site = Site::new();
    (1..=4).for_each(|number| drop(site.update(&[&release(number), &secret(&format!("s{number}"), json!({}))])));
    let stored = site.state("Secret");
    site.edit(&stored[1], json!({"metadata": {"annotations": {"deploy.gitops/summary": "{\"format\": 99}"}}}));
    site.edit(&stored[3], json!({"data": {"content": base64("damaged")}}));
    site.update(&[&release(5)]);
    site.on_tag("status").ok();
    site.without_writes(|| site.on_tag("rollback 2")).exits(1).says("later version");
    site.without_writes(|| site.on_tag("rollback 4")).exits(1).says("its content is damaged");
    site.on_tag("rollback 3 --keep-succeeded 1").ok();
    assert_eq!(
        (site.history().as_str(), &site.live(&release(3))["data"]),
        ("2 Unreadable, 6 Succeeded", &release(3)["data"])
    );
}

#[test]
fn status_shows_what_the_tag_owns_its_readiness_and_its_drift() {
    let site = Site::new();
    let [edited, extended, deleted] = ["edited", "extended", "deleted"].map(config_map);
    site.update(&[
        &edited,
        &extended,
        &deleted,
        &deployment("app"),
        &service("web", json!({})),
        &secret("key", json!({"a": "b"})),
    ]);
    eventually("the Service has Endpoints", || !site.live(&object("v1", "Endpoints", "web", json!({}))).is_null());
    site.edit(&edited, json!({"data": {"key": "edited"}}));
    site.edit(&extended, json!({"data": {"theirs": "1"}}));
    site.remove(&deleted);
    let status = site.without_writes(|| site.on_tag("status -o json")).ok().json();
    let spell =
        |it: &Value| format!("{} {} {}", it["name"].as_str().unwrap(), it["status"].as_str().unwrap(), it["drifted"]);
    assert_eq!(
        status["objects"].as_array().unwrap().iter().map(spell).collect::<Vec<_>>(),
        [
            "deleted Missing true",
            "edited Ready true",
            "extended Ready false",
            "app InProgress false",
            "key Ready false",
            "web Ready false"
        ]
    );
    site.on_tag("status").ok().says("4 of 6 ready, 2 drifted; revision 1 is Succeeded");
}

#[test]
fn the_baseline_also_holds_what_the_first_run_adopts() {
    let site = Site::new();
    site.create(&as_kubecfg_left_it(&release(1), &site.tag));
    let hand_made = site.create(&config_map_of("hand-made", json!({"before": "1"})));
    site.update(&[&release(2), &config_map("hand-made"), &config_map("new")]);
    site.sorts(&[&hand_made], &[&config_map("new")], || site.on_tag("rollback").ok());
    assert_eq!(site.live(&hand_made)["data"], hand_made["data"]);
}

/// The names of the objects that `status` finds to differ from the release.
#[track_caller]
fn differing(site: &Site) -> String {
    let status = site.on_tag("status -o json").ok().json();
    let objects = status["objects"].as_array().unwrap().iter().filter(|it| it["differsFromRelease"].as_bool().unwrap());
    let names: Vec<_> = objects.map(|it| it["name"].as_str().unwrap()).collect();
    assert_eq!(status["summary"]["differsFromRelease"], names.len());
    names.join(" ")
}

#[test]
fn status_shows_what_a_run_without_the_tag_has_changed() {
    let site = Site::new();
    let large = |key: &str| config_map_of("large", json!({key: noise(1, 400_000)}));
    let key = |key: &str| secret("key", json!({key: "hunter22"}));
    let first = [&release(1), &large("one"), &key("one"), &config_map("same")];
    site.update(&first);
    site.edit(&config_map("same"), json!({"data": {"key": "only drift"}}));
    assert_eq!(differing(&site), "");
    site.run(&format!("update {}", site.input(&[&release(2), &large("two"), &key("two"), &config_map("same")]))).ok();
    assert_eq!(differing(&site), "a large key");
    site.on_tag("status").says("differs from revision 1").says("0 drifted, 3 changed outside a release;");
    site.with("update --skip-gc", &[&key("three")]).ok();
    assert_eq!(differing(&site), "a large");
    site.update(&first);
    assert_eq!(differing(&site), "");
}

#[test]
fn what_a_release_left_alone_on_purpose_does_not_differ_from_it() {
    let site = Site::new();
    let shared = config_map("shared");
    site.with_tag("other").update(&[&shared]);
    site.create(&as_kubecfg_left_it(&release(0), &site.tag));
    let version = |number: u32| {
        let numbered = |name| config_map_of(name, json!({"release": number.to_string()}));
        [
            release(number),
            annotated(&numbered("once"), "deploy.gitops/create-only", "true"),
            annotated(&numbered("ignored"), "deploy.gitops/ignore-fields", "/data/release"),
            config_map_of("large", json!({format!("key-{number}"): noise(1, 400_000)})),
            secret("key", json!({format!("key-{number}"): "hunter22"})),
            labelled(&job("migrate", "example.test/job:1"), "release", &number.to_string()),
            shared.clone(),
        ]
    };
    let late = annotated(&release(9), "kots.io/creation-phase", "1");
    let steps: [(&str, &dyn Fn()); 8] = [
        ("a partial one after a baseline", &|| drop(site.with("update --skip-gc", &[&config_map("b")]).ok())),
        ("the first", &|| drop(site.update(&version(1).each_ref()))),
        ("the second", &|| drop(site.update(&version(2).each_ref()))),
        ("a rollback", &|| drop(site.on_tag("rollback").ok())),
        ("a failure before the object", &|| drop(site.with("update", &[&late, &invalid()]).exits(1))),
        ("a failure after it", &|| drop(site.with("update", &[&release(3), &invalid()]).exits(1))),
        ("a partial one", &|| drop(site.with("update --skip-gc", &[&release(4)]).ok())),
        ("its pruning", &|| drop(site.with("update --skip-gc --keep-succeeded 1", &[&config_map("c")]).ok())),
    ];
    for (step, run) in steps {
        run();
        assert_eq!(differing(&site), "", "{step}");
    }
}
