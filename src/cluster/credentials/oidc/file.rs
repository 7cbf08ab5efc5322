//! The kubeconfig file that holds a login's tokens, and the locks beside it.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::time::{Instant, sleep};
use tower::BoxError;

use super::{Config, GRANT_FIELDS, Grant, Login, field};
use crate::cluster::kubeconfig::{Kubeconfig, first_document};
use crate::format::encode::sha256;
use crate::object::text;

/// kubectl holds its lock only while it writes the file.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);
/// Longer than a refresh can take, with its three requests.
const TURN_PATIENCE: Duration = Duration::from_secs(100);
const RETRY_EVERY: Duration = Duration::from_millis(50);

/// kubectl's lock is a file beside the kubeconfig, and dropping the result removes it. `None` if the folder takes no
/// new file, as when the kubeconfig alone is mounted into a container.
pub async fn lock_as_kubectl(file: &Path) -> Result<Option<NamedTempFile>, String> {
    let (Some(folder), Some(name)) = (file.parent(), file.file_name()) else { return Ok(None) };
    let deadline = Instant::now() + LOCK_PATIENCE;
    while Instant::now() < deadline {
        let lock = tempfile::Builder::new().prefix(name).rand_bytes(0).suffix(".lock").tempfile_in(folder);
        if !lock.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
            return Ok(lock.ok());
        }
        sleep(RETRY_EVERY).await;
    }
    Err(format!("the kubeconfig is locked; if no kubectl is running, remove {}.lock", file.display()))
}

/// Runs of `deploy` hold this lock over a whole refresh. kubectl's cannot be, since kubectl fails rather than wait
/// for it. `None` where there are no locks.
pub async fn lock_login(file: &Path, login: &Login) -> Result<Option<File>, String> {
    let Some(folder) = file.parent() else { return Ok(None) };
    // The file stays, since removing it would let two runs each lock a file of that name.
    let path = folder.join(format!(".deploy-oidc-{}.lock", &sha256(json!(login).to_string())[..16]));
    // A folder that takes no new file is itself the lock, for all of its logins.
    let opened = File::create_new(&path).or_else(|_| File::open(&path)).or_else(|_| File::open(folder));
    let Ok(lock) = opened else { return Ok(None) };
    let deadline = Instant::now() + TURN_PATIENCE;
    while Instant::now() < deadline {
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => sleep(RETRY_EVERY).await,
            outcome => return Ok(outcome.ok().map(|()| lock)),
        }
    }
    Err(format!(
        "another run of deploy does not finish refreshing the OIDC token; end the one that has {} open",
        path.display()
    ))
}

pub fn saved_config(file: &Path, user: &str) -> Option<Config> {
    Some(Kubeconfig::read(Path::new(""), file).ok()??.users.remove(user)?.auth_provider?.config)
}

/// Gives the `new` tokens to every user that has the `old` grant. Writing in place keeps the file's owner, and works
/// on a mount point.
pub async fn save(path: &Path, old: &Grant, new: &Config) -> Result<(), BoxError> {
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
    let mut bytes = crate::format::encode::yaml(&document).into_bytes();
    let length = bytes.len();
    bytes.resize(length.max(old_length), b'\n');
    // The file grows first, so that a full disk fails the save while the old text is whole.
    File::options().append(true).open(path)?.write_all(&vec![b'\n'; bytes.len() - old_length])?;
    let mut file = File::options().write(true).open(path)?;
    file.write_all(&bytes)?;
    file.set_len(length as u64)?;
    Ok(file.sync_all()?)
}
