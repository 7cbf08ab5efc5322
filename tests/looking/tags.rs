//! `list`, `status --check`, and tags that do not exist.

use serde_json::json;

use crate::support::Site;
use crate::support::objects::*;

#[test]
fn list_has_each_tag_that_the_account_can_see() {
    let site = Site::new();
    site.update(&[&config_map("a")]);
    let text = site.without_writes(|| site.run("list")).ok().stdout;
    let row = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()).find(|row| row[0] == site.tag);
    assert_eq!(row.unwrap()[1..4], [site.name.as_str(), "1", "Succeeded"]);
    let rules =
        json!([{"apiGroups": ["", "coordination.k8s.io"], "resources": ["secrets", "leases"], "verbs": ["list"]}]);
    let list = site.restricted(rules).run("list -o json").ok().says("only Namespace").json();
    assert_eq!(json!([list["complete"], list["tags"][0]["tag"], list["tags"][1]]), json!([false, site.tag, null]));
}

#[test]
fn only_check_makes_status_fail() {
    let (site, api, settings) = (Site::new(), deployment("api"), config_map_of("settings", json!({"a": "1"})));
    site.update(&[&api, &settings]);
    site.on_tag("status --check").exits(1).says("not ready: Deployment");
    site.make_ready(&api);
    site.on_tag("status --check").ok();
    site.edit(&settings, json!({"data": {"a": "2"}}));
    site.on_tag("status --check").exits(1).says("drifted: ConfigMap");
    site.on_tag("status").ok();
}

#[test]
fn a_mistyped_tag_gets_a_suggestion_and_the_same_exit_code() {
    let site = Site::new();
    site.with_tag("storefront").update(&[&config_map("a")]);
    for (line, code) in [
        ("history", 0),
        ("status", 0),
        ("delete", 0),
        ("status --check", 1),
        ("rollback", 1),
        ("rollback --dry-run", 1),
        ("test", 1),
        ("show --revision 1", 1),
        ("disown -t ConfigMap/a", 1),
    ] {
        site.with_tag("storfront")
            .on_tag(line)
            .exits(code)
            .says(&format!("did you mean {}?", site.unique("storefront")));
    }
}
