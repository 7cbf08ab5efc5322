//! What cannot be checked is left alone, and the run says which read it lacks.

use serde_json::json;

use crate::support::Site;
use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};

#[test]
fn a_list_that_fails_is_not_taken_for_empty() {
    let site = Site::new();
    let (crd, database, rest) =
        (widget_crd(&site.name, json!({})), widget(&site.name, "db", json!({})), config_map("rest"));
    site.update(&[&crd, &database, &rest]);
    let set = site.create(&owned_by(&workload("StatefulSet", "db", running(json!({}))), &site.live(&database)));
    let disk = site.create(&owned_by(&annotated(&claim("disk"), "helm.sh/resource-policy", "keep"), &set));
    let failing = format!("/namespaces/{}/statefulsets?", site.name);
    // A 500 is retried for 45 seconds first, and then counts the same.
    let proxy =
        Proxy::new(&site, move |it| if it.target.contains(&failing) { Fault::Answer(501) } else { Fault::None });
    site.sorts(&[&database, &disk], &[], || proxy.site.with("update -o json", &[&crd, &rest]))
        .exits(1)
        .reports("unread");
    site.edit(&disk, json!({"metadata": {"annotations": null}}));
    site.sorts(&[], &[&database], || site.update(&[&crd, &rest]));
}
