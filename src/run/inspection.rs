//! What `status` finds of a tag, as masked data for the page. The tag's objects come from a watch, so nothing is searched.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::Session;
use super::execute::{Evidence, Round};
use super::state::State;
use super::status::Examined;
use super::survey::{self, Shared};
use crate::cluster::{Cluster, Patience, Query, Reader};
use crate::event::Events;
use crate::format::encode;
use crate::mask::{HIDDEN_NEW, HIDDEN_OLD, Mask};
use crate::object::health::story::{self, Fact};
use crate::object::health::{self, Health, Scene, Standing};
use crate::object::schema::Schemas;
use crate::object::secret::fields::HIDDEN;
use crate::object::{Catalog, Id, Object, Resource, group_of, items, kinds, pod, text};
use crate::plan::order;
use crate::problem::{Problem, Result};
use crate::report;
use crate::report::preview::{Options, Preview};

/// From an operator's resource through a CronJob and a Job to a pod. Owner references may also form a circle.
const GENERATIONS: usize = 4;

/// A cluster, and what is known of the kinds that its releases have.
pub struct Inspector {
    pub cluster: Cluster,
    catalog: Arc<Catalog>,
    schemas: Schemas,
    /// Those of the kinds that the server has, each at its preferred version.
    pub resources: BTreeSet<Resource>,
    pub serves_all: bool,
}

#[derive(Default)]
pub struct Inspection {
    /// Those in trouble first, and then the workloads.
    pub objects: Vec<Node>,
    pub images: BTreeSet<String>,
    /// Only a thorough inspection has these two.
    pub drift: Vec<Drift>,
    /// An object, and one that it needs.
    pub needs: BTreeSet<(Id, Id)>,
}

/// The worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    Failing,
    Missing,
    Pending,
    Unread,
    Ready,
}

pub struct Node {
    pub id: Id,
    pub condition: Condition,
    /// Empty if it is ready.
    pub why: String,
    pub facts: Vec<Fact>,
    /// Like `2/3 ready`.
    pub gist: String,
    pub created: String,
    pub has_drifted: bool,
    pub children: Vec<Node>,
}

pub struct Drift {
    pub id: Id,
    pub is_deleted: bool,
    /// The revision that last released it, if it has since been given something else.
    pub differs_from: Option<u64>,
    pub edits: Vec<Edit>,
}

pub struct Edit {
    pub path: String,
    pub applied: Option<String>,
    pub live: Option<String>,
    /// Their field managers.
    pub editors: BTreeSet<String>,
}

impl Inspector {
    /// `kinds` are like `apps/v1/Deployment`.
    pub async fn open(cluster: Cluster, kinds: &BTreeSet<String>) -> Result<Self, Problem> {
        let catalog = cluster.discover().await?;
        let served = |kind: &String| {
            let (api_version, kind) = kind.rsplit_once('/')?;
            catalog.versions(group_of(api_version), kind).first().map(|it| Resource::clone(it))
        };
        let serves_all = kinds.iter().all(|kind| served(kind).is_some());
        let resources = BTreeSet::from_iter(kinds.iter().filter_map(served).filter(|it| it.collectable));
        let versions = resources.iter().map(|it| it.api_version.as_str()).collect();
        let schemas = cluster.schemas(&versions).await.map_err(|it| it.during("cannot read the server's OpenAPI"))?;
        Ok(Self { cluster, catalog: Arc::new(catalog), schemas, resources, serves_all })
    }

    /// `live` are the objects with the tag's label. Such a session is not for making a plan that runs.
    pub fn session(&self, state: State, live: Vec<Object>, events: Events) -> Session {
        let with_resource = |it: Object| Some((self.catalog.exact(it.api_version(), it.kind())?.clone(), it));
        let live = live.into_iter().filter_map(with_resource).collect();
        let shared = Some(Arc::new(Shared::of_watched(&state.home.tag, live, self.schemas.clone())));
        let mut session = Session::new(self.cluster.clone(), Catalog::default(), events);
        session.cluster.namespace.clone_from(&state.home.namespace);
        Session { catalog: self.catalog.clone(), state: Some(state), shared, ..session }
    }
}

impl Session {
    /// With `is_thorough`, it also reads the pods, and who has edited what.
    pub async fn inspect(&self, is_thorough: bool) -> Result<Inspection> {
        let (examined, mask) = (Box::pin(self.examine(&self.tag_state()?.home.tag)).await?, self.events.mask());
        let Examined { standings, owned, unread, .. } = &examined;
        let mut inspection = Inspection::default();
        for workload in owned.iter().filter(|it| !pod::specs(it).is_empty()).map(|it| mask.object(it)) {
            let containers = pod::specs(&workload).into_iter().flat_map(pod::containers);
            inspection.images.extend(containers.filter_map(|it| it["image"].as_str().map(str::to_owned)));
        }
        let mut dependents = HashMap::new();
        if is_thorough {
            dependents = self.reading(async { Ok(self.dependents(owned).await) }).await?;
            (inspection.drift, inspection.needs) = (self.reading(self.drift(&examined)).await?, needs(owned, mask));
        }
        let live: HashMap<Id, &Object> = owned.iter().map(|it| (it.id(), it)).collect();
        for Standing { id, health, facts, has_drifted, differs_from, .. } in standings {
            let mut node = match live.get(id).zip(health.as_ref()) {
                Some((live, health)) => {
                    Node::of(live, health, facts.clone(), mask).with(live, &dependents, GENERATIONS, mask)
                }
                None => Node::absent(id, Condition::Missing, "the latest release has it, and the cluster does not"),
            };
            node.has_drifted = *has_drifted || differs_from.is_some();
            inspection.objects.push(node);
        }
        let unread = unread.iter().map(|id| Node::absent(id, Condition::Unread, "it could not be read"));
        inspection.objects.extend(unread);
        inspection.objects.sort_by_key(|it| (it.condition, !kinds::is_workload(&it.id)));
        Ok(inspection)
    }

    /// The workloads and pods that `owned` may have made, by the UID of their owner.
    async fn dependents(&self, owned: &[Object]) -> HashMap<String, Vec<Object>> {
        let mut namespaces: BTreeMap<&str, Vec<&Object>> = BTreeMap::new();
        owned.iter().for_each(|object| namespaces.entry(object.namespace()).or_default().push(object));
        namespaces.remove("");
        let mut seen: HashSet<String> = owned.iter().map(|it| it.uid().to_owned()).collect();
        let mut dependents: HashMap<String, Vec<Object>> = HashMap::new();
        for (namespace, objects) in namespaces {
            // No selector tells what these make.
            let makes_any = objects.iter().any(|it| it.is("batch", "CronJob") || !kinds::is_built_in(it.group()));
            let selectors = if makes_any { vec![String::new()] } else { health::selectors(&objects) };
            let is_made = |it: &Resource| makes_any || matches!(it.kind.as_str(), "Pod" | "ReplicaSet");
            let resources =
                kinds::workloads().filter(|it| is_made(it) && self.catalog.exact(&it.api_version, &it.kind).is_some());
            for resource in resources {
                for selector in &selectors {
                    let query = Query { patience: Patience::Brief, ..Query::within(namespace).labelled(selector) };
                    let listed = self.cluster.list(&resource, query).await.unwrap_or_else(|error| {
                        let what = format!("cannot list {} in Namespace {namespace}", resource.full_name());
                        self.events.warn(error.during(what).code("unread"));
                        Vec::new()
                    });
                    for object in listed.into_iter().filter(|it| seen.insert(it.uid().to_owned())) {
                        let Some(owner) = object.controller().or(object.owners().first()) else { continue };
                        dependents.entry(text(&owner["uid"]).to_owned()).or_default().push(object);
                    }
                }
            }
        }
        dependents
    }

    /// The values are those of the masked diff that would undo the edits.
    async fn drift(&self, Examined { standings, owned, plan, .. }: &Examined) -> Result<Vec<Drift>> {
        // An edit may repeat the value of a Secret that the release uses, and that no release owns.
        let evidence = Evidence::new(&self.cluster, &self.events, Default::default());
        for user in owned.iter().take(if standings.iter().any(|it| it.has_drifted) { usize::MAX } else { 0 }) {
            let learned = evidence.learn_secrets(user, false, Round::Last).await;
            learned.map_err(|error| error.during("cannot read the Secrets that it uses").code("unread"))?;
        }
        let (mask, edited) = (self.events.mask(), plan.changes().filter_map(|it| it.live.as_deref()));
        let managers = survey::managed_fields(&self.cluster, &self.catalog, edited).await?;
        let diff = Preview::new(plan, Options::default(), mask).json();
        // The diff would undo the edit, so to it the edited value is the old one.
        let spell = |value: &Value| {
            let text = value.as_str().map_or_else(|| encode::yaml(value).trim_end().to_owned(), str::to_owned);
            (!value.is_null()).then(|| text.replace(HIDDEN_OLD, "(hidden, edited)").replace(HIDDEN_NEW, HIDDEN))
        };
        let drift = |Standing { id, health, added, differs_from, .. }: &Standing| {
            let apply = plan.changes().find(|it| it.desired.id == *id).zip(managers.get(id));
            let known = apply.map(|(apply, managers)| apply.edits(managers, &plan.facts)).unwrap_or_default();
            let is_it = |it: &&Value| {
                let group = group_of(text(&it["apiVersion"]));
                Id::new(group, text(&it["kind"]), text(&it["namespace"]), text(&it["name"])) == *id
            };
            let fields = items(&diff["changes"]).iter().filter(is_it).flat_map(|it| items(&it["fields"]));
            let changed = fields.map(|field| {
                let path = text(&field["path"]).to_owned();
                let same = known.iter().flat_map(|it| &it.field).filter(|it| it.path == path);
                let editors = same.flat_map(|it| &it.editors).map(|it| mask.text(it)).collect();
                Edit { applied: spell(&field["after"]), live: spell(&field["before"]), editors, path }
            });
            let added =
                added.iter().flat_map(|it| it.removals.iter().map(move |removal| (removal.clone(), &it.manager)));
            let added = added.map(|(mut removal, manager)| {
                mask.differences(id, [&mut removal], owned.iter().filter(|it| it.id() == *id));
                let (path, editors) = (report::path(&removal.path), [mask.text(manager)].into());
                Edit { path, applied: None, live: removal.before.as_ref().and_then(spell), editors }
            });
            let edits = changed.chain(added).collect();
            Drift { id: id.clone(), is_deleted: health.is_none(), differs_from: *differs_from, edits }
        };
        Ok(standings.iter().filter(|it| it.has_drifted || it.differs_from.is_some()).map(drift).collect())
    }
}

/// What `deploy graph` has, but for the Namespaces, and what pods need from outside the release.
fn needs(owned: &[Object], mask: &Mask) -> BTreeSet<(Id, Id)> {
    let prerequisites = order::creation(&Vec::from_iter(owned)).unwrap_or_default().prerequisites;
    let first = owned.iter().zip(prerequisites);
    let first = first.flat_map(|(object, first)| first.into_iter().map(|(at, _)| (object.id(), owned[at].id())));
    let named = |object: &Object| {
        let required = pod::references(&mask.object(object)).into_iter().filter(|it| !it.optional);
        Vec::from_iter(required.map(|it| (object.id(), it.id)))
    };
    let named = owned.iter().filter(|it| !pod::specs(it).is_empty()).flat_map(named);
    first.chain(named).filter(|(_, needed)| !needed.is_namespace()).collect()
}

impl Node {
    fn absent(id: &Id, condition: Condition, why: &str) -> Self {
        let (facts, gist, created, has_drifted, children) = Default::default();
        Self { id: id.clone(), condition, why: why.to_owned(), facts, gist, created, has_drifted, children }
    }

    /// One that is only late has no fact that a healthy rollout lacks.
    fn of(live: &Object, health: &Health, facts: Vec<Fact>, mask: &Mask) -> Self {
        let condition = match health {
            Health::Ready => Condition::Ready,
            Health::Pending(_) if facts.iter().all(|fact| fact.is_routine) => Condition::Pending,
            _ => Condition::Failing,
        };
        let why = if condition == Condition::Ready { String::new() } else { mask.relayed(health.why()) };
        let created = live.created().to_owned();
        Self { facts, gist: mask.text(&gist(live)), created, ..Self::absent(&live.id(), condition, &why) }
    }

    /// With what `live` has made, down to so many `generations`.
    fn with(
        mut self,
        live: &Object,
        dependents: &HashMap<String, Vec<Object>>,
        generations: usize,
        mask: &Mask,
    ) -> Self {
        for made in dependents.get(live.uid()).into_iter().flatten().filter(|_| generations > 0) {
            let mut child =
                Self::of(made, &health::of(made), Vec::new(), mask).with(made, dependents, generations - 1, mask);
            let scene = Scene::default();
            let has_trouble =
                story::findings(made, &scene, Default::default(), false).iter().any(|it| !it.fact.is_routine);
            if child.condition == Condition::Pending
                && (has_trouble || child.children.iter().any(|it| it.condition == Condition::Failing))
            {
                child.condition = Condition::Failing;
            }
            // A Deployment keeps the ReplicaSets of its earlier templates.
            if made["spec"]["replicas"] != 0 || !child.children.is_empty() {
                self.children.push(child);
            }
        }
        self.children.sort_by_key(|it| it.condition);
        self
    }
}

fn gist(live: &Object) -> String {
    let (spec, status) = (&live["spec"], &live["status"]);
    let ready =
        |ready: &Value, all: &Value| format!("{}/{} ready", ready.as_u64().unwrap_or(0), all.as_u64().unwrap_or(0));
    match (live.group(), live.kind()) {
        ("apps", "DaemonSet") => ready(&status["numberReady"], &status["desiredNumberScheduled"]),
        // The pods that are ready may all be old ones.
        ("apps", "Deployment") if status["updatedReplicas"].as_u64() < status["replicas"].as_u64() => {
            ready(&status["updatedReplicas"], &spec["replicas"]).replace("ready", "updated")
        }
        ("apps", "Deployment" | "StatefulSet" | "ReplicaSet") => ready(&status["readyReplicas"], &spec["replicas"]),
        ("batch", "CronJob") => text(&spec["schedule"]).to_owned(),
        ("", "Service") => text(&spec["type"]).to_owned(),
        ("", "PersistentVolumeClaim") => text(&status["capacity"]["storage"]).to_owned(),
        ("", "Pod") => {
            let counts = items(&status["containerStatuses"]).iter().filter_map(|it| it["restartCount"].as_u64());
            match counts.fold(0, u64::saturating_add) {
                0 => text(&status["phase"]).to_owned(),
                1 => "1 restart".to_owned(),
                restarts => format!("{restarts} restarts"),
            }
        }
        _ => String::new(),
    }
}
