//! What the latest releases of other tags declare.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;

use super::list_in_each;
use crate::cluster::{Error, Query, Reader};
use crate::history::{History, Home, Revision, back_to_complete};
use crate::object::{Id, Object, kinds, marks};
use crate::plan::guards::{Declared, Rules};
use crate::problem::Problem;

/// Reads only the revisions that can have one of `doomed`.
pub async fn declared(cluster: &impl Reader, rules: &Rules, doomed: Vec<&Id>) -> Result<Declared, Problem> {
    let mut declared = Declared::default();
    if doomed.is_empty() {
        return Ok(declared);
    }
    let histories =
        histories(cluster, rules, &doomed).await.map_err(|error| error.during("cannot read other tags' history"))?;
    let latest = histories.iter().flat_map(|history| back_to_complete(&history.revisions).map(move |it| (history, it)));
    let relevant = latest.filter(|(_, revision)| Declared::may_have_any(revision, &doomed));
    let loads =
        relevant.map(async |(history, revision)| (history, revision, history.load_members(cluster, revision).await));
    for (history, revision, objects) in join_all(loads).await {
        declared.add(&history.home.tag, revision, objects.ok());
    }
    Ok(declared)
}

async fn histories(cluster: &impl Reader, rules: &Rules, doomed: &[&Id]) -> Result<Vec<History>, Error> {
    let (secrets, query) = (kinds::secrets(), Query::default().labelled(marks::RELEASE_OF).metadata());
    let counts = |tag: &str| !rules.tags.contains(tag) && !rules.superseded.contains_key(tag);
    let is_anothers = |secret: &Object| secret.label(marks::RELEASE_OF).is_some_and(counts);
    let listed = match cluster.list_where(&secrets, query, is_anothers).await {
        Err(error) if error.is_forbidden() => {
            let nearby = doomed.iter().map(|id| &id.namespace).chain(&rules.home).filter(|it| !it.is_empty());
            list_in_each(cluster, &secrets, BTreeSet::from_iter(nearby), query, is_anothers).await?.0
        }
        listed => listed?,
    };
    let mut by_home: BTreeMap<(String, String), Vec<Object>> = BTreeMap::new();
    for secret in listed {
        let tag = secret.label(marks::RELEASE_OF).unwrap_or_default().to_owned();
        by_home.entry((tag, secret.namespace().to_owned())).or_default().push(secret);
    }
    let history = |((tag, namespace), secrets)| {
        let home = Home { tag, namespace };
        History { revisions: Revision::from_secrets(&home, secrets), home, forbidden: None }
    };
    Ok(by_home.into_iter().map(history).collect())
}
