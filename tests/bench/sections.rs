//! What is measured on a cluster. Each section has a fresh one.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::delay;
use crate::lab::fleet::fleet;
use crate::measure::{Bench, Task, Tool};
use crate::table::Table;

const TOOLS: [Tool; 3] = [Tool::Deploy, Tool::Kubectl, Tool::Floor];

fn apply<'a>(tag: &'a str, before: &'a [Value], after: &'a [Value]) -> Task<'a> {
    Task { tag, before, after, is_diff: false }
}

/// Makes the caches of the cluster and of the tools as warm as on any run but a machine's first.
fn warmed(bench: Bench, tools: &[Tool]) -> Bench {
    for tool in tools {
        let name = format!("warm-{tool:?}").to_lowercase();
        bench.run(*tool, apply(&name, &[], &fleet(&name, 2, 0)));
    }
    bench
}

/// Each round has every tool, and starts with another.
fn turns(rounds: usize, tools: &[Tool]) -> impl Iterator<Item = (Tool, String)> {
    let turn = move |turn: usize| (tools[(turn + turn / tools.len()) % tools.len()], format!("fleet-{turn}"));
    (0..rounds * tools.len()).map(turn)
}

pub fn fleet_beside_kubectl(rounds: usize) {
    let (bench, mut table) = (warmed(Bench::start(), &TOOLS), Table::default());
    let version =
        bench.lab.kubectl(&bench.lab.kubeconfig("lab", "default")).arg("version").output().expect("kubectl runs");
    println!("{}", String::from_utf8_lossy(&version.stdout));
    for (tool, name) in turns(rounds, &TOOLS) {
        let (first, second, half) = (fleet(&name, 200, 0), fleet(&name, 200, 1), fleet(&name, 100, 1));
        let mut measure = |case: &str, task: Task| table.add(case, tool, bench.run(tool, task));
        measure("first install", apply(&name, &[], &first));
        measure("nothing changed", apply(&name, &first, &first));
        measure("diff, 40 changed", Task { is_diff: true, ..apply(&name, &first, &second) });
        measure("40 changed", apply(&name, &first, &second));
        // kubectl apply does not collect.
        if tool != Tool::Kubectl {
            measure("500 collected", apply(&name, &second, &half));
        }
        bench.clear(&first);
    }
    table.print();
}

pub fn latency(rounds: usize) {
    let (mut bench, mut table) = (Bench::start(), Table::default());
    bench.reroute(delay::start(bench.lab.port, Duration::from_millis(20)));
    let bench = warmed(bench, &TOOLS);
    for (tool, name) in turns(rounds, &TOOLS) {
        let objects = fleet(&name, 200, 0);
        table.add("first install, 40 ms away", tool, bench.run(tool, apply(&name, &[], &objects)));
        table.add("nothing changed, 40 ms away", tool, bench.run(tool, apply(&name, &objects, &objects)));
        bench.clear(&objects);
    }
    table.print();
}

pub fn growth(rounds: usize) {
    let mut table = Table::default();
    for _ in 0..rounds {
        // A new cluster is quicker than taking 10,001 objects out of the old one.
        let bench = warmed(Bench::start(), &[Tool::Deploy]);
        for (apps, size) in [(200, "1,001"), (2000, "10,001")] {
            let name = format!("fleet-{apps}");
            let objects = fleet(&name, apps, 0);
            table.add(
                &format!("first install of {size}"),
                Tool::Deploy,
                bench.run(Tool::Deploy, apply(&name, &[], &objects)),
            );
            table.add(
                &format!("nothing changed of {size}"),
                Tool::Deploy,
                bench.run(Tool::Deploy, apply(&name, &objects, &objects)),
            );
        }
    }
    table.print();
    for case in ["first install", "nothing changed"] {
        let [small, large] = ["1,001", "10,001"].map(|size| table.seconds(&format!("{case} of {size}"), Tool::Deploy));
        println!("\n{case}: 10,001 objects take {:.1} times as long as 1,001", large / small);
    }
}

/// A small app, unchanged and changed, before and after `crowd` fills the cluster.
fn small_app_beside(rounds: usize, what: &str, crowd: impl Fn(&Bench, &[String])) {
    let tools = [Tool::Deploy, Tool::Floor];
    let (bench, mut table) = (Bench::start(), Table::default());
    let names = tools.map(|tool| format!("small-{tool:?}").to_lowercase());
    // Without its Namespace, the app has ten objects.
    let app = |name: &str, release: usize| fleet(name, 2, release).split_off(1);
    for (tool, name) in tools.iter().zip(&names) {
        bench.lab.api.ok(Method::POST, "/api/v1/namespaces", &json!({"metadata": {"name": name}}));
        bench.run(*tool, apply(name, &[], &app(name, 0)));
    }
    let mut release = 0;
    for place in ["alone", what] {
        if place == what {
            crowd(&bench, &names);
            bench.run(Tool::Deploy, apply(&names[0], &[], &app(&names[0], release)));
        }
        // These runs are short, so there are more of them.
        for _ in 0..rounds * 3 {
            for (tool, name) in tools.iter().zip(&names) {
                let (old, new) = (app(name, release), app(name, release + 1));
                table.add(&format!("10 unchanged, {place}"), *tool, bench.run(*tool, apply(name, &old, &old)));
                table.add(&format!("2 of 10 changed, {place}"), *tool, bench.run(*tool, apply(name, &old, &new)));
            }
            release += 1;
        }
    }
    table.print();
}

pub fn crowd(rounds: usize) {
    small_app_beside(rounds, "among 20,000 objects", |bench, namespaces| {
        for namespace in namespaces {
            let foreign = fleet(namespace, 2002, 0).split_off(11);
            bench.run(Tool::Floor, apply("foreign", &[], &foreign));
        }
    });
}

pub fn foreign_crds(rounds: usize) {
    small_app_beside(rounds, "beside 200 CRDs", |bench, _| {
        let crd = |number: usize| {
            let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let (group, names) = (
                format!("group-{}.test", number / 10),
                json!({"kind": format!("Kind{number}"), "plural": format!("kind{number}s")}),
            );
            let spec = json!({"group": group, "scope": "Namespaced", "names": names, "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]});
            json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("kind{number}s.{group}")}, "spec": spec})
        };
        bench.run(Tool::Deploy, apply("foreign", &[], &(0..200).map(crd).collect::<Vec<_>>()));
        // The garbage collector starts watching new kinds on its next look at discovery.
        std::thread::sleep(Duration::from_secs(35));
    });
}
