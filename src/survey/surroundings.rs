//! What lies around the candidates: who uses them, and what they hold.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use futures::future::{join_all, try_join_all};
use serde_json::Value;

use super::list_in_each;
use crate::cluster::Reader;
use crate::cluster::{Cluster, Error, Patience, Query};
use crate::object::{Catalog, Id, Object, Resource, group_of, kinds, pod, text};
use crate::plan::Candidate;
use crate::plan::guards::{Contents, Fates, Surroundings, User};
use crate::problem::Problem;

/// Deeper than any real chain of controllers, and a bound on one that loops.
const MAX_ANCESTORS: usize = 6;

pub async fn surroundings(
    cluster: &Cluster,
    catalog: &Catalog,
    candidates: &[Candidate],
    fates: &Fates,
) -> Result<Surroundings, Problem> {
    let open = || candidates.iter().filter(|candidate| !candidate.object.is_terminating());
    let nameable: HashSet<&Id> = open().map(|candidate| &candidate.id).filter(|id| pod::can_be_named(id)).collect();
    let with_pods: BTreeSet<String> = nameable.iter().map(|id| id.namespace.clone()).collect();
    let spared_workloads = fates.spared.iter().map(|it| &it.candidate).filter(|it| kinds::is_workload(&it.id));
    // A workload that owns something which stays may yet be spared itself.
    let owning = fates.spared.iter().map(|it| &it.candidate).filter(|it| !it.object.owners().is_empty());
    let special = open().filter(|it| it.id.is_claim()).chain(spared_workloads).chain(owning);
    let with_workloads = special.map(|it| it.id.namespace.clone()).filter(|it| with_pods.contains(it)).collect();
    let names_one = |object: &Object| {
        object.is("apps", "StatefulSet") || pod::references(object).iter().any(|it| nameable.contains(&it.id))
    };

    let containers = open().filter(|candidate| candidate.id.is_namespace() || candidate.id.is_crd());
    let contents = containers.map(async |it| (it.id.clone(), contents(cluster, catalog, &it.id).await));
    let may_own_claims = |id: &&Id| id.is("apps", "StatefulSet") || !kinds::is_built_in(&id.group);
    let with_owners: BTreeSet<&String> =
        open().map(|it| &it.id).filter(may_own_claims).map(|id| &id.namespace).collect();
    let claims = kinds::claims();
    let volumes: Vec<&Candidate> = open().filter(|it| it.id.is_volume()).collect();
    let (users, bound, contents, claims) = futures::join!(
        users(cluster, catalog, &with_pods, &with_workloads, names_one),
        bound_claims(cluster, &volumes),
        join_all(contents),
        list_in_each(cluster, &claims, with_owners, Query::default().metadata(), |claim| !claim.owners().is_empty()),
    );
    let ((users, unlisted), (owned_claims, _)) = (users?, claims.map_err(|error| error.during("cannot list claims"))?);
    Ok(Surroundings { users, unlisted, bound: bound?, owned_claims, contents: contents.into_iter().collect() })
}

async fn bound_claims(cluster: &Cluster, volumes: &[&Candidate]) -> Result<HashMap<Id, Option<Object>>, Problem> {
    let volumes = super::read(cluster, volumes.iter().map(|it| (&*it.resource, &it.id))).await?;
    let resource = kinds::claims();
    let claim_of = |volume: &Object| {
        let claim = &volume["spec"]["claimRef"];
        Some(Id::new("", &resource.kind, text(&claim["namespace"]), claim["name"].as_str()?))
    };
    let pairs: Vec<(&Id, Id)> = volumes.live.iter().filter_map(|(id, it)| Some((id, claim_of(it)?))).collect();
    let claims = super::read(cluster, pairs.iter().map(|(_, claim)| (&resource, claim))).await?;
    let mut bound: HashMap<Id, Option<Object>> = volumes.forbidden.iter().map(|id| (id.clone(), None)).collect();
    for (volume, claim) in pairs {
        // A released volume still names its old claim, and a new one of that name has another volume.
        let is_bound = |claim: &&Object| ["", &volume.name].contains(&text(&claim["spec"]["volumeName"]));
        let found = claims.live.get(&claim).filter(is_bound);
        if found.is_some() || claims.forbidden.contains(&claim) {
            bound.insert(volume.clone(), found.cloned());
        }
    }
    Ok(bound)
}

/// The claims of `namespaces`, and the pods and workloads there that use any.
pub async fn claims_and_users(
    cluster: &Cluster,
    catalog: &Catalog,
    namespaces: &BTreeSet<String>,
) -> Result<(Vec<Object>, Vec<User>, BTreeSet<String>), Problem> {
    let listed = list_in_each(cluster, &kinds::claims(), namespaces, Query::default().metadata(), |_| true).await;
    let (claims, forbidden) = listed.map_err(|error| error.during("cannot list claims"))?;
    let with_claims: BTreeSet<String> = claims.iter().map(|claim| claim.namespace().to_owned()).collect();
    let uses_claims =
        |it: &Object| it.is("apps", "StatefulSet") || pod::references(it).iter().any(|it| it.id.is_claim());
    let (users, _) = users(cluster, catalog, &with_claims, &with_claims, uses_claims).await?;
    Ok((claims, users, forbidden.into_iter().cloned().collect()))
}

/// Also returns the kinds that may not be listed, by namespace.
async fn users(
    cluster: &Cluster,
    catalog: &Catalog,
    with_pods: &BTreeSet<String>,
    with_workloads: &BTreeSet<String>,
    keep: impl Fn(&Object) -> bool,
) -> Result<(Vec<User>, BTreeMap<String, Vec<String>>), Problem> {
    let list = async |resource: Resource| {
        let namespaces = if resource.kind == "Pod" { with_pods } else { with_workloads };
        let listed = list_in_each(cluster, &resource, namespaces, Query::default(), &keep).await;
        listed.map_err(|error| error.during(format!("cannot list {}", resource.full_name())))
    };
    let (mut objects, mut unlisted) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (resource, (listed, forbidden)) in kinds::workloads().zip(try_join_all(kinds::workloads().map(list)).await?) {
        objects.extend(listed);
        forbidden.into_iter().for_each(|it| unlisted.entry(it.clone()).or_default().push(resource.plural.clone()));
    }
    let ancestry = Ancestry::trace(cluster, catalog, &objects).await?;
    Ok((objects.into_iter().filter_map(|object| ancestry.user(object)).collect(), unlisted))
}

/// What is known of each controller, by UID.
#[derive(Default)]
struct Ancestry(HashMap<String, Ancestor>);

enum Ancestor {
    /// With the reference to its own controller, if it has one and could be read.
    Alive(Id, Option<Value>),
    /// Kubernetes is about to delete its dependents.
    Gone,
}

impl Ancestry {
    async fn trace(cluster: &Cluster, catalog: &Catalog, objects: &[Object]) -> Result<Self, Problem> {
        let mut known = Self::default();
        known
            .0
            .extend(objects.iter().map(|it| (it.uid().to_owned(), Ancestor::Alive(it.id(), it.controller().cloned()))));
        for _ in 0..MAX_ANCESTORS {
            let links = known.0.values().filter_map(|ancestor| match ancestor {
                Ancestor::Alive(id, Some(owner)) => Some((text(&owner["uid"]), (id.namespace.as_str(), owner))),
                _ => None,
            });
            let unknown: HashMap<_, _> = links.filter(|(uid, _)| !known.0.contains_key(*uid)).collect();
            let fetch = async |(uid, (namespace, owner)): (&str, _)| {
                Ok::<_, Problem>((uid.to_owned(), Ancestor::read(cluster, catalog, namespace, owner).await?))
            };
            let fetched = try_join_all(unknown.into_iter().map(fetch)).await?;
            known.0.extend(fetched);
        }
        Ok(known)
    }

    fn user(&self, object: Object) -> Option<User> {
        let mut ancestors = Vec::new();
        let mut next = object.controller();
        while let Some(uid) = next.map(|owner| text(&owner["uid"])).filter(|_| ancestors.len() < MAX_ANCESTORS) {
            match self.0.get(uid) {
                Some(Ancestor::Alive(id, owner)) => {
                    ancestors.push((id.clone(), uid.to_owned()));
                    next = owner.as_ref();
                }
                Some(Ancestor::Gone) => return None,
                None => break,
            }
        }
        Some(User { object, ancestors })
    }
}

impl Ancestor {
    async fn read(cluster: &Cluster, catalog: &Catalog, namespace: &str, owner: &Value) -> Result<Self, Problem> {
        let id = Id::new(group_of(text(&owner["apiVersion"])), text(&owner["kind"]), namespace, text(&owner["name"]));
        let Some(resource) = catalog.preferred(&id) else { return Ok(Self::Alive(id, None)) };
        match cluster.get_by_id(resource, &id).await {
            Ok(Some(found)) if found.uid() == owner["uid"] => Ok(Self::Alive(found.id(), found.controller().cloned())),
            Ok(_) => Ok(Self::Gone),
            Err(Error::Api { .. }) => Ok(Self::Alive(id, None)),
            Err(error) => Err(error.during(format!("cannot read {id}"))),
        }
    }
}

async fn contents(cluster: &Cluster, catalog: &Catalog, container: &Id) -> Contents {
    let (namespace, kinds): (&str, Vec<_>) = match container.is_namespace() {
        // Events never hold a Namespace back, and can be many.
        true => {
            (&container.name, catalog.collectable().filter(|it| it.namespaced && it.full_name() != "events").collect())
        }
        false => ("", catalog.all().filter(|resource| resource.full_name() == container.name).collect()),
    };
    let mut contents = Contents::default();
    if kinds.is_empty() && may_hold_objects(cluster, catalog, container).await {
        contents.unlisted.push("it serves no version".to_owned());
    }
    let query = Query { patience: Patience::Brief, ..Query::within(namespace).metadata() };
    for (resource, listed) in kinds.iter().zip(join_all(kinds.iter().map(|it| cluster.list(it, query))).await) {
        match listed {
            Ok(objects) => contents.objects.extend(objects),
            Err(error) if error.is_not_found() && container.is_namespace() => {}
            Err(_) => contents.unlisted.push(resource.full_name()),
        }
    }
    contents
}

/// A CRD that is not served may still have stored objects, unless it never got as far as being established.
async fn may_hold_objects(cluster: &Cluster, catalog: &Catalog, crd: &Id) -> bool {
    let Some(resource) = catalog.preferred(crd) else { return true };
    cluster
        .get_by_id(resource, crd)
        .await
        .map_or(true, |it| it.is_some_and(|it| it.condition("Established")["status"] == "True"))
}
