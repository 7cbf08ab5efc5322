//! What Kubernetes would delete along with the candidates.

use std::collections::BTreeSet;

use futures::future::{join_all, try_join_all};

use super::{list_in_each, read_served};
use crate::cluster::{Patience, Query, Reader};
use crate::object::{Catalog, Id, Object, Resource, group_of, kinds, secret, text};
use crate::plan::guards::{
    Contents, Dependents, Look, Scopes, Surroundings, claims_of_pods, owns_lasting_claim, seems_lasting,
};
use crate::plan::{Candidate, Facts};
use crate::problem::Problem;

/// Fills in `dependents` and `contents`. A dependent can be a Namespace or CRD in turn, so this goes on in rounds.
pub async fn dependents(
    cluster: &impl Reader,
    facts @ Facts { catalog, rules, .. }: &Facts,
    candidates: Vec<&Candidate>,
    look: Look,
) -> Result<Surroundings, Problem> {
    let (mut around, mut done) = (Surroundings::default(), Scopes::default());
    loop {
        let Scopes { every_kind, claims, tokens, containers } = done.widen(&candidates, &around, rules, look);
        if every_kind.is_empty() && claims.is_empty() && tokens.is_empty() && containers.is_empty() {
            let of_pods = claims_of_pods(&candidates, &Dependents::new(&around, []), &around);
            let (between, untraced) = between_workloads_and(cluster, facts, &of_pods).await?;
            around.dependents.extend(between);
            return Ok(Surroundings { untraced, ..around });
        }
        let lists = listed_kinds(catalog).map(|kind| {
            let is_claims = kind.full_name() == kinds::claims().full_name();
            list(cluster, kind, if is_claims { &claims } else { &every_kind }, is_claims)
        });
        let contents = containers.iter().map(async |id| (id.clone(), contents(cluster, catalog, id).await));
        let (listed, tokens, contents) =
            futures::join!(try_join_all(lists), list_tokens(cluster, &tokens), join_all(contents));
        let (tokens, unseen_tokens) = tokens?;
        // First, since a copy from another list does not say that it is a token.
        around.dependents.splice(..0, tokens);
        around.unseen_tokens.extend(unseen_tokens);
        for (objects, unseen_claims, failure) in listed? {
            around.failures.extend(failure);
            around.dependents.extend(objects);
            around.unseen_claims.extend(unseen_claims);
        }
        around.contents.extend(contents);
        let mut seen = BTreeSet::new();
        around.dependents.retain(|object| seen.insert(object.id()));
    }
}

/// The pods that own one of `claims` that matters, and their controllers, such as the ReplicaSet of a Deployment.
/// Also returns the claims that matter and for which one of those may not be read.
async fn between_workloads_and(
    cluster: &impl Reader,
    facts: &Facts,
    claims: &[&Object],
) -> Result<(Vec<Object>, Vec<Object>), Problem> {
    let homes: BTreeSet<String> = claims.iter().map(|it| it.namespace().to_owned()).collect();
    let matters = |pod: &Object| owns_lasting_claim(pod, claims, facts);
    let listed = list_in_each(cluster, &kinds::pods(), &homes, Query::default(), matters).await;
    let (pods, unlisted) = listed.map_err(|error| error.during("cannot list pods"))?;
    let controller = |pod: &Object| {
        let owner = pod.controller()?;
        Some(Id::new(group_of(text(&owner["apiVersion"])), text(&owner["kind"]), pod.namespace(), text(&owner["name"])))
    };
    let ids: BTreeSet<Id> = pods.iter().filter_map(controller).filter(kinds::is_workload).collect();
    let controllers = read_served(cluster, &facts.catalog, &ids).await?;
    let cut_off = pods.iter().filter(|pod| controller(pod).is_some_and(|id| controllers.forbidden.contains(&id)));
    let cut_off: Vec<&Object> = cut_off.collect();
    let is_untraced = |claim: &&Object| match unlisted.iter().any(|it| *it == claim.namespace()) {
        true => seems_lasting(claim, facts),
        false => cut_off.iter().any(|pod| owns_lasting_claim(pod, &[claim], facts)),
    };
    let untraced = claims.iter().copied().filter(is_untraced).cloned().collect();
    let between = pods.into_iter().chain(controllers.live.into_values()).filter(Dependents::can_include);
    Ok((between.collect(), untraced))
}

/// Events never hold a deletion back, and can be many.
fn listed_kinds(catalog: &Catalog) -> impl Iterator<Item = &Resource> {
    catalog.collectable().map(|kind| &**kind).filter(|kind| kind.full_name() != "events")
}

/// Also returns where claims may not be listed. For any other kind that fails, it returns that failure.
async fn list(
    cluster: &impl Reader,
    kind: &Resource,
    namespaces: &BTreeSet<String>,
    is_claims: bool,
) -> Result<(Vec<Object>, Vec<String>, Option<Problem>), Problem> {
    let patience = if is_claims { Patience::Full } else { Patience::Brief };
    let query = Query { patience, ..Query::default().for_guards(kind) };
    let namespaces = namespaces.iter().filter(|namespace| kind.namespaced || namespace.is_empty());
    match list_in_each(cluster, kind, namespaces, query, Dependents::can_include).await {
        Ok((objects, forbidden)) => Ok((objects, forbidden.into_iter().filter(|_| is_claims).cloned().collect(), None)),
        Err(error) if is_claims => Err(error.during(format!("cannot list {}", kind.full_name()))),
        Err(error) if error.is_not_found() => Ok(Default::default()),
        Err(error) => {
            Ok((Vec::new(), Vec::new(), Some(error.during(format!("cannot list {}", kind.full_name())).code("unread"))))
        }
    }
}

/// Only their metadata is read, and the selector tells their type. Also returns where they may not be listed.
async fn list_tokens(
    cluster: &impl Reader,
    namespaces: &BTreeSet<String>,
) -> Result<(Vec<Object>, Vec<String>), Problem> {
    let fields = format!("type={}", secret::TOKEN_TYPE);
    let query = Query { fields: &fields, ..Query::default().metadata() };
    let listed = list_in_each(cluster, &kinds::secrets(), namespaces, query, |_| true).await;
    let (mut tokens, forbidden) = listed.map_err(|error| error.during("cannot list the tokens of ServiceAccounts"))?;
    tokens.iter_mut().for_each(|token| token.set(&["type"], secret::TOKEN_TYPE));
    Ok((tokens, forbidden.into_iter().cloned().collect()))
}

async fn contents(cluster: &impl Reader, catalog: &Catalog, container: &Id) -> Contents {
    let (namespace, kinds): (&str, Vec<_>) = match container.is_namespace() {
        true => (&container.name, listed_kinds(catalog).filter(|kind| kind.namespaced).collect()),
        false => {
            ("", catalog.all().map(|kind| &**kind).filter(|resource| resource.full_name() == container.name).collect())
        }
    };
    let mut contents = Contents::default();
    if kinds.is_empty() && may_hold_objects(cluster, catalog, container).await {
        contents.unlisted.push("it serves no version".to_owned());
    }
    let query = Query { patience: Patience::Brief, ..Query::within(namespace) };
    for (resource, listed) in
        kinds.iter().zip(join_all(kinds.iter().map(|it| cluster.list(it, query.for_guards(it)))).await)
    {
        match listed {
            Ok(objects) => contents.objects.extend(objects),
            Err(error) if error.is_not_found() && container.is_namespace() => {}
            Err(_) => contents.unlisted.push(resource.full_name()),
        }
    }
    contents
}

/// A CRD that is not served may still have stored objects, unless it never got as far as being established.
async fn may_hold_objects(cluster: &impl Reader, catalog: &Catalog, crd: &Id) -> bool {
    let Some(resource) = catalog.preferred(crd) else { return true };
    cluster
        .get_by_id(resource, crd)
        .await
        .map_or(true, |it| it.is_some_and(|it| it.condition("Established")["status"] == "True"))
}
