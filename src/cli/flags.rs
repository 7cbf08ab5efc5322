//! Flags that several commands share.

use std::time::Duration;

use clap::ValueHint;

use super::connection::parse_duration;
use super::context::Context;
use super::environment::EnvArgs;
use super::input::InputArgs;
use super::parse::usage_error;
use crate::history::Retention;
use crate::object::is_label_value;
use crate::plan::{DeletionLimit, DeployOptions, HookMode, Policy, TakeOver};
use crate::problem::{Problem, Result};
use crate::report::outcome::Format;
use crate::run::{Intent, Options, Previous, Release};

pub fn parse_tag(text: &str) -> Result<String, &'static str> {
    let expected = "a tag has up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end";
    (is_label_value(text) && !text.is_empty()).then(|| text.to_owned()).ok_or(expected)
}

/// As in kubecfg, `--gc-tag ""` is no tag.
fn parse_optional_tag(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Ok(String::new()) } else { parse_tag(text) }
}

/// The name goes into a label selector, as it does in Helm.
fn parse_helm_release(text: &str) -> Result<String, &'static str> {
    let expected = "expected the name of a release, as `helm list` shows it";
    (is_label_value(text) && !text.is_empty()).then(|| text.to_owned()).ok_or(expected)
}

/// Pipelines pass whole commit messages, and a long one is no reason to stop a release.
fn parse_message(text: &str) -> Result<String, std::convert::Infallible> {
    const CHARACTERS: usize = 500;
    Ok(text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(CHARACTERS).collect())
}

pub fn require_input(input: &InputArgs) {
    if input.is_empty() {
        usage_error("no input: name files or directories, - for stdin, or give -e CODE or --env NAME");
    }
}

/// All that shapes the plan of `update` and `diff`.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Deployment {
    /// Tag every object, and delete those with this tag that the input no longer has
    #[arg(long, value_name = "TAG", value_parser = parse_optional_tag, help_heading = "Deleting")]
    gc_tag: Option<String>,
    /// Also prune for the tags that objects of the input carry
    #[arg(long, help_heading = "Deleting")]
    gc_tags_from_input: bool,
    /// Search every namespace; if false, only that of -n or the context, and cluster-scoped kinds
    #[arg(long, default_value_t = true, help_heading = "Deleting")]
    gc_all_namespaces: bool,
    /// How the tag's objects are found
    #[arg(long, value_name = "HOW", default_value = "label", help_heading = "Deleting")]
    gc_scan: Scan,
    /// Also delete what these earlier manifests had and the input lacks (repeatable)
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath, help_heading = "Deleting")]
    previous: Vec<String>,
    /// The same, for the input's paths as they were at this git revision
    #[arg(long, value_name = "GITREF", conflicts_with = "previous", help_heading = "Deleting")]
    pub previous_rev: Option<String>,
    /// Go on although the input is empty and everything would be deleted
    #[arg(long, help_heading = "Deleting")]
    allow_empty: bool,
    /// Go on although the update destroys data and looks like a mistake
    #[arg(long, help_heading = "Deleting")]
    allow_data_loss: bool,
    #[command(flatten)]
    pub collection: Collection,

    /// Create objects that do not exist; if false, a missing one is an error
    #[arg(long, default_value_t = true, help_heading = "Applying")]
    create: bool,
    /// Go on although nothing defines a kind yet; its objects go last
    #[arg(long, help_heading = "Applying")]
    ignore_unknown: bool,
    /// Take this Helm release over: upgrade from its manifest, then hide it from Helm
    #[arg(long, value_name = "RELEASE", value_parser = parse_helm_release, help_heading = "Applying")]
    from_helm: Option<String>,
    /// Remove the fields that this field manager, such as kubectl, has set and the input lacks (repeatable)
    #[arg(long, value_name = "MANAGER", help_heading = "Applying")]
    take_fields: Vec<String>,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Scan {
    /// By the tag's label
    Label,
    /// By listing everything, which also finds objects that have only the annotation
    Full,
}

/// What `rollback` shares with `update`.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Collection {
    /// Delete nothing
    #[arg(long, help_heading = "Deleting")]
    skip_gc: bool,
    /// Refuse to delete more than this many objects, or this share of those owned
    #[arg(long, value_name = "N|N%", help_heading = "Deleting")]
    max_deletions: Option<DeletionLimit>,
    #[command(flatten)]
    containers: Containers,
    /// Move objects that carry another tag, or just this one, to our tag
    #[arg(long, value_name = "TAG", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    #[arg(help_heading = "Applying")]
    take_over: Option<String>,
    #[command(flatten)]
    hooks: Hooks,
    /// Check every object against the server's schemas before the first write
    #[arg(long, default_value_t = true, help_heading = "Applying")]
    validate: bool,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Containers {
    /// Never delete this Namespace (repeatable)
    #[arg(long, value_name = "NAME", help_heading = "Deleting")]
    keep_namespace: Vec<String>,
    /// Never delete a bound PVC or a volume with the policy Delete, nor what would take one with it
    #[arg(long, help_heading = "Deleting")]
    pub keep_pvcs: bool,
    /// Delete a Namespace or CRD although it holds objects that no tag owns
    #[arg(long, help_heading = "Deleting")]
    allow_cascade: bool,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Hooks {
    /// What to do with Helm's and Argo CD's hooks
    #[arg(long, value_name = "HOW", default_value = "run", help_heading = "Running")]
    hooks: HookChoice,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum HookChoice {
    /// Run each at its moment
    Run,
    /// Run none
    Skip,
    /// Apply the hooks of an install or an upgrade as ordinary objects, as kubecfg does
    Plain,
}

impl Hooks {
    pub fn mode(&self) -> HookMode {
        match self.hooks {
            HookChoice::Run => HookMode::Run,
            HookChoice::Skip => HookMode::Skip,
            HookChoice::Plain => HookMode::Plain,
        }
    }
}

impl Containers {
    pub fn policy(&self) -> Policy {
        Policy {
            keep_namespaces: self.keep_namespace.clone(),
            allow_cascade: self.allow_cascade,
            keep_data: self.keep_pvcs,
            ..Policy::default()
        }
    }
}

impl Collection {
    pub fn policy(&self) -> Policy {
        let take_over = match self.take_over.as_deref() {
            None | Some("false") => TakeOver::Refuse,
            Some("true") => TakeOver::FromAny,
            Some(tag) => TakeOver::from_flag(tag.to_owned()),
        };
        let (skip_gc, max_deletions) = (self.skip_gc, self.max_deletions);
        Policy {
            skip_gc,
            max_deletions,
            take_over,
            skip_validation: !self.validate,
            hooks: self.hooks.mode(),
            ..self.containers.policy()
        }
    }
}

impl Deployment {
    pub fn tag(&self) -> Option<&str> {
        self.gc_tag.as_deref().filter(|tag| !tag.is_empty())
    }

    pub fn has_previous(&self) -> bool {
        !self.previous.is_empty() || self.previous_rev.is_some()
    }

    pub fn release(&self, context: &Context) -> Result<Release> {
        if self.gc_tag.as_deref() == Some("") {
            context.events().warn(Problem::new("--gc-tag is empty, so nothing is tagged or collected"));
        }
        let policy = Policy {
            tag: self.tag().map(str::to_owned),
            tags_from_input: self.gc_tags_from_input,
            filter: self.input.filter(),
            from_helm: self.from_helm.clone(),
            take_fields: self.take_fields.clone(),
            ..self.collection.policy()
        };
        Ok(Release { input: Some(self.input.source(context)?), ..context.release(policy) })
    }

    pub fn intent(&self) -> Intent {
        let options = DeployOptions {
            only_default_namespace: !self.gc_all_namespaces,
            full_scan: self.gc_scan == Scan::Full,
            forbid_create: !self.create,
            ignore_unknown: self.ignore_unknown,
            allow_empty: self.allow_empty,
            allow_data_loss: self.allow_data_loss,
        };
        let paths = (!self.previous.is_empty()).then(|| Previous::Paths(self.previous.clone()));
        Intent::Deploy { options, previous: self.previous_rev.clone().map(Previous::GitRevision).or(paths) }
    }
}

#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Running")]
pub struct Output {
    /// Show the plan, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Show the plan, and ask before carrying it out
    #[arg(short, long)]
    pub interactive: bool,
    /// Fold nothing in the plan of --dry-run or --interactive
    #[arg(long)]
    pub full: bool,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Running")]
pub struct Waiting {
    /// Wait until every object is ready before deleting any, and until the deleted ones are gone
    #[arg(long)]
    wait: bool,
    /// The limit of each wait: for the lock, a webhook, a hook, readiness or a deletion
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    timeout: Duration,
    /// Show the logs of hooks and of crashing containers, with the values of known Secrets masked
    #[arg(long, default_value_t = true)]
    logs: bool,
}

impl Waiting {
    pub fn apply_to(&self, mut release: Release) -> Release {
        (release.policy.wait, release.options.timeout) = (self.wait, self.timeout);
        release.options.hides_logs = !self.logs;
        release
    }
}

/// How `update` and `rollback` run and are recorded.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Releasing {
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    waiting: Waiting,
    /// Say why, in the revision that this run records
    #[arg(long, value_name = "TEXT", value_parser = parse_message, help_heading = "History")]
    message: Option<String>,
    /// Refuse to run without the tag's lock and history
    #[arg(long, help_heading = "History")]
    require_lock: bool,
    /// How many succeeded revisions to keep; -1 keeps all
    #[arg(long, value_name = "N", default_value_t = 5, allow_negative_numbers = true, help_heading = "History")]
    #[arg(value_parser = clap::value_parser!(i64).range(-1..))]
    keep_succeeded: i64,
    /// How many failed revisions to keep; -1 keeps all
    #[arg(long, value_name = "N", default_value_t = 5, allow_negative_numbers = true, help_heading = "History")]
    #[arg(value_parser = clap::value_parser!(i64).range(-1..))]
    keep_failed: i64,
    /// Store the values of Secrets in the revision, so that a rollback restores them
    #[arg(long, help_heading = "History")]
    history_secrets: bool,
}

impl Releasing {
    pub fn apply_to(&self, mut release: Release) -> Release {
        let retention =
            Retention { succeeded: self.keep_succeeded.try_into().ok(), failed: self.keep_failed.try_into().ok() };
        release.options = Options { require_lock: self.require_lock, retention, ..release.options };

        release.policy.history_secrets = self.history_secrets;
        release.policy.message = self.message.clone().filter(|message| !message.is_empty());
        self.waiting.apply_to(release)
    }
}

/// The flags of `history` and `status`.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Inspection {
    /// The tag to look at
    #[arg(long, value_name = "TAG", value_parser = parse_tag, required_unless_present = "env")]
    pub gc_tag: Option<String>,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
    #[command(flatten)]
    pub environment: EnvArgs,
}
