//! Reads every object that can name an image, in every cluster. A gap in that knowledge fails the run.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use futures::{StreamExt, stream};

use super::usage::{Usage, User};
use super::{Rules, unless_interrupted};
use crate::cluster::{Cluster, Error, Query, Reader};
use crate::event::Events;
use crate::history::{History, Home, Revision};
use crate::object::{Catalog, Object, Resource, group_of, kinds, marks};
use crate::problem::{Failure, Problem, Result};

pub(super) const IMAGE_GROUP: &str = "image.openshift.io";
const OPENSHIFT_USERS: [(&str, &str); 3] =
    [("apps.openshift.io", "DeploymentConfig"), ("build.openshift.io", "BuildConfig"), ("build.openshift.io", "Build")];
/// Few, since each revision is unpacked in memory.
const REVISIONS_AT_ONCE: usize = 4;

/// The clusters whose objects keep images.
pub struct UsageScan<'a> {
    /// The one that the connection flags name.
    pub(super) main: Member,
    others: Vec<Member>,
    ignores_invalid: bool,
    events: &'a Events,
}

pub(super) struct Member {
    pub cluster: Cluster,
    catalog: Catalog,
    /// Like `context staging`. The main cluster has none.
    place: Option<String>,
}

impl<'a> UsageScan<'a> {
    /// `others` come with what messages call them.
    pub async fn open(
        main: Cluster,
        others: Vec<(String, Cluster)>,
        ignores_invalid: bool,
        events: &'a Events,
    ) -> Result<Self> {
        let others = others.into_iter().map(|(place, cluster)| Member::discover(cluster, Some(place)));
        let (main, others) = futures::try_join!(Member::discover(main, None), try_join_all(others))?;
        Ok(Self { main, others, ignores_invalid, events })
    }

    pub fn cluster(&self) -> &Cluster {
        &self.main.cluster
    }

    pub fn is_openshift(&self) -> bool {
        self.main.is_openshift()
    }

    /// What is in use of these repositories right now.
    pub(super) async fn take(&self, repositories: impl IntoIterator<Item = String>, rules: &Rules) -> Result<Usage> {
        let usage = RefCell::new(Usage::of(repositories));
        let reads = [&self.main].into_iter().chain(&self.others).map(|member| member.read(&usage, rules));
        let gaps = unless_interrupted(self.cluster(), async { Ok(join_all(reads).await.concat()) }).await?;
        Failure::check(gaps)?;
        let usage = usage.into_inner();
        for (reference, user) in &usage.invalid {
            let problem = Problem::new(format!("{user}: {reference:?} is not a valid image reference"))
                .code("invalid-image-reference");
            if self.ignores_invalid {
                self.events.warn(problem);
            } else {
                let more =
                    usage.invalid.iter().skip(1).map(|(reference, user)| format!("nor is {reference:?}, of {user}"));
                let problem = more.fold(problem, Problem::detail);
                return Err(problem.hint("mend it, or pass --ignore-invalid-refs").into());
            }
        }
        Ok(usage)
    }
}

impl Member {
    async fn discover(cluster: Cluster, place: Option<String>) -> Result<Self> {
        let mut member = Self { cluster, catalog: Catalog::default(), place };
        let discovery = async { Ok(member.cluster.discover().await.map_err(|problem| member.locate(problem))?) };
        member.catalog = unless_interrupted(&member.cluster, discovery).await?;
        Ok(member)
    }

    fn is_down(&self, group: &str) -> bool {
        self.catalog.dead.iter().any(|version| group_of(version) == group)
    }

    fn is_openshift(&self) -> bool {
        !matches!(self.served(IMAGE_GROUP, "ImageStream"), Ok(None))
    }

    /// A kind whose API server is down may well have objects, so it is not taken to be absent.
    pub fn served(&self, group: &str, kind: &str) -> Result<Option<&Resource>, Problem> {
        match self.catalog.versions(group, kind).first() {
            None if self.is_down(group) => Err(Problem::new(format!("cannot list {kind}s: {group} does not answer"))
                .hint("try again when its APIService is available")),
            found => Ok(found.map(Arc::as_ref)),
        }
    }

    fn locate(&self, problem: Problem) -> Problem {
        Problem { place: self.place.clone(), ..problem }.code("usage-unknown")
    }

    /// Returns what could not be read.
    async fn read(&self, usage: &RefCell<Usage>, rules: &Rules) -> Vec<Problem> {
        let note = |object: &Object, mut title: String, is_stored: bool| {
            title.extend(self.place.as_ref().map(|place| format!(" in {place}")));
            usage.borrow_mut().add(&User { object, title: &title, is_stored }, rules);
        };
        let (mut resources, mut gaps): (Vec<Resource>, _) = (kinds::workloads().collect(), Vec::new());
        for (group, kind) in OPENSHIFT_USERS {
            match self.served(group, kind) {
                Ok(found) => resources.extend(found.cloned()),
                Err(gap) => gaps.push(gap),
            }
        }
        let list = async |resource: &Resource| {
            // No object is kept, so a large cluster costs one page of memory for each kind.
            let visit = |object: &Object| {
                note(object, object.id().to_string(), false);
                false
            };
            let listed = self.cluster.list_where(resource, Query::default(), visit).await;
            listed.err().map(|error| unlisted(&error, resource))
        };
        gaps.extend(join_all(resources.iter().map(list)).await.into_iter().flatten());
        gaps.extend(self.read_revisions(&note).await);
        gaps.dedup();
        gaps.into_iter().map(|gap| self.locate(gap)).collect()
    }

    async fn read_revisions(&self, note: &impl Fn(&Object, String, bool)) -> Vec<Problem> {
        let (cluster, resource) = (&self.cluster, kinds::secrets());
        let secrets = match cluster.list(&resource, Query::default().labelled(marks::RELEASE_OF).metadata()).await {
            Ok(secrets) => secrets,
            Err(error) => return vec![unlisted(&error, &resource)],
        };
        let (histories, mut gaps) = histories(secrets);
        let read = async |(history, revision): (&History, &Revision)| {
            let problem = match history.load(cluster, revision).await {
                Ok(objects) => {
                    let title = format!("revision {} of tag {:?}", revision.number, history.home.tag);
                    objects.iter().for_each(|object| note(object, title.clone(), true));
                    return None;
                }
                Err(problem) => problem,
            };
            // Retention may have removed it since it was listed.
            let head = revision.secrets.first()?;
            let is_gone = matches!(cluster.get(&resource, head.namespace(), head.name()).await, Ok(None));
            (!is_gone).then(|| unknown_needs(problem, head))
        };
        let revisions = histories.iter().flat_map(|history| history.revisions.iter().map(move |it| (history, it)));
        let results: Vec<_> = stream::iter(revisions).map(read).buffered(REVISIONS_AT_ONCE).collect().await;
        gaps.extend(results.into_iter().flatten());
        gaps
    }
}

/// Sorts the Secrets of every tag into histories, with a problem for each that fits in none.
fn histories(secrets: Vec<Object>) -> (Vec<History>, Vec<Problem>) {
    let mut homes: BTreeMap<(String, String), Vec<Object>> = BTreeMap::new();
    for secret in secrets.into_iter().filter(|secret| secret.label(marks::VALUES_OF).is_none()) {
        let tag = secret.label(marks::RELEASE_OF).unwrap_or_default().to_owned();
        homes.entry((tag, secret.namespace().to_owned())).or_default().push(secret);
    }
    let (mut histories, mut strays) = (Vec::new(), Vec::new());
    for ((tag, namespace), secrets) in homes {
        let home = Home { tag, namespace };
        let revisions = Revision::from_secrets(&home, secrets.clone());
        let is_placed = |name: &str| revisions.iter().flat_map(|it| &it.secrets).any(|part| part.name() == name);
        for stray in secrets.iter().filter(|secret| !is_placed(secret.name())) {
            let what = format!("a revision of tag {:?} has a name that this version does not know", home.tag);
            strays.push(unknown_needs(Problem::new(what), stray));
        }
        histories.push(History { home, revisions, forbidden: None });
    }
    (histories, strays)
}

fn unknown_needs(problem: Problem, head: &Object) -> Problem {
    problem.detail("So it is not known which images a rollback to it needs.").hint(format!(
        "try again if a deployment is under way; if nobody will roll back to it, delete {} and any further parts",
        head.id()
    ))
}

pub(super) fn unlisted(error: &Error, resource: &Resource) -> Problem {
    let problem = error.during(format!("cannot list {}", resource.full_name()));
    if error.is_forbidden() {
        problem.hint("the account must be able to list them in every namespace")
    } else {
        problem
    }
}
