//! Why an object stays.

use crate::problem::Problem;

/// In the order of the five laws.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Code {
    /// It has the tag, and may be a copy.
    Unproven,
    /// A controller manages it.
    Controlled,
    /// A rollback deletes only what a release has created.
    Adopted,
    /// A Namespace or CRD holds something that the run was not asked to delete.
    Foreign,
    /// Objects of its kind or name are never deleted in this way.
    Protected,
    /// It has changed since the plan was made.
    Changed,
    Wanted,
    KeepMark,
    Disowned,
    /// A flag says to keep it.
    KeptByFlag,
    OtherTag,
    /// A Helm release has it too.
    OtherTool,
    /// Another release of the environment has it now.
    Moved,
    InUse,
    /// Only a pod that is on its way out uses it.
    OldPod,
    /// Data that has outlived its workload needs this Secret.
    UsedByData,
    RollbackNeeds,
    NeedsConsent,
    Unread,
}

impl Code {
    /// As JSON has it. These names are a public interface.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unproven => "unproven",
            Self::Controlled => "controlled",
            Self::Adopted => "adopted",
            Self::Foreign => "foreign",
            Self::Protected => "protected",
            Self::Changed => "changed",
            Self::Wanted => "wanted",
            Self::KeepMark => "keep-mark",
            Self::Disowned => "disowned",
            Self::KeptByFlag => "kept-by-flag",
            Self::OtherTag => "other-tag",
            Self::OtherTool => "other-tool",
            Self::Moved => "moved",
            Self::InUse => "in-use",
            Self::OldPod => "old-pod",
            Self::UsedByData => "used-by-data",
            Self::RollbackNeeds => "rollback-needs",
            Self::NeedsConsent => "needs-consent",
            Self::Unread => "unread",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reason {
    pub code: Code,
    pub text: String,
    /// It stays by the user's own marks and flags, or for want of consent, so leaving it is no failure of `delete`.
    pub kept_on_request: bool,
    /// The read that failed, for which the run fails once it has done all else.
    pub failure: Option<Box<Problem>>,
}

impl Reason {
    pub fn new(code: Code, text: impl Into<String>) -> Self {
        use Code::*;
        let kept_on_request = matches!(code, KeepMark | Disowned | KeptByFlag | Moved | UsedByData | NeedsConsent);
        Self { code, text: text.into(), kept_on_request, failure: None }
    }

    pub fn unread(text: impl Into<String>, failure: Problem) -> Self {
        Self { failure: Some(Box::new(failure.code(Code::Unread.name()))), ..Self::new(Code::Unread, text) }
    }

    /// The same reason, told of another object.
    pub fn reworded(self, reword: impl FnOnce(&str) -> String) -> Self {
        Self { text: reword(&self.text), ..self }
    }

    /// `refusal` with this reason's code, and with the way out of a failed read.
    pub fn explain(&self, refusal: Problem) -> Problem {
        let (relayed, hint) = self.failure.as_ref().map(|it| (it.relayed.clone(), it.hint.clone())).unwrap_or_default();
        Problem { relayed, hint: hint.or(refusal.hint), ..refusal }.code(self.code.name())
    }
}
