//! Accounts that see different parts of a cluster, and share a tag.

use serde_json::{Value, json};

use crate::support::Site;
use crate::support::objects::*;

fn version(site: &Site, number: &str) -> Value {
    inside(&config_map_of("a", json!({"version": number})), &site.name)
}

#[test]
fn a_tag_does_not_get_a_second_history_unasked_and_is_refused_once_it_has_one() {
    let site = Site::new();
    let (limited, home) = (site.bound_to("ClusterRole", "cluster-admin"), site.unique("home"));
    site.create_namespace(&home);
    for number in ["1", "2"] {
        site.with(&format!("update -n {home}"), &[&version(&site, number)]).ok();
    }
    let update = |flags: &str| limited.with(&format!("update -n {home} -o json {flags}"), &[&version(&site, "3")]);
    limited.without_writes(|| update("")).exits(1).reports("no-lock").reports("history-out-of-sight");

    update(&format!("--state-namespace {}", site.name)).ok();
    for line in ["rollback -o json", "delete -o json"] {
        site.without_writes(|| site.on_tag(line)).exits(1).reports("split-history").says(&home);
    }
    let selector = format!("deploy.gitops/release-of={},!deploy.gitops/values-of-revision", site.tag);
    site.kubectl(&format!("delete lease,secret -n {home} -l {selector}")).ok();
    site.on_tag("delete").ok();
}

#[test]
fn an_account_that_cannot_see_a_tag_does_not_say_that_it_is_gone() {
    let site = Site::new();
    let limited = site.bound_to("ClusterRole", "cluster-admin");
    let limited = Site { kubeconfig: site.lab.kubeconfig(&limited.account, "default"), ..limited };
    limited.with("update", &[&version(&site, "1")]).ok();
    limited.on_tag("delete -o json").exits(1).reports("tag-out-of-sight");
    limited.on_tag("status").exits(1).says("with -n");
    limited.on_tag(&format!("delete -n {}", site.name)).ok();
    assert!(site.live(&version(&site, "1")).is_null());
}

#[test]
fn a_preview_warns_an_account_that_could_not_take_the_lock() {
    let rule = json!({"apiGroups": [""], "resources": ["configmaps", "secrets"], "verbs": ["*"]});
    let limited = Site::new().restricted(json!([rule]));
    limited.with("diff -o json", &[&config_map("a")]).exits(10).reports("no-lock");
    limited.with("update --dry-run -o json", &[&config_map("a")]).ok().reports("no-lock");
}
