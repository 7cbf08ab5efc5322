//! How a request to a registry can fail, and what to do about it.

use std::time::Duration;

use crate::problem::Problem;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not a valid image name: {0}")]
    Name(#[from] oci_spec::distribution::ParseError),
    #[error("the Docker credentials for {registry} cannot be read: {cause}")]
    Credentials { registry: String, cause: String },
    #[error("{registry} refused access ({cause}); run `docker login {registry}` if the credentials are at fault")]
    Refused { registry: String, cause: String },
    #[error("cannot reach {registry}: {cause}")]
    Unreachable { registry: String, cause: String },
    #[error("no answer within the time limit of {}", humantime::format_duration(*.0))]
    Timeout(Duration),
    #[error("{0}")]
    Request(String),
    #[error("the answer does not match its digest")]
    WrongDigest,
    /// The same request may succeed a moment later.
    #[error("{0}")]
    Passing(String),
    /// With the pause that the registry asks for.
    #[error("{0}, and asks for a pause of {pause}", pause = humantime::format_duration(*.1))]
    Throttled(String, Duration),
    #[error("the registry does not have it: {0}")]
    NotFound(String),
    #[error("the registry does not allow deletes through the OCI API")]
    DeletesDisabled,
    /// The registry deletes no manifest that has a tag.
    #[error("{0}")]
    StillTagged(String),
    #[error("the registry does not accept the cluster's token for this")]
    TokenRefused,
}

impl Error {
    /// This failure, as the reason why `what` could not be done.
    pub fn during(&self, what: impl std::fmt::Display) -> Problem {
        let problem = Problem::new(what).relaying(self);
        match self {
            Self::DeletesDisabled => problem.hint(
                "some registries, such as GHCR, have no such delete and can be pruned only with their own tools; \
                 in others it is a setting, which for Distribution is storage.delete.enabled",
            ),
            Self::Throttled(..) => problem.hint("run again later"),
            Self::TokenRefused => problem.hint("use an account that has the role system:image-pruner"),
            Self::Refused { .. } => problem.hint("the account needs the right to pull, and with --confirm to delete"),
            Self::Timeout(_) => problem.hint("--request-timeout sets the limit"),
            Self::Unreachable { cause, .. } if cause.contains("certificate") => {
                problem.hint("give the certificate of the registry's authority with --registry-ca-cert")
            }
            Self::Unreachable { cause, .. } if cause.contains("corrupt message") => {
                problem.hint("if the registry speaks plain HTTP, start --registry with http://")
            }
            _ => problem,
        }
    }

    /// The same for an artifact, with the codes that a git source has too.
    pub(super) fn coded(&self, what: String) -> Problem {
        let problem = Problem::new(what).relaying(self);
        match self {
            Self::Unreachable { cause, .. } if cause.contains("certificate") => {
                problem.code("source-unreachable").hint("name the registry's authority with SSL_CERT_FILE")
            }
            _ if self.may_pass() => problem.code("source-unreachable"),
            Self::Refused { .. } => problem.code("source-denied"),
            Self::Credentials { .. } => problem.code("credentials-unreadable"),
            Self::NotFound(_) => problem.code("ref-not-found").hint("check the repository, and the tag or the digest"),
            Self::WrongDigest => problem.code("wrong-digest").hint("find out who has changed it, and push it again"),
            _ => problem.code("source-unusable"),
        }
    }

    /// Whether the registry has given no answer to the question, and may give one later.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Passing(_) | Self::Throttled(..) | Self::Timeout(_) | Self::Unreachable { .. })
    }

    pub(super) fn of_status(code: u16, cause: String, registry: &str) -> Self {
        match code {
            401 | 403 => Self::Refused { registry: registry.to_owned(), cause },
            404 => Self::NotFound(cause),
            429 | 500 | 502..=504 => Self::Passing(cause),
            _ => Self::Request(cause),
        }
    }

    /// A passing failure becomes one that is waited out, if the registry has said for how long.
    pub(super) fn retry_after(self, pause: Option<Duration>) -> Self {
        match (self, pause) {
            (Self::Passing(cause), Some(pause)) => Self::Throttled(cause, pause),
            (other, _) => other,
        }
    }

    pub(super) fn of_transport(error: &reqwest::Error, registry: &str) -> Self {
        match error.is_connect() {
            true => Self::Unreachable { registry: registry.to_owned(), cause: root_cause(error) },
            false => Self::Passing(root_cause(error)),
        }
    }

    pub(super) fn unusable_token() -> Self {
        Self::Request("the registry's token service sent no usable token".to_owned())
    }
}

/// The outer errors of an HTTP client say only that a request failed, and repeat the URL with its query.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
