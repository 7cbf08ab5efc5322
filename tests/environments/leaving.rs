//! Releases that have left the deployfile.

use serde_json::json;

use super::*;

#[test]
fn a_release_that_has_left_is_reported_on_every_run_and_removed_only_on_request() {
    let (repo, [a, b, moving]) = (Repo::new(), ["a", "b", "moving"].map(config_map));
    repo.declare_with(&[("a", &[&a]), ("b", &[&b, &moving])], in_two_stages());
    repo.prod("update").ok();
    repo.declare_with(&[("a", &[&a, &moving])], in_two_stages());
    repo.prod("diff --prune-releases").exits(10).says(&format!("- ConfigMap {}/b", repo.eu.name));
    for line in ["update", "update --release a", "diff", "diff -o markdown", "status", "history"] {
        repo.eu.sorts(&[&b], &[], || {
            repo.prod(line).ok().says("release eu/b has left the deployfile").says("release us/b")
        });
    }
    assert_eq!(repo.prod("diff -o json").ok().json()["leftReleases"][1]["tag"], repo.tag("b"));
    repo.us.sorts(&[&a, &moving], &[&b], || repo.prod("update --prune-releases").ok());
    let gone = repo.plain(&repo.eu, "b");
    assert!(gone.state("Lease").is_empty() && gone.state("Secret").is_empty());
    repo.without_writes("update --env prod --prune-releases").ok().never_says("warning");
}

#[test]
fn a_renamed_release_keeps_its_objects_in_one_run() {
    let (repo, a) = (Repo::new(), config_map("a"));
    let space = namespace(&repo.eu.unique("own"));
    let declare = |name| {
        repo.declare_with(&[(name, &[&a, &space])], json!({"releases": {name: {"namespace": repo.eu.unique("own")}}}))
    };
    declare("old");
    repo.prod("update").ok();
    declare("new");
    repo.prod("diff --prune-releases --save-plan plan").exits(10);
    repo.eu.sorts(&[&inside(&a, &repo.eu.unique("own")), &space], &[], || repo.prod("update --plan plan").ok());
    assert_eq!(repo.owner(&space), repo.tag("new"));
    repo.without_writes("update --env prod").ok().never_says("warning");
}

#[test]
fn a_given_or_shortened_tag_is_known_by_its_history_until_someone_else_releases_it() {
    let (repo, [a, b, c]) = (Repo::new(), ["a", "b", "c"].map(config_map));
    let long = "a-name-that-is-too-long-for-a-label-together-with-the-rest-of-the-tag";
    let given = json!({"releases": {"given": {"tag": repo.eu.tag}}});
    repo.declare_with(&[("a", &[&a]), ("given", &[&b]), (long, &[&c])], given);
    repo.prod("update").ok();
    assert_eq!(repo.owner(&c).as_str().unwrap().len(), 63);
    repo.declare(&[("a", &[&a])]);
    repo.prod("diff").ok().says("release given has left").says(&format!("release {long} has left"));
    repo.eu.update(&[&labelled(&b, "plain", "flags")]);
    repo.prod("delete --release lonely").exits(1).says("environment prod has no release \"lonely\"");
    repo.eu.sorts(&[&a, &b], &[&c], || repo.prod(&format!("delete --release {long}")).ok());
    repo.eu.sorts(&[&a, &b], &[], || repo.prod("update --prune-releases").ok().never_says("warning"));
}

#[test]
fn nothing_is_pruned_after_a_failure_or_where_another_environment_has_the_tag_now() {
    let (repo, [a, b]) = (Repo::new(), ["a", "b"].map(config_map));
    repo.declare(&[("a", &[&a]), ("b", &[&b])]);
    repo.prod("update").ok();
    let moved = json!({"prod": {"releases": {"b": false}}, "next": {"clusters": [{"context": "eu"}], "releases": {"b": {"tag": repo.tag("b")}}}});
    repo.declare_with(&[("a", &[&a]), ("b", &[&b])], json!({"environments": moved}));
    repo.without_writes("update --env prod --prune-releases").ok();
    repo.declare(&[("a", &[&a, &with(&deployment("web"), json!({"spec": {"replicas": -1}}))])]);
    let run = repo.eu.sorts(&[&b], &[], || repo.prod("update --prune-releases --preflight=false -o json").exits(1));
    assert_eq!(results(&run), ["eu/a failed", "eu/b not started"]);
}

#[test]
fn a_prune_keeps_to_the_limits_and_runs_only_the_hooks_that_its_plan_showed() {
    let (repo, [a, b]) = (Repo::new(), ["a", "b"].map(config_map));
    let hook = annotated(&config_map("farewell"), "helm.sh/hook", "pre-delete");
    repo.declare(&[("a", &[&a]), ("b", &[&b, &hook])]);
    repo.prod("update").ok();
    repo.declare_with(&[("a", &[&a])], json!({"options": {"hooks": "skip", "maxDeletions": "25%"}}));
    repo.without_writes("update --env prod --prune-releases").exits(1).says("1 of the environment's 2 objects");
    repo.without_writes("update --env prod --prune-releases --skip-gc").exits(1).says("skipGc");
    repo.prod("diff --prune-releases --max-deletions 1 --save-plan plan").exits(10).never_says("farewell");
    repo.eu.sorts(&[&a], &[&b], || repo.prod("update --plan plan").ok().never_says("farewell"));
}

#[test]
fn after_a_rename_no_delete_hook_runs_and_the_removal_of_the_history_is_shown() {
    let (repo, a) = (Repo::new(), config_map("a"));
    let hook = annotated(&config_map("farewell"), "helm.sh/hook", "pre-delete");
    for name in ["old", "new"] {
        repo.declare(&[(name, &[&a, &hook])]);
        repo.prod("update").ok();
    }
    repo.prod("diff --prune-releases").exits(10).says("release old on eu, removing its history");
    repo.without_writes("update --env prod --prune-releases -i").exits(1).says("not approved");
    repo.prod("update --prune-releases").ok().says("its delete hooks do not run, since release new has");
    assert!(repo.eu.uid(&hook).is_none() && repo.plain(&repo.eu, "old").state("Secret").is_empty());
}

#[test]
fn where_only_a_part_lives_on_the_user_decides_on_the_hooks_and_a_moved_object_counts_once() {
    let (repo, [a, b]) = (Repo::new(), ["a", "b"].map(config_map));
    let hook = annotated(&config_map("farewell"), "helm.sh/hook", "pre-delete");
    repo.declare(&[("old", &[&a, &b, &hook])]);
    repo.prod("update").ok();
    repo.declare(&[("new", &[&a])]);
    repo.without_writes("update --env prod --prune-releases").exits(1).says("its delete hooks may harm what stays");
    repo.prod("diff --prune-releases --hooks skip --max-deletions 40%")
        .exits(1)
        .says("1 of the environment's 2 objects");
    repo.eu.write("new.json", "{broken");
    repo.without_writes("delete --env prod --release old").exits(1).says("since release new cannot be loaded");
    repo.declare(&[("new", &[&a])]);
    repo.eu.sorts(&[&a], &[&b], || repo.prod("delete --release old --hooks skip").ok().never_says("farewell"));
}

#[test]
fn a_release_that_has_left_can_be_looked_at_by_name() {
    let (repo, [a, b]) = (Repo::new(), ["a", "b"].map(config_map));
    repo.declare(&[("a", &[&a]), ("old", &[&b])]);
    repo.prod("update").ok();
    repo.declare(&[("a", &[&a])]);
    repo.without_writes("history --env prod --release old").ok().says("release old on eu").says("Succeeded");
    repo.without_writes("status --env prod --release old").ok().says("1 of 1 ready").never_says("release a on");
    repo.prod("history --release olt").exits(1).says("did you mean old?");
}
