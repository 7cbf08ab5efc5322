//! What people tell the reconciler, and ask of it. All of it goes through the cluster, and needs no checkout.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::Mutex;

use super::Session;
use super::state::{Ledger, State, heartbeat};
use super::survey::tags_selector;
use crate::cluster::{Cluster, Query, Reader};
use crate::history::oversight::{
    Approval, Heartbeat, LeaseRef, Phase, Resumption, Review, Standing, Suspension, Waiting,
};
use crate::object::kinds;
use crate::problem::{Problem, Result};

/// By server and Lease, so that one look at many releases asks about each reconciler once.
#[derive(Default)]
pub struct Heartbeats(Mutex<HashMap<(String, LeaseRef), Heartbeat>>);

impl Heartbeats {
    /// `None` if nobody reconciles or has suspended the release.
    pub async fn standing(&self, state: &State, cluster: &Cluster) -> Result<Option<Standing>> {
        let mut latest = Heartbeat::default();
        if let Some(leader) = state.oversight.report.as_ref().and_then(|report| report.leader.as_ref()) {
            let (mut known, key) = (self.0.lock().await, (cluster.server.clone(), leader.clone()));
            latest = match known.get(&key) {
                Some(known) => known.clone(),
                None => cluster.unless_stopped(heartbeat(cluster, leader)).await.map_err(Problem::new)??,
            };
            known.insert(key, latest.clone());
        }
        Ok(state.oversight.standing(cluster.now(), latest))
    }
}

impl Session {
    fn ledger(&self) -> Result<Ledger> {
        Ok(self.tag_state()?.ledger(&self.cluster))
    }

    fn now(&self) -> String {
        format!("{:.0}", self.cluster.now())
    }

    /// Takes the place of an earlier suspension.
    pub async fn suspend(&self, message: &str, length: Option<Duration>) -> Result<Suspension> {
        // It would count for nothing in another namespace than the lock's.
        if let Some(home) = Box::pin(self.tag_state()?.home_elsewhere(&self.cluster)).await? {
            let problem = Problem::new(format!("cannot suspend it: its lock and its history are in Namespace {home}"));
            let hint = format!("pass --state-namespace {home}, with an account that may write Leases there");
            return Err(problem.code("history-out-of-sight").hint(hint).into());
        }
        let end = |length| self.cluster.now().saturating_add(length).unwrap_or(jiff::Timestamp::MAX);
        let until = length.map(|length| format!("{:.0}", end(length)));
        let message = Box::pin(self.masked(message)).await?;
        let suspension = Suspension { who: self.who(), message, since: self.now(), until };
        self.ledger()?.suspend(suspension.clone()).await.map_err(|error| error.during("cannot suspend it"))?;
        if let Some(holder) = self.tag_state()?.holder(&self.cluster) {
            let what = format!("{holder} is changing it right now, and what that has written stays");
            self.events.warn(Problem::new(what).code("tag-is-locked"));
        }
        Ok(suspension)
    }

    /// For text that more people will see than may read the tag's Secrets. What this account cannot read stays as it is.
    async fn masked(&self, text: &str) -> Result<String> {
        let State { home, history, .. } = self.tag_state()?;
        if let Some(latest) = history.revisions.last() {
            let _ = self.stored(latest.number).await;
        }
        let selector = tags_selector(&[&home.tag]);
        for namespace in history.namespaces() {
            let live = self.cluster.list(&kinds::secrets(), Query::within(&namespace).labelled(&selector)).await;
            live.iter().flatten().for_each(|secret| self.events.mask().learn(secret));
        }
        Ok(self.events.mask().text(text))
    }

    /// Ends a suspension and a hold. Returns whether there was either.
    pub async fn resume_release(&self) -> Result<bool> {
        let (state, mut ledger) = (self.tag_state()?, self.ledger()?);
        let is_held = state.oversight.report.as_ref().is_some_and(|report| report.state == Phase::Held);
        // The reconciler may not have seen a rollback yet, so the resumption is stored whatever it has said.
        let resumption = Resumption { who: self.who(), at: self.now(), revision: self.history()?.newest_number() };
        ledger.resume(resumption).await.map_err(|error| error.during("cannot resume it"))?;
        Ok(is_held || state.oversight.suspension_at(self.cluster.now()).is_some())
    }

    pub fn waiting_plan(&self) -> Option<&Waiting> {
        self.state.as_ref()?.oversight.offer()
    }

    /// The consequences and the masked diff of the waiting plan.
    pub async fn review(&self) -> Result<Review> {
        let review = self.ledger()?.review().await.map_err(|error| error.during("cannot read the waiting plan"))?;
        Ok(review.ok_or_else(stale)?)
    }

    /// The reconciler plans again, and goes ahead only if it comes to this very plan.
    pub async fn approve(&self, id: &str) -> Result<Approval> {
        self.waiting_plan().filter(|waiting| waiting.id == id).ok_or_else(stale)?;
        // Someone may have taken their time over the diff.
        let State { home, .. } = self.tag_state()?;
        let state = self.reading(async { Ok(State::read(&self.cluster, &home.tag, &home.namespace).await?) }).await?;
        state.oversight.offer().filter(|waiting| waiting.id == id).ok_or_else(stale)?;
        let approval = Approval { id: id.to_owned(), who: self.who(), at: self.now() };
        let stored = state.ledger(&self.cluster).approve(approval.clone()).await;
        stored.map_err(|error| error.during("cannot approve the plan"))?.then_some(()).ok_or_else(stale)?;
        if let Some(suspension) = state.oversight.suspension_at(self.cluster.now()) {
            let what = format!("the plan runs only once the release is resumed, which is {suspension}");
            self.events.warn(Problem::new(what).code("suspended"));
        }
        Ok(approval)
    }
}

fn stale() -> Problem {
    Problem::new("that plan no longer waits").code("stale-plan").hint("`deploy approve` without an id shows what does")
}
