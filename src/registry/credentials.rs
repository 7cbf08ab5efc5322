//! The user's credentials for a registry, from Docker's configuration and its helpers.

use docker_credential::{CredentialRetrievalError as Cause, DockerCredential};
use oci_client::secrets::RegistryAuth;

use super::Error;

/// The name under which Docker files Docker Hub.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";
/// Registries that issue identity tokens take one as the password of this user.
const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";

pub fn find(registry: &str) -> Result<RegistryAuth, Error> {
    let key = if registry == "index.docker.io" { DOCKER_HUB } else { registry };
    let broken = |cause: String| Err(Error::Credentials { registry: registry.to_owned(), cause });
    match docker_credential::get_credential(key) {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(RegistryAuth::Basic(user, password)),
        Ok(DockerCredential::IdentityToken(token)) => Ok(RegistryAuth::Basic(TOKEN_USER.to_owned(), token)),
        Err(Cause::NoCredentialConfigured | Cause::ConfigNotFound | Cause::ConfigReadError) => {
            Ok(RegistryAuth::Anonymous)
        }
        Err(Cause::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => {
            Ok(RegistryAuth::Anonymous)
        }
        // What a helper prints may be a credential.
        Err(Cause::HelperFailure { helper, .. }) => broken(format!("the helper {helper} failed")),
        Err(cause) => broken(cause.to_string()),
    }
}
