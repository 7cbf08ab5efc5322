//! What lies around the candidates: who uses them, and what they hold.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::dependents::dependents;
use super::other_tags::declared;
use super::users::users;
use crate::cluster::Reader;
use crate::object::{Id, Object, kinds, pod, text};
use crate::plan::guards::{Fates, Look, Surroundings};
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
    let nameable: HashSet<&Id> = for_good.map(|candidate| &candidate.id).filter(|id| pod::can_be_named(id)).collect();
    let with_pods: BTreeSet<String> = nameable.iter().map(|id| id.namespace.clone()).collect();
    let spared_workloads = fates.spared.iter().map(|it| &it.candidate).filter(|it| kinds::is_workload(&it.id));
    // A workload that owns something which stays may yet be spared itself.
    let owning = fates.spared.iter().map(|it| &it.candidate).filter(|it| !it.object.owners().is_empty());
    let special = open().filter(|it| it.id.is_claim()).chain(spared_workloads).chain(owning);
    let with_workloads = special.map(|it| it.id.namespace.clone()).filter(|it| with_pods.contains(it)).collect();
    let names_one = |object: &Object| {
        object.is("apps", "StatefulSet") || pod::references(object).iter().any(|it| nameable.contains(&it.id))
    };

    let volumes: Vec<&Candidate> = open().filter(|it| it.id.is_volume()).collect();
    // Another tag may well release while this run waits, and hardly in the moment between two of its steps.
    let shared = open().filter(|it| it.basis != Basis::Replacement && (look == Look::First || facts.policy().wait));
    let ((users, unlisted), bound, declared, around) = futures::try_join!(
        users(cluster, catalog, &with_pods, &with_workloads, names_one),
        bound_claims(cluster, &volumes),
        declared(cluster, &facts.rules, shared.map(|it| &it.id).collect()),
        dependents(cluster, catalog, open().collect(), look),
    )?;
    Ok(Surroundings { users, unlisted, bound, declared, ..around })
}

async fn bound_claims(cluster: &impl Reader, volumes: &[&Candidate]) -> Result<HashMap<Id, Option<Object>>, Problem> {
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
