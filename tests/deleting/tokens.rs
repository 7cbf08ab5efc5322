//! Kubernetes deletes a token Secret with its ServiceAccount, although no owner reference says so.

use serde_json::{Value, json};

use crate::support::Site;
use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};

fn marked(token: &Value) -> Value {
    annotated(token, "kots.io/keep", "true")
}

#[test]
fn an_account_stays_for_as_long_as_a_token_that_is_wanted_or_marked() {
    let site = Site::new();
    let [[of_wanted, wanted], [of_kept, kept], [of_dropped, dropped]] =
        ["wanted", "kept", "dropped"].map(account_and_token);
    let kept = marked(&kept);
    site.update(&[&of_wanted, &of_kept, &of_dropped, &wanted, &kept, &dropped]);
    site.sorts(&[&of_wanted, &of_kept, &kept], &[&of_dropped, &dropped], || {
        site.with("update --allow-data-loss", &[&wanted]).ok()
    })
    .says("/wanted, which is in the input")
    .says("/kept, which stays");
    site.sorts(&[&of_kept, &kept], &[], || site.with("delete", &[&of_kept]).ok());
    site.sorts(&[&of_kept, &kept], &[&of_wanted, &wanted], || site.on_tag("delete").ok());
}

#[test]
fn a_delete_policy_spares_the_account_of_a_marked_token() {
    let site = Site::new();
    let [account, token] = account_and_token("migrator").map(|it| annotated(&it, "helm.sh/hook", "pre-install"));
    let account = annotated(&account, "helm.sh/hook-delete-policy", "hook-succeeded");
    site.update(&[&account, &marked(&token), &config_map("a")]).says("/migrator, which stays");
    assert!(site.uid(&account).is_some());
}

#[test]
fn a_token_that_is_marked_after_the_plan_was_made_still_keeps_its_account() {
    let (site, [account, token]) = (Site::new(), account_and_token("robot"));
    site.update(&[&account, &token]);
    let late = token.clone();
    let proxy = Proxy::once(&site, "POST", "/configmaps", move |site| {
        site.edit(&late, json!({"metadata": {"annotations": {"kots.io/keep": "true"}}}));
        Fault::None
    });
    site.sorts(&[&account, &token], &[], || proxy.site.update(&[&config_map("a")]));
}

#[test]
fn a_token_that_only_a_hook_mounts_does_not_hold_against_a_delete_policy() {
    let (site, [account, token]) = (Site::new(), account_and_token("migrator"));
    let account = annotated(&account, "helm.sh/hook", "pre-install");
    let account = annotated(&account, "helm.sh/hook-delete-policy", "hook-succeeded");
    let hook = annotated(&pod("check", mounting(&token)), "helm.sh/hook", "test");
    site.create(&token);
    site.update(&[&account, &hook, &config_map("a")]).never_says("still names");
    assert_eq!(site.uid(&account), None);
}

#[test]
fn a_token_that_goes_with_its_account_does_not_keep_their_namespace() {
    let site = Site::new();
    let home = site.unique("home");
    let [account, token] = account_and_token("robot").map(|it| inside(&it, &home));
    site.update(&[&namespace(&home), &account]);
    site.create(&token);
    site.on_tag("delete --dry-run").ok().says("2 to delete").never_says("spared");
}
