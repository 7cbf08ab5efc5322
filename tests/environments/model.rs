//! A seeded model of an environment on two clusters: updates, moves, renames and rollbacks, some of which fail or are
//! killed. After any command, repeated until it succeeds, both clusters are as the model says.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use serde_json::json;

use super::*;
use crate::support::rounds;

const RELEASES: usize = 3;
const OBJECTS: usize = 7;
const COMMANDS: usize = 8;

/// Each object that exists, with its release and its version. The first few never leave their releases.
type Objects = BTreeMap<usize, (usize, usize)>;

struct Model {
    repo: Repo,
    random: Rng,
    names: [String; RELEASES],
    /// The state after each rollout that is in effect, since the last rename.
    states: Vec<Objects>,
    /// A rollback does not delete what a release has taken over.
    taken_over: BTreeSet<usize>,
    log: Vec<String>,
}

fn manifest(number: usize, version: usize) -> Value {
    let (name, data) = (format!("o{number}"), json!({"version": version.to_string()}));
    if number % 3 == 2 { secret(&name, data) } else { config_map_of(&name, data) }
}

impl Model {
    fn objects(&self) -> &Objects {
        self.states.last().unwrap()
    }

    fn declare(&self) {
        let of_release = |release| {
            let own = self.objects().iter().filter(|(_, (owner, _))| *owner == release);
            own.map(|(number, (_, version))| manifest(*number, *version)).collect()
        };
        let manifests: Vec<Vec<Value>> = (0..RELEASES).map(of_release).collect();
        let inputs: Vec<Vec<&Value>> = manifests.iter().map(|it| it.iter().collect()).collect();
        let releases: Vec<(&str, &[&Value])> =
            self.names.iter().zip(&inputs).map(|(name, it)| (&**name, &it[..])).collect();
        let options = json!({"options": {"historySecrets": true, "keepSucceeded": -1}});
        let patch = with(&with(&in_two_stages(), options), needs(&self.names[1], &[&self.names[0]]));
        self.repo.declare_with(&releases, patch);
    }

    /// Changes one release, and adds, changes, moves or drops some of the other objects.
    fn edit(&mut self, version: usize) {
        let (mut objects, release) = (self.objects().clone(), self.random.usize(..RELEASES));
        objects.insert(release, (release, version));
        for number in RELEASES..OBJECTS {
            match self.random.usize(..6) {
                0 => drop(objects.remove(&number)),
                1 | 2 => {
                    let owner = self.random.usize(..RELEASES);
                    let was_elsewhere = |state: &Objects| state.get(&number).is_some_and(|(old, _)| *old != owner);
                    self.taken_over.extend(self.states.iter().any(was_elsewhere).then_some(number));
                    objects.insert(number, (owner, version));
                }
                _ => {}
            }
        }
        self.states.push(objects);
    }

    /// Runs `line` until it succeeds. The first try may be killed, or have an object's write refused.
    fn play(&mut self, line: &str) {
        let (fate, spared) = (self.random.usize(..4), self.random.usize(..14));
        self.log.push(format!("{line}: fate {fate} after {spared} writes, toward {:?}", self.objects()));
        let writes = Arc::new(AtomicUsize::new(0));
        let has_succeeded = match fate {
            0 | 1 => !self.repo.kill_at(line, move |_| writes.fetch_add(1, Ordering::SeqCst) >= spared),
            2 => {
                let proxies = [&self.repo.eu, &self.repo.us].map(|site| {
                    let writes = writes.clone();
                    Proxy::new(site, move |request| {
                        let is_of_an_object =
                            ["/configmaps", "/secrets/o"].iter().any(|it| request.target.contains(it));
                        let fails =
                            is_write(request) && is_of_an_object && writes.fetch_add(1, Ordering::SeqCst) == spared % 4;
                        if fails { Fault::Answer(403) } else { Fault::None }
                    })
                });
                self.repo.write_kubeconfig(&proxies[0].site, &proxies[1].site);
                let code = self.repo.prod(line).code;
                self.repo.write_kubeconfig(&self.repo.eu, &self.repo.us);
                code == Some(0)
            }
            _ => false,
        };
        if !has_succeeded {
            let run = self.repo.prod(line);
            assert_eq!(run.code, Some(0), "{:#?}\n{}", self.log, run.output());
        }
    }

    fn check(&self, is_rollback: bool) {
        for (site, number) in
            [&self.repo.eu, &self.repo.us].into_iter().flat_map(|it| (0..OBJECTS).map(move |n| (it, n)))
        {
            let (live, wanted) = (site.live(&manifest(number, 0)), self.objects().get(&number));
            if wanted.is_none() && is_rollback && self.taken_over.contains(&number) {
                continue;
            }
            let found = (!live.is_null()).then(|| json!([live["metadata"]["labels"][TAG], live["data"]["version"]]));
            let wanted = wanted.map(|(release, version)| {
                let version = if number % 3 == 2 { base64(&version.to_string()) } else { version.to_string() };
                json!([self.repo.tag(&self.names[*release]), version])
            });
            assert_eq!(found, wanted, "object {number} after {:#?}", self.log);
        }
    }
}

fn play(seed: u64) {
    let mut model = Model {
        repo: Repo::new(),
        random: Rng::with_seed(seed),
        names: std::array::from_fn(|release| format!("r{release}")),
        states: vec![(0..OBJECTS - 1).map(|number| (number, (number % RELEASES, 0))).collect()],
        taken_over: BTreeSet::new(),
        log: vec![format!("seed {seed}")],
    };
    model.declare();
    model.repo.prod("update").ok();
    for version in 1..=COMMANDS {
        let choice = model.random.usize(..10);
        let is_rollback = choice < 4 && model.states.len() > 1;
        if is_rollback {
            model.states.pop();
            model.play("rollback --all-releases");
        } else {
            if choice == 9 {
                let release = model.random.usize(..RELEASES);
                model.names[release] = format!("r{release}-{version}");
                // The new name has no revision to go back to.
                model.states = vec![model.objects().clone()];
                model.taken_over.extend(RELEASES..OBJECTS);
            } else {
                model.edit(version);
            }
            model.declare();
            model.play("update --prune-releases");
        }
        model.check(is_rollback);
    }
}

#[test]
fn after_any_command_that_is_repeated_until_it_succeeds_both_clusters_are_as_the_model_says() {
    (0..rounds(2)).for_each(play);
}
