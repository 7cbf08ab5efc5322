//! `kubecfg.libsonnet`.

use serde_json::json;

use super::{Project, eval, value};

#[test]
fn the_library_is_built_in_hidden_and_found_after_the_users_paths() {
    assert_eq!(value("[kubecfg, (import 'internal:///kubecfg.libsonnet').isK8sObject(1)]"), json!([{}, false]));
    let project = Project::new().with("lib/kubecfg.libsonnet", "std.native('regexMatch')('b', 'abc')");
    assert_eq!(project.eval(&["-J", "lib", "--exec", "import 'kubecfg.libsonnet'"]).ok().json(), true);
}

#[test]
fn text_is_parsed_in_kubectls_dialect() {
    assert_eq!(value(r#"kubecfg.parseJson('{"a": [1.0, "\\/"]}')"#), json!({"a": [1, "/"]}));
    assert_eq!(value(r"kubecfg.parseYaml('a: 0644')"), json!([{"a": 420}]));
    assert_eq!(value(r"kubecfg.parseYaml('---\n- on\n---\n# nothing\n---\nb\n---\n')"), json!([[true], null, "b"]));
    assert_eq!(value("kubecfg.parseYaml('')"), json!([]));
    eval(r"kubecfg.parseYaml('a: 1\n---\nb: c: d')").exits(1).says("parseYaml: line 3 of the text");
}

#[test]
fn manifest_json_writes_as_go_does() {
    let expected = "{\n    \"a\": [],\n    \"b\": [\n        0.97,
        1e+21,\n        {}\n    ],\n    \"c\": \"\\u003c\\u0026\\u003eé\"\n}\n";
    assert_eq!(value("kubecfg.manifestJson({ c: '<&>é', b: [0.97, 1e21, {}], a: [] })"), expected);
    assert_eq!(
        value("[kubecfg.manifestJson([1], indent=0), kubecfg.manifestJson([1], 2)]"),
        json!(["[\n1\n]\n", "[\n  1\n]\n"])
    );
}

#[test]
fn manifest_yaml_writes_as_go_yaml_does() {
    assert_eq!(value(r"kubecfg.manifestYaml({ '\u00a0a': 1 })"), "\u{a0}a: 1\n");
    let code = r"kubecfg.manifestYaml({ k10: ['yes', 1000000], k9: 'a\nb\n', long: std.repeat('word ', 17) + 'end' })";
    let expected =
        format!("k9: |\n  a\n  b\nk10:\n- \"yes\"\n- 1000000\nlong: {}word\n  word end\n", "word ".repeat(15));
    assert_eq!(value(code), expected);
    assert_eq!(
        value(r"std.map(kubecfg.manifestYaml, ['a', 'a\nb', null, {}])"),
        json!(["a\n", "|-\n  a\n  b\n", "null\n", "{}\n"])
    );
}

#[test]
fn regular_expressions_are_gos() {
    assert_eq!(value(r"kubecfg.escapeStringRegex(@'\.+*?()|[]{}^$-#&~ /')"), r"\\\.\+\*\?\(\)\|\[\]\{\}\^\$-#&~ /");
    assert_eq!(value(r"[kubecfg.regexMatch('o+', 'foo'), kubecfg.regexMatch(@'\d', '٣')]"), json!([true, false]));
    let code = "[kubecfg.regexSubst('a(x*)b', '-ab-axxb-', to) for to in ['T', '$1', '$1W', '${1}W', '$$']]";
    assert_eq!(value(code), json!(["-T-T-", "--xx-", "---", "-W-xxW-", "-$-$-"]));
    eval("kubecfg.regexMatch('(', '')").exits(1).says("invalid regex: unclosed group");
}

#[test]
fn a_schema_is_checked_without_quoting_the_value() {
    let schema = "{ type: 'object', required: ['port'], properties: { port: { type: 'integer' } } }";
    assert_eq!(value(&format!("kubecfg.validateJSONSchema({{ port: 80 }}, {schema})")), true);
    let project = Project::new()
        .with("a.jsonnet", format!("std.native('validateJSONSchema')({{ port: std.extVar('p') }}, {schema})"));
    project.eval(&["a.jsonnet", "-V", "p=hunter2"]).exits(1).says("'/port'").says("integer").never_says("hunter2");
    eval("kubecfg.validateJSONSchema(1, { type: 3 })").exits(1).says("the schema is invalid");
}

const NESTED: &str = "
    local o(name, metadata={}) = { apiVersion: 'v1', kind: 'A', metadata: { name: name } + metadata };
    local all = { b: [o('b', { namespace: 'n' }), null], a: { apiVersion: 'v1', kind: 'List', items: [o('a')] } };";

#[test]
fn deep_map_keeps_the_shape_and_fold_visits_in_order() {
    let mapped = value(&format!("{NESTED} kubecfg.deepMap(function(it) it.metadata.name, all)"));
    assert_eq!(mapped, json!({"a": {"apiVersion": "v1", "kind": "List", "items": ["a"]}, "b": ["b", null]}));
    assert_eq!(value(&format!("{NESTED} kubecfg.fold(function(sum, it) sum + it.metadata.name, all, '>')")), ">ab");
    eval("kubecfg.deepMap(std.id, { a: 1 })").exits(1).says("found number");
}

#[test]
fn layouts_file_objects_and_refuse_a_clash() {
    let by_name = format!("{NESTED} std.objectFields(kubecfg.fold(kubecfg.layouts.gvkName, all, {{}})['v1.A'])");
    assert_eq!(value(&by_name), json!(["a", "b"]));
    let filed = value(&format!("{NESTED} kubecfg.fold(kubecfg.layouts.gvkNsName, [all, o('b')], {{}})['v1.A']"));
    assert_eq!([&filed["_"]["a"]["kind"], &filed["_"]["b"]["kind"], &filed["n"]["b"]["kind"]], ["A"; 3]);
    eval(&format!("{NESTED} kubecfg.fold(kubecfg.layouts.gvkName, [all, o('b')], {{}})")).exits(1).says("v1.A/b");
}

#[test]
fn to_overlay_extends_objects_and_replaces_all_else() {
    let code = "{ a: { b: [1], c: 1, d: self.c } } + kubecfg.toOverlay({ a: { b: [2], c: 2 }, e: { f: 1 } })";
    assert_eq!(value(code), json!({"a": {"b": [2], "c": 2, "d": 2}, "e": {"f": 1}}));
}

#[test]
fn dotted_paths_are_looked_up() {
    let code = "local o = { a: { b: 1, h:: 2, e: error 'unread' } }; [
        kubecfg.getPath(o, 'a.b'), kubecfg.getPath(o, 'a.h'), kubecfg.getPath(o, 'a.h', inc_hidden=false),
        kubecfg.getPath(o, 'a.b.c', 'none'), kubecfg.objectHasPath(o, 'a.e'), kubecfg.objectHasPath(o, 'a.h'),
        kubecfg.objectHasPathAll(o, 'a.h'), kubecfg.objectHasPathAll(o, 'x.y')]";
    assert_eq!(value(code), json!([1, 2, null, "none", true, false, true, false]));
}

#[test]
fn half_a_surrogate_pair_in_json_is_the_replacement_character() {
    let parsed = value(r#"std.parseJson(@'["\ud800", "\udc00a", "\ud800\ud83d\ude00", "\\ud800"]')"#);
    assert_eq!(parsed, json!(["\u{fffd}", "\u{fffd}a", "\u{fffd}😀", r"\ud800"]));
    let file = super::Project::new().with("a.json", r#"{"a": "\uDBFF\n"}"#);
    assert_eq!(file.eval(&["a.json"]).ok().json(), json!({"a": "\u{fffd}\n"}));
}

#[test]
fn kubecfgs_environment_variables_stand_in_for_the_image_flags() {
    let run = |how: &str, on_error: &str, flags: &[&str]| {
        let mut command = super::Project::new().command(&["eval", "--exec", "std.native('resolveImage')('NO IMAGE')"]);
        command.current_dir("/").env("KUBECFG_RESOLVE_IMAGES", how).env("KUBECFG_RESOLVE_IMAGES_ERROR", on_error);
        crate::support::Run::of(command.args(flags))
    };
    run("registry", "error", &[]).exits(1);
    run("registry", "", &[]).ok().says("warning");
    run("", "error", &[]).ok().never_says("warning");
    run("registry", "error", &["--resolve-images", "noop"]).ok().never_says("warning");
}
