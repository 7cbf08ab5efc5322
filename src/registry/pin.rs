//! Pins an image's tag to its digest, through oci-client.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError as Cause, OciErrorCode};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use tokio::sync::Mutex;

use super::{Endpoint, Error, Http, Login, credentials, root_cause};

/// Access to any registry, with the user's Docker credentials. Nothing is set up until the first request.
pub struct Registries {
    timeout: Duration,
    sessions: Mutex<HashMap<String, (Client, RegistryAuth)>>,
}

impl Registries {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, sessions: Mutex::default() }
    }

    /// `registry/repository@digest`, with the registry spelled out as kubecfg does. A given digest is trusted.
    pub async fn pin(&self, image: &str) -> Result<String, Error> {
        let reference: Reference = image.parse()?;
        let digest = match reference.digest() {
            Some(digest) => digest.to_owned(),
            None => tokio::time::timeout(self.timeout, self.digest(&reference))
                .await
                .map_err(|_| Error::Timeout(self.timeout))??,
        };
        Ok(format!("{}/{}@{digest}", reference.registry(), reference.repository()))
    }

    async fn digest(&self, reference: &Reference) -> Result<String, Error> {
        let registry = reference.resolve_registry();
        let mut sessions = self.sessions.lock().await;
        if !sessions.contains_key(registry) {
            let config = ClientConfig { protocol: self.protocol(registry).await?, ..ClientConfig::default() };
            let client = Client::try_from(config).map_err(|cause| describe(&cause, registry))?;
            sessions.insert(registry.to_owned(), (client, credentials::find(registry, self.timeout).await?));
        }
        let (client, auth) = &sessions[registry];
        let token = client.auth(reference, auth, RegistryOperation::Pull).await;
        // oci-client panics on a token that does not fit in a header.
        if token.map_err(|cause| describe(&cause, registry))?.is_some_and(|it| it.parse::<http::HeaderValue>().is_err())
        {
            return Err(Error::unusable_token());
        }
        client.fetch_manifest_digest(reference, auth).await.map_err(|cause| describe(&cause, registry))
    }

    /// Asked first and without credentials, since oci-client would send a password to a token service on plain HTTP.
    async fn protocol(&self, registry: &str) -> Result<ClientProtocol, Error> {
        let endpoint = Endpoint::new(registry, None, self.timeout).map_err(|problem| Error::Request(problem.what))?;
        match Http::new(endpoint, Login::Docker(RegistryAuth::Anonymous))?.check_stays_encrypted().await {
            // As Docker does, allow plain HTTP on this machine only.
            Err(Error::Unreachable { cause, .. }) if is_loopback(registry) && !cause.contains("certificate") => {
                Ok(ClientProtocol::Http)
            }
            checked => checked.map(|()| ClientProtocol::Https),
        }
    }
}

fn is_loopback(registry: &str) -> bool {
    let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// oci-client's own messages quote answers, which can hold a token or a signed URL.
fn describe(cause: &Cause, registry: &str) -> Error {
    let status = |code: u16| Error::of_status(code, format!("HTTP {code}"), registry);
    match cause {
        Cause::UnauthorizedError { .. } | Cause::AuthenticationFailure(_) => status(401),
        Cause::RegistryTokenDecodeError(_) => Error::unusable_token(),
        Cause::ServerError { code, .. } => status(*code),
        Cause::RequestError(error) => Error::of_transport(error, registry),
        Cause::RegistryError { envelope, .. } => match envelope.errors.first().map(|it| &it.code) {
            Some(OciErrorCode::ManifestUnknown | OciErrorCode::NotFound) => {
                Error::NotFound("manifest unknown".to_owned())
            }
            Some(OciErrorCode::Denied) => status(403),
            code => Error::Request(format!("the registry answered {:?}", code.unwrap_or(&OciErrorCode::Unsupported))),
        },
        _ => Error::Request(root_cause(cause)),
    }
}
