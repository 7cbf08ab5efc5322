//! The only code that talks to an image registry.

mod credentials;
mod endpoint;
mod http;
mod manifest;
mod name;
mod repository;

use std::net::IpAddr;
use std::time::Duration;

use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::{Client, Reference, RegistryOperation};

pub use self::http::{Http, Login, Removal};
use crate::problem::Problem;
pub use endpoint::Endpoint;
#[cfg(test)]
pub use manifest::Child;
pub use manifest::Manifest;
pub use name::{Name, Version, is_digest, is_repository, is_tag};
pub use repository::Repository;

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
    /// The same request may succeed a moment later.
    #[error("{0}")]
    Passing(String),
    #[error("the registry does not have it: {0}")]
    NotFound(String),
    #[error("the registry does not allow deletes")]
    DeletesDisabled,
    #[error("the registry does not accept the cluster's token for this")]
    TokenRefused,
}

impl Error {
    /// This failure, as the reason why `what` could not be done.
    pub fn during(&self, what: impl std::fmt::Display) -> Problem {
        let problem = Problem::new(what).relaying(self);
        match self {
            Self::DeletesDisabled => problem
                .hint("enable them in the registry's settings; for Distribution, set storage.delete.enabled to true"),
            Self::TokenRefused => problem.hint("use an account that has the role system:image-pruner"),
            Self::Refused(_) => problem.hint("the account needs the right to pull, and with --confirm to delete"),
            Self::Timeout(_) => problem.hint("--request-timeout sets the limit"),
            Self::Request(cause) if cause.contains("certificate") => {
                problem.hint("give the certificate of the registry's authority with --registry-ca-cert")
            }
            Self::Request(cause) if cause.contains("corrupt message") => {
                problem.hint("if the registry speaks plain HTTP, start --registry with http://")
            }
            _ => problem,
        }
    }
}

/// Gives each attempt `limit`, and makes a few more after a failure that may pass.
async fn patiently<T>(limit: Duration, attempt: impl AsyncFn() -> Result<T, Error>) -> Result<T, Error> {
    let mut pauses = [100, 400, 1500].map(Duration::from_millis).into_iter();
    loop {
        match (tokio::time::timeout(limit, attempt()).await.map_err(|_| Error::Timeout(limit))?, pauses.next()) {
            (Err(Error::Passing(_)), Some(pause)) => tokio::time::sleep(pause.mul_f64(1.0 + fastrand::f64())).await,
            (outcome, _) => return outcome,
        }
    }
}

/// Fetches a token ahead of the requests that need it. oci-client panics on one that does not fit in a header.
async fn log_in(session: &Session, reference: &Reference) -> Result<(), OciDistributionError> {
    match session.client.auth(reference, &session.auth, RegistryOperation::Pull).await? {
        Some(token) if ::http::HeaderValue::from_str(&token).is_err() => {
            Err(OciDistributionError::RegistryTokenDecodeError(String::new()))
        }
        _ => Ok(()),
    }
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
        let fetch = async |session: Session| {
            log_in(&session, reference).await?;
            session.client.fetch_manifest_digest(reference, &session.auth).await
        };
        let ask = async {
            match fetch(self.session(registry, ClientProtocol::Https).await?).await {
                // As Docker does, allow plain HTTP on this machine only.
                Err(OciDistributionError::RequestError(error)) if error.is_connect() && is_loopback(registry) => {
                    fetch(self.session(registry, ClientProtocol::Http).await?).await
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
    let cause = root_cause(error);
    match error {
        OciDistributionError::UnauthorizedError { .. } | OciDistributionError::AuthenticationFailure(_) => {
            Error::Refused(registry.to_owned())
        }
        // The parser's message can quote the token.
        OciDistributionError::RegistryTokenDecodeError(_) => unusable_token(),
        OciDistributionError::ServerError { code, .. } => of_status(*code, cause, registry),
        OciDistributionError::RequestError(error) => of_transport(error, registry),
        OciDistributionError::RegistryError { envelope, .. } => match envelope.errors.first().map(|it| &it.code) {
            Some(OciErrorCode::ManifestUnknown | OciErrorCode::BlobUnknown | OciErrorCode::NotFound) => {
                Error::NotFound(cause)
            }
            Some(OciErrorCode::Denied) => Error::Refused(registry.to_owned()),
            Some(OciErrorCode::Toomanyrequests) => Error::Passing(cause),
            _ => Error::Request(cause),
        },
        _ => Error::Request(cause),
    }
}

fn of_status(code: u16, cause: String, registry: &str) -> Error {
    match code {
        401 | 403 => Error::Refused(registry.to_owned()),
        404 => Error::NotFound(cause),
        429 | 500 | 502..=504 => Error::Passing(cause),
        _ => Error::Request(cause),
    }
}

fn of_transport(error: &reqwest::Error, registry: &str) -> Error {
    match error.status() {
        // The URL may be a signed one, to the registry's storage.
        Some(status) => of_status(status.as_u16(), format!("HTTP {status}"), registry),
        None if error.is_connect() => Error::Request(format!("cannot reach {registry}: {}", root_cause(error))),
        None => Error::Passing(root_cause(error)),
    }
}

fn unusable_token() -> Error {
    Error::Request("the registry's token service sent no usable token".to_owned())
}

/// The outer errors of an HTTP client say only that a request failed, and repeat the URL with its query.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
