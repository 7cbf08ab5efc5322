//! Reads and writes a tag's revisions.

use futures::future::try_join_all;

use crate::cluster::{Cluster, Deletion, Error, Mode, Query, Reader};
use crate::history::{Adoptions, Content, History, Home, Retention, Revision, Status, Summary, expired};
use crate::history::{FINISHED_ANNOTATION, STATUS_LABEL};
use crate::object::{Object, kinds};
use crate::problem::Problem;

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

    pub async fn load(&self, cluster: &impl Reader, revision: &Revision) -> Result<Vec<Object>, Problem> {
        Ok(self.content(cluster, revision).await?.objects.into_iter().map(std::borrow::Cow::into_owned).collect())
    }

    /// What the tag has adopted, by the newest revision that can be read.
    pub async fn adoptions(&self, cluster: &impl Reader) -> Adoptions {
        let Some(newest) = self.revisions.last() else { return Adoptions::default() };
        if newest.status != Status::Unreadable && newest.summary.adopted == 0 {
            return Adoptions::default();
        }
        for revision in self.revisions.iter().rev() {
            if let Ok(content) = self.content(cluster, revision).await {
                return Adoptions::noted_in(content, revision.number == newest.number);
            }
        }
        Adoptions::unknown()
    }

    async fn content(&self, cluster: &impl Reader, revision: &Revision) -> Result<Content<'static>, Problem> {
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
        remove(cluster, expired(&self.revisions, retention)).await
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
