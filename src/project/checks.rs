//! What can be wrong with a deployfile that has the right shape. Every environment is checked, whichever is asked for.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::options::Options;
use super::{ClusterSpec, Environment, Placement, Project};
use crate::object::{entries, is_label_value, items, text};
use crate::problem::{Problem, suggestion};

/// Every option that is unknown, or whose value is not valid.
pub(super) fn option_faults(project: &Project) -> Vec<Problem> {
    let fault = |(key, value, place): (&str, &Value, String)| {
        let cause = Options::deserialize(json!({key: value})).err()?;
        let schema = Options::schema();
        let known: Vec<&str> = entries(&schema["properties"]).map(|(key, _)| key.as_str()).collect();
        let problem = if known.contains(&key) {
            let problem = Problem::new(format!("the option {key} is not valid: {cause}")).code("invalid-option");
            problem.hint("`deploy envs --schema` describes each option")
        } else {
            let all = "`deploy envs --schema` lists the options; a tag or a namespace is a key of its release";
            let hint = Some(suggestion(key, &known)).filter(|it| it.ends_with('?')).unwrap_or(all.to_owned());
            Problem::new(format!("unknown option {key:?}")).code("unknown-option").hint(hint)
        };
        Some(problem.at(place))
    };
    project.options().into_iter().filter_map(fault).collect()
}

pub(super) fn faults(project: &Project) -> Vec<Problem> {
    let mut faults = Vec::new();
    let releases = project.release_names();
    let unknown = |name: &str, pointer: &str| {
        project.value["releases"].get(name).is_none().then(|| {
            let problem = Problem::new(format!("the deployfile has no release {name:?}"));
            problem.at(project.place(pointer)).hint(suggestion(name, &releases))
        })
    };
    let mut layers: Vec<String> = releases.iter().map(|release| format!("/releases/{release}")).collect();
    for name in project.environment_names() {
        let overrides = format!("/environments/{name}/releases");
        for release in project.keys(&overrides) {
            layers.push(format!("{overrides}/{release}"));
            faults.extend(unknown(release, &format!("{overrides}/{release}")));
        }
        match project.environment(name) {
            Ok(environment) => faults.extend(of_environment(project, &environment)),
            Err(problem) => faults.push(problem),
        }
    }
    for needs in layers.into_iter().map(|layer| layer + "/needs") {
        let needed = project.value.pointer(&needs).map_or(&[][..], items).iter().enumerate();
        faults.extend(needed.filter_map(|(at, name)| unknown(text(name), &format!("{needs}/{at}"))));
    }
    // A release's fault shows on each cluster of each environment.
    faults.into_iter().fold(Vec::new(), |mut once, fault| {
        once.extend((!once.contains(&fault)).then_some(fault));
        once
    })
}

fn of_environment(project: &Project, Environment { clusters, placements, .. }: &Environment) -> Vec<Problem> {
    let mut faults = Vec::new();
    for (at, cluster) in clusters.iter().enumerate() {
        let fault = of_cluster(cluster, &clusters[..at]);
        faults.extend(fault.map(|problem| problem.at(project.place(&cluster.pointer))));
    }
    let mut by_tag = HashMap::new();
    for placement in placements {
        let fault = of_placement(placement, by_tag.insert((placement.cluster, &placement.tag), placement));
        faults.extend(fault.map(|(problem, key)| {
            let what = format!("release {}: {}", placement.release, problem.what);
            Problem { what, ..problem }.at(placement.place(project, key))
        }));
    }
    faults
}

fn of_cluster(cluster: &ClusterSpec, earlier: &[ClusterSpec]) -> Option<Problem> {
    Some(match (cluster.context.is_some() || cluster.server.is_some(), cluster.in_cluster) {
        (false, false) => Problem::new("the cluster has no context and no server")
            .hint("give it one of them, or inCluster: true. The current context is never used"),
        (true, true) => Problem::new("inCluster is the pod's own cluster, so it takes no context and no server")
            .hint("remove one or the other"),
        _ if earlier.iter().any(|other| other.name == cluster.name) => {
            Problem::new(format!("two clusters are named {:?}", cluster.name))
                .hint("remove one, or give it another name")
        }
        _ => return None,
    })
}

/// With the key that it is about. `twin` is an earlier release with the same tag on that cluster.
fn of_placement(placement: &Placement, twin: Option<&Placement>) -> Option<(Problem, &'static str)> {
    let Placement { settings, tag, namespace, .. } = placement;
    let paths = items(&settings["paths"]);
    let is_namespace = is_label_value(namespace) && !namespace.contains(|c: char| c.is_uppercase() || "._".contains(c));
    let (what, hint, key) = match settings.get("chart") {
        None if paths.is_empty() => ("it has no input".to_owned(), "give it paths, a chart, or both", "/paths"),
        Some(chart) if chart["ref"].is_null() => ("its chart has no ref".to_owned(), "name the chart", "/chart"),
        // Otherwise the chart's objects would be renamed, and the old ones pruned, once fromHelm is taken out.
        Some(chart)
            if chart["releaseName"].is_null()
                && settings.get("fromHelm").is_some_and(|it| *it != placement.release) =>
        {
            (
                "Helm knows it by another name".to_owned(),
                "give the chart that name as its releaseName, and keep it",
                "/fromHelm",
            )
        }
        _ if placement.helm_release().is_some_and(|name| !is_label_value(name)) => {
            ("fromHelm is no name of a Helm release".to_owned(), "write it as `helm list` shows it", "/fromHelm")
        }
        _ if paths.iter().any(|path| path == "-") => {
            ("a release cannot read stdin".to_owned(), "write the objects to a file, and name that", "/paths")
        }
        _ if !is_namespace => (
            format!("{namespace:?} is not a valid namespace"),
            "use up to 63 lower-case letters, digits and '-'. Only {env} and {cluster} are filled in",
            "/namespace",
        ),
        _ if !is_label_value(tag) => (
            format!("{tag:?} is not a valid tag"),
            "use up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end",
            "/tag",
        ),
        _ => (
            format!("it has the same tag as release {}, so each would delete the other's objects", twin?.release),
            "give each release a tag of its own",
            "/tag",
        ),
    };
    Some((Problem::new(what).hint(hint), key))
}
