//! What a pod uses does not go along with its owner either.

use serde_json::{Value, json};

use crate::support::Site;
use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};

fn app(pod_spec: Value, tag: &str) -> Value {
    workload("Deployment", "app", with(&pod_spec, running(image(tag))))
}

#[test]
fn a_token_that_a_foreign_pod_mounts_keeps_its_account_until_the_pod_has_ended() {
    let (site, [account, token]) = (Site::new(), account_and_token("robot"));
    site.update(&[&account, &config_map("a")]);
    site.create(&token);
    let user = site.create(&pod("theirs", mounting(&token)));
    site.with("diff", &[&config_map("a")]).ok().says("/theirs still names");
    site.sorts(&[&account], &[], || site.update(&[&config_map("a")])).says("/theirs still names");
    site.sorts(&[&account], &[], || site.with("delete", &[&account]).exits(1));
    site.set_status(&user, json!({"phase": "Succeeded"}));
    site.sorts(&[], &[&account], || site.update(&[&config_map("a")]));
}

#[test]
fn a_pod_that_starts_after_the_plan_was_made_counts_too() {
    let (site, [account, token]) = (Site::new(), account_and_token("robot"));
    site.update(&[&account]);
    site.create(&token);
    let proxy = Proxy::once(&site, "POST", "/configmaps", move |site| {
        site.create(&pod("late", mounting(&token)));
        Fault::None
    });
    site.sorts(&[&account], &[], || proxy.site.update(&[&config_map("a")]));
}

#[test]
fn an_old_pod_keeps_the_account_of_its_token_and_wait_outlasts_it() {
    let (site, [account, token]) = (Site::with_workloads(), account_and_token("robot"));
    site.update(&[&account]);
    site.create(&token);
    site.with("update --wait", &[&account, &app(mounting(&token), "1")]).ok();
    let without = app(running(json!({})), "2");
    site.with("diff", &[&without]).exits(10).says("ServiceAccount").says("once that pod has gone");
    site.with("diff --wait", &[&without]).exits(10).says("1 to delete");
    site.sorts(&[], &[&account], || site.with("update --wait", &[&without]).ok());
}

#[test]
fn an_old_pod_that_outlasts_the_wait_keeps_the_owner_of_its_claim() {
    let (site, owner, disk) = (Site::with_workloads(), config_map("owner"), claim("disk"));
    site.update(&[&owner]);
    site.create(&owned_by(&disk, &site.live(&owner)));
    site.with("update --wait", &[&owner, &app(mounting(&disk), "1")]).ok();
    site.pods().hold_terminating();
    let without = app(running(json!({})), "2");
    site.sorts(&[&owner, &disk], &[], || {
        site.with("update --wait --timeout 10s --delete-data */disk", &[&without]).ok()
    })
    .says("/disk, which Pod");
    site.pods().release_terminating();
}
