//! The rules of a run, and what they say of one image.

use std::fmt::{self, Display};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// When the run started, by the cluster's clock.
    pub now: Timestamp,
    pub keep_younger_than: Duration,
    pub keep_revisions: usize,
}

impl Rules {
    pub fn is_young(&self, date: Timestamp) -> bool {
        self.now.checked_sub(self.keep_younger_than).ok().is_none_or(|limit| date > limit)
    }

    /// Why an object of this date is kept for its age alone.
    pub fn protects(&self, date: Option<Timestamp>) -> Option<Reason> {
        date.map_or(Some(Reason::Undated), |date| self.is_young(date).then_some(Reason::Young))
    }
}

pub fn date(field: &Value) -> Option<Timestamp> {
    field.as_str()?.parse().ok()
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    Manifest,
    /// An entry in the history of an ImageStream's tag.
    TagRevision,
    /// OpenShift's Image object.
    Image,
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub kind: Kind,
    /// Empty for an Image, which belongs to no repository.
    pub repository: String,
    pub tags: Vec<String>,
    pub digest: String,
    pub created: Option<Timestamp>,
    pub size: Option<u64>,
    pub reason: Reason,
    pub is_deleted: bool,
}

/// Why an image is kept or pruned. The reason alone tells which.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    /// By this object.
    InUse(String),
    /// Named by this stored revision.
    InRevision(String),
    Young,
    Newest,
    Undated,
    /// A child of this kept index.
    PartOf(String),
    /// A signature or an attestation of this kept image.
    AttachedTo(String),
    /// The subject of this kept signature or attestation.
    DescribedBy(String),
    /// What it signs may be kept in another repository.
    SubjectElsewhere,
    Untagged,
    Changed,
    WithinSizeLimit,
    /// In this ImageStream.
    InStream(String),
    Unmanaged,

    Unused,
    /// Only pruned images refer to it, or it only describes those.
    Dependent,
    ImageGone,
    OverSizeLimit,
    InNoStream,
}

impl Reason {
    /// What programs go by.
    pub fn code(&self) -> &'static str {
        match self {
            Self::InUse(_) => "in-use",
            Self::InRevision(_) => "in-revision",
            Self::Young => "young",
            Self::Newest => "newest",
            Self::Undated => "undated",
            Self::PartOf(_) => "part-of-index",
            Self::AttachedTo(_) => "attached",
            Self::DescribedBy(_) => "subject",
            Self::SubjectElsewhere => "subject-elsewhere",
            Self::Untagged => "untagged",
            Self::Changed => "changed",
            Self::WithinSizeLimit => "within-size-limit",
            Self::InStream(_) => "in-stream",
            Self::Unmanaged => "unmanaged",
            Self::Unused => "unused",
            Self::Dependent => "dependent",
            Self::ImageGone => "image-gone",
            Self::OverSizeLimit => "over-size-limit",
            Self::InNoStream => "in-no-stream",
        }
    }

    pub fn prunes(&self) -> bool {
        matches!(self, Self::Unused | Self::Dependent | Self::ImageGone | Self::OverSizeLimit | Self::InNoStream)
    }
}

impl Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InUse(user) | Self::InRevision(user) => write!(f, "in use by {user}"),
            Self::Young => f.write_str("young"),
            Self::Newest => f.write_str("among the newest"),
            Self::Undated => f.write_str("no believable date"),
            Self::PartOf(index) => write!(f, "part of {index}"),
            Self::AttachedTo(image) => write!(f, "attached to {image}"),
            Self::DescribedBy(attachment) => write!(f, "subject of {attachment}"),
            Self::SubjectElsewhere => f.write_str("attached to an image that is not in this repository"),
            Self::Untagged => f.write_str("untagged, so left to the registry"),
            Self::Changed => f.write_str("changed during this run"),
            Self::WithinSizeLimit => f.write_str("within the size limit"),
            Self::InStream(stream) => write!(f, "in ImageStream {stream}"),
            Self::Unmanaged => f.write_str("not pushed to this cluster's registry"),
            Self::Unused => f.write_str("old and unused"),
            Self::Dependent => f.write_str("belongs to a pruned image"),
            Self::ImageGone => f.write_str("its Image is gone"),
            Self::OverSizeLimit => f.write_str("over the size limit"),
            Self::InNoStream => f.write_str("in no ImageStream"),
        }
    }
}
