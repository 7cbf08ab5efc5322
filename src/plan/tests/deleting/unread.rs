//! The fifth law: everything that the answer depends on could be read.

use insta::assert_snapshot;

use super::*;
use crate::history::Summary;

/// `owner` is the tag's, and owns a marked claim by way of a StatefulSet.
fn owning(owner: &Object) -> World {
    let (set, disk) = (config("StatefulSet", "db"), marked(claim("disk")));
    world(&[owner], &[&set, &disk]).chain(&[owner, &set, &disk]).clone()
}

#[test]
fn a_list_that_fails_spares_and_fails_the_run() {
    let resource = config("Widget", "db");
    for reach in [Reach::Lists, Reach::EveryRead] {
        assert_eq!(owning(&resource).failing("StatefulSet", 500, reach).prune(&[]), "Widget db: unread, fails: unread");
    }
    assert_eq!(owning(&resource).prune(&[]), "Widget db: keep-mark");
    assert_eq!(world(&[&resource], &[]).prune(&[]), "-Widget db");
}

#[test]
fn a_forbidden_list_of_all_claims_hides_none_in_a_namespace() {
    let (tenant, app) = (config("Tenant", "a"), config("Deployment", "app"));
    let mut world = owning(&app);
    assert_eq!(world.deployed(TAG, tenant).prune(&[]), "-Tenant a, Deployment app: keep-mark");
    world.failing("PersistentVolumeClaim", 403, Reach::ListsOfTheCluster);
    assert_eq!(world.prune(&[]), "Tenant a: unread, Deployment app: keep-mark, fails: unread");
}

#[test]
fn a_forbidden_read_spares_if_it_is_of_pods_workloads_claims_or_contents() {
    let (away, crd) = (config("Namespace", "away"), config("CustomResourceDefinition", "widgets.example.test"));
    for (dropped, forbidden, goes) in [
        (config("StatefulSet", "a"), "PersistentVolumeClaim", false),
        (config("Secret", "a"), "Pod", false),
        (config("ConfigMap", "a"), "CronJob", false),
        (away, "Bucket", false),
        (crd, "Widget", false),
        (config("Service", "a"), "Pod", true),
        (config("Secret", "a"), "Widget", true),
        (config("Widget", "a"), "Bucket", true),
        (config("ServiceAccount", "a"), "Secret", true),
        (bound(claim("a")), "PersistentVolume", true),
    ] {
        let plan =
            world(&[&dropped], &[]).failing(forbidden, 403, Reach::EveryRead).prune_with(&[], consenting(&["*/*"]));
        assert_eq!(plan.deletions().count(), usize::from(goes), "{} without {forbidden}", dropped.id());
        assert_eq!(codes(&plan).ends_with(": unread, fails: unread"), !goes, "{}", codes(&plan));
        assert_eq!(plan.warnings, []);
    }
}

#[test]
fn a_claim_whose_owner_may_not_be_read_keeps_only_custom_resources() {
    let (bucket, disk) = (config("Bucket", "hidden"), marked(claim("disk")));
    let mut world = world(&[&config("Widget", "a"), &config("Deployment", "a")], &[&bucket, &disk]);
    world.chain(&[&bucket, &disk]);
    assert_eq!(world.clone().failing("Bucket", 403, Reach::Lists).prune(&[]), "-Deployment a, -Widget a");
    assert_eq!(
        world.failing("Bucket", 403, Reach::EveryRead).prune(&[]),
        "-Deployment a, Widget a: unread, fails: unread"
    );
    // A workload that may not be read can be anybody's.
    let app = config("Deployment", "app");
    assert_eq!(
        owning(&app).failing("StatefulSet", 403, Reach::EveryRead).prune(&[]),
        "Deployment app: unread, fails: unread"
    );
}

#[test]
fn an_api_that_is_down_keeps_what_may_hold_its_objects_and_nothing_else() {
    let mut world = world(&[&config("Namespace", "away"), &config("ConfigMap", "a"), &config("Widget", "a")], &[]);
    world.dead = ["metrics.k8s.io/v1beta1", "external.metrics.k8s.io/v1beta1"].map(str::to_owned).into();
    assert_eq!(world.prune(&[]), "-ConfigMap a, -Namespace away, -Widget a");
    assert_eq!(world.prune_with(&[], tagged()).warnings, []);
    world.dead.insert("dead.test/v1".to_owned());
    assert_eq!(world.prune(&[]), "-ConfigMap a, -Widget a, Namespace away: unread, fails: unread");
    world.dead.clear();
    assert!(
        world
            .failing("Bucket", 503, Reach::Lists)
            .prune(&[])
            .starts_with("-ConfigMap a, Namespace away: unread, Widget a: unread")
    );
}

#[test]
fn history_tells_of_a_dropped_object_whose_kind_cannot_be_searched() {
    let [kept, service] = [config("ConfigMap", "kept"), config("Service", "web")];
    let mut world = world(&[&kept, &service], &[]);
    world.release(Summary::default(), &[kept.clone(), service.clone()], &[]);
    let without = |reach, input: &[&Object]| world.clone().failing("Service", 403, reach).prune(input);
    assert_eq!(without(Reach::Lists, &[&kept]), "Service web: unread, fails: unread");
    assert_eq!(without(Reach::EveryRead, &[&kept]), "fails: unread");
    assert_eq!(without(Reach::ListsOfTheCluster, &[&kept]), "-Service web");
    assert_eq!(without(Reach::Lists, &[&kept, &service]), "");
}

#[test]
fn a_change_that_cannot_be_checked_is_refused() {
    let set = |replicas: u8| {
        let spec = json!({"replicas": replicas, "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}});
        with(database("db", &[]), json!({"spec": spec}))
    };
    let (resource, hook) = (config("Widget", "a"), annotated(config("Job", "a"), "helm.sh/hook", "pre-upgrade"));
    for (live, input, forbidden) in [
        (set(2), set(1), "Pod"),
        (set(2), set(1), "PersistentVolumeClaim"),
        (resource.clone(), refrozen(resource), "PersistentVolumeClaim"),
        (hook.clone(), hook, "PersistentVolumeClaim"),
    ] {
        let (rest, new) = (config("Service", "a"), config("Service", "b"));
        let mut world = world(&[&live, &rest], &[&claim("data-db-1")]);
        assert_eq!(world.prune(&[&input, &rest, &new]), "");
        assert_eq!(world.failing(forbidden, 403, Reach::EveryRead).prune(&[&input, &rest, &new]), "refused: unread");
    }
}

#[test]
fn the_error_names_every_missing_right_at_once() {
    let mut world = world(&[&config("ConfigMap", "a"), &config("Secret", "b")], &[]);
    ["Pod", "Job", "PersistentVolumeClaim"].iter().fold(&mut world, |it, kind| it.failing(kind, 403, Reach::EveryRead));
    let plan = world.prune_with(&[], tagged());
    assert_snapshot!(format!("{}\n{}", outline(&plan), plan.failures[0]), @r"
    spared ConfigMap a: what needs it or goes with it is not known, as this run cannot list jobs.batch, persistentvolumeclaims, pods in home
    spared Secret b: what needs it or goes with it is not known, as this run cannot list jobs.batch, persistentvolumeclaims, pods in home
    this account may not list jobs.batch, persistentvolumeclaims, pods in home
      not deleted: ConfigMap home/a, Secret home/b
      hint: grant list on jobs.batch, persistentvolumeclaims, pods in home
    ");
}
