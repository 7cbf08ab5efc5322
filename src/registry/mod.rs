//! The only code that talks to an image registry.

mod credentials;

use std::net::IpAddr;
use std::time::Duration;

use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError;
use oci_client::{Client, Reference};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not a valid image name: {0}")]
    Name(#[from] oci_client::ParseError),
    #[error("the Docker credentials for {registry} cannot be read: {cause}")]
    Credentials { registry: String, cause: String },
    #[error("{0} refused access; run `docker login {0}`")]
    Refused(String),
    #[error("no answer within the time limit of {}", humantime::format_duration(*.0))]
    Timeout(Duration),
    #[error("{0}")]
    Request(String),
}

/// Access to any registry, with the user's Docker credentials. Nothing is set up until the first request.
pub struct Registries {
    timeout: Duration,
    clients: tokio::sync::Mutex<std::collections::HashMap<String, Session>>,
}

#[derive(Clone)]
struct Session {
    client: Client,
    auth: oci_client::secrets::RegistryAuth,
}

impl Registries {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, clients: Default::default() }
    }

    /// `registry/repository@digest`, with the registry spelled out as kubecfg does. A given digest is trusted.
    pub async fn pin(&self, image: &str) -> Result<String, Error> {
        let reference: Reference = image.parse()?;
        let digest = match reference.digest() {
            Some(digest) => digest.to_owned(),
            None => self.digest(&reference).await?,
        };
        Ok(format!("{}/{}@{digest}", reference.registry(), reference.repository()))
    }

    async fn digest(&self, reference: &Reference) -> Result<String, Error> {
        let registry = reference.resolve_registry();
        let ask = async {
            let Session { client, auth } = self.session(registry, ClientProtocol::Https).await?;
            match client.fetch_manifest_digest(reference, &auth).await {
                // As Docker does, allow plain HTTP on this machine only.
                Err(OciDistributionError::RequestError(error)) if error.is_connect() && is_loopback(registry) => {
                    let Session { client, auth } = self.session(registry, ClientProtocol::Http).await?;
                    client.fetch_manifest_digest(reference, &auth).await
                }
                answer => answer,
            }
            .map_err(|error| describe(&error, registry))
        };
        tokio::time::timeout(self.timeout, ask).await.map_err(|_| Error::Timeout(self.timeout))?
    }

    async fn session(&self, registry: &str, protocol: ClientProtocol) -> Result<Session, Error> {
        let key = format!("{protocol:?} {registry}");
        let mut sessions = self.clients.lock().await;
        if !sessions.contains_key(&key) {
            let config = ClientConfig { protocol, ..ClientConfig::default() };
            let client = Client::try_from(config).map_err(|error| describe(&error, registry))?;
            sessions.insert(key.clone(), Session { client, auth: credentials::find(registry)? });
        }
        Ok(sessions[&key].clone())
    }
}

fn is_loopback(registry: &str) -> bool {
    let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn describe(error: &OciDistributionError, registry: &str) -> Error {
    match error {
        OciDistributionError::UnauthorizedError { .. } | OciDistributionError::AuthenticationFailure(_) => {
            Error::Refused(registry.to_owned())
        }
        _ => Error::Request(root_cause(error)),
    }
}

/// The outer errors of an HTTP client say only that a request failed, and repeat the URL with its query.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
