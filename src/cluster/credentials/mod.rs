//! Gets the token, password or client certificate that a kubeconfig's user stands for.

pub mod oidc;
pub mod plugin;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use http::{HeaderValue, header};
use jiff::Timestamp;
use kube::client::{Body, ConfigExt};
use serde_json::json;
use tower::{BoxError, Layer, ServiceExt};

use super::Resolved;
use super::kubeconfig::{AuthProvider, Cluster, User};
use super::transport::describe;

/// How long a token or a certificate from a file is used before the file is read again.
const REREAD_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Credential {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Identity>,
    /// When to get another.
    pub expires: Option<Timestamp>,
}

/// A client certificate and its key, in PEM.
#[derive(Clone, PartialEq)]
pub struct Identity {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

/// The default has no credentials.
#[derive(Default)]
pub struct Source {
    user: User,
    cluster: Cluster,
}

impl Source {
    pub fn of(resolved: &Resolved) -> Self {
        Self { user: resolved.account.clone(), cluster: resolved.cluster.clone() }
    }

    /// `refused` is the `Authorization` header that the server has just answered with 401.
    pub async fn fetch(&self, refused: Option<&HeaderValue>) -> Result<Credential, String> {
        let user = &self.user;
        if let Some(exec) = &user.exec {
            plugin::check_version(exec)?;
            if !user.has_secret() && !user.has_certificate() {
                return plugin::run(exec, &self.cluster).await;
            }
        }
        let mut expires = Timestamp::now().checked_add(REREAD_AFTER).ok();
        let authorization = match &user.auth_provider {
            _ if user.has_secret() => Some(self.secret()?),
            Some(provider) if provider.name == oidc::NAME => {
                let refused = refused.and_then(|header| header.to_str().ok()?.strip_prefix("Bearer "));
                let token = oidc::id_token(&provider.config, &user.origin, refused).await?;
                expires = oidc::refresh_time(&token);
                Some(bearer(&token)?)
            }
            Some(provider) => ask_kube(provider).await.map_err(|error| describe(&*error))?,
            None => None,
        };
        let mut identity = None;
        if user.has_certificate() {
            let certificate = user.client_certificate_data.or_file(&user.client_certificate)?;
            identity = Some(Identity { certificate, key: user.client_key_data.or_file(&user.client_key)? });
        }
        Ok(Credential { authorization, identity, expires })
    }

    fn secret(&self) -> Result<HeaderValue, String> {
        let User { token, token_file, username, password, .. } = &self.user;
        if !username.is_empty() {
            let conflict = "both a tokenFile and a username are set; remove one";
            return if token_file.is_empty() { basic(username, password) } else { Err(conflict.to_owned()) };
        }
        // The file is what rotates, so the token beside it is only for when the file has none.
        match std::fs::read_to_string(token_file) {
            Ok(text) if !text.trim().is_empty() => bearer(text.trim()),
            _ if !token.is_empty() => bearer(token),
            Ok(_) => Err(format!("the token file {token_file} is empty")),
            Err(error) => Err(format!("cannot read the token file {token_file}: {error}")),
        }
    }
}

fn bearer(token: &str) -> Result<HeaderValue, String> {
    sensitive(&format!("Bearer {token}"))
}

pub fn basic(name: &str, password: &str) -> Result<HeaderValue, String> {
    sensitive(&format!("Basic {}", BASE64_STANDARD.encode(format!("{name}:{password}"))))
}

fn sensitive(text: &str) -> Result<HeaderValue, String> {
    let mut value =
        HeaderValue::from_str(text).map_err(|_| "the token has a line break or a control character in it")?;
    value.set_sensitive(true);
    Ok(value)
}

/// kube still knows the `gcp` provider, which client-go has dropped. It hands out a token only by putting it on a
/// request, which here goes nowhere.
async fn ask_kube(provider: &AuthProvider) -> Result<Option<HeaderValue>, BoxError> {
    let mut config = kube::Config::new(http::Uri::default());
    config.auth_info = serde_json::from_value(json!({"auth-provider": provider}))?;
    let Some(layer) = config.auth_layer()? else { return Ok(None) };
    let read_header = tower::service_fn(|request: http::Request<Body>| {
        let found = request.headers().get(header::AUTHORIZATION).cloned();
        std::future::ready(Ok::<_, BoxError>(http::Response::new(found)))
    });
    let answer = layer.layer(read_header).oneshot(http::Request::new(Body::empty())).boxed();
    Ok(answer.await?.into_body())
}
