//! Deletes from a registry.

use std::fmt::{self, Display};

use http::{Method, StatusCode};

use super::{Error, Http, is_digest, is_repository};

/// Something to delete from a registry.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Removal {
    Manifest {
        repository: String,
        digest: String,
    },
    LayerLink {
        repository: String,
        digest: String,
    },
    /// The stored bytes. Only OpenShift's registry has this route.
    Blob {
        digest: String,
    },
}

impl Display for Removal {
    /// Its path.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Manifest { repository, digest } => write!(f, "/v2/{repository}/manifests/{digest}"),
            Self::LayerLink { repository, digest } => write!(f, "/v2/{repository}/blobs/{digest}"),
            Self::Blob { digest } => write!(f, "/admin/blobs/{digest}"),
        }
    }
}

impl Http {
    /// Gone already is success.
    pub async fn delete(&self, removal: &Removal) -> Result<(), Error> {
        let (repository, digest) = match removal {
            Removal::Manifest { repository, digest } | Removal::LayerLink { repository, digest } => {
                (Some(repository.as_str()), digest)
            }
            Removal::Blob { digest } => (None, digest),
        };
        if !is_digest(digest) || !repository.is_none_or(is_repository) {
            return Err(Error::Request("it is not a valid name".to_owned()));
        }
        let (url, repository) = (self.endpoint.at(&removal.to_string()), repository.unwrap_or_default());
        let attempt = async || {
            let answer = self.send(Method::DELETE, &url, repository).await?;
            if answer.status == StatusCode::METHOD_NOT_ALLOWED || answer.complaint("code") == "UNSUPPORTED" {
                return Err(Error::DeletesDisabled);
            }
            if answer.status != StatusCode::NOT_FOUND {
                return self.check(answer).map(drop);
            }
            // A proxy that passes only reads may answer just as the registry does.
            match answer.is_absence() && !self.send(Method::HEAD, &url, repository).await?.status.is_success() {
                true => Ok(()),
                false => Err(Error::Request("the registry has no such route".to_owned())),
            }
        };
        self.patiently(attempt).await
    }
}
