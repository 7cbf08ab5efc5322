//! Connects to each cluster once, and loads every release.

use std::collections::{BTreeSet, HashMap};

use futures::future::{join_all, try_join_all};
use futures::{StreamExt, stream};

use super::group::{Group, Grouping};
use super::{Environment, Member, Prune, Target, all};
use crate::cluster::{Cluster, Reader, Stop};
use crate::event::Event;
use crate::history::Membership;
use crate::object::kinds;
use crate::problem::{Failure, Problem, Result, suggestion};
use crate::run::loading::{self, Loaded};
use crate::run::{Intent, Process, Session};
use crate::state::{Directory, State};

/// A cluster that has answered.
pub(super) struct Connected {
    pub session: Session,
    /// In the order of the target's members.
    pub states: Vec<State>,
    pub directory: Directory,
}

pub(super) async fn open(environment: &mut Environment, process: &Process) -> Result<Vec<Group>> {
    let (rollout, directory) = (environment.rollout.clone(), environment.directory.clone());
    for member in environment.targets.iter_mut().flat_map(|target| &mut target.members) {
        let (project, name) = (environment.project.clone(), environment.name.clone());
        let membership =
            Membership { project, environment: name, release: member.name.clone(), rollout: rollout.clone() };
        member.release.policy.membership = Some(membership);
    }
    let targets = &environment.targets;
    let commit =
        process.spawn(move || Ok((crate::fetch::git_head(&directory), crate::fetch::git_is_dirty(&directory))));
    let connecting = join_all(targets.iter().map(|target| Box::pin(connect(target, process))));
    let (loads, connections) = futures::join!(join_all(targets.iter().map(|it| load(it, process))), connecting);
    let faults = targets.iter().zip(&loads).flat_map(|(target, loads)| load_faults(target, loads));
    let mut problems: Vec<Problem> = faults.collect();
    let connections = all(connections).map_err(|failure| problems.extend(failure.0)).unwrap_or_default();
    if process.cancellation.is_cancelled() {
        return Err(Problem::new(Stop::Interrupted).into());
    }
    Failure::check(problems)?;
    check_distinct(targets, &connections).await?;

    for (target, connected) in environment.targets.iter_mut().zip(&connections) {
        let planned =
            target.members.iter_mut().zip(&connected.states).filter(|(it, _)| matches!(it.intent, Intent::RunPlan(_)));
        for (member, _) in planned.filter(|(_, state)| state.history.is_made_by(&rollout)) {
            member.is_selected = false;
            process
                .events
                .send(Event::Note(format!("[{}{}] the plan has been carried out already", target.label, member.name)));
        }
    }
    let (environment, targets, (commit, is_dirty)) = (&*environment, &environment.targets, commit.await?);
    let is_dirty = is_dirty && commit.is_some();
    let group = |((target, connected), loads)| {
        Box::pin(Grouping { environment, target, process, commit: &commit, is_dirty }.group(connected, loads))
    };
    let groups = targets.iter().zip(connections).zip(loads).map(group);
    let groups = all(join_all(groups).await)?;
    if let Prune::Named(names) = &environment.prune {
        let is_found = |name: &&String| groups.iter().flat_map(|it| &it.runs).any(|it| it.subject.release == **name);
        if let Some(name) = names.iter().find(|name| !is_found(name)) {
            let known = targets.iter().flat_map(|target| &target.members).map(|member| member.name.as_str());
            let known = known.chain(groups.iter().flat_map(|group| &group.left).map(|left| left.release.as_str()));
            let problem = Problem::new(format!("environment {} has no release {name:?}", environment.name));
            return Err(problem.hint(suggestion(name, &Vec::from_iter(BTreeSet::from_iter(known)))).into());
        }
    }
    Ok(groups)
}

/// `None` for a release with a chart, which is rendered once the cluster has answered.
pub(super) type Preloaded = Option<Result<Loaded>>;

async fn load(target: &Target, process: &Process) -> Vec<Preloaded> {
    let load = async |Member { release, intent, .. }: &Member| match &release.input {
        Some(source) if source.chart.is_some() => None,
        source => Some(Box::pin(loading::load_source(source.clone(), release, intent, process)).await),
    };
    stream::iter(&target.members).map(load).buffered(Target::loads_at_once()).collect().await
}

/// A release that does not run need not load, though without it nothing can be deleted.
fn load_faults<'a>(target: &'a Target, loads: &'a [Preloaded]) -> impl Iterator<Item = Problem> + 'a {
    let failures = target.members.iter().zip(loads).filter(|(member, _)| member.is_selected);
    let failures = failures.filter_map(|(member, loaded)| Some((member, loaded.as_ref()?.as_ref().err()?.clone())));
    failures.flat_map(|(member, failure)| target.subject(&member.name, member.tag()).own(failure).0)
}

async fn connect(target: &Target, process: &Process) -> Result<Connected> {
    let connect = async {
        let resolved = target.settings.resolve().await?;
        let context = resolved.context.as_ref().map_or("no context".to_owned(), |name| format!("context {name}"));
        process.events.send(Event::Note(format!("cluster {}: {context}, server {}", target.name, resolved.server)));
        let cluster = Cluster::connect_to(resolved, &target.settings, process.cancellation.clone())?;
        let homes: Vec<String> =
            target.members.iter().map(|it| cluster.for_release(&it.release.target).state_namespace).collect();
        let namespaces = Vec::from_iter(homes.iter().map(String::as_str).collect::<BTreeSet<_>>());
        let read = async {
            let (catalog, directory) = futures::try_join!(cluster.discover(), Directory::read(&cluster, &namespaces))?;
            let state = async |(member, home): (&Member, &String)| match directory.is_complete {
                true => Ok(directory.state(member.tag(), home)),
                false => State::read(&cluster, member.tag(), home).await,
            };
            let states = try_join_all(target.members.iter().zip(&homes).map(state)).await?;
            Ok::<_, Problem>((catalog, directory, states))
        };
        let (catalog, directory, states) = cluster.unless_stopped(read).await.map_err(Problem::new)??;
        Ok::<_, Failure>(Connected {
            session: Session::new(cluster, catalog, process.events.clone()),
            states,
            directory,
        })
    };
    let about_cluster = |problem: Problem| {
        let way_out = "check the kubeconfig and the network. --only-cluster runs on the other clusters alone";
        let way_out = match () {
            () if target.settings.in_cluster => "inCluster works only in a pod, with its service account mounted",
            () if target.label.is_empty() => "check the kubeconfig and the network",
            () => way_out,
        };
        Problem {
            what: format!("cluster {}: {}", target.name, problem.what),
            place: problem.place.or_else(|| Some(target.place.clone())),
            hint: problem.hint.or_else(|| Some(way_out.to_owned())),
            ..problem
        }
    };
    connect.await.map_err(|failure| Failure(failure.0.into_iter().map(about_cluster).collect()))
}

/// One cluster under two addresses would hold each tag twice over, and each copy would delete the other's objects.
async fn check_distinct(targets: &[Target], connections: &[Connected]) -> Result<()> {
    let identify = async |it: &Connected| {
        let namespace = it.session.cluster.get(&kinds::namespaces(), "", "kube-system").await;
        namespace.ok().flatten().map(|namespace| namespace.uid().to_owned())
    };
    let mut seen = HashMap::new();
    for (target, uid) in
        targets.iter().zip(join_all(connections.iter().filter(|_| targets.len() > 1).map(identify)).await)
    {
        if let Some(other) = uid.and_then(|uid| seen.insert(uid, &target.name)) {
            let problem = Problem::new(format!("the clusters {other} and {} are one and the same", target.name));
            return Err(problem.at(&target.place).hint("remove one, or correct its context or server").into());
        }
    }
    Ok(())
}
