//! What holds for every plan, on seeded clusters.

use std::collections::{BTreeMap, HashSet};

use fastrand::Rng;
use serde_json::json;

use super::world::*;
use crate::history::Summary;
use crate::object::{Filter, Id, Object, kinds, marks};
use crate::plan::approval::Approval;
use crate::plan::{Action, Approved, CleanOptions, DeleteOptions, Plan, Policy, Purpose, Reading, Request, clean};

const INTENTS: [&str; 6] = ["update", "rollback", "approved plan", "delete by tag", "delete by name", "clean"];

fn universe() -> Vec<Object> {
    let mut all =
        vec![config("CustomResourceDefinition", "widgets.example.test"), config("Tenant", "a"), config("Tenant", "b")];
    for namespace in [HOME, "away"] {
        all.push(config("Namespace", namespace));
        let kinds =
            ["Widget", "StatefulSet", "Deployment", "Service", "Endpoints", "ConfigMap", "PersistentVolumeClaim"];
        all.extend(kinds.iter().flat_map(|kind| ["a", "b"].map(|name| config(kind, &format!("{namespace}/{name}")))));
        let [account, token] = ["ServiceAccount", "Secret"].map(|kind| config(kind, &format!("{namespace}/a")));
        all.extend([
            account,
            with(annotated(token, ACCOUNT, "a"), json!({"type": "kubernetes.io/service-account-token"})),
        ]);
    }
    all
}

struct Scene {
    random: Rng,
    world: World,
    wanted: Vec<Object>,
}

impl Scene {
    fn new(seed: u64, is_release: bool) -> Self {
        let mut scene = Self { random: Rng::with_seed(seed), world: World::default(), wanted: Vec::new() };
        // Sparse scenes let Namespaces and CRDs go, and dense ones make long chains of owners.
        let (density, eagerness) = (scene.random.u8(2..10), scene.random.u8(..6));
        for config in universe() {
            let is_container = config.id().is_namespace() || config.id().is_crd();
            let is_bound = config.id().is_claim() && scene.random.bool();
            let config = if is_bound { with(config, json!({"spec": {"volumeName": "volume"}})) } else { config };
            let is_wanted = is_release && scene.random.u8(..10) < eagerness;
            match scene.random.u8(..8) {
                _ if !is_container && scene.random.u8(..10) >= density => &mut scene.world,
                0 if !is_wanted => scene.world.add(config.clone()),
                1 if !is_wanted => scene.world.deployed("other", config.clone()),
                _ => scene.world.deployed(TAG, config.clone()),
            };
            let config = if !is_container && scene.random.u8(..4) == 0 { refrozen(config) } else { config };
            scene.wanted.extend(is_wanted.then_some(config));
        }
        scene.meddle();
        scene
    }

    /// Adds marks and owners.
    fn meddle(&mut self) {
        let objects: Vec<Object> = self.world.objects.clone();
        for object in &objects {
            if self.random.u8(..14) == 0 && object.kind() != "Endpoints" {
                self.world.edit(&object.id(), json!({"metadata": {"annotations": {"kots.io/keep": "true"}}}));
            }
            let owners: Vec<&Object> = objects.iter().filter(|owner| self.may_own(owner, object)).collect();
            if let Some(owner) = self.random.choice(owners).filter(|_| self.random.u8(..3) == 0) {
                self.world.own(owner, object, self.random.bool());
            }
        }
    }

    /// Kubernetes' own kinds get only the dependents that the survey looks for: claims, and objects of the input.
    /// Endpoints own nothing, since those that no tag has are not looked for either.
    fn may_own(&self, owner: &Object, dependent: &Object) -> bool {
        let is_in_reach = ["", dependent.namespace()].contains(&owner.namespace()) && owner.id() != dependent.id();
        let is_looked_for = dependent.id().is_claim() || self.wanted.iter().any(|it| it.id() == dependent.id());
        is_in_reach && owner.kind() != "Endpoints" && (!kinds::is_built_in(owner.group()) || is_looked_for)
    }

    fn request(&mut self, intent: &str) -> Option<Request> {
        let targets = if self.random.u8(..5) == 0 { vec!["*/a".parse().unwrap()] } else { Vec::new() };
        let filter = Filter { targets, ..Filter::default() };
        let policy = Policy {
            allow_cascade: self.random.bool(),
            wait: self.random.bool(),
            keep_data: self.random.u8(..4) == 0,
            filter,
            ..tagged()
        };
        let options = DeleteOptions { delete_claims: self.random.bool(), ..DeleteOptions::default() };
        Some(match intent {
            "update" => request(Purpose::default(), &self.wanted, policy),
            "rollback" => {
                self.world.release(Summary::default(), &self.wanted, &[]).release(Summary::default(), &[], &[]);
                self.world.rollback(None, policy).unwrap()
            }
            "approved plan" => {
                let plan = self.world.plan(request(Purpose::default(), &self.wanted, policy));
                let live = self.world.objects.iter().map(|it| (it.id(), it.clone())).collect();
                let approval = Approval::of(&plan, &Reading { live, ..Reading::default() }, 0).unwrap();
                let foreign = config("PersistentVolumeClaim", "late");
                let owner = plan.deletions().map(|it| &it.object).find(|owner| self.may_own(owner, &foreign))?;
                self.world.add(marked(foreign.clone())).own(owner, &foreign, false);
                Request::clone(&plan.facts.request).limited_to(Approved { approval, spared: Vec::new() })
            }
            "delete by tag" => request(Purpose::Delete { options, named: None }, &[], policy),
            "delete by name" => {
                let named = self.world.objects.iter().map(Object::id).filter(|_| self.random.bool()).collect();
                let policy = Policy { tag: policy.tag.clone().filter(|_| self.random.bool()), ..policy };
                request(Purpose::Delete { options, named: Some(named) }, &[], policy)
            }
            _ => {
                // `clean` leaves all that carries a tag.
                self.world.objects.iter_mut().filter(|it| marks::tag(it) == Some(TAG)).for_each(|it| {
                    [marks::TAG, marks::RECORD].iter().for_each(|key| it.remove_annotation(key));
                });
                let kinds = World::catalog().all().map(|it| it.plural.clone()).filter(|_| self.random.bool()).collect();
                let options = CleanOptions { kinds, all_namespaces: true, ..CleanOptions::default() };
                clean::request(&options, Policy { tag: None, ..policy }, &World::catalog(), HOME).unwrap()
            }
        })
    }

    /// Returns how many objects the plan loses.
    fn check(&self, plan: &Plan, story: &str) -> usize {
        let replaced = plan.changes().filter(|it| it.change.action == Action::Replace).map(|it| &it.desired.id);
        let replaced: HashSet<&Id> = replaced.collect();
        let restored: HashSet<&Id> = plan.side_effects.values().filter_map(|it| it.restored.as_ref()).collect();
        let is_wanted = |id: &Id| self.wanted.iter().any(|it| it.id() == *id);
        // Deletions come last, when each replaced object has made way for one without owners.
        let mut applied = self.world.clone();
        replaced.iter().fold(&mut applied, |world, id| world.edit(id, json!({"metadata": {"ownerReferences": null}})));
        let deleted = applied.cascade(plan.deletions().map(|it| &it.id));
        let taken = replaced
            .iter()
            .flat_map(|id| self.world.cascade([*id].into_iter()).into_iter().filter(move |it| it != *id));
        for id in deleted.iter().cloned().chain(taken.filter(|id| !restored.contains(id))) {
            assert!(!is_wanted(&id), "{id} is wanted\n{story}\n{}", outline(plan));
        }
        let lost = self.world.cascade(deleted.iter().chain(replaced));
        for object in self.world.objects.iter().filter(|it| lost.contains(&it.id())) {
            assert!(
                object.annotation("kots.io/keep").or(object.annotation("helm.sh/resource-policy")).is_none(),
                "{} is marked\n{story}\n{}",
                object.id(),
                outline(plan)
            );
        }
        for data in self.world.objects.iter().filter(|it| it.is_data() && lost.contains(&it.id())).map(Object::id) {
            let is_shown = plan.side_effects.values().any(|effects| effects.data.contains(&data));
            assert!(is_shown && !plan.facts.policy().keep_data, "{data} is lost\n{story}\n{}", outline(plan));
        }
        lost.len()
    }
}

#[test]
fn no_plan_of_any_intent_loses_an_object_that_is_wanted_or_marked_or_data_that_it_does_not_show() {
    let rounds = std::env::var("DEPLOY_TEST_ROUNDS").map_or(720, |rounds| rounds.parse().unwrap());
    let mut seen: BTreeMap<&str, usize> = BTreeMap::new();
    for (seed, at) in (0..rounds).zip((0..INTENTS.len()).cycle()) {
        let mut scene = Scene::new(seed, at < 3);
        let Some(request) = scene.request(INTENTS[at]) else { continue };
        let plan = scene.world.plan(request);
        let mut note = |what, count: usize| *seen.entry(what).or_default() += count;
        note("refused replacements", outline(&plan).matches("cannot be replaced, since it owns").count());
        if plan.refusals.is_empty() {
            note(INTENTS[at], scene.check(&plan, &format!("seed {seed}, {}", INTENTS[at])));
            note("spared owners", outline(&plan).matches(": it owns").count());
            note("replacements", outline(&plan).matches("Replace ").count());
            note("deleted containers", plan.deletions().filter(|it| it.id.is_namespace() || it.id.is_crd()).count());
        }
    }
    // A planner that did nothing would pass the law.
    assert!(seen.len() == INTENTS.len() + 4 && seen.values().all(|count| *count > 0), "{seen:?}");
}
