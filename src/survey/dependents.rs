//! What Kubernetes would delete along with the candidates.

use std::collections::BTreeSet;

use futures::future::{join_all, try_join_all};

use super::list_in_each;
use crate::cluster::{Patience, Query, Reader};
use crate::object::{Catalog, Id, Object, Resource, kinds};
use crate::plan::guards::{Contents, Dependents, Surroundings};
use crate::plan::{Basis, Candidate};
use crate::problem::Problem;

/// Where to look. A dependent is in its owner's namespace, or anywhere if that is empty.
#[derive(Default)]
struct Scopes {
    /// An operator can make objects of any kind, so finding them takes a list of each.
    every_kind: BTreeSet<String>,
    claims: BTreeSet<String>,
    containers: BTreeSet<Id>,
}

impl Scopes {
    fn cover(&mut self, owner: Id, is_replaced: bool) {
        let is_custom = !kinds::is_built_in(&owner.group);
        if is_custom || (is_replaced && !owner.namespace.is_empty()) {
            self.every_kind.insert(owner.namespace.clone());
        }
        if is_custom || is_replaced || owner.is("apps", "StatefulSet") {
            self.claims.insert(owner.namespace.clone());
        }
        self.containers.extend((owner.is_namespace() || owner.is_crd()).then_some(owner));
    }

    /// Leaves what `done` does not cover, and adds that to it.
    fn beyond(mut self, done: &mut Self) -> Self {
        for (new, done) in [(&mut self.every_kind, &mut done.every_kind), (&mut self.claims, &mut done.claims)] {
            new.retain(|namespace| !done.contains("") && done.insert(namespace.clone()));
        }
        self.containers.retain(|id| done.containers.insert(id.clone()));
        self
    }
}

/// Fills in `dependents` and `contents`. A dependent can be a Namespace or CRD in turn, so this goes on in rounds.
pub async fn dependents(
    cluster: &impl Reader,
    catalog: &Catalog,
    candidates: Vec<&Candidate>,
) -> Result<Surroundings, Problem> {
    let (mut around, mut done) = (Surroundings::default(), Scopes::default());
    loop {
        let (index, mut scopes) = (Dependents::new(&around, []), Scopes::default());
        candidates.iter().for_each(|it| scopes.cover(it.id.clone(), it.basis == Basis::Replacement));
        let taken = candidates.iter().flat_map(|candidate| index.all(&candidate.object));
        // The contents of a Namespace include all the dependents of what is in it.
        let is_covered = |it: &&Object| around.contents.contains_key(&Id::of_namespace(it.namespace()));
        taken.filter(|it| !is_covered(it)).for_each(|dependent| scopes.cover(dependent.id(), false));
        let Scopes { every_kind, claims, containers } = scopes.beyond(&mut done);
        if every_kind.is_empty() && claims.is_empty() && containers.is_empty() {
            return Ok(around);
        }
        let lists = listed_kinds(catalog).map(|kind| {
            let is_claims = kind.full_name() == kinds::claims().full_name();
            list(cluster, kind, if is_claims { &claims } else { &every_kind }, is_claims)
        });
        let contents = containers.iter().map(async |id| (id.clone(), contents(cluster, catalog, id).await));
        let (listed, contents) = futures::join!(try_join_all(lists), join_all(contents));
        around.dependents.extend(listed?.into_iter().flatten());
        around.contents.extend(contents);
        let mut seen = BTreeSet::new();
        around.dependents.retain(|object| seen.insert(object.id()));
    }
}

/// Events never hold a deletion back, and can be many.
fn listed_kinds(catalog: &Catalog) -> impl Iterator<Item = &Resource> {
    catalog.collectable().map(|kind| &**kind).filter(|kind| kind.full_name() != "events")
}

/// A kind that fails is passed over unless it `is_needed`, so that one broken API does not stop every deletion.
async fn list(
    cluster: &impl Reader,
    kind: &Resource,
    namespaces: &BTreeSet<String>,
    is_needed: bool,
) -> Result<Vec<Object>, Problem> {
    let query =
        Query { patience: if is_needed { Patience::Full } else { Patience::Brief }, ..Query::default().metadata() };
    let namespaces = namespaces.iter().filter(|namespace| kind.namespaced || namespace.is_empty());
    match list_in_each(cluster, kind, namespaces, query, Dependents::can_include).await {
        Err(error) if is_needed => Err(error.during(format!("cannot list {}", kind.full_name()))),
        listed => Ok(listed.unwrap_or_default().0),
    }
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
async fn may_hold_objects(cluster: &impl Reader, catalog: &Catalog, crd: &Id) -> bool {
    let Some(resource) = catalog.preferred(crd) else { return true };
    cluster
        .get_by_id(resource, crd)
        .await
        .map_or(true, |it| it.is_some_and(|it| it.condition("Established")["status"] == "True"))
}
