//! A keep mark reaches the live object, and stays there.

use crate::support::Site;
use crate::support::objects::*;

const ARGO: &str = "argocd.argoproj.io/sync-options";
const FLUX: &str = "kustomize.toolkit.fluxcd.io/prune";

#[test]
fn a_mark_survives_a_rollback_reaches_a_create_only_object_and_holds_its_namespace() {
    let site = Site::new();
    let name = site.unique("home");
    let (plain, fixed) =
        (inside(&config_map("plain"), &name), annotated(&config_map("fixed"), "deploy.gitops/create-only", "true"));
    let home = namespace(&name);
    site.update(&[&home, &plain, &fixed]);
    site.update(&[&home, &annotated(&plain, ARGO, "Prune=false"), &labelled(&fixed, FLUX, "disabled")]);
    site.on_tag("rollback").ok();
    site.sorts(&[&home, &plain, &fixed], &[], || site.with("update --allow-cascade", &[&config_map("a")]).ok());
    site.update(&[&fixed]);
    site.sorts(&[], &[&fixed], || site.update(&[&config_map("a")]));
}
