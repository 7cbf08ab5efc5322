//! How a revision is stored: a head Secret that describes it, and further Secrets if one is too small.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Home, Membership, Rendering};
use crate::format::encode::sha256;
use crate::object::{Id, Object, Packed, marks, record, text};
use crate::parallel;

const FORMAT: u32 = 1;
/// A Secret holds at most 1 MiB.
pub(super) const PART_BYTES: usize = 1_000_000;
pub(super) const MAX_CONTENT_BYTES: u64 = 4 << 30;

const NUMBER_LABEL: &str = "deploy.gitops/revision";
pub const STATUS_LABEL: &str = "deploy.gitops/status";
const SUMMARY_ANNOTATION: &str = "deploy.gitops/summary";
pub const FAILURE_ANNOTATION: &str = "deploy.gitops/failure";
/// On a head: a JSON list of the revision's objects that the tag has let go since.
pub const DISOWNED_ANNOTATION: &str = "deploy.gitops/disowned";
/// On a head: a JSON list of the Jobs with a TTL that had not run or had failed when its run ended.
pub const OWED_JOBS_ANNOTATION: &str = "deploy.gitops/owed-jobs";
pub const FINISHED_ANNOTATION: &str = "deploy.gitops/finished";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Status {
    InProgress,
    Succeeded,
    Failed,
    /// Its run was killed. It counts as failed.
    Abandoned,
    /// Damaged, or written by a later version. Such a revision is never used and never deleted.
    #[serde(other)]
    Unreadable,
}

impl Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

/// What is known of a revision without unpacking it. It never changes once written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    pub format: u32,
    /// The holder of the lock that wrote it.
    pub run: String,
    pub who: String,
    pub started: String,
    pub commit: Option<String>,
    /// The first digits of the nearest commits before that one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ancestors: Vec<String>,
    /// The work tree had changes that the commit lacks.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dirty: bool,
    /// What `--message` said.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "super::Overrides::is_empty")]
    pub overrides: super::Overrides,
    #[serde(skip_serializing_if = "super::Ingredients::is_empty")]
    pub ingredients: super::Ingredients,
    /// Set if it was released under `--env`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub membership: Option<Membership>,
    #[serde(skip_serializing_if = "super::Supervision::is_default")]
    pub supervision: super::Supervision,
    /// Set if its input had charts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rendering: Option<Rendering>,
    /// Its run left out some objects or did not collect, so it does not describe the whole tag.
    pub partial: bool,
    /// Rebuilt from the records of objects that were deployed before the tag had a history.
    pub baseline: bool,
    /// The tag had no release that succeeded, and nothing from before its history.
    pub install: bool,
    /// Its filter left out hooks that were due.
    pub owes_hooks: bool,
    /// It was an install whose filter left out every hook, so the install is still to come.
    pub preparation: bool,
    /// What its hooks' Jobs are marked with, so that a retry resumes no Job of an earlier attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<String>,
    /// Why a run rolled itself back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The revision before it, if that had succeeded and its own rollout was failing when this run began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found_failing: Option<u64>,
    /// The Jobs with a TTL that its run set out to create.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub created_jobs: Vec<Id>,
    pub rollback_from: Option<u64>,
    pub rollback_to: Option<u64>,
    /// The content itself has all secret values. Before the revision is packed: it is to keep them.
    pub secret_values: bool,
    /// Otherwise, the namespaces whose values it keeps.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub values_in: BTreeSet<String>,
    /// Stands for the values that the content lacks, since a digest would let a reader try guesses. It is random, unless
    /// an earlier revision is known to have the same ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values_id: Option<String>,
    /// Of its objects and hooks as the content has them, in any order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    pub objects: usize,
    pub hooks: usize,
    /// The entries of `adopted`, and one more for `accountedFor`. At 0 the content need not be read for either.
    pub adopted: usize,
    /// The digest of its objects' identities. Older releases of deploy wrote none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub members: Option<String>,
    /// Older releases of deploy wrote none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watched: Option<super::Watched>,
    pub namespaces: BTreeSet<String>,
    pub parts: usize,
    pub sha256: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Content {
    pub objects: Vec<Packed>,
    /// Its hooks, and the metadata of what it never applies. A release of deploy that knows neither applies neither.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Packed>,
    /// What this release or an earlier one gave the tag without creating it, for as long as it exists.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub adopted: Vec<Id>,
    /// Set if an earlier revision could not be read, and this one is partial. Anything but these may be adopted too.
    #[serde(default, rename = "accountedFor", skip_serializing_if = "Option::is_none")]
    pub accounted_for: Option<Vec<Id>>,
    /// The objects whose secret values its run did not know. Once it is loaded, all those that lack theirs.
    #[serde(default, rename = "withoutValues", skip_serializing_if = "Vec::is_empty")]
    pub without_values: Vec<Id>,
    /// The secret values that its objects have in the open, as when a chart has copied one that it looked up. A later
    /// run may not know them otherwise.
    #[serde(default, rename = "repeatedValues", skip_serializing_if = "BTreeSet::is_empty")]
    pub repeated_values: BTreeSet<String>,
    /// Its objects that were disowned, and that a later update meant to adopt again. It may have failed before it did.
    #[serde(skip)]
    pub in_doubt: Vec<Id>,
}

impl Content {
    pub fn all(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().chain(&self.hooks).map(|object| &**object)
    }
}

#[derive(Clone, Debug)]
pub struct Revision {
    pub number: u64,
    pub status: Status,
    pub summary: Summary,
    pub finished: Option<String>,
    /// The metadata of its Secrets, the head first.
    pub secrets: Vec<Object>,
    /// While its run goes on: the objects whose values are still to be stored in other namespaces.
    pub values_to_keep: BTreeMap<String, Vec<Object>>,
}

impl Revision {
    /// Groups a tag's Secrets into revisions, the oldest first.
    pub fn from_secrets(home: &Home, secrets: Vec<Object>) -> Vec<Self> {
        let prefix = format!("{}-v", home.name());
        let place = |secret: &Object| {
            let suffix = secret.name().strip_prefix(&prefix)?;
            let (number, part) = suffix.split_once("-p").unwrap_or((suffix, "0"));
            Some((u64::from(number.parse::<u32>().ok()?), part.parse::<usize>().ok()?))
        };
        let mut placed: Vec<_> = secrets.into_iter().filter_map(|secret| Some((place(&secret)?, secret))).collect();
        placed.sort_by_key(|(place, _)| *place);
        let mut revisions: Vec<Self> = Vec::new();
        for ((number, _), secret) in placed {
            match revisions.last_mut().filter(|last| last.number == number) {
                Some(revision) => revision.secrets.push(secret),
                None => revisions.push(Self::from_head(number, secret)),
            }
        }
        revisions
    }

    pub fn from_head(number: u64, head: Object) -> Self {
        let summary = head.annotation(SUMMARY_ANNOTATION).and_then(|json| serde_json::from_str::<Summary>(json).ok());
        let summary = summary.filter(|summary| summary.format == FORMAT);
        let status = summary.as_ref().and_then(|_| serde_json::from_value(head.label(STATUS_LABEL)?.into()).ok());
        Self {
            number,
            status: status.unwrap_or(Status::Unreadable),
            summary: summary.unwrap_or_default(),
            finished: head.annotation(FINISHED_ANNOTATION).map(str::to_owned),
            secrets: vec![head.into_metadata()],
            values_to_keep: BTreeMap::new(),
        }
    }

    /// Why it failed, or else why it was made, if it is an automatic rollback.
    pub fn reason(&self) -> Option<&str> {
        self.secrets.first().and_then(|head| head.annotation(FAILURE_ANNOTATION)).or(self.summary.reason.as_deref())
    }

    /// Those of its objects that the tag has let go since.
    pub fn disowned(&self) -> Vec<Id> {
        let noted = self.secrets.first().and_then(|head| head.annotation(DISOWNED_ANNOTATION));
        noted.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    /// Those of its Jobs with a TTL that have to run if they are missing. `None` if its run was cut short or did not say.
    pub fn owed_jobs(&self) -> Option<Vec<Id>> {
        let noted = self.secrets.first().and_then(|head| head.annotation(OWED_JOBS_ANNOTATION));
        noted
            .and_then(|json| serde_json::from_str(json).ok())
            .or_else(|| (self.status == Status::Succeeded).then(Vec::new))
    }

    /// Whether it is a safe picture of the whole tag.
    pub fn is_complete(&self) -> bool {
        self.status == Status::Succeeded && !self.summary.partial
    }

    /// The Secrets that store a new revision, the head first.
    #[cfg(any(test, fuzzing))]
    pub fn pack(home: &Home, number: u64, status: Status, summary: Summary, content: Content) -> Vec<Object> {
        Sealed::new(home, summary, content).secrets(home, number, status)
    }

    /// `secrets` are this revision's, whole and in order.
    pub fn unpack(&self, secrets: &[Object]) -> Result<Content, &'static str> {
        if self.status == Status::Unreadable {
            return Err("its description is damaged, or was written by a later version of deploy");
        }
        if secrets.len() != self.summary.parts {
            return Err("a part of it is missing");
        }
        let decode = |secret: &Object| BASE64_STANDARD.decode(text(&secret["data"]["content"])).unwrap_or_default();
        let bytes: Vec<u8> = secrets.iter().flat_map(decode).collect();
        let json = Some(&bytes)
            .filter(|it| sha256(it) == self.summary.sha256)
            .and_then(|it| record::gunzip(it, MAX_CONTENT_BYTES));
        json.and_then(|json| serde_json::from_slice(&json).ok()).ok_or("its content is damaged")
    }
}

/// A revision that is ready to be stored, and has no number yet.
pub struct Sealed {
    pub summary: Summary,
    bytes: Vec<u8>,
}

impl Sealed {
    pub fn new(home: &Home, mut summary: Summary, mut content: Content) -> Self {
        summary.place_values(home, &content);
        let lacks_values = content.redact(home, &summary) || !content.without_values.is_empty();
        summary.values_id = lacks_values.then(|| format!("{:012x}", fastrand::u64(..1 << 48)));
        let describe = |stored: &Packed| {
            let object = stored.open();
            (object.id(), sha256(serde_json::to_vec(&*object).unwrap_or_default()))
        };
        let all = content.objects.iter().chain(&content.hooks).collect();
        let (ids, digests): (Vec<Id>, BTreeSet<String>) = parallel::map(all, describe).into_iter().unzip();
        let bytes = record::gzip(&serde_json::to_vec(&content).unwrap_or_default());
        (summary.format, summary.hooks) = (FORMAT, content.hooks.len());
        (summary.objects, summary.adopted) =
            (content.objects.len(), content.adopted.len() + usize::from(content.accounted_for.is_some()));
        summary.namespaces = ids.iter().map(|id| id.namespace.clone()).filter(|it| !it.is_empty()).collect();
        let typed = content.objects.iter().zip(&ids).map(|(object, id)| (object.api_version(), id));
        summary.watched = Some(super::Watched::of(typed));
        summary.members = Some(members_digest(ids.iter()));
        summary.digest = Some(sha256(json!(digests).to_string()));
        summary.parts = bytes.len().div_ceil(PART_BYTES);
        summary.sha256 = sha256(&bytes);
        Self { summary, bytes }
    }

    /// The Secrets that store it, the head first.
    pub fn secrets(&self, home: &Home, number: u64, status: Status) -> Vec<Object> {
        let Self { summary, bytes } = self;
        let part = |(index, bytes): (usize, &[u8])| {
            let name =
                format!("{}-v{number}{}", home.name(), if index == 0 { String::new() } else { format!("-p{index}") });
            let labels = json!({marks::RELEASE_OF: home.tag, NUMBER_LABEL: number.to_string()});
            let mut secret = Object(json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": name, "namespace": home.namespace, "labels": labels},
                "type": "deploy.gitops/revision",
                "data": {"content": BASE64_STANDARD.encode(bytes)},
            }));
            if index == 0 {
                secret.set(&["metadata", "labels", STATUS_LABEL], status.to_string());
                secret.set_annotation(SUMMARY_ANNOTATION, json!(summary).to_string());
            }
            secret
        };
        bytes.chunks(PART_BYTES).enumerate().map(part).collect()
    }
}

pub fn members_digest<'a>(ids: impl Iterator<Item = &'a Id>) -> String {
    /// An `Id`, with its keys in the order that stored digests have them in.
    #[derive(Serialize)]
    struct Member<'a> {
        group: &'a str,
        kind: &'a str,
        name: &'a str,
        namespace: &'a str,
    }
    let member = |Id { group, kind, name, namespace }: &'a Id| Member { group, kind, name, namespace };
    let members = Vec::from_iter(BTreeSet::from_iter(ids).into_iter().map(member));
    sha256(serde_json::to_vec(&members).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_members_of_a_stored_revision_still_give_its_digest() {
        let sample: Vec<Object> =
            serde_json::from_str(include_str!("../../testdata/formats/revision-1-needs.json")).unwrap();
        let head = sample.into_iter().find(|it| it.label(STATUS_LABEL).is_some()).unwrap();
        let revision = Revision::from_head(1, head.clone());
        let content = revision.unpack(&[head]).unwrap();
        let ids = Vec::from_iter(content.all().map(Object::id));
        assert_eq!(Some(members_digest(ids.iter().rev().chain(&ids))), revision.summary.members);
    }
}
