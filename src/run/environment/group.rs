//! The releases that run on one cluster: what each is asked for, their order, and those that have left the file.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, stream};

use super::opening::{Connected, Preloaded};
use super::saved::Removal;
use super::{Environment, Member, Prune, Target};
use crate::history::Status;
use crate::object::Object;
use crate::plan::siblings::{self, FormerTags, Roster, Sibling};
use crate::plan::{Desired, Input, Plan, Policy, TakeOver};
use crate::problem::{Failure, Problem, Result};
use crate::report::environment::Subject;
use crate::run::loading::{self, Loaded};
use crate::run::requests::{Lookup, Work};
use crate::run::{Intent, Options, Process, Session};
use crate::state::{Directory, State};
use crate::survey::Shared;

pub(super) struct Group {
    pub stage: u64,
    /// It has no tag.
    pub session: Session,
    pub runs: Vec<Run>,
    pub roster: Arc<Roster>,
    /// The releases that have left the file, and stay.
    pub left: Vec<Subject>,
}

pub(super) struct Run {
    pub subject: Subject,
    pub session: Session,
    pub work: Work,
    pub options: Options,
    /// The positions of the runs that must succeed first.
    pub after: Vec<usize>,
    /// For a release that has left the file, what a saved plan allows.
    pub saved: Option<Arc<Removal>>,
    pub has_left: bool,
    /// The Namespaces to create before the lock is taken.
    pub namespaces: Vec<Object>,
    pub plan: Result<Plan>,
}

pub(super) struct Grouping<'a> {
    pub environment: &'a Environment,
    pub target: &'a Target,
    pub process: &'a Process,
    pub commit: &'a Option<String>,
    pub is_dirty: bool,
}

impl Grouping<'_> {
    pub async fn group(
        self,
        Connected { session, states, directory }: Connected,
        loads: Vec<Preloaded>,
    ) -> Result<Group> {
        let members = &self.target.members;
        let subject = |member: &Member| self.subject(&session, &member.name, member.tag());
        let open =
            |(member, state): (&Member, State)| session.for_release(&member.release, &subject(member).label, state);
        let sessions: Vec<Session> = members.iter().zip(states).map(open).collect();
        let needs = transitive_needs(members);
        let works = self.works(&session, &sessions, loads, &needs).await?;
        let (mut siblings, mut runs, mut problems) = (Vec::new(), Vec::new(), Vec::new());
        for ((member, own), work) in members.iter().zip(sessions).zip(works) {
            let (name, tag, is_running) = (member.name.clone(), member.tag().to_owned(), member.is_selected);
            let input = work.as_ref().ok().map(|work| work.wanted().cloned().unwrap_or_default());
            siblings.push(Sibling { name, tag, input, is_running });
            match (work, member.is_selected) {
                (Ok(work), true) if let Some(problem) = other_environment(member, &work, &own) => {
                    problems.extend(subject(member).own(problem.into()).0);
                }
                (Ok(work), true) => runs.push(Run::new(subject(member), own, work, member.release.options)),
                (Ok(_), false) => warn_of_absence(member, self.target, &own),
                (Err(failure), true) => problems.extend(subject(member).own(failure).0),
                (Err(failure), false) => failure.0.into_iter().take(1).for_each(|cause| {
                    let what = format!("it cannot be loaded, so nothing is deleted that it may have: {}", cause.what);
                    own.events.warn(Problem { what, ..cause });
                }),
            }
        }
        Failure::check(problems)?;
        order(&mut runs, members, &needs);
        let (left, former) = self.see_to_former(&session, &directory, &mut runs)?;
        let roster = Arc::new(Roster::new(siblings, former));
        // A saved plan has been through this check, and has since lost the values of Secrets that it does not write.
        if members.iter().any(|it| it.is_selected && matches!(it.intent, Intent::Deploy { .. })) {
            Failure::check(roster.conflicts())?;
        }
        Ok(Group { stage: self.target.stage, session, runs, roster, left })
    }

    fn subject(&self, session: &Session, release: &str, tag: &str) -> Subject {
        Subject { server: Some(session.cluster.server.clone()), ..self.target.subject(release, tag) }
    }

    /// Each member's work. It comes after that of what it needs, whose CRDs tell a chart what the cluster will
    /// serve, and which objects have no namespace.
    async fn works(
        &self,
        session: &Session,
        sessions: &[Session],
        loads: Vec<Preloaded>,
        needs: &[BTreeSet<usize>],
    ) -> Result<Vec<Result<Work>>> {
        let (members, shared) = (&self.target.members, survey_for_charts(session, sessions, &loads).await?);
        let (mut works, mut loads) = (Vec::<Result<Work>>::new(), loads.into_iter());
        while works.len() < members.len() {
            let definitions = |at: usize, only_running: bool| -> Vec<Arc<Desired>> {
                let needed = needs[at].iter().filter(|&&other| members[other].is_selected || !only_running);
                let inputs = needed.filter_map(|&other| works[other].as_ref().ok()?.wanted());
                inputs.flat_map(Input::definitions).cloned().collect()
            };
            let work = async |(at, loaded): (usize, Preloaded)| {
                let (own, brought) =
                    (Session { shared: shared.clone(), ..sessions[at].clone() }, definitions(at, true));
                let Member { release, intent, .. } = &members[at];
                self.check_tanka(&members[at], &session.cluster.server).await?;
                let loaded = match loaded {
                    Some(loaded) => loaded?,
                    None => Box::pin(loading::load(&own, release, intent, &brought, self.process)).await?,
                };
                let own = Session { catalog: siblings::with_kinds(&own.catalog, &definitions(at, false)), ..own };
                let mut work = Box::pin(own.work(
                    release,
                    intent,
                    Loaded { commit: self.commit.clone(), is_dirty: self.is_dirty, ..loaded },
                ))
                .await?;
                if let Work::Fixed(request) = &mut work {
                    Arc::make_mut(request).input.brought = brought;
                }
                Ok(work)
            };
            let due = (works.len()..members.len()).take_while(|&at| needs[at].iter().all(|&it| it < works.len()));
            let level: Vec<_> =
                stream::iter(due.zip(&mut loads)).map(work).buffered(Target::loads_at_once()).collect().await;
            works.extend(level);
        }
        Ok(works)
    }

    /// A Tanka environment names its own cluster, and the deployfile must not send it to another.
    async fn check_tanka(&self, member: &Member, server: &str) -> Result<()> {
        let Some(source) = member.release.input.clone().filter(|_| member.is_selected) else { return Ok(()) };
        for binding in self.process.spawn(move || source.tanka_bindings()).await? {
            let hint = "correct the Tanka environment's spec, or leave the release out of this environment";
            binding.check(self.target.settings.context.as_deref(), server).map_err(|problem| problem.hint(hint))?;
            // Under plain flags the lock and the history are in the environment's namespace too.
            if let Some(own) = binding.namespace.filter(|own| own != member.release.target.offline_namespace()) {
                let problem = Problem::new(format!("its Tanka environment is for the namespace {own}"));
                return Err(problem.hint(format!("give the release `namespace: {own}`")).into());
            }
        }
        Ok(())
    }

    /// Adds a run for each release that has left the file and is to be removed. Returns the others.
    fn see_to_former(
        &self,
        session: &Session,
        directory: &Directory,
        runs: &mut Vec<Run>,
    ) -> Result<(Vec<Subject>, FormerTags)> {
        let (Environment { project, name: environment, tag_prefix, .. }, members) =
            (self.environment, &self.target.members);
        let mut former = FormerTags { prefix: Some(tag_prefix.clone()), ..FormerTags::default() };
        let (mut left, current) = (Vec::new(), Vec::from_iter(0..runs.len()));
        for state in directory.states() {
            let tag = state.home.tag.clone();
            former.with_history.insert(tag.clone());
            let is_taken = self.target.foreign_tags.contains(&tag) || members.iter().any(|member| member.tag() == tag);
            let name = state.history.release_in(project, environment, tag_prefix).filter(|_| !is_taken);
            let Some(mut subject) = name.map(|name| self.subject(session, name, &tag)) else { continue };
            if members.iter().any(|member| member.name == subject.release) {
                subject.label = format!("{} ({tag})", subject.label);
            }
            former.left.insert(tag);
            match self.removal(session, &subject, state)? {
                Some(run) => runs.push(Run { after: current.clone(), ..run }),
                None => left.push(subject),
            }
        }
        for Subject { label, tag, .. } in &left {
            let problem =
                Problem::new(format!("release {label} has left the deployfile, and is still deployed as tag {tag}"));
            session
                .events
                .warn(problem.hint(format!("`deploy update --env {environment} --prune-releases` removes it")));
        }
        Ok((left, former))
    }

    /// The run that removes a release which has left the file, if that is asked for.
    fn removal(&self, session: &Session, subject: &Subject, state: State) -> Result<Option<Run>> {
        let saved = match &self.environment.prune {
            Prune::All => None,
            Prune::Named(names) if names.contains(&subject.release) => None,
            Prune::Approved(all) => match all.iter().find(|it| (&it.0, &it.1) == (&subject.cluster, &subject.tag)) {
                Some((.., saved)) if saved.approval.revision == state.history.newest_number() => Some(saved.clone()),
                Some(_) => {
                    let problem = Problem::new("it has been released since the plan to remove it was made");
                    return Err(subject.own(problem.hint("make a new plan and review it again").into()));
                }
                None => return Ok(None),
            },
            Prune::Nothing | Prune::Named(_) => return Ok(None),
        };
        let (mut release, options) = self.target.removal.clone();
        release.target.namespace = Some(state.home.namespace.clone());
        let policy = Policy { tag: Some(subject.tag.clone()), ..release.policy.clone() };
        let policy = if let Some(saved) = &saved { saved.policy(policy) } else { policy };
        let work = Work::FromHistory(Lookup::Uninstall(options), Box::new(policy));
        let run =
            Run::new(subject.clone(), session.for_release(&release, &subject.label, state), work, release.options);
        Ok(Some(Run { saved, has_left: true, ..run }))
    }
}

/// A chart without a history is an upgrade if its tag owns something. One search answers that for all.
async fn survey_for_charts(
    session: &Session,
    sessions: &[Session],
    loads: &[Preloaded],
) -> Result<Option<Arc<Shared>>> {
    let charts = || sessions.iter().zip(loads).filter(|(_, loaded)| loaded.is_none()).map(|(own, _)| own);
    let in_doubt = charts().flat_map(|own| &own.state).filter(|state| state.history.awaits_install().is_none());
    let tags: BTreeSet<String> = in_doubt.map(|state| state.home.tag.clone()).collect();
    if tags.is_empty() {
        return Ok(None);
    }
    let namespaces = charts().map(|own| own.cluster.namespace.clone()).collect();
    let survey = async { Ok(Shared::take_whole(&session.cluster, &session.catalog, tags, namespaces).await?) };
    Ok(Some(Arc::new(session.reading(survey).await?)))
}

/// For each member, the positions of all that it needs, directly or not.
fn transitive_needs(members: &[Member]) -> Vec<BTreeSet<usize>> {
    let mut all: Vec<BTreeSet<usize>> = Vec::new();
    for member in members {
        let direct = (0..all.len()).filter(|&at| member.needs.contains(&members[at].name));
        all.push(direct.flat_map(|at| all[at].iter().copied().chain([at])).collect());
    }
    all
}

/// An update goes after what it needs, and a rollback or a deletion before. The first of two is waited for.
fn order(runs: &mut [Run], members: &[Member], needs: &[BTreeSet<usize>]) {
    let selected: Vec<usize> = (0..members.len()).filter(|&at| members[at].is_selected).collect();
    for (user, &member) in selected.iter().enumerate() {
        for needed in (0..user).filter(|&at| needs[member].contains(&selected[at])) {
            let (first, second) = match members[member].intent {
                Intent::Deploy { .. } | Intent::RunPlan(_) => (needed, user),
                Intent::Rollback(_) | Intent::Delete(_) => (user, needed),
                Intent::Clean(_) | Intent::Test | Intent::Inspect => continue,
            };
            runs[first].work.policy_mut().wait = true;
            runs[second].after.push(first);
        }
    }
}

/// A kubeconfig may not show that two environments share a cluster, but the tag's history does.
fn other_environment(member: &Member, work: &Work, session: &Session) -> Option<Problem> {
    let (history, policy) = (&session.state.as_ref()?.history, work.policy());
    let theirs = history.other_membership(policy.membership.as_ref()?)?;
    let (tag, project, environment) = (member.tag(), &theirs.project, &theirs.environment);
    let what = format!("on this cluster the tag {tag} belongs to environment {environment} of project {project}");
    let hint = format!("give each its own tag. To move the tag to this environment, update with --take-over={tag}");
    (!matches!(member.intent, Intent::Test | Intent::Inspect) && policy.take_over != TakeOver::From(tag.to_owned()))
        .then(|| Problem::new(what).hint(hint))
}

/// For a release that does not run, and whose order with one that does would matter.
fn warn_of_absence(member: &Member, target: &Target, session: &Session) {
    let revisions = session.state.as_ref().map_or(&[][..], |state| &state.history.revisions);
    let is_unready = revisions.last().is_none_or(|latest| latest.status != Status::Succeeded);
    for other in target.members.iter().filter(|other| other.is_selected) {
        let what = match other.intent {
            Intent::Deploy { .. } if is_unready && other.needs.contains(&member.name) => {
                format!("{} needs it, and its latest release on this cluster is missing or did not succeed", other.name)
            }
            Intent::Delete(_) if !revisions.is_empty() && member.needs.contains(&other.name) => {
                format!("it stays, and needs {}, which is deleted", other.name)
            }
            _ => continue,
        };
        session.events.warn(Problem::new(what).hint(format!("--release {} adds it to this run", member.name)));
    }
}

impl Run {
    fn new(subject: Subject, session: Session, work: Work, options: Options) -> Self {
        let (after, namespaces, plan) = (Vec::new(), Vec::new(), Err(Failure(Vec::new())));
        Self { subject, session, work, options, after, saved: None, has_left: false, namespaces, plan }
    }

    pub fn input(&self) -> Option<&Input> {
        self.work.wanted()
    }
}
