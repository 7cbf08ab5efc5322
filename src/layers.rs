//! Reads the crate's source, and fails if its folders import each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

/// In these, not even files import each other in a circle, and none imports from the folder above.
const STRICT: [&str; 5] = ["input::jsonnet", "input::fetch", "input::external", "format::decode", "plan::delete"];

/// For each module, such as `input::jsonnet::stdlib`, the modules that it declares or names by a path.
type Graph = BTreeMap<String, BTreeSet<String>>;

/// The text of each module, without its tests.
fn sources() -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let read = |file: walkdir::DirEntry| {
        let name = file.path().strip_prefix(&root).unwrap().to_str()?.strip_suffix(".rs")?.trim_end_matches("/mod");
        let text = std::fs::read_to_string(file.path()).unwrap();
        let is_test = name.split('/').any(|part| matches!(part, "tests" | "layers" | "fuzz"));
        (!is_test).then(|| (name.replace('/', "::"), text.split("mod tests {").next().unwrap().to_owned()))
    };
    walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap).filter_map(read).collect()
}

fn graph(sources: &BTreeMap<String, String>) -> Graph {
    let path = Regex::new(r"\b(crate|super)((?:::\w+)*)(?:::\{([^}]*)\})?").unwrap();
    let parent = |module: &str| module.rsplit_once("::").map_or("", |(parent, _)| parent).to_owned();
    // An item, such as `input::Source`, belongs to the longest part of its path that is a module.
    let owner = |item: String| {
        let prefixes = std::iter::successors(Some(item), |it| Some(parent(it)).filter(|it| !it.is_empty()));
        prefixes.into_iter().find(|prefix| sources.contains_key(prefix))
    };
    let imports = |module: &String, text: &str| {
        let mut found: BTreeSet<String> = sources.keys().filter(|it| parent(it) == *module).cloned().collect();
        for named in path.captures_iter(text).filter(|named| named[0].contains("::")) {
            let start = if &named[1] == "super" { parent(module) } else { String::new() } + &named[2];
            let members = named.get(3).map_or("", |group| group.as_str()).split(',');
            found.extend(members.filter_map(|it| owner(format!("{start}::{}", it.trim()).trim_matches(':').into())));
        }
        found
    };
    sources.iter().map(|(module, text)| (module.clone(), imports(module, text))).collect()
}

fn folder(module: &str) -> &str {
    module.split("::").next().unwrap()
}

fn strict_file(module: &str) -> &str {
    match STRICT.iter().any(|it| module.strip_prefix(it).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))) {
        true => module,
        // It lies below the folder that declares it.
        false if module.starts_with("format::encode") => "format::encode",
        false => folder(module),
    }
}

/// The nodes that are in a circle or import one: what is left once those that import nothing are taken away.
fn tangled(modules: &Graph, node: fn(&str) -> &str) -> Graph {
    let mut graph = Graph::new();
    for (module, imports) in modules {
        let others = imports.iter().map(|it| node(it)).filter(|it| *it != node(module));
        graph.entry(node(module).to_owned()).or_default().extend(others.map(str::to_owned));
    }
    while let Some(leaf) = graph.iter().find(|(_, imports)| imports.is_empty()).map(|(node, _)| node.clone()) {
        graph.remove(&leaf);
        graph.values_mut().for_each(|imports| _ = imports.remove(&leaf));
    }
    graph
}

#[test]
fn nothing_imports_in_a_circle() {
    let modules = graph(&sources());
    assert_eq!([tangled(&modules, folder), tangled(&modules, strict_file)], [Graph::new(), Graph::new()]);
}

#[test]
fn each_way_to_write_a_circle_is_noticed() {
    for (module, line, node) in [
        ("input::jsonnet::bounds", "use super::{edits, native};", strict_file as fn(&str) -> &str),
        ("input::jsonnet::bounds", "use super::Settings;", strict_file),
        ("plan::delete::laws", "crate::plan::Draft", strict_file),
        ("object::id", "use crate::{plan::Plan, problem};", folder),
        ("report::text", "use crate::run::execute::Evidence;", folder),
    ] {
        let mut sources = sources();
        sources.get_mut(module).unwrap().insert_str(0, &format!("{line}\n"));
        assert!(tangled(&graph(&sources), node).contains_key(node(module)), "{line}");
    }
}
