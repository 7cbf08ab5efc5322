//! What the API server answers, and what each failure means. The planner reads these too, so there is no I/O here.

use std::fmt::Display;

use crate::object::Object;
use crate::problem::Problem;

/// An object as the server stored it, or would store it.
#[derive(Clone, Debug)]
pub struct Written {
    pub object: Object,
    pub warnings: Vec<String>,
}

/// Why a run may send no more writes.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Stop {
    #[error("interrupted")]
    Interrupted,
    #[error("this run lost the tag's lock")]
    LockLost,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The server said no. Its message can echo the object, Secret values included.
    #[error("{message}")]
    Api { code: u16, reason: String, message: String },
    /// No connection could be made.
    #[error("cannot reach {server}: {cause}")]
    Unreachable { server: String, cause: String },
    /// The request may or may not have been carried out.
    #[error("no answer from the server: {0}")]
    Lost(String),
    #[error("the server's answer is not what Kubernetes sends: {0}")]
    Malformed(String),
    #[error("{0}")]
    Stopped(Stop),
}

impl Error {
    pub fn code(&self) -> u16 {
        if let Self::Api { code, .. } = self { *code } else { 0 }
    }

    fn says(&self, text: &str) -> bool {
        matches!(self, Self::Api { message, .. } if message.contains(text))
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == 404 && !self.is_denial()
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == 409 && !self.is_denial()
    }

    pub fn already_exists(&self) -> bool {
        matches!(self, Self::Api { reason, .. } if reason == "AlreadyExists")
    }

    pub fn is_invalid(&self) -> bool {
        self.code() == 422 && !self.is_denial() && !self.has_unknown_field()
    }

    /// The account lacks a permission. Admission plugins answer 403 as well.
    pub fn is_forbidden(&self) -> bool {
        self.code() == 403 && !self.is_denial()
    }

    /// Authorization itself refused, as opposed to a quota or a pod security rule.
    pub fn lacks_permission(&self) -> bool {
        self.is_forbidden() && (self.says(" cannot ") || self.says("attempting to grant"))
    }

    /// A webhook or a policy said no, which it may do with any status code.
    pub fn is_denial(&self) -> bool {
        self.says("denied the request") || self.says("denied request")
    }

    /// Whether the answer to a dry run shows that the real request would fail too, whoever sent it.
    pub fn is_rejection(&self) -> bool {
        let is_verdict = self.is_denial() || matches!(self.code(), 400 | 403 | 404 | 413 | 422);
        is_verdict && !self.lacks_permission() && !self.says("does not support dry run")
    }

    pub fn is_webhook_down(&self) -> bool {
        // The last is what older servers say of a CRD whose conversion webhook has no valid `caBundle`.
        let signs = ["failed calling webhook", "conversion webhook", "error resolving resource"];
        self.code() >= 500 && !self.is_denial() && signs.iter().any(|sign| self.says(sign))
    }

    pub fn has_unknown_field(&self) -> bool {
        self.says("strict decoding error")
    }

    pub fn is_namespace_terminating(&self) -> bool {
        self.is_forbidden() && self.says("because it is being terminated")
    }

    /// A new namespace gets its default ServiceAccount a moment late.
    pub fn lacks_default_account(&self) -> bool {
        self.says("error looking up service account") && self.says("\"default\" not found")
    }

    /// The server has no room for this account's requests. A cache that is still filling answers 429 as well.
    pub fn is_throttling(&self) -> bool {
        self.code() == 429 && !self.is_denial() && !self.says("initializing")
    }

    /// Whether the very same request may succeed a moment later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Api { code: 429 | 500 | 502..=504, .. } => {
                !self.is_denial() && !self.is_webhook_down() && !self.says("too large") && !self.says("larger than max")
            }
            Self::Lost(_) | Self::Unreachable { .. } => true,
            _ => false,
        }
    }

    /// This failure, as the reason why `what` could not be done.
    pub fn during(&self, what: impl Display) -> Problem {
        match self {
            Self::Api { code: 401, .. } => {
                Problem::new("the server does not accept these credentials: log in again, as they may have expired")
            }
            Self::Unreachable { .. } => Problem::new(self),
            Self::Api { .. } => Problem::new(what).relaying(self),
            _ => Problem::new(format!("{what}: {self}")),
        }
    }
}
