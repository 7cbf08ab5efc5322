//! The `oidc` auth provider: refreshes the ID token, and saves the new tokens in the kubeconfig as kubectl does.

mod file;
mod provider;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::{Mutex, RwLock};

use super::turns::Turns;
use crate::cluster::transport::describe;

pub const NAME: &str = "oidc";
/// A token is refreshed this long before it expires.
const MARGIN_SECONDS: i64 = 10;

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

/// The provider and the client, which stay the same when a refresh token is replaced.
type Login = [String; 2];

fn login_of(config: &Config) -> Login {
    let [issuer, client, _] = grant_of(config);
    [issuer, client]
}

/// A kubeconfig file, and the name of a user in it.
type Origin = (PathBuf, String);

/// The ID token, unless it has expired or is the one that the server has `refused`.
fn usable(config: &Config, refused: Option<&str>) -> Option<String> {
    let token = field(config, "id-token");
    let is_good = refused != Some(token) && refresh_time(token).is_some_and(|time| time > Timestamp::now());
    is_good.then(|| token.to_owned())
}

#[derive(Default)]
pub struct Refreshes {
    /// For each refresh token that this process has used, the latest tokens that have come of it.
    successors: Turns<Login, BTreeMap<Grant, Config>>,
    /// Why a file still has a grant that has been spent.
    unsaved: Mutex<BTreeMap<(PathBuf, Grant), String>>,
    /// Held for reading while an exit would lose a refresh token, or leave kubectl's lock behind.
    exit: RwLock<()>,
}

impl Refreshes {
    /// An ID token that has not expired, and is not the one that the server has `refused`.
    pub async fn id_token(
        self: &Arc<Self>,
        config: &Config,
        origin: &Origin,
        refused: Option<&str>,
    ) -> Result<String, String> {
        if let Some(token) = usable(config, None).filter(|_| refused.is_none()) {
            return Ok(token);
        }
        let (this, config, origin, refused) =
            (self.clone(), config.clone(), origin.clone(), refused.map(str::to_owned));
        // In a task of its own, a refresh goes on when its caller is given up.
        let task = tokio::spawn(Box::pin(async move { this.renew(&config, &origin, refused.as_deref()).await }));
        task.await.map_err(|error| error.to_string())?
    }

    /// Waits for the refreshes that are under way, and lets no other begin. Returns why tokens were not saved.
    pub async fn finish(&self) -> Vec<String> {
        std::mem::forget(self.exit.write().await);
        self.unsaved.lock().await.values().cloned().collect()
    }

    async fn renew(&self, config: &Config, (path, user): &Origin, refused: Option<&str>) -> Result<String, String> {
        // A refresh token may be good for one use. So clusters and runs take turns, each from where the last left off.
        let login = login_of(config);
        let mut successors = self.successors.take(login.clone()).await;
        let (mut _turn, mut saved, mut is_free) = (None, None, Ok(()));
        if let Some(real) = fs::canonicalize(path).ok().filter(|real| real.is_file()) {
            _turn = file::lock_login(&real, &login).await?;
            let _no_exit = self.exit.read().await;
            // Another login may be saving its tokens in the same file.
            let lock = file::lock_as_kubectl(path).await;
            saved = file::saved_config(&real, user).filter(|saved| login_of(saved) == login);
            is_free = lock.map(drop);
        }
        let stored = saved.as_ref().unwrap_or(config);
        let old = successors.get(&grant_of(stored)).unwrap_or(stored).clone();
        if let Some(token) = usable(stored, refused).or_else(|| usable(&old, refused)) {
            return Ok(token);
        }
        if saved.is_some() {
            // A lock that was left behind must stop the run before the refresh token is spent.
            is_free?;
        }

        let mut _no_exit = None;
        let new = provider::refresh(&old, async { _no_exit = Some(self.exit.read().await) }).await;
        let new = new.map_err(|error| format!("cannot refresh the OIDC token: {}", describe(&*error)))?;
        let spent = grant_of(&old);
        successors.values_mut().filter(|it| grant_of(it) == spent).for_each(|it| it.clone_from(&new));
        successors.insert(spent.clone(), new.clone());
        let outcome = match &saved {
            Some(saved) => file::save(path, &grant_of(saved), &new).await,
            None => Err("it is not a file that has this login".into()),
        };
        let place = (path.clone(), grant_of(stored));
        match outcome.map_err(|error| error.to_string()) {
            Ok(()) => drop(self.unsaved.lock().await.remove(&place)),
            Err(_) if grant_of(&new) == spent => {}
            Err(error) => {
                let fault = format!(
                    "cannot save the new OIDC refresh token in {}: {error}; make it writable, and log in again",
                    path.display()
                );
                // In mid-run the request is repeated, and gets the new token. So the release is not left half done,
                // and `finish` tells of the fault.
                self.unsaved.lock().await.insert(place, fault.clone());
                return Err(fault);
            }
        }
        match field(&new, "id-token") {
            "" => Err("the OIDC provider sent no id_token; log in with the scope openid".to_owned()),
            token => Ok(token.to_owned()),
        }
    }
}
