use serde_json::json;

use super::Project;

const HEAD: &str = "version: 1\nname: shop\n";
const PROD: &str = "environments:\n  prod:\n    clusters: [{context: eu}]\n";

fn faults(text: &str) -> String {
    let failure = Project::parse(text, "deployfile.yaml").err().expect("the file has a fault");
    failure.0.iter().map(|problem| format!("{problem}\n")).collect()
}

fn with_releases(releases: &str) -> String {
    format!("{HEAD}releases:\n{releases}{PROD}")
}

#[test]
fn a_key_or_a_value_of_the_wrong_shape_gets_its_line_and_a_way_out() {
    let releases = "  api:\n    path: [a]\n    namespace: {env}\n    needs: db\n    extStr: {country: no}\n\
                    \x20   chart: {ref: x, version: 4.10, Values: []}\n  my.db:\n";
    insta::assert_snapshot!(faults(&with_releases(releases)), @"");
}

#[test]
fn a_file_that_is_no_deployfile_says_so() {
    let texts = [
        "",
        "a: 1\n---\nb: 2\n",
        "version: 2\nfuture: 1\n",
        "name: shop\nreleases: {}\nenvironments: {}\n",
        "[1]",
        &with_releases("  a: {paths: [a]}\n  a: {paths: [b]}\n"),
    ];
    insta::assert_snapshot!(texts.map(faults).concat(), @"");
}

#[test]
fn releases_and_clusters_that_cannot_work_are_refused_whichever_environment_is_used() {
    let clusters =
        "  dev:\n    clusters: [{stage: 1}, {context: a, inCluster: true}, {context: a}]\n    releases: {apo: false}\n";
    let texts = [
        with_releases("  a: {paths: [a], needs: [b]}\n  b: {paths: [a], needs: [c]}\n  c: {paths: [a], needs: [b]}\n"),
        with_releases("  a: {paths: [a], needs: [a]}\n"),
        with_releases(
            "  api: {paths: [a], needs: [dbs]}\n  db: {paths: ['-']}\n  e: {}\n  f: {paths: [a], namespace: '{region}'}\n",
        ),
        with_releases("  a: {paths: [a], tag: t}\n  b: {paths: [a], tag: t}\n  c: {paths: [a], tag: 'a b'}\n"),
        with_releases("  api: {paths: [a]}\n") + clusters,
    ];
    insta::assert_snapshot!(texts.map(|text| faults(&text)).concat(), @"");
}

#[test]
fn layers_merge_maps_replace_lists_and_leave_out_what_is_false() {
    let text = json!({
        "version": 1, "name": "shop", "options": {"wait": true, "timeout": "1m"},
        "releases": {
            "api": {"paths": ["a", "b"], "needs": ["db", "cache"], "extCode": {"x": 1}, "options": {"timeout": "3m"}},
            "cache": {"paths": ["c"]},
            "db": {"paths": ["{env}/{cluster}"]},
        },
        "environments": {"prod": {
            "options": {"timeout": "2m", "keepFailed": 1},
            "clusters": [{"context": "us", "stage": 2, "extStr": {"x": "us"}}, {"server": "https://me:secret@eu.test:1/"}],
            "releases": {"api": {"paths": ["c"]}, "cache": false},
        }},
    });
    let environment = Project::parse(&text.to_string(), "").ok().unwrap().environment("prod").unwrap();
    let seen: Vec<_> = environment.placements.iter().map(|it| json!([it.tag, it.needs, it.settings])).collect();
    let options = |timeout| json!({"wait": true, "timeout": timeout, "keepFailed": 1});
    assert_eq!(seen[0], json!(["shop.prod.db", [], {"paths": ["prod/eu.test:1"], "options": options("2m")}]));
    let api = json!({"paths": ["c"], "needs": ["db", "cache"], "extCode": {}, "extStr": {"x": "us"}, "options": options("3m")});
    assert_eq!((&seen[3], seen.len()), (&json!(["shop.prod.api", ["db"], api]), 4));
}

#[test]
fn long_tags_are_shortened_for_good_and_stay_apart() {
    let name = "r".repeat(60);
    let text = with_releases(&format!(
        "  {name}1: {{paths: [a]}}\n  {name}2: {{paths: [a]}}\n  {}: {{paths: [a]}}\n",
        &name[..53]
    ));
    let environment = Project::parse(&text, "").ok().unwrap().environment("prod").unwrap();
    // Deployed objects carry these, so the way they are made can never change.
    insta::assert_snapshot!(environment.placements.iter().map(|it| format!("{}\n", it.tag)).collect::<String>(), @"");
}
