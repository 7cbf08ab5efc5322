//! Reads and writes a tag's revisions.

use std::collections::HashSet;

use futures::future::try_join_all;

use super::revision::{FINISHED_ANNOTATION, STATUS_LABEL};
use super::{Content, Home, Revision, Status, Summary, choose};
use crate::cluster::{Cluster, Deletion, Error, Mode, Query, Reader};
use crate::object::{Id, Object, kinds};
use crate::problem::Problem;

/// How many revisions of each outcome are kept. `None` keeps all.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub succeeded: Option<usize>,
    pub failed: Option<usize>,
}

#[derive(Clone)]
pub struct History {
    pub home: Home,
    /// The oldest first.
    pub revisions: Vec<Revision>,
    /// Why the account cannot see the revisions, if it cannot.
    pub forbidden: Option<Error>,
}

impl History {
    pub async fn read(cluster: &Cluster, home: &Home) -> Result<Self, Problem> {
        let selector = home.selector();
        let (secrets, forbidden) = match cluster
            .list(&kinds::secrets(), Query::within(&home.namespace).labelled(&selector).metadata())
            .await
        {
            Ok(secrets) => (secrets, None),
            Err(error) if error.is_forbidden() => (Vec::new(), Some(error)),
            Err(error) => return Err(error.during("cannot read the tag's history")),
        };
        Ok(Self { home: home.clone(), revisions: Revision::from_secrets(home, secrets), forbidden })
    }

    /// Whether the newest revision did not succeed, so that even a run without changes has something to record.
    pub fn is_unsettled(&self) -> bool {
        self.revisions.last().is_some_and(|newest| newest.status != Status::Succeeded)
    }

    pub async fn load(&self, cluster: &Cluster, revision: &Revision) -> Result<Vec<Object>, Problem> {
        Ok(self.content(cluster, revision).await?.objects.into_iter().map(std::borrow::Cow::into_owned).collect())
    }

    /// What the tag has adopted, by the newest revision that can be read.
    pub async fn adopted(&self, cluster: &Cluster) -> HashSet<Id> {
        let readable = self.revisions.iter().rev().filter(|revision| revision.status != Status::Unreadable);
        for revision in readable.take_while(|revision| revision.summary.adopted > 0) {
            if let Ok(content) = self.content(cluster, revision).await {
                return content.adopted.into_iter().collect();
            }
        }
        HashSet::new()
    }

    async fn content(&self, cluster: &Cluster, revision: &Revision) -> Result<Content<'static>, Problem> {
        let what = format!("revision {} of tag {:?} cannot be read", revision.number, self.home.tag);
        let resource = kinds::secrets();
        let parts = revision.secrets.iter().map(|part| cluster.get(&resource, part.namespace(), part.name()));
        let parts: Vec<Object> =
            try_join_all(parts).await.map_err(|error| error.during(&what))?.into_iter().flatten().collect();
        revision.unpack(&parts).map_err(|why| Problem::new(format!("{what}: {why}")))
    }

    /// Stores the next revision. The caller holds the lock.
    pub async fn record(
        &mut self,
        cluster: &Cluster,
        status: Status,
        summary: Summary,
        content: Content<'_>,
    ) -> Result<(), Error> {
        let number = self.revisions.last().map_or(1, |newest| newest.number + 1);
        // The head goes first, so a killed run never leaves parts that nothing describes.
        for (index, part) in Revision::pack(&self.home, number, status, summary, content).into_iter().enumerate() {
            let stored = match cluster.create(&kinds::secrets(), &part, Mode::default()).await {
                // The reply to our own request may have been lost.
                Err(error) if error.already_exists() => {
                    let found = cluster.get_by_id(&kinds::secrets(), &part.id()).await?;
                    let is_ours = |it: &Object| {
                        it["data"] == part["data"] && it["metadata"]["annotations"] == part["metadata"]["annotations"]
                    };
                    found.filter(is_ours).ok_or(error)?
                }
                created => created?.object,
            };
            match self.revisions.last_mut().filter(|_| index > 0) {
                Some(revision) => revision.secrets.push(stored.into_metadata()),
                None => self.revisions.push(Revision::from_head(number, stored)),
            }
        }
        Ok(())
    }

    /// Gives every revision that is in progress this status. The caller holds the lock.
    pub async fn settle(&mut self, cluster: &Cluster, status: Status) -> Result<(), Error> {
        for revision in self.revisions.iter_mut().filter(|revision| revision.status == Status::InProgress) {
            let mut head = revision.secrets[0].clone();
            let mut change = Object::default();
            change.set(&["metadata", "uid"], head.uid());
            change.set(&["metadata", "labels", STATUS_LABEL], status.to_string());
            if status != Status::Abandoned {
                change.set_annotation(FINISHED_ANNOTATION, format!("{:.0}", cluster.now()));
            }
            let patched = cluster
                .patch(&kinds::secrets(), &head, &crate::cluster::Patch::Merge(change.0.clone()), Mode::ALWAYS)
                .await;
            match patched {
                // The account may only update.
                Err(error) if error.lacks_permission() => {
                    head = cluster.get_by_id(&kinds::secrets(), &head.id()).await?.ok_or(error)?;
                    json_patch::merge(&mut head.0, &change);
                    cluster.put(&kinds::secrets(), &head, Mode::ALWAYS).await?;
                }
                patched => drop(patched?),
            }
            revision.status = status;
        }
        Ok(())
    }

    /// Deletes what `retention` does not keep. Revisions newer than those read are never touched.
    pub async fn prune(&self, cluster: &Cluster, retention: Retention) -> Result<(), Error> {
        remove(cluster, choose::expired(&self.revisions, retention)).await
    }

    pub async fn remove_all(&self, cluster: &Cluster) -> Result<(), Error> {
        remove(cluster, self.revisions.iter().collect()).await
    }
}

async fn remove(cluster: &Cluster, revisions: Vec<&Revision>) -> Result<(), Error> {
    let remove_one = async |revision: &Revision| {
        // The head goes last, so that a later run can finish the job.
        for part in revision.secrets.iter().rev() {
            let how = Deletion { despite_changes: true, ..Deletion::default() };
            cluster.delete(&kinds::secrets(), part, how, Mode::default()).await?;
        }
        Ok::<_, Error>(())
    };
    try_join_all(revisions.into_iter().map(remove_one)).await.map(drop)
}
