//! What an update does not apply.

use super::*;

#[test]
fn the_hooks_of_other_moments_and_what_is_marked_so_are_not_applied() {
    let site = Site::new();
    let marks = [
        (ARGO_CD, "Skip"),
        (ARGO_CD, "SyncFail"),
        (ARGO_CD, "PreDelete, PostDelete"),
        (HELM, "pre-delete,post-delete"),
        (HELM, "pre-rollback,post-rollback"),
        (HELM, "Test"),
        (HELM, "test-success"),
        (HELM, "pre-upgrde"),
        ("kots.io/exclude", "true"),
        ("kots.io/when", "false"),
        ("config.kubernetes.io/local-config", "true"),
    ];
    let left: Vec<Value> =
        marks.iter().zip(0..).map(|((key, value), n)| annotated(&config_map(&format!("c{n}")), key, value)).collect();
    let local =
        annotated(&object("example.test/v1", "Unserved", "a", json!({})), "config.kubernetes.io/local-config", "true");
    let applied =
        [("kots.io/when", "true"), ("config.kubernetes.io/local-config", "false"), (HELM, "crd-install"), (HELM, "")];
    let applied: Vec<Value> =
        applied.iter().zip(0..).map(|((key, value), n)| annotated(&config_map(&format!("a{n}")), key, value)).collect();
    let input: Vec<&Value> = left.iter().chain(&applied).chain([&local]).collect();
    site.update(&input).says("4 created").says("unknown value \"pre-upgrde\", so the object is not applied");
    assert!(left.iter().all(|object| site.live(object).is_null()));
    site.assert_settled(&input);
}

#[test]
fn an_object_is_not_collected_for_having_become_a_hook_or_a_never() {
    let site = Site::new();
    let (rest, map, test) = (config_map("rest"), config_map("map"), job("test", "example.test/app:1"));
    site.update(&[&rest, &map, &test]);
    let changed = [&rest, &annotated(&map, "kots.io/exclude", "true"), &hook("test", "test", "1")];
    site.sorts(&[&map, &test], &[], || site.update(&changed));
    site.sorts(&[], &[&map, &test], || site.update(&[&rest]));
}

#[test]
fn an_input_of_nothing_but_nevers_is_empty() {
    let site = Site::new();
    site.update(&[&config_map("a")]);
    site.with("update", &[&annotated(&config_map("b"), "kots.io/exclude", "true")]).exits(1).says("--allow-empty");
}
