//! A chart sees the cluster and the release as it would under `helm install` and `helm upgrade`.

use serde_json::{Value, json};

use super::{FACTS, command, run, write_chart};
use crate::support::objects::{config_map, secret, widget, widget_crd};
use crate::support::{Run, Site};

const PASSWORD: &str = r#"{{- $old := lookup "v1" "Secret" .Release.Namespace "admin" }}
apiVersion: v1
kind: Secret
metadata: {name: admin}
data:
  password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 20 | b64enc }}{{ end }}
"#;

fn facts(site: &Site) -> Value {
    site.live(&config_map("facts"))["data"].take()
}

#[test]
fn a_generated_password_stays_through_three_releases_and_a_rollback() {
    for helm in ["helm3", "helm"] {
        let site = Site::new();
        write_chart(&site, &[("templates/facts.yaml", FACTS), ("templates/password.yaml", PASSWORD)]);
        let update = |mode: &str| {
            let mut update =
                command(&site, helm, &format!("update --gc-tag {} --chart app --set mode={mode}", site.tag));
            // helm's own variables must not lead it to another cluster than the run's.
            Run::of(update.env("HELM_KUBECONTEXT", "elsewhere").env("HELM_KUBEAPISERVER", "https://127.0.0.1:1")).ok()
        };
        let password = || site.live(&secret("admin", json!({})))["data"]["password"].as_str().unwrap().to_owned();
        let (first, generated) = (update("a"), password());
        first.says("two renderings of the chart differ in Secret admin /data/password").never_says(&generated);
        let (release, kube) =
            (format!("{}/{}", site.name, site.tag), site.lab.api.get("/version")["gitVersion"].take());
        assert_eq!(
            facts(&site),
            json!({"release": release, "upgrade": "false", "kube": kube, "removed": "false", "mode": "a"})
        );
        for mode in ["b", "c"] {
            update(mode).never_says("warning");
        }
        site.without_writes(|| update("c"));
        site.on_tag("rollback").ok();
        assert_eq!([&facts(&site)["mode"], &facts(&site)["upgrade"]], ["b", "true"]);
        assert_eq!(password(), generated);
    }
}

#[test]
fn a_chart_brings_its_own_crd_and_counts_on_it_from_the_first_run() {
    for (helm, folder) in [("helm3", "crds"), ("helm", "crds"), ("helm", "templates")] {
        let site = Site::new();
        let (crd, object) =
            (widget_crd(&site.name, json!({})).to_string(), widget(&site.name, "a", json!({"size": 1})));
        let condition =
            format!("or (.Capabilities.APIVersions.Has \"{}.test/v1/Widget\") {}", site.name, folder != "crds");
        let template = format!("{{{{ if {condition} }}}}\n{object}\n{{{{ end }}}}");
        let found = "{apiVersion: v1, kind: ConfigMap, metadata: {name: facts}, \
                     data: {found: '{{ (lookup \"v1\" \"Namespace\" \"\" \"default\").kind }}' } }";
        let crd_file = format!("{folder}/crd.yaml");
        write_chart(&site, &[(&crd_file, &crd), ("templates/a.yaml", &template), ("templates/b.yaml", found)]);
        let update = || Run::of(&mut command(&site, helm, &format!("update --gc-tag {} --chart app", site.tag))).ok();
        update();
        assert_eq!((&site.live(&object)["spec"]["size"], &facts(&site)["found"]), (&json!(1), &json!("Namespace")));
        site.without_writes(update);
    }
}

#[test]
fn a_chart_that_fails_without_its_own_crd_installs_on_a_cluster_that_lacks_it() {
    let site = Site::new();
    let (crd, object) = (widget_crd(&site.name, json!({})).to_string(), widget(&site.name, "a", json!({"size": 1})));
    let check = r#"{{ if not (.Capabilities.APIVersions.Has "GROUP.test/v1") }}{{ fail "no CRD" }}{{ end }}"#;
    let template = format!("{}\n{object}", check.replace("GROUP", &site.name));
    write_chart(&site, &[("crds/crd.yaml", &crd), ("templates/a.yaml", &template)]);
    run(&site, &format!("update --gc-tag {} --chart app", site.tag)).ok();
    assert_eq!(site.live(&object)["spec"]["size"], 1);
}

#[test]
fn what_was_deployed_without_a_history_or_a_tag_is_upgraded() {
    let site = Site::new();
    write_chart(&site, &[("templates/facts.yaml", FACTS)]);
    for expected in ["false", "true"] {
        run(&site, "update --chart app --release-name shop").ok();
        assert_eq!(facts(&site)["upgrade"], expected);
    }
    let diff = format!("diff --gc-tag {} --chart app", site.tag);
    run(&site, &diff).exits(10).says("upgrade: \"false\"");
    site.create(&crate::support::objects::as_kubecfg_left_it(&config_map("older"), &site.tag));
    run(&site, &diff).exits(10).never_says("upgrade:");
    run(&site, "delete --chart app --release-name shop").ok();
    assert_eq!(facts(&site), Value::Null);
}

#[test]
fn validate_renders_for_the_cluster_and_only_warns_of_generated_values() {
    let site = Site::new();
    let needs_cluster = r#"{{ if not (lookup "v1" "Namespace" "" "default") }}{{ fail "no cluster" }}{{ end }}"#;
    write_chart(&site, &[("templates/password.yaml", PASSWORD), ("templates/check.yaml", needs_cluster)]);
    run(&site, "validate --chart app").ok().says("two renderings").says("1 object is valid");
    run(&site, "graph --chart app").exits(1).says("no cluster");
}

#[test]
fn a_plan_says_that_a_generated_value_will_overwrite_a_live_one() {
    let site = Site::new();
    let template =
        "apiVersion: v1\nkind: Secret\nmetadata: {name: admin}\nstringData:\n  password: x{{ randAlpha 20 }}";
    write_chart(&site, &[("templates/password.yaml", template)]);
    run(&site, &format!("update --gc-tag {} --chart app", site.tag)).ok().never_says("overwritten");
    let diff = run(&site, &format!("diff --gc-tag {} --chart app", site.tag)).exits(10);
    diff.says("the live value of /data/password will be overwritten");
}
