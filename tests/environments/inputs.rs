//! What a release can be made of: jsonnet with variables, charts and encrypted files.

use serde_json::json;

use super::*;
use crate::lab::programs::program;

#[test]
fn variables_merge_by_layer_and_the_command_line_wins_from_any_directory() {
    let repo = Repo::new();
    repo.eu.write("project/lib/name.libsonnet", "'app'");
    repo.eu.write("outside/extra.libsonnet", "'found'");
    let data =
        "{region: std.extVar('region'), size: std.toString(size), image: image, extra: import 'extra.libsonnet'}";
    let app = format!(
        "function(size, image) {{apiVersion: 'v1', kind: 'ConfigMap', metadata: {{name: import 'name.libsonnet'}}, data: {data}}}"
    );
    repo.eu.write("project/app.jsonnet", &app);
    repo.eu.write(
        "project/deployfile.jsonnet",
        "{ version: 1, name: 'shop',
           releases: { app: { namespace: 'shop-{env}-{cluster}', paths: ['app.jsonnet'], jpath: ['lib'], extStr: { region: 'none' },
                              tlaStr: { image: 'old' }, tlaCode: { size: { cpu: 1, disks: [1, 2] } } },
                       debug: { paths: ['absent.yaml'] } },
           environments: { prod: { clusters: [{ context: 'eu' }, { context: 'us', extCode: { region: \"'u' + 's'\" } }],
                                   releases: { app: { tlaCode: { size: { disks: [3] } } }, debug: false } } } }",
    );
    let shown = repo.prod("show --project project -J outside -A image=new -o json").ok().json()["releases"].take();
    let object = |at: usize| json!([shown[at]["objects"][0]["metadata"], shown[at]["objects"][0]["data"]]);
    let data =
        |region| json!({"region": region, "size": "{\"cpu\": 1, \"disks\": [3]}", "image": "new", "extra": "found"});
    assert_eq!(object(0), json!([{"name": "app", "namespace": "shop-prod-eu"}, data("none")]));
    assert_eq!(object(1), json!([{"name": "app", "namespace": "shop-prod-us"}, data("us")]));
    assert_eq!(shown.as_array().unwrap().len(), 2);
}

#[test]
fn a_chart_gets_its_values_its_name_and_the_kinds_of_what_it_needs() {
    let repo = Repo::new();
    repo.eu.write("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n");
    let has = format!(".Capabilities.APIVersions.Has \"{}.test/v1/Widget\"", repo.eu.name);
    let template = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {{{{ .Release.Name }}}}}}\n\
         data:\n  values: {{{{ toJson .Values | quote }}}}\n  widgets: {{{{ {has} | quote }}}}\n"
    );
    repo.eu.write("chart/templates/app.yaml", &template);
    repo.eu.write("chart/templates/widget.yaml", &format!("{:#}", widget(&repo.eu.name, "w", json!({}))));
    repo.eu.write("values/prod.yaml", "image: {name: web, tag: old}\n");
    let chart =
        json!({"ref": "chart", "values": ["values/{env}.yaml"], "set": {"image": {"tag": "1.10"}, "a.count": 3}});
    let patch = json!({"releases": {"web": {"paths": null, "chart": chart, "needs": ["operator"]}}});
    repo.declare_with(&[("operator", &[&widget_crd(&repo.eu.name, json!({}))]), ("web", &[])], patch);
    let run = |line: &str| Run::of(repo.command(line).env("PATH", program("helm").parent().unwrap()));
    run("update --env prod").ok();
    let values = json!({"a": {"count": 3}, "image": {"name": "web", "tag": "1.10"}}).to_string();
    assert_eq!(repo.eu.live(&config_map("web"))["data"], json!({"values": values, "widgets": "true"}));
    repo.eu.without_writes(|| run("update --env prod")).ok();
}

#[test]
fn a_helm_release_is_taken_over_and_what_another_release_declares_of_it_stays() {
    let repo = Repo::new();
    let (moved, dropped) = (config_map("moved"), config_map("dropped"));
    crate::adopting::helm::release(&repo.eu, &[&settings(1), &moved, &dropped]);
    let patch = json!({"releases": {"app": {"fromHelm": "app"}, "other": {"needs": ["app"]}}});
    repo.declare_with(&[("app", &[&settings(2)]), ("other", &[&moved])], patch);
    repo.eu.sorts(&[&settings(1), &moved], &[&dropped], || repo.prod("update").ok().never_says("no later run"));
    assert_eq!(repo.owner(&moved), repo.tag("other"));
    crate::adopting::helm::helm(&repo.eu, "uninstall app").exits(1).says("not found");
    repo.assert_settled();
}

#[test]
fn from_helm_is_only_a_warning_on_a_cluster_that_has_nothing_of_the_release() {
    let repo = Repo::new();
    let template =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\ndata: {upgrade: '{{ .Release.IsUpgrade }}'}";
    repo.eu.write("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    repo.eu.write("chart/templates/all.yaml", template);
    let patch = json!({"releases": {"web": {"paths": null, "chart": {"ref": "chart"}, "fromHelm": "web"}}});
    repo.declare_with(&[("web", &[])], patch);
    let update = || Run::of(repo.command("update --env prod").env("PATH", program("helm").parent().unwrap()));
    repo.eu.create(&config_map("web"));
    update().exits(1).says("/web does not exist");
    repo.eu.remove(&config_map("web"));
    let mut filtered = repo.command("update --env prod -t ConfigMap/web");
    Run::of(filtered.env("PATH", program("helm").parent().unwrap())).exits(1).says("/web does not exist");
    update().ok().says("/web does not exist");
    assert_eq!(repo.eu.live(&config_map("web"))["data"], json!({"upgrade": "false"}));
}
