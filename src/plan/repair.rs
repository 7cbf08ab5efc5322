//! Drift: what each object of a tag was last given, and how it has left that.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;

use super::adoption::with_string_data_folded;
use super::charts::credentials;
use super::{Action, Apply, Check, Desired, Facts, Role, change, restarts, view};
use crate::history::{Content, Home, Revision, Status, Watched};
use crate::object::merge::{self, Owners, Step};
use crate::object::record::{ABRIDGED, Record};
use crate::object::schema::Node;
use crate::object::secret::fields;
use crate::object::{Id, Object, Origin, entries, items, managers, marks, permissions, text};

/// The revisions that say what the tag's objects were given, the newest first.
pub struct Given<'a> {
    home: &'a Home,
    releases: Vec<(&'a Revision, Configs)>,
}

/// Each object is with whether it has its secret values.
type Configs = BTreeMap<Id, (Object, bool)>;

/// What an object is repaired toward.
#[derive(Debug, PartialEq)]
pub enum Goal {
    Config(Object),
    /// It is not the tag's to repair.
    None,
    /// How it differs from this is only reported, for this reason.
    Doubtful(Object, &'static str),
    /// It has been edited or deleted, and there is not even a config to compare it with.
    Lost,
}

/// Whoever may write Secrets in a tag's namespace can rewrite its revisions, and must not gain the reconciler's rights by
/// that. So for any other object, a revision counts only if the object's own record has said the same.
pub fn needs_a_record(id: &Id, home: &Home) -> bool {
    id.namespace != home.namespace || permissions::can_grant(id)
}

impl<'a> Given<'a> {
    pub fn new(home: &'a Home, releases: Vec<(&'a Revision, Content)>) -> Self {
        let index = |(revision, content): (&'a Revision, Content)| {
            let objects = content.objects.into_iter().map(|it| it.into_object()).map(|object| {
                let id = object.id();
                // Only the values that are kept in the object's own namespace are as safe as it is.
                let is_inline = revision.summary.secret_values && id.namespace != home.namespace;
                let lacks_values = content.without_values.contains(&id) || (is_inline && fields::holds_any(&object));
                (id, (object, !lacks_values))
            });
            (revision, objects.filter(|(id, _)| Watched::covers(id) && !content.in_doubt.contains(id)).collect())
        };
        Self { home, releases: releases.into_iter().map(index).collect() }
    }

    /// Each object once, as the newest revision that has it spells it.
    pub fn objects(&self) -> BTreeMap<&Id, &Object> {
        self.releases.iter().rev().flat_map(|(_, objects)| objects).map(|(id, (object, _))| (id, object)).collect()
    }

    /// The Secrets of a chart that data uses.
    pub fn credentials(&self) -> HashSet<Id> {
        let has_charts = self.releases.iter().any(|(revision, _)| !revision.charts().is_empty());
        if has_charts { credentials::used_by_data(self.objects().values().copied()) } else { HashSet::new() }
    }

    /// `last` has the record that the object had when it was last seen with one.
    pub fn goal(&self, id: &Id, live: Option<&Object>, last: Option<&Object>, node: Node) -> Goal {
        let tag = self.home.tag.as_str();
        let has_left = |it: &Object| marks::is_disowned(it, tag) || marks::tag(it).is_some_and(|other| other != tag);
        if live.is_some_and(|live| live.is_terminating() || has_left(live)) {
            return Goal::None;
        }
        // A run that did not succeed may have stopped before this object, or may have deleted it.
        let (mut configs, mut is_dropped, mut is_released) = (Vec::new(), false, false);
        let mut has_gap = false;
        let newest = self.releases.first().map_or(0, |(revision, _)| revision.number);
        for ((revision, objects), number) in self.releases.iter().zip((0..=newest).rev()) {
            has_gap |= revision.number != number;
            is_dropped |= configs.is_empty() && !objects.contains_key(id) && !revision.summary.partial;
            configs.extend(objects.get(id));
            if revision.status == Status::Succeeded && objects.contains_key(id) {
                is_released = true;
                break;
            }
        }
        let witness = live.into_iter().chain(last).find(|it| matches!(Record::of(it), Record::Own(_)));
        let Some(&(newest, has_values)) = configs.first() else { return Goal::None };
        let is_create_only = marks::has(newest, marks::CREATE_ONLY, "true");
        if (live.is_none() && is_dropped) || (!is_released && witness.is_none()) || (live.is_some() && is_create_only) {
            return Goal::None;
        }
        let is_certain = is_released && !has_gap && configs.iter().all(|it| *it == configs[0]);
        if is_certain && *has_values && !needs_a_record(id, self.home) {
            return Goal::Config(newest.clone());
        }
        // Nothing tells how far a failed release had got with it, so it comes back as the last good one had it.
        let is_untraceable = live.is_none() && witness.is_none() && !has_gap && !needs_a_record(id, self.home);
        if let Some((released, true)) = configs.last().filter(|_| is_untraceable) {
            return Goal::Config(released.clone());
        }
        let unconfirmed = || if *has_values { Goal::Doubtful(newest.clone(), UNCONFIRMED) } else { Goal::Lost };
        let Some((witness, record)) = witness.map(|it| (it, change::base_of(it))) else { return unconfirmed() };
        let is_whole = record.annotation(ABRIDGED).is_none();
        // Another release's run may have restarted it, which makes no revision.
        let unmarked = |it: &Object| restarts::unmarked(it.clone());
        let mut matching = Vec::from_iter(configs.into_iter().filter(|(config, has_values)| match has_values {
            true => is_whole && change::is_recorded(&unmarked(&record), &unmarked(config), witness, node),
            false => fields::redacted(record.clone()) == fields::redacted(config.clone()),
        }));
        // A Secret's record has no values, so those that it has tell two configs apart.
        if let Some(&same) = matching.iter().find(|(config, _)| live.is_some_and(|it| it["data"] == config["data"])) {
            matching = vec![same];
        }
        // A rollback lists the CRDs and the Secrets that it leaves as they are.
        let was_left =
            self.releases.iter().any(|(it, _)| it.summary.rollback_to.is_some()) && (id.is_crd() || !has_values);
        match matching.split_first() {
            Some((first, others)) if others.iter().any(|it| it != first) => unconfirmed(),
            Some(((config, true), _)) => Goal::Config(config.clone()),
            Some(_) => with_values_of(record, live, node),
            None if live.is_some() && (was_left || !is_released || !has_values) => Goal::None,
            None => unconfirmed(),
        }
    }
}

const UNCONFIRMED: &str = "its last-applied record does not confirm what the revision has; `deploy update` repairs it";
const MAY_BE_IN_USE: &str =
    "data may use the new value; `deploy update` keeps it if the chart had generated the old one, and else undoes it";
pub const NO_VALUES: &str = "history does not hold its secret values; `deploy update` repairs it";

/// For an object whose values history lacks. A record has those of any kind but a Secret, whose own stay.
fn with_values_of(mut record: Object, live: Option<&Object>, node: Node) -> Goal {
    if record.id().is_secret() && record["data"].is_object() {
        let has_every_key = |live: &&Object| entries(&record["data"]).all(|(key, _)| live["data"][key].is_string());
        let Some(live) = live.filter(has_every_key) else { return Goal::Lost };
        record.set(&["data"], merge::fill_in(&record["data"], &live["data"], node.field("data")));
    }
    Goal::Config(record)
}

/// Whether an object that a watch has shown may have left its record. That takes no request to tell. `facts` need
/// have only the schemas.
pub fn may_have_drifted(live: &Object, facts: &Facts) -> bool {
    let (record, id) = (change::base_of(live), live.id());
    let is_anothers = |it: &Value| !managers::is_ours(text(&it["manager"])) && it["subresource"] != "status";
    let is_edited = || items(&live["metadata"]["managedFields"]).iter().any(is_anothers);
    if record.annotation(ABRIDGED).is_some() || id.is_secret() {
        return is_edited() || entries(&record["data"]).any(|(key, _)| live["data"][key].is_null());
    }
    let desired = Desired { id, config: record.into(), origin: Origin::new("its record"), role: Role::Applied };
    change::decide(&desired, Some(live), facts).action != Action::Unchanged
}

/// One way in which an object has left what it was given.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edit {
    pub id: Id,
    /// `None` if the object is gone.
    pub field: Option<Field>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Field {
    /// As a diff spells it.
    pub path: String,
    /// As `ignore-fields` takes it.
    pub pointer: String,
    /// The field managers that have set it. Kubernetes does not note who has removed one.
    pub editors: BTreeSet<String>,
}

impl Edit {
    /// For an object of which no field can be named.
    pub fn of_whole(id: &Id, exists: bool) -> Self {
        Self { id: id.clone(), field: exists.then(Field::default) }
    }
}

impl Apply {
    /// What it undoes. `managed_fields` are those of the live object.
    pub fn edits(&self, managed_fields: &[Value], facts: &Facts) -> Vec<Edit> {
        let (id, config) = (&self.desired.id, &*self.desired.config);
        let Some(live) = self.live.as_deref() else { return vec![Edit { id: id.clone(), field: None }] };
        let (node, mut writers) = (facts.schemas.of(config), with_string_data_folded(managed_fields, live));
        writers.retain(|it| !managers::is_ours(text(&it["manager"])) && it["subresource"] != "status");
        // `kubectl scale` is an edit like any other.
        writers.iter_mut().filter_map(Value::as_object_mut).for_each(|it| drop(it.remove("subresource")));
        let edit = |path: &[Step], is_removed: bool| {
            let has_set = |writer: &&Value| {
                !is_removed && Owners::new(std::slice::from_ref(*writer), |_| true).have_share_in(path, node)
            };
            let field = Field {
                path: path.iter().map(Step::to_string).collect::<String>().trim_start_matches('.').to_owned(),
                pointer: merge::pointer(path, config, is_removed, node),
                editors: writers.iter().filter(has_set).map(|it| text(&it["manager"]).to_owned()).collect(),
            };
            Edit { id: id.clone(), field: Some(field) }
        };
        // What admission adds to every write is no edit, so this goes by what is sent, where the server has kept that.
        let sent = view::departures(live, &self.change.body, node);
        let stored = view::departures(live, self.result(), node);
        let is_kept = |path: &&Vec<Step>| stored.contains_key(*path) || !matches!(self.check, Check::Passed(_));
        let mut paths = Vec::from_iter(sent.keys().filter(is_kept));
        if paths.is_empty() {
            paths.extend(sent.keys());
        }
        let removed = view::departures(&self.change.body, live, node);
        let is_removed = |path: &Vec<Step>| removed.get(path).is_some_and(Option::is_none);
        let mut edits = Vec::from_iter(paths.into_iter().map(|path| edit(path, is_removed(path))));
        let record = ["metadata", "annotations", marks::RECORD].map(|it| Step::Field(it.to_owned()));
        edits.extend(edits.is_empty().then(|| edit(&record, live.annotation(marks::RECORD).is_none())));
        edits.sort();
        edits
    }

    /// Why a repair cannot undo this one of its edits, if it cannot. `credentials` are [`Given::credentials`].
    pub fn obstacle_to_repair(&self, edit: &Edit, credentials: &HashSet<Id>) -> Option<&'static str> {
        let key = edit.field.as_ref().and_then(|field| field.pointer.strip_prefix("/data/"));
        let has_new_value = || key.zip(self.live.as_ref()).is_some_and(|(key, live)| live["data"][key].is_string());
        match (&self.check, self.change.action) {
            // Whoever changes a generated password by hand changes it in the database too, and nothing else has the new one.
            _ if credentials.contains(&edit.id) && has_new_value() => Some(MAY_BE_IN_USE),
            (_, Action::Replace) => Some("it would have to be deleted and created again"),
            _ if self.change.renewal.is_some() => Some("it would have to be deleted and created again"),
            (Check::Rejected, _) => Some("the server or a rule for deleting refuses that"),
            _ if self.resource.is_none() => Some("the server does not serve its kind"),
            _ => None,
        }
    }
}
