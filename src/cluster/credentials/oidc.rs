//! The `oidc` auth provider: refreshes the ID token, and saves the new tokens in the kubeconfig as kubectl does.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::header;
use jiff::Timestamp;
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use tower::BoxError;
use url::form_urlencoded::{Serializer, byte_serialize};

use crate::cluster::kubeconfig::{Cluster, Data, Kubeconfig, first_document};
use crate::cluster::proxy;
use crate::cluster::tls::Tls;
use crate::cluster::transport::describe;
use crate::object::text;

pub const NAME: &str = "oidc";
/// A token is refreshed this long before it expires.
const MARGIN_SECONDS: i64 = 10;
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// kubectl holds its lock only while it writes the file.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

type Config = BTreeMap<String, String>;

fn field<'a>(config: &'a Config, key: &str) -> &'a str {
    config.get(key).map_or("", String::as_str)
}

pub fn refresh_time(id_token: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(id_token.split('.').nth(1)?).ok()?;
    let expiry = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
    Timestamp::from_second((expiry as i64).saturating_sub(MARGIN_SECONDS)).ok()
}

const GRANT_FIELDS: [&str; 3] = ["idp-issuer-url", "client-id", "refresh-token"];
/// The values of `GRANT_FIELDS`.
type Grant = [String; 3];

fn grant_of(config: &Config) -> Grant {
    GRANT_FIELDS.map(|key| field(config, key).to_owned())
}

/// For each refresh token that this process has used, the latest tokens that have come of it.
#[derive(Default)]
pub struct Refreshes(Mutex<BTreeMap<Grant, Config>>);

impl Refreshes {
    /// An ID token that has not expired, and is not the one that the server has `refused`.
    pub async fn id_token(
        &self,
        config: &Config,
        (path, user): &(PathBuf, String),
        refused: Option<&str>,
    ) -> Result<String, String> {
        let usable = |config: &Config| {
            let token = field(config, "id-token");
            let is_good = refused != Some(token) && refresh_time(token).is_some_and(|time| time > Timestamp::now());
            is_good.then(|| token.to_owned())
        };
        if let Some(token) = usable(config).filter(|_| refused.is_none()) {
            return Ok(token);
        }
        // A refresh token may be good for one use. So clusters and runs take turns, each from where the last left off.
        let mut successors = self.0.lock().await;
        let file = fs::canonicalize(path).ok().filter(|file| file.is_file());
        let _turn = lock_folder_of(file.as_deref()).await;
        let is_same_login = |saved: &Config| grant_of(saved)[..2] == grant_of(config)[..2];
        let saved = file.as_deref().and_then(|file| saved_config(file, user)).filter(is_same_login);
        let stored = saved.as_ref().unwrap_or(config);
        let old = successors.get(&grant_of(stored)).unwrap_or(stored).clone();
        if let Some(token) = usable(stored).or_else(|| usable(&old)) {
            return Ok(token);
        }
        if saved.is_some() {
            // A lock that was left behind must stop the run before the refresh token is spent.
            drop(lock_as_kubectl(path).await?);
        }

        let new = refresh(&old).await;
        let new = new.map_err(|error| format!("cannot refresh the OIDC token: {}", describe(&*error)))?;
        let spent = grant_of(&old);
        successors.values_mut().filter(|it| grant_of(it) == spent).for_each(|it| it.clone_from(&new));
        successors.insert(spent.clone(), new.clone());
        let outcome = match &saved {
            Some(saved) => save(path, &grant_of(saved), &new).await,
            None => Err("it is not a file that has this login".into()),
        };
        match (outcome, field(&new, "id-token")) {
            (Err(error), _) if grant_of(&new) != spent => Err(format!(
                "cannot save the new OIDC refresh token in {}: {error}; make it writable, and log in again",
                path.display()
            )),
            (_, "") => Err("the OIDC provider sent no id_token; log in with the scope openid".to_owned()),
            (_, token) => Ok(token.to_owned()),
        }
    }
}

/// kubectl's lock is a file beside the kubeconfig, and dropping the result removes it. `None` if the folder takes no
/// new file, as when the kubeconfig alone is mounted into a container.
async fn lock_as_kubectl(file: &Path) -> Result<Option<NamedTempFile>, String> {
    let (Some(folder), Some(name)) = (file.parent(), file.file_name()) else { return Ok(None) };
    let deadline = Instant::now() + LOCK_PATIENCE;
    while Instant::now() < deadline {
        let lock = tempfile::Builder::new().prefix(name).rand_bytes(0).suffix(".lock").tempfile_in(folder);
        if !lock.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
            return Ok(lock.ok());
        }
        sleep(LOCK_PATIENCE / 40).await;
    }
    Err(format!("the kubeconfig is locked; if no kubectl is running, remove {}.lock", file.display()))
}

/// This lock is held over a whole refresh. kubectl's cannot be, since kubectl fails rather than wait for it.
async fn lock_folder_of(file: Option<&Path>) -> Option<File> {
    let folder = File::open(file?.parent()?).ok()?;
    tokio::task::spawn_blocking(move || folder.lock().ok().map(|()| folder)).await.ok()?
}

fn saved_config(file: &Path, user: &str) -> Option<Config> {
    Some(Kubeconfig::read(Path::new(""), file).ok()??.users.remove(user)?.auth_provider?.config)
}

/// Returns `config` with the new tokens.
async fn refresh(config: &Config) -> Result<Config, BoxError> {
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

/// Gives the `new` tokens to every user that has the `old` grant. Writing in place keeps the file's owner, and works
/// on a mount point.
async fn save(path: &Path, old: &Grant, new: &Config) -> Result<(), BoxError> {
    let _lock = lock_as_kubectl(path).await?;
    let before = fs::read(path)?;
    let old_length = before.len();
    let mut document = first_document(before, "").map_err(|problem| problem.what)?;
    let users = document.get_mut("users").and_then(Value::as_array_mut).into_iter().flatten();
    let configs = users.filter_map(|entry| entry.pointer_mut("/user/auth-provider/config"));
    let holders: Vec<_> = configs.filter(|config| GRANT_FIELDS.map(|key| text(&config[key])) == *old).collect();
    if holders.is_empty() {
        return Err("it no longer has this login".into());
    }
    for config in holders {
        for key in ["id-token", "refresh-token"] {
            config[key] = field(new, key).into();
        }
    }

    // Padding covers the old text in one write, so that no reader finds the file empty or with a stale end.
    let mut bytes = crate::encode::yaml(&document).into_bytes();
    let length = bytes.len();
    bytes.resize(length.max(old_length), b'\n');
    // The file grows first, so that a full disk fails the save while the old text is whole.
    File::options().append(true).open(path)?.write_all(&vec![b'\n'; bytes.len() - old_length])?;
    let mut file = File::options().write(true).open(path)?;
    file.write_all(&bytes)?;
    file.set_len(length as u64)?;
    Ok(file.sync_all()?)
}
