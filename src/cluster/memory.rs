//! What a process reads or asks for only once, however many clusters and releases it has.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::credentials::{oidc, plugin};
use super::kubeconfig::Kubeconfig;
use crate::problem::Problem;

/// Clones share everything.
#[derive(Clone, Default)]
pub struct Memory {
    /// It may be a pipe, and a change of context in mid-run must not reach the run.
    pub(super) kubeconfig: Arc<OnceLock<Result<Kubeconfig, Problem>>>,
    pub(super) plugins: Arc<plugin::Answers>,
    pub(super) refreshes: Arc<oidc::Refreshes>,
    files: Arc<Mutex<HashMap<String, Vec<u8>>>>,
}

impl Memory {
    /// For just before the process exits. Waits until refreshed tokens are saved, and returns why any were not.
    pub async fn finish(&self) -> Vec<Problem> {
        self.refreshes.finish().await.into_iter().map(Problem::new).collect()
    }

    /// A file of credentials as it is now, or as it was last if it has been removed or emptied, or is a pipe.
    pub(super) fn read(&self, path: &str) -> std::io::Result<Vec<u8>> {
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        let read = match files.get(path) {
            // Opening a named pipe again would wait for a writer.
            Some(last) if !Path::new(path).is_file() => return Ok(last.clone()),
            _ => std::fs::read(path),
        };
        if let Some(bytes) = read.as_ref().ok().filter(|bytes| !bytes.trim_ascii().is_empty()) {
            files.insert(path.to_owned(), bytes.clone());
        }
        files.get(path).cloned().map_or(read, Ok)
    }
}

impl fmt::Debug for Memory {
    /// It holds credentials.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory").finish_non_exhaustive()
    }
}
