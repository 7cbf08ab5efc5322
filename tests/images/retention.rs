//! What stays in a registry for its age, its place or its ties to another image.

use serde_json::{Value, json};

use super::shelf::{NO_REVISIONS, Shelf, digest_of, hours_ago, reason};
use crate::lab::registry::digest;
use crate::support::objects::{pod, with};

#[test]
fn a_run_is_dry_until_confirmed_and_keeps_the_young_the_newest_and_the_undated() {
    let shelf = Shelf::new();
    for (tag, hours) in [("v1", 120), ("v2", 96), ("v3", 72), ("v4", 48), ("v5", 0)] {
        shelf.push(tag, hours);
    }
    shelf.put(Some("reproducible"), &shelf.manifest("reproducible", "1970-01-01T00:00:00Z"));
    shelf.registry.push(&shelf.repository, "undated");
    shelf.registry.push("other/app", "v1");

    let dry = shelf.site.without_writes(|| shelf.prune("")).ok().says("2 to prune, 5 kept").says("pass --confirm");
    let row = |tag: &str| {
        let line = dry.stdout.lines().find(|line| line.contains(tag)).unwrap();
        line.split_whitespace().skip(2).collect::<Vec<_>>().join(" ")
    };
    assert_eq!([row(":v1"), row(":v3")], ["5d 54 B to prune old and unused", "3d 54 B kept among the newest"]);
    assert_eq!(shelf.tags().len(), 7);
    shelf.prune("--keep-younger-than 100h --keep-tag-revisions 0").ok().says("1 to prune, 6 kept");

    let run = shelf.prune("--confirm -o json").ok().says("garbage collector frees their blobs");
    assert_eq!(run.json()["version"], 1);
    assert_eq!(run.json()["summary"], json!({"keep": 5, "prune": 2, "deleted": 2}));
    assert_eq!(["v5", "reproducible"].map(|tag| reason(&run, tag)), ["young", "no believable date"]);
    assert_eq!(shelf.tags(), ["reproducible", "undated", "v3", "v4", "v5"]);
    assert!(shelf.registry.fetch("other/app", "manifests/v1").is_some());

    let has_layer = || shelf.registry.fetch(&shelf.repository, &format!("blobs/{}", digest("v1"))).is_some();
    assert!(has_layer());
    shelf.assert_kept_images_pull(&run);
    assert!(!has_layer());
    shelf.prune("--confirm").ok().says("0 pruned, 5 kept");
}

#[test]
fn a_kept_digest_keeps_its_other_tags_its_children_and_its_signatures() {
    let shelf = Shelf::new();
    let attach = |subject: &Value, suffix: &str| {
        let tag = format!("{}{suffix}", digest_of(subject).replace(':', "-"));
        shelf.put(Some(&tag), &shelf.manifest(&tag, "0001-01-01T00:00:00Z"))
    };
    let refer = |subject: &Value| {
        let sbom = with(&shelf.manifest(digest_of(subject), &hours_ago(99)), json!({"subject": subject}));
        let sbom = shelf.put(None, &sbom);
        shelf.push_index(Some(&digest_of(subject).replace(':', "-")), &[&sbom]);
        sbom
    };
    let (shared, own, lost) =
        (shelf.push_untagged("shared", 50), shelf.push("v2-arm", 50), shelf.push_untagged("lost", 60));
    let provenance = shelf.put(None, &shelf.manifest("provenance", ""));
    let provenance = with(&provenance, json!({"platform": {"os": "unknown", "architecture": "unknown"}}));
    let (used, unused) =
        (shelf.push_index(Some("v2"), &[&shared, &own]), shelf.push_index(Some("v1"), &[&shared, &lost, &provenance]));
    shelf.push_index(Some("stable"), &[&shared, &own]);
    let elsewhere = json!({"digest": digest("in another repository")});
    let kept =
        [attach(&used, ".sig"), attach(&used, ".att"), attach(&own, ".sig"), refer(&used), attach(&elsewhere, ".sig")];
    let gone = [attach(&unused, ".sig"), refer(&unused), unused, lost, provenance];
    shelf.site.create(&pod("web", shelf.pod_spec(":v2")));

    let run = shelf.prune(&format!("{NO_REVISIONS} --confirm -o json")).ok();
    assert_eq!(shelf.tags(), ["stable", "v2", "v2-arm"]);
    assert!(kept.iter().chain([&shared]).all(|it| shelf.has(it)), "{}", run.stdout);
    assert!(!gone.iter().any(|it| shelf.has(it)), "{}", run.stdout);
    shelf.assert_kept_images_pull(&run);
}

#[test]
fn a_running_index_that_has_lost_its_tag_keeps_its_tagged_children() {
    let shelf = Shelf::new();
    let index = shelf.push_index(None, &[&shelf.push("v1-arm", 50)]);
    let docker = json!({
        "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
        "config": {"mediaType": "application/vnd.docker.container.image.v1+json"},
    });
    shelf.put(Some("docker"), &with(&shelf.manifest("docker", &hours_ago(50)), docker));
    shelf.site.create(&pod("web", shelf.pod_spec(&format!("@{}", digest_of(&index)))));
    let run = shelf.prune(&format!("{NO_REVISIONS} --confirm -o json")).ok();
    assert_eq!(shelf.tags(), ["v1-arm"]);
    shelf.assert_kept_images_pull(&run);
}

#[test]
fn a_tag_that_spells_the_images_own_digest_is_a_name_like_any_other() {
    let shelf = Shelf::new();
    for created in ["1970-01-01T00:00:00Z".to_owned(), hours_ago(90), hours_ago(50)] {
        let manifest = shelf.manifest(&created, &created);
        shelf.put(Some(&digest(&manifest.to_string()).replace(':', "-")), &manifest);
    }
    shelf.prune("--keep-tag-revisions 1 --confirm").ok().says("1 pruned, 2 kept").says("old and unused");
}

#[test]
fn a_platform_that_runs_by_digest_keeps_its_attestation_without_the_index() {
    let shelf = Shelf::new();
    let platform = shelf.push_untagged("amd64", 50);
    let describes = json!({
        "platform": {"os": "unknown", "architecture": "unknown"},
        "annotations": {"vnd.docker.reference.digest": digest_of(&platform)},
    });
    let attestation = with(&shelf.put(None, &shelf.manifest("provenance", "")), describes);
    let index = shelf.push_index(Some("v1"), &[&platform, &attestation]);
    shelf.site.create(&pod("web", shelf.pod_spec(&format!("@{}", digest_of(&platform)))));
    shelf.prune(&format!("{NO_REVISIONS} --confirm")).ok();
    assert_eq!([&platform, &attestation, &index].map(|it| shelf.has(it)), [true, true, false]);
}
