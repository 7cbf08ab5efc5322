//! The pods and workloads that use an object, each with its chain of controllers.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::future::try_join_all;
use serde_json::Value;

use super::list_in_each;
use crate::cluster::{Error, Query, Reader};
use crate::object::{Catalog, Id, Object, Resource, group_of, kinds, pod, text};
use crate::plan::guards::User;
use crate::plan::removals::ClaimsInUse;
use crate::problem::Problem;

/// Deeper than any real chain of controllers, and a bound on one that loops.
const MAX_ANCESTORS: usize = 6;

/// The claims of `namespaces`, and the pods and workloads there that use any.
pub async fn claims_in_use(
    cluster: &impl Reader,
    catalog: &Catalog,
    namespaces: &BTreeSet<String>,
) -> Result<ClaimsInUse, Problem> {
    let listed = list_in_each(cluster, &kinds::claims(), namespaces, Query::default(), |_| true).await;
    let (claims, forbidden) = listed.map_err(|error| error.during("cannot list claims"))?;
    let with_claims: BTreeSet<String> = claims.iter().map(|claim| claim.namespace().to_owned()).collect();
    let uses_claims =
        |it: &Object| it.is("apps", "StatefulSet") || pod::references(it).iter().any(|it| it.id.is_claim());
    let (users, _) = users(cluster, catalog, &with_claims, &with_claims, uses_claims).await?;
    Ok(ClaimsInUse { claims, users, forbidden: forbidden.into_iter().cloned().collect() })
}

/// Also returns the kinds that may not be listed, by namespace.
pub async fn users(
    cluster: &impl Reader,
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
    Ok((objects.into_iter().map(|object| ancestry.user(object)).collect(), unlisted))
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
    async fn trace(cluster: &impl Reader, catalog: &Catalog, objects: &[Object]) -> Result<Self, Problem> {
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

    fn user(&self, object: Object) -> User {
        let mut ancestors = Vec::new();
        let mut next = object.controller();
        while let Some(uid) = next.map(|owner| text(&owner["uid"])).filter(|_| ancestors.len() < MAX_ANCESTORS) {
            match self.0.get(uid) {
                Some(Ancestor::Alive(id, owner)) => {
                    ancestors.push((id.clone(), uid.to_owned()));
                    next = owner.as_ref();
                }
                Some(Ancestor::Gone) => return User { object, ancestors, is_orphan: true },
                None => break,
            }
        }
        User { object, ancestors, is_orphan: false }
    }
}

impl Ancestor {
    async fn read(cluster: &impl Reader, catalog: &Catalog, namespace: &str, owner: &Value) -> Result<Self, Problem> {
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
