//! The Leases and revisions of every tag on a cluster, in two requests.

use std::collections::BTreeMap;

use super::{Reach, State, leases, oldest_first};
use crate::cluster::{Cluster, Error, Query, Reader};
use crate::history::oversight::Oversight;
use crate::history::{History, Home, Revision, selector_of_all};
use crate::object::{Object, Resource, kinds, marks};
use crate::problem::Problem;

type ByTag = BTreeMap<String, Vec<Object>>;

pub struct Directory {
    leases: ByTag,
    ledgers: ByTag,
    secrets: ByTag,
    /// False if the account may list them only in some namespaces.
    pub is_complete: bool,
}

impl Directory {
    /// `namespaces` are where to look if the whole cluster may not be listed.
    pub async fn read(cluster: &Cluster, namespaces: &[&str]) -> Result<Self, Problem> {
        let selector = selector_of_all();
        let query = Query::default().labelled(&selector);
        // The Leases come first, so a run that slips in between is noticed.
        let leases = list(cluster, &leases(), query, namespaces).await;
        let (leases, all_leases) = leases.map_err(|error| error.during("cannot read the tags' locks"))?;
        let secrets = list(cluster, &kinds::secrets(), query.metadata(), namespaces).await;
        let (secrets, all_secrets) = secrets.map_err(|error| error.during("cannot read the tags' history"))?;
        Ok(Self::of(leases, secrets, all_leases && all_secrets))
    }

    /// From Leases and the metadata of revisions, each by their tag.
    pub fn of(mut leases: ByTag, secrets: ByTag, is_complete: bool) -> Self {
        let ledgers_of = |(tag, leases): (&String, &mut Vec<Object>)| {
            let name = Home { tag: tag.clone(), namespace: String::new() }.ledger_name();
            (tag.clone(), leases.extract_if(.., |lease| lease.name() == name).collect())
        };
        let ledgers = leases.iter_mut().map(ledgers_of).collect();
        Self { leases, ledgers, secrets, is_complete }
    }

    /// Every tag that has a revision or a Lease.
    pub fn states(&self) -> impl Iterator<Item = State> {
        let all: BTreeMap<&String, &Vec<Object>> = self.leases.iter().chain(&self.secrets).collect();
        all.into_iter().filter_map(|(tag, objects)| Some(self.state(tag, objects.first()?.namespace())))
    }

    /// Whether [`Self::state`] is all that there is to know of the tag.
    pub fn settles(&self, tag: &str) -> bool {
        self.is_complete && self.leases.get(tag).is_none_or(|leases| leases.len() < 2)
    }

    /// `fallback` is the namespace to use if the tag has no Lease yet.
    pub fn state(&self, tag: &str, fallback: &str) -> State {
        let mut home = Home { tag: tag.to_owned(), namespace: fallback.to_owned() };
        let leases = self.leases.get(tag).into_iter().flatten().filter(|lease| lease.name() == home.name());
        let lease = oldest_first(leases.cloned().collect()).into_iter().next();
        if let Some(lease) = &lease {
            home.namespace = lease.namespace().to_owned();
        }
        let secrets = self.secrets.get(tag).into_iter().flatten().filter(|it| it.namespace() == home.namespace);
        let revisions = Revision::from_secrets(&home, secrets.cloned().collect());
        let ledgers = self.ledgers.get(tag).into_iter().flatten();
        State {
            history: History { home: home.clone(), revisions, forbidden: None },
            oversight: Oversight::of(&home, lease.as_ref().map(Object::created), ledgers),
            home,
            lease,
            reach: Reach::Cluster,
        }
    }
}

async fn list(
    cluster: &Cluster,
    resource: &Resource,
    query: Query<'_>,
    namespaces: &[&str],
) -> Result<(ByTag, bool), Error> {
    let (objects, is_complete) = match cluster.list(resource, query).await {
        Err(error) if error.is_forbidden() => {
            let lists = namespaces.iter().map(|namespace| cluster.list(resource, Query { namespace, ..query }));
            let lists = futures::future::join_all(lists).await.into_iter();
            let allowed = lists.filter(|list| !list.as_ref().is_err_and(Error::is_forbidden));
            (allowed.collect::<Result<Vec<_>, _>>()?.concat(), false)
        }
        listed => (listed?, true),
    };
    let mut by_tag = ByTag::new();
    for object in objects {
        by_tag.entry(object.label(marks::RELEASE_OF).unwrap_or_default().to_owned()).or_default().push(object);
    }
    Ok((by_tag, is_complete))
}
