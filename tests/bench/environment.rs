//! An environment of 50 releases, beside the same objects under one tag, and beside helm for each release in turn.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::lab::fleet::{fleet, stream};
use crate::lab::programs::program;
use crate::measure::{Bench, Sample, Task, Tool};
use crate::table::Table;

const RELEASES: usize = 50;
/// With its Namespace, a release has 21 objects.
const APPS: usize = 4;

pub fn environment(rounds: usize) {
    let (bench, mut table) = (Bench::start(), Table::default());
    let version = Command::new(program("helm")).args(["version", "--short"]).output().expect("helm runs");
    println!("helm {}", String::from_utf8_lossy(&version.stdout));
    let tools = [Tool::Deploy, Tool::OneTag, Tool::Helm];
    for tool in tools {
        install(&bench, tool, &format!("warm-{tool:?}").to_lowercase(), 1);
    }
    for turn in 0..rounds * tools.len() {
        let (tool, name) = (tools[(turn + turn / tools.len()) % tools.len()], format!("shop-{turn}"));
        table.add("50 releases, first install", tool, install(&bench, tool, &name, RELEASES));
        // These runs are short, so there are more of them.
        for _ in 0..if tool == Tool::Helm { 0 } else { 3 } {
            table.add("50 releases, nothing changed", tool, install(&bench, tool, &name, RELEASES));
        }
        // Whatever stayed would slow the searches of the tools that come later.
        (0..RELEASES).for_each(|number| bench.clear(&fleet(&format!("{name}-{number}"), APPS, 0)));
    }
    table.print();
}

fn install(bench: &Bench, tool: Tool, name: &str, releases: usize) -> Sample {
    let folder = bench.lab.folder.join(name);
    let write = |file: &str, text: String| {
        let path = folder.join(file);
        fs::create_dir_all(path.parent().expect("it is in a folder"))
            .and_then(|()| fs::write(path, text))
            .expect("the lab's folder is writable");
    };
    let namespaces: Vec<String> = (0..releases).map(|number| format!("{name}-{number}")).collect();
    match tool {
        Tool::Deploy => {
            let release = |namespace: &String| {
                write(&format!("{namespace}.yaml"), stream(&fleet(namespace, APPS, 0)));
                (namespace.clone(), json!({"namespace": namespace, "paths": [format!("{namespace}.yaml")]}))
            };
            let releases: Value = namespaces.iter().map(release).collect();
            let environments = json!({"bench": {"clusters": [{"context": "lab"}]}});
            let deployfile = json!({"version": 1, "name": name, "releases": releases, "environments": environments});
            write("deployfile.yaml", format!("{deployfile:#}"));
            let mut deploy = bench.command(env!("CARGO_BIN_EXE_deploy"));
            deploy.current_dir(&folder).args(["update", "--env", "bench"]);
            bench.in_turn(vec![deploy])
        }
        Tool::Helm => bench.in_turn(namespaces.iter().map(|it| bench.helm(it, &fleet(it, APPS, 0))).collect()),
        _ => {
            let objects: Vec<Value> = namespaces.iter().flat_map(|namespace| fleet(namespace, APPS, 0)).collect();
            bench.run(Tool::Deploy, Task { tag: name, before: &[], after: &objects, is_diff: false })
        }
    }
}
