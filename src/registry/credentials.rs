//! The user's credentials for a registry, from Docker's configuration and its helpers.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io, thread};

use docker_credential::{CredentialRetrievalError as Cause, DockerCredential};
use serde_json::{Map, Value};

use super::Error;

/// The name under which Docker files Docker Hub.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";
/// Registries that issue identity tokens take one as the password of this user.
const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";

#[derive(Clone)]
pub enum RegistryAuth {
    Anonymous,
    /// A user and a password.
    Basic(String, String),
}

pub async fn find(registry: &str, limit: Duration) -> Result<RegistryAuth, Error> {
    let folder = env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let folder = folder.or_else(|| Some(dirs::home_dir()?.join(".docker")));
    find_in(folder.map(|folder| folder.join("config.json")), registry, limit).await
}

/// The same from a file in Docker's format.
pub async fn find_in(file: Option<PathBuf>, registry: &str, limit: Duration) -> Result<RegistryAuth, Error> {
    let Some(file) = file else { return Ok(RegistryAuth::Anonymous) };
    let key = if registry == "index.docker.io" { DOCKER_HUB } else { registry }.to_owned();
    let broken = |cause: String| Error::Credentials { registry: registry.to_owned(), cause };
    let config = Value::Object(read_config(&file).map_err(broken)?);
    let helper = config["credHelpers"][&key].as_str().or(config["credsStore"].as_str()).unwrap_or_default();
    let helper = format!("the helper docker-credential-{helper}");
    // A helper may wait for a keychain for ever, and a runtime would wait for one of its own threads.
    let (sender, receiver) = tokio::sync::oneshot::channel();
    thread::spawn(move || {
        sender.send(docker_credential::get_credential_from_reader(config.to_string().as_bytes(), &key))
    });
    let Ok(Ok(found)) = tokio::time::timeout(limit, receiver).await else {
        return Err(broken(format!("{helper} did not answer within {}", humantime::format_duration(limit))));
    };
    match found {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(RegistryAuth::Basic(user, password)),
        Ok(DockerCredential::IdentityToken(token)) => Ok(RegistryAuth::Basic(TOKEN_USER.to_owned(), token)),
        Err(Cause::NoCredentialConfigured) => Ok(RegistryAuth::Anonymous),
        Err(Cause::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => {
            Ok(RegistryAuth::Anonymous)
        }
        // What a helper prints may be a credential.
        Err(Cause::HelperFailure { .. } | Cause::MalformedHelperResponse) => Err(broken(format!("{helper} failed"))),
        Err(Cause::HelperCommunicationError) => Err(broken(format!("{helper} cannot be run; put it on PATH"))),
        Err(cause) => Err(broken(cause.to_string())),
    }
}

/// Read here, since docker_credential takes a damaged file for a missing one, and an empty store for a helper.
fn read_config(path: &Path) -> Result<Map<String, Value>, String> {
    let mut config: Map<String, Value> = match fs::read(path) {
        Ok(bytes) if bytes.trim_ascii().is_empty() => Map::new(),
        Ok(bytes) => serde_json::from_slice(&bytes)
            .map_err(|error| format!("{} is not valid near line {}", path.display(), error.line()))?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => Map::new(),
        Err(error) => return Err(format!("{}: {error}", path.display())),
    };
    config.retain(|_, value| value != "");
    Ok(config)
}
