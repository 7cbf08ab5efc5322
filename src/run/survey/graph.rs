//! Reads what the laws of deleting ask for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::join_all;
use futures::lock::Mutex;

use super::other_tags::OtherTags;
use crate::cluster::{Error, Patience, Query, Reader};
use crate::object::{Id, Object, Resource, is_user_kind, kinds, secret};
use crate::plan::delete::{Answer, Case, Fates, Node, Read, Sight};
use crate::plan::{Candidate, Reading};
use crate::problem::Problem;

/// Past this many namespaces, one list of the whole cluster is cheaper than a list in each.
const MANY_NAMESPACES: usize = 20;

/// What has been read so far. The releases of an environment share one while they plan.
#[derive(Default)]
pub struct Memory(Mutex<(HashMap<Read, Answer>, OtherTags)>);

/// Reads until `sight` has all that the verdict on `candidates` depends on. Each answer can raise further questions.
pub async fn look(
    cluster: &impl Reader,
    memory: &Memory,
    case: &Case<'_>,
    (candidates, fates): (&[Candidate], &Fates),
    sight: &mut Sight,
) -> Result<(), Problem> {
    while !candidates.is_empty()
        && let reads = case.reads(candidates, fates, sight)
        && !reads.is_empty()
    {
        answer(cluster, memory, case, reads, sight).await?;
    }
    Ok(())
}

pub async fn answer(
    cluster: &impl Reader,
    memory: &Memory,
    case: &Case<'_>,
    reads: BTreeSet<Read>,
    sight: &mut Sight,
) -> Result<(), Problem> {
    let (known, other_tags) = &mut *memory.0.lock().await;
    let (mut lists, mut tokens, mut ids, mut shared_in) = (BTreeMap::<_, Vec<_>>::new(), vec![], vec![], vec![]);
    for read in reads.iter().filter(|read| !known.contains_key(read)) {
        match read {
            Read::List { namespace, kind } => lists.entry(kind).or_default().push(namespace),
            Read::Tokens(namespace) => tokens.push(namespace),
            Read::Get(id) => ids.push(id),
            Read::OtherTags(namespace) => shared_in.push(namespace),
        }
    }
    let (lists, tokens, reading, releases) = futures::join!(
        join_all(lists.into_iter().map(|(kind, namespaces)| list_in(cluster, kind, namespaces))),
        join_all(tokens.into_iter().map(async |it| (Read::Tokens(it.clone()), list_tokens(cluster, it).await))),
        super::try_read_served(cluster, case.catalog, ids.iter().copied()),
        other_tags.releases_in(cluster, case.rules, &shared_in),
    );
    let reading = reading?;
    let objects = ids.into_iter().map(|id| (Read::Get(id.clone()), object_in(&reading, id)));
    known.extend(lists.into_iter().flatten().chain(tokens).chain(objects));
    // Which tags count differs from release to release, so this answer is not remembered as a whole.
    let of_other_tags = releases.map(|releases| sight.other_releases.extend(releases)).map(|()| Arc::default());
    sight.answers.extend(reads.into_iter().map(|it| (it.clone(), known.get(&it).unwrap_or(&of_other_tags).clone())));
    Ok(())
}

fn object_in(reading: &Reading, id: &Id) -> Answer {
    match reading.failed.get(id) {
        Some(error) => Err(error.clone()),
        None if reading.forbidden.contains(id) => {
            Err(Error::Api { code: 403, reason: "Forbidden".to_owned(), message: "forbidden".to_owned() })
        }
        None => Ok(reading.live.get(id).map(Node::new).into_iter().collect()),
    }
}

async fn list_in(cluster: &impl Reader, kind: &Arc<Resource>, namespaces: Vec<&String>) -> Vec<(Read, Answer)> {
    let read = |namespace: &String| Read::List { namespace: namespace.clone(), kind: kind.clone() };
    // What backs a custom kind may be down for good.
    let patience = if kinds::is_built_in(kind.group()) { Patience::Full } else { Patience::Brief };
    let query = |namespace: &str| {
        // A user is in the namespace of what it uses, so a list of the whole cluster needs no specs.
        let is_user = !namespace.is_empty() && is_user_kind(&Id::new(kind.group(), &kind.kind, "", ""));
        if is_user {
            Query { patience, ..Query::default() }
        } else {
            Query { patience, ..Query::default().for_deleting(kind) }
        }
    };
    if namespaces.len() > MANY_NAMESPACES && namespaces.iter().all(|it| !it.is_empty()) {
        let mut found: HashMap<&str, Vec<Node>> = namespaces.iter().map(|it| (it.as_str(), Vec::new())).collect();
        let keep = |it: Object| found.contains_key(it.namespace()).then(|| Node::new(&it));
        if let Ok(nodes) = cluster.list_as(kind, query(namespaces[0]), keep).await {
            nodes.into_iter().for_each(|it| {
                found.get_mut(it.id.namespace.as_str()).into_iter().for_each(|all| all.push(it.clone()))
            });
            return namespaces
                .iter()
                .map(|it| (read(it), Ok(found.remove(it.as_str()).unwrap_or_default().into())))
                .collect();
        }
    }
    let list = async |namespace: &String| {
        let listed = cluster.list_as(kind, Query { namespace, ..query(namespace) }, |it| Some(Node::new(&it))).await;
        (read(namespace), listed.map(Arc::from))
    };
    join_all(namespaces.into_iter().map(list)).await
}

/// Only their metadata is read, and the selector tells their type.
async fn list_tokens(cluster: &impl Reader, namespace: &str) -> Answer {
    let fields = format!("type={}", secret::TOKEN_TYPE);
    let node = |mut token: Object| {
        token.set(&["type"], secret::TOKEN_TYPE);
        Some(Node::new(&token))
    };
    let query = Query { fields: &fields, ..Query::within(namespace).metadata() };
    cluster.list_as(&kinds::secrets(), query, node).await.map(Arc::from)
}
