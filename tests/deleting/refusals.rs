//! Runs that stop before their first write, or before collecting.

use serde_json::json;

use crate::support::objects::*;
use crate::support::{Run, Site, TAG};

#[test]
fn an_empty_input_is_refused() {
    let site = Site::new();
    site.update(&[&config_map("a")]);
    for (name, text) in
        [("empty.yaml", ""), ("comment.yaml", "# nothing\n---\n"), ("empty.json", "{}"), ("empty.jsonnet", "[]")]
    {
        site.write(name, text);
        site.without_writes(|| site.on_tag(&format!("update {name}"))).exits(1).says("--allow-empty");
    }
    site.without_writes(|| Run::of(&mut site.command(&format!("update --gc-tag {} -", site.tag))))
        .exits(1)
        .says("--allow-empty");
    site.on_tag("diff empty.yaml").exits(1).says("- ConfigMap").says("--allow-empty");
    site.on_tag("update").exits(2);
    site.without_writes(|| site.on_tag("delete empty.yaml")).exits(1);
    site.sorts(&[], &[&config_map("a")], || site.on_tag("update --allow-empty empty.yaml").ok());
}

#[test]
fn another_tags_object_is_refused_until_it_is_taken_over() {
    let site = Site::new();
    let other = site.with_tag("other");
    other.update(&[&config_map_of("a", json!({"theirs": "1"})), &config_map("b")]);
    let input = [&config_map("a"), &config_map("new")];
    site.without_writes(|| site.with("update", &input)).exits(1).says(&format!("--take-over={}", other.tag));
    site.without_writes(|| site.with("update --take-over=third", &input)).exits(1);
    site.sorts(&[&config_map("a")], &[], || site.with("update --take-over", &input).ok());
    let live = site.live(&config_map("a"));
    assert_eq!((&live["metadata"]["labels"][TAG], &live["data"]), (&json!(site.tag), &json!({"key": "value"})));
    site.sorts(&[&config_map("a")], &[], || other.update(&[&config_map("b")]));
}

#[test]
fn two_tags_can_declare_the_same_namespace_and_the_first_keeps_it() {
    let site = Site::new();
    let (other, shared) = (site.with_tag("other"), namespace(&site.unique("shared")));
    let [first, second] = ["first", "second"].map(|name| inside(&config_map(name), &site.unique("shared")));
    site.update(&[&shared, &first]);
    other.update(&[&shared, &second]).says("warning: Namespace").says("stays with it");
    assert_eq!(site.live(&shared)["metadata"]["annotations"][TAG], site.tag);
    other.assert_settled(&[&shared, &second]);
    site.sorts(&[&shared, &second], &[&first], || site.on_tag("delete --allow-cascade").exits(1).says(&other.tag));
    site.sorts(&[&shared], &[&second], || other.with("delete", &[&shared, &second]).exits(1));
}

#[test]
fn a_limit_on_deletions_refuses_the_run() {
    let site = Site::new();
    let all = ["a", "b", "c", "d"].map(config_map);
    site.update(&all.each_ref());
    for limit in ["1", "49%", "0"] {
        site.without_writes(|| site.with(&format!("update --max-deletions {limit}"), &[&all[0], &all[1]]))
            .exits(1)
            .says("--max-deletions");
    }
    site.with("update --max-deletions 50%", &[&all[0], &all[1]]).ok().says("2 deleted");
    site.with("update --max-deletions 1", &[&all[0]]).ok().says("1 deleted");
}

#[test]
fn a_failed_apply_collects_nothing_and_the_next_good_run_collects_what_it_created() {
    let site = Site::new();
    let (kept, old, stray) = (config_map("kept"), config_map("old"), config_map("stray"));
    site.update(&[&kept, &old]);
    let invalid = service("invalid", json!({"ports": [{"port": 0}]}));
    let run =
        site.sorts(&[&old], &[], || site.with("update", &[&kept, &stray, &invalid, &deployment("later")]).exits(1));
    let expected = "+ ConfigMap SITE/stray  created
✗ Service SITE/invalid  failed
  Deployment SITE/later  not created
  ConfigMap SITE/old  not deleted

1 created, 1 unchanged, 1 failed, 2 not attempted (revision 2)
";
    assert_eq!(run.stdout.replace(&site.name, "SITE"), expected);
    run.says("error: Service").says("spec.ports[0].port").says("--> app-");
    site.sorts(&[&kept], &[&old, &stray], || site.update(&[&kept]));
}
