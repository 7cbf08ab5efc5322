//! Objects that another tool still manages.

use serde_json::{Value, json};

use super::helm::{helm, release};
use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{KUBECTL_RECORD, Site, await_next_second};

const REFUSED: &str = "managed-by-other-tool";
const SHARED: &str = "shared-with-other-tool";

fn token(password: &str) -> Value {
    secret("token", json!({"password": password}))
}

#[track_caller]
fn assert_password(site: &Site, password: &str) {
    assert_eq!(site.live(&token(""))["data"]["password"], base64(password));
}

/// Has the tool write the Secret. Helm is the real one, and the others are played by their marks and field managers.
fn write_as(tool: &str, site: &Site, password: &str) {
    let secret = object("v1", "Secret", "token", json!({"data": {"password": base64(password)}}));
    let marked = match tool {
        "helm" => return release(site, &[&secret]),
        "argocd-controller" => {
            let id = format!("shop:/Secret:{}/token", site.name);
            let tracked = annotated(&secret, "argocd.argoproj.io/tracking-id", &id);
            annotated(&tracked, KUBECTL_RECORD, &tracked.to_string())
        }
        "kustomize-controller" => labelled(&secret, "kustomize.toolkit.fluxcd.io/name", "apps"),
        _ => labelled(&secret, "kapp.k14s.io/app", "1700000000"),
    };
    site.write("theirs.json", &marked.to_string());
    site.kubectl(&format!("apply --server-side --force-conflicts --field-manager {tool} -f theirs.json")).ok();
}

const TOOLS: [&str; 4] = ["helm", "argocd-controller", "kustomize-controller", "kapp"];

#[test]
fn another_tools_secret_is_overwritten_only_with_take_over() {
    for tool in TOOLS {
        let site = Site::new();
        write_as(tool, &site, "theirs-1234");
        let input = [&token("ours-5678"), &config_map("other")];
        for line in ["diff", "update", "update --take-over=old", "update --preflight"] {
            let run = site.without_writes(|| site.with(&format!("{line} -o json"), &input));
            run.exits(1).reports(REFUSED).never_says("theirs-1234").never_says("ours-5678");
        }
        let untagged = format!("update -o json {}", site.input(&input));
        site.without_writes(|| site.run(&untagged)).exits(1).reports(REFUSED);
        assert_password(&site, "theirs-1234");

        site.with("update --take-over -o json", &input).ok().reports(SHARED);
        assert_password(&site, "ours-5678");
        assert_eq!(site.with("update -o json", &[&token("next")]).ok().codes(), [""; 0], "{tool}");
    }
}

#[test]
fn an_adopted_object_is_ours_until_the_tool_writes_it_again() {
    let sites = TOOLS.map(|tool| (tool, Site::new()));
    for (tool, site) in &sites {
        write_as(tool, site, "first");
        site.with("update -o json", &[&token("first")]).ok().reports(SHARED);
        site.assert_settled(&[&token("first")]);
    }
    await_next_second();
    for (tool, site) in &sites {
        write_as(tool, site, "rotated");
        site.without_writes(|| site.with("update -o json", &[&token("first")])).exits(1).reports(REFUSED);
        assert_password(site, "rotated");
        site.with("update --take-over", &[&token("first")]).ok();
        site.update(&[&token("second")]);
        assert_password(site, "second");
    }
}

#[test]
fn adopting_a_secret_gives_no_right_to_the_values_that_the_input_did_not_have() {
    let site = Site::new();
    write_as("helm", &site, "theirs");
    site.update(&[&secret("token", json!({}))]);
    site.update(&[&secret("token", json!({"another": "1"}))]);
    site.without_writes(|| site.with("update -o json", &[&token("ours")])).exits(1).reports(REFUSED);
    site.with("update --take-over", &[&token("ours")]).ok();
    assert_password(&site, "ours");
}

#[test]
fn helm_holds_only_what_its_live_release_has_and_all_that_it_marked_if_that_cannot_be_read() {
    let site = Site::new();
    let kept = annotated(&config_map("kept"), "helm.sh/resource-policy", "keep");
    release(&site, &[&token("theirs"), &kept]);
    release(&site, &[&token("theirs")]);
    let changed = config_map_of("kept", json!({"key": "ours"}));
    let blind = Proxy::new(&site, |it| if it.target.contains("owner") { Fault::Answer(403) } else { Fault::None });
    blind.site.with("update -o json", &[&changed]).exits(1).reports(REFUSED);
    assert_eq!(site.with("update -o json", &[&changed]).ok().codes(), [""; 0]);

    site.write("other/Chart.yaml", "{apiVersion: v2, name: other, version: 1.0.0}");
    helm(&site, "install other other").ok();
    let input = [&token("ours"), &changed];
    site.without_writes(|| site.with("update --from-helm other -o json", &input)).exits(1).reports(REFUSED);
    assert_eq!(site.with("update --from-helm app -o json", &input).ok().codes(), [""; 0]);
    assert_password(&site, "ours");
}

#[test]
fn an_adopted_object_is_not_pruned_while_a_helm_release_has_it() {
    let (site, other) = (Site::new(), config_map("other"));
    write_as("helm", &site, "theirs");
    site.with("update -o json", &[&token("theirs"), &other]).ok().reports(SHARED);
    assert_eq!(site.with("update -o json", &[&other]).ok().spared(), ["Secret token: other-tool"]);
    let blind = Proxy::new(&site, |it| if it.target.contains("owner") { Fault::Answer(403) } else { Fault::None });
    assert_eq!(blind.site.with("update -o json", &[&other]).exits(1).spared(), ["Secret token: unread"]);
    assert_password(&site, "theirs");

    site.sorts(&[&other], &[&token("")], || site.with("update --take-over", &[&other])).ok();
}

#[test]
fn a_hook_or_a_replacement_does_not_overwrite_it_either() {
    let site = Site::new();
    write_as("kapp", &site, "theirs");
    let replacement = with(&token("theirs"), json!({"type": "example.test/other"}));
    let replacement = annotated(&replacement, "deploy.gitops/on-immutable", "replace");
    let hook = |password| annotated(&token(password), "helm.sh/hook", "post-install,post-upgrade");
    for object in [&replacement, &hook("ours")] {
        site.without_writes(|| site.with("update -o json", &[object, &config_map("a")])).exits(1).reports(REFUSED);
    }
    site.with("update --take-over", &[&hook("ours"), &config_map("a")]).ok();
    site.update(&[&hook("next"), &config_map("b")]);
    assert_password(&site, "next");
}

#[test]
fn what_a_tool_creates_during_the_run_is_not_overwritten() {
    let hook = annotated(&token("ours"), "helm.sh/hook", "post-install");
    for object in [token("ours"), hook] {
        let site = Site::new();
        let proxy = Proxy::once(&site, "POST", "/leases", |site| {
            write_as("helm", site, "theirs");
            Fault::None
        });
        proxy.site.with("update -o json", &[&object]).exits(1).reports(REFUSED);
        assert_password(&site, "theirs");
    }
}

#[test]
fn a_saved_plan_and_a_deployfile_carry_the_consent() {
    let site = Site::new();
    write_as("kustomize-controller", &site, "theirs");
    site.with("diff --save-plan plan --plan-secrets -o json", &[&token("ours")]).exits(1).reports(REFUSED);
    assert!(!site.folder.path().join("plan").exists());
    site.with("diff --save-plan plan --plan-secrets --take-over", &[&token("ours")]).exits(10);
    site.run("update --plan plan").ok();
    assert_password(&site, "ours");

    let site = Site::new();
    write_as("helm", &site, "theirs");
    let update = |release: Value| {
        let release = with(&release, json!({"namespace": site.name, "paths": [site.input(&[&token("ours")])]}));
        let environments = json!({"prod": {"clusters": [{"context": "lab"}]}});
        let file = json!({"version": 1, "name": site.name, "releases": {"api": release}, "environments": environments});
        site.write("deployfile.yaml", &file.to_string());
        site.run("update --env prod -o json")
    };
    site.without_writes(|| update(json!({}))).exits(1).reports(REFUSED).says("fromHelm: app");
    update(json!({"options": {"takeOver": true}})).ok();
    assert_password(&site, "ours");
}

#[test]
fn a_rollback_skips_what_has_moved_to_another_tool() {
    let (site, settings) = (Site::new(), |value| config_map_of("settings", json!({"key": value})));
    site.update(&[&config_map("moved"), &settings("1")]);
    site.update(&[&settings("2")]);
    release(&site, &[&config_map_of("moved", json!({"key": "helm's"}))]);
    site.on_tag("rollback -o json").ok().reports("left-to-other-tool");
    let value = |name| site.live(&config_map(name))["data"]["key"].take();
    assert_eq!([value("moved"), value("settings")], ["helm's", "1"]);
}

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
