//! Deletes from a registry.

use std::fmt::{self, Display};

use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, StatusCode};
use url::Url;

use super::{Error, Http, Repository, Version, is_digest, is_repository};

/// How many tags are looked up at a time, for one manifest.
const LOOKUPS: usize = 4;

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

/// What has become of a manifest's tags, in a registry that wants them deleted before it.
#[derive(Default)]
pub struct Untagging {
    pub deleted: Vec<String>,
    /// These point at another manifest by now, and stay.
    pub moved: Vec<String>,
}

impl Http {
    /// Gone already is success. `tags` are those that a manifest was judged by. `untagging` is kept up to date, so it
    /// holds after a failure or an interruption too.
    pub async fn delete(&self, removal: &Removal, tags: &[String], untagging: &mut Untagging) -> Result<(), Error> {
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
        let delete_by_digest = async || self.delete_at(&url, repository).await;
        match self.patiently(&delete_by_digest).await {
            Err(Error::StillTagged(_)) if !tags.is_empty() => {}
            outcome => return outcome,
        }
        let repository = Repository { name: repository, http: self };
        repository.check_no_other_tag(digest, tags).await?;
        for tag in tags {
            match repository.untag(tag, digest).await? {
                true => untagging.deleted.push(tag.clone()),
                false => untagging.moved.push(tag.clone()),
            }
        }
        self.patiently(delete_by_digest).await
    }

    /// One attempt.
    async fn delete_at(&self, url: &Url, repository: &str) -> Result<(), Error> {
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
    }
}

impl Repository<'_> {
    /// Any other tag may have been moved to the manifest since it was judged, so each is looked up.
    async fn check_no_other_tag(&self, digest: &str, judged: &[String]) -> Result<(), Error> {
        let others = self.tags().await?.into_iter().filter(|tag| !judged.contains(tag));
        let check = async |tag: String| match self.manifest(&Version::Tag(tag.clone())).await? {
            Some((tagged, _)) if tagged == digest => {
                Err(Error::Request(format!("it has just been given the tag {tag}, so it keeps all its tags")))
            }
            _ => Ok(()),
        };
        stream::iter(others).map(check).buffer_unordered(LOOKUPS).try_collect().await
    }

    /// Returns whether the tag is gone. The look and the deletion are one attempt, since a tag can move in a pause.
    async fn untag(&self, tag: &str, digest: &str) -> Result<bool, Error> {
        let attempt = async || match self.manifest_now(&Version::Tag(tag.to_owned())).await? {
            Some((tagged, _)) if tagged != digest => Ok(false),
            Some(_) => self.http.delete_at(&self.at(&format!("manifests/{tag}")), self.name).await.map(|()| true),
            None => Ok(true),
        };
        self.http.patiently(attempt).await
    }
}
