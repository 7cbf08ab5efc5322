//! The order and the titles of a preview.

use super::*;

#[test]
fn several_releases_share_one_opening_and_one_count() {
    let app = |image| [workload("Deployment", "api", image, json!({}))];
    let (changed, same, failed) = (plan(&app("api:1"), &app("api:2")), plan(&app("a"), &app("a")), Plan::default());
    let (small, errors) =
        (plan(&[config_map("a", json!({"k": "1"}))], &[config_map("a", json!({"k": "2"}))]), [Problem::new("no way")]);
    let parts = [
        part("dns", &same, &[]),
        part("web\u{1b}\n```", &small, &[]),
        part("api", &changed, &[]),
        part("db", &failed, &errors),
        part("mail", &same, &[]),
    ];
    insta::assert_snapshot!(text_of_all(&parts, false), @r#"
    = api: 1 to update
    # Changes 1 image
        api: 1 -> 2  in Deployment api
    # Restarts the pods of 1 workload
        Deployment api

    = web\u{1b}\n```: 1 to update
    ~ ConfigMap a
        data
    -     k: "1"
    +     k: "2"

    = api: 1 to update
    ~ Deployment api
        spec.template.spec.containers[main]
    -     image: api:1
    +     image: api:2

    = db: no changes; the run would fail

    = no changes in 2 releases: dns, mail

    2 to update, 2 unchanged; the run would fail
    "#);
    insta::assert_snapshot!(comment(&parts), @r#"
    ### deploy: 2 to update, 2 unchanged; the run would fail

    ```diff
    = db: no changes; the run would fail
    - error: no way
    ```

    ```diff
    = api: 1 to update
    # Changes 1 image
        api: 1 -> 2  in Deployment api
    # Restarts the pods of 1 workload
        Deployment api
    ```

    ````diff
    = web\u{1b}\n```: 1 to update
    ~ ConfigMap a
    = api: 1 to update
    ~ Deployment api
    = db: no changes; the run would fail
    = no changes in 2 releases: dns, mail
    ````

    <details><summary>Fields</summary>

    ````diff
    = web\u{1b}\n```: 1 to update
    ~ ConfigMap a
        data
    -     k: "1"
    +     k: "2"
    = api: 1 to update
    ~ Deployment api
        spec.template.spec.containers[main]
    -     image: api:1
    +     image: api:2
    ````

    </details>
    "#);
}

#[test]
fn a_line_of_an_object_is_no_command_to_a_ci_runner() {
    let script = |last: &str| [config_map("a", json!({"text": format!("::error::x\n##[group]{last}\n")}))];
    let text = text(&script("1"), &script("2"));
    assert!(text.contains(r":\:error::x") && !text.contains("##["), "{text}");
}

#[test]
fn a_long_text_comes_after_shorter_changes() {
    let maps = |v: &str| [config_map("a", json!({"k": "line\n".repeat(1000) + v})), config_map("b", json!({"k": v}))];
    assert!(text(&maps("1"), &maps("2")).starts_with("~ ConfigMap b\n"));
}

#[test]
fn the_only_release_that_changes_is_named_once() {
    let app = |image| [workload("Deployment", "api", image, json!({}))];
    let (changed, same) = (plan(&app("api:1"), &app("api:2")), plan(&app("a"), &app("a")));
    let parts = [part("web", &changed, &[]), part("dns", &same, &[])];
    for output in [text_of_all(&parts[..1], false), text_of_all(&parts, false), comment(&parts)] {
        assert_eq!(output.matches("= web: 1 to update").count(), 1, "{output}");
    }
}
