//! What lies around the candidates: who uses them, and what they hold.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::dependents::dependents;
use super::other_tags::declared;
use super::users::users;
use crate::cluster::Reader;
use crate::object::{Catalog, Id, Object, Resource, kinds, pod, text};
use crate::plan::guards::{Dependents, Fates, Look, Surroundings, User};
use crate::plan::{Basis, Candidate, Facts};
use crate::problem::Problem;

pub async fn surroundings(
    cluster: &impl Reader,
    facts: &Facts,
    candidates: &[Candidate],
    fates: &Fates,
    look: Look,
) -> Result<Surroundings, Problem> {
    let catalog = &facts.catalog;
    let open = || candidates.iter().filter(|candidate| !candidate.object.is_terminating());
    let for_good = open().filter(|candidate| candidate.basis != Basis::Replacement);
    let mut nameable: HashSet<Id> = for_good.map(|it| it.id.clone()).filter(pod::can_be_named).collect();
    let volumes: Vec<&Candidate> = open().filter(|it| it.id.is_volume()).collect();
    // Another tag may well release while this run waits, and hardly in the moment between two of its steps.
    let shared = open().filter(|it| it.basis != Basis::Replacement && (look == Look::First || facts.policy().wait));
    let (mut used, bound, declared, around) = futures::try_join!(
        users_of(cluster, catalog, &nameable, fates),
        bound_claims(cluster, &volumes),
        declared(cluster, &facts.rules, shared.map(|it| &it.id).collect()),
        dependents(cluster, facts, open().collect(), look),
    )?;
    let index = Dependents::new(&around, &facts.rules.dependents);
    // Few deletions take along what a pod can use, so the first look for users does not wait to learn of that.
    let known = nameable.len();
    nameable.extend(open().flat_map(|it| index.usable(&it.object)).map(Object::id));
    if nameable.len() > known {
        used = users_of(cluster, catalog, &nameable, fates).await?;
    }
    let (users, unlisted) = used;
    let doomed = open().flat_map(|it| index.all(&it.object).into_iter().chain([&it.object]));
    let volumes = volumes_going_with(cluster, doomed.collect()).await?;
    let with_pods = open().filter(|it| it.basis == Basis::Hook || kinds::makes_pods(&it.id));
    let data = with_pods.flat_map(|it| index.all(&it.object)).filter(|it| it.is_data());
    let ephemeral = ephemeral_among(cluster, data.collect()).await?;
    Ok(Surroundings { users, unlisted, bound, volumes, declared, ephemeral, ..around })
}

/// Only the spec of the pod that controls a claim tells that it is an ephemeral volume's.
async fn ephemeral_among(cluster: &impl Reader, claims: Vec<&Object>) -> Result<HashSet<Id>, Problem> {
    let (resource, ids) = (kinds::pods(), BTreeSet::from_iter(claims.iter().filter_map(|it| pod::controlling(it))));
    let pods = super::read(cluster, ids.iter().map(|id| (&resource, id))).await?.live;
    let confirmed =
        |claim: &Object| pod::ephemeral_claims(pods.get(&pod::controlling(claim)?)?).find(|id| *id == claim.id());
    Ok(claims.into_iter().filter_map(confirmed).collect())
}

/// The volumes and the pods of claims that Kubernetes is about to delete.
pub async fn around_claims(
    cluster: &impl Reader,
    catalog: &Catalog,
    claims: &HashMap<Id, Object>,
) -> Result<Surroundings, Problem> {
    let (with_pods, with_workloads) = (claims.keys().map(|id| id.namespace.clone()).collect(), BTreeSet::new());
    let mounts_one = |it: &Object| pod::references(it).iter().any(|it| claims.contains_key(&it.id));
    let (volumes, (users, unlisted)) = futures::try_join!(
        volumes_going_with(cluster, claims.values().collect()),
        users(cluster, catalog, &with_pods, &with_workloads, mounts_one),
    )?;
    Ok(Surroundings { volumes, users, unlisted, ..Surroundings::default() })
}

/// The pods and workloads that may keep one of `nameable`, and the kinds that may not be listed.
async fn users_of(
    cluster: &impl Reader,
    catalog: &Catalog,
    nameable: &HashSet<Id>,
    fates: &Fates,
) -> Result<(Vec<User>, BTreeMap<String, Vec<String>>), Problem> {
    let with_pods: BTreeSet<String> = nameable.iter().map(|id| id.namespace.clone()).collect();
    let spared = fates.spared.iter().map(|it| &it.candidate);
    // A workload that owns something which stays may yet be spared itself.
    let spared = spared.filter(|it| kinds::is_workload(&it.id) || !it.object.owners().is_empty()).map(|it| &it.id);
    let special = nameable.iter().filter(|id| id.is_claim()).chain(spared);
    let with_workloads = special.map(|id| id.namespace.clone()).filter(|it| with_pods.contains(it)).collect();
    let names_one = |object: &Object| {
        object.is("apps", "StatefulSet") || pod::references(object).iter().any(|it| nameable.contains(&it.id))
    };
    users(cluster, catalog, &with_pods, &with_workloads, names_one).await
}

/// For each claim among `objects`, the PersistentVolume that Kubernetes deletes after it, if the account may read it.
async fn volumes_going_with(cluster: &impl Reader, objects: Vec<&Object>) -> Result<HashMap<Id, Object>, Problem> {
    let resource = Resource::cluster_scoped("v1", "PersistentVolume", "persistentvolumes");
    let claims = objects.into_iter().filter(|it| it.is("", "PersistentVolumeClaim"));
    let names = claims.map(|claim| text(&claim["spec"]["volumeName"])).filter(|name| !name.is_empty());
    let ids: BTreeSet<Id> = names.map(|name| Id::new("", &resource.kind, "", name)).collect();
    let volumes = super::read(cluster, ids.iter().map(|id| (&resource, id))).await?.live.into_values();
    Ok(volumes.filter(|it| it.is_data() && !it.is_terminating()).filter_map(|it| Some((claim_of(&it)?, it))).collect())
}

fn claim_of(volume: &Object) -> Option<Id> {
    let claim = &volume["spec"]["claimRef"];
    Some(Id::new("", "PersistentVolumeClaim", text(&claim["namespace"]), claim["name"].as_str()?))
}

async fn bound_claims(cluster: &impl Reader, volumes: &[&Candidate]) -> Result<HashMap<Id, Option<Object>>, Problem> {
    let volumes = super::read(cluster, volumes.iter().map(|it| (&*it.resource, &it.id))).await?;
    let resource = kinds::claims();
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
