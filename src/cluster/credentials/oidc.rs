//! The `oidc` auth provider: refreshes the ID token, and saves the new tokens in the kubeconfig as kubectl does.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::header;
use jiff::Timestamp;
use serde_json::Value;
use tower::BoxError;
use url::form_urlencoded::{Serializer, byte_serialize};

use crate::cluster::kubeconfig::{Data, Kubeconfig, first_document};
use crate::cluster::proxy;
use crate::cluster::transport::describe;
use crate::object::text;

pub const NAME: &str = "oidc";
/// A token is refreshed this long before it expires.
const MARGIN_SECONDS: i64 = 10;
const TIME_LIMIT: Duration = Duration::from_secs(30);

type Config = BTreeMap<String, String>;

fn field<'a>(config: &'a Config, key: &str) -> &'a str {
    config.get(key).map_or("", String::as_str)
}

pub fn refresh_time(id_token: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(id_token.split('.').nth(1)?).ok()?;
    let expiry = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
    Timestamp::from_second((expiry as i64).saturating_sub(MARGIN_SECONDS)).ok()
}

/// An ID token that has not expired, and is not the one that the server has `refused`.
pub async fn id_token(config: &Config, origin: &(PathBuf, String), refused: Option<&str>) -> Result<String, String> {
    let usable = |config: &Config| {
        let token = field(config, "id-token");
        let is_good = refused != Some(token) && refresh_time(token).is_some_and(|time| time > Timestamp::now());
        is_good.then(|| token.to_owned())
    };
    if let Some(token) = usable(config).filter(|_| refused.is_none()) {
        return Ok(token);
    }
    // A refresh token may be good for one use. So runs take turns, and each starts from what the last has saved.
    let (file, user) = (fs::canonicalize(&origin.0).ok().filter(|file| file.is_file()), &origin.1);
    let _turn = lock_folder_of(file.as_deref()).await;
    let is_same_login =
        |saved: &Config| ["idp-issuer-url", "client-id"].iter().all(|it| saved.get(*it) == config.get(*it));
    let saved = file.as_deref().and_then(|file| saved_config(file, user)).filter(is_same_login);
    let config = saved.as_ref().unwrap_or(config);
    if let Some(token) = usable(config) {
        return Ok(token);
    }

    let grant = refresh(config).await;
    let grant = grant.map_err(|error| format!("cannot refresh the OIDC token: {}", describe(&*error)))?;
    let (id_token, old) = (text(&grant["id_token"]), field(config, "refresh-token"));
    let refresh_token = grant["refresh_token"].as_str().filter(|token| !token.is_empty()).unwrap_or(old);
    let outcome = match file.filter(|_| saved.is_some()) {
        Some(file) => save(&file, user, id_token, refresh_token),
        None => Err("it no longer has this login".into()),
    };
    match outcome {
        Err(error) if refresh_token != old => Err(format!(
            "cannot save the new OIDC refresh token in {}: {error}; make it writable, and log in again",
            origin.0.display()
        )),
        _ if id_token.is_empty() => Err("the OIDC provider sent no id_token; log in with the scope openid".to_owned()),
        _ => Ok(id_token.to_owned()),
    }
}

/// The folder is what is locked, since saving replaces the file.
async fn lock_folder_of(file: Option<&Path>) -> Option<File> {
    let folder = File::open(file?.parent()?).ok()?;
    tokio::task::spawn_blocking(move || folder.lock().ok().map(|()| folder)).await.ok()?
}

fn saved_config(file: &Path, user: &str) -> Option<Config> {
    Some(Kubeconfig::read(Path::new(""), file).ok()??.users.remove(user)?.auth_provider?.config)
}

async fn refresh(config: &Config) -> Result<Value, BoxError> {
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
    let mut answer = post(&[]).basic_auth(escape(id), Some(escape(secret))).send().await?;
    if !answer.status().is_success() {
        answer = post(&[("client_id", id), ("client_secret", secret)]).send().await?;
    }
    match answer.status() {
        status if status.is_success() => Ok(serde_json::from_slice(&answer.bytes().await?).unwrap_or_default()),
        // The provider's own words may quote the token.
        status => Err(format!("the provider answered HTTP {status}; log in again").into()),
    }
}

fn client(config: &Config) -> Result<reqwest::Client, BoxError> {
    let data = Data::try_from(field(config, "idp-certificate-authority-data").to_owned());
    let data = data.map_err(|_| "idp-certificate-authority-data is not base64")?;
    let authority = data.or_file(field(config, "idp-certificate-authority"))?;
    let proxy = reqwest::Proxy::custom(|url| proxy::from_environment(url).ok().flatten());
    let mut builder = reqwest::Client::builder().timeout(TIME_LIMIT).proxy(proxy);
    if !authority.is_empty() {
        builder = builder.tls_certs_only(reqwest::Certificate::from_pem_bundle(&authority)?);
    }
    Ok(builder.build()?)
}

/// Replaces the file in one step, so that no reader finds it half written.
fn save(file: &Path, user: &str, id_token: &str, refresh_token: &str) -> Result<(), BoxError> {
    let mut document = first_document(fs::read(file)?, "").map_err(|problem| problem.what)?;
    let users = document.get_mut("users").and_then(Value::as_array_mut);
    let entry = users.and_then(|users| users.iter_mut().find(|entry| text(&entry["name"]) == user));
    let config = entry.and_then(|entry| entry.pointer_mut("/user/auth-provider/config")?.as_object_mut());
    let tokens = [("id-token", id_token), ("refresh-token", refresh_token)];
    config.ok_or("it no longer has this login")?.extend(tokens.map(|(key, token)| (key.to_owned(), token.into())));

    let mut new = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    new.write_all(crate::encode::yaml(&document).as_bytes())?;
    new.as_file().set_permissions(fs::metadata(file)?.permissions())?;
    new.as_file().sync_all()?;
    new.persist(file)?;
    Ok(())
}
