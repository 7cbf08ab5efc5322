//! The warning for objects that another tool still manages.

use serde_json::json;

use crate::support::Site;
use crate::support::objects::*;

#[test]
fn each_tool_that_manages_adopted_objects_gets_one_warning() {
    let site = Site::new();
    let tracked = |name: &str, named: &str| {
        let id = format!("shop:/ConfigMap:{}/{named}", site.name);
        annotated(&config_map(name), "argocd.argoproj.io/tracking-id", &id)
    };
    let of_helm = |name: &str| {
        let marks = json!({"meta.helm.sh/release-name": "gone", "meta.helm.sh/release-namespace": site.name});
        with(&config_map(name), json!({"metadata": {"annotations": marks}}))
    };
    let of_flux = |object, prefix: &str| {
        let named = labelled(&object, &format!("{prefix}.toolkit.fluxcd.io/name"), "apps");
        labelled(&named, &format!("{prefix}.toolkit.fluxcd.io/namespace"), "flux-system")
    };
    let live = [
        tracked("argo-1", "argo-1"),
        tracked("argo-2", "argo-2"),
        tracked("copy", "argo-1"),
        of_flux(config_map("flux"), "kustomize"),
        of_flux(of_helm("flux-helm"), "helm"),
        of_helm("uninstalled"),
        labelled(&config_map("kapp"), "kapp.k14s.io/app", "1700000000"),
    ];
    let input = live.map(|it| config_map(site.create(&it)["metadata"]["name"].as_str().unwrap()));
    for (line, code) in [("diff", 10), ("update", 0)] {
        let run = site
            .with(line, &input.each_ref())
            .exits(code)
            .says(&format!("ConfigMap {0}/argo-1, ConfigMap {0}/argo-2\n", site.name))
            .says("argocd app delete shop --cascade=false")
            .says("flux suspend kustomization apps -n flux-system")
            .says("flux suspend helmrelease apps -n flux-system")
            .says("`kapp delete` will delete them");
        assert_eq!(run.stderr.matches("warning:").count(), 4, "{}", run.stderr);
    }
    let changed = input.map(|it| labelled(&it, "new", "1"));
    site.update(&changed.each_ref()).never_says("warning:");
}
