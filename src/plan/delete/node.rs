//! One object of the graph, with its edges.

use serde_json::json;

use crate::object::record::Record;
use crate::object::{Id, Object, Packed, data, entries, group_of, hook, kinds, pod, references, text};

/// Ordinals with more digits than this are likely dates.
const ORDINAL_DIGITS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source {
    Cluster,
    /// An object of the input, as the run leaves it.
    Input,
    InputHook,
}

#[derive(Clone, Debug)]
pub(super) struct Owner {
    /// With the dependent's namespace, whatever the scope of its own kind.
    pub id: Id,
    pub uid: String,
    pub is_controller: bool,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub id: Id,
    pub(super) uid: String,
    pub(super) source: Source,
    pub(super) owners: Vec<Owner>,
    /// What takes it along although no owner reference says so: a Service its Endpoints, and an account its token.
    pub(super) implied_owner: Option<Id>,
    pub(super) uses: Vec<Id>,
    /// The claim that a volume is reserved for, and whether the volume goes with it.
    pub(super) claim: Option<(Id, bool)>,
    /// The claims of a pod's ephemeral volumes.
    pub(super) ephemeral_claims: Vec<Id>,
    pub(super) is_terminating: bool,
    pub(super) has_ended: bool,
    pub(super) is_hook: bool,
    /// More than its metadata was read.
    pub(super) has_spec: bool,
    /// By itself. Only the graph knows whether a claim is an ephemeral volume's.
    pub(super) is_data: bool,
    /// Its metadata, and the little else that a law asks for. A cluster can have very many, so it is held as text.
    pub(super) object: Packed,
}

impl Node {
    /// Of a live object, or of its metadata.
    pub fn new(object: &Object) -> Self {
        let mut node = Self::edges(object, Source::Cluster);
        if !kinds::is_built_in(&node.id.group) && node.uses.is_empty() {
            // Only the metadata of most custom resources is read, but a record tells what the rest names.
            let record = Record::of(object).own().or_else(|| Record::of_kubectl(object).own());
            node.uses = record.map_or(Vec::new(), |mut record| {
                record.set(&["metadata", "namespace"], object.namespace());
                references(&record).into_iter().map(|it| it.id).collect()
            });
        }
        if starts_no_pods(object) {
            node.uses.clear();
        }
        Self { is_data: data::is_data(object) && !has_inherited_marks(object), ..node }
    }

    pub(super) fn edges(object: &Object, source: Source) -> Self {
        let (id, spec) = (object.id(), &object["spec"]);
        let owner = |it: &serde_json::Value| Owner {
            id: Id::new(group_of(text(&it["apiVersion"])), text(&it["kind"]), &id.namespace, text(&it["name"])),
            uid: text(&it["uid"]).to_owned(),
            is_controller: it["controller"] == true,
        };
        let claim = spec["claimRef"]["name"].as_str().filter(|_| id.is_volume());
        let claim = claim.map(|name| Id::new("", "PersistentVolumeClaim", text(&spec["claimRef"]["namespace"]), name));
        let is_set = id.is("apps", "StatefulSet");
        let kept = (source == Source::Cluster || is_set).then(|| {
            let mut kept = Object(json!({"apiVersion": object["apiVersion"], "kind": id.kind}));
            kept.set(&["metadata"], object["metadata"].clone());
            if is_set {
                let (selector, templates) = (&spec["selector"], &spec["volumeClaimTemplates"]);
                kept.set(&["spec"], json!({"selector": selector, "volumeClaimTemplates": templates}));
            } else if id.is_crd() {
                kept.set(&["status"], object["status"].clone());
            } else if id.is_claim() {
                kept = object.clone();
            }
            Packed::new(kept, !is_set && !id.is_claim())
        });
        Self {
            uid: object.uid().to_owned(),
            source,
            owners: object.owners().iter().map(owner).collect(),
            implied_owner: object.implied_owner(),
            uses: references(object).into_iter().map(|it| it.id).collect(),
            claim: claim.map(|claim| (claim, data::deletes_storage(object))),
            ephemeral_claims: pod::ephemeral_claims(object).collect(),
            is_terminating: object.is_terminating(),
            has_ended: id.is("", "Pod") && pod::has_ended(object),
            has_spec: !spec.is_null(),
            is_hook: hook::is_hook(object),
            is_data: false,
            object: kept.unwrap_or_default(),
            id,
        }
    }

    pub(super) fn is_live(&self) -> bool {
        self.source == Source::Cluster
    }

    pub(super) fn is_pod(&self) -> bool {
        self.id.is("", "Pod")
    }

    pub(super) fn is_container(&self) -> bool {
        self.id.is_namespace() || self.id.is_crd()
    }

    /// No input has what a controller makes, unless that is a claim which a StatefulSet has adopted.
    pub(super) fn may_be_declared(&self) -> bool {
        self.controller().is_none() || self.id.is_claim()
    }

    pub(super) fn controller(&self) -> Option<&Owner> {
        self.owners.iter().find(|owner| owner.is_controller)
    }
}

/// A finished Job is done, and the owner of a ReplicaSet tells what is in use today.
fn starts_no_pods(object: &Object) -> bool {
    let has_finished = || ["Complete", "Failed"].iter().any(|it| object.condition(it)["status"] == "True");
    let is_revision = object.is("apps", "ReplicaSet") || object.is("", "ReplicationController");
    (object.is("batch", "Job") && has_finished()) || (is_revision && object.controller().is_some())
}

/// Controllers copy annotations to what they make, and an old ReplicaSet keeps a mark that its Deployment has lost.
pub(super) fn has_inherited_marks(object: &Object) -> bool {
    let is_made = matches!(object.kind(), "Pod" | "ReplicaSet" | "ControllerRevision" | "Job" | "EndpointSlice");
    let is_copy = || !data::is_data_kind(object.group(), object.kind()) && Record::of(object) == Record::Copied;
    object.controller().is_some() && ((is_made && kinds::is_built_in(object.group())) || is_copy())
}

/// A StatefulSet labels its claims with its selector. One that was made for it by hand has only its name to show.
pub fn has_made(set: &Object, claim: &Object) -> bool {
    let ordinal = claim.name().rsplit('-').next().unwrap_or_default();
    let is_plausible = ordinal == "0" || (ordinal.len() <= ORDINAL_DIGITS && !ordinal.starts_with('0'));
    let mut selector = entries(&set["spec"]["selector"]["matchLabels"]).peekable();
    let is_labelled = selector.peek().is_some() && selector.all(|(key, value)| claim.label(key) == value.as_str());
    (is_labelled || is_plausible) && pod::makes_claim(set, &claim.id())
}
