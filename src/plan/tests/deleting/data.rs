//! The fourth law: all data that goes has consent.

use insta::assert_snapshot;

use super::*;
use crate::object::marks;
use crate::plan::{CleanOptions, clean};

fn all_volumes() -> Policy {
    Policy { consent: Consent { volumes: Some(true), ..Consent::default() }, ..tagged() }
}

#[test]
fn each_form_of_consent_covers_what_it_says_and_no_more() {
    let notes = annotated(config("ConfigMap", "notes"), marks::DATA, "true");
    let cache = annotated(bound(claim("cache")), marks::DATA, "false");
    let world = world(&[&bound(claim("db")), &claim("unbound"), &cache, &config("Bucket", "db"), &notes], &[]);
    let lost = |plan: Plan| {
        assert!(
            codes(&plan).contains("-PVC cache, ") && codes(&plan).contains("-PVC unbound") && plan.errors().is_empty()
        );
        Vec::from_iter(codes(&plan).split(", ").filter(|it| it.ends_with('!'))).join(" ")
    };
    assert_eq!(lost(world.prune_with(&[], tagged())), "");
    assert_eq!(lost(world.prune_with(&[], consenting(&["bucket/d*"]))), "-Bucket db!");
    assert_eq!(lost(world.prune_with(&[], consenting(&["*/db", "Secret/notes"]))), "-Bucket db! -PVC db!");
    assert_eq!(lost(world.prune_with(&[], all_volumes())), "-PVC db!");
    assert_eq!(lost(world.uninstall(DeleteOptions::default(), tagged())), "");
    assert_eq!(
        lost(world.uninstall(DeleteOptions { delete_claims: true, ..DeleteOptions::default() }, tagged())),
        "-PVC db!"
    );
}

#[test]
fn clean_has_consent_for_the_kinds_that_it_names() {
    let (owner, disk) = (config("Service", "owner"), bound(claim("disk")));
    let mut world = world(&[], &[&owner, &disk, &config("Bucket", "a")]);
    world.own(&owner, &disk, false);
    let clean = |kinds: &[&str], except: &[&str]| {
        let [kinds, except_kinds] = [kinds, except].map(|names| names.iter().map(|it| (*it).to_owned()).collect());
        let options = CleanOptions { kinds, except_kinds, ..CleanOptions::default() };
        codes(&world.plan(clean::request(&options, Policy::default(), &World::catalog(), HOME).unwrap()))
    };
    assert_eq!(clean(&["Bucket", "Service"], &[]), "-Bucket a!, Service owner: needs-consent");
    assert_eq!(clean(&["PersistentVolumeClaim", "Service"], &[]), "-PVC disk!, -Service owner!");
    assert_eq!(clean(&[], &["Service"]), "Bucket a: needs-consent, PVC disk: needs-consent");
}

#[test]
fn an_ephemeral_volume_is_data_only_if_it_is_marked() {
    let (app, set, pod) =
        (config("Deployment", "app"), config("ReplicaSet", "app-1"), with_scratch(config("Pod", "p")));
    let fate = |disk: Object| world(&[&app], &[&set, &pod, &disk]).chain(&[&app, &set, &pod, &disk]).prune(&[]);
    assert_eq!(fate(bound(claim("p-scratch"))), "-Deployment app");
    assert_eq!(fate(marked(bound(claim("p-scratch")))), "Deployment app: keep-mark");
    assert_eq!(fate(annotated(bound(claim("p-scratch")), marks::DATA, "true")), "Deployment app: needs-consent");
    // Its name alone proves nothing.
    assert_eq!(fate(bound(claim("p-other"))), "Deployment app: needs-consent");
}

#[test]
fn a_change_that_would_destroy_data_is_refused_without_consent() {
    let (resource, disk, bucket) = (config("Widget", "db"), bound(claim("data-db-1")), config("Bucket", "a"));
    let set = |replicas: u8| {
        let spec = json!({"replicas": replicas, "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}});
        with(database("db", &[]), json!({"spec": spec}))
    };
    let hook = annotated(config("Job", "migrate"), "helm.sh/hook", "pre-upgrade");
    for (world, input) in [
        (world(&[&resource], &[&disk]).chain(&[&resource, &disk]).clone(), refrozen(resource.clone())),
        (world(&[&bucket], &[]), refrozen(bucket.clone())),
        (world(&[&set(2)], &[&disk]), set(1)),
        (world(&[&hook, &config("Service", "a")], &[&disk]).chain(&[&hook, &disk]).clone(), hook.clone()),
    ] {
        assert!(world.prune(&[&input]).ends_with("refused: needs-consent"), "{}", world.prune(&[&input]));
        let plan = world.prune_with(&[&input], consenting(&["*/data-db-1", "Bucket/a"]));
        assert!(plan.refusals.is_empty() && plan.side_effects[&input.id()].data.len() == 1, "{}", outline(&plan));
    }
}

#[test]
fn naming_a_claim_that_a_stateful_set_has_made_deletes_it_and_naming_a_borrowed_one_does_not() {
    let [made, borrowed] = ["data-db-0", "borrowed"].map(|name| bound(claim(name)));
    let world = world(&[&database("db", &[&borrowed])], &[&made, &borrowed]);
    assert_eq!(codes(&world.prune_with(&[], all_volumes())), "-StatefulSet db");
    assert_eq!(codes(&world.prune_with(&[], consenting(&["*/*"]))), "-PVC data-db-0!, -StatefulSet db");
    assert_eq!(codes(&world.prune_with(&[&database("db", &[])], consenting(&["*/*"]))), "");
    let all = DeleteOptions { delete_claims: true, ..DeleteOptions::default() };
    assert_eq!(codes(&world.uninstall(all.clone(), tagged())), "-PVC borrowed!, -PVC data-db-0!, -StatefulSet db");
    let later = world.after(&world.uninstall(DeleteOptions::default(), tagged()));
    assert_eq!(codes(&later.uninstall(all, tagged())), "-PVC data-db-0!");
}

#[test]
fn what_a_delete_has_left_makes_no_later_install_an_upgrade() {
    let (password, disk) = (config("Secret", "password"), bound(claim("disk")));
    let input =
        [&user("Deployment", "db", &[&password, &disk]), &password, &disk, &marked(config("ConfigMap", "kept"))];
    let installed = world(&input, &[]);
    assert!(!installed.prune_with(&input, tagged()).novelty.is_install);
    let left = installed.after(&installed.uninstall(DeleteOptions::default(), tagged()));
    assert_eq!(left.objects.len(), 3);
    for input in [&input[..], &input[..1]] {
        let plan = left.prune_with(input, tagged());
        assert!(plan.novelty.is_install && !plan.needs_baseline(&left.history()));
    }
}

#[test]
fn consent_with_a_namespace_covers_no_namesake() {
    let world = world(&[&bound(claim("disk")), &bound(claim("away/disk"))], &[]);
    let plan = world.prune_with(&[], consenting(&["PersistentVolumeClaim/away/disk"]));
    assert_eq!(codes(&plan), "-PVC away/disk!, PVC disk: needs-consent");
}

#[test]
fn giving_a_released_volume_the_policy_delete_needs_consent() {
    let [old, new] = ["Retain", "Delete"].map(|policy| volume_of(&claim("disk"), policy));
    for (phase, consent, expected, is_lost) in [
        ("Bound", &[][..], "", false),
        ("Released", &[], "refused: needs-consent", false),
        ("Released", &["PersistentVolume/*"], "", true),
    ] {
        let mut world = world(&[&old], &[]);
        world.edit(&old.id(), serde_json::json!({"status": {"phase": phase}}));
        let plan = world.prune_with(&[&new], consenting(consent));
        assert_eq!((&*codes(&plan), plan.side_effects.contains_key(&old.id())), (expected, is_lost), "{phase}");
    }
}

#[test]
fn a_resource_that_stays_with_a_finalizer_warns_if_its_operator_may_go() {
    let crd = config("CustomResourceDefinition", "widgets.example.test");
    let store = annotated(config("Widget", "store"), crate::object::marks::DATA, "true");
    let mut world = world(&[&crd, &store, &user("Deployment", "operator", &[])], &[]);
    let warns = |world: &World| {
        world.uninstall(Default::default(), tagged()).warnings.iter().any(|it| it.code == Some("finalizers-stay"))
    };
    assert!(!warns(&world));
    assert!(warns(world.edit(&store.id(), serde_json::json!({"metadata": {"finalizers": ["example.test/a"]}}))));
}

#[test]
fn the_reasons_say_what_to_do() {
    let (password, disk, owner) = (config("Secret", "password"), bound(claim("data-db-0")), config("Widget", "owner"));
    let (away, held, odd) = (config("Namespace", "away"), bound(claim("held")), config("Bucket", "odd name*"));
    let ours = [&database("db", &[&password]), &password, &owner, &odd, &away, &database("away/db", &[])];
    let mut world = world(&ours, &[&disk, &held, &bound(claim("away/data-db-0"))]);
    assert_snapshot!(outline(&world.chain(&[&owner, &held]).prune_with(&[], tagged())), @r"
    Delete StatefulSet away/db, Delete StatefulSet db
    spared Namespace away: it holds PersistentVolumeClaim away/data-db-0, which holds data; to delete that, run this again with --delete-data PersistentVolumeClaim/away/data-db-0
    spared Bucket odd name*: it holds data; to delete that, run this again with --delete-data 'Bucket/odd name[*]'
    spared Secret password: the data in PersistentVolumeClaim data-db-0 may still need it; to delete both, run this again with --delete-data PersistentVolumeClaim/data-db-0
    spared Widget owner: it owns PersistentVolumeClaim held, which holds data; to delete that, run this again with --delete-data PersistentVolumeClaim/held
    ");
}
