//! Prunes OpenShift's ImageStreams, then its registry, then its Images.

mod facts;
mod sweep;
#[cfg(test)]
mod tests;
mod trim;

use std::collections::BTreeSet;

use futures::{StreamExt, stream};

use super::usage_scan::{IMAGE_GROUP, unlisted};
use super::{Outcome, Rules, UsageScan, Verdict, remove, unless_interrupted};
use crate::cluster::{Cluster, Deletion, Error, Mode, Query, Reader, backoff};
use crate::object::{Object, Resource};
use crate::problem::{Failure, Problem, Result};
use crate::registry::{Http, Removal};
use facts::Facts;
use sweep::Sweep;
use trim::Trim;

const CONFLICT_RETRIES: u32 = 8;

#[derive(Clone, Copy, Debug)]
pub struct Policy<'a> {
    pub rules: Rules,
    /// Limits the run to the streams of this namespace, and so leaves every Image.
    pub namespace: Option<&'a str>,
    /// Also deletes Images that were imported, not pushed.
    pub all: bool,
    /// Judges a tag's history by size, in place of age and count.
    pub by_size: bool,
}

struct Run<'a> {
    scan: &'a UsageScan<'a>,
    cluster: &'a Cluster,
    policy: Policy<'a>,
    streams: &'a Resource,
    images: &'a Resource,
}

/// `registry` is given for `--prune-registry`. Fails only if nothing has been changed.
pub async fn prune(
    scan: &UsageScan<'_>,
    registry: Option<&Http>,
    policy: Policy<'_>,
    confirm: bool,
) -> Result<Outcome> {
    let served = |kind| {
        scan.main.served(IMAGE_GROUP, kind)?.ok_or_else(|| Problem::new(format!("{IMAGE_GROUP} does not serve {kind}")))
    };
    let run = Run { scan, cluster: scan.cluster(), policy, streams: served("ImageStream")?, images: served("Image")? };
    let (streams, facts) = run.read().await?;
    let is_chosen = |stream: &Object| policy.namespace.is_none_or(|namespace| namespace == stream.namespace());
    let (chosen, mut trimmed): (Vec<Object>, Vec<Object>) = streams.into_iter().partition(is_chosen);
    let mut trims: Vec<Trim> = chosen.iter().map(|stream| trim::trim(stream, &facts, &policy, None)).collect();
    trimmed.extend(trims.iter().map(|trim| trim.stream.clone()));
    let mut sweep = sweep::sweep(&trimmed, &trims, &facts, &policy, None);
    let (mut removed, mut problems) = (BTreeSet::new(), Vec::new());
    if confirm {
        if let Some(http) = registry {
            // Once a stream is trimmed, nothing records which links its repository had.
            let ping = async { Ok(http.ping().await.map_err(|error| error.during("cannot use the registry"))?) };
            unless_interrupted(run.cluster, ping).await?;
        }
        let updates = stream::iter(&mut trims).map(|trim| run.update(trim, &facts)).buffered(run.cluster.concurrency);
        problems = updates.collect::<Vec<_>>().await.into_iter().filter_map(Result::err).collect();
        if problems.is_empty()
            && let Err(failure) = run.finish(&trims, &mut sweep, registry, &mut removed).await
        {
            problems = failure.0;
        }
        problems.dedup();
    }
    let removals = sweep.removals.into_iter().filter(|_| registry.is_some());
    Ok(Outcome {
        verdicts: trims.into_iter().flat_map(|trim| trim.verdicts).chain(sweep.verdicts).collect(),
        removals: removals.map(|removal| (removal.clone(), removed.contains(&removal))).collect(),
        problems,
    })
}

impl Run<'_> {
    async fn read(&self) -> Result<(Vec<Object>, Facts)> {
        let list = async |resource: &Resource, namespace: Option<&str>| {
            let query = Query::within(namespace.unwrap_or_default());
            let listing = async { Ok(self.cluster.list(resource, query).await.map_err(|it| unlisted(&it, resource))?) };
            unless_interrupted(self.cluster, listing).await
        };
        // An Image is created before a stream names it. In this order, one that is not found is truly gone.
        let streams = list(self.streams, None).await?;
        let images = list(self.images, None).await?;
        let limit_ranges = match self.policy.by_size {
            true => list(&Resource::namespaced("v1", "LimitRange", "limitranges"), self.policy.namespace).await?,
            false => Vec::new(),
        };
        let usage = self.scan.take(streams.iter().flat_map(facts::paths), &self.policy.rules).await?;
        Ok((streams, Facts::new(images, &limit_ranges, usage)))
    }

    /// Stores a trimmed stream. After a conflict, trims the stream as it now is.
    async fn update(&self, trim: &mut Trim, facts: &Facts) -> Result<(), Problem> {
        let (id, mode) = (trim.stream.id(), Mode { subresource: Some("status"), ..Mode::default() });
        let failed = |error: Error| error.during(format!("cannot update {id}"));
        let mut conflicts = 0;
        while trim.dropped().any(|verdict| !verdict.is_deleted) {
            match self.cluster.put(self.streams, &trim.stream, mode).await {
                Ok(_) => trim.verdicts.iter_mut().for_each(|verdict| verdict.is_deleted = verdict.reason.prunes()),
                Err(error) if (error.is_conflict() || error.is_not_found()) && conflicts < CONFLICT_RETRIES => {
                    conflicts += 1;
                    tokio::time::sleep(backoff(conflicts)).await;
                    let live = self.cluster.get(self.streams, &id.namespace, &id.name).await.map_err(failed)?;
                    let live = live.unwrap_or_else(|| trim.stream.clone().into_metadata());
                    *trim = trim.again(&live, facts, &self.policy);
                }
                Err(error) => return Err(failed(error)),
            }
        }
        Ok(())
    }

    /// Deletes what fresh reads show to be unneeded still. Images go last, since they alone say which blobs they had.
    async fn finish(
        &self,
        trims: &[Trim],
        sweep: &mut Sweep,
        registry: Option<&Http>,
        removed: &mut BTreeSet<Removal>,
    ) -> Result<()> {
        let (streams, facts) = self.read().await?;
        *sweep = sweep::sweep(&streams, trims, &facts, &self.policy, Some(&sweep.verdicts));
        if let Some(http) = registry {
            for wave in sweep.removals.chunk_by(|a, b| std::mem::discriminant(a) == std::mem::discriminant(b)) {
                let (done, failure) =
                    remove(http, wave.iter().map(|it| (it.clone(), &[][..])).collect(), self.cluster).await;
                removed.extend(done.into_iter().map(|(removal, _)| removal));
                failure.map_or(Ok(()), Err)?;
            }
        }
        let delete = async |verdict: &mut Verdict| {
            let image = facts.images.get(&verdict.digest)?;
            let deleted = self.cluster.delete(self.images, image, Deletion::default(), Mode::default()).await;
            verdict.is_deleted = deleted.is_ok();
            deleted.err().map(|error| error.during(format!("cannot delete {}", image.id())))
        };
        let condemned = sweep.verdicts.iter_mut().filter(|verdict| verdict.reason.prunes());
        let failures: Vec<_> = stream::iter(condemned).map(delete).buffered(self.cluster.concurrency).collect().await;
        Failure::check(failures.into_iter().flatten().collect())
    }
}
