//! The second law: nothing that goes with an object is wanted, has a keep mark, or is another tag's.

use super::*;
use crate::history::{Content, Home, Revision, Status, Summary};
use crate::object::marks;

#[test]
fn a_dependent_of_any_kind_keeps_an_owner_of_any_kind() {
    for owner in ["Widget", "Deployment", "ConfigMap", "Tenant"].map(|kind| config(kind, "owner")) {
        let (between, name) = (config("Service", "between"), owner.id().to_string().replace("home/", ""));
        for dependent in ["Secret", "Widget", "PersistentVolumeClaim"].map(|kind| config(kind, "dependent")) {
            let fate = |add: &dyn Fn(&mut World) -> &mut World, input: &[&Object]| {
                add(&mut world(&[&owner], &[&between])).chain(&[&owner, &between, &dependent]).prune(input)
            };
            let disowned = annotated(dependent.clone(), marks::DISOWNED_BY, TAG);
            assert_eq!(fate(&|it| it.add(dependent.clone()), &[]), format!("-{name}"));
            assert_eq!(fate(&|it| it.add(marked(dependent.clone())), &[]), format!("{name}: keep-mark"));
            assert_eq!(fate(&|it| it.add(disowned.clone()), &[]), format!("{name}: disowned"));
            assert_eq!(fate(&|it| it.deployed("other", dependent.clone()), &[]), format!("{name}: other-tag"));
            assert_eq!(fate(&|it| it.deployed(TAG, dependent.clone()), &[&dependent]), format!("{name}: wanted"));
        }
    }
}

#[test]
fn every_keep_mark_spares_on_its_own_occasion() {
    let argo_cd = "argocd.argoproj.io/sync-options";
    for (key, value, stays_in_update, stays_in_delete) in [
        ("helm.sh/resource-policy", " Keep", true, true),
        ("kots.io/keep", "true", true, true),
        ("kustomize.toolkit.fluxcd.io/prune", "disabled", true, true),
        ("kustomize.toolkit.fluxcd.io/prune", "enabled", false, false),
        ("kapp.k14s.io/delete-strategy", "orphan", true, true),
        ("cli-utils.sigs.k8s.io/on-remove", "keep", true, true),
        ("client.lifecycle.config.k8s.io/deletion", "detach", true, true),
        ("kluctl.io/skip-delete", "true", true, true),
        ("werf.io/resource-policy", "keep", true, true),
        ("werf.io/resource-policy", "skip-delete", true, true),
        ("directives.qbec.io/delete-policy", "never", true, true),
        (argo_cd, "Replace=true, Prune=false", true, false),
        (argo_cd, "Prune=confirm", true, false),
        (argo_cd, "Replace=true, Delete=false", false, true),
        (argo_cd, "Delete=confirm", false, true),
    ] {
        let world = world(&[&annotated(claim("a"), key, value)], &[]);
        let expected = |stays| if stays { "PVC a: keep-mark" } else { "-PVC a" };
        assert_eq!(world.prune(&[]), expected(stays_in_update), "{key}: {value}");
        assert_eq!(codes(&world.uninstall(DeleteOptions::default(), tagged())), expected(stays_in_delete), "{value}");
    }
}

#[test]
fn a_token_goes_with_its_account_and_endpoints_with_their_service() {
    let (account, token) = (config("ServiceAccount", "a"), token_of("a"));
    assert_eq!(world(&[&account], &[&token]).prune(&[]), "-ServiceAccount a");
    assert_eq!(world(&[&account], &[&marked(token.clone())]).prune(&[]), "ServiceAccount a: keep-mark");
    assert_eq!(world(&[&account], &[]).prune(&[&token]), "ServiceAccount a: wanted");
    assert_eq!(world(&[&account], &[]).deployed("other", token.clone()).prune(&[]), "ServiceAccount a: other-tag");
    let opaque = with(marked(token), json!({"type": "Opaque"}));
    assert_eq!(world(&[&account], &[&opaque]).prune(&[]), "-ServiceAccount a");

    let (service, endpoints) = (config("Service", "a"), config("Endpoints", "a"));
    assert_eq!(world(&[&service], &[&endpoints]).prune(&[]), "-Service a");
    assert_eq!(world(&[&service], &[&marked(endpoints)]).prune(&[]), "Service a: keep-mark");
}

#[test]
fn a_volume_goes_with_its_claim_unless_it_is_retained() {
    let (disk, all) = (bound(claim("a")), || consenting(&["PersistentVolumeClaim/a"]));
    let [deleted, retained] = ["Delete", "Retain"].map(|policy| volume_of(&disk, policy));
    let fate = |world: World, input: &[&Object]| codes(&world.prune_with(input, all()));
    assert_eq!(fate(world(&[&disk], &[&deleted]), &[]), "-PVC a!");
    assert_eq!(fate(world(&[&disk, &deleted], &[]), &[]), "-PV home-a!, -PVC a!");
    assert_eq!(fate(world(&[&disk], &[&marked(deleted.clone())]), &[]), "PVC a: keep-mark");
    assert_eq!(fate(world(&[&disk, &deleted], &[]), &[&deleted]), "PVC a: wanted");
    assert_eq!(fate(world(&[&disk], &[&marked(retained.clone())]), &[]), "-PVC a!");
    assert_eq!(fate(world(&[&retained], &[&disk]), &[]), "PV home-a: in-use");
    assert_eq!(fate(world(&[&retained, &claim("a")], &[]), &[&claim("a")]), "PV home-a: in-use");
}

#[test]
fn a_dependent_goes_with_the_last_of_its_owners() {
    let ([one, two], disk) = (["one", "two"].map(|name| config("ConfigMap", name)), bound(claim("shared")));
    let mut world = world(&[&one, &two], &[&disk]);
    world.own(&one, &disk, false).own(&two, &disk, false);
    assert_eq!(world.prune(&[&two]), "-ConfigMap one");
    assert_eq!(world.prune(&[]), "-ConfigMap two, ConfigMap one: needs-consent");
    assert_eq!(codes(&world.prune_with(&[], consenting(&["*/shared"]))), "-ConfigMap one!, -ConfigMap two!");
    // An owner that is gone, or on its way, keeps nothing.
    assert_eq!(
        world.clone().edit(&two.id(), json!({"metadata": {"deletionTimestamp": "now"}})).prune(&[]),
        "ConfigMap one: needs-consent"
    );
    world.objects.retain(|it| it.id() != two.id());
    assert_eq!(world.prune(&[]), "ConfigMap one: needs-consent");
}

#[test]
fn a_namespace_takes_only_what_may_go_anyway() {
    let (away, app) = (config("Namespace", "away"), user("Deployment", "away/app", &[]));
    let (pod, foreign) = (config("Pod", "away/app-1"), config("ConfigMap", "away/foreign"));
    let cascading = || Policy { allow_cascade: true, ..tagged() };
    let ambient = [config("ServiceAccount", "away/default"), config("ConfigMap", "away/kube-root-ca.crt")];
    let mut tidy = world(&[&away, &app], &[&pod, &ambient[0], &ambient[1]]);
    assert_eq!(tidy.chain(&[&app, &pod]).prune(&[]), "-Deployment away/app, -Namespace away");
    assert_eq!(world(&[&away], &[&foreign]).prune(&[]), "Namespace away: foreign");
    assert_eq!(codes(&world(&[&away], &[&foreign]).prune_with(&[], cascading())), "-Namespace away");
    assert_eq!(
        codes(&world(&[&away], &[&marked(foreign.clone())]).prune_with(&[], cascading())),
        "Namespace away: keep-mark"
    );
    assert_eq!(
        codes(&world(&[&away], &[&bound(claim("away/a"))]).prune_with(&[], cascading())),
        "Namespace away: needs-consent"
    );
    assert_eq!(codes(&world(&[&away], &[]).prune_with(&[&foreign], cascading())), "Namespace away: wanted");
    // Two objects that own each other are foreign all the same.
    assert_eq!(
        world(&[&away], &[&foreign, &pod]).chain(&[&foreign, &pod, &foreign]).prune(&[]),
        "Namespace away: foreign"
    );
}

#[test]
fn a_dependent_that_the_latest_release_of_another_tag_has_keeps_its_owner() {
    let (owner, shared) = (config("ConfigMap", "owner"), config("Secret", "shared"));
    let mut world = world(&[&owner], &[&shared]);
    let (home, content) = (Home { tag: "other".to_owned(), namespace: HOME.to_owned() }, vec![shared.clone().into()]);
    let content = Content { objects: content, ..Content::default() };
    Revision::pack(&home, 1, Status::Succeeded, Summary::default(), content).into_iter().fold(&mut world, World::add);
    assert_eq!(world.own(&owner, &shared, false).prune(&[]), "ConfigMap owner: other-tag");
}

#[test]
fn a_chain_of_owners_of_any_length_is_followed_without_recursion() {
    let links = Vec::from_iter((0..3000).map(|at| config("ConfigMap", &format!("link-{at}"))));
    let reference = |owner: &Object| json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": owner.name(), "uid": uid(&owner.id())}]);
    let mut world = world(&[&links[0]], &[]);
    for (owner, link) in links.iter().zip(&links[1..]) {
        world.objects.push(with(
            link.clone(),
            json!({"metadata": {"uid": uid(&link.id()), "ownerReferences": reference(owner)}}),
        ));
    }
    world.edit(&links[2999].id(), json!({"metadata": {"annotations": {"kots.io/keep": "true"}}}));
    assert_eq!(world.prune(&[]), "ConfigMap link-0: keep-mark");
}
