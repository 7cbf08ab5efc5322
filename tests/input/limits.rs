//! Hostile inputs end in an error that names the limit, and large honest ones load.

use super::{HEAD, Project, config_map, eval, names, value};

#[test]
fn an_alias_bomb_is_refused() {
    let level = |n: usize| format!("l{n}: &l{n} [{}]\n", vec![format!("*l{}", n - 1); 9].join(", "));
    let text = format!("{HEAD}l0: &l0 {{a: lol}}\n{}", (1..20).map(level).collect::<String>());
    Project::new().with("a.yaml", text).show(&["a.yaml"]).exits(1).says("aliases expand past the limit");
}

#[test]
fn deep_nesting_is_refused_in_every_format() {
    let chained: String = (1..300).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    let cases = [
        ("a.yaml", "[".repeat(200_000)),
        ("a.yaml", "- ".repeat(200_000)),
        ("a.yaml", format!("a0: &a0 1\n{chained}")),
        ("a.json", "[".repeat(200_000)),
        ("a.json", "{\"a\":".repeat(200_000)),
        ("a.jsonnet", "[".repeat(200_000)),
        ("a.jsonnet", "-(".repeat(200_000)),
        ("a.jsonnet", "1 + ".repeat(200_000) + "1"),
        ("a.jsonnet", format!("{{}}{}", ".a()".repeat(200_000))),
    ];
    for (name, text) in cases {
        Project::new().with(name, text).show(&[name]).exits(1).says("nested deeper than the limit of");
    }
}

#[test]
fn nesting_just_within_the_limits_loads() {
    let nested = "[".repeat(190) + &config_map("a") + &"]".repeat(190);
    let locals = format!("local a = {};{}", config_map("a"), "local b = a; local a = b;".repeat(2000)) + "a";
    for (name, text) in [("a.yaml", &nested), ("a.json", &nested), ("a.jsonnet", &nested), ("a.jsonnet", &locals)] {
        assert_eq!(names(Project::new().with(name, text).show(&[name])), ["a"]);
    }
    assert_eq!(value(&("1 + ".repeat(9000) + "1")), 9001);
}

#[test]
fn endless_recursion_is_refused() {
    for code in [
        "local f(n) = 1 + f(n + 1); f(0)",
        "local f(n) = f(n + 1) tailstrict; f(0)",
        "local o = { x: (self { y: 1 }).x }; o.x",
        "local a(n) = [a(n + 1)[0]]; a(0)[0]",
    ] {
        eval(code).exits(1).says("recursion is deeper than the limit");
    }
    eval("local a = a; a").exits(1).says("infinite recursion");
    Project::new().with("a.jsonnet", "import 'a.jsonnet'").show(&["."]).exits(1).says("infinite recursion");
}

#[test]
fn an_endless_value_is_refused_by_all_that_walks_it() {
    eval("{ x: self }").exits(1).says("limit of 200 levels").says("$.x.x.x");
    let walks = ["o == o", "a < a", "'' + o", "'%s' % [a]", "std.prune(o)", "std.sort([a, a])", "std.member(a, a)"];
    let writers =
        ["std.manifestJson(o)", "std.manifestYamlDoc(o)", "kubecfg.manifestYaml(o)", "std.flattenDeepArray(a)"];
    for code in walks.into_iter().chain(writers) {
        eval(&format!("local o = {{ x: self }}, a = [a]; {code}")).exits(1).says("than the limit of");
    }
}

#[test]
fn a_huge_string_or_array_is_refused_before_it_is_built() {
    let doubled = |start| format!("std.length(std.foldl(function(it, _) it + it, std.range(1, 60), {start}))");
    let builders =
        ["std.repeat('x', 1e12)", "std.repeat([1], 1e12)", "std.range(1, 2e9)", "std.makeArray(1e12, std.id)"];
    for code in
        builders.map(str::to_owned).into_iter().chain([doubled("'x'"), doubled("[1]"), "'%9999999999d' % 1".into()])
    {
        eval(&code).exits(1).says("limit of");
    }
}

#[test]
fn a_file_past_the_size_limit_is_refused_unread() {
    let project = Project::new();
    std::fs::File::create(project.path("a.yaml")).unwrap().set_len((1 << 30) + 1).unwrap();
    project.show(&["a.yaml"]).exits(1).says("size limit of 1 GiB");
}

#[test]
fn many_documents_with_aliases_load() {
    let document = |n| format!("---\n{{apiVersion: v1, kind: A, metadata: &m {{name: a{n}}}, copy: *m}}\n");
    let project = Project::new().with("a.yaml", (0..5000).map(document).collect::<String>());
    assert_eq!(names(project.show(&["a.yaml"])).len(), 5000);
}

#[test]
fn an_evaluation_that_outgrows_its_memory_ends_with_an_error() {
    for code in [
        "[null for a in std.range(1, 1e5) for b in std.range(1, 1e5)]",
        "{ ['%1000d-%d' % [a, b]]: a for a in std.range(1, 1e5) for b in std.range(1, 1e5) }",
        "std.foldl(function(o, _) o + o, std.range(1, 40), { a: 1 })",
        "std.length(std.foldl(function(list, _) [list], std.range(1, 4e7), []))",
    ] {
        let run = Project::new().eval(&["--jsonnet-memory", "48Mi", "--exec", code]);
        run.exits(1).says("memory limit of 48 MiB").says("--jsonnet-memory");
    }
}

#[test]
fn an_evaluation_without_end_is_stopped_and_reported_once() {
    let fibonacci = "local fib(n) = if n < 2 then n else fib(n - 1) + fib(n - 2); fib(60)";
    let project = Project::new().with("a.jsonnet", fibonacci).with("b.jsonnet", fibonacci);
    let run = project.show(&["--jsonnet-timeout", "50ms", "."]).exits(1).says("--jsonnet-timeout");
    assert_eq!(run.stderr.matches("time limit of 50ms").count(), 1, "{}", run.stderr);
    let twins = "local tree = std.foldl(function(it, _) [it, it], std.range(1, 60), 0); tree == tree";
    project.eval(&["--jsonnet-timeout", "50ms", "--exec", twins]).exits(1).says("time limit of 50ms");
}

#[test]
fn the_flags_raise_the_limits() {
    let code = "std.length([null for a in std.range(1, 200) for b in std.range(1, 200)])";
    let run = |flags: &[&str]| Project::new().eval(&[&["--exec", code], flags].concat());
    assert_eq!(run(&["--jsonnet-memory", "64GiB", "--jsonnet-timeout", "2h"]).ok().json(), 40_000);
    run(&["--jsonnet-memory", "16"]).exits(2).says("such as 512Mi");
}
