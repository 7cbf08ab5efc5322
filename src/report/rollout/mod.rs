//! What a command did, or would do, to each release of a rollout, and how that is printed.

mod listener;
pub mod results;

use std::path::PathBuf;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use serde_json::{Value, json};

pub use listener::Labeller;

use self::results::Outcome;
use super::preview::{self, Format, Part, Preview};
use super::text::{self, inert, table};
use super::{JSON_VERSION, outcome};
use crate::plan::Plan;
use crate::problem::{Failure, Problem, Result};

const FOLDER_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// One release on one cluster.
#[derive(Clone, Default)]
pub struct Subject {
    /// Like `api`, or `eu/api` if the environment has several clusters. It is empty for a release on its own.
    pub label: String,
    pub release: String,
    pub cluster: String,
    pub tag: String,
    pub context: Option<String>,
    pub server: Option<String>,
}

#[derive(Default)]
pub struct Report {
    /// `None` for a release on its own.
    pub environment: Option<String>,
    pub entries: Vec<Entry>,
    /// The releases that have left the deployfile, and stay deployed.
    pub left: Vec<Subject>,
    /// Those that belong to no single release.
    pub errors: Vec<Problem>,
}

pub struct Entry {
    pub subject: Subject,
    pub ending: Ending,
}

pub enum Ending {
    Planned {
        plan: Box<Plan>,
        errors: Vec<Problem>,
        removes_history: bool,
    },
    Ran(Box<Outcome>),
    /// None of its objects was touched.
    Refused(Vec<Problem>),
    NotStarted(String),
}

impl Subject {
    fn is_alone(&self) -> bool {
        self.label.is_empty()
    }

    /// The same problems, each led by the release's label.
    pub fn own(&self, failure: Failure) -> Failure {
        Failure(failure.0.into_iter().map(|problem| labelled(&self.label, problem)).collect())
    }

    fn json(&self) -> Value {
        json!({"release": self.release, "cluster": self.cluster, "tag": self.tag, "context": self.context, "server": self.server})
    }

    pub fn title(&self) -> String {
        format!("release {} on {}", self.release, self.cluster)
    }

    pub fn line(&self, text: &str) -> String {
        inert(&format!("[{}] {text}", self.label)) + "\n"
    }

    /// For a stream of YAML.
    pub fn comment(&self) -> String {
        format!("# {}\n", inert(&self.title()))
    }

    /// Where its objects are exported to. A cluster that is named after its context may have any characters.
    pub fn folder(&self) -> PathBuf {
        let cluster = percent_encoding::utf8_percent_encode(&self.cluster, FOLDER_ESCAPES).to_string();
        (self.label != self.release).then_some(&cluster).into_iter().chain([&self.release]).collect()
    }
}

fn labelled(label: &str, problem: Problem) -> Problem {
    if label.is_empty() { problem } else { Problem { what: format!("[{label}] {}", problem.what), ..problem } }
}

impl Entry {
    fn problems(&self) -> &[Problem] {
        match &self.ending {
            Ending::Planned { errors, .. } | Ending::Refused(errors) => errors,
            Ending::Ran(outcome) => &outcome.problems,
            Ending::NotStarted(_) => &[],
        }
    }

    pub fn has_succeeded(&self) -> bool {
        self.problems().is_empty() && matches!(self.ending, Ending::Planned { .. } | Ending::Ran(_))
    }

    fn removes_history(&self) -> bool {
        matches!(self.ending, Ending::Planned { removes_history: true, .. })
    }

    fn created_namespaces(&self) -> Option<Vec<String>> {
        match &self.ending {
            Ending::Planned { plan, .. } => Some(plan.undeclared_namespaces()),
            Ending::Ran(outcome) => Some(outcome.created_namespaces.clone()),
            Ending::Refused(_) | Ending::NotStarted(_) => None,
        }
    }

    /// A release on its own has none.
    fn title(&self) -> String {
        let namespaces = self.created_namespaces().into_iter().flatten();
        let created: String = namespaces.map(|name| format!(", creating its namespace {name}")).collect();
        let removed = if self.removes_history() { ", removing its history" } else { "" };
        if self.subject.is_alone() { String::new() } else { self.subject.title() + &created + removed }
    }

    fn result(&self) -> &'static str {
        match self.ending {
            Ending::Planned { .. } if self.has_succeeded() => "planned",
            Ending::Ran(_) if self.has_succeeded() => "succeeded",
            Ending::Ran(_) => "failed",
            Ending::Planned { .. } | Ending::Refused(_) => "refused",
            Ending::NotStarted(_) => "not started",
        }
    }
}

impl Report {
    pub fn new(environment: Option<String>) -> Self {
        Self { environment, ..Self::default() }
    }

    /// Stands in for a report that could not be made, so that a failure never looks like an empty result.
    pub fn of_failure(environment: Option<String>, failure: Failure) -> Self {
        Self { errors: failure.0, ..Self::new(environment) }
    }

    /// For a plan that no run has made, such as the comparison of two revisions.
    pub fn of_plan(plan: Plan) -> Self {
        let ending = Ending::Planned { plan: Box::new(plan), errors: Vec::new(), removes_history: false };
        Self { entries: vec![Entry { subject: Subject::default(), ending }], ..Self::default() }
    }

    /// Whether any release has got as far as its first step.
    pub fn has_run(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.ending, Ending::Ran(_)))
    }

    /// Whether there is nothing to print but its problems.
    fn is_only_problems(&self) -> bool {
        match &self.entries[..] {
            [] => !self.errors.is_empty(),
            [only] => only.subject.is_alone() && matches!(only.ending, Ending::Refused(_) | Ending::NotStarted(_)),
            _ => false,
        }
    }

    pub fn has_writes(&self) -> bool {
        self.entries
            .iter()
            .any(|it| it.removes_history() || matches!(&it.ending, Ending::Planned { plan, .. } if plan.has_writes()))
    }

    /// Every release's problems, each with its label, and then those of the whole.
    pub fn problems(&self) -> Vec<Problem> {
        let own = self.entries.iter().flat_map(|entry| entry.subject.own(Failure(entry.problems().to_vec())).0);
        own.chain(self.errors.iter().cloned()).collect()
    }

    /// Gives `show` each plan as a part of one preview.
    fn with_parts<T>(&self, options: preview::Options, show: impl FnOnce(&[Part]) -> T) -> T {
        let errors: Vec<Failure> =
            self.entries.iter().map(|it| it.subject.own(Failure(it.problems().to_vec()))).collect();
        let no_plan = Plan::default();
        let parts = self.entries.iter().zip(&errors).map(|(entry, errors)| {
            let plan = if let Ending::Planned { plan, .. } = &entry.ending { plan } else { &no_plan };
            Part { title: entry.title(), preview: Preview::new(plan, options), errors: &errors.0 }
        });
        show(&parts.collect::<Vec<_>>())
    }

    pub fn preview_text(&self, options: preview::Options, colour: bool) -> String {
        self.with_parts(options, |parts| preview::text_of_all(parts, colour))
    }

    /// Returns whether any release would change.
    pub fn print_preview(&self, format: Format, options: preview::Options, labeller: &Labeller) -> Result<bool> {
        self.with_parts(options, |parts| {
            let hidden: usize = parts.iter().map(|part| part.preview.hidden).sum();
            if hidden > 0 {
                labeller.warn(preview::hidden_warning(hidden));
            }
            if format == Format::Json {
                let document = |(entry, part): (&Entry, &Part)| match entry.ending {
                    Ending::Planned { .. } => part.preview.json(),
                    _ => json!({}),
                };
                self.print_entries(self.entries.iter().zip(parts).map(document).collect(), labeller)?;
            } else if self.is_only_problems() {
                preview::print_failure(format, &self.problems(), labeller.console())?;
            } else {
                preview::print_all(parts, self.environment.as_deref(), &self.errors, format, labeller.console())?;
            }
            Ok(parts.iter().any(|part| part.preview.has_differences())
                || self.entries.iter().any(Entry::removes_history))
        })
    }

    /// In text, each finished write has been printed as it happened.
    pub fn print_outcomes(&self, format: outcome::Format, labeller: &Labeller) -> Result<()> {
        if format == outcome::Format::Json {
            let document = |entry: &Entry| match &entry.ending {
                Ending::Ran(outcome) => outcome::document(outcome),
                Ending::NotStarted(why) => json!({"reason": why}),
                _ => json!({}),
            };
            return self.print_entries(self.entries.iter().map(document).collect(), labeller);
        }
        match &self.entries[..] {
            _ if self.is_only_problems() => Ok(()),
            [Entry { subject, ending: Ending::Ran(outcome) }] if subject.is_alone() => {
                outcome::print_text(outcome, labeller.console())
            }
            _ => self.print_table(labeller),
        }
    }

    fn print_table(&self, labeller: &Labeller) -> Result<()> {
        let (mut text, colour) = (String::new(), labeller.console().colours_stdout());
        let mut rows = vec![["RELEASE", "CLUSTER", "RESULT", "DETAILS"].map(str::to_owned)];
        for entry @ Entry { subject, ending } in &self.entries {
            let details = match ending {
                Ending::Ran(outcome) => {
                    let rollback = outcome.rollback.as_ref();
                    let all = [outcome].into_iter().chain(rollback.map(|(_, rollback)| rollback));
                    text.extend(all.map(|it| outcome::leftovers(it, &format!("[{}] ", subject.label), colour)));
                    let back =
                        rollback.map(|(to, it)| format!("; rollback to revision {to}: {}", outcome::sentence(it)));
                    outcome::sentence(outcome) + &back.unwrap_or_default()
                }
                Ending::NotStarted(why) => why.clone(),
                _ => "none of its objects was touched".to_owned(),
            };
            rows.push([subject.release.clone(), subject.cluster.clone(), entry.result().to_owned(), details]);
        }
        let has_lines =
            self.entries.iter().any(|it| matches!(&it.ending, Ending::Ran(outcome) if !outcome.entries.is_empty()));
        labeller.console().print(&format!("{text}{}{}", if has_lines { "\n" } else { "" }, table(&rows)))
    }

    fn print_entries(&self, documents: Vec<Value>, labeller: &Labeller) -> Result<()> {
        let complete = |(entry, mut document): (&Entry, Value)| {
            document["result"] = json!(entry.result());
            if let Some(namespaces) = entry.created_namespaces() {
                document["createdNamespaces"] = json!(namespaces);
            }
            if entry.removes_history() {
                document["removesHistory"] = json!(true);
            }
            labeller.release_json(&entry.subject, document, entry.problems())
        };
        self.print_json(self.entries.iter().zip(documents).map(complete).collect(), &self.problems(), labeller)
    }

    /// The one document of a command. For a release on its own, that is the release's.
    pub fn print_json(&self, mut releases: Vec<Value>, errors: &[Problem], labeller: &Labeller) -> Result<()> {
        if self.environment.is_none() {
            let mut document = releases.pop().unwrap_or_default();
            document["version"] = json!(JSON_VERSION);
            return labeller.console().print(&labeller.console().json_of_release(document, errors));
        }
        let left: Vec<Value> = self.left.iter().map(Subject::json).collect();
        let document = json!({"version": JSON_VERSION, "environment": self.environment, "releases": releases, "leftReleases": left});
        labeller.console().print(&labeller.console().json_with_problems(document, errors))
    }

    /// The text of each release under its title. One that does not end a line is put beside it.
    pub fn print_sections(sections: Vec<(&Subject, String)>, labeller: &Labeller) -> Result<()> {
        let colour = labeller.console().colours_stdout();
        let (mut text, mut follows_section) = (String::new(), false);
        for (subject, body) in sections {
            let (title, is_section) = (inert(&subject.title()), body.ends_with('\n'));
            text.extend((follows_section || (is_section && !text.is_empty())).then_some('\n'));
            follows_section = is_section;
            text += &match is_section {
                _ if subject.is_alone() => body,
                true => text::Line::heading('=', title).render(colour) + &body,
                false => text::Line::new('=', format!("{title}: {body}")).render(colour),
            };
        }
        labeller.console().print(&text)
    }
}
