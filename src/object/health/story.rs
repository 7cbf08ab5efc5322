//! Why an object is not ready, as a few facts about its pods and its warning events.

use jiff::Timestamp;

use super::pods::{self, Crash};
use super::scene::{Member, Scene, created, last_seen};
use super::{join, without_numbers};
use crate::object::{Object, text};

/// Pods can be in more kinds of trouble than anyone will read about.
const FACTS_OF_PODS: usize = 4;
const FACTS_OF_EVENTS: usize = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fact {
    /// Stays the same while only counts, pod names and the phase of a crash loop change.
    pub key: String,
    pub text: String,
    /// A healthy rollout has it too.
    pub is_routine: bool,
    /// The last lines of a container.
    pub log: Vec<String>,
}

impl Fact {
    fn is_of_a_pod(&self) -> bool {
        !self.is_routine && self.text.starts_with("pod ")
    }
}

/// A fact before its Secrets are masked and its log is read.
#[derive(Debug)]
pub struct Finding<'a> {
    pub fact: Fact,
    /// The pod that the text quotes.
    pub pod: Option<&'a Object>,
    pub crash: Option<Crash>,
    pub is_old: bool,
}

/// `since` is when the release began. `with_output` admits termination messages, which containers write themselves.
pub fn findings<'a>(object: &'a Object, scene: &'a Scene, since: Timestamp, with_output: bool) -> Vec<Finding<'a>> {
    let is_recent = |time: Option<Timestamp>| time.is_some_and(|time| time.as_second() >= since.as_second());
    let mut members = scene.members(object);
    // An evicted pod lies around long after it has been replaced.
    let keeps_failures = object.id().is_job() || object.is("", "Pod");
    members.retain(|it| keeps_failures || it.pod["status"]["phase"] != "Failed" || is_recent(created(it.pod)));

    let (mut of_pods, mut of_events) = (Alike::default(), Alike::default());
    for &Member { pod, is_old } in &members {
        let troubles = pods::troubles(pod);
        let is_current_trouble = !is_old && !troubles.is_empty() && !pod.is_terminating();
        for event in scene.warnings(pod).into_iter().filter(|it| is_current_trouble && still_matters(it, pod)) {
            of_events.add_event(event, pod);
        }
        for trouble in troubles {
            let last_words = if with_output { &trouble.last_words } else { "" };
            let fact = Fact {
                key: format!("{is_old} {}", trouble.key),
                text: join([&trouble.summary, &trouble.message, last_words]),
                is_routine: trouble.is_routine,
                log: Vec::new(),
            };
            let noun = if is_old { "old pod" } else { "pod" };
            of_pods.add(noun, pod.name(), Finding { fact, pod: Some(pod), crash: trouble.crash, is_old });
        }
    }
    for subject in scene.current_sets(object).chain([object]).filter(|it| !it.is("", "Pod")) {
        let recent = scene.warnings(subject).into_iter().filter(|event| is_recent(last_seen(event)));
        recent.for_each(|event| of_events.add_event(event, subject));
    }

    let (routine, real): (Vec<_>, Vec<_>) = of_pods.findings().partition(|it| it.fact.is_routine);
    let (old, new): (Vec<_>, Vec<_>) = real.into_iter().take(FACTS_OF_PODS).partition(|it| it.is_old);
    let routine = routine.into_iter().take(if new.is_empty() { 2 } else { 0 });
    let (old_routine, new_routine): (Vec<_>, Vec<_>) = routine.partition(|it| it.is_old);
    let events = of_events.findings().take(FACTS_OF_EVENTS).collect();
    [new, new_routine, events, old, old_routine].into_iter().flatten().collect()
}

/// Whether a warning about a pod that is not ready still holds, and adds to what the pod's status says.
fn still_matters(event: &Object, pod: &Object) -> bool {
    let states = || pods::statuses(pod).map(|(container, _)| container);
    let has_started = states().any(|it| it["state"]["waiting"].is_null() || it["lastState"]["terminated"].is_object());
    let message = text(&event["message"]).trim_start_matches("Error: ");
    match text(&event["reason"]) {
        "BackOff" | "FailedScheduling" | "Evicted" => false,
        "FailedMount" | "FailedAttachVolume" | "FailedCreatePodSandBox" | "NetworkNotReady" => !has_started,
        "Failed" => {
            let obstacles: Vec<_> = pods::troubles(pod).into_iter().filter(|it| !it.message.is_empty()).collect();
            let is_said = obstacles.iter().any(|it| it.message == message);
            !obstacles.is_empty() && !is_said && !matches!(message, "ErrImagePull" | "ImagePullBackOff")
        }
        _ => true,
    }
}

/// Findings by their keys, each with its noun and the names of its subjects.
#[derive(Default)]
struct Alike<'a>(Vec<(&'static str, Vec<&'a str>, Finding<'a>)>);

impl<'a> Alike<'a> {
    fn add(&mut self, noun: &'static str, name: &'a str, finding: Finding<'a>) {
        match self.0.iter_mut().find(|(.., first)| first.fact.key == finding.fact.key) {
            Some((_, names, _)) => names.extend((names.last() != Some(&name)).then_some(name)),
            None => self.0.push((noun, vec![name], finding)),
        }
    }

    fn add_event(&mut self, event: &Object, subject: &'a Object) {
        let text = join([text(&event["reason"]), text(&event["message"]).trim()]);
        // The event of one replica names that pod, its address and its sandbox.
        let key = without_numbers(&text.replace(subject.uid(), "").replace(&format!("{}_", subject.name()), ""));
        let (fact, pod) = (Fact { key, text, ..Fact::default() }, Some(subject).filter(|it| it.is("", "Pod")));
        self.add("event on", subject.name(), Finding { fact, pod, crash: None, is_old: false });
    }

    fn findings(self) -> impl Iterator<Item = Finding<'a>> {
        self.0.into_iter().map(|(noun, names, mut finding)| {
            let others = if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { String::new() };
            finding.fact.text = format!("{noun} {}{others}: {}", names[0], finding.fact.text);
            finding
        })
    }
}

/// The `fresh` facts, and what the `earlier` ones knew of pods that have gone since.
pub fn supplemented(mut fresh: Vec<Fact>, mut earlier: Vec<Fact>) -> Vec<Fact> {
    let (has_trouble, has_log) = (fresh.iter().any(|it| it.is_of_a_pod()), fresh.iter().any(|it| !it.log.is_empty()));
    earlier.retain(|fact| if fact.log.is_empty() { !has_trouble && fact.is_of_a_pod() } else { !has_log });
    fresh.retain(|fact| earlier.iter().all(|other| other.key != fact.key));
    [fresh, earlier].concat()
}

/// The facts as lines to put under `why`, the object's own reason, without repeating it. `log_lines` limits each log.
pub fn lines(why: &str, facts: &[Fact], log_lines: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for fact in facts {
        let gist = fact.text.split_once(": ").map_or("", |(_, gist)| gist);
        let gist = gist.trim_start_matches("FailedCreate: Error creating: ");
        lines.extend((!why.contains(gist)).then(|| fact.text.clone()));
        lines.extend(fact.log[fact.log.len().saturating_sub(log_lines)..].iter().map(|line| format!("| {line}")));
    }
    lines
}

#[cfg(test)]
mod tests;
