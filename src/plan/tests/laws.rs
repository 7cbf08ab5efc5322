//! The five laws hold for every plan, on seeded clusters whose reads fail at random. And nothing else spares.

use std::collections::BTreeMap;

use super::oracle::{Ids, Oracle};
use super::scene::{INTENTS, Scene};
use super::world::*;
use crate::object::{Id, Object, kinds, marks, text};
use crate::plan::delete::Code;
use crate::plan::{Action, Purpose, Spared};

impl Oracle<'_> {
    fn deleted(&self) -> Ids {
        self.plan.deletions().map(|it| it.id.clone()).collect()
    }

    fn replaced(&self) -> Ids {
        self.plan.changes().filter(|it| it.change.action == Action::Replace).map(|it| it.desired.id.clone()).collect()
    }

    fn list_fails(&self, kind: &str, namespace: &str) -> Option<u16> {
        self.world.outage(kind, Some(namespace)).err().map(|error| error.code())
    }

    /// The fifth law: whatever is removed, these reads have worked.
    fn check_reads(&self, root: &Id) {
        for kind in World::catalog().all().filter(|it| it.namespaced || root.namespace.is_empty()) {
            let code = self.list_fails(&kind.kind, &root.namespace);
            let is_content =
                (root.is_namespace() && kind.namespaced && self.list_fails(&kind.kind, &root.name).is_some())
                    || (root.is_crd() && kind.kind == "Widget" && code.is_some());
            let is_excused = code == Some(403) && kind.kind != "PersistentVolumeClaim";
            assert!(
                !is_content && (code.is_none() || is_excused),
                "law 5: {root} goes, and {} was not read",
                kind.kind
            );
        }
    }

    /// Returns how many objects are lost.
    fn check_safety(&self) -> usize {
        let (deleted, replaced) = (self.deleted(), self.replaced());
        deleted.iter().for_each(|id| assert!(self.may_be_asked_for(id), "law 1: {id} is not this run's"));
        (&deleted | &replaced).iter().for_each(|root| self.check_reads(root));

        // What may not be read counts only if it is a claim, or a pod or workload that uses something.
        let is_visible =
            |it: &Object| self.world.outages.iter().all(|outage| outage.kind != it.kind() || outage.code != 403);
        let is_seen = |it: &Object| is_visible(it) || kinds::is_workload(&it.id()) || it.id().is_claim();
        let mut breaches = Vec::new();
        for (roots, is_replacing) in [(&deleted, false), (&replaced, true)] {
            let (all, custom) =
                (self.cascade(roots, &|_| true), roots.iter().filter(|id| !kinds::is_built_in(&id.group)));
            // A forbidden kind hides no claim from a custom resource, and a forbidden workload hides none at all.
            let claims = &self.cascade(roots, &is_seen) | &self.cascade(&custom.cloned().collect(), &|_| true);
            let seen = self.cascade(roots, &|it| is_visible(it) || it.id().is_claim());
            let is_known =
                |id: &Id| seen.contains(id) || (id.is_claim() && claims.contains(id)) || self.world.outages.is_empty();
            breaches
                .extend(self.breaches(roots, &all, is_replacing, &is_seen).into_iter().filter(|(_, id)| is_known(id)));
        }
        assert_eq!(breaches, [], "each is a law and its victim");

        // An object that one deletion and one replacement own together is lost too.
        let roots = &deleted | &replaced;
        let lost = self.cascade(&roots, &is_visible);
        for object in self.world.objects.iter().filter(|it| lost.contains(&it.id())) {
            let (id, is_root) = (object.id(), roots.contains(&object.id()));
            let is_shown = self.plan.side_effects.values().any(|effects| effects.data.contains(&id));
            let follows_claim = self.claim_of(object).is_some_and(|claim| lost.contains(&claim));
            assert!(is_shown || follows_claim || !self.is_data(object, is_root), "the loss of {id} is not shown");
            assert!(!id.is_claim() || object.annotation("kots.io/keep").is_none(), "law 2: {id} is marked");
        }
        lost.len()
    }

    fn has_law_against(&self, id: &Id, deleted: &Ids) -> bool {
        let breaks_one =
            |roots: &Ids| !self.breaches(roots, &self.cascade(roots, &|_| true), false, &|_| true).is_empty();
        let roots = deleted | &Ids::from([id.clone()]);
        let (lost, spared) = (self.cascade(&roots, &|_| true), || self.plan.spared.iter());
        let is_rollback = matches!(self.plan.facts.purpose(), Purpose::Rollback(_));
        let stays_by_itself = |Spared { candidate, reason }: &Spared| match reason.code {
            // A candidate is judged as one, even if it would follow its owner anyway.
            Code::NeedsConsent | Code::KeepMark => candidate.id != *id,
            // A rollback keeps CRDs, and the Secrets that may have taken the place of a lost one.
            Code::Protected | Code::RollbackNeeds => is_rollback && (candidate.id.is_crd() || candidate.id.is_secret()),
            _ => false,
        };
        // Of several owners that may not all go, any can be the one to stay.
        let shares_with = |other: &Id| {
            let both = &roots | &Ids::from([other.clone()]);
            let alone = deleted | &Ids::from([other.clone()]);
            let apart = &lost | &self.cascade(&alone, &|_| true);
            let together = self.cascade(&both, &|_| true);
            self.breaches(&both, &together, false, &|_| true).iter().any(|(_, victim)| !apart.contains(victim))
        };
        // A resource without a record counts as a user only if the run has happened to read all of it.
        let names_lost = |it: &Object| {
            let secret = Id::new("", "Secret", it.namespace(), text(&it["spec"]["secretName"]));
            lost.contains(&secret) && !lost.contains(&it.id())
        };
        !self.may_be_asked_for(id)
            || self.world.objects.iter().any(names_lost)
            || breaks_one(&roots)
            || spared().any(|it| lost.contains(&it.candidate.id) && stays_by_itself(it))
            || spared().any(|it| shares_with(&it.candidate.id))
    }

    /// Each object that the run could delete goes, or a law says why not.
    fn check_thoroughness(&self) {
        let (plan, deleted) = (self.plan, self.deleted());
        for spared in &plan.spared {
            let (id, reason) = (&spared.candidate.id, &spared.reason);
            if reason.code == Code::Unread {
                let fails = !plan.errors().is_empty() || !plan.facts.unread.is_empty();
                assert!(!self.world.outages.is_empty() && fails, "{id} is spared for a read, and the run succeeds");
            } else if self.world.outages.is_empty() && !plan.facts.is_approved() && self.replaced().is_empty() {
                assert!(self.has_law_against(id, &deleted), "no law spares {id}: {}", reason.text);
            }
        }
        let searches = matches!(plan.facts.purpose(), Purpose::Deploy { .. } | Purpose::Delete { named: None, .. });
        for live in
            self.world.objects.iter().filter(|_| searches && self.world.outages.is_empty() && !plan.facts.is_approved())
        {
            let is_ours = marks::tag(live) == Some(TAG)
                && live.controller().is_none()
                && plan.facts.policy().filter.matches(live);
            let is_planned = deleted.contains(&live.id()) || plan.spared.iter().any(|it| it.candidate.id == live.id());
            assert!(
                !is_ours || is_planned || self.wanted.iter().any(|it| it.id() == live.id()),
                "{} is overlooked",
                live.id()
            );
        }
    }
}

/// Says which round has failed.
struct Story(String);

impl Drop for Story {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0);
        }
    }
}

fn describe(object: &Object) -> String {
    let owners = Vec::from_iter(object.owners().iter().map(|it| format!("{} {}", it["uid"], it["controller"])));
    let mut annotations = object.clone();
    annotations.remove_annotation(marks::RECORD);
    format!("{} {} {} owned by {owners:?}", object.id(), annotations["metadata"]["annotations"], object["spec"])
}

#[test]
fn every_plan_obeys_the_five_laws_and_spares_for_no_other_reason() {
    let rounds = std::env::var("DEPLOY_TEST_ROUNDS").map_or(420, |rounds| rounds.parse().unwrap());
    let mut seen: BTreeMap<&str, usize> = BTreeMap::new();
    let first = std::env::var("DEPLOY_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    for seed in first..first + rounds {
        let at = seed as usize % INTENTS.len();
        let mut scene = Scene::new(seed, at < 3);
        let Some(request) = scene.request(INTENTS[at]) else { continue };
        scene.break_reads();
        let (world, plan) = (&scene.world, &scene.world.plan(request));
        let [live, wanted] =
            [&world.objects, &scene.wanted].map(|it| Vec::from_iter(it.iter().map(describe)).join("\n"));
        let (intent, outages, policy) = (INTENTS[at], &world.outages, plan.facts.policy());
        let flags =
            format!("wait {}, cascade {}, targets {}", policy.wait, policy.allow_cascade, policy.filter.targets.len());
        let _story =
            Story(format!("seed {seed}, {intent}, {flags}, {outages:?}\n{live}\nwanted:\n{wanted}\n{}", outline(plan)));
        let mut note = |what, count: usize| *seen.entry(what).or_default() += count;
        note("refused replacements", outline(plan).matches("cannot be replaced, since it owns").count());
        if plan.refusals.is_empty() {
            let oracle = Oracle { world, wanted: &scene.wanted, plan };
            note(intent, oracle.check_safety());
            oracle.check_thoroughness();
            plan.spared.iter().for_each(|spared| note(spared.reason.code.name(), 1));
            note("replacements", oracle.replaced().len());
            note("deleted containers", plan.deletions().filter(|it| it.id.is_namespace() || it.id.is_crd()).count());
            note("destroyed data", plan.side_effects.values().map(|effects| effects.data.len()).sum());
        }
    }
    // A planner that did nothing would obey the laws. Only the default seeds are sure to reach each case.
    let codes =
        ["foreign", "wanted", "keep-mark", "other-tag", "in-use", "old-pod", "used-by-data", "needs-consent", "unread"];
    let is_varied = codes.iter().all(|code| seen.contains_key(code)) && seen.values().all(|count| *count > 0);
    assert!(is_varied || first > 0, "{seen:?}");
}
