//! The laws of pruning OpenShift's objects, on seeded random clusters.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::Policy;
use super::facts::{Facts, repository};
use super::sweep::sweep;
use super::trim::trim;
use crate::object::Object;
use crate::registry::images::usage::Usage;
use crate::registry::images::{Reason, Rules};
use crate::registry::{Removal, Version};

const IMAGES: usize = 14;

fn digest(number: usize) -> String {
    format!("sha256:{number:064x}")
}

fn random_date(rng: &mut fastrand::Rng) -> &'static str {
    if rng.u8(..8) == 0 { "2024-01-01T11:59:00Z" } else { "2023-01-01T00:00:00Z" }
}

fn random_image(number: usize, rng: &mut fastrand::Rng) -> Object {
    let mut image = json!({"metadata": {"name": digest(number), "creationTimestamp": random_date(rng)}});
    if number > 0 && rng.u8(..4) == 0 {
        image["dockerImageManifests"] = json!([{"digest": digest(rng.usize(..number))}]);
    } else {
        image["dockerImageLayers"] = json!([{"name": digest(rng.usize(100..106))}, {"name": digest(200 + number)}]);
    }
    Object(image)
}

fn random_stream(name: &str, rng: &mut fastrand::Rng) -> Object {
    let tags = ["a", "b"].map(|tag| {
        let entry = |_| json!({"image": digest(rng.usize(..IMAGES + 2)), "created": random_date(rng)});
        json!({"tag": tag, "items": (0..4).map(entry).collect::<Value>()})
    });
    Object(json!({"metadata": {"namespace": "n", "name": name}, "status": {"tags": tags}}))
}

#[test]
fn nothing_that_a_kept_entry_or_a_running_digest_needs_is_removed() {
    let mut total = 0;
    for seed in 0..300 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (running, mut usage) = (digest(rng.usize(..IMAGES)), Usage::default());
        usage.insert("n/one", Version::Digest(running.clone()), &Reason::InUse("it".into()));
        let facts = Facts::new((0..IMAGES).map(|number| random_image(number, rng)).collect(), &[], usage);
        let (now, keep_younger_than) = ("2024-01-01T12:00:00Z".parse().unwrap(), Duration::from_secs(3600));
        let rules = Rules { now, keep_younger_than, keep_revisions: rng.usize(..3) };
        let policy = Policy { rules, namespace: None, all: true, by_size: false };
        let trims = ["one", "two"].map(|name| trim(&random_stream(name, rng), &facts, &policy, None));
        let streams = trims.each_ref().map(|trim| trim.stream.clone());
        let swept = sweep(&streams, &trims, &facts, &policy, None);
        let pruned: BTreeSet<_> = swept.verdicts.iter().filter(|it| it.reason.prunes()).map(|it| &*it.digest).collect();
        total += swept.removals.len();
        for stream in &streams {
            let images = facts.with_children(
                facts.mentions(stream).map(|it| it.0).chain((stream.name() == "one").then_some(&*running)),
            );
            assert!(images.is_disjoint(&pruned), "seed {seed}");
            let needed = &facts.blobs(&images) | &images;
            for removal in &swept.removals {
                let (path, digest) = match removal {
                    Removal::Manifest { repository, digest } | Removal::LayerLink { repository, digest } => {
                        (repository.clone(), digest)
                    }
                    Removal::Blob { digest } => (repository(stream), digest),
                };
                assert!(path != repository(stream) || !needed.contains(&**digest), "seed {seed}: {removal}");
            }
        }
    }
    assert!(total > 1000, "only {total} were removed, so the law is hardly tried");
}
