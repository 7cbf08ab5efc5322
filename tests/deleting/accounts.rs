//! Restricted accounts and dead APIs: what cannot be searched is never taken for empty.

use serde_json::json;

use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Site, eventually};

#[test]
fn an_account_for_config_maps_in_one_namespace_deploys_and_collects_them() {
    let site = Site::new();
    let limited = site.restricted(json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]));
    let run = limited.with("update --require-lock=false", &[&config_map("a"), &config_map("b")]).ok();
    assert_eq!(
        (run.stderr.matches("could not be searched").count(), run.stderr.matches("no revision records it").count()),
        (1, 1)
    );
    site.sorts(&[&config_map("a")], &[&config_map("b")], || {
        limited.with("update --require-lock=false", &[&config_map("a")]).ok().says("pods cannot be listed")
    });
    limited.assert_settled(&[&config_map("a")]);
    site.sorts(&[], &[&config_map("a")], || limited.on_tag("delete --require-lock=false").ok());
}

#[test]
fn a_restricted_search_also_covers_the_namespaces_of_stored_revisions() {
    let site = Site::new();
    let rules = json!([{"apiGroups": ["", "coordination.k8s.io"], "resources": ["configmaps", "secrets", "leases"], "verbs": ["*"]}]);
    let (limited, away) = (site.restricted(rules.clone()), site.unique("away"));
    site.create_namespace(&away);
    Site { name: away.clone(), ..site.clone() }.restricted(rules);
    let far = inside(&config_map("far"), &away);
    limited.update(&[&config_map("a"), &far]);
    site.sorts(&[], &[&far], || limited.update(&[&config_map("a")]));
    assert_eq!(limited.history(), "1 Succeeded, 2 Succeeded");
}

#[test]
fn a_kind_that_cannot_be_listed_is_reported_and_saves_its_namespace() {
    let site = Site::new();
    let (home, web) = (namespace(&site.unique("home")), service("web", json!({})));
    site.update(&[&config_map("a"), &config_map("b"), &home, &web]);
    let proxy = Proxy::new(
        &site,
        |request| if request.target.contains("/services?") { Fault::Answer(403) } else { Fault::None },
    );
    let update = || proxy.site.with("update --allow-cascade", &[&config_map("a")]).ok();
    site.sorts(&[&home, &web], &[&config_map("b")], update)
        .says("forbidden: services")
        .says("cannot be listed: services");
}

#[test]
fn a_dead_api_service_costs_one_warning_and_no_retries() {
    let site = Site::apart();
    let home = namespace(&site.unique("home"));
    site.update(&[&config_map("a"), &config_map("b"), &home]);
    let service = json!({"namespace": site.name, "name": "missing"});
    let spec = json!({"group": "dead.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "service": service, "insecureSkipTLSVerify": true});
    let dead = site.create(&object("apiregistration.k8s.io/v1", "APIService", "v1.dead.test", json!({"spec": spec})));
    eventually("discovery knows of it", || site.with("diff", &[&config_map("a")]).stderr.contains("dead.test/v1"));

    let (run, requests) =
        site.requests(|| site.sorts(&[], &[&config_map("b")], || site.update(&[&config_map("a"), &home])));
    assert_eq!(run.stderr.matches("warning:").count(), 1, "{}", run.stderr);
    assert!(requests.iter().all(|request| request.code < 500), "{requests:#?}");
    site.sorts(&[], &[&home], || {
        site.update(&[&config_map("a")]).says("dead.test/v1 is not answering, so what it holds in")
    });
    site.with("update --wait --timeout 1s --skip-gc", &[&dead]).exits(1).says("Available is False");
}
