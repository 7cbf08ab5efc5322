mod folder;
mod layout;
mod variables;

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
    insta::assert_snapshot!(faults(&with_releases(releases)), @r#"
    this must be a string
      --> deployfile.yaml:9, at releases.api.chart.version
      hint: put the value in quotes
    unknown key "Values"
      --> deployfile.yaml:9, at releases.api.chart.Values
      hint: did you mean values?
    this must be a string
      --> deployfile.yaml:8, at releases.api.extStr.country
      hint: put the value in quotes
    this must be a string
      --> deployfile.yaml:6, at releases.api.namespace
      hint: a value that starts with `{` needs quotes
    this must be a list
      --> deployfile.yaml:7, at releases.api.needs
      hint: put it in [ ], or on a line that starts with `- `
    unknown key "path"
      --> deployfile.yaml:5, at releases.api.path
      hint: did you mean paths?
    this must be a map
      --> deployfile.yaml:10, at releases.my.db
      hint: nothing follows the key; check the indentation of the lines below it
    "my.db" is not a valid name
      --> deployfile.yaml:10, at releases.my.db
      hint: use letters, digits, '-' and '_', with a letter or digit at each end
    "#);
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
    insta::assert_snapshot!(texts.map(faults).concat(), @r#"
    the deployfile is empty
      --> deployfile.yaml
      hint: `deploy init` writes an example
    a deployfile is one document
      --> deployfile.yaml:3
      hint: remove the `---` above this line
    the deployfile has version 2, and this deploy reads 1
      --> deployfile.yaml:1, at version
      hint: upgrade deploy
    the key "version" is missing
      --> deployfile.yaml:1
      hint: start the file with `version: 1`
    this must be a map
      --> deployfile.yaml:1
      hint: write it as `key: value` lines, or as {key: value}
    the key "a" is given twice, and the later value replaces the first
      --> deployfile.yaml:5
      hint: remove one of them
    "#);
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
    insta::assert_snapshot!(texts.map(|text| faults(&text)).concat(), @r#"
    releases need each other in a circle: b -> c -> b
      --> deployfile.yaml:5, at releases.b.needs
      hint: remove one of these needs
    releases need each other in a circle: a -> a
      --> deployfile.yaml:4, at releases.a.needs
      hint: remove one of these needs
    release db: a release cannot read stdin
      --> deployfile.yaml:5, at releases.db.paths
      hint: write the objects to a file, and name that
    release e: it has no input
      --> deployfile.yaml:6, at releases.e
      hint: give it paths, a chart, or both
    release f: "{region}" is not a valid namespace
      --> deployfile.yaml:7, at releases.f.namespace
      hint: use up to 63 lower-case letters, digits and '-'. Only {env}, {cluster}, {release} and {instance} are filled in
    the deployfile has no release "dbs"
      --> deployfile.yaml:4, at releases.api.needs.0
      hint: did you mean db?
    release b: it has the same tag as release a, so each would delete the other's objects
      --> deployfile.yaml:5, at releases.b.tag
      hint: give each release a tag of its own
    release c: "a b" is not a valid tag
      --> deployfile.yaml:6, at releases.c.tag
      hint: use up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end
    the deployfile has no release "apo"
      --> deployfile.yaml:10, at environments.dev.releases.apo
      hint: did you mean api?
    the cluster has no context and no server
      --> deployfile.yaml:9, at environments.dev.clusters.0
      hint: give it one of them, or inCluster: true. The current context is never used
    inCluster is the pod's own cluster, so it takes no context and no server
      --> deployfile.yaml:9, at environments.dev.clusters.1
      hint: remove one or the other
    two clusters are named "a"
      --> deployfile.yaml:9, at environments.dev.clusters.2
      hint: remove one, or give it another name
    "#);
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
    insta::assert_snapshot!(environment.placements.iter().map(|it| format!("{}\n", it.tag)).collect::<String>(), @r"
    shop.prod.rrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrr
    shop.prod.rrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrr-8246889f3f
    shop.prod.rrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrr-687c845b6c
    ");
}

#[test]
fn a_chart_that_helm_knows_by_another_name_must_be_given_that_name() {
    assert!(faults(&with_releases("  web: {chart: {ref: c}, fromHelm: api}\n")).contains("releaseName"));
    for release in ["{chart: {ref: c}, fromHelm: web}", "{chart: {ref: c, releaseName: api}, fromHelm: api}"] {
        assert!(Project::parse(&with_releases(&format!("  web: {release}\n")), "").is_ok());
    }
}
