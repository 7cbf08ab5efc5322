//! What stays in a registry for its age, its place or its ties to another image.

use serde_json::{Value, json};

use super::test_repository::{NO_REVISIONS, TestRepository, code, digest_of, hours_ago};
use crate::lab::registry::digest;
use crate::support::objects::{pod, with};

#[test]
fn a_run_is_dry_until_confirmed_and_keeps_the_young_the_newest_and_the_undated() {
    let repo = TestRepository::new();
    for (tag, hours) in [("v1", 120), ("v2", 96), ("v3", 72), ("v4", 48), ("v5", 0)] {
        repo.push(tag, hours);
    }
    repo.put(Some("reproducible"), &repo.manifest("reproducible", "1970-01-01T00:00:00Z"));
    repo.registry.push(&repo.repository, "undated");
    repo.registry.push("other/app", "v1");

    let dry = repo.site.without_writes(|| repo.prune("")).ok().says("2 to prune, 5 kept").says("pass --confirm");
    let row = |tag: &str| {
        let line = dry.stdout.lines().find(|line| line.contains(tag)).unwrap();
        line.split_whitespace().skip(2).collect::<Vec<_>>().join(" ")
    };
    assert_eq!([row(":v1"), row(":v3")], ["5d 67 B to prune old and unused", "3d 67 B kept among the newest"]);
    assert_eq!(repo.tags().len(), 7);
    repo.prune("--keep-younger-than 100h --keep-tag-revisions 0").ok().says("1 to prune, 6 kept");

    let run = repo.prune("--confirm -o json").ok().says("garbage collector frees their blobs");
    assert_eq!(run.json()["version"], 1);
    assert_eq!(run.json()["summary"], json!({"keep": 5, "prune": 2, "deleted": 2}));
    assert_eq!(["v5", "reproducible"].map(|tag| code(&run, tag)), ["young", "undated"]);
    assert_eq!(repo.tags(), ["reproducible", "undated", "v3", "v4", "v5"]);
    assert!(repo.registry.fetch("other/app", "manifests/v1").is_some());

    let has_layer = || repo.registry.fetch(&repo.repository, &format!("blobs/{}", digest("v1"))).is_some();
    assert!(has_layer());
    repo.assert_kept_images_pull(&run);
    assert!(!has_layer());
    repo.prune("--confirm").ok().says("0 pruned, 5 kept");
}

#[test]
fn a_kept_digest_keeps_its_other_tags_its_children_and_its_signatures() {
    let repo = TestRepository::new();
    let attach = |subject: &Value, suffix: &str| {
        let tag = format!("{}{suffix}", digest_of(subject).replace(':', "-"));
        repo.put(Some(&tag), &repo.manifest(&tag, "0001-01-01T00:00:00Z"))
    };
    let refer = |subject: &Value| {
        let sbom = with(&repo.manifest(digest_of(subject), &hours_ago(99)), json!({"subject": subject}));
        let sbom = repo.put(None, &sbom);
        repo.push_index(Some(&digest_of(subject).replace(':', "-")), &[&sbom]);
        sbom
    };
    let (shared, own, lost) =
        (repo.push_untagged("shared", 50), repo.push("v2-arm", 50), repo.push_untagged("lost", 60));
    let provenance = repo.put(None, &repo.manifest("provenance", ""));
    let provenance = with(&provenance, json!({"platform": {"os": "unknown", "architecture": "unknown"}}));
    let (used, unused) =
        (repo.push_index(Some("v2"), &[&shared, &own]), repo.push_index(Some("v1"), &[&shared, &lost, &provenance]));
    repo.push_index(Some("stable"), &[&shared, &own]);
    let elsewhere = json!({"digest": digest("in another repository")});
    let kept =
        [attach(&used, ".sig"), attach(&used, ".att"), attach(&own, ".sig"), refer(&used), attach(&elsewhere, ".sig")];
    let gone = [attach(&unused, ".sig"), refer(&unused), unused, lost, provenance];
    repo.site.create(&pod("web", repo.pod_spec(":v2")));

    let run = repo.prune(&format!("{NO_REVISIONS} --confirm -o json")).ok();
    assert_eq!(repo.tags(), ["stable", "v2", "v2-arm"]);
    assert!(kept.iter().chain([&shared]).all(|it| repo.has(it)), "{}", run.stdout);
    assert!(!gone.iter().any(|it| repo.has(it)), "{}", run.stdout);
    repo.assert_kept_images_pull(&run);
}

#[test]
fn a_running_index_that_has_lost_its_tag_keeps_its_tagged_children() {
    let repo = TestRepository::new();
    let index = repo.push_index(None, &[&repo.push("v1-arm", 50)]);
    let docker = json!({
        "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
        "config": {"mediaType": "application/vnd.docker.container.image.v1+json"},
    });
    repo.put(Some("docker"), &with(&repo.manifest("docker", &hours_ago(50)), docker));
    repo.site.create(&pod("web", repo.pod_spec(&format!("@{}", digest_of(&index)))));
    let run = repo.prune(&format!("{NO_REVISIONS} --confirm -o json")).ok();
    assert_eq!(repo.tags(), ["v1-arm"]);
    repo.assert_kept_images_pull(&run);
}

#[test]
fn a_tag_that_spells_the_images_own_digest_is_a_name_like_any_other() {
    let repo = TestRepository::new();
    for created in ["1970-01-01T00:00:00Z".to_owned(), hours_ago(90), hours_ago(50)] {
        let manifest = repo.manifest(&created, &created);
        repo.put(Some(&digest(&manifest.to_string()).replace(':', "-")), &manifest);
    }
    repo.prune("--keep-tag-revisions 1 --confirm").ok().says("1 pruned, 2 kept").says("old and unused");
}

#[test]
fn a_platform_that_runs_by_digest_keeps_its_attestation_without_the_index() {
    let repo = TestRepository::new();
    let platform = repo.push_untagged("amd64", 50);
    let describes = json!({
        "platform": {"os": "unknown", "architecture": "unknown"},
        "annotations": {"vnd.docker.reference.digest": digest_of(&platform)},
    });
    let attestation = with(&repo.put(None, &repo.manifest("provenance", "")), describes);
    let index = repo.push_index(Some("v1"), &[&platform, &attestation]);
    repo.site.create(&pod("web", repo.pod_spec(&format!("@{}", digest_of(&platform)))));
    repo.prune(&format!("{NO_REVISIONS} --confirm")).ok();
    assert_eq!([&platform, &attestation, &index].map(|it| repo.has(it)), [true, true, false]);
}
