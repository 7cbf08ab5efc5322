//! Writes what is stored of a release beside its revisions. That needs no lock, and disturbs no run.

use serde::Serialize;
use serde_json::{Value, json};

use super::{State, leases};
use crate::cluster::{Cluster, Deletion, Error, Mode, Patch, Reader};
use crate::history::Home;
use crate::history::oversight::{
    self, APPROVAL, Approval, KEYS, Oversight, REPORT, RESUMPTION, Report, Resumption, Review, SUSPENSION, Suspension,
    WAITING, Waiting,
};
use crate::object::{Object, Resource, kinds, marks};

/// `oversight` is what was last read, and follows this ledger's own writes.
pub struct Ledger {
    pub cluster: Cluster,
    pub home: Home,
    pub oversight: Oversight,
}

impl State {
    pub fn ledger(&self, cluster: &Cluster) -> Ledger {
        Ledger::new(cluster, self.home.clone(), self.oversight.clone())
    }
}

impl Ledger {
    /// `oversight` may be out of date, or empty. That costs a request, and may leave a stale entry in another namespace.
    pub fn new(cluster: &Cluster, home: Home, oversight: Oversight) -> Self {
        Self { cluster: cluster.clone(), home, oversight }
    }

    pub async fn report(&mut self, report: &Report) -> Result<(), Error> {
        self.put(REPORT, report).await?;
        self.oversight.report = Some(report.clone());
        Ok(())
    }

    pub async fn suspend(&mut self, suspension: Suspension) -> Result<(), Error> {
        self.put(SUSPENSION, &suspension).await?;
        self.oversight.suspension = Some(suspension);
        Ok(())
    }

    /// Copies a suspension out of the release's own namespace, which is about to be deleted. The copy counts from then.
    pub async fn evacuate(mut self) -> Result<(), Error> {
        let Some(suspension) = self.oversight.suspension_at(self.cluster.now()).cloned() else { return Ok(()) };
        let other = Some(self.cluster.context_namespace()).filter(|it| *it != self.home.namespace);
        self.home.namespace = other.unwrap_or("default").to_owned();
        self.write(SUSPENSION, &suspension).await.map(drop)
    }

    /// Without a report there is no hold to end, and nothing stays behind.
    pub async fn resume(&mut self, resumption: Resumption) -> Result<(), Error> {
        if self.oversight.report.is_some() {
            self.put(RESUMPTION, &resumption).await?;
            self.oversight.resumption = Some(resumption);
        }
        self.remove(&[SUSPENSION], None).await?;
        self.oversight.suspension = None;
        Ok(())
    }

    /// Returns false if the Lease of the waiting plan has gone.
    pub async fn approve(&mut self, approval: Approval) -> Result<bool, Error> {
        let place = self.oversight.places.iter_mut().find(|(_, keys)| keys.contains(WAITING));
        let Some((namespace, keys)) = place else { return Ok(false) };
        let patch = Patch::Merge(json!({"metadata": {"annotations": {APPROVAL: oversight::encode(&approval)}}}));
        match self
            .cluster
            .patch(&leases(), &address(namespace, &self.home.ledger_name()), &patch, Mode::default())
            .await
        {
            Err(error) if error.is_not_found() => return Ok(false),
            patched => patched?,
        };
        keys.insert(APPROVAL);
        self.oversight.approval = Some(approval);
        Ok(true)
    }

    /// Whether this plan is up for approval where this ledger would put it. Anyone may have a Lease in some namespace.
    pub fn offers(&self, id: &str) -> bool {
        let own = [self.home.namespace.as_str(), self.cluster.context_namespace(), "default"];
        let place = self.oversight.places.iter().find(|(_, keys)| keys.contains(WAITING));
        place.is_some_and(|(namespace, _)| own.contains(&namespace.as_str()))
            && self.oversight.waiting.as_ref().is_some_and(|it| it.id == id)
    }

    /// Puts a plan up for approval, in place of any other.
    pub async fn offer(&mut self, waiting: Waiting, review: Review) -> Result<(), Error> {
        let is_known = self.oversight.waiting.is_some();
        let namespace = self.store(&kinds::secrets(), review.pack(&self.home), WAITING, |_| is_known).await?;
        if self.oversight.waiting.as_ref().is_some_and(|old| old.namespace != namespace) {
            self.remove_review().await?;
        }
        // An approval must not wait for its plan to come back.
        self.remove(&[APPROVAL], None).await?;
        let waiting = Waiting { namespace, ..waiting };
        self.put(WAITING, &waiting).await?;
        (self.oversight.waiting, self.oversight.approval) = (Some(waiting), None);
        Ok(())
    }

    /// No plan waits any more. Makes no request if none did.
    pub async fn withdraw(&mut self) -> Result<(), Error> {
        self.remove_review().await?;
        self.remove(&[WAITING, APPROVAL], None).await?;
        (self.oversight.waiting, self.oversight.approval) = (None, None);
        Ok(())
    }

    /// For a release that has gone. A suspension stays, since the reconciler would otherwise bring the release back.
    pub async fn forget(&mut self) -> Result<(), Error> {
        self.remove_review().await?;
        let suspension = self.oversight.suspension_at(self.cluster.now()).cloned();
        self.remove(&Vec::from_iter(KEYS.into_iter().filter(|it| *it != SUSPENSION || suspension.is_none())), None)
            .await?;
        self.oversight =
            Oversight { suspension, places: std::mem::take(&mut self.oversight.places), ..Oversight::default() };
        Ok(())
    }

    /// What is shown of the waiting plan. `None` if that has gone, or another has taken its place.
    pub async fn review(&self) -> Result<Option<Review>, Error> {
        let Some(Waiting { id, namespace, .. }) = &self.oversight.waiting else { return Ok(None) };
        let secret = self.cluster.get(&kinds::secrets(), namespace, &self.home.review_name()).await?;
        Ok(secret.as_ref().and_then(Review::unpack).filter(|review| review.id == *id))
    }

    async fn remove_review(&self) -> Result<(), Error> {
        let Some(Waiting { namespace, .. }) = &self.oversight.waiting else { return Ok(()) };
        let (resource, how) = (kinds::secrets(), Deletion { despite_changes: true, ..Deletion::default() });
        match self.cluster.get(&resource, namespace, &self.home.review_name()).await? {
            Some(secret) => self.cluster.delete(&resource, &secret, how, Mode::default()).await.map(drop),
            None => Ok(()),
        }
    }

    async fn put(&mut self, key: &'static str, entry: &impl Serialize) -> Result<(), Error> {
        let namespace = self.write(key, entry).await?;
        self.remove(&[key], Some(&namespace)).await
    }

    /// Returns the namespace of the Lease that has the entry now.
    async fn write(&mut self, key: &'static str, entry: &impl Serialize) -> Result<String, Error> {
        let metadata = json!({
            "name": self.home.ledger_name(),
            "labels": {marks::RELEASE_OF: self.home.tag},
            "annotations": {key: oversight::encode(entry)},
        });
        let lease = Object(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}));
        let namespace =
            self.store(&leases(), lease, key, |it| self.oversight.places.iter().any(|place| place.0 == it)).await?;
        let places = &mut self.oversight.places;
        match places.iter_mut().find(|place| place.0 == namespace) {
            Some((_, keys)) => drop(keys.insert(key)),
            None => places.insert(0, (namespace.clone(), [key].into())),
        }
        Ok(namespace)
    }

    /// Creates `object`, or merges it into the one of its name. Returns its namespace, which is the release's own
    /// unless that is yet to be created. `key` is the entry that it is for.
    async fn store(
        &self,
        kind: &Resource,
        mut object: Object,
        key: &str,
        exists: impl Fn(&str) -> bool,
    ) -> Result<String, Error> {
        let known = self.oversight.places.iter().filter(|_| key != WAITING).map(|(namespace, _)| namespace.as_str());
        let mut others = known.chain([self.cluster.context_namespace(), "default"]);
        let mut namespace = self.home.namespace.as_str();
        loop {
            object.set(&["metadata", "namespace"], namespace);
            let create = async || self.cluster.create(kind, &object, Mode::default()).await;
            let patch =
                async || self.cluster.patch(kind, &object, &Patch::Merge(object.0.clone()), Mode::default()).await;
            let stored = match if exists(namespace) { patch().await } else { create().await } {
                Err(error) if error.is_not_found() && exists(namespace) => create().await,
                Err(error) if error.already_exists() => patch().await,
                stored => stored,
            };
            match stored {
                Err(error) if error.is_not_found() || error.is_namespace_terminating() => {
                    namespace = others.find(|other| *other != namespace).ok_or(error)?;
                }
                stored => return stored.map(|_| namespace.to_owned()),
            }
        }
    }

    /// Takes annotations off each Lease that has them, and deletes a Lease that has no other.
    async fn remove(&mut self, keys: &[&str], except: Option<&str>) -> Result<(), Error> {
        let nulls: Value = keys.iter().map(|key| (*key, Value::Null)).collect();
        let patch = Patch::Merge(json!({"metadata": {"annotations": nulls}}));
        for (namespace, held) in &mut self.oversight.places {
            if except == Some(namespace.as_str()) || !keys.iter().any(|key| held.contains(key)) {
                continue;
            }
            let lease = address(namespace, &self.home.ledger_name());
            let remove = async {
                let lease = self.cluster.patch(&leases(), &lease, &patch, Mode::default()).await?.object;
                if KEYS.iter().all(|key| lease.annotation(key).is_none()) {
                    self.cluster.delete(&leases(), &lease, Deletion::default(), Mode::default()).await?;
                }
                Ok::<_, Error>(())
            };
            match remove.await {
                // After a conflict, someone has just put something else there.
                Err(error) if !error.is_not_found() && !error.is_conflict() => return Err(error),
                _ => held.retain(|key| !keys.contains(key)),
            }
        }
        self.oversight.places.retain(|(_, held)| !held.is_empty());
        Ok(())
    }
}

fn address(namespace: &str, name: &str) -> Object {
    Object(json!({"metadata": {"namespace": namespace, "name": name}}))
}
