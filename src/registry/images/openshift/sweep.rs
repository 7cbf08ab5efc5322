//! Which Images, links and blobs nothing needs once the streams are trimmed. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use super::Policy;
use super::facts::{Facts, origin, repository};
use super::trim::Trim;
use crate::object::Object;
use crate::registry::images::verdict::date;
use crate::registry::images::{Kind, Reason, Verdict};
use crate::registry::{Removal, is_digest};

const MANAGED: &str = "openshift.io/image.managed";

pub struct Sweep {
    /// One for each Image, or none if the run is limited to a namespace.
    pub verdicts: Vec<Verdict>,
    /// Manifest links, then layer links, then blobs.
    pub removals: Vec<Removal>,
}

/// `streams` are as they are after `trims`. Given `earlier` verdicts, only what they prune too is pruned.
pub fn sweep(streams: &[Object], trims: &[Trim], facts: &Facts, policy: &Policy, earlier: Option<&[Verdict]>) -> Sweep {
    let verdicts = if policy.namespace.is_some() { Vec::new() } else { judge(streams, trims, facts, policy, earlier) };
    let mut removals = links(streams, trims, facts, policy);
    let digests = |prunes| verdicts.iter().filter(move |it| it.reason.prunes() == prunes).map(|it| it.digest.as_str());
    let (pruned, kept): (BTreeSet<&str>, BTreeSet<&str>) = (digests(true).collect(), digests(false).collect());
    // A manifest is stored as a blob too.
    let unshared = &(&facts.blobs(&pruned) | &pruned) - &(&facts.blobs(&kept) | &kept);
    removals.extend(unshared.into_iter().filter(|it| is_digest(it)).map(|it| Removal::Blob { digest: it.to_owned() }));
    Sweep { verdicts, removals: removals.into_iter().collect() }
}

fn judge(
    streams: &[Object],
    trims: &[Trim],
    facts: &Facts,
    policy: &Policy,
    earlier: Option<&[Verdict]>,
) -> Vec<Verdict> {
    let mentioned: BTreeMap<&str, &Object> =
        streams.iter().flat_map(|stream| facts.mentions(stream).map(move |(digest, _)| (digest, stream))).collect();
    let oversized = trims.iter().flat_map(Trim::dropped).filter(|verdict| verdict.reason == Reason::OverSizeLimit);
    let oversized = facts.with_children(oversized.map(|verdict| verdict.digest.as_str()));
    let condemned: Option<BTreeSet<&str>> =
        earlier.map(|all| all.iter().filter(|it| it.reason.prunes()).map(|it| it.digest.as_str()).collect());
    let reason_to_keep = |digest: &str, image: &Object| {
        let in_stream = mentioned.get(digest).map(|stream| Reason::InStream(repository(stream)));
        // A push creates the Image first, so a young one may be about to enter a stream.
        let for_age = policy.rules.protects(date(&image["metadata"]["creationTimestamp"]));
        in_stream
            .or_else(|| facts.usage.of_digest_anywhere(digest).cloned())
            .or(for_age.filter(|_| !oversized.contains(digest)))
            .or((!policy.all && image.annotation(MANAGED) != Some("true")).then_some(Reason::Unmanaged))
    };
    let mut kept: BTreeMap<&str, Reason> = BTreeMap::new();
    kept.extend(
        facts.images.iter().filter_map(|(digest, image)| Some((digest.as_str(), reason_to_keep(digest, image)?))),
    );
    keep_children(&mut kept, facts);
    for digest in facts.images.keys().filter(|it| condemned.as_ref().is_some_and(|all| !all.contains(it.as_str()))) {
        kept.entry(digest).or_insert(Reason::Changed);
    }
    keep_children(&mut kept, facts);
    let verdict = |(digest, image): (&String, &Object)| Verdict {
        kind: Kind::Image,
        repository: String::new(),
        tags: Vec::new(),
        digest: digest.clone(),
        created: date(&image["metadata"]["creationTimestamp"]),
        size: facts.size(digest),
        reason: kept.remove(digest.as_str()).unwrap_or(Reason::InNoStream),
        is_deleted: false,
    };
    facts.images.iter().map(verdict).collect()
}

fn keep_children<'a>(kept: &mut BTreeMap<&'a str, Reason>, facts: &'a Facts) {
    for list in kept.keys().copied().collect::<Vec<_>>() {
        for child in facts.with_children([list]) {
            kept.entry(child).or_insert_with(|| Reason::PartOf(list.chars().take(19).collect()));
        }
    }
}

/// A link lets one repository serve a blob, so it goes when no image that stays in that repository needs it.
fn links(streams: &[Object], trims: &[Trim], facts: &Facts, policy: &Policy) -> BTreeSet<Removal> {
    // An entry that was tagged from another stream is pulled through that one's repository.
    let mut served: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for stream in streams {
        for (digest, origin) in facts.mentions(stream) {
            origin
                .into_iter()
                .chain([repository(stream)])
                .for_each(|path| served.entry(path).or_default().push(digest));
        }
    }
    let is_young = |image: &Object| policy.rules.protects(date(&image["metadata"]["creationTimestamp"])).is_some();
    let young: Vec<_> =
        facts.images.iter().filter(|(_, it)| is_young(it)).map(|(digest, it)| (origin(it), digest.as_str())).collect();
    let mut removals = BTreeSet::new();
    for trim in trims.iter().filter(|trim| trim.dropped().next().is_some()) {
        let path = repository(&trim.stream);
        let dropped = facts.with_children(trim.dropped().map(|verdict| verdict.digest.as_str()));
        let arriving = young.iter().filter(|(origin, it)| origin.as_ref() == Some(&path) && !dropped.contains(it));
        let mentioned = served.get(&path).into_iter().flatten().copied();
        let running = facts.usage.digests_in(&path).map(String::as_str);
        let staying = facts.with_children(mentioned.chain(running).chain(arriving.map(|(_, digest)| *digest)));
        for digest in (&dropped - &staying).into_iter().filter(|digest| is_digest(digest)) {
            removals.insert(Removal::Manifest { repository: path.clone(), digest: digest.to_owned() });
        }
        for digest in &facts.blobs(&dropped) - &facts.blobs(&staying) {
            removals.insert(Removal::LayerLink { repository: path.clone(), digest: digest.to_owned() });
        }
    }
    removals
}
