//! The order of creation, and of deletion.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::Candidate;
use crate::object::{Id, Object, kinds, marks, pod, secret, text};
use crate::problem::{Failure, Problem, Result};

/// kubecfg's baseline order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    Definitions,
    ClusterScoped,
    Namespaced,
    Workloads,
    /// Last, since they can fail other requests until the workloads behind them are up.
    Interceptors,
    /// Kinds that only appear once something in the run serves them.
    Late,
}

/// Positions in the slice of objects that was ordered.
#[derive(Debug, Default)]
pub struct Graph {
    /// Each wave with its phase.
    pub waves: Vec<(i64, Vec<usize>)>,
    /// For each object, what must come first, and why.
    pub prerequisites: Vec<Vec<(usize, &'static str)>>,
    pub warnings: Vec<Problem>,
}

/// Orders objects whose namespaces are resolved.
pub fn creation(objects: &[&Object], is_late: impl Fn(&Object) -> bool) -> Result<Graph> {
    let ids: Vec<Id> = objects.iter().map(|object| object.id()).collect();
    let mut graph = Graph::default();
    let mut problems = Vec::new();
    let index = Index::new(objects, &ids);
    let mut phases = Vec::new();
    for (object, id) in objects.iter().zip(&ids) {
        graph.prerequisites.push(index.needs(object, id, &mut graph.warnings, &mut problems));
        phases.push(phase(object, &marks::CREATION_PHASES).map_err(|bad| problems.push(bad)).unwrap_or(0));
        problems.extend(phase(object, &[marks::DELETION_PHASE]).err());
    }
    Failure::check(problems)?;
    let sorted = sort(&graph.prerequisites).map_err(|cycle| cycle_problem(&cycle, &ids, &graph))?;

    // A prerequisite is pulled forward into the earliest phase that needs it.
    for &object in sorted.iter().rev() {
        for &(needed, _) in &graph.prerequisites[object] {
            phases[needed] = phases[needed].min(phases[object]);
        }
    }
    let mut ranks = vec![(0, Tier::Definitions, 0); objects.len()];
    for &at in &sorted {
        let tier = if is_late(objects[at]) { Tier::Late } else { tier(objects[at], &ids[at]) };
        let after =
            graph.prerequisites[at].iter().map(|&(needed, _)| (ranks[needed].0, ranks[needed].1, ranks[needed].2 + 1));
        ranks[at] = after.fold((phases[at], tier, 0), Ord::max);
    }
    let mut waves: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    ranks.into_iter().enumerate().for_each(|(at, rank)| waves.entry(rank).or_default().push(at));
    for ((phase, ..), mut members) in waves {
        members.sort_by_key(|&at| &ids[at]);
        graph.waves.push((phase, members));
    }
    Ok(graph)
}

/// Waves of deletion. Custom resources go early, so that an operator outlives what it finalizes.
pub fn deletion(candidates: Vec<Candidate>) -> Result<Vec<Vec<Candidate>>> {
    let objects: Vec<&Object> = candidates.iter().map(|candidate| &candidate.object).collect();
    let mut created: Vec<usize> = candidates.iter().map(|it| tier(&it.object, &it.id) as usize).collect();
    // Creation marks that were broken in the cluster must not stop a deletion, so the tiers alone serve then.
    for (wave, (_, members)) in creation(&objects, |_| false).unwrap_or_default().waves.iter().enumerate() {
        members.iter().for_each(|&at| created[at] = wave);
    }
    let mut waves: BTreeMap<_, Vec<Candidate>> = BTreeMap::new();
    for (candidate, created) in candidates.into_iter().zip(created) {
        let class = (!kinds::intercepts_requests(&candidate.id), kinds::is_built_in(&candidate.id.group));
        let rank = (phase(&candidate.object, &[marks::DELETION_PHASE])?, class, Reverse(created));
        waves.entry(rank).or_default().push(candidate);
    }
    waves.values_mut().for_each(|wave| wave.sort_by(|a, b| a.id.cmp(&b.id)));
    Ok(waves.into_values().collect())
}

fn tier(object: &Object, id: &Id) -> Tier {
    match () {
        () if id.is_crd() => Tier::Definitions,
        () if kinds::intercepts_requests(id) => Tier::Interceptors,
        () if id.namespace.is_empty() => Tier::ClusterScoped,
        () if kinds::is_workload(id) || !pod::specs(object).is_empty() => Tier::Workloads,
        () => Tier::Namespaced,
    }
}

fn phase(object: &Object, keys: &[&str]) -> Result<i64, Problem> {
    let Some((key, value)) = keys.iter().find_map(|key| Some((key, object.annotation(key)?))) else { return Ok(0) };
    let bad = |_| Problem::new(format!("{}: annotation {key} must be an integer, not {value:?}", object.id()));
    value.trim().parse().map_err(bad)
}

struct Index<'a> {
    by_id: HashMap<&'a Id, usize>,
    /// CRDs, by the group and kind that they define.
    definitions: HashMap<(&'a str, &'a str), usize>,
}

impl<'a> Index<'a> {
    fn new(objects: &[&'a Object], ids: &'a [Id]) -> Self {
        let crds = objects.iter().enumerate().filter(|(at, _)| ids[*at].is_crd());
        let defined = |crd: &'a Object| (text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["kind"]));
        Self { by_id: ids.iter().zip(0..).collect(), definitions: crds.map(|(at, crd)| (defined(crd), at)).collect() }
    }

    fn needs(
        &self,
        object: &Object,
        id: &Id,
        warnings: &mut Vec<Problem>,
        problems: &mut Vec<Problem>,
    ) -> Vec<(usize, &'static str)> {
        let mut needs = Vec::new();
        needs.extend(self.definitions.get(&(id.group.as_str(), id.kind.as_str())).map(|&crd| (crd, "definition")));
        let mut need = |other: Id, why| self.by_id.get(&other).inspect(|&&at| needs.push((at, why))).is_some();
        need(Id::of_namespace(&id.namespace), "namespace");
        if id.group == "rbac.authorization.k8s.io" {
            let (kind, name) = (text(&object["roleRef"]["kind"]), text(&object["roleRef"]["name"]));
            need(Id::new(&id.group, kind, if kind == "Role" { &id.namespace } else { "" }, name), "role");
        }
        if let Some(account) = secret::account_of_token(object) {
            need(account, "token");
        }
        for reference in pod::references(object) {
            need(reference.id, "pod spec");
        }
        for entry in marks::list(object, marks::DEPENDS_ON) {
            match dependency(entry) {
                Some(other) if need(other.clone(), "depends-on") => {}
                Some(other) => {
                    warnings.push(Problem::new(format!("{id} depends on {other}, which is not in the input")))
                }
                None => problems.push(
                    Problem::new(format!("{id}: annotation {} has the malformed entry {entry:?}", marks::DEPENDS_ON))
                        .hint("write GROUP/namespaces/NAMESPACE/KIND/NAME or GROUP/KIND/NAME; the core group is empty"),
                ),
            }
        }
        needs.sort_unstable();
        needs.dedup_by_key(|(at, _)| *at);
        needs
    }
}

/// What the `depends-on` annotation of `object` names.
pub fn dependencies(object: &Object) -> impl Iterator<Item = Id> {
    marks::list(object, marks::DEPENDS_ON).filter_map(dependency)
}

fn dependency(entry: &str) -> Option<Id> {
    match entry.split('/').collect::<Vec<_>>()[..] {
        [group, "namespaces", namespace, kind, name] => Some(Id::new(group, kind, namespace, name)),
        [group, kind, name] => Some(Id::new(group, kind, "", name)),
        _ => None,
    }
}

/// Prerequisites first, or else the members of a cycle, each needing the next.
fn sort(needs: &[Vec<(usize, &str)>]) -> Result<Vec<usize>, Vec<usize>> {
    let mut unmet: Vec<usize> = needs.iter().map(Vec::len).collect();
    let mut dependents = vec![Vec::new(); needs.len()];
    for (at, needs) in needs.iter().enumerate() {
        needs.iter().for_each(|&(needed, _)| dependents[needed].push(at));
    }
    let mut sorted: Vec<usize> = (0..needs.len()).filter(|&at| unmet[at] == 0).collect();
    let mut done = 0;
    while let Some(&next) = sorted.get(done) {
        for &dependent in &dependents[next] {
            unmet[dependent] -= 1;
            sorted.extend((unmet[dependent] == 0).then_some(dependent));
        }
        done += 1;
    }
    // Every unsorted object needs another one, so following them must come round.
    let mut next = unmet.iter().position(|&count| count > 0);
    let mut walk = Vec::new();
    while let Some(at) = next {
        if let Some(start) = walk.iter().position(|&seen| seen == at) {
            return Err(walk.split_off(start));
        }
        walk.push(at);
        next = needs[at].iter().map(|&(needed, _)| needed).find(|&needed| unmet[needed] > 0);
    }
    Ok(sorted)
}

fn cycle_problem(cycle: &[usize], ids: &[Id], graph: &Graph) -> Problem {
    let mut problem = Problem::new("these objects depend on each other in a cycle");
    for (&at, &next) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
        let why = graph.prerequisites[at].iter().find(|(needed, _)| *needed == next).map_or("", |(_, why)| why);
        problem = problem.detail(format!("{} needs {} ({why})", ids[at], ids[next]));
    }
    problem.hint(format!("remove one of the {} entries", marks::DEPENDS_ON))
}

#[cfg(test)]
mod tests;
