//! What a bad input is told.

use super::{HEAD, Project, config_map, eval};
use crate::support::Run;

fn refused(name: &str, text: &str) -> Run {
    let run = Project::new().with(name, text).show(&[name]).exits(1);
    assert_eq!(run.stdout, "");
    run
}

#[test]
fn an_object_without_an_identity_gives_file_line_and_cause() {
    let cases = [
        ("apiVersion: v1\nkind: Pod\nmetadata: {}", "Pod has no metadata.name"),
        ("apiVersion: v1\nkind: Pod\nmetadata: {generateName: a-}", "only metadata.generateName"),
        ("apiversion: v1\nkind: Pod\nmetadata: {name: a}", "Pod a has no apiVersion"),
        ("apiVersion: v1\nmetadata: {name: a}", "has no kind"),
        ("apiVersion: v1\nkind: Pod\nmetadata: {name: 123}", "metadata.name must be a string, not a number"),
        ("apiVersion: v1\nkind: Pod\nmetadata: {name: a, namespace: no}", "metadata.namespace must be a string"),
        ("apiVersion: v1\nkind: List\nitem: []", "List has no items"),
    ];
    for (object, cause) in cases {
        refused("a.yaml", &format!("{HEAD}---\n# comment\n{object}\n")).says(cause).says("--> a.yaml:7\n");
    }
    refused("a.json", &format!("{}\n\n{}", config_map("a"), config_map(""))).says("--> a.json:3\n");
}

#[test]
fn a_leaf_that_is_no_object_gives_the_file_and_the_path_to_it() {
    let run = refused("a.jsonnet", "{ web: { 'my list': [null, { replicas: 3 }], 'if': true } }");
    run.says("found a number\n  --> a.jsonnet, at $.web[\"my list\"][1].replicas").says("at $.web[\"if\"]");
}

#[test]
fn every_broken_file_is_reported_in_one_run() {
    let project =
        Project::new().with("a.yaml", "a: b: c").with("b.json", "{").with("c.jsonnet", "{").with("d.yaml", HEAD);
    project.show(&["."]).exits(1).says("a.yaml:1").says("b.json:1").says("c.jsonnet:1");
}

#[test]
fn a_tab_in_the_indentation_gives_file_line_and_cause() {
    refused("a.yaml", &format!("{HEAD}spec:\n\tsize: 1\n")).says("a.yaml:6").says("tab in the indentation");
}

#[test]
fn a_template_left_in_gives_file_line_and_cause() {
    for body in ["v: {{ .Values.v }}\n", "{{- if .Values.on }}\nv: 1\n{{- end }}\n", "v: {{ .Release.Name }}-web\n"] {
        refused("a.yaml", &format!("{HEAD}{body}")).says("a.yaml:5").says("template that was not rendered");
    }
}

#[test]
fn no_yaml_error_quotes_a_secret() {
    let values = [
        "\"hunter2",
        "'hunter2' x",
        "hunter2: x",
        "*hunter2",
        "@hunter2",
        "[hunter2",
        "\"hunter2\\q\"",
        "!!int hunter2",
        "!!binary hunter2",
        "{{ hunter2 }}",
        "[!hunter2, a]",
        "!hunter2!x y",
        "hunter2\n hunter2: x",
        "hunter2\u{1}",
        "x\n  hunter2\n  b: c",
        "{<<: hunter2}",
        "x\n---\nhunter2",
    ];
    for value in values {
        let text = format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: a}}\nstringData:\n  a: {value}\n");
        refused("a.yaml", &text).says("--> a.yaml:").never_says("hunter2").never_says("panicked");
    }
}

#[test]
fn no_json_error_quotes_a_secret() {
    for value in ["hunter2", "\"hunter2", "\"hunter2\" \"b\"", "\"hunter2\\q\"", "\"hunter2\","] {
        let text = format!("{{\"kind\": \"Secret\",\n\"stringData\": {{\"a\": {value}}}}}");
        refused("a.json", &text).says("invalid JSON").says("--> a.json:2").never_says("hunter2");
    }
}

#[test]
fn no_jsonnet_error_quotes_a_secret() {
    let values = [
        "'hunter2' b: 1",
        "'hunter2",
        "'hunter2' + {}.b",
        "'hunter2\\q'",
        "std.base64Decode('hunter2')",
        "'hunter2' - 1",
    ];
    for value in
        values.into_iter().chain(["std.parseInt('hunter2')", "true && 'hunter2'", "[if true then 'hunter2': 1]"])
    {
        refused("a.jsonnet", &format!("{{ kind: 'Secret',\nstringData: {{ a: {value} }} }}"))
            .says("a.jsonnet:2")
            .never_says("hunter2");
    }
    let project = Project::new().with("values.json", "{\"a\": \"hunter2\" \"b\": 1}");
    project.show(&["-e", "import 'values.json'"]).exits(1).says("values.json:1").never_says("hunter2");
    project
        .show(&["-e", "std.extVar('a')", "--ext-code", "a='hunter2' 1"])
        .exits(1)
        .says("variable a")
        .never_says("hunter2");
}

#[test]
fn a_jsonnet_error_shows_the_source_line_and_a_short_trace() {
    let project = Project::new()
        .with("lib.libsonnet", "{\n  port(config):: 1 + config.prot,\n}\n")
        .with("app.jsonnet", "local lib = import 'lib.libsonnet';\n{\n  web: { port: lib.port({ port: 80 }) },\n}\n");
    let expected = "error: no such field: prot
  --> lib.libsonnet:2:22
  2 |   port(config):: 1 + config.prot,
    |                      ^
  from app.jsonnet:3:24
  while evaluating app.jsonnet, at $.web.port
  hint: there is a field with similar name present: port
";
    assert_eq!(project.show(&["app.jsonnet"]).exits(1).stderr, expected);
}

#[test]
fn each_kind_of_jsonnet_error_points_at_its_line() {
    let cases = [
        ("{ a: 1 b: 2 }", "expected ',' or '}'"),
        ("{ a: 1, a: 2 }", "duplicate field name"),
        ("{ [k]: 1 for k in ['a', 'a'] }", "duplicate field name"),
        ("nothing", "nothing"),
        ("error 'on purpose'", "on purpose"),
        ("assert 1 > 2 : 'too small'; 1", "too small"),
        ("1 + {}", "number + object"),
        ("if null then 1", "must be a boolean"),
        ("!1", "does not operate"),
        ("import 'gone.libsonnet'", "tried gone.libsonnet"),
        ("std.lenght([])", "length"),
    ];
    for (code, cause) in cases {
        refused("a.jsonnet", &format!("[\n{code},\n]"))
            .says(cause)
            .says("--> a.jsonnet:2:")
            .says(&format!("2 | {code},"));
    }
    eval("{ f(x): x }").exits(1).says("a function cannot be part of the result").says("at $.f");
}

#[test]
fn a_warning_cannot_send_escape_codes_to_the_terminal() {
    let text = format!("{}\"\\e[2J\": 1\n\"\\e[2J\": 2\n", super::HEAD);
    let run = super::Project::new().with("\u{1b}[2J.yaml", text).show(&["."]).ok().says("warning: ");
    assert!(!run.stderr.contains('\u{1b}'), "{:?}", run.stderr);
}

#[test]
fn a_slipped_quote_or_a_password_taken_for_code_is_not_printed() {
    for fields in ["user: 'admin,\n password: 'hunter2',", "password: 'abc'hunter2',", "a: 'x,\n b: 'hunter2,\n c: 1,"]
    {
        refused("a.jsonnet", &format!("{{\n kind: 'Secret',\n {fields}\n}}")).never_says("hunter2");
    }
    let project = Project::new().with("pw.txt", "hunter2");
    for flag in ["--ext-code=pw=hunter2", "--ext-code-file=pw=pw.txt"] {
        project.show(&["-e", "std.extVar('pw')", flag]).exits(1).says("--ext-str").never_says("hunter2");
    }
    project.show(&["-e", "import 'pw.txt'"]).exits(1).says("importstr").never_says("hunter2");
}

#[test]
fn two_objects_without_a_separator_are_an_error_on_every_route() {
    let both = format!("{HEAD}{}", HEAD.replace("name: a", "name: b"));
    refused("a.yaml", &both).says("a.yaml:7").says("`---`");
    for start in
        ["kind: A\nmetadata: {name: a}\napiVersion: v1\n", "<<: {b: c}\napiVersion: v1\nkind: A\nmetadata: {name: a}\n"]
    {
        refused("a.yaml", &format!("{start}kind: A\nmetadata: {{name: b}}\napiVersion: v1\n")).says("`---`");
    }
    let project = Project::new().with("a.yaml", both);
    for parse in ["std.parseYaml", "std.native('parseYaml')"] {
        project.show(&["-e", &format!("{parse}(importstr 'a.yaml')")]).exits(1).says("`---`");
    }
}

#[test]
fn nothing_beside_a_lists_items_is_lost_in_silence() {
    let list = format!("{{ apiVersion: 'v1', kind: 'List', items: [], extra: {} }}", config_map("b"));
    refused("a.jsonnet", &list).says("at $.extra");
    Project::new().with("a.yaml", "{apiVersion: v1, kind: List, x-common: &a {a: b}, items: []}").show(&["."]).ok();
    refused("a.yaml", "{apiVersion: a.test/v1, kind: AllowList, metadata: {generateName: a}, items: []}")
        .says("generateName");
}

#[test]
fn a_path_without_objects_and_other_warnings_reach_the_json() {
    let project =
        Project::new().with("a.yaml", format!("{HEAD}v: 1\nv: 2\n")).with("module/README", "").with("b.yaml", "");
    let run =
        project.run(&["diff", "--offline", "-o", "json", "--previous", "a.yaml", "a.yaml", "module", "b.yaml"]).ok();
    let warnings = run.json()["warnings"].to_string();
    for warning in ["is given twice", "module holds no objects", "b.yaml holds no objects"] {
        assert!(warnings.contains(warning), "{warnings}");
    }
}

#[test]
fn what_jsonnet_would_misread_is_refused() {
    eval(r"'\x41'").exits(1).says("unknown escape");
    eval("local a = { x: a }; std.trace(a, 1)").exits(1).says("nested deeper");
    let project =
        Project::new().with("a.yaml", HEAD).with("big.yaml", "id: 9007199254740993").with("wide", [0xff, 0xfe]);
    project.show(&["a.yaml", "--overlay", "big.yaml"]).exits(1).says("would round");
    project.eval(&["--exec", "std.extVar('a')", "--ext-str-file", "a=wide"]).exits(1).says("--> wide");
}

#[test]
fn a_value_that_is_taken_for_a_name_is_hidden_where_there_is_a_secret() {
    let cases = [
        ("hunter2", "undefined local: (hidden)"),
        ("my-hunter2-x, b: hunter22", "undefined local: (hidden)"),
        ("x.hunter2", "undefined local: (hidden)"),
        ("correct hunter2 staple", "syntax error"),
        ("admin:hunter2", "syntax error"),
        ("{ [value + '2']: 1 }[value]", "no such field: (hidden)"),
        ("self['hunter2']", "no such field: (hidden)"),
        ("'%(hunter2)s' % {}", "no such field: (hidden)"),
        ("[1][value]", "index"),
        ("{ [key]: 1 for key in [value, value] }", "duplicate field name: (hidden)"),
    ];
    for (code, message) in cases {
        let file = format!("local value = 'hunter2';\n{{ kind: 'Secret',\ndata: {{ a: {code} }} }}");
        refused("a.jsonnet", &file).says(message).says("a.jsonnet:3").says("data: { a: ").never_says("hunter");
    }
    // The Secret is in another file than the slip.
    let project = Project::new()
        .with("a.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: a}}")
        .with("values.libsonnet", "{ a: hunter2 }");
    for args in [
        &["a.yaml", "--overlay-code", "{ data+: { a: hunter2 } }"][..],
        &["-e", "{ kind: 'Secret', data: import 'values.libsonnet' }"],
        &["-e", "std.parseYaml(importstr 'a.yaml') { data: import 'values.libsonnet' }"],
    ] {
        project.show(args).exits(1).says("undefined local: (hidden)").never_says("hunter");
    }
    refused("a.jsonnet", "{ kind: 'Secret', a: self.kinb }").says("no such field: kinb").says("present: kind");
}
