//! Which manifests of a repository stay: those that a rule keeps, and all that those need. No I/O.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::{SignedDuration, Timestamp};

use super::inventory::{Inventory, Node};
use crate::registry::images::usage::Usage;
use crate::registry::images::{Kind, Reason, Rules, Verdict};

/// The start of 2013, before the first container image. Reproducible builds say 1970, 1980 or 2000.
const EARLIEST: Timestamp = Timestamp::constant(1_356_998_400, 0);
/// A builder's clock may be this far ahead. A later date would hold a place among the newest for ever.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(24);

/// A verdict for each manifest, the newest first. Given `earlier` verdicts, only what they prune too is pruned.
pub fn verdicts(inventory: &Inventory, usage: &Usage, rules: &Rules, earlier: Option<&[Verdict]>) -> Vec<Verdict> {
    let graph = Graph::new(inventory, rules);
    let mut kept = BTreeMap::new();
    graph.keep(&mut kept, |digest, node| user_of(&inventory.repository, digest, node, usage));
    let threshold = graph.oldest_of_newest(rules.keep_revisions);
    graph.keep(&mut kept, |digest, node| {
        let date = graph.dates.get(digest).copied();
        match date.filter(|_| node.is_named()) {
            None if node.is_named() => Some(Reason::Undated),
            Some(date) if rules.is_young(date) => Some(Reason::Young),
            Some(date) if threshold.is_some_and(|threshold| date >= threshold) => Some(Reason::Newest),
            _ => None,
        }
    });
    // What has no name of its own follows its index or its subject, whatever its date, unless it is young.
    graph.keep(&mut kept, |digest, node| match graph.dates.get(digest) {
        _ if node.is_named() => None,
        Some(date) if rules.is_young(*date) => Some(Reason::Young),
        _ if node.subjects().any(|subject| !inventory.nodes.contains_key(&subject)) => Some(Reason::SubjectElsewhere),
        _ => (node.tags.is_empty() && !graph.children.contains(digest)).then_some(Reason::Untagged),
    });
    if let Some(earlier) = earlier {
        let condemned: BTreeSet<_> =
            earlier.iter().filter(|it| it.reason.prunes()).map(|it| (it.digest.as_str(), &it.tags)).collect();
        graph.keep(&mut kept, |digest, node| (!condemned.contains(&(digest, &node.tags))).then_some(Reason::Changed));
    }
    let verdict = |(digest, node): (&String, &Node)| Verdict {
        kind: Kind::Manifest,
        repository: inventory.repository.clone(),
        tags: node.tags.clone(),
        digest: digest.clone(),
        created: graph.dates.get(digest.as_str()).copied(),
        size: Some(graph.size(node)),
        reason: kept.remove(digest.as_str()).unwrap_or(if node.is_named() {
            Reason::Unused
        } else {
            Reason::Dependent
        }),
        is_deleted: false,
    };
    let mut verdicts: Vec<Verdict> = inventory.nodes.iter().map(verdict).collect();
    verdicts.sort_by_key(|verdict| (Reverse(verdict.created), verdict.tags.is_empty()));
    verdicts
}

/// The order of deletion: an index before its children and an image before its signatures, so that a run which stops
/// leaves nothing broken.
pub fn waves(inventory: &Inventory, mut left: BTreeSet<&str>) -> Vec<Vec<String>> {
    let mut waves = Vec::new();
    while !left.is_empty() {
        let nodes = || left.iter().filter_map(|digest| Some((*digest, inventory.nodes.get(*digest)?)));
        let held: BTreeSet<&str> = nodes().flat_map(|(_, node)| node.children()).map(String::as_str).collect();
        let tops: Vec<_> = nodes().filter(|(digest, _)| !held.contains(digest)).collect();
        let is_free = |node: &Node| !node.subjects().any(|subject| left.contains(subject.as_str()));
        let free: Vec<_> = tops.iter().copied().filter(|(_, node)| is_free(node)).collect();
        // Tags can make two manifests each other's subject.
        let wave: Vec<&str> = if free.is_empty() { tops } else { free }.into_iter().map(|(digest, _)| digest).collect();
        if wave.is_empty() {
            break;
        }
        wave.iter().for_each(|digest| _ = left.remove(digest));
        waves.push(wave.into_iter().map(str::to_owned).collect());
    }
    waves
}

fn user_of(repository: &str, digest: &str, node: &Node, usage: &Usage) -> Option<Reason> {
    // Some nodes report the digest of the configuration as a container's image.
    let mut digests = [digest].into_iter().chain(node.manifest.config.as_deref());
    let by_tag = node.tags.iter().find_map(|tag| usage.of_tag(repository, tag));
    // A digest names the same image under any path that a mirror may give it.
    let by_digest = |digest| usage.of_digest(repository, digest).or_else(|| usage.of_digest_anywhere(digest));
    by_tag.or_else(|| digests.find_map(by_digest)).cloned()
}

struct Graph<'a> {
    nodes: &'a BTreeMap<String, Node>,
    /// Only those that can be believed.
    dates: BTreeMap<&'a str, Timestamp>,
    /// Everything that an index lists.
    children: BTreeSet<&'a str>,
    /// By subject.
    attachments: BTreeMap<String, Vec<&'a str>>,
}

impl<'a> Graph<'a> {
    fn new(Inventory { nodes, .. }: &'a Inventory, rules: &Rules) -> Self {
        let mut attachments: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (digest, node) in nodes {
            node.subjects().for_each(|subject| attachments.entry(subject).or_default().push(digest.as_str()));
            for child in &node.manifest.children {
                child.subject.iter().for_each(|it| attachments.entry(it.clone()).or_default().push(&child.digest));
            }
        }
        let children = nodes.values().flat_map(Node::children).map(String::as_str).collect();
        Self { nodes, dates: dates(nodes, rules.now), children, attachments }
    }

    /// Keeps each manifest for which `rule` has a reason, and then all that those need.
    fn keep(&self, kept: &mut BTreeMap<&'a str, Reason>, rule: impl Fn(&str, &Node) -> Option<Reason>) {
        let undecided = self.nodes.iter().filter(|(digest, _)| !kept.contains_key(digest.as_str()));
        let mut queue: VecDeque<(String, Reason)> =
            undecided.filter_map(|(digest, node)| Some((digest.clone(), rule(digest, node)?))).collect();
        while let Some((digest, reason)) = queue.pop_front() {
            let Some((digest, node)) = self.nodes.get_key_value(&digest) else { continue };
            if kept.contains_key(digest.as_str()) {
                continue;
            }
            kept.insert(digest, reason);
            let name = || node.tags.first().cloned().unwrap_or_else(|| digest.chars().take(19).collect());
            queue.extend(node.children().map(|child| (child.clone(), Reason::PartOf(name()))));
            let attachments = self.attachments.get(digest).into_iter().flatten();
            queue.extend(attachments.map(|attachment| ((*attachment).to_owned(), Reason::AttachedTo(name()))));
            // A fresh signature shows that an old image is about to be released.
            queue.extend(node.subjects().filter(|_| !node.is_named()).map(|it| (it, Reason::DescribedBy(name()))));
        }
    }

    /// The date of the last of the `count` newest images. All of that date stay, since none is known to be older.
    fn oldest_of_newest(&self, count: usize) -> Option<Timestamp> {
        // A release takes one place, even if its platforms and signatures have tags of their own.
        let named = || self.nodes.iter().filter(|(_, node)| node.is_named());
        let parts: BTreeSet<&String> = named().flat_map(|(_, node)| node.children()).collect();
        let releases = named().filter(|(digest, node)| !parts.contains(digest) && node.manifest.subject.is_none());
        let mut dates: Vec<Timestamp> = releases.filter_map(|(it, _)| self.dates.get(it.as_str()).copied()).collect();
        dates.sort_by_key(|date| Reverse(*date));
        dates.into_iter().take(count).next_back()
    }

    fn size(&self, node: &Node) -> u64 {
        let children = node.children().filter_map(|child| self.nodes.get(child));
        children.map(|child| child.manifest.size).fold(node.manifest.size, u64::saturating_add)
    }
}

/// An index is as new as its newest platform, and has no date unless each of them has one. An annotation can only make
/// an image newer, since builds copy it from their base or set it to the date of a commit.
fn dates(nodes: &BTreeMap<String, Node>, now: Timestamp) -> BTreeMap<&str, Timestamp> {
    let is_believable = |date: &Timestamp| *date >= EARLIEST && date.duration_since(now) <= CLOCK_SKEW;
    let mut dates = BTreeMap::new();
    loop {
        let known = dates.len();
        for (digest, node) in nodes {
            let platforms = node.manifest.children.iter().filter(|child| !child.is_attestation);
            let of_platforms: Option<Vec<Timestamp>> =
                platforms.map(|it| dates.get(it.digest.as_str()).copied()).collect();
            let built = of_platforms.and_then(|all| all.into_iter().max().or(node.built)).filter(is_believable);
            let annotated = node.manifest.annotated.filter(is_believable);
            // A signature has no other date, and is never pruned for its age.
            let is_attachment = !node.is_named() && node.subjects().next().is_some();
            let date = built.max(annotated).filter(|_| built.is_some() || is_attachment);
            dates.extend(date.map(|date| (digest.as_str(), date)));
        }
        if dates.len() == known {
            return dates;
        }
    }
}
