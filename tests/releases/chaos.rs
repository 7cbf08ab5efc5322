//! Seeded rounds in which a fifth of all requests fail, and the run is killed at a random point.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Run, Site, rounds};

/// Rounds mostly wait for a killed run's lock to expire, so several are played at once.
const AT_ONCE: u64 = 8;

const FAULTS: [Fault; 7] = [
    Fault::Answer(500),
    Fault::Answer(503),
    Fault::Throttle(0),
    Fault::Drop,
    Fault::AnswerAfter(500),
    Fault::AnswerAfter(504),
    Fault::DropAfter,
];

#[derive(Default)]
struct Figures {
    requests: AtomicU64,
    faults: AtomicU64,
    writes: AtomicU64,
    kills: AtomicU64,
    kills_holding_the_lock: AtomicU64,
}

fn release(random: &mut Rng) -> Vec<Value> {
    let mut objects = vec![config_map("anchor")];
    for name in ["a", "b", "c", "d"] {
        let version = random.u8(..3).to_string();
        let all = [
            config_map_of(name, json!({"version": version})),
            secret(name, json!({"version": version})),
            service(name, json!({"clusterIP": "None"})),
            deployment_of(name, json!({"image": version})),
            annotated(&job(name, &version), "deploy.gitops/on-immutable", "replace"),
        ];
        objects.extend(all.into_iter().filter(|_| random.bool()));
    }
    objects
}

fn play(seed: u64, total: &Figures) {
    let (site, mut random) = (Site::new(), Rng::with_seed(seed));
    let (old, new) = (release(&mut random), release(&mut random));
    let (old, new): (Vec<_>, Vec<_>) = (old.iter().collect(), new.iter().collect());
    // Every fourth round is a first install.
    if !seed.is_multiple_of(4) {
        site.update(&old);
    }
    site.with_tag("other").update(&[&config_map("theirs")]);
    site.create(&config_map("hand-made"));
    let foreign = || ["theirs", "hand-made"].map(|name| site.live(&config_map(name)));
    let before = foreign();

    let figures = Arc::new(Figures::default());
    let (counts, dice) = (figures.clone(), Mutex::new(random.fork()));
    let proxy = Proxy::new(&site, move |request| {
        let mut dice = dice.lock().unwrap();
        let fault = (dice.u8(..5) == 0).then(|| FAULTS[dice.usize(..FAULTS.len())]);
        counts.requests.fetch_add(1, Ordering::SeqCst);
        counts.faults.fetch_add(fault.is_some().into(), Ordering::SeqCst);
        counts.writes.fetch_add((request.method != "GET").into(), Ordering::SeqCst);
        fault.unwrap_or(Fault::None)
    });
    let (mut run, fatal_write) = (proxy.site.start("update", &new), random.u64(..20));
    while run.try_wait().unwrap().is_none() && figures.writes.load(Ordering::SeqCst) < fatal_write {
        std::thread::sleep(Duration::from_millis(1));
    }
    run.kill().unwrap();
    let run = Run::of_child(run);
    assert!(matches!(run.code, None | Some(0)), "seed {seed}: {}", run.output());
    let is_locked = site.state("Lease").iter().any(|lease| lease["spec"]["holderIdentity"].is_string());
    total.kills.fetch_add(run.code.is_none().into(), Ordering::SeqCst);
    total.kills_holding_the_lock.fetch_add(is_locked.into(), Ordering::SeqCst);

    let again = proxy.site.with("update", &new);
    assert_eq!(again.code, Some(0), "seed {seed}: {}", again.output());
    site.assert_settled(&new);
    let exists = |objects: &[&Value]| {
        objects.iter().filter(|it| site.uid(it).is_some()).map(|it| site.path(it)).collect::<BTreeSet<_>>()
    };
    assert_eq!(exists(&[&old[..], &new].concat()), new.iter().map(|it| site.path(it)).collect(), "seed {seed}");
    assert_eq!(foreign(), before, "seed {seed}");
    assert!(
        site.history().ends_with("Succeeded") && !site.history().contains("InProgress"),
        "seed {seed}: {}",
        site.history()
    );
    total.requests.fetch_add(figures.requests.load(Ordering::SeqCst), Ordering::SeqCst);
    total.faults.fetch_add(figures.faults.load(Ordering::SeqCst), Ordering::SeqCst);
}

#[test]
fn running_the_command_again_converges_with_nothing_orphaned_and_nothing_foreign_touched() {
    let (rounds, next, total) = (rounds(4), AtomicU64::new(0), Figures::default());
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                std::iter::repeat_with(|| next.fetch_add(1, Ordering::SeqCst))
                    .take_while(|seed| *seed < rounds)
                    .for_each(|seed| play(seed, &total))
            });
        }
    });
    let Figures { requests, faults, kills, kills_holding_the_lock, .. } = total;
    eprintln!(
        "{rounds} rounds, {faults:?} of {requests:?} requests failed, {kills:?} kills, {kills_holding_the_lock:?} holding the lock"
    );
    assert!(faults.into_inner() > 0 && kills.into_inner() > 0);
}
