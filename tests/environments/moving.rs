//! Objects that move between releases, or that two of them declare.

use serde_json::json;

use super::*;

#[test]
fn an_object_that_moves_is_handed_over_whichever_release_runs_first() {
    let (repo, [a, b]) = (Repo::new(), ["a", "b"].map(config_map));
    let old = config_map_of("moving", json!({"kept": "1", "dropped": "1"}));
    let new = config_map_of("moving", json!({"kept": "2"}));
    let ways: [(Value, &[&str]); 5] = [
        (json!({}), &["update"]),
        (needs("a", &["b"]), &["update"]),
        (needs("b", &["a"]), &["update"]),
        (json!({}), &["update --release a", "update --release b"]),
        (json!({}), &["update --release b", "update --release a"]),
    ];
    for (patch, lines) in ways {
        repo.declare(&[("a", &[&a, &old]), ("b", &[&b])]);
        repo.prod("update").ok();
        repo.declare_with(&[("a", &[&a]), ("b", &[&b, &new])], patch);
        repo.prod("diff").exits(10).says("release b has it now").never_says("to delete");
        repo.eu.sorts(&[&old], &[], || lines.iter().for_each(|line| drop(repo.prod(line).ok())));
        assert_eq!((repo.owner(&new), repo.eu.live(&new)["data"].take()), (json!(repo.tag("b")), json!({"kept": "2"})));
        repo.without_writes("update --env prod").ok();
    }
    // The object was there before `b` had it, so going back does not delete it.
    repo.eu.sorts(&[&new], &[], || repo.prod("rollback --release b").ok());
    repo.declare(&[("a", &[&a]), ("b", &[&b])]);
    repo.eu.sorts(&[], &[&new], || repo.prod("update").ok());
}

#[test]
fn two_releases_may_declare_one_object_alike_and_not_differently() {
    let (repo, [a, b]) = (Repo::new(), ["a", "b"].map(config_map));
    repo.declare(&[("a", &[&a, &settings(1)]), ("b", &[&b, &settings(2)])]);
    for line in ["update", "update --release a", "diff"] {
        let run = repo.without_writes(&format!("{line} --env prod")).exits(1);
        run.says("the releases a and b declare it differently").says("a.json").says("b.json");
    }
    for version in [1, 2] {
        repo.declare(&[("a", &[&a, &settings(version)]), ("b", &[&b, &settings(version)])]);
        repo.prod("update").ok().never_says("warning");
        assert_eq!(repo.eu.live(&settings(1))["data"]["version"], version.to_string());
        repo.assert_settled();
    }
    repo.without_writes("update --env prod --take-over").ok();
    repo.eu.sorts(&[], &[&settings(1)], || repo.prod("delete --all-releases").ok());
}

#[test]
fn a_release_spares_what_another_one_names_holds_or_may_have() {
    let (repo, a) = (Repo::new(), config_map("a"));
    let (key, space) = (secret("key", json!({"k": "value"})), namespace(&repo.eu.unique("space")));
    repo.declare(&[("a", &[&a, &key, &space, &settings(1)]), ("b", &[])]);
    repo.prod("update --release a").ok();
    let (user, guest) = (workload("Deployment", "user", mounting(&key)), inside(&a, &repo.eu.unique("space")));
    repo.declare(&[("a", &[&a]), ("b", &[&user, &guest])]);
    repo.eu.write("b.json", "{broken");
    repo.eu.sorts(&[&key, &space, &settings(1)], &[], || {
        repo.prod("update --release a").ok().says("release b cannot be loaded, and may have it now")
    });
    repo.declare(&[("a", &[&a]), ("b", &[&user, &guest])]);
    repo.eu.sorts(&[&key, &space], &[&settings(1)], || {
        repo.prod("update --release a").ok().says("of release b still names it")
    });
}

#[test]
fn a_release_spares_the_account_of_a_token_that_another_one_is_about_to_create_or_keeps() {
    let (repo, [a, b], [account, token]) = (Repo::new(), ["a", "b"].map(config_map), account_and_token("robot"));
    let token = annotated(&token, "kots.io/keep", "true");
    repo.declare(&[("a", &[&a, &account]), ("b", &[&b])]);
    repo.prod("update").ok();
    repo.declare(&[("a", &[&a]), ("b", &[&b, &token])]);
    repo.eu.sorts(&[&account], &[], || repo.prod("update").ok().says("of release b still names it"));
    repo.declare(&[("a", &[&a]), ("b", &[&b])]);
    repo.eu.sorts(&[&account, &token], &[], || repo.prod("update").ok().says("/robot, which stays"));
}

#[test]
fn a_dependent_of_another_release_keeps_its_owner_until_that_release_has_deleted_it() {
    let (repo, [account, token]) = (Repo::new(), account_and_token("robot"));
    let releases: [(&str, &[&Value]); 2] = [("a", &[&account]), ("b", &[&token])];
    let install_and_order = |order: Value| {
        repo.declare_with(&releases, needs("b", &["a"]));
        repo.prod("update").ok();
        repo.declare_with(&releases, order);
    };
    for order in [needs("b", &["a"]), json!({})] {
        install_and_order(order);
        repo.eu.sorts(&[], &[&account, &token], || repo.prod("delete --all-releases").ok());
    }
    install_and_order(needs("a", &["b"]));
    repo.eu.sorts(&[&account, &token], &[], || repo.prod("delete --all-releases").exits(1)).says("/robot, which");
    repo.eu.sorts(&[&account], &[&token], || repo.prod("delete --release b").ok());
    repo.eu.sorts(&[], &[&account], || repo.prod("delete --all-releases").ok());
}

#[test]
fn a_dependent_that_its_own_release_spares_keeps_its_owner() {
    let [account, token] = account_and_token("robot");
    let user = workload("Deployment", "user", mounting(&token));
    for order in [json!({}), needs("b", &["a"])] {
        let repo = Repo::new();
        repo.declare_with(&[("a", &[&account]), ("b", &[&token]), ("c", &[&user])], order);
        repo.prod("update --release a").ok();
        repo.prod("update").ok();
        repo.eu.sorts(&[&account, &token], &[], || repo.prod("delete --release a --release b").exits(1)).says("/user");
    }
}

#[test]
fn a_dependent_that_another_release_names_or_is_about_to_adopt_keeps_its_owner() {
    let (repo, a, [account, token]) = (Repo::new(), config_map("a"), account_and_token("robot"));
    let user = workload("Deployment", "user", mounting(&token));
    let [other_account, adopted] = account_and_token("other");
    repo.declare(&[("a", &[&a, &account, &other_account]), ("b", &[&user])]);
    repo.prod("update").ok();
    repo.eu.create(&token);
    repo.eu.create(&adopted);
    let adopted = with(&adopted, json!({"metadata": {"annotations": null}}));
    repo.declare(&[("a", &[&a]), ("b", &[&user, &adopted])]);
    let run = repo.eu.sorts(&[&account, &other_account], &[], || repo.prod("update --release a").ok());
    run.says("/user still names").says("/other, which release b has");
}

#[test]
fn a_claim_stays_for_a_stateful_set_that_another_release_is_about_to_create() {
    let (repo, a, disk) = (Repo::new(), config_map("a"), claim("data-db-0"));
    let dated = claim("data-db-20240101");
    repo.declare(&[("a", &[&a, &disk, &dated])]);
    repo.prod("update").ok();
    // A claim that is bound between the plan and its deletion would stay.
    crate::support::eventually("it is bound", || repo.eu.live(&dated)["status"]["phase"] == "Bound");
    repo.declare(&[("a", &[&a]), ("b", &[&set_that_deletes_claims(1)])]);
    let update = || repo.prod("update --release a --keep-pvcs=false --allow-data-loss").ok();
    repo.eu.sorts(&[&disk], &[&dated], update).says("/db of release b still names");
}

#[test]
fn deleting_a_release_spares_what_has_moved_and_nothing_is_taken_from_outside_the_environment() {
    let (repo, [a, moving, foreign]) = (Repo::new(), ["a", "moving", "foreign"].map(config_map));
    repo.declare(&[("a", &[&a, &moving])]);
    repo.prod("update").ok();
    repo.declare(&[("a", &[&a]), ("b", &[&moving])]);
    repo.eu.sorts(&[&moving], &[&a], || {
        repo.prod("delete --release a").ok();
        repo.prod("update --release b").ok()
    });
    assert_eq!(repo.owner(&moving), repo.tag("b"));
    repo.eu.update(&[&foreign]);
    repo.declare(&[("b", &[&moving, &labelled(&foreign, "new", "1")])]);
    repo.without_writes("update --env prod").exits(1).says("pass --take-over=");
}

#[test]
fn an_object_moves_back_if_both_releases_are_rolled_back() {
    let (repo, [a, b]) = (Repo::new(), ["a", "b"].map(config_map));
    repo.declare(&[("a", &[&a, &settings(1)]), ("b", &[&b])]);
    repo.prod("update").ok();
    repo.declare(&[("a", &[&a]), ("b", &[&b, &settings(2)])]);
    repo.prod("update").ok();
    repo.eu.sorts(&[&settings(1)], &[], || repo.prod("rollback --all-releases").ok());
    assert_eq!(repo.eu.live(&settings(1))["data"]["version"], "1");
    assert_eq!(repo.owner(&settings(1)), repo.tag("a"));
}

#[test]
fn a_claim_is_left_by_the_release_whose_stateful_set_made_it() {
    let (repo, [a, b, c], disk) = (Repo::new(), ["a", "b", "c"].map(config_map), claim("data-db-0"));
    let declare = |db: &[&Value], app: &[&Value]| repo.declare_with(&[("db", db), ("app", app)], needs("app", &["db"]));
    let policy = json!({"spec": {"persistentVolumeClaimRetentionPolicy": null}});
    declare(&[&a, &with(&set_that_deletes_claims(0), policy)], &[&b, &c]);
    repo.prod("update").ok();
    repo.eu.create(&disk);
    declare(&[&a], &[&b]);
    assert_eq!(repo.prod("update").ok().stderr.matches("claims of the deleted workloads").count(), 1);
    let consent = "--delete-data PersistentVolumeClaim/data-db-0";
    repo.eu.sorts(&[&disk], &[], || repo.prod(&format!("update --release app {consent}")).ok());
    repo.eu.sorts(&[], &[&disk], || repo.prod(&format!("update --release db {consent}")).ok());
}

#[test]
fn a_password_stays_with_the_claim_of_another_releases_workload_that_was_deleted_by_hand() {
    let ([a, b], password, disk) = (["a", "b"].map(config_map), secret("password", json!({})), claim("data-db-0"));
    let templates = json!([{"metadata": {"name": "data"}, "spec": disk["spec"]}]);
    let set = workload("StatefulSet", "db", mounting(&password));
    let set = with(&set, json!({"spec": {"replicas": 0, "volumeClaimTemplates": templates}}));
    for (order, flags) in [(json!({}), ""), (needs("keys", &["db"]), ""), (json!({}), "--release keys")] {
        let repo = Repo::new();
        repo.declare(&[("db", &[&a, &set]), ("keys", &[&b, &password])]);
        repo.prod("update").ok();
        repo.eu.create(&annotated(&disk, "deploy.gitops/data", "true"));
        repo.eu.remove(&set);
        repo.declare_with(&[("db", &[&a]), ("keys", &[&b])], order);
        let run = repo.eu.sorts(&[&password, &disk], &[], || repo.prod(&format!("update -o json {flags}")).ok());
        let keys = run.json()["releases"].as_array().unwrap().last().unwrap().clone();
        assert_eq!(keys["changes"][0]["code"], "used-by-data", "{keys}");
        repo.eu.sorts(&[&password], &[&disk], || repo.prod("update --release db --delete-data */data-db-0").ok());
        repo.eu.sorts(&[], &[&password], || repo.prod("update").ok());
    }
}
