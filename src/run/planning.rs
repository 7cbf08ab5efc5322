//! The stages of planning. In each, the planner says what it has to know, the survey reads it, and the planner decides.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use futures::{StreamExt, stream};

use crate::cluster::{DryRun, Reader};
use crate::event::{Event, Events};
use crate::history::{Content, History, Revision};
use crate::object::hook::Moment;
use crate::object::{Catalog, Id, Object, Resource, kinds, pod};
use crate::plan::adoption::{self, Inherited};
use crate::plan::delete::{Candidate, Case, Fates, Sight};
use crate::plan::doubts::Doubts;
use crate::plan::helm::{HelmRelease, ReleaseName};
use crate::plan::hooks::stored;
use crate::plan::other_tools;
use crate::plan::removals::Loaded;
use crate::plan::rollback::{self, Earlier, Today};
use crate::plan::trial::Answers;
use crate::plan::{
    Apply, Depth, Desired, Draft, Facts, Found, HookMode, Input, Plan, Policy, Request, Role, autoscaling, restarts,
    typing, validation,
};
use crate::problem::{Failure, Problem, Result};
use crate::run::survey::{self, Memory};

const TRIALS_AT_ONCE: usize = 500;

/// What is live of each hook.
type Instances = HashMap<Id, Vec<Object>>;

pub struct Planning<'a, R> {
    pub cluster: &'a R,
    pub catalog: &'a Arc<Catalog>,
    pub history: Option<&'a History>,
    pub events: &'a Events,
    pub shared: Option<&'a survey::Shared>,
}

impl<'a, R: Reader> Planning<'a, R> {
    pub async fn plan(&self, request: Arc<Request>, depth: Depth) -> Result<Plan> {
        let (mut draft, found) = self.merge(request, depth).await?;
        draft.refuse_lost_ingredients(self.history);
        draft.refuse_other_homes();
        self.try_changes(&mut draft).await?;
        self.gather_candidates(&mut draft, found).await?;
        let (own_memory, sight) = (Memory::default(), &mut Sight::default());
        let memory = self.shared.map_or(&own_memory, |shared| &shared.memory);
        Box::pin(self.judge_deletions(&mut draft, memory, sight)).await?;
        Box::pin(self.judge_replacements(&mut draft, memory, sight)).await?;
        self.try_deletions(&mut draft).await;
        let instances = self.schedule_hooks(&mut draft).await?;
        Box::pin(self.judge_leftovers(&mut draft, &instances, memory, sight)).await?;
        Box::pin(self.judge_scale_downs(&mut draft, &instances, memory, sight)).await?;
        Box::pin(self.take_over(&mut draft, &instances)).await?;
        let repository = draft.facts.request.start.repository.clone().unwrap_or_default();
        draft.compare_commits(self.history, |ours, theirs| {
            crate::input::fetch::git_is_ancestor(&repository, ours, theirs)
        });
        let plan = draft.finish()?;
        if depth == Depth::Preview && plan.has_writes() {
            Box::pin(self.learn_other_secrets(&plan)).await?;
        }
        Ok(plan)
    }

    /// A live object may repeat the value of a Secret that the run has not read: one that it leaves out, or that the
    /// object only uses.
    pub async fn learn_other_secrets(&self, plan: &Plan) -> Result<()> {
        let request = &plan.facts.request;
        let left_out = request.input.objects.iter().filter(|it| it.role == Role::LeftOut);
        let left_out = left_out.chain(request.policy.siblings.roster.left_out()).map(|it| it.id.clone());
        let users = plan.changes().filter_map(|it| it.live.as_ref());
        let mut used = BTreeSet::from_iter(users.flat_map(|live| pod::references(&live.open())).map(|it| it.id));
        request.input.objects.iter().for_each(|it| _ = used.remove(&it.id));
        let ids = BTreeSet::from_iter(left_out.chain(used).filter(Id::is_secret));
        let reading = survey::try_read_served(self.cluster, self.catalog, &ids).await?;
        reading.live.values().for_each(|live| self.events.send(Event::Secret(live)));
        Ok(())
    }

    /// Fails with the faults of the input. Only what the schemas leave in doubt is put to the server.
    pub async fn check(&self, mut request: Arc<Request>) -> Result<()> {
        let schemas = survey::schemas(self.cluster, self.catalog, &request.input).await?;
        typing::fit_to_schemas(&mut request, &schemas);
        let findings = validation::check(&request, self.catalog, &schemas, false);
        if findings.doubts.is_empty() {
            return self.tell(findings).map(drop);
        }
        let (mut draft, _) = Box::pin(self.merge(request, Depth::Run)).await?;
        self.try_changes(&mut draft).await
    }

    /// Validates and orders the input, and merges it with what is live.
    async fn merge(&self, request: Arc<Request>, depth: Depth) -> Result<(Draft, Found)> {
        let (cluster, catalog, input) = (self.cluster, self.catalog, &request.input);
        if !input.faults.is_empty() {
            // Such names may not even make a request, so nothing is surveyed.
            let schemas = survey::schemas(cluster, catalog, input).await?;
            let mut request = request.clone();
            typing::fit_to_schemas(&mut request, &schemas);
            self.tell(validation::check(&request, catalog, &schemas, true))?;
        }
        let share = self.shared.and_then(|shared| shared.share(&request, catalog));
        let (known_schemas, known_inventory) = share.unzip();
        let inventory = async {
            let namespaces = self.history.map(History::namespaces).unwrap_or_default();
            match known_inventory {
                Some(inventory) => Ok(inventory),
                None => Ok(survey::inventory(cluster, catalog, &request, namespaces).await?),
            }
        };
        // The schemas come soonest, so the input is ordered and validated while the server is still listing.
        let checked = async {
            let schemas = match known_schemas {
                Some(schemas) => schemas,
                None => survey::schemas(cluster, catalog, input).await?,
            };
            let mut fitted = request.clone();
            typing::fit_to_schemas(&mut fitted, &schemas);
            Ok::<_, Failure>((
                input.order(catalog)?,
                validation::check(&fitted, catalog, &schemas, true),
                schemas,
                fitted,
            ))
        };
        let helm = async { Ok(Box::pin(self.helm_release(&request)).await?) };
        let ((graph, findings, schemas, fitted), (reading, found), helm) =
            futures::try_join!(checked, inventory, helm)?;
        let doubts = self.tell(findings)?;
        let secrets = reading.live.values().filter(|live| live.may_hold_values());
        secrets.for_each(|live| self.events.send(Event::Secret(&live.open())));

        let in_question = adoption::with_managers_in_question(&request, &reading);
        let managed_fields = survey::managed_fields(cluster, catalog, in_question).await?;
        let inherited = Inherited::new(&request, &reading, helm.as_ref(), &managed_fields, &schemas);

        let mut autoscaled = autoscaling::targets_of(input);
        let in_doubt = autoscaling::namespaces_in_doubt(input, &reading, &inherited, &autoscaled);
        autoscaled.extend(autoscaling::targets(&survey::autoscalers(cluster, catalog, &in_doubt).await?));
        let others = survey::try_read_served(cluster, catalog, &restarts::configs_of_siblings(&request)).await?;
        let mut facts = Facts {
            request: fitted,
            catalog: catalog.clone(),
            schemas,
            autoscaled,
            helm,
            inherited,
            ..Facts::default()
        };
        restarts::mark_request(&mut facts, &reading.live, &others.live);
        let mut draft = Draft::merge(facts, depth, graph, reading);
        draft.doubts = doubts;
        Ok((draft, found))
    }

    async fn helm_release(&self, request: &Request) -> Result<Option<HelmRelease>, Problem> {
        let Some(name) = request.helm_release() else { return Ok(None) };
        let records = survey::helm_records(self.cluster, &name).await?;
        records.visible.iter().for_each(|record| self.events.send(Event::Secret(record)));
        HelmRelease::new(name, records, self.catalog).map(Some)
    }

    fn tell(&self, findings: validation::Findings) -> Result<Doubts> {
        findings.warnings.into_iter().for_each(|warning| self.events.warn(warning));
        Failure::check(findings.faults).map(|()| findings.doubts)
    }

    /// Asks the server what it would make of the changes. Where it cannot be asked, they stand.
    async fn try_changes(&self, draft: &mut Draft) -> Result<()> {
        let pins = draft.pins();
        draft.refuse_taken_addresses(&pins, survey::address_holders(self.cluster, &pins).await.unwrap_or_default());
        // The answers are whole objects, so only so many are held before the draft takes them in.
        for due in draft.due_trials().chunks(TRIALS_AT_ONCE) {
            let trials = due.iter().filter_map(|due| Some((due, draft.trial(due)?)));
            let verdicts = stream::iter(trials)
                .map(async |(due, trial)| (due, survey::put_to_server(self.cluster, &trial, Answers::default()).await));
            for (due, verdict) in verdicts.buffered(self.cluster.concurrency()).collect::<Vec<_>>().await {
                draft.take_verdict(due, verdict);
            }
        }
        for (id, resource, body) in draft.doubted_hooks() {
            draft.take_hook_answer(&id, self.cluster.dry_run(&resource, DryRun::Create(&body), true).await.err());
        }
        draft.settle_doubts()?;
        // Without these a preview only says "edited in the cluster" too often.
        let managed_fields = survey::managed_fields(self.cluster, self.catalog, draft.seemingly_edited()).await;
        draft.tell_admission_from_edits(&managed_fields.unwrap_or_default());
        Ok(())
    }

    /// Sees to the tools that have managed the objects so far.
    async fn take_over(&self, draft: &mut Draft, instances: &HashMap<Id, Vec<Object>>) -> Result<()> {
        let writes = draft.marked_writes(instances);
        let in_question = other_tools::with_writers_in_question(&writes);
        draft.facts.other_tools.managed_fields =
            survey::managed_fields(self.cluster, self.catalog, in_question).await?;
        self.read_helm_releases(other_tools::helm_releases_in_question(&writes, &draft.facts), draft).await;
        draft.judge_marked_writes(&writes);
        draft.warn_of_undone_disowning();
        draft.hand_over();
        if let Some(Apply { resource: Some(resource), live: Some(live), change, .. }) = draft.hiding_to_try()
            && let Err(error) = self.cluster.dry_run(resource, DryRun::Update { live, body: &change.body }, false).await
        {
            draft.take_hiding_error(&error);
        }
        Ok(())
    }

    async fn read_helm_releases(&self, mut releases: BTreeSet<ReleaseName>, draft: &mut Draft) {
        let known = &mut draft.facts.other_tools.releases;
        releases.retain(|release| !known.contains_key(release));
        known.extend(survey::objects_of_helm(self.cluster, self.catalog, releases).await);
    }

    async fn gather_candidates(&self, draft: &mut Draft, found: Found) -> Result<()> {
        let stand_ins = self.load(draft.stand_ins_for_search(&found, self.history)).await;
        let names = draft.names(&found, stand_ins);
        let reading = survey::try_read_served(self.cluster, self.catalog, names.iter().map(|(id, _)| id)).await?;
        let named = draft.named_candidates(names, reading);
        let newer = self.load(draft.newer_releases(self.history, &named)).await;
        draft.check_approval(self.history, &named, newer);
        let request = draft.facts.request.clone();
        draft.take_candidates(named, survey::sweep(self.cluster, &request).await, found);
        Ok(())
    }

    async fn judge_deletions(&self, draft: &mut Draft, memory: &Memory, sight: &mut Sight) -> Result<()> {
        draft.screen(sight);
        self.read_helm_releases(draft.helm_releases_of_candidates(), draft).await;
        draft.spare_for_helm();
        let to_count_against = draft.release_to_count_against(self.history);
        let last = match to_count_against.flatten().or(draft.release_to_recall(self.history)).zip(self.history) {
            Some((last, history)) => Some((last, history.load_members(self.cluster, last).await)),
            None => None,
        };
        draft.recall(last.as_ref(), sight);
        let claims = draft.claims_to_read(self.history, sight);
        if !claims.is_empty() || !draft.going().0.is_empty() {
            survey::answer(self.cluster, memory, &draft.case(), claims, sight).await?;
            survey::look(self.cluster, memory, &draft.case(), draft.going(), sight).await?;
            if draft.add_claims(sight) {
                survey::look(self.cluster, memory, &draft.case(), draft.going(), sight).await?;
            }
        }
        draft.judge(sight);
        if let Some(predecessors) = draft.predecessors(self.history) {
            draft.spare_for_rollback(self.load(predecessors).await, self.history);
        }
        draft.settle_deletions(sight, self.history);
        if to_count_against.is_some() {
            draft.refuse_likely_mistake(last);
        }
        draft.judge_reclaimed_volumes();
        Ok(())
    }

    /// Reads for deletions that come at another moment than the plan's own. Returns the fates to judge them by.
    async fn look_aside(
        &self,
        draft: &Draft,
        candidates: &[Candidate],
        memory: &Memory,
        sight: &mut Sight,
    ) -> Result<Fates> {
        let fates = draft.going().1.aside(candidates);
        sight.know(candidates);
        survey::look(self.cluster, memory, &draft.case(), (candidates, &fates), sight).await?;
        Ok(fates)
    }

    async fn judge_replacements(&self, draft: &mut Draft, memory: &Memory, sight: &mut Sight) -> Result<()> {
        let replacements = draft.replacements();
        if !replacements.is_empty() {
            let fates = self.look_aside(draft, &replacements, memory, sight).await?;
            draft.judge_replacements(replacements, fates, sight);
        }
        Ok(())
    }

    async fn judge_leftovers(
        &self,
        draft: &mut Draft,
        hooks: &Instances,
        memory: &Memory,
        sight: &mut Sight,
    ) -> Result<()> {
        let leftovers = draft.leftovers_in_the_way(hooks);
        if !leftovers.is_empty() {
            let fates = self.look_aside(draft, &leftovers, memory, sight).await?;
            draft.judge_leftovers(leftovers, fates, sight);
        }
        Ok(())
    }

    async fn judge_scale_downs(
        &self,
        draft: &mut Draft,
        hooks: &Instances,
        memory: &Memory,
        sight: &mut Sight,
    ) -> Result<()> {
        let claims = survey::try_read_served(self.cluster, self.catalog, &draft.scaled_down_claims()).await?;
        for scale_down in draft.scale_downs(&claims, hooks) {
            let case = Case { excused: scale_down.excused.clone(), ..draft.case() };
            sight.know(&scale_down.claims);
            survey::look(self.cluster, memory, &case, (&scale_down.claims, &scale_down.fates), sight).await?;
            draft.judge_scale_down(scale_down, sight);
        }
        Ok(())
    }

    async fn try_deletions(&self, draft: &mut Draft) {
        let candidates = draft.deletions_to_try();
        let errors = stream::iter(&candidates).map(async |it| (&it.id, survey::try_deletion(self.cluster, it).await));
        for (id, error) in errors.buffered(self.cluster.concurrency()).collect::<Vec<_>>().await {
            error.into_iter().for_each(|error| draft.take_deletion_error(id, &error));
        }
        let notes = draft.notes_to_try();
        let answers = join_all(notes.iter().map(|note| survey::try_note(self.cluster, self.catalog, note))).await;
        for (note, answer) in notes.iter().zip(answers) {
            answer.err().into_iter().for_each(|error| draft.take_note_error(note, &error));
        }
    }

    async fn schedule_hooks(&self, draft: &mut Draft) -> Result<Instances> {
        let hooks = draft
            .hooks_in_question(self.history)
            .into_iter()
            .filter_map(|it| Some((it, self.catalog.preferred(&it.id)?)));
        let read = async |(hook, resource): (&Arc<Desired>, &Arc<Resource>)| {
            let instances = match survey::hook_instances(self.cluster, resource, hook).await {
                // The run may repair the kind, and reads the hook again before it starts it.
                Err(error) if error.is_webhook_down() => Ok(Vec::new()),
                instances => instances,
            };
            Ok::<_, Problem>((
                hook.id.clone(),
                instances.map_err(|error| error.during(format!("cannot read {}", hook.id)))?,
            ))
        };
        let (instances, past) =
            futures::join!(try_join_all(hooks.map(read)), self.load(draft.releases_to_compare(self.history)));
        let instances: Instances = instances?.into_iter().collect();
        instances.values().flatten().for_each(|live| self.events.send(Event::Secret(live)));
        Box::pin(self.leave_swept_jobs(draft, &past)).await;
        draft.schedule_hooks(self.history, &past, &instances);
        let creations = draft.hooks_to_try();
        let is_strict = !draft.facts.policy().skip_validation;
        let trials =
            creations.iter().map(|(_, resource, body)| self.cluster.dry_run(resource, DryRun::Create(body), is_strict));
        for ((hook, ..), answer) in creations.iter().zip(join_all(trials).await) {
            answer.err().into_iter().for_each(|error| draft.take_hook_error(hook, &error));
        }
        Ok(instances)
    }

    pub async fn load(&self, revisions: impl IntoIterator<Item = &'a Revision>) -> Vec<Loaded<'a>> {
        let Some(history) = self.history else { return Vec::new() };
        join_all(revisions.into_iter().map(async |it| (it, history.load(self.cluster, it).await))).await
    }

    /// The request to go back to the revision `number`, or else to the last good one.
    pub async fn rollback(
        &self,
        history: &History,
        number: Option<u64>,
        policy: Policy,
        namespace: &str,
    ) -> Result<Request> {
        let releases = self.contents(history, vec![rollback::choose(history, number)?]).await?;
        self.go_back(history, &Earlier { releases, ..Earlier::default() }, policy, namespace).await
    }

    pub async fn contents<'r>(
        &self,
        history: &History,
        revisions: Vec<&'r Revision>,
    ) -> Result<Vec<(&'r Revision, Content)>> {
        let read = async |revision| Ok::<_, Problem>((revision, history.content(self.cluster, revision).await?));
        let contents = try_join_all(revisions.into_iter().map(read)).await?;
        self.events.mask().learn_values(contents.iter().flat_map(|(_, it)| &it.repeated_values).cloned());
        Ok(contents)
    }

    pub async fn go_back(
        &self,
        history: &History,
        earlier: &Earlier<'_>,
        policy: Policy,
        namespace: &str,
    ) -> Result<Request> {
        let objects = earlier.objects();
        objects.iter().for_each(|(object, _)| self.events.send(Event::Secret(object)));
        let ids: Vec<Id> =
            objects.iter().filter(|(_, role)| role.is_ordinary()).map(|(object, _)| object.id()).collect();
        // How a Secret or a StatefulSet is rolled back hangs on its live state. A custom resource can be read later.
        let live = survey::try_read_served(self.cluster, self.catalog, &ids).await?;
        let live = live.require(|id| kinds::is_built_in(&id.group))?;
        let adoptions = history.adoptions(self.cluster).await;
        let credentials = survey::credentials(self.cluster, self.catalog, history, earlier, &live).await?;
        rollback::request(
            earlier,
            Today { history, live, credentials, adoptions, catalog: self.catalog, namespace },
            policy,
        )
    }

    /// An input with the latest release's hooks of `moments`.
    pub async fn stored_hooks(&self, moments: &[Moment], policy: &Policy, namespace: &str) -> Result<Input> {
        let sources = self.history.filter(|_| policy.hooks != HookMode::Skip).map(stored::sources).unwrap_or_default();
        let input = stored::input(self.load(sources).await, moments, namespace, policy)?;
        input.objects.iter().for_each(|desired| self.events.send(Event::Secret(&desired.config)));
        Ok(input)
    }
}
