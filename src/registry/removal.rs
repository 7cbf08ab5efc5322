//! Deletes from a registry.

use std::fmt::{self, Display};

use http::{Method, StatusCode};
use url::Url;

use super::{Error, Http, Repository, Version, is_digest, is_repository};
use crate::problem::some_of;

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
    /// Gone already is success. `tags` are those of a manifest, which some registries want deleted before it.
    pub async fn delete(&self, removal: &Removal, tags: &[String]) -> Result<(), Error> {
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
        // Tags go only on demand, because a tag can be moved at any moment and a digest cannot.
        match self.delete_at(&url, repository).await {
            Err(Error::StillTagged(_)) if !tags.is_empty() => {}
            outcome => return outcome,
        }
        for tag in tags {
            let found = Repository { name: repository, http: self }.manifest(&Version::Tag(tag.clone())).await?;
            if found.is_some_and(|(tagged, _)| tagged == *digest) {
                self.delete_at(&self.endpoint.at(&format!("/v2/{repository}/manifests/{tag}")), repository).await?;
            }
        }
        let left_untagged = |error| Error::Request(format!("{error}; its tags {} are deleted", some_of(tags)));
        self.delete_at(&url, repository).await.map_err(left_untagged)
    }

    async fn delete_at(&self, url: &Url, repository: &str) -> Result<(), Error> {
        let attempt = async || {
            let answer = self.send(Method::DELETE, url, repository).await?;
            if answer.status == StatusCode::METHOD_NOT_ALLOWED || answer.complaint("code") == "UNSUPPORTED" {
                return Err(Error::DeletesDisabled);
            }
            if answer.status != StatusCode::NOT_FOUND {
                let is_still_tagged = answer.complaint("code") == "GOOGLE_MANIFEST_DANGLING_TAG";
                let checked = self.check(answer).map(drop);
                return checked
                    .map_err(|error| if is_still_tagged { Error::StillTagged(error.to_string()) } else { error });
            }
            // A proxy that passes only reads may answer just as the registry does.
            match answer.is_absence() && !self.send(Method::HEAD, url, repository).await?.status.is_success() {
                true => Ok(()),
                false => Err(Error::Request("the registry has no such route".to_owned())),
            }
        };
        self.patiently(attempt).await
    }
}
