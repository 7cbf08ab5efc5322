//! Plans the releases of one cluster on one survey, each in the light of those that run before it.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::{join_all, try_join_all};

use super::all;
use super::group::{Group, Run};
use crate::object::{Id, Object, marks};
use crate::plan::siblings::{self, Ahead, FormerTags, Roster, Sibling, Siblings};
use crate::plan::{Action, Approved, Depth, Plan, Purpose, Request, change};
use crate::problem::Result;
use crate::run::Session;
use crate::run::requests::Work;
use crate::schema::Schemas;
use crate::survey::{self, Shared};

impl Group {
    /// Fills in each run's plan, or why it has none.
    pub(super) async fn plan(&mut self, depth: Option<Depth>) -> Result<()> {
        for run in &mut self.runs {
            let (own_tag, roster) = (run.subject.tag.clone(), self.roster.clone());
            run.work.policy_mut().siblings = Siblings { own_tag, roster, ahead: Ahead::default() };
        }
        let mut requests = all(join_all(self.runs.iter().map(|run| Box::pin(run.request()))).await)?;
        if requests.iter().any(|request| matches!(request.purpose, Purpose::Rollback(_))) {
            // An object that has moved goes back, if both of its releases do.
            let sibling = |(run, request): (&Run, &Arc<Request>)| {
                let (name, tag) = (run.subject.release.clone(), run.subject.tag.clone());
                Sibling { name, tag, input: Some(request.input.clone()), is_running: true }
            };
            self.roster =
                Arc::new(Roster::new(self.runs.iter().zip(&requests).map(sibling).collect(), FormerTags::default()));
        }
        let Session { cluster, catalog, .. } = &self.session;
        let asked: Vec<&Request> = requests.iter().map(Arc::as_ref).collect();
        let survey = async { Ok(Shared::take(cluster, catalog, &asked, self.earlier_namespaces()).await?) };
        let shared = Arc::new(self.session.reading(Box::pin(survey)).await?);
        self.find_missing_namespaces(&requests, &shared).await?;
        self.plan_in_order(&mut requests, &shared, depth).await;
        if self.put_holders_last() {
            self.plan_in_order(&mut requests, &shared, depth).await;
        }
        let owned = siblings::count_owned(self.runs.iter().flat_map(|run| &run.plan));
        siblings::limit_pruning(
            self.runs.iter_mut().filter(|run| run.has_left).flat_map(|run| &mut run.plan).collect(),
            owned,
        );
        Ok(())
    }

    pub(super) async fn survey_whole(&mut self) -> Result<()> {
        let (Session { cluster, catalog, .. }, tags) =
            (&self.session, self.runs.iter().map(|it| it.subject.tag.clone()));
        let survey =
            async { Ok(Shared::take_whole(cluster, catalog, tags.collect(), self.earlier_namespaces()).await?) };
        let shared = Arc::new(self.session.reading(survey).await?);
        self.runs.iter_mut().for_each(|run| run.session.shared = Some(shared.clone()));
        Ok(())
    }

    fn earlier_namespaces(&self) -> BTreeSet<String> {
        let own = self.runs.iter().map(|run| run.session.cluster.namespace.clone());
        self.runs.iter().flat_map(|run| &run.session.state).flat_map(|it| it.history.namespaces()).chain(own).collect()
    }

    /// A release's own namespaces, and those that it uses and another release declares.
    async fn find_missing_namespaces(&mut self, requests: &[Arc<Request>], shared: &Shared) -> Result<()> {
        let in_doubt = |(run, request): (&Run, &Arc<Request>)| -> BTreeSet<Id> {
            let Some(state) = run.session.state.as_ref().filter(|_| request.purpose.is_release()) else {
                return BTreeSet::new();
            };
            let own = [&run.session.cluster.namespace, &state.home.namespace].map(|name| Id::of_namespace(name));
            let used = request.input.selected().map(|desired| Id::of_namespace(&desired.id.namespace));
            let is_anothers =
                |id: &Id| self.roster.namespace(id).is_some_and(|it| marks::tag(it) != Some(&run.subject.tag));
            let holds_lease = |id: &Id| state.lease.as_ref().is_some_and(|lease| lease.namespace() == id.name);
            used.filter(is_anothers).chain(own).filter(|id| !holds_lease(id) && !shared.has(id)).collect()
        };
        let in_doubt: Vec<BTreeSet<Id>> = self.runs.iter().zip(requests).map(in_doubt).collect();
        let all: BTreeSet<&Id> = in_doubt.iter().flatten().collect();
        let read = async { Ok(survey::read_served(&self.session.cluster, &self.session.catalog, all).await?) };
        let reading = self.session.reading(read).await?;
        // A declared one is created as its release would, so that an approved plan still holds.
        let body = |id: &Id| match self.roster.namespace(id) {
            Some(config) => change::creation(config, Schemas::default().of(config)),
            None => Object(serde_json::json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": id.name}})),
        };
        for (run, ids) in self.runs.iter_mut().zip(&in_doubt) {
            run.namespaces = ids.iter().filter(|id| reading.is_gone(id)).map(body).collect();
        }
        Ok(())
    }

    async fn plan_in_order(&mut self, requests: &mut [Arc<Request>], shared: &Arc<Shared>, depth: Option<Depth>) {
        let mut open: BTreeSet<usize> = (0..self.runs.len()).collect();
        while !open.is_empty() {
            let is_due = |&at: &usize| self.runs[at].after.iter().all(|other| !open.contains(other));
            let due: Vec<usize> = open.iter().copied().filter(is_due).collect();
            for &at in &due {
                let mut ahead = Ahead::default();
                self.before(at).iter().flat_map(|&other| &self.runs[other].plan).for_each(|plan| ahead.add(plan));
                let run = &mut self.runs[at];
                ahead.changes.extend(run.namespaces.iter().map(|namespace| (namespace.id(), Action::Create)));
                let siblings = Siblings { own_tag: run.subject.tag.clone(), roster: self.roster.clone(), ahead };
                Arc::make_mut(&mut requests[at]).policy.siblings = siblings.clone();
                run.work.policy_mut().siblings = siblings;
                open.remove(&at);
            }
            let plan = async |&at: &usize| {
                let run = &self.runs[at];
                let session = Session { shared: Some(shared.clone()), ..run.session.clone() };
                session.plan(&Work::Fixed(requests[at].clone()), depth.unwrap_or(run.options.depth())).await
            };
            for (at, plan) in due.iter().zip(join_all(due.iter().map(plan)).await) {
                self.runs[*at].plan = plan;
            }
        }
    }

    /// The runs that have ended before this one starts.
    fn before(&self, at: usize) -> BTreeSet<usize> {
        let (mut found, mut open) = (BTreeSet::new(), self.runs[at].after.clone());
        while let Some(other) = open.pop() {
            if found.insert(other) {
                open.extend(&self.runs[other].after);
            }
        }
        found
    }

    /// A release that is deleted may own the Namespace of another that is, without any `needs` between them. It
    /// then goes after the others. Returns whether the order has changed.
    fn put_holders_last(&mut self) -> bool {
        let held = |run: &Run| {
            let plan = run.plan.as_ref().ok().filter(|plan| plan.facts.request.uninstalls())?;
            let spared = plan.spared.iter().filter(|spared| !spared.reason.asked).map(|spared| &spared.candidate.id);
            spared.map(|id| id.is_namespace() || id.is_crd()).max()
        };
        let mut holders: Vec<(bool, usize)> =
            self.runs.iter().zip(0..).filter_map(|(run, at)| Some((held(run)?, at))).collect();
        holders.sort_by_key(|(holds_container, _)| !holds_container);
        let mut has_changed = false;
        for (_, at) in holders {
            let before = self.before(at);
            let is_free = |other: &usize| *other != at && !before.contains(other) && !self.before(*other).contains(&at);
            let others: Vec<usize> = (0..self.runs.len()).filter(is_free).collect();
            has_changed |= !others.is_empty();
            self.runs[at].after.extend(others);
        }
        has_changed
    }

    /// From here on, no run may do more than its plan says.
    pub(super) async fn limit_to_plans(&mut self) -> Result<()> {
        let limit = async |run: &mut Run| {
            let Ok(plan) = &run.plan else { return Ok(()) };
            let approval = run.session.approval(plan).await.map_err(|failure| run.subject.own(failure))?;
            let approved = Approved { approval, spared: plan.spared.clone() };
            run.work = Work::Fixed(Arc::new(Request::clone(&plan.facts.request).limited_to(approved)));
            Ok(())
        };
        try_join_all(self.runs.iter_mut().map(limit)).await.map(drop)
    }
}

impl Run {
    async fn request(&self) -> Result<Arc<Request>> {
        let (lookup, policy) = match &self.work {
            Work::Fixed(request) => return Ok(request.clone()),
            Work::FromHistory(lookup, policy) => (lookup, policy),
        };
        let request = self.session.reading(self.session.look_up(lookup, (**policy).clone())).await;
        let request = request.map_err(|failure| self.subject.own(failure))?;
        let Some(saved) = &self.saved else { return Ok(Arc::new(request)) };
        self.session.require_identity(&saved.cluster).await.map_err(|failure| self.subject.own(failure))?;
        Ok(Arc::new(request.limited_to(Approved { approval: saved.approval.clone(), spared: Vec::new() })))
    }

    /// Whether the plan removes a lock or revisions, which it may do without deleting any object.
    pub(super) fn removes_history(&self) -> bool {
        let has_state =
            self.session.state.as_ref().is_some_and(|it| it.lease.is_some() || !it.history.revisions.is_empty());
        has_state && self.plan.as_ref().is_ok_and(|plan| plan.facts.request.uninstalls())
    }

    /// The Namespaces that the run creates and no plan shows.
    pub(super) fn undeclared_namespaces(&self) -> Vec<String> {
        let bare = self
            .namespaces
            .iter()
            .filter(|it| marks::tag(it).is_none() && self.plan.as_ref().is_ok_and(Plan::has_writes));
        bare.map(|namespace| namespace.name().to_owned()).collect()
    }
}
