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
        (HELM, "test-failure"),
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
    site.update(&input).says("4 created").never_says("warning");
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

#[test]
fn a_misspelt_moment_or_delete_policy_is_refused_with_a_suggestion() {
    let (site, app) = (Site::new(), config_map("app"));
    let migrate = annotated(&config_map("migrate"), HELM, "pre-install");
    for (key, value, meant) in [
        (HELM, "pre-upgade", "pre-upgrade"),
        (HELM, "pre-install, post-instal", "post-install"),
        (ARGO_CD, "pre-sync", "PreSync"),
        ("helm.sh/hook-delete-policy", "hook-failed,hook-succeded", "hook-succeeded"),
        ("argocd.argoproj.io/hook-delete-policy", "HookFailure", "HookFailed"),
    ] {
        let input = [&app, &annotated(&migrate, key, value)];
        let run = site.without_writes(|| site.with("update -o json", &input));
        run.exits(1).reports("unknown-hook-value").says(&format!("did you mean {meant}?"));
    }
    // A release that has got past the check can be gone back to.
    let misspelt = annotated(&annotated(&migrate, HELM, "pre-rollback"), "helm.sh/hook-delete-policy", "hook-success");
    site.with("update --validate=false -o json", &[&app, &misspelt]).ok().reports("unknown-hook-value");
    site.update(&[&config_map("other")]);
    site.on_tag("rollback").ok();
}
