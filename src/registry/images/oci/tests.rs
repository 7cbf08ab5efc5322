//! The laws of pruning a repository, on seeded random ones, and the corners of its dates.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::decide::{verdicts, waves};
use super::inventory::{Inventory, Node};
use crate::registry::images::usage::Usage;
use crate::registry::images::{Reason, Rules, Verdict};
use crate::registry::{Child, Version};

const NOW: Timestamp = Timestamp::constant(1_700_000_000, 0);
const SEEDS: u64 = 400;

fn digest(number: usize) -> String {
    format!("sha256:{number:064x}")
}

fn hours_ago(hours: i64) -> Option<Timestamp> {
    Some(NOW - SignedDuration::from_hours(hours))
}

fn rules(keep_revisions: usize) -> Rules {
    Rules { now: NOW, keep_younger_than: Duration::from_secs(3600), keep_revisions }
}

fn node(tag: Option<String>, built: Option<Timestamp>, children: &[usize]) -> Node {
    let mut node = Node { tags: Vec::from_iter(tag), built, ..Node::default() };
    node.manifest.children =
        children.iter().map(|it| Child { digest: digest(*it), is_attestation: false, subject: None }).collect();
    node
}

fn inventory(nodes: impl IntoIterator<Item = Node>) -> Inventory {
    let nodes =
        nodes.into_iter().enumerate().map(|(number, node)| (digest(number), Node { digest: digest(number), ..node }));
    Inventory { repository: "app".to_owned(), nodes: nodes.collect(), ..Inventory::default() }
}

fn random(seed: u64) -> (Inventory, Usage, Rules) {
    let (mut rng, mut usage, mut nodes) = (fastrand::Rng::with_seed(seed), Usage::default(), Vec::new());
    for number in 0..rng.usize(1..25) {
        let tag = (rng.u8(..4) > 0).then(|| format!("v{number}"));
        let built = if rng.u8(..10) == 0 { Some(Timestamp::UNIX_EPOCH) } else { hours_ago(rng.i64(0..30)) };
        nodes.push(match rng.u8(..5) {
            0 if number > 0 => node(tag, None, &[rng.usize(..number), rng.usize(..number)]),
            1 => node(Some(format!("{}.sig", digest(rng.usize(..25)).replace(':', "-"))), None, &[]),
            _ => node(tag, built, &[]),
        });
        match rng.u8(..16) {
            0 => usage.insert("app", Version::Tag(format!("v{number}")), &Reason::InUse("it".into())),
            1 => usage.insert("app", Version::Digest(digest(number)), &Reason::InUse("it".into())),
            _ => {}
        }
    }
    (inventory(nodes), usage, rules(rng.usize(..3)))
}

fn pruned(verdicts: &[Verdict]) -> BTreeSet<&str> {
    verdicts.iter().filter(|it| it.reason.prunes()).map(|it| it.digest.as_str()).collect()
}

#[test]
fn nothing_in_use_or_reachable_from_a_kept_digest_is_pruned() {
    let mut total = 0;
    for seed in 0..SEEDS {
        let (inventory, usage, rules) = random(seed);
        let verdicts = verdicts(&inventory, &usage, &rules, None);
        let pruned = pruned(&verdicts);
        total += pruned.len();
        for (digest, node) in &inventory.nodes {
            if pruned.contains(digest.as_str()) {
                assert!(usage.of_digest("app", digest).is_none(), "seed {seed}");
                assert!(node.tags.iter().all(|tag| usage.of_tag("app", tag).is_none()), "seed {seed}");
                assert!(node.subjects().all(|subject| pruned.contains(subject.as_str())), "seed {seed}");
                assert!(node.built.is_none_or(|date| !rules.is_young(date)), "seed {seed}");
            } else {
                assert!(node.children().all(|child| !pruned.contains(child.as_str())), "seed {seed}");
            }
        }
    }
    assert!(total > 1000, "only {total} were pruned, so the law is hardly tried");
}

#[test]
fn asking_to_keep_more_or_looking_twice_never_prunes_more() {
    for seed in 0..SEEDS {
        let (inventory, usage, rules) = random(seed);
        let wider =
            Rules { keep_revisions: rules.keep_revisions + 1, keep_younger_than: Duration::from_secs(9000), ..rules };
        let (first, fewer) = (verdicts(&inventory, &usage, &rules, None), verdicts(&inventory, &usage, &wider, None));
        assert!(pruned(&fewer).is_subset(&pruned(&first)), "seed {seed}");
        assert_eq!(pruned(&verdicts(&inventory, &usage, &rules, Some(&fewer))), pruned(&fewer), "seed {seed}");
    }
}

#[test]
fn a_run_that_stops_after_any_wave_leaves_no_index_without_its_children() {
    for seed in 0..SEEDS {
        let (mut inventory, usage, rules) = random(seed);
        let verdicts = verdicts(&inventory, &usage, &rules, None);
        let waves = waves(&inventory, pruned(&verdicts));
        assert_eq!(waves.concat().len(), pruned(&verdicts).len(), "seed {seed}");
        for wave in waves {
            assert!(inventory.nodes.values().flat_map(Node::children).all(|it| !wave.contains(it)), "seed {seed}");
            inventory.nodes.retain(|digest, _| !wave.contains(digest));
        }
    }
}

/// In the order of `nodes`, with one revision kept.
fn reasons(nodes: Vec<Node>) -> Vec<Reason> {
    let mut verdicts = verdicts(&inventory(nodes), &Usage::default(), &rules(1), None);
    verdicts.sort_by_key(|verdict| verdict.digest.clone());
    verdicts.into_iter().map(|verdict| verdict.reason).collect()
}

#[test]
fn equal_dates_all_stay_and_a_future_one_takes_no_place() {
    let nodes = [-1000, 5, 5, 6].map(|hours| node(Some("v".into()), hours_ago(hours), &[]));
    assert_eq!(reasons(nodes.into()), [Reason::Undated, Reason::Newest, Reason::Newest, Reason::Unused]);
}

#[test]
fn an_annotation_gives_no_date_to_a_reproducible_build_or_its_index() {
    let mut platform = node(None, Some(Timestamp::UNIX_EPOCH), &[]);
    platform.manifest.annotated = hours_ago(50);
    let (index, newer) = (node(Some("v1".into()), None, &[0, 2]), node(Some("v2".into()), hours_ago(5), &[]));
    let part = Reason::PartOf("v1".into());
    assert_eq!(
        reasons(vec![platform, index, node(None, hours_ago(50), &[]), newer]),
        [part.clone(), Reason::Undated, part, Reason::Newest]
    );
}
