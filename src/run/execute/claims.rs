//! Reads the StorageClasses that decide whether a pending claim counts as ready.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::cluster::{Cluster, Reader};
use crate::event::Events;
use crate::object::health;
use crate::object::{Id, Object, Resource};

/// Whether each class that has been read binds on first use.
#[derive(Default)]
pub struct StorageClasses(RefCell<HashMap<String, bool>>);

impl StorageClasses {
    /// Whether `object` is a claim that stays pending until a pod mounts it. `planned` gives the run's own classes.
    pub async fn binds_on_first_use<'a>(
        &self,
        object: &Object,
        planned: impl Fn(&Id) -> Option<&'a Object>,
        cluster: &Cluster,
        events: &Events,
    ) -> bool {
        let Some(name) = health::class_of_pending_claim(object) else { return false };
        let classes = Resource::cluster_scoped("storage.k8s.io/v1", "StorageClass", "storageclasses");
        let planned = planned(&Id::new(classes.group(), &classes.kind, "", name)).map(health::binds_on_first_use);
        if let Some(known) = planned.or_else(|| self.0.borrow().get(name).copied()) {
            return known;
        }
        let found =
            cluster.get(&classes, "", name).await.map(|class| class.as_ref().is_some_and(health::binds_on_first_use));
        let binds_late = found.unwrap_or_else(|error| {
            events.warn(
                error.during(format!("StorageClass {name} cannot be read, so its pending claims count as ready")),
            );
            true
        });
        self.0.borrow_mut().insert(name.to_owned(), binds_late);
        binds_late
    }
}
