//! What is stored of a release beside its revisions: what the reconciler says of it, and what people have told the
//! reconciler. Each is one annotation of a Lease, so that no writer undoes another's. None holds a secret value.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Home;
use crate::object::{Object, marks, record, text};

const FORMAT: u64 = 1;
pub const REPORT: &str = "deploy.gitops/report";
pub const SUSPENSION: &str = "deploy.gitops/suspension";
pub const RESUMPTION: &str = "deploy.gitops/resumption";
pub const WAITING: &str = "deploy.gitops/waiting";
pub const APPROVAL: &str = "deploy.gitops/approval";
/// On a reconciler's own Lease: the commit that it has caught up with. It is not written to each release that it leaves alone.
pub const COMMIT: &str = "deploy.gitops/commit";
/// On a reconciler's own Lease: `true` if it ran with `--once`, and so is not expected to renew that.
pub const SINGLE_PASS: &str = "deploy.gitops/single-pass";
pub const KEYS: [&str; 5] = [REPORT, SUSPENSION, RESUMPTION, WAITING, APPROVAL];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Phase {
    Synced,
    #[default]
    Progressing,
    Failed,
    Blocked,
    Held,
    Suspended,
    AwaitingApproval,
    Drifted,
    /// The reconciler has stopped reporting, or is of a later version. None reports this.
    #[serde(other)]
    Unknown,
}

impl Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

/// The reconciler's last word on a release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    pub state: Phase,
    pub code: Option<String>,
    /// Masked.
    pub reason: String,
    pub commit: Option<String>,
    pub since: String,
    /// The Lease that the reconciler renews on this cluster.
    pub leader: Option<LeaseRef>,
    pub project: String,
    pub environment: String,
    pub release: String,
    /// What the reconciler has to know after a restart.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub memo: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LeaseRef {
    pub namespace: String,
    pub name: String,
}

/// What that Lease says.
#[derive(Clone, Default)]
pub struct Heartbeat {
    pub has_stopped: bool,
    pub commit: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Suspension {
    pub who: String,
    pub message: String,
    pub since: String,
    pub until: Option<String>,
}

/// Ends a hold of the revision that was the newest then, or of an older one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resumption {
    pub who: String,
    pub at: String,
    pub revision: u64,
}

/// A plan that someone may approve.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Waiting {
    pub id: String,
    /// Why it waits, as codes.
    pub causes: Vec<String>,
    /// The same as a sentence, masked.
    pub reason: String,
    /// That of the Secret with its [`Review`].
    pub namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Approval {
    pub id: String,
    pub who: String,
    pub at: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Oversight {
    pub report: Option<Report>,
    /// It may have expired.
    pub suspension: Option<Suspension>,
    pub resumption: Option<Resumption>,
    pub waiting: Option<Waiting>,
    pub approval: Option<Approval>,
    /// The namespace of each Lease, with the annotations that it has. The first that has one counts.
    pub places: Vec<(String, BTreeSet<&'static str>)>,
}

impl Home {
    pub fn ledger_name(&self) -> String {
        format!("{}-reconcile", self.name())
    }

    pub fn review_name(&self) -> String {
        format!("{}-plan", self.name())
    }
}

pub fn encode(entry: &impl Serialize) -> String {
    let mut entry = json!(entry);
    entry["format"] = FORMAT.into();
    entry.to_string()
}

pub fn decode<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    let entry: Value = serde_json::from_slice(json).ok()?;
    (entry["format"] == FORMAT).then(|| serde_json::from_value(entry).ok())?
}

const UNREADABLE: &str = "what is stored is damaged, or was written by a later version of deploy";

impl Oversight {
    /// From any of the tag's Leases. There is one at home, and one elsewhere only if the home was missing.
    /// So one that is younger than the tag's lock, which was made at `locked_since`, is a stranger's and says nothing.
    pub fn of<'a>(home: &Home, locked_since: Option<&str>, leases: impl IntoIterator<Item = &'a Object>) -> Self {
        let name = home.ledger_name();
        let mut leases: Vec<&Object> = leases.into_iter().filter(|it| it.name() == name).collect();
        leases.sort_by_key(|it| (it.namespace() != home.namespace, it.namespace()));
        let counts = |it: &Object| it.namespace() == home.namespace || locked_since.is_none_or(|at| it.created() <= at);
        let holder = |key| leases.iter().find(|it| counts(it) && it.annotation(key).is_some());
        let stored = |key| holder(key)?.annotation(key).map(str::as_bytes);
        let keys = |lease: &Object| KEYS.into_iter().filter(|key| lease.annotation(key).is_some()).collect();
        let unknown = || Report { state: Phase::Unknown, reason: UNREADABLE.to_owned(), ..Report::default() };
        let suspended = || Suspension { message: UNREADABLE.to_owned(), ..Suspension::default() };
        Self {
            report: stored(REPORT).map(|it| decode(it).unwrap_or_else(unknown)),
            suspension: stored(SUSPENSION).map(|it| decode(it).unwrap_or_else(suspended)),
            resumption: stored(RESUMPTION).and_then(decode),
            waiting: stored(WAITING).and_then(decode),
            // The right to write a Lease in some other namespace is no right to approve.
            approval: holder(WAITING).and_then(|it| decode(it.annotation(APPROVAL)?.as_bytes())),
            places: leases.iter().map(|it| (it.namespace().to_owned(), keys(it))).collect(),
        }
    }

    pub fn suspension_at(&self, now: Timestamp) -> Option<&Suspension> {
        self.suspension.as_ref().filter(|it| it.end().is_none_or(|end| now < end))
    }

    /// The plan that an approval would set going.
    pub fn offer(&self) -> Option<&Waiting> {
        let is_past = |it: &Report| matches!(it.state, Phase::Synced | Phase::Held | Phase::Blocked | Phase::Failed);
        self.waiting.as_ref().filter(|_| !self.report.as_ref().is_some_and(is_past))
    }

    pub fn approval_of(&self, id: &str) -> Option<&Approval> {
        self.approval.as_ref().filter(|it| it.id == id)
    }

    /// What people are shown. `None` if nobody reconciles or has suspended the release.
    pub fn standing(&self, now: Timestamp, heartbeat: Heartbeat) -> Option<Standing> {
        let suspension = self.suspension_at(now);
        let report = self.report.clone().or_else(|| suspension.map(|_| Report::default()))?;
        let (Report { state, code, reason, commit, since, .. }, offer) = (report, self.offer());
        let commit = heartbeat.commit.filter(|_| matches!(state, Phase::Synced | Phase::Drifted)).or(commit);
        let (state, code, reason) = match (suspension, offer.and_then(|it| self.approval_of(&it.id))) {
            (Some(it), _) => (Phase::Suspended, Some("suspended".to_owned()), it.to_string()),
            _ if heartbeat.has_stopped => {
                let reason = format!("the reconciler has stopped reporting; it last said {state}, at {since}");
                (Phase::Unknown, Some("reconciler-stopped".to_owned()), reason)
            }
            _ if state == Phase::Suspended => (Phase::Progressing, None, "it is no longer suspended".to_owned()),
            (_, Some(it)) if state == Phase::AwaitingApproval => {
                (Phase::Progressing, Some("approved".to_owned()), format!("{} has approved plan {}", it.who, it.id))
            }
            _ => (state, code, reason),
        };
        let since = suspension.map_or(since, |it| it.since.clone());
        let plan_id = offer.map(|it| it.id.clone());
        Some(Standing { state, code, reason, commit, plan_id, since, suspension: suspension.cloned() })
    }
}

/// The `reconcile` of `status` and `list`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub state: Phase,
    pub code: Option<String>,
    pub reason: String,
    pub commit: Option<String>,
    pub plan_id: Option<String>,
    pub since: String,
    pub suspension: Option<Suspension>,
}

impl Suspension {
    pub fn end(&self) -> Option<Timestamp> {
        self.until.as_ref()?.parse().ok()
    }
}

impl Display for Suspension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let by = Some(&self.who).filter(|it| !it.is_empty()).map(|who| format!(" by {who}")).unwrap_or_default();
        let until = self.until.as_ref().map(|until| format!(" until {until}")).unwrap_or_default();
        write!(f, "suspended{by}{until}: {}", self.message)
    }
}

/// What a reviewer sees of a waiting plan, all masked. It shows the content of objects, so it is kept in a Secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Review {
    pub id: String,
    pub commit: Option<String>,
    /// The consequences and a line for each object, as `diff -o summary` prints them.
    pub summary: String,
    /// As `diff` prints it. This and the next are left out if they are too large to store.
    pub text: Option<String>,
    /// As `diff -o json` has it for a release.
    pub diff: Option<Value>,
    pub warnings: Vec<String>,
}

impl Review {
    /// The Secret that stores it. With the labels of a Secret of values, that is no revision, and goes with the tag.
    pub fn pack(mut self, home: &Home) -> Object {
        let pack = |review: &Self| record::gzip(encode(review).as_bytes());
        let mut bytes = pack(&self);
        while bytes.len() > super::revision::PART_BYTES {
            if self.diff.take().is_none() && self.text.take().is_none() {
                self.warnings.truncate(self.warnings.len() / 2);
                self.summary.truncate(self.summary.floor_char_boundary(self.summary.len() / 2));
                self.summary.push_str("\n(cut short)\n");
            }
            bytes = pack(&self);
        }
        let labels = json!({marks::RELEASE_OF: home.tag, marks::VALUES_OF: "none"});
        Object(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": home.review_name(), "labels": labels},
            "type": "deploy.gitops/plan",
            "data": {"content": BASE64_STANDARD.encode(bytes)},
        }))
    }

    pub fn unpack(secret: &Object) -> Option<Self> {
        let bytes = BASE64_STANDARD.decode(text(&secret["data"]["content"])).ok()?;
        decode(&record::gunzip(&bytes, 256 << 20)?)
    }
}

#[cfg(test)]
mod tests;
