//! Reads the source of the input modules and of the laws of deleting, and fails if their files import each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

/// Every file of these modules is a node of the graph. `source` and `plan` are one node each, above them.
const MODULES: [&str; 5] = ["jsonnet", "fetch", "external", "decode", "plan/delete"];

/// For each module, such as `jsonnet::stdlib`, the modules that it declares or names by a path.
type Graph = BTreeMap<String, BTreeSet<String>>;

/// The text of each module, without its tests.
fn sources() -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = MODULES.iter().flat_map(|module| walkdir::WalkDir::new(root.join(module))).map(Result::unwrap);
    let read = |file: walkdir::DirEntry| {
        let name = file.path().strip_prefix(&root).unwrap().to_str()?.strip_suffix(".rs")?.trim_end_matches("/mod");
        let text = std::fs::read_to_string(file.path()).unwrap();
        Some((name.replace('/', "::"), text.split("mod tests {").next()?.to_owned()))
    };
    let above = [("source", "use crate::jsonnet;"), ("plan", "")];
    files.filter_map(read).chain(above.map(|(module, text)| (module.to_owned(), text.to_owned()))).collect()
}

fn graph(sources: &BTreeMap<String, String>) -> Graph {
    let path = Regex::new(r"\b(crate|super)((?:::\w+)*)(?:::\{([^}]*)\})?").unwrap();
    let parent = |module: &str| module.rsplit_once("::").map_or("", |(parent, _)| parent).to_owned();
    // An item, such as `jsonnet::Settings`, belongs to the longest part of its path that is a module.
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

/// The modules that are in a circle or import one: what is left once those that import nothing are taken away.
fn tangled(mut graph: Graph) -> Graph {
    while let Some(leaf) = graph.iter().find(|(_, imports)| imports.is_empty()).map(|(module, _)| module.clone()) {
        graph.remove(&leaf);
        graph.values_mut().for_each(|imports| _ = imports.remove(&leaf));
    }
    graph
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert_eq!(tangled(graph(&sources())), Graph::new());
}

#[test]
fn each_way_to_write_a_circle_is_noticed() {
    for line in ["use super::{edits, native};", "use super::Settings;", "crate::source::STDIN"] {
        let mut sources = sources();
        sources.get_mut("jsonnet::bounds").unwrap().push_str(line);
        assert!(tangled(graph(&sources)).contains_key("jsonnet::bounds"), "{line}");
    }
}
