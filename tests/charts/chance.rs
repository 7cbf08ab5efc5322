//! What a chart generates stays while the chart and its values do.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde_json::{Value, json};

use super::{FACTS, command, helm, run, update, write_chart};
use crate::lab::programs::path_with;
use crate::support::objects::*;
use crate::support::{Run, Site};

fn generated(name: &str) -> Value {
    secret(name, json!({"password": "{{ randAlphaNum 20 }}"}))
}

/// A random test as podinfo has, a password, pods that restart by chance, and the time.
fn templates() -> String {
    let test = annotated(&pod("test-{{ randAlphaNum 5 | lower }}", running(image("test"))), "helm.sh/hook", "test");
    let annotations = json!({"rollme": "{{ randAlphaNum 8 }}", "at": "{{ now | unixEpoch }}"});
    let web = with(&deployment("web"), json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}));
    [test, generated("session"), web].map(|it| format!("{it:#}\n---\n")).concat()
}

fn values(site: &Site) -> [Value; 2] {
    [site.live(&generated("session"))["data"].take(), site.live(&deployment("web"))["spec"]["template"].take()]
}

#[test]
fn the_same_chart_again_writes_nothing_and_a_changed_one_lists_what_it_generates_anew() {
    let site = Site::new();
    write_chart(&site, &[("templates/all.yaml", &templates()), ("templates/facts.yaml", FACTS)]);
    update(&site, "").ok();
    let first = values(&site);
    site.without_writes(|| update(&site, "")).ok().never_says("warning");
    site.remove(&generated("session"));
    update(&site, "").ok();
    assert_eq!(values(&site), first);

    let diff = run(&site, &format!("diff --gc-tag {} --chart app --set mode=new -o json", site.tag)).exits(10).json();
    let anew = Vec::from_iter(diff["generatedAnew"].as_array().unwrap().iter().map(|it| it["field"].as_str().unwrap()));
    assert!(
        anew.contains(&"/data/password") && anew.contains(&"/spec/template/metadata/annotations/rollme"),
        "{anew:?}"
    );
    update(&site, "--set mode=new").ok();
    assert!(values(&site).iter().zip(&first).all(|(now, before)| now != before));
    site.on_tag("rollback").ok();
    site.without_writes(|| update(&site, "")).ok();
    assert_eq!(values(&site), first);

    for line in ["init -q", "add app", "-c user.name=a -c user.email=a@example.test commit -qm first"] {
        let mut git = Command::new("git");
        Run::of(git.args(line.split(' ')).current_dir(site.folder.path()).env("GIT_CONFIG_GLOBAL", "/dev/null")).ok();
    }
    run(&site, "diff --offline --previous-rev HEAD --chart app").ok();
    site.write("app/Chart.yaml", "{apiVersion: v2, name: app, version: 2.0.0}");
    run(&site, "diff --offline --previous-rev HEAD --chart app")
        .exits(10)
        .says("Generates anew")
        .says("1.0.0 -> 2.0.0");
}

#[test]
fn a_password_that_data_uses_outlasts_a_failed_install_and_a_change() {
    let site = Site::new();
    let mut database = workload("StatefulSet", "db", mounting(&generated("db")));
    let template = with(&claim("data"), json!({"apiVersion": null, "kind": null}));
    (database["spec"]["volumeClaimTemplates"], database["spec"]["serviceName"]) = (json!([template]), json!("db"));
    let port = r#"{apiVersion: v1, kind: Service, metadata: {name: a, annotations: {argocd.argoproj.io/sync-wave: "1"} }, spec: {ports: [{port: {{ .Values.port }} }] } }"#;
    let all = format!("{:#}\n---\n{:#}\n---\n{database:#}\n---\n{port}", generated("db"), generated("session"));
    write_chart(&site, &[("templates/all.yaml", &all)]);
    let passwords = || ["db", "session"].map(|name| site.live(&generated(name))["data"]["password"].take());
    update(&site, "--set port=99999 --wait=false").exits(1);
    let first = passwords();
    assert!(first.iter().all(Value::is_string));
    update(&site, "--set port=80 --wait=false").ok();
    assert_eq!(passwords(), first);

    update(&site, "--set port=81 --wait=false -o json").ok().reports("generated-values-kept");
    assert_eq!([0, 1].map(|at| passwords()[at] == first[at]), [true, false]);
    site.edit(&generated("db"), json!({"stringData": {"password": "set by hand"}}));
    update(&site, "--set port=81 --wait=false").ok();
    assert_eq!(passwords()[0], base64("set by hand"));
    site.on_tag("rollback 2 --wait=false -o json").ok().reports("edited-values-kept");
    assert_eq!(passwords(), [base64("set by hand").into(), first[1].clone()]);
    let diff = site.on_tag("rollback 2 --wait=false --dry-run --delete-data Secret/db -o json").ok().json();
    assert_eq!((&diff["changes"][0]["name"], &diff["warnings"]), (&json!("db"), &json!([])));
    update(&site, "--set port=82 --wait=false --delete-data Secret/db").ok().never_says("warning");
    assert_ne!(passwords()[0], base64("set by hand"));
}

#[test]
fn a_rollback_keeps_an_edited_password_however_it_was_set() {
    let site = Site::new();
    let secrets =
        ["applied", "untracked", "recorded"].map(|name| annotated(&generated(name), "deploy.gitops/data", "true"));
    let [applied, untracked, recorded] = &secrets;
    let mode = config_map_of("mode", json!({"mode": "{{ .Values.mode }}"}));
    write_chart(
        &site,
        &[("templates/all.yaml", &format!("{applied:#}\n---\n{untracked:#}\n---\n{recorded:#}\n---\n{mode:#}"))],
    );
    update(&site, "--set mode=a").ok();
    let by_hand = json!({"stringData": {"password": "set by hand"}});
    site.lab.api.ok(Method::PATCH, &format!("{}?fieldManager=argocd-server", site.path(recorded)), &by_hand);
    update(&site, "--set mode=b").ok();
    site.write("edit.json", &object("v1", "Secret", "applied", by_hand.clone()).to_string());
    site.kubectl("apply --server-side --validate=false -f edit.json").ok();
    site.edit(untracked, with(&by_hand, json!({"metadata": {"managedFields": [{}]}})));
    for revision in [1, 2] {
        site.on_tag(&format!("rollback {revision} -o json")).ok().reports("edited-values-kept");
        let passwords = secrets.each_ref().map(|it| site.live(it)["data"]["password"].take());
        assert_eq!(passwords, [(); 3].map(|()| base64("set by hand")));
    }
}

#[test]
fn a_rollback_keeps_an_edited_password_that_only_the_newer_revision_has_or_gives_to_data() {
    let site = Site::new();
    let older =
        format!("{:#}\n---\n{:#}", generated("db"), annotated(&generated("keys"), "deploy.gitops/data", "true"));
    write_chart(&site, &[("templates/all.yaml", &older)]);
    update(&site, "").ok();
    let mut pod = mounting(&generated("db"));
    pod["volumes"].as_array_mut().unwrap().push(json!({"name": "data", "persistentVolumeClaim": {"claimName": "a"}}));
    let keys =
        secret("keys", json!({"password": "{{ randAlphaNum 20 }}", "extra": "{{ randAlphaNum 20 }}", "mode": "a"}));
    let keys = annotated(&keys, "deploy.gitops/data", "true");
    let newer = format!("{:#}\n---\n{keys:#}\n---\n{:#}", generated("db"), workload("Deployment", "db", pod));
    write_chart(&site, &[("templates/all.yaml", &newer)]);
    update(&site, "").ok();
    site.edit(&generated("db"), json!({"stringData": {"password": "set by hand"}}));
    site.edit(&keys, json!({"stringData": {"extra": "set by hand"}}));
    site.on_tag("rollback").ok();
    assert_eq!(site.live(&generated("db"))["data"]["password"], base64("set by hand"));
    let data = site.live(&keys)["data"].take();
    assert_eq!((&data["extra"], &data["mode"]), (&base64("set by hand").into(), &Value::Null));
}

#[test]
fn a_rollback_undoes_a_given_password_whoever_has_applied_an_earlier_one() {
    let site = Site::new();
    let db = annotated(&secret("db", json!({"password": "{{ .Values.mode }}"})), "deploy.gitops/data", "true");
    let fails = annotated(&service("a", json!({"ports": [{"port": 99999}]})), "argocd.argoproj.io/sync-wave", "1");
    let all = format!("{db:#}\n---\n{{{{ if .Values.fails }}}}\n{fails:#}\n{{{{ end }}}}");
    write_chart(&site, &[("templates/all.yaml", &all)]);
    let password = || site.live(&db)["data"]["password"].take();
    super::helm_on(&site, "helm", &format!("install {} app", site.tag)).ok();
    update(&site, &format!("--from-helm {}", site.tag)).ok();
    update(&site, "--set mode=second").ok();
    site.on_tag("rollback").ok();
    assert_eq!(password(), base64("plain"));

    site.write("edit.json", &object("v1", "Secret", "db", json!({"stringData": {"password": "by hand"}})).to_string());
    site.kubectl("apply --server-side --force-conflicts --validate=false -f edit.json").ok();
    update(&site, "--set mode=third,fails=true --rollback-on-failure --preflight=false").exits(1).says("runs again");
    assert_eq!(password(), base64("by hand"));
    for mode in ["fourth", "fifth"] {
        update(&site, &format!("--set mode={mode}")).ok();
    }
    site.on_tag("rollback").ok();
    assert_eq!(password(), base64("fourth"));
}

#[test]
fn a_chart_inside_jsonnet_or_a_kustomization_keeps_what_it_has_generated_while_code_around_it_changes() {
    let code = "local all = (import 'kubecfg.libsonnet').parseHelmChart(importbin 'app-1.0.0.tgz', 'shop', '', {mode: 'MODE'});
                [all, {apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'beside'}, data: {size: 'SIZE'}}]";
    let kustomization =
        "{helmGlobals: {chartHome: .}, helmCharts: [{name: app, releaseName: shop, valuesInline: {mode: MODE}}],
                          configMapGenerator: [{name: beside, literals: [size=SIZE]}]}";
    for (file, text, path) in [("main.jsonnet", code, "main.jsonnet"), ("kustomization.yaml", kustomization, ".")] {
        let site = Site::new();
        write_chart(
            &site,
            &[("templates/all.yaml", &format!("{:#}\n---\n{:#}", generated("session"), deployment("web")))],
        );
        helm(&site, "package app");
        let update = |mode: &str, size: &str| {
            site.write(file, &text.replace("MODE", mode).replace("SIZE", size));
            let mut update = command(&site, "helm", &format!("update --gc-tag {} {path}", site.tag));
            Run::of(update.env("PATH", path_with(&["helm", "kustomize"]))).ok()
        };
        update("a", "1");
        let first = values(&site);
        site.without_writes(|| update("a", "1"));
        update("a", "2");
        assert_eq!(values(&site), first, "{file}");
        update("b", "2");
        assert_ne!(values(&site), first, "{file}");
    }
}

#[test]
fn what_an_upgrade_does_not_write_stays_through_a_takeover_a_filter_and_a_rollback() {
    let site = Site::new();
    let once = format!(
        "{{{{ if not (lookup `v1` `Secret` .Release.Namespace `once`) }}}}\n{:#}\n{{{{ end }}}}",
        generated("once")
    );
    let early = format!("{:#}", annotated(&generated("early"), "helm.sh/hook", "pre-install"));
    let user = format!("{:#}", workload("Deployment", "web", mounting(&generated("early"))));
    let db = annotated(&secret("db", json!({"password": "{{ $p }}"})), "deploy.gitops/data", "true");
    let app = secret("app", json!({"url": "pg://app:{{ $p }}@{{ .Values.mode }}"}));
    let all = format!("{once}\n---\n{early}\n---\n{user}\n---\n{{{{ $p := randAlphaNum 16 }}}}\n{db:#}\n---\n{app:#}");
    write_chart(&site, &[("templates/all.yaml", &all)]);
    super::helm_on(&site, "helm", &format!("install {} app", site.tag)).ok();
    let passwords = || ["once", "early", "db"].map(|name| site.live(&generated(name))["data"]["password"].take());
    let first = passwords();
    update(&site, &format!("--from-helm {}", site.tag)).ok();
    update(&site, "--set mode=new -t Secret/app").ok();
    site.without_writes(|| update(&site, "--set mode=new -t Secret/app")).ok();
    let password = String::from_utf8(BASE64_STANDARD.decode(first[2].as_str().unwrap()).unwrap()).unwrap();
    assert_eq!(site.live(&app)["data"]["url"], base64(&format!("pg://app:{password}@new")));
    update(&site, "--set mode=newer").ok();
    site.on_tag("rollback").ok();
    assert_eq!(passwords(), first);
}

#[test]
fn a_change_that_shows_only_in_an_upgrade_or_beside_a_password_that_is_looked_up_is_one() {
    let site = Site::new();
    let (host, migration) = (config_map_of("host", json!({"name": "old"})), config_map("migration"));
    let password =
        "dig `data` `password` (randAlphaNum 16 | b64enc) (lookup `v1` `Secret` .Release.Namespace `db`) | b64dec";
    let url = "pg://app:{{ $p }}@{{ (lookup `v1` `ConfigMap` .Release.Namespace `host`).data.name }}";
    let db = secret("db", json!({"password": "{{ $p }}", "url": url}));
    let migrates = format!("{{{{ if and .Release.IsUpgrade .Values.migrate }}}}\n{migration:#}\n{{{{ end }}}}");
    write_chart(&site, &[("templates/all.yaml", &format!("{{{{ $p := {password} }}}}\n{db:#}\n---\n{migrates}"))]);
    site.create(&host);
    update(&site, "").ok();
    update(&site, "--set migrate=true").ok();
    assert!(site.uid(&migration).is_some());
    site.edit(&host, json!({"data": {"name": "new"}}));
    update(&site, "--set migrate=true").ok();
    assert!(BASE64_STANDARD.decode(site.live(&db)["data"]["url"].as_str().unwrap()).unwrap().ends_with(b"@new"));
}

#[test]
fn values_from_a_pipe_reach_every_rendering() {
    let site = Site::new();
    let facts = config_map_of("facts", json!({"mode": "{{ .Values.mode }}", "random": "{{ randAlphaNum 9 }}"}));
    write_chart(&site, &[("templates/all.yaml", &format!("{facts:#}"))]);
    for mode in ["first", "second"] {
        let mut piped =
            command(&site, "helm", &format!("update --gc-tag {} --chart app --values /dev/stdin", site.tag));
        Run::with_stdin(&mut piped, format!("mode: {mode}").as_bytes()).ok();
        assert_eq!(site.live(&facts)["data"]["mode"], mode);
    }
}

#[test]
fn a_chart_that_gets_anothers_generated_password_keeps_it_and_is_stable() {
    let site = Site::new();
    let both = secret("{{ .Release.Name }}", json!({"password": "{{ .Values.given | default (randAlphaNum 20) }}"}));
    write_chart(&site, &[("templates/all.yaml", &format!("{both:#}"))]);
    helm(&site, "package app");
    let code = "local render(name, values) = (import 'kubecfg.libsonnet').parseHelmChart(importbin 'app-1.0.0.tgz', name, '', values);
        local cache = render('cache', {mode: std.extVar('mode')}), first = std.flattenArrays(std.objectValues(cache))[0];
        [cache, render('app', {given: first.stringData.password})]";
    site.write("main.jsonnet", code);
    let update = || {
        let line = format!("update --gc-tag {} main.jsonnet --ext-str-file mode=/dev/stdin", site.tag);
        Run::with_stdin(&mut command(&site, "helm", &line), b"piped").ok()
    };
    update();
    site.without_writes(update);
    assert_eq!(site.live(&generated("app"))["data"], site.live(&generated("cache"))["data"]);
}

#[test]
fn a_hook_with_the_name_of_datas_secret_costs_no_password() {
    let site = Site::new();
    let database = annotated(&generated("db"), "deploy.gitops/data", "true");
    let early = annotated(&database, "helm.sh/hook", "pre-upgrade");
    write_chart(&site, &[("templates/all.yaml", &format!("{database:#}\n---\n{early:#}"))]);
    update(&site, "").ok();
    let password = || site.live(&database)["data"]["password"].take();
    let first = password();
    site.edit(&database, json!({"data": {"password": null}}));
    update(&site, "--set mode=a").ok();
    assert_eq!(password(), first);
    site.edit(&database, json!({"stringData": {"password": "set by hand"}}));
    update(&site, "--set mode=b").ok();
    assert_eq!(password(), base64("set by hand"));
}
