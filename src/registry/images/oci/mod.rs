//! Prunes repositories of an OCI registry.

mod decide;
mod inventory;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use super::{Outcome, Rules, UsageScan, Verdict, registry_concurrency, remove, unless_interrupted};
use crate::problem::{Problem, Result};
use crate::registry::{Http, Removal, Repository};
use inventory::{Inventory, Reader};

/// Fails only if nothing has been deleted. Later failures are in the outcome.
pub async fn prune(
    scan: &UsageScan<'_>,
    http: &Http,
    repositories: &BTreeSet<String>,
    rules: &Rules,
    confirm: bool,
) -> Result<Outcome> {
    let reader = |name| Reader::new(Repository { name, http }, registry_concurrency(scan.cluster()));
    let mut readers: Vec<Reader> = repositories.iter().map(String::as_str).map(reader).collect();
    let mut judged = judge(scan, &mut readers, rules, &[]).await?;
    let has_work = judged.iter().flat_map(|(_, verdicts)| verdicts).any(|verdict| verdict.reason.prunes());
    let mut problems = Vec::new();
    if confirm && has_work {
        // A registry has no preconditions, and reading it is slow. So only what a second look also condemns goes.
        judged = judge(scan, &mut readers, rules, &judged).await?;
        for (inventory, verdicts) in &mut judged {
            problems.extend(delete(scan, http, inventory, verdicts).await);
            if scan.cluster().stop_reason().is_some() {
                break;
            }
        }
    }
    Ok(Outcome {
        verdicts: judged.into_iter().flat_map(|(_, verdicts)| verdicts).collect(),
        problems,
        ..Outcome::default()
    })
}

type Judged = (Inventory, Vec<Verdict>);

async fn judge(
    scan: &UsageScan<'_>,
    readers: &mut [Reader<'_>],
    rules: &Rules,
    earlier: &[Judged],
) -> Result<Vec<Judged>> {
    let cluster = scan.cluster();
    let mut inventories = Vec::new();
    for reader in readers.iter_mut() {
        inventories.push(unless_interrupted(cluster, reader.tagged()).await?);
    }
    // After the registry, so that it is as fresh as it can be.
    let usage = scan.take(inventories.iter().map(|it| it.repository.clone()), rules).await?;
    let mut judged = Vec::new();
    for (index, (reader, mut inventory)) in readers.iter_mut().zip(inventories).enumerate() {
        unless_interrupted(cluster, reader.add_used(&mut inventory, &usage)).await?;
        let verdicts = decide::verdicts(&inventory, &usage, rules, earlier.get(index).map(|(_, it)| it.as_slice()));
        judged.push((inventory, verdicts));
    }
    Ok(judged)
}

async fn delete(scan: &UsageScan<'_>, http: &Http, inventory: &Inventory, verdicts: &mut [Verdict]) -> Option<Problem> {
    let removal =
        |digest: &str| Removal::Manifest { repository: inventory.repository.clone(), digest: digest.to_owned() };
    let tags = |digest: &str| inventory.nodes.get(digest).map_or(&[][..], |node| &node.tags);
    let condemned = verdicts.iter().filter(|it| it.reason.prunes()).map(|it| it.digest.as_str());
    for wave in decide::waves(inventory, condemned.collect()) {
        let removals = wave.iter().map(|digest| (removal(digest), tags(digest))).collect();
        let (done, failure) = remove(http, removals, scan.cluster()).await;
        let done = BTreeMap::from_iter(done);
        for verdict in verdicts.iter_mut() {
            if let Some(moved) = done.get(&removal(&verdict.digest)) {
                verdict.is_deleted = true;
                verdict.tags.retain(|tag| !moved.contains(tag));
            }
        }
        if failure.is_some() {
            return failure;
        }
    }
    None
}
