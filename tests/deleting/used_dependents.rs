//! What a pod uses does not go along with its owner either.

use serde_json::{Value, json};

use crate::support::Site;
use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};

fn app(pod_spec: Value, tag: &str) -> Value {
    workload("Deployment", "app", with(&pod_spec, running(image(tag))))
}

fn shared_by(site: &Site, dependent: &Value, owners: [&Value; 2]) -> Value {
    let reference = |owner| owned_by(dependent, &site.live(owner))["metadata"]["ownerReferences"][0].take();
    let references = owners.map(|owner| with(&reference(owner), json!({"controller": false})));
    with(dependent, json!({"metadata": {"ownerReferences": references}}))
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
fn a_claim_that_a_controller_made_keeps_it_for_any_user_but_its_own_pods() {
    let site = Site::new();
    let [of_foreign, of_input, of_own] =
        ["foreign", "input", "own"].map(|name| workload("StatefulSet", name, running(json!({}))));
    site.update(&[&of_foreign, &of_input, &of_own]);
    for (name, set) in [("foreign", &of_foreign), ("input", &of_input), ("own", &of_own)] {
        site.create(&owned_by(&claim(name), &site.live(set)));
        site.create(&owned_by(&pod(name, mounting(&claim(name))), &site.live(set)));
    }
    site.create(&pod("backup", mounting(&claim("foreign"))));
    let reader = workload("Deployment", "reader", mounting(&claim("input")));
    site.sorts(&[&of_foreign, &of_input], &[&of_own], || site.with("update --allow-data-loss", &[&reader]).ok())
        .says("/backup still names")
        .says("/reader still names");
}

#[test]
fn a_pod_that_goes_along_with_the_same_owner_keeps_nothing() {
    let (site, owner) = (Site::new(), config_map("owner"));
    site.update(&[&owner, &config_map("a")]);
    for dependent in [claim("disk"), pod("user", mounting(&claim("disk")))] {
        let mut dependent = owned_by(&dependent, &site.live(&owner));
        dependent["metadata"]["ownerReferences"][0]["controller"] = json!(false);
        site.create(&dependent);
    }
    site.sorts(&[], &[&owner], || site.update(&[&config_map("a")]));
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
    site.sorts(&[&owner, &disk], &[], || site.with("update --wait --timeout 10s", &[&without]).ok())
        .says("/disk, which Pod");
    site.pods().release_terminating();
}

#[test]
fn a_claim_that_a_stateful_set_will_use_keeps_its_owner() {
    let site = Site::new();
    let [of_ours, of_theirs, of_named] = ["ours", "theirs", "named"].map(config_map);
    site.update(&[&of_ours, &of_theirs, &of_named]);
    for (name, owner) in [("data-db-0", &of_ours), ("data-theirs-0", &of_theirs), ("named", &of_named)] {
        site.create(&owned_by(&claim(name), &site.live(owner)));
    }
    site.create(&with(&set_that_deletes_claims(0), json!({"metadata": {"name": "theirs"}})));
    site.create(&workload("Deployment", "idle", mounting(&claim("named"))));
    site.sorts(&[&of_ours, &of_theirs, &of_named], &[], || site.update(&[&set_that_deletes_claims(0)]))
        .says("/db still names")
        .says("/theirs still names")
        .says("/idle still names");
}

#[test]
fn the_pod_of_another_owner_of_a_shared_dependent_keeps_nothing() {
    let site = Site::new();
    let [leaving, staying] = ["leaving", "staying"].map(|name| workload("StatefulSet", name, running(json!({}))));
    site.update(&[&leaving, &staying]);
    site.create(&shared_by(&site, &claim("shared"), [&leaving, &staying]));
    site.create(&owned_by(&pod("user", mounting(&claim("shared"))), &site.live(&staying)));
    site.sorts(&[&claim("shared")], &[&leaving], || site.update(&[&staying]));
}

#[test]
fn a_dependent_that_an_owner_in_the_input_uses_does_not_keep_its_other_owner() {
    let site = Site::new();
    let [leaving, staying] = ["leaving", "staying"].map(|it| workload("Deployment", it, mounting(&claim("shared"))));
    site.update(&[&leaving, &staying]);
    site.create(&shared_by(&site, &claim("shared"), [&leaving, &staying]));
    site.sorts(&[&claim("shared")], &[&leaving], || site.update(&[&staying]));
}
