//! A lock for each key, so that one slow login holds up no other.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

#[derive(Default)]
pub struct Turns<K, V>(Mutex<BTreeMap<K, Arc<Mutex<V>>>>);

impl<K: Ord, V: Default> Turns<K, V> {
    /// Waits until nobody else holds the value of `key`.
    pub async fn take(&self, key: K) -> OwnedMutexGuard<V> {
        let value = self.0.lock().await.entry(key).or_default().clone();
        value.lock_owned().await
    }
}
