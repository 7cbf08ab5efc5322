//! The keep marks of other tools mean here what they mean there.

use serde_json::{Value, json};

use crate::support::Site;
use crate::support::objects::*;

const ARGO: &str = "argocd.argoproj.io/sync-options";
const FLUX: &str = "kustomize.toolkit.fluxcd.io/prune";

#[test]
fn each_mark_spares_its_object_and_is_named() {
    let site = Site::new();
    let marks = [
        (FLUX, "disabled"),
        ("kapp.k14s.io/delete-strategy", "orphan"),
        ("cli-utils.sigs.k8s.io/on-remove", "keep"),
        ("client.lifecycle.config.k8s.io/deletion", "detach"),
        ("kluctl.io/skip-delete", "true"),
        ("werf.io/resource-policy", "keep"),
        ("werf.io/resource-policy", "skip-delete"),
        ("directives.qbec.io/delete-policy", "never"),
    ];
    let mut kept: Vec<Value> =
        marks.iter().zip(0..).map(|((key, value), n)| annotated(&claim(&format!("c{n}")), key, value)).collect();
    kept.push(labelled(&claim("labelled"), FLUX, "disabled"));
    let (kept, enabled): (Vec<&Value>, _) = (kept.iter().collect(), annotated(&claim("enabled"), FLUX, "enabled"));
    site.update(&[&kept[..], &[&enabled]].concat());
    let run = site.sorts(&kept, &[&enabled], || site.update(&[&config_map("a")]));
    marks.iter().fold(run, |run, (key, value)| run.says(&format!("it is marked {key}: {value}")));
    site.sorts(&kept, &[], || site.on_tag("delete").ok());
}

#[test]
fn argo_cds_marks_hold_only_on_their_own_occasion() {
    for setting in ["false", "confirm"] {
        let [no_prune, no_delete] = ["Prune", "Delete"]
            .map(|it| annotated(&config_map(&it.to_lowercase()), ARGO, &format!("Replace=true, {it}={setting}")));
        let site = Site::new();
        site.update(&[&no_prune, &no_delete]);
        site.sorts(&[&no_prune], &[&no_delete], || site.update(&[&config_map("a")]).says(&format!("Prune={setting}")));
        site.update(&[&no_prune, &no_delete]);
        site.sorts(&[&no_delete], &[&no_prune], || site.on_tag("delete").ok().says(&format!("Delete={setting}")));

        let by_hand = [&no_prune, &no_delete].map(|it| site.create(&with(it, json!({"metadata": {"name": format!("my-{}", it["metadata"]["name"].as_str().unwrap()), "labels": {"old": "1"}}}))));
        site.sorts(&by_hand.each_ref(), &[], || site.run("clean --kind cm -l old").ok());
    }
}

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
