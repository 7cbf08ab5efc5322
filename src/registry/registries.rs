//! From a reference to a session with its registry.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use oci_spec::distribution::Reference;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::credentials::RegistryAuth;
use super::{Address, Endpoint, Error, Http, Login, Repository, credentials};
use crate::cluster::Cancellation;
use crate::problem::Problem;

/// Access to any registry, with the user's Docker credentials. Nothing is set up until the first request.
pub struct Registries {
    timeout: Duration,
    /// A file like Docker's `config.json`, whose logins win.
    logins: Option<PathBuf>,
    /// Otherwise only a registry on this machine does without TLS.
    is_plain: bool,
    sessions: Mutex<HashMap<String, Http>>,
}

impl Registries {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, logins: None, is_plain: false, sessions: Mutex::default() }
    }

    pub fn preferring_logins_of(self, logins: Option<PathBuf>) -> Self {
        Self { logins, ..self }
    }

    pub fn over_plain_http(self, is_plain: bool) -> Self {
        Self { is_plain, ..self }
    }

    /// Does `work` in the repository of `address`, and blocks until it is done. It has a thread and a runtime of its
    /// own, so any caller will do.
    pub fn visit<T: Send>(
        &self,
        address: &Address,
        stop: &Cancellation,
        work: impl AsyncFnOnce(&Repository<'_>) -> Result<T, Problem> + Send,
    ) -> Result<T, Problem> {
        let visit = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Problem::new)?;
            let session = async {
                let http = self.connect(address.0.resolve_registry()).await;
                let http = http.map_err(|error| error.coded(format!("cannot use {address}")))?;
                work(&Repository { name: address.0.repository(), http: &http }).await
            };
            let done = runtime.block_on(stop.unless_cancelled(session));
            // A lookup of the host's name cannot be cancelled.
            runtime.shutdown_background();
            done.map_err(Problem::new)?
        };
        std::thread::scope(|scope| scope.spawn(visit).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    async fn connect(&self, registry: &str) -> Result<Http, Error> {
        let address = format!("{}://{registry}", if self.is_plain || is_loopback(registry) { "http" } else { "https" });
        let endpoint = Endpoint::new(&address, None, self.timeout).map_err(|it| Error::Request(it.what))?;
        let login = match credentials::find_in(self.logins.clone(), endpoint.host(), self.timeout).await? {
            RegistryAuth::Anonymous => Login::docker(&endpoint).await?,
            found => Login::Docker(found),
        };
        Http::new(endpoint, login)
    }

    /// `registry/repository@digest`, with the registry spelled out as kubecfg does. A given digest is trusted.
    pub async fn pin(&self, image: &str) -> Result<String, Error> {
        let reference: Reference = image.parse()?;
        let digest = match reference.digest() {
            Some(digest) => digest.to_owned(),
            None => {
                timeout(self.timeout, self.digest(&reference)).await.map_err(|_| Error::Timeout(self.timeout))??
            }
        };
        Ok(format!("{}/{}@{digest}", reference.registry(), reference.repository()))
    }

    async fn digest(&self, reference: &Reference) -> Result<String, Error> {
        let (registry, mut sessions) = (reference.resolve_registry(), self.sessions.lock().await);
        if !sessions.contains_key(registry) {
            sessions.insert(registry.to_owned(), self.connect(registry).await?);
        }
        let repository = Repository { name: reference.repository(), http: &sessions[registry] };
        repository.digest_of(reference.tag().unwrap_or("latest")).await
    }
}

fn is_loopback(registry: &str) -> bool {
    let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
