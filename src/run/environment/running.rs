//! Carries out an environment's plans: stage by stage, and on each cluster as many side by side as their order allows.
//!
//! A run holds one lock, and waits for no other run while it does. So two commands on one environment cannot deadlock.

use std::sync::Arc;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;

use super::group::{Group, Run};
use crate::cluster::Mode;
use crate::event::Event;
use crate::execute::Outcome;
use crate::object::{kinds, marks};
use crate::plan::{Action, Approved, Plan, Request};
use crate::problem::Result;
use crate::report::environment::{Ending, Entry};
use crate::run::Session;
use crate::run::requests::Work;

pub(super) async fn in_stages(mut groups: Vec<Group>) -> Vec<Entry> {
    let (mut entries, mut failed_stage) = (Vec::<Entry>::new(), None);
    while let Some(stage) = groups.first().map(|group| group.stage) {
        let due = groups.extract_if(.., |group| group.stage == stage);
        match failed_stage {
            Some(failed) => {
                let why = format!("stage {failed} did not succeed");
                entries.extend(due.flat_map(|group| group.runs).map(|run| run.not_started(&why)));
            }
            None => {
                let is_later = !entries.is_empty();
                entries.extend(join_all(due.map(|group| group.carry_out(is_later))).await.into_iter().flatten());
            }
        }
        failed_stage = failed_stage.or(entries.iter().any(|entry| !entry.has_succeeded()).then_some(stage));
    }
    entries
}

impl Group {
    /// `is_later` if another stage has run since the plans were made.
    async fn carry_out(self, is_later: bool) -> Vec<Entry> {
        let mut ended: Vec<Option<Entry>> = self.runs.iter().map(|_| None).collect();
        let mut waiting: Vec<(usize, Run)> = self.runs.into_iter().enumerate().collect();
        let mut running = FuturesUnordered::new();
        loop {
            let is_due = |(_, run): &mut (usize, Run)| run.after.iter().all(|&other| ended[other].is_some());
            for (at, run) in waiting.extract_if(.., is_due) {
                let failed = run.after.iter().flat_map(|&other| &ended[other]).find(|entry| !entry.has_succeeded());
                let obstacle = failed.map(|entry| format!("{} did not succeed", entry.subject.release));
                let obstacle = run.session.cluster.stop_reason().map(|stop| stop.to_string()).or(obstacle);
                running.push(Box::pin(async move {
                    match obstacle {
                        Some(why) => (at, run.not_started(&why)),
                        None => (at, run.carry_out(is_later).await),
                    }
                }));
            }
            let Some((at, entry)) = running.next().await else { return ended.into_iter().flatten().collect() };
            ended[at] = Some(entry);
        }
    }

    /// For when a plan of the environment may not run, so that none does.
    pub(super) fn refused(self) -> impl Iterator<Item = Entry> {
        self.runs.into_iter().map(|run| {
            run.plan.iter().for_each(|plan| run.session.announce(plan));
            match run.plan.as_ref().map_or_else(|failure| failure.0.clone(), Plan::errors) {
                errors if errors.is_empty() => run.not_started("another release was refused"),
                errors => Entry { subject: run.subject, ending: Ending::Refused(errors) },
            }
        })
    }
}

impl Run {
    fn not_started(self, why: &str) -> Entry {
        Entry { subject: self.subject, ending: Ending::NotStarted(why.to_owned()) }
    }

    async fn carry_out(self, is_later: bool) -> Entry {
        let subject = self.subject.clone();
        let ending = match Box::pin(self.take_steps(is_later)).await {
            Ok((outcome, namespaces)) => Ending::Ran { outcome: Box::new(outcome), namespaces },
            Err(failure) => Ending::Refused(failure.0),
        };
        Entry { subject, ending }
    }

    /// Also returns the Namespaces that were created for the release and belong to no tag.
    async fn take_steps(self, is_later: bool) -> Result<(Outcome, Vec<String>)> {
        let Self { session, mut work, options, plan, namespaces, has_left, after, .. } = self;
        let (plan, mut created) = (plan?, Vec::new());
        for namespace in namespaces.iter().filter(|_| plan.has_writes()) {
            match session.cluster.create(&kinds::namespaces(), namespace, Mode::default()).await {
                Ok(_) if marks::tag(namespace).is_none() => {
                    session.events.send(Event::Done(&namespace.id(), Action::Create));
                    created.push(namespace.name().to_owned());
                }
                Err(error) if !error.already_exists() => {
                    return Err(error.during(format!("cannot create {}", namespace.id())).into());
                }
                _ => {}
            }
        }
        // Should another run release it meanwhile, a prune still deletes no more than was held to the limits.
        if has_left {
            let mut request = Request::clone(&plan.facts.request);
            if request.approved.is_none() {
                request = request
                    .limited_to(Approved { approval: session.approval(&plan).await?, spared: plan.spared.clone() });
            }
            work = Work::Fixed(Arc::new(request));
        }
        // A plan with writes learns from the lock whether another run has come between. One without has to ask.
        let (state, has_waited) = (session.tag_state()?, is_later || !after.is_empty());
        let is_in_doubt = has_waited && !plan.needs_lock(&state.history, state.lease.is_some());
        if is_in_doubt && session.reading(async { Ok(state.has_moved(&session.cluster).await?) }).await? {
            let session = Session::read(session.cluster.clone(), Some(&state.home.tag), session.events.clone()).await?;
            return Ok((Box::pin(session.carry_out(&work, options)).await?, created));
        }
        Ok((Box::pin(session.carry_out_planned(&work, Some(plan), options)).await?, created))
    }
}
