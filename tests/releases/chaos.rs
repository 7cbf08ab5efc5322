//! Seeded rounds on one tag, in which a fifth of all requests fail. A first run is killed or paused at a random write,
//! and then updates, rollbacks and saved plans race for the lock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::process::Process;
use crate::support::http::Request;
use crate::support::objects::*;
use crate::support::proxy::{Fault, Hold, Proxy};
use crate::support::{Run, Site, rounds};

/// Rounds mostly wait for a lock to expire, so many are played at once.
const AT_ONCE_PER_CORE: usize = 6;

const FAULTS: [Fault; 7] = [
    Fault::Answer(500),
    Fault::Answer(503),
    Fault::Throttle(0),
    Fault::Drop,
    Fault::AnswerAfter(500),
    Fault::AnswerAfter(504),
    Fault::DropAfter,
];

#[derive(Clone, Default)]
struct Figures(Arc<Mutex<BTreeMap<&'static str, u64>>>);

impl Figures {
    fn count(&self, what: &'static str, has_happened: bool) {
        *self.0.lock().unwrap().entry(what).or_default() += u64::from(has_happened);
    }

    fn get(&self, what: &str) -> u64 {
        self.0.lock().unwrap().get(what).copied().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Command {
    Update,
    Rollback,
    SavedPlan,
}

/// One of the runs that compete in a round.
struct Contender {
    command: Command,
    line: String,
    /// Empty for a rollback.
    input: Vec<Value>,
}

struct Round {
    seed: u64,
    site: Site,
    random: Rng,
    figures: Figures,
    /// Every input that the round has made.
    releases: Vec<Vec<Value>>,
}

impl Round {
    fn release(&mut self) -> Vec<Value> {
        let mut objects = vec![config_map("anchor"), claim("anchor")];
        for name in ["a", "b", "c"] {
            let version = self.random.u8(..3).to_string();
            let all = [
                config_map_of(name, json!({"version": version})),
                secret(name, json!({"version": version})),
                claim(name),
                service(name, json!({"clusterIP": "None"})),
                deployment_of(name, json!({"image": version})),
                annotated(&job(name, &version), "deploy.gitops/on-immutable", "replace"),
            ];
            objects.extend(all.iter().filter(|_| self.random.bool()).map(|it| labelled(it, "version", &version)));
        }
        self.releases.push(objects.clone());
        objects
    }

    /// The installed release, with one object dropped and one added.
    fn small_change(&mut self) -> Vec<Value> {
        let mut objects = self.releases[1.min(self.releases.len() - 1)].clone();
        objects.pop_if(|last| last["metadata"]["name"] != "anchor");
        objects.push(claim(&format!("planned-{}", self.releases.len())));
        self.releases.push(objects.clone());
        objects
    }

    fn contender(&mut self, command: Command) -> Contender {
        let input = match command {
            Command::Rollback => Vec::new(),
            // A plan that changes much is nearly always refused once a rival has run.
            Command::SavedPlan if self.random.u8(..4) > 0 && !self.releases.is_empty() => self.small_change(),
            _ => self.release(),
        };
        let (site, objects) = (&self.site, input.iter().collect::<Vec<_>>());
        let line = match command {
            Command::Update => site.tagged_line("update --allow-data-loss", &objects),
            Command::Rollback => format!("rollback --gc-tag {}", site.tag),
            Command::SavedPlan => {
                let file = format!("plan-{}", self.releases.len());
                let saved = site.with(&format!("diff --allow-data-loss --plan-secrets --save-plan {file}"), &objects);
                assert!(matches!(saved.code, Some(0 | 10)), "seed {}: {}", self.seed, saved.output());
                format!("update --plan {file}")
            }
        };
        Contender { command, line: format!("{line} -o json"), input }
    }

    fn any_command(&mut self) -> Command {
        [Command::Update, Command::Rollback, Command::SavedPlan][self.random.usize(..3)]
    }

    /// `watch` sees each request first.
    fn faulty_proxy(&mut self, lease_seconds: u64, watch: impl Fn(&Request) + Send + Sync + 'static) -> Proxy {
        let (figures, dice) = (self.figures.clone(), Mutex::new(self.random.fork()));
        Proxy::with_lease_of(lease_seconds, &self.site, move |request| {
            watch(request);
            let mut dice = dice.lock().unwrap();
            let fault = (dice.u8(..5) == 0).then(|| FAULTS[dice.usize(..FAULTS.len())]);
            figures.count("requests", true);
            figures.count("faults", fault.is_some());
            fault.unwrap_or(Fault::None)
        })
    }

    /// The UID and the version of each object of the round's releases that exists, by its path.
    fn snapshot(&self) -> BTreeMap<String, (Value, Value)> {
        let paths: BTreeSet<String> = self.releases.iter().flatten().map(|it| self.site.path(it)).collect();
        let look = |path: String| {
            let metadata = self.site.lab.api.get(&path)["metadata"].take();
            let exists = metadata.is_object() && metadata["deletionTimestamp"].is_null();
            exists.then(|| (path, (metadata["uid"].clone(), metadata["labels"]["version"].clone())))
        };
        paths.into_iter().filter_map(look).collect()
    }

    /// Each revision's Secret, by its number.
    fn revisions(&self) -> BTreeMap<u64, Value> {
        let path = format!("/api/v1/namespaces/{}/secrets?labelSelector=deploy.gitops/revision", self.site.name);
        let number = |it: &Value| it["metadata"]["labels"]["deploy.gitops/revision"].as_str().unwrap().parse().unwrap();
        self.site.lab.api.get(&path)["items"].as_array().unwrap().iter().map(|it| (number(it), it.clone())).collect()
    }

    fn history(&self) -> BTreeMap<u64, String> {
        let status = |it: Value| it["metadata"]["labels"]["deploy.gitops/status"].as_str().unwrap().to_owned();
        self.revisions().into_iter().map(|(number, secret)| (number, status(secret))).collect()
    }

    /// What a run that succeeded has promised to be there.
    fn promised(&self, contender: &Contender, run: &Run) -> Vec<Value> {
        let mut objects = contender.input.clone();
        match contender.command {
            Command::Update => {}
            // It leaves alone what it did not plan to change, even if that has gone since.
            Command::SavedPlan => objects.retain(|it| {
                let name = format!(" {} {}", it["kind"].as_str().unwrap(), it["metadata"]["name"].as_str().unwrap());
                run.changes().iter().any(|change| change.ends_with(&name))
            }),
            // It runs no Job again.
            Command::Rollback => {
                let content = unpack(&self.revisions()[&revision(run).unwrap()]["data"]["content"]);
                objects = serde_json::from_str::<Value>(&content).unwrap()["objects"].as_array().unwrap().clone();
                objects.retain(|it| it["kind"] != "Job");
            }
        }
        objects
    }

    /// Starts the first run, and sends it `signal` at a random write. That write and the later ones are held back.
    fn strike(&mut self, first: &Contender, signal: &str) -> (Process, Proxy, Hold) {
        let (hold, writes, fatal_write) = (Hold::default(), AtomicU64::new(0), self.random.u64(..12));
        // A deletion does the most harm when it is late, so half of the runs go on until they send one.
        let (held, awaits_deletion) = (hold.clone(), self.random.bool());
        let proxy = self.faulty_proxy(3, move |request| {
            let is_due = is_write(request) && writes.fetch_add(1, Ordering::SeqCst) >= fatal_write;
            held.pass(request, if awaits_deletion { request.method == "DELETE" } else { is_due });
        });
        let mut process = Process::start(&proxy.site, &first.line);
        wait_until(|| hold.has_begun() || process.has_ended());
        process.signal(signal);
        self.figures.count(if signal == "KILL" { "kills" } else { "pauses" }, hold.has_begun());
        (process, proxy, hold)
    }

    fn play(mut self) {
        let (seed, site) = (self.seed, self.site.clone());
        // Every fifth round is a first install. The others have a release to roll back to.
        for _ in 0..if seed % 5 == 4 { 0 } else { 2 } {
            site.with("update --allow-data-loss", &Vec::from_iter(&self.release())).ok();
        }
        let theirs = |object: Value| as_kubecfg_left_it(&inside(&object, &site.name), &site.unique("other"));
        let foreign = [theirs(config_map("theirs")), theirs(claim("theirs")), claim("hand-made")];
        let foreign = foreign.map(|object| site.create(&object));
        let commands =
            [if seed < 2 { Command::Update } else { self.any_command() }, Command::Update, self.any_command()];
        let contenders = commands.map(|command| self.contender(command));
        let at_start = self.snapshot();

        let (mut first, first_proxy, hold) = self.strike(&contenders[0], ["KILL", "STOP"][seed as usize % 2]);
        let writes = Arc::new(AtomicU64::new(0));
        let counted = writes.clone();
        let proxy = self.faulty_proxy(15, move |request| {
            counted.fetch_add(is_write(request).into(), Ordering::SeqCst);
        });
        let mut rivals = [1, 2].map(|at| Process::start(&proxy.site, &contenders[at].line));
        // The first run's requests arrive in the middle of its rivals' work, or after all of it.
        let wake_at = if self.random.bool() { self.random.u64(..25) } else { u64::MAX };
        let mut have_ended = false;
        wait_until(|| {
            have_ended = rivals.iter_mut().all(Process::has_ended);
            have_ended || writes.load(Ordering::SeqCst) >= wake_at
        });
        let (before_waking, history_before_waking) = (have_ended.then(|| self.snapshot()), self.history());
        first.signal("CONT");
        hold.end();
        let runs: Vec<Run> = [first].into_iter().chain(rivals).map(Process::finish).collect();
        first_proxy.await_writes();

        let story: String = contenders
            .iter()
            .zip(&runs)
            .map(|(it, run)| format!("\n{}: {:?}\n{}", it.line, run.code, run.output()))
            .collect();
        let story = format!("seed {seed}, history {:?}{story}", self.history());
        self.check_outcomes(&contenders, &runs, &story);
        let (now, history) = (self.snapshot(), self.history());
        let ended = history_before_waking.iter().filter(|(_, status)| *status != "InProgress");
        for (number, status) in ended {
            assert!(history.get(number).is_none_or(|now| now == status), "revision {number} was rewritten: {story}");
        }
        // A run that was paused before it had the lock may rightly have the last word.
        let first_ran_last = revision(&runs[0]).is_some_and(|it| !history_before_waking.contains_key(&it))
            && !runs[0].output().contains("lost the tag's lock");
        for (path, before) in before_waking.iter().flatten().filter(|_| !first_ran_last) {
            assert_eq!(now.get(path), Some(before), "a late write landed on {path}: {story}");
        }

        let last = self.release();
        let (last, paths): (Vec<&Value>, BTreeSet<String>) = last.iter().map(|it| (it, site.path(it))).unzip();
        let converged = proxy.site.with("update --allow-data-loss", &last);
        assert_eq!(converged.code, Some(0), "{}\n{story}", converged.output());
        self.figures.count("lock takeovers", converged.stderr.contains("taking over from"));
        site.without_writes(|| site.with("update", &last)).ok();
        let (at_end, history) = (self.snapshot(), self.history());
        assert_eq!(at_end.keys().cloned().collect::<BTreeSet<_>>(), paths, "{story}");
        assert!(history.values().all(|status| status != "InProgress"), "{history:?}\n{story}");
        assert_eq!(history.values().last().unwrap(), "Succeeded", "{story}");

        // A Job is replaced when its image changes.
        let is_always_wanted = |path: &String| {
            !path.contains("/jobs/") && self.releases.iter().all(|it| it.iter().any(|it| site.path(it) == *path))
        };
        for (path, (uid, _)) in at_start.iter().filter(|(path, _)| is_always_wanted(path)) {
            assert_eq!(at_end[path].0, *uid, "{path} was deleted on the way: {story}");
        }
        assert_eq!(foreign.each_ref().map(|it| site.live(it)), foreign, "{story}");
        self.figures.count("rounds", true);
    }

    /// Each run ended for a good reason, and what the last one to succeed has promised is there.
    fn check_outcomes(&self, contenders: &[Contender], runs: &[Run], story: &str) {
        let history = self.history();
        for (at, (contender, run)) in contenders.iter().zip(runs).enumerate() {
            let reasons: &[&str] = match contender.command {
                Command::Update => &[],
                Command::Rollback => &["no earlier", "no history"],
                Command::SavedPlan => &["make a new plan"],
            };
            let is_refused = run.code == Some(1) && reasons.iter().any(|reason| run.output().contains(reason));
            let is_struck = at == 0 && (run.code.is_none() || run.output().contains("lost the tag's lock"));
            assert!(run.code == Some(0) || is_refused || is_struck, "run {at} failed: {story}");
            let status = revision(run).filter(|_| run.code == Some(0) && !is_struck).and_then(|it| history.get(&it));
            assert!(status.is_none_or(|status| status == "Succeeded"), "run {at} is not recorded: {story}");
            self.figures.count("lock takeovers", run.stderr.contains("taking over from"));
            self.figures.count("runs that woke without their lock", is_struck && run.code.is_some());
            self.figures.count("refused runs", is_refused);
            self.figures.count("rollbacks run", contender.command == Command::Rollback && run.code == Some(0));
            self.figures.count("saved plans run", contender.command == Command::SavedPlan && run.code == Some(0));
        }
        self.figures.count("races", true);
        let wrote =
            |(_, run): &(&Contender, &Run)| revision(run).is_some() && !run.output().contains("lost the tag's lock");
        let last = contenders.iter().zip(runs).filter(wrote).max_by_key(|(_, run)| revision(run));
        // A saved plan that a late write has stopped halfway promises nothing, and may have undone the run before it.
        let Some((contender, run)) = last.filter(|(_, run)| run.code == Some(0)) else { return };
        let now = self.snapshot();
        for object in self.promised(contender, run) {
            let (path, version) = (self.site.path(&object), &object["metadata"]["labels"]["version"]);
            assert_eq!(now.get(&path).map(|(_, version)| version), Some(version), "{path}: {story}");
        }
    }
}

/// The revision that a run has recorded.
fn revision(run: &Run) -> Option<u64> {
    serde_json::from_str::<Value>(&run.stdout).ok()?["revision"].as_u64()
}

fn is_write(request: &Request) -> bool {
    request.method != "GET" && !request.target.contains("dryRun")
}

/// For conditions that hold at the latest when a run ends, which its own timeout sees to.
fn wait_until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn nothing_is_lost_to_faults_kills_pauses_or_races() {
    let (rounds, next, figures) = (rounds(4), AtomicU64::new(0), Figures::default());
    let play = |seed| {
        Round { seed, site: Site::new(), random: Rng::with_seed(seed), figures: figures.clone(), releases: Vec::new() }
            .play()
    };
    let seeds = || std::iter::repeat_with(|| next.fetch_add(1, Ordering::SeqCst)).take_while(|seed| *seed < rounds);
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE_PER_CORE * std::thread::available_parallelism().unwrap().get().min(4) {
            scope.spawn(|| seeds().for_each(play));
        }
    });
    let all: Vec<String> = figures.0.lock().unwrap().iter().map(|(what, count)| format!("{what}: {count}")).collect();
    eprintln!("{}", all.join(", "));
    for what in ["faults", "kills", "pauses", "lock takeovers"] {
        assert!(figures.get(what) > 0, "the rounds had no {what}");
    }
}
