//! Single decisions, each with the whole list of steps that it leads to.

use insta::assert_snapshot;
use serde_json::json;

use super::world::*;
use crate::history::Summary;
use crate::object::{Object, Packed, marks};
use crate::plan::approval::Approval;
use crate::plan::change::Change;
use crate::plan::{Action, Apply, Approved, Plan, Policy, Purpose, Reading, Request, change, reconsider};

fn world_of(objects: &[&Object]) -> World {
    let mut world = World::default();
    objects.iter().fold(&mut world, |world, object| world.deployed(TAG, (*object).clone()));
    world
}

fn approve(world: &World, plan: &Plan) -> Request {
    let doomed = Reading { live: world.objects.iter().map(|it| (it.id(), it.clone())).collect(), ..Reading::default() };
    let approval = Approval::of(plan, &doomed, world.history().newest_number()).unwrap();
    Request::clone(&plan.facts.request).limited_to(Approved { approval, spared: Vec::new() })
}

#[test]
fn applies_come_first_then_deletions_with_a_wait_wherever_a_later_step_depends_on_an_earlier() {
    let world =
        world_of(&[&config("Deployment", "old"), &config("PersistentVolumeClaim", "old"), &config("Namespace", "old")]);
    let input = [
        annotated(config("Deployment", "late"), marks::CREATION_PHASES[0], "1"),
        config("Widget", "a"),
        config("Deployment", "early"),
        config("CustomResourceDefinition", "widgets.example.test"),
    ];
    assert_snapshot!(outline(&world.update(&input)), @r"
    Create CustomResourceDefinition widgets.example.test
    Wait until CustomResourceDefinition widgets.example.test is Ready
    Create Widget a
    Create Deployment early
    Create Deployment late
    Delete Deployment old
    Wait until Deployment old is Gone
    Delete PersistentVolumeClaim old
    Delete Namespace old
    ");
    assert_snapshot!(outline(&world.plan(request(Purpose::default(), &input, Policy { wait: true, ..tagged() }))), @r"
    Create CustomResourceDefinition widgets.example.test
    Wait until CustomResourceDefinition widgets.example.test is Ready
    Create Widget a
    Create Deployment early
    Wait until Widget a is Ready, Wait until Deployment early is Ready
    Create Deployment late
    Wait until Deployment late is Ready
    Delete Deployment old
    Wait until Deployment old is Gone
    Delete PersistentVolumeClaim old
    Delete Namespace old
    Wait until PersistentVolumeClaim old is Gone, Wait until Namespace old is Gone
    ");
}

#[test]
fn a_replacement_is_refused_for_a_marked_dependent_at_any_depth_and_lists_the_others() {
    let (widget, set, claim) =
        (config("Widget", "db"), config("StatefulSet", "db"), config("PersistentVolumeClaim", "data"));
    let mut world = world_of(&[&widget]);
    world.add(set.clone()).add(claim.clone()).own(&widget, &set, true).own(&set, &claim, false);
    let plan = world.update(&[refrozen(widget.clone())]);
    assert_eq!(
        (outline(&plan).as_str(), &plan.side_effects[&widget.id()].dependents),
        ("Replace Widget db", &vec![claim.id(), set.id()])
    );
    world.add(marked(claim.clone())).own(&set, &claim, false);
    assert_snapshot!(outline(&world.update(&[refrozen(widget)])), @r"
    Replace Widget db
    refused: Widget db: it cannot be replaced, since it owns PersistentVolumeClaim data, which stays, as it is marked helm.sh/resource-policy: keep
    ");
}

#[test]
fn the_endpoints_of_a_replaced_service_are_written_first_and_put_back_unless_they_are_marked() {
    let (service, endpoints) = (config("Service", "a"), config("Endpoints", "a"));
    let mut world = world_of(&[&service, &endpoints]);
    let input = [refrozen(service.clone()), with(endpoints.clone(), json!({"subsets": [{"ports": [{"port": 1}]}]}))];
    let plan = world.update(&input);
    assert_eq!(outline(&plan), "Update Endpoints a\nReplace Service a");
    assert_eq!(plan.side_effects[&service.id()].restored, Some(endpoints.id()));
    assert_eq!(
        outline(&world.update(std::slice::from_ref(&endpoints))),
        "spared Service a: it owns Endpoints a, which is in the input"
    );
    assert!(
        outline(&world.deployed(TAG, marked(endpoints)).update(&input))
            .contains("refused: Service a: it cannot be replaced")
    );
}

#[test]
fn a_mark_that_a_controller_only_copied_holds_nothing_back() {
    let (widget, set) = (config("Widget", "a"), config("ReplicaSet", "old"));
    let mut world = world_of(&[&widget]);
    world.add(marked(set.clone())).own(&widget, &set, true);
    assert_eq!(outline(&world.update(&[config("ConfigMap", "a")])), "Create ConfigMap a\nDelete Widget a");
}

#[test]
fn a_rollback_deletes_only_what_history_proves_that_a_release_created() {
    let [first, created, adopted, later] =
        ["first", "created", "adopted", "later"].map(|name| config("ConfigMap", name));
    let mut world = world_of(&[&first, &created, &adopted, &later]);
    let all = [first, created, adopted.clone(), later];
    world.release(Summary::default(), &all[..1], &[]).release(Summary::default(), &all[..2], &[]);
    world.release(Summary::default(), &all, &[&adopted]);
    let back = |world: &World| outline(&world.plan(world.rollback(Some(1), tagged()).unwrap()));
    assert_snapshot!(back(&world), @r"
    Delete ConfigMap created, Delete ConfigMap later
    spared ConfigMap adopted: a release adopted it and did not create it; the next update that lacks it deletes it
    ");
    assert_snapshot!(back(world.damage_revision(3)), @r"
    Delete ConfigMap created
    spared ConfigMap adopted: a revision that cannot be read may have adopted it; the next update that lacks it deletes it
    spared ConfigMap later: a revision that cannot be read may have adopted it; the next update that lacks it deletes it
    ");

    // The next revision inherits the doubt, or the damaged one would only have to be followed by another.
    let history = world.history();
    let adoptions = futures::executor::block_on(history.adoptions(&world));
    let plan = world.update(&all);
    assert_eq!(plan.revision(&history, &adoptions).1.adopted, [all[2].id(), all[3].id()]);
}

#[test]
fn a_secret_stays_while_the_release_that_may_need_it_cannot_be_read() {
    let (app, secret) = (config("Deployment", "app"), config("Secret", "old"));
    let mut world = world_of(&[&app, &secret]);
    world.release(Summary::default(), &[app.clone(), secret], &[]);
    assert_eq!(outline(&world.update(std::slice::from_ref(&app))), "Delete Secret old");
    assert_snapshot!(outline(&world.damage_revision(1).update(&[app])), @r"spared Secret old: revision 1 cannot be read and may need it, so it goes one release later");
}

#[test]
fn an_approved_deletion_is_refused_unless_history_shows_that_no_newer_release_wants_the_object() {
    let [kept, doomed] = ["kept", "doomed"].map(|name| config("ConfigMap", name));
    let (both, partial) = ([kept, doomed], Summary { partial: true, ..Summary::default() });
    let mut world = world_of(&[&both[0], &both[1]]);
    world.release(Summary::default(), &both, &[]);
    let approved = approve(&world, &world.update(&both[..1]));
    let after = |change: &dyn Fn(&mut World) -> &mut World| outline(&change(&mut world.clone()).plan(approved.clone()));

    assert_eq!(after(&|it| it.release(partial.clone(), &both[..1], &[])), "Delete ConfigMap doomed");
    let wanted = after(&|it| it.release(Summary::default(), &both, &[]).release(partial.clone(), &both[..1], &[]));
    assert!(wanted.ends_with("refused: ConfigMap doomed is part of revision 2, which is newer than the plan"));
    assert!(after(&|it| it.release(partial.clone(), &[], &[]).damage_revision(2)).ends_with("its content is damaged"));
    let pruned = after(&|it| {
        it.release(partial.clone(), &both, &[])
            .release(partial.clone(), &[], &[])
            .objects
            .retain(|it| !it.name().ends_with("-v2"));
        it
    });
    assert!(pruned.contains("refused: a release that is newer than the plan has been pruned"), "{pruned}");
}

#[test]
fn after_a_conflict_a_change_meets_the_rules_of_its_plan() {
    let (old, new) = (config("ConfigMap", "a"), with(config("ConfigMap", "a"), json!({"data": {"new": "1"}})));
    let mut world = world_of(&[&old]);
    world.release(Summary::default(), std::slice::from_ref(&new), &[]).release(Summary::default(), &[], &[]);
    let (update, rollback) = (world.update(&[new]), world.plan(world.rollback(None, tagged()).unwrap()));
    let approved = world.plan(approve(&world, &update));
    let again = |plan: &Plan, live: &Object| {
        let apply = plan.changes().next().unwrap();
        let mut change: Change = change::decide(&apply.desired, Some(live), &plan.facts);
        reconsider::change(apply, Some(live), &mut change, None, &plan.facts)
            .map(|_| change.action)
            .map_err(|it| it.what)
    };
    let edited = with(world.objects[0].clone(), json!({"data": {"theirs": "1"}}));
    assert_eq!(again(&update, &edited), Ok(Action::Update));
    assert_eq!(again(&approved, &edited), Err("ConfigMap home/a has changed since the plan was made".to_owned()));
    let taken = World::default().deployed("other", old).objects.remove(0);
    assert!(again(&update, &taken).unwrap_err().contains("it belongs to tag \"other\""));
    assert_eq!(again(&rollback, &taken), Ok(Action::Unchanged));
}

#[test]
fn a_large_input_stays_packed_while_it_is_planned() {
    let all = ["ConfigMap", "Secret", "Deployment", "Service", "Widget"].map(|kind| config(kind, "a"));
    let mut world = world_of(&all.each_ref()[1..]);
    world.deployed(TAG, config("ConfigMap", "old"));
    let plan = world.update(&all);
    assert!(plan.facts.request.input.is_large() && plan.has_writes());
    plan.revision(&world.history(), &Default::default());
    let is_unpacked = |it: &&Apply| it.desired.config.has_tree() || it.live.as_ref().is_some_and(Packed::has_tree);
    assert_eq!(Vec::from_iter(plan.applies().filter(is_unpacked).map(|it| it.desired.id.to_string())), [""; 0]);
}
