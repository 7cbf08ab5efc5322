//! Jsonnet's results, against those recorded from go-jsonnet in testdata/input/go-jsonnet.

use serde_json::{Value, json};

use super::{Project, eval, in_repository, value};

/// Each expression with its result, or `None` if it is an error.
fn recorded(table: &str) -> Vec<(String, Option<Value>)> {
    let text = std::fs::read_to_string(in_repository("testdata/input/go-jsonnet").join(table)).unwrap();
    let rows = text.lines().map(|line| line.split_once('\t').unwrap());
    rows.map(|(code, result)| (code.to_owned(), (result != "error").then(|| serde_json::from_str(result).unwrap())))
        .collect()
}

/// Jsonnet has only floats, however they are spelled.
fn as_floats(value: &Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.iter().map(as_floats).collect(),
        Value::Object(map) => map.iter().map(|(key, item)| (key.clone(), as_floats(item))).collect(),
        other => other.clone(),
    }
}

fn assert_agrees(table: &str) {
    let (values, errors): (Vec<_>, Vec<_>) = recorded(table).into_iter().partition(|(_, result)| result.is_some());
    let program = format!("[\n{}\n]", values.iter().map(|(code, _)| code.as_str()).collect::<Vec<_>>().join(",\n"));
    let results = Project::new().with("all.jsonnet", program).eval(&["all.jsonnet"]).ok().json();
    assert_eq!(results.as_array().unwrap().len(), values.len());
    for (index, (code, expected)) in values.iter().enumerate() {
        assert_eq!(Some(as_floats(&results[index])), expected.as_ref().map(as_floats), "{code}");
    }
    for (code, _) in errors {
        assert_eq!(eval(&code).never_says("internal error").code, Some(1), "{code}");
    }
}

#[test]
fn the_language_gives_go_jsonnets_results() {
    assert_agrees("language.tsv");
}

#[test]
fn the_standard_library_gives_go_jsonnets_results() {
    assert_agrees("std.tsv");
}

/// docs/jsonnet.md lists these. When one changes, so must that page.
#[test]
fn the_documented_differences_from_go_jsonnet_remain() {
    assert_eq!(value("{ a: 'x' } + { a+: 0.97 }"), json!({"a": "x0.97"}));
    eval("std.length([1 for x in [error 'read']])").exits(1).says("read");
    eval("std.startsWith('a', [])").exits(1).says("must be a string");
    eval("std.manifestYamlDoc({ a: error 'read' })").exits(1).says("read");
    eval("'%.0g' % 1").exits(1).says("out of range");
    eval("[1, 2, 3][::1.5]").exits(1).says("whole number");
    eval("[1, 2, 3][3 / 2]").exits(1).says("fractional");
    eval("1 << 255").exits(1).says("overflow");
}

#[test]
fn std_trace_goes_to_stderr_once() {
    let run = Project::new().with("a.jsonnet", "\n[std.trace('seen', x) for x in [1]]").eval(&["a.jsonnet"]).ok();
    assert_eq!((run.json(), run.stderr.as_str()), (json!([1]), "TRACE: seen\n"));
}
