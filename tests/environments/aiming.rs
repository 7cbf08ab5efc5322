//! The file says where a release goes, and nothing else does.

use serde_json::json;

use super::*;

#[test]
fn each_release_has_its_own_tag_lock_and_history_which_plain_commands_share() {
    let (repo, a, b) = (Repo::new(), config_map("a"), config_map("b"));
    let clusters =
        json!([{"name": "one", "server": repo.eu.lab.server()}, {"context": "us", "server": repo.us.lab.server()}]);
    repo.declare_with(&[("a", &[&a]), ("b", &[&b])], json!({"environments": {"prod": {"clusters": clusters}}}));
    repo.eu.write("deep/down/file", "");
    let run =
        Run::of(repo.command("update --env prod -o json").current_dir(repo.eu.folder.path().join("deep/down"))).ok();
    assert_eq!(results(&run), ["one/a succeeded", "one/b succeeded", "us/a succeeded", "us/b succeeded"]);
    let first = &run.json()["releases"][0];
    assert_eq!(
        json!([first["tag"], first["context"], first["server"], first["revision"], first["summary"]["create"]]),
        json!([repo.tag("a"), "eu", repo.eu.lab.server(), 1, 1])
    );
    // The namespace was missing on `us`. It belongs to no tag, so nothing collects it.
    assert!(repo.us.live(&namespace(&repo.eu.name))["metadata"]["labels"][TAG].is_null());
    repo.assert_settled();
    for site in [&repo.eu, &repo.us] {
        let plain = repo.plain(site, "a");
        assert_eq!((plain.history(), plain.state("Lease").len()), ("1 Succeeded".to_owned(), 1));
        plain.assert_settled(&[&a]);
    }
    repo.us.sorts(&[&b, &namespace(&repo.eu.name)], &[&a], || repo.plain(&repo.us, "a").on_tag("delete").ok());
}

#[test]
fn a_flag_that_contradicts_the_file_is_a_usage_error() {
    let repo = Repo::new();
    repo.declare_with(&[("a", &[&settings(1)])], in_two_stages());
    for flags in [
        "-n other",
        "--context eu",
        "--cluster eu",
        "--server x",
        "--gc-tag t",
        "a.json",
        "-f a.json",
        "-e {}",
        "--chart c",
    ] {
        repo.prod(&format!("update {flags}")).exits(2).says("cannot be used with --env, since the deployfile");
    }
    repo.run("--context eu status --env prod").exits(2).says("--context cannot be used with --env");
    repo.prod("update --token t").exits(2).says("--token is for one cluster");
    repo.run("status").exits(2).says("give --env NAME");
    repo.prod("rollback").exits(2).says("needs --release NAME, or --all-releases");
    repo.prod("delete").exits(2).says("needs --release NAME, or --all-releases");
    repo.prod("rollback 1 --all-releases").exits(2).says("exactly one --release");
    repo.run("update --release a a.json").exits(2).says("--env");
    assert_eq!(repo.eu.uid(&settings(1)), None);
}

#[test]
fn release_and_only_cluster_narrow_a_run_and_the_other_cluster_is_not_contacted() {
    let (repo, a, b) = (Repo::new(), config_map("a"), config_map("b"));
    repo.declare_with(&[("a", &[&a]), ("b", &[&b])], with(&in_two_stages(), needs("b", &["a"])));
    let (run, requests) = repo.eu.requests(|| repo.prod("update --release b --only-cluster us -o json").ok());
    assert!(requests.is_empty(), "{requests:?}");
    assert_eq!(
        results(&run.says("[us/a] b needs it, and its latest release on this cluster is missing")),
        ["us/b succeeded"]
    );
    assert!(repo.us.uid(&b).is_some() && repo.us.uid(&a).is_none());
}

#[test]
fn options_come_from_the_project_the_environment_and_the_release_and_the_command_line_wins() {
    let (repo, [a, b]) = (Repo::new(), ["a", "b"].map(config_map));
    repo.declare(&[("app", &[&settings(1), &a, &b])]);
    repo.prod("update").ok();
    let limit = |count: u32| json!({"options": {"maxDeletions": count}});
    let layers = with(&limit(0), json!({"environments": {"prod": limit(1)}}));
    repo.declare_with(&[("app", &[&settings(1)])], layers.clone());
    repo.without_writes("update --env prod").exits(1).says("the limit is 1").says("Nothing was changed.");
    repo.declare_with(&[("app", &[&settings(1)])], with(&layers, json!({"releases": {"app": limit(2)}})));
    repo.prod("diff").exits(10);
    repo.without_writes("update --env prod --max-deletions 0").exits(1).says("the limit is 0");
    repo.eu.sorts(&[], &[&a, &b], || repo.prod("update").ok());
}

#[test]
fn data_is_kept_unless_one_run_says_otherwise() {
    let (repo, data, other) = (Repo::new(), claim("data"), claim("other"));
    let volumes = json!([{"name": "a", "persistentVolumeClaim": {"claimName": "data"}}, {"name": "b", "persistentVolumeClaim": {"claimName": "other"}}]);
    let app = workload("Deployment", "app", with(&running(image("1")), json!({"volumes": volumes})));
    let [a, b, c] = ["a", "b", "c"].map(config_map);
    repo.declare(&[("app", &[&app, &data, &other, &a, &b, &c])]);
    repo.prod("update --wait").ok();
    repo.declare(&[("app", &[&other, &a, &b, &c])]);
    repo.eu.sorts(&[&data], &[&app], || repo.prod("update --wait").ok().says("--delete-data"));
    repo.eu.sorts(&[], &[&data], || repo.prod("update --keep-pvcs=false").ok());
    repo.prod("delete --release app --dry-run").ok().says("it holds data");
    repo.eu.sorts(&[], &[&other], || repo.prod("delete --release app --delete-pvcs").ok());
}

#[test]
fn a_given_tag_carries_on_without_a_write_and_two_environments_share_a_cluster() {
    let (repo, a) = (Repo::new(), config_map("a"));
    repo.eu.update(&[&a]);
    let staging = json!({"clusters": [{"context": "eu"}], "releases": {"app": {"namespace": repo.eu.unique("{env}")}}});
    let carried = json!({"prod": {"releases": {"app": {"tag": repo.eu.tag}}}, "staging": staging});
    repo.declare_with(&[("app", &[&a])], json!({"environments": carried}));
    repo.assert_settled();
    repo.eu.sorts(&[&a], &[], || repo.run("update --env staging").ok().never_says("warning"));
    assert!(repo.eu.uid(&inside(&a, &repo.eu.unique("staging"))).is_some());
    repo.without_writes("update --env prod").ok().never_says("warning");

    let both = json!({"releases": {"app": {"tag": repo.eu.tag}}, "environments": {"staging": staging}});
    repo.declare_with(&[("app", &[&a])], both);
    repo.without_writes("update --env staging").exits(1).says("so each would delete the other's objects");
}

#[test]
fn each_cluster_gets_one_discovery_and_one_search_however_many_releases_it_has() {
    let repo = Repo::new();
    let objects: Vec<(String, Value)> = (0..12).map(|n| (format!("r{n}"), config_map(&format!("r{n}")))).collect();
    let inputs: Vec<[&Value; 1]> = objects.iter().map(|(_, object)| [object]).collect();
    let releases: Vec<(&str, &[&Value])> =
        objects.iter().zip(&inputs).map(|((name, _), it)| (name.as_str(), &it[..])).collect();
    repo.declare_with(&releases, with(&in_two_stages(), needs("r1", &["r0"])));
    for (line, reads_state) in
        [("update", false), ("update", true), ("diff", true), ("status", true), ("history", true)]
    {
        let (_, requests) = repo.us.requests(|| repo.prod(line).ok());
        let count = |start: &str| requests.iter().filter(|it| it.uri.split('?').next() == Some(start)).count();
        let searches = usize::from(line != "history");
        assert_eq!([count("/apis"), count("/apis/apps/v1/deployments")], [1, searches], "{line}");
        // Beside the search, one list finds every tag's lock.
        assert!(!reads_state || count("/apis/coordination.k8s.io/v1/leases") == searches + 1, "{line}");
        assert!(line != "diff" || requests.iter().all(|it| !it.uri.contains(&format!("/namespaces/{}", repo.us.name))));
    }
}

#[test]
fn runs_without_env_ignore_the_deployfile_also_in_a_directory_input() {
    let (repo, a) = (Repo::new(), config_map("a"));
    repo.declare_with(
        &[("app", &[&a])],
        json!({"options": {"skipGc": true}, "releases": {"app": {"namespace": "absent"}}}),
    );
    repo.eu.write("deployfile.jsonnet", "import 'deployfile.libsonnet'");
    repo.eu.write("deployfile.libsonnet", "{ releases: {}, environments: {} }");
    repo.eu.write("old/deployfile.yaml", &settings(1).to_string());
    repo.eu.on_tag("update .").ok().says("2 created").never_says("deployfile");
    assert_eq!(repo.owner(&a), repo.eu.tag);
}

#[test]
fn a_tag_that_another_environment_has_released_is_not_used_unless_it_is_taken_over() {
    let (repo, a) = (Repo::new(), config_map("a"));
    // The kubeconfig of one job cannot tell where the other environment is.
    let declare = |prod: &str, staging: &str| {
        let on = |context| json!({"clusters": [{"context": context}]});
        let release = json!({"tag": repo.eu.tag, "namespace": repo.eu.unique("{env}")});
        repo.declare_with(
            &[("app", &[&a])],
            json!({"releases": {"app": release}, "environments": {"prod": on(prod), "staging": on(staging)}}),
        );
    };
    declare("eu", "elsewhere");
    repo.prod("update").ok();
    declare("elsewhere", "eu");
    for line in ["update", "update --take-over", "delete --all-releases"] {
        repo.without_writes(&format!("{line} --env staging")).exits(1).says("belongs to environment prod");
    }
    repo.run(&format!("update --env staging --allow-data-loss --take-over={}", repo.eu.tag)).ok();
    repo.without_writes("update --env staging").ok();
}
