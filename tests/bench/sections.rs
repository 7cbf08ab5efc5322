//! What is measured on a cluster. Each section has a fresh one.

use std::process::Command;
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::delay;
use crate::lab::fleet::{fleet, stream};
use crate::measure::{ACCOUNT, Bench, Sample, Task, Tool, process};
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

pub fn fleet_beside_others(rounds: usize) {
    let tools = [Tool::Deploy, Tool::Kubectl, Tool::Helm, Tool::Floor];
    let (bench, mut table) = (warmed(Bench::start(), &tools), Table::default());
    let version =
        bench.lab.kubectl(&bench.lab.kubeconfig("lab", "default")).arg("version").output().expect("kubectl runs");
    println!("{}", String::from_utf8_lossy(&version.stdout));
    for (tool, name) in turns(rounds, &tools) {
        let (first, half) = (fleet(&name, 200, 0), fleet(&name, 100, 0));
        let mut measure = |case: &str, task: Task| table.add(case, tool, bench.run(tool, task));
        measure("first install", apply(&name, &[], &first));
        let mut live = first.clone();
        // A short run varies the most, so deploy and the floor take more of them. The last puts the first back.
        let releases: &[usize] = if matches!(tool, Tool::Deploy | Tool::Floor) { &[1, 2, 0] } else { &[1] };
        for release in releases {
            let next = fleet(&name, 200, *release);
            measure("nothing changed", apply(&name, &live, &live));
            // Helm's diff is a plugin.
            if tool != Tool::Helm {
                measure("diff, 40 changed", Task { is_diff: true, ..apply(&name, &live, &next) });
            }
            measure("40 changed", apply(&name, &live, &next));
            live = next;
        }
        // kubectl apply does not prune, and Helm prunes only within a whole upgrade, which is measured above.
        if live == first {
            measure("500 pruned", apply(&name, &first, &half));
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
    const SIZES: [(usize, &str); 3] = [(200, "1,001"), (2000, "10,001"), (6000, "30,001")];
    let mut table = Table::default();
    for (apps, size) in SIZES {
        // A new cluster is quicker than taking the objects out of the old one, and so each size is installed once.
        let (bench, objects) = (warmed(Bench::start(), &[Tool::Deploy]), fleet("fleet", apps, 0));
        let releases: Vec<_> = (1..=rounds).filter(|_| size == "10,001").map(|it| fleet("fleet", apps, it)).collect();
        let mut measure =
            |case, task| table.add(&format!("{case}, {size}"), Tool::Deploy, bench.run(Tool::Deploy, task));
        measure("first install", apply("fleet", &[], &objects));
        (0..rounds).for_each(|_| measure("nothing changed", apply("fleet", &objects, &objects)));
        let mut relabelled = objects.clone();
        relabelled.iter_mut().for_each(|object| object["metadata"]["labels"]["version"] = json!("2"));
        for _ in 0..if size == "10,001" { rounds } else { 0 } {
            measure("diff, all changed", Task { is_diff: true, ..apply("fleet", &objects, &relabelled) });
        }
        releases.iter().for_each(|next| measure("400 changed", apply("fleet", &objects, next)));
    }
    table.print();
    for case in ["first install", "nothing changed"] {
        let [small, middle, large] = SIZES.map(|(_, size)| table.seconds(&format!("{case}, {size}"), Tool::Deploy));
        let (first, second) = (middle / small, large / middle);
        println!(
            "\n{case}: 10,001 objects take {first:.1} times as long as 1,001, and 30,001 {second:.1} times as long again"
        );
    }
}

/// An operator as they are shipped: a few objects, and CRDs whose schemas are most of the input.
pub fn operator(rounds: usize) {
    let mut table = Table::default();
    for (tool, name) in turns(rounds, &TOOLS) {
        // The server keeps working on large CRDs long after they are deleted.
        let bench = warmed(Bench::start(), &[tool]);
        let version = |release| fleet(&name, 2, 0).into_iter().chain((0..10).map(move |it| large_crd(it, release)));
        let [old, new]: [Vec<Value>; 2] = [0, 1].map(|release| version(release).collect());
        let size = format!("{:.1} MB of CRDs", stream(&old).len() as f64 / 1e6);
        let mut measure = |case, task| table.add(&format!("{size}, {case}"), tool, bench.run(tool, task));
        measure("first install", apply(&name, &[], &old));
        measure("nothing changed", apply(&name, &old, &old));
        measure("diff, all reworded", Task { is_diff: true, ..apply(&name, &old, &new) });
    }
    table.print();
}

/// It has 1,110 fields on three levels, each with a description that differs by `release`.
fn large_crd(number: usize, release: usize) -> Value {
    fn schema(depth: usize, release: usize, random: &mut fastrand::Rng) -> Value {
        const WORDS: [&str; 8] = ["the", "container", "defaults", "volume", "when", "selector", "namespace", "is"];
        let words: Vec<&str> = (0..36).map(|_| WORDS[random.usize(..WORDS.len())]).collect();
        let description = format!("{}, as of release {release}", words.join(" "));
        if depth == 0 {
            return json!({"type": "string", "description": description});
        }
        let properties: Value = (0..10).map(|it| (format!("field{it}"), schema(depth - 1, release, random))).collect();
        json!({"type": "object", "description": description, "properties": properties})
    }
    let spec = schema(3, release, &mut fastrand::Rng::with_seed(number as u64));
    crd(number, json!({"type": "object", "properties": {"spec": spec}}))
}

fn crd(number: usize, schema: Value) -> Value {
    let (group, plural) = (format!("group-{}.test", number / 10), format!("kind{number}s"));
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let names = json!({"kind": format!("Kind{number}"), "plural": plural});
    let spec = json!({"group": group, "scope": "Namespaced", "names": names, "versions": [version]});
    let metadata = json!({"name": format!("{plural}.{group}")});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec})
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
        let crd = |number| crd(number, json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));
        bench.run(Tool::Deploy, apply("foreign", &[], &(0..200).map(crd).collect::<Vec<_>>()));
        // The garbage collector starts watching new kinds on its next look at discovery.
        std::thread::sleep(Duration::from_secs(35));
    });
}

/// Masking. Each size is twice the one before, so a linear cost at most doubles, and a quadratic one grows fourfold.
pub fn secrets(rounds: usize) {
    const APPS: [usize; 3] = [100, 200, 400];
    const KEYS: [usize; 3] = [1000, 2000, 4000];
    let (bench, mut table) = (warmed(Bench::start(), &[Tool::Deploy]), Table::default());
    let (folder, kubeconfig) = (&bench.lab.folder, bench.lab.kubeconfig(ACCOUNT, "default"));
    let mut measure = |case: String, args: &[&str], expected_status: i32| {
        for _ in 0..rounds {
            let mut deploy = Command::new(env!("CARGO_BIN_EXE_deploy"));
            deploy.env_clear().env("HOME", folder).env("KUBECONFIG", &kubeconfig).current_dir(folder).args(args);
            let (sample, requests) = bench.lab.audit(ACCOUNT, || process(deploy, expected_status, folder));
            let writes = requests.iter().filter(|request| request.is_write()).count();
            table.add(&case, Tool::Deploy, Sample { requests: requests.len(), writes, ..sample });
        }
    };
    let install = |tag: &str, old: &[Value], new: &[Value]| {
        bench.run(Tool::Deploy, apply(tag, &[], old));
        std::fs::write(folder.join("new.yaml"), stream(new)).expect("the lab's folder is writable");
    };
    for apps in APPS {
        let tag = format!("apps-{apps}");
        install(&tag, &apps_with_secrets(&tag, apps, 1), &apps_with_secrets(&tag, apps, 2));
        measure(format!("status, Secrets and unready Deployments: {apps}"), &["status", "--gc-tag", &tag], 0);
        measure(format!("diff, Secrets and warnings: {apps}"), &["diff", "--gc-tag", &tag, "new.yaml"], 10);
    }
    for keys in KEYS {
        let tag = format!("keys-{keys}");
        let version = |word: &str| {
            [secret(&tag, (0..keys).map(|key| (format!("key-{key}"), format!("{word} value {key}"))).collect())]
        };
        install(&tag, &version("old"), &version("new"));
        measure(format!("diff, changed keys of one Secret: {keys}"), &["diff", "--gc-tag", &tag, "new.yaml"], 10);
    }
    table.print();
    for (case, sizes) in [
        ("status, Secrets and unready Deployments", APPS),
        ("diff, Secrets and warnings", APPS),
        ("diff, changed keys of one Secret", KEYS),
    ] {
        let [small, middle, large] = sizes.map(|size| table.seconds(&format!("{case}: {size}"), Tool::Deploy));
        println!(
            "\n{case}: doubling takes {:.1} times as long, and doubling again {:.1}",
            middle / small,
            large / middle
        );
    }
}

fn secret(name: &str, values: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values})
}

/// Each app is a Secret of 4 KB, and a Deployment whose deprecated node selector draws a warning from the server.
fn apps_with_secrets(tag: &str, apps: usize, replicas: usize) -> Vec<Value> {
    let app = |number: usize| {
        let (name, mut random) = (format!("{tag}-{number}"), fastrand::Rng::with_seed(number as u64));
        let line = |_| (0..63).map(|_| random.alphanumeric()).chain(['\n']).collect::<String>();
        let pod = json!({"nodeSelector": {"beta.kubernetes.io/os": "linux"}, "containers": [{"name": "app", "image": "app"}]});
        let labels = json!({"app": name});
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        [
            secret(&name, json!({"key": (0..64).map(line).collect::<String>()})),
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}),
        ]
    };
    (0..apps).flat_map(app).collect()
}
