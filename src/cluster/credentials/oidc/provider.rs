//! Trades a refresh token for new tokens at the OIDC provider.

use std::time::Duration;

use http::header;
use serde_json::Value;
use tower::BoxError;
use url::form_urlencoded::{Serializer, byte_serialize};

use super::{Config, field};
use crate::cluster::kubeconfig::{Cluster, Data};
use crate::cluster::proxy;
use crate::cluster::tls::Tls;
use crate::object::text;

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Returns `config` with the new tokens. The refresh token is sent only once `may_spend` has resolved.
pub async fn refresh(config: &Config, may_spend: impl Future<Output = ()>) -> Result<Config, BoxError> {
    let required =
        |key| Some(field(config, key)).filter(|it| !it.is_empty()).ok_or(format!("the kubeconfig has no {key}"));
    let refresh_token = required("refresh-token").map_err(|missing| format!("{missing}; log in again"))?;
    let (issuer, id, secret) = (required("idp-issuer-url")?, required("client-id")?, field(config, "client-secret"));
    let client = client(config)?;
    let discovery = client.get(format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')));
    let discovery = discovery.send().await?.error_for_status()?.bytes().await?;
    let discovery: Value = serde_json::from_slice(&discovery).unwrap_or_default();
    let endpoint = discovery["token_endpoint"].as_str().ok_or("the provider names no token_endpoint")?;

    let post = |more: &[(&str, &str)]| {
        let pairs = [("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
        let form = Serializer::new(String::new())
            .extend_pairs(pairs)
            .extend_pairs(more.iter().filter(|it| !it.1.is_empty()))
            .finish();
        client.post(endpoint).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
    };
    // Providers differ in where they want the client's name and secret, so client-go tries both places.
    let escape = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
    may_spend.await;
    let mut answer = post(&[]).basic_auth(escape(id), Some(escape(secret))).send().await?;
    if !answer.status().is_success() {
        answer = post(&[("client_id", id), ("client_secret", secret)]).send().await?;
    }
    if !answer.status().is_success() {
        // The provider's own words may quote the token.
        return Err(format!("the provider answered HTTP {}; log in again", answer.status()).into());
    }
    let tokens: Value = serde_json::from_slice(&answer.bytes().await?).unwrap_or_default();
    let successor = tokens["refresh_token"].as_str().filter(|token| !token.is_empty()).unwrap_or(refresh_token);
    let mut config = config.clone();
    config.insert("id-token".to_owned(), text(&tokens["id_token"]).to_owned());
    config.insert("refresh-token".to_owned(), successor.to_owned());
    Ok(config)
}

fn client(config: &Config) -> Result<reqwest::Client, BoxError> {
    let data = Data::try_from(field(config, "idp-certificate-authority-data").to_owned());
    let provider = Cluster {
        certificate_authority_data: data.map_err(|_| "idp-certificate-authority-data is not base64")?,
        certificate_authority: field(config, "idp-certificate-authority").to_owned(),
        ..Cluster::default()
    };
    let tls = Tls::new(&provider, true)?.into_config();
    let proxy = reqwest::Proxy::custom(|url| proxy::from_environment(url).ok().flatten());
    Ok(reqwest::Client::builder().timeout(TIME_LIMIT).proxy(proxy).tls_backend_preconfigured(tls).build()?)
}
