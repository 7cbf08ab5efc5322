//! What cannot be checked is left alone, and the run says which read it lacks.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Site, eventually};

fn kept(object: &Value) -> Value {
    annotated(object, "helm.sh/resource-policy", "keep")
}

/// The same site, through a proxy that answers `code` to each request whose target holds `part`.
fn without(site: &Site, part: &str, code: u16) -> Proxy {
    let part = part.to_owned();
    Proxy::new(site, move |request| if request.target.contains(&part) { Fault::Answer(code) } else { Fault::None })
}

#[test]
fn a_list_that_fails_is_not_taken_for_empty() {
    let site = Site::new();
    let (crd, database, rest) =
        (widget_crd(&site.name, json!({})), widget(&site.name, "db", json!({})), config_map("rest"));
    site.update(&[&crd, &database, &rest]);
    let set = site.create(&owned_by(&workload("StatefulSet", "db", running(json!({}))), &site.live(&database)));
    let disk = site.create(&owned_by(&kept(&claim("disk")), &set));
    // A 500 is retried for 45 seconds first, and then counts the same.
    let proxy = without(&site, &format!("/namespaces/{}/statefulsets?", site.name), 501);
    let update = || proxy.site.with("update -o json --rollback-on-failure", &[&crd, &rest, &config_map("new")]);
    let run = site.sorts(&[&database, &disk], &[], update).exits(1).reports("unread");
    assert_eq!((run.spared(), &run.json()["rollback"]), (vec!["Widget db: unread".to_owned()], &Value::Null));
    run.never_says("to roll back");
    site.edit(&disk, json!({"metadata": {"annotations": null}}));
    site.sorts(&[], &[&database], || site.update(&[&crd, &rest, &config_map("new")]));
}

#[test]
fn a_list_that_fails_only_after_the_plan_was_made_spares_too() {
    let site = Site::new();
    site.update(&[&config_map("old"), &config_map("a")]);
    let late = site.clone();
    let proxy = Proxy::new(&site, move |request| match request.target.contains("/pods?") {
        true if late.uid(&config_map("new")).is_some() => Fault::Answer(501),
        _ => Fault::None,
    });
    let update = || proxy.site.with("update -o json", &[&config_map("a"), &config_map("new")]);
    assert_eq!(
        site.sorts(&[&config_map("old")], &[], update).exits(1).reports("unread").spared(),
        ["ConfigMap old: unread"]
    );
}

#[test]
fn an_account_for_one_namespace_sees_the_claims_there_and_spares_what_may_own_others() {
    let site = Site::new();
    let crd = with(&widget_crd(&site.name, json!({})), json!({"spec": {"scope": "Cluster"}}));
    site.with_tag("crd").update(&[&crd]);
    let limited = site.restricted(json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    let grant = |name: &str, rule: Value| {
        let rbac = |kind, body| site.create(&object("rbac.authorization.k8s.io/v1", kind, &site.unique(name), body));
        rbac("ClusterRole", json!({"rules": [rule]}));
        let subjects = json!([{"kind": "User", "name": limited.account}]);
        rbac(
            "ClusterRoleBinding",
            json!({"roleRef": {"kind": "ClusterRole", "name": site.unique(name)}, "subjects": subjects}),
        )
    };
    let widgets = json!({"apiGroups": [format!("{}.test", site.name)], "resources": ["*"], "verbs": ["*"]});
    let (tenant, app, rest) = (widget(&site.name, "tenant", json!({})), deployment("app"), ["a", "b"].map(config_map));
    grant("widgets", widgets);
    eventually("the binding is in force", || {
        limited.with("update", &[&tenant, &app, &rest[0], &rest[1]]).code == Some(0)
    });
    let disk = site.create(&owned_by(&kept(&claim("disk")), &site.live(&app)));
    let run = site.sorts(&[&app, &disk], &[], || limited.with("update -o json", &rest.each_ref())).exits(1);
    assert_eq!(run.spared(), ["Deployment app: keep-mark", "Widget tenant: unread"]);
    run.says("grant list on persistentvolumeclaims in the whole cluster");
    assert_eq!(
        site.with("update -o json", &rest.each_ref()).ok().changes(),
        ["delete Widget tenant", "spare Deployment app"]
    );
}

#[test]
fn an_account_that_may_not_list_claims_or_pods_is_told_the_right_and_can_prune_once_it_has_that() {
    let policy = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
    let set = with(&workload("StatefulSet", "db", running(json!({}))), policy);
    for (dropped, missing) in [(set, "persistentvolumeclaims"), (secret("key", json!({})), "pods")] {
        let site = Site::new();
        site.update(&[&dropped, &config_map("a")]);
        let holder = site.create(&match missing {
            "pods" => pod("user", mounting(&dropped)),
            _ => owned_by(&kept(&claim("data-db-0")), &site.live(&dropped)),
        });
        let rules = |kinds: &[&str]| {
            let core = [&["configmaps", "secrets"], kinds].concat();
            let others =
                json!({"apiGroups": ["apps", "batch", "coordination.k8s.io"], "resources": ["*"], "verbs": ["*"]});
            json!([{"apiGroups": [""], "resources": core, "verbs": ["*"]}, others])
        };
        let both = ["persistentvolumeclaims", "pods"];
        let limited = site.restricted(rules(&Vec::from_iter(both.into_iter().filter(|it| *it != missing))));
        let update = || limited.with("update -o json", &[&config_map("a")]);
        site.sorts(&[&dropped, &holder], &[], update)
            .exits(1)
            .reports("unread")
            .says(&format!("grant list on {missing} in"));

        site.edit(
            &object("rbac.authorization.k8s.io/v1", "Role", "limited", json!({})),
            json!({"rules": rules(&both)}),
        );
        site.sorts(&[&dropped], &[], || eventually("the role is in force", || update().code == Some(0)));
        site.edit(&holder, json!({"metadata": {"annotations": null}}));
        (missing == "pods").then(|| site.remove(&holder));
        site.sorts(&[], &[&dropped], || update().ok());
    }
}

#[test]
fn a_dropped_object_that_cannot_be_searched_for_fails_every_run_until_it_can() {
    let site = Site::new();
    let (home, web, input) = (namespace(&site.unique("home")), service("web", json!({})), [&config_map("a")]);
    site.update(&[&config_map("a"), &config_map("b"), &home, &web]);
    let proxy = without(&site, "/services?", 403);
    let update = || proxy.site.with("update -o json --allow-cascade", &input).exits(1).says("grant list on services");
    let spared = [format!("Namespace {}: unread", site.unique("home")), "Service web: unread".to_owned()];
    assert_eq!(site.sorts(&[&home, &web], &[&config_map("b")], update).spared(), spared);
    assert_eq!(update().spared(), spared);
    without(&site, "/services", 403).site.with("update -o json", &input).exits(1).says("/web cannot be read");
    site.sorts(&[], &[&home, &web], || site.update(&input));
}

#[test]
fn a_dead_api_service_keeps_a_namespace_unless_it_serves_metrics() {
    let site = Site::apart();
    let home = namespace(&site.unique("home"));
    site.update(&[&config_map("a"), &config_map("b"), &home]);
    let register = |group: &str| {
        let service = json!({"namespace": site.name, "name": "missing"});
        let spec = json!({"group": group, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "service": service, "insecureSkipTLSVerify": true});
        site.create(&object("apiregistration.k8s.io/v1", "APIService", &format!("v1.{group}"), json!({"spec": spec})))
    };
    let is_in_the_way = || site.with("diff -o json", &[&config_map("a"), &home]).codes() == ["kinds-not-searched"];
    let [_, dead] = ["metrics.k8s.io", "dead.test"].map(register);
    eventually("discovery knows of it", is_in_the_way);

    let (run, requests) =
        site.requests(|| site.sorts(&[], &[&config_map("b")], || site.update(&[&config_map("a"), &home])));
    assert_eq!(run.stderr.matches("warning:").count(), 1, "{}", run.stderr);
    assert!(requests.iter().all(|request| request.code < 500), "{requests:#?}");
    site.sorts(&[&home], &[], || site.with("update -o json", &[&config_map("a")]))
        .exits(1)
        .reports("unread")
        .says("dead.test/v1");
    site.with("update --wait --timeout 1s --skip-gc", &[&dead]).exits(1).says("Available is False");
    site.remove(&dead);
    eventually("discovery has forgotten it", || !is_in_the_way());
    site.sorts(&[], &[&home], || site.update(&[&config_map("a")]).never_says("warning"));
}

#[test]
fn the_built_in_admin_role_in_one_namespace_is_enough_for_daily_work() {
    let site = Site::with_workloads();
    let admin = site.bound_to("ClusterRole", "admin");
    let quietly = |run: crate::support::Run| run.ok().never_says("warning");
    let (settings, key) = (config_map("settings"), secret("key", json!({"a": "value"})));
    let dropped = [&settings, &key, &service("web", json!({})), &workload("Deployment", "web", mounting(&key))];
    let rest = [&config_map("a"), &config_map("b"), &config_map("c"), &deployment("app")];
    // Someone else's database, whose owner the role may not read.
    let crd = widget_crd(&site.name, json!({}));
    site.with_tag("other").update(&[&crd, &widget(&site.name, "db", json!({}))]);
    site.create(&owned_by(&claim("theirs"), &site.live(&widget(&site.name, "db", json!({})))));

    quietly(admin.with("update --wait", &[&rest[..], &dropped].concat()));
    admin.with("diff", &rest).exits(10).never_says("warning");
    site.sorts(&rest, &dropped, || quietly(admin.update(&rest)));
    quietly(admin.on_tag("rollback --wait"));
    site.sorts(&[&claim("theirs")], &[&rest[..], &dropped].concat(), || quietly(admin.on_tag("delete --wait")));
    assert!(site.state("Secret").is_empty());
}

#[test]
fn a_restricted_search_also_covers_the_namespaces_of_stored_revisions() {
    let site = Site::new();
    let rules = rights_to_prune(&["configmaps", "secrets", "leases"]);
    let (limited, away) = (site.restricted(rules.clone()), site.unique("away"));
    site.create_namespace(&away);
    Site { name: away.clone(), ..site.clone() }.restricted(rules);
    let far = inside(&config_map("far"), &away);
    limited.update(&[&config_map("a"), &far]).never_says("warning");
    site.sorts(&[], &[&far], || limited.update(&[&config_map("a")]));
    assert_eq!(limited.history(), "1 Succeeded, 2 Succeeded");
}
