//! The choices that say how a release runs. Each is declared once, and is both a flag and a key of the deployfile's
//! `options`. What says where a release goes, or what one run prints, is no option.

mod values;

use clap::builder::BoolishValueParser;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::Value;

pub use values::{Hooks, ImageErrorAction, ImageResolver, NamespaceName, Retained, Scan, Size, Span};

use crate::history::{Consequence, DriftMode};
use crate::object::{Target, text};
use crate::plan::{DeletionLimit, TakeOver};

/// The program itself, whose flags every command takes.
const EVERY: &[&str] = &["deploy"];
const READING: &[&str] = &["update", "diff", "delete", "show", "eval", "validate", "graph"];
const DEPLOYING: &[&str] = &["update", "diff"];
const PLANNING: &[&str] = &["update", "diff", "rollback"];
const RECORDING: &[&str] = &["update", "rollback"];
const DELETING: &[&str] = &["update", "diff", "rollback", "delete", "clean"];
/// `update` notes these in its revision, for the reconciler, and has no flags for them.
const RECONCILING: &[&str] = &["reconcile", "update"];

/// Declares [`Options`]. After each option come the commands that heed it.
macro_rules! options {
    (
        switches { $($(#[$switch_meta:meta])* $switch:ident => $switch_commands:expr;)* }
        values { $($(#[$value_meta:meta])* $value:ident: $value_type:ty => $value_commands:expr;)* }
        lists { $($(#[$list_meta:meta])* $list:ident: $item_type:ty => $list_commands:expr;)* }
    ) => {
        /// One layer of options. What it does not set is left to the layers below it, and at last to the default.
        #[derive(Clone, Debug, Default, Args, Deserialize, JsonSchema)]
        #[serde(default, rename_all = "camelCase", deny_unknown_fields)]
        pub struct Options {
            $(
                $(#[$switch_meta])*
                #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
                #[arg(default_missing_value = "true", value_parser = BoolishValueParser::new())]
                #[arg(hide_possible_values = true)]
                #[serde(deserialize_with = "values::switch", skip_serializing_if = "Option::is_none")]
                #[schemars(with = "bool")]
                pub $switch: Option<bool>,
            )*
            $(
                $(#[$value_meta])*
                #[arg(long)]
                #[serde(deserialize_with = "values::one", skip_serializing_if = "Option::is_none")]
                #[schemars(transform = values::describe::<$value_type>, with = "Value")]
                pub $value: Option<$value_type>,
            )*
            $(
                $(#[$list_meta])*
                #[arg(long)]
                #[serde(deserialize_with = "values::many", skip_serializing_if = "Option::is_none")]
                #[schemars(with = "Value", extend("type" = ["array", "string"]))]
                pub $list: Option<Vec<$item_type>>,
            )*
        }

        /// Each option's id, and the commands that heed it.
        const HEEDED: &[(&str, &[&str])] = &[
            $((stringify!($switch), $switch_commands),)*
            $((stringify!($value), $value_commands),)*
            $((stringify!($list), $list_commands),)*
        ];

        impl Options {
            /// This layer over `lower`. A list replaces the one below it.
            pub fn combine(self, lower: Self) -> Self {
                Self {
                    $($switch: self.$switch.or(lower.$switch),)*
                    $($value: self.$value.or(lower.$value),)*
                    $($list: self.$list.or(lower.$list),)*
                }
            }

            /// Only the options whose ids pass.
            pub fn only(self, passes: impl Fn(&str) -> bool) -> Self {
                Self {
                    $($switch: self.$switch.filter(|_| passes(stringify!($switch))),)*
                    $($value: self.$value.filter(|_| passes(stringify!($value))),)*
                    $($list: self.$list.filter(|_| passes(stringify!($list))),)*
                }
            }

            /// The layer that a command's flags got from `source`.
            pub fn from_matches(matches: &ArgMatches, source: ValueSource) -> Self {
                let is_given = |id: &str| matches.ids().any(|it| it == id) && matches.value_source(id) == Some(source);
                let given = |id| is_given(id).then_some(id);
                Self {
                    $($switch: given(stringify!($switch)).and_then(|id| matches.get_one(id).copied()),)*
                    $($value: given(stringify!($value)).and_then(|id| matches.get_one(id).cloned()),)*
                    $($list: given(stringify!($list)).and_then(|id| Some(matches.get_many(id)?.cloned().collect())),)*
                }
            }
        }
    };
}

options! {
    switches {
        /// Search every namespace; if false, only that of -n or the context, and cluster-scoped kinds [default: true]
        #[arg(help_heading = "Deleting")]
        gc_all_namespaces => DEPLOYING;
        /// Go on although the input is empty and everything would be deleted
        #[arg(help_heading = "Deleting")]
        allow_empty => DEPLOYING;
        /// Go on although the update looks like a mistake; data still needs --delete-data
        #[arg(help_heading = "Deleting")]
        allow_data_loss => DEPLOYING;
        /// Delete nothing
        #[arg(help_heading = "Deleting")]
        skip_gc => PLANNING;
        /// Keep bound PVCs and volumes with the policy Delete; if false, any of them may be destroyed [default: true, except in the Namespaces of a deleted instance]
        #[arg(help_heading = "Deleting")]
        keep_pvcs => DELETING;
        /// Delete a Namespace or CRD although it holds objects that no tag owns
        #[arg(help_heading = "Deleting")]
        allow_cascade => DELETING;

        /// Create objects that do not exist; if false, a missing one is an error [default: true]
        #[arg(help_heading = "Applying")]
        create => DEPLOYING;
        /// Go on although nothing defines a kind yet; its objects go last
        #[arg(help_heading = "Applying")]
        ignore_unknown => DEPLOYING;
        /// Check every object against the server's schemas before the first write [default: true]
        #[arg(help_heading = "Applying")]
        validate => PLANNING;
        /// Restart the workloads that use a ConfigMap or a Secret whose values change
        #[arg(help_heading = "Applying")]
        restart_on_config_change => PLANNING;

        /// Wait until every object is ready before deleting any, and until the deleted ones are gone; if false, not even
        /// before a later stage or sync wave
        #[arg(help_heading = "Running")]
        wait => &["update", "diff", "rollback", "delete", "clean", "test"];
        /// Put every change to the server as a dry run first, so that a rejection stops the run before any write
        /// [default: if an existing object changes]
        #[arg(help_heading = "Running")]
        preflight => RECORDING;
        /// If the release fails, go back to the last good one and wait for that; implies --wait
        #[arg(help_heading = "Running")]
        rollback_on_failure => DEPLOYING;
        /// Show the logs of hooks and of crashing containers, with the values of known Secrets masked [default: true]
        #[arg(help_heading = "Running")]
        logs => &["update", "rollback", "delete", "clean", "test", "status", "ui"];

        /// Refuse to run without the tag's lock and history [default: true]
        #[arg(help_heading = "History")]
        require_lock => &["update", "rollback", "delete", "test", "disown"];
        /// Keep the values of Secrets in history, each in its own namespace, so that a rollback restores them [default: true]
        #[arg(help_heading = "History")]
        history_secrets => RECORDING;
    }
    values {
        /// How the tag's objects are found [default: label]
        #[arg(value_name = "HOW", help_heading = "Deleting")]
        gc_scan: Scan => DEPLOYING;
        /// Refuse to delete more than this many objects, or this share of those owned
        #[arg(value_name = "N|N%", help_heading = "Deleting")]
        max_deletions: DeletionLimit => PLANNING;
        /// The seconds that pods get to stop; negative means their own setting [default: -1]
        #[arg(value_name = "SECONDS", allow_negative_numbers = true, help_heading = "Deleting")]
        grace_period: i32 => &["delete"];

        /// Take objects from another tag or tool, or just from this tag
        #[arg(value_name = "TAG", num_args = 0..=1, require_equals = true, default_missing_value = "")]
        #[arg(help_heading = "Applying")]
        take_over: TakeOver => PLANNING;

        /// What to do with Helm's and Argo CD's hooks [default: run]
        #[arg(value_name = "HOW", help_heading = "Running")]
        hooks: Hooks => &["update", "diff", "rollback", "delete"];
        /// The limit of each wait: for the lock, a webhook, a hook, readiness or a deletion [default: 5m]
        #[arg(value_name = "DURATION", help_heading = "Running")]
        timeout: Span => &["update", "rollback", "delete", "clean", "test", "disown"];

        /// What the reconciler does about an edit in the cluster [default: repair]
        #[arg(value_name = "HOW", help_heading = "Reconciling")]
        drift: DriftMode => RECONCILING;

        /// How many succeeded revisions to keep; -1 keeps all [default: 5]
        #[arg(value_name = "N", allow_negative_numbers = true, help_heading = "History")]
        keep_succeeded: Retained => RECORDING;
        /// How many failed revisions to keep; -1 keeps all [default: 5]
        #[arg(value_name = "N", allow_negative_numbers = true, help_heading = "History")]
        keep_failed: Retained => RECORDING;
        /// Where a tag's lock and history go, unless it has them already [default: the namespace]
        #[arg(global = true, value_name = "NAME", help_heading = "Connection")]
        state_namespace: NamespaceName => EVERY;

        /// The time limit of one download or registry request [default: 30s]
        #[arg(value_name = "DURATION", help_heading = "Input")]
        fetch_timeout: Span => READING;
        /// What resolveImage does [default: noop]
        #[arg(env = "KUBECFG_RESOLVE_IMAGES", hide_env_values = true, value_name = "HOW", help_heading = "Jsonnet")]
        resolve_images: ImageResolver => READING;
        /// What happens when resolveImage fails [default: error if the registry is busy or down, else warn]
        #[arg(env = "KUBECFG_RESOLVE_IMAGES_ERROR", hide_env_values = true, value_name = "ACTION")]
        #[arg(help_heading = "Jsonnet")]
        resolve_images_error: ImageErrorAction => READING;
        /// The processor time that an input with jsonnet may take [default: 5m]
        #[arg(value_name = "DURATION", help_heading = "Jsonnet")]
        jsonnet_timeout: Span => READING;
        /// The memory that an input with jsonnet may take, such as 512Mi or 16Gi [default: 4Gi]
        #[arg(value_name = "SIZE", help_heading = "Jsonnet")]
        jsonnet_memory: Size => READING;
    }
    lists {
        /// Let the run destroy this data, such as PersistentVolumeClaim/db; each part may be a glob (repeatable)
        #[arg(value_name = "KIND/[NAMESPACE/]NAME", help_heading = "Deleting")]
        delete_data: Target => DELETING;
        /// Never delete this Namespace (repeatable)
        #[arg(value_name = "NAME", help_heading = "Deleting")]
        keep_namespace: String => DELETING;
        /// Remove the fields that this field manager, such as kubectl, has set and the input lacks (repeatable)
        #[arg(value_name = "MANAGER", help_heading = "Applying")]
        take_fields: String => DEPLOYING;
        /// Have the reconciler wait for `deploy approve` if a plan has deletions, permissions or hooks, or for all plans
        #[arg(value_name = "WHAT", value_delimiter = ',', help_heading = "Reconciling")]
        require_approval: Consequence => RECONCILING;
    }
}

/// `reconcile` is `update` in a loop.
fn has(commands: &[&str], command: &str) -> bool {
    commands.contains(&if command == "reconcile" { "update" } else { command })
}

fn commands_of(id: &str) -> &'static [&'static str] {
    HEEDED.iter().find(|(known, _)| *known == id).map_or(&[], |(_, commands)| commands)
}

impl Options {
    /// Gives the program and each of its commands the flags of the options that it heeds.
    pub fn add_flags(program: Command) -> Command {
        let all = Self::augment_args(Command::new(""));
        let add = |command: Command| {
            let is_heeded = |flag: &&Arg| match commands_of(flag.get_id().as_str()) {
                commands if commands == RECONCILING => command.get_name() == "reconcile",
                commands => has(commands, command.get_name()),
            };
            let flags: Vec<Arg> = all.get_arguments().filter(is_heeded).cloned().collect();
            command.args(flags.into_iter().map(|flag| flag.display_order(None)))
        };
        add(program).mut_subcommands(add)
    }

    /// Without those that `command` has no flag for.
    pub fn heeded_by(self, command: &str) -> Self {
        self.only(|id| commands_of(id) == EVERY || has(commands_of(id), command))
    }

    /// The JSON Schema of the deployfile's `options`.
    pub fn schema() -> Value {
        let settings = SchemaSettings::draft07().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
        let mut schema = settings.into_generator().into_root_schema_for::<Self>().to_value();
        for (_, option) in schema["properties"].as_object_mut().into_iter().flatten() {
            option["description"] = text(&option["description"]).replace('\n', " ").into();
        }
        schema["description"] = "Flags in camelCase. A command heeds those that it has.".into();
        schema
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(layer: Value) -> Result<Options, String> {
        Options::deserialize(layer).map_err(|error| error.to_string())
    }

    #[test]
    fn a_higher_layer_wins_and_its_list_replaces() {
        let higher = read(json!({"wait": false, "keepNamespace": "a"})).unwrap();
        let lower = read(json!({"wait": true, "keepNamespace": ["b", "c"], "timeout": 90})).unwrap();
        let Options { wait, keep_namespace, timeout, logs, .. } = higher.combine(lower);
        assert_eq!((wait, keep_namespace, logs), (Some(false), Some(vec!["a".to_owned()]), None));
        assert_eq!(timeout.map(|it| it.0.as_secs()), Some(90));
    }

    #[test]
    fn a_value_is_read_as_its_flag_reads_it_but_a_switch_is_only_true_or_false() {
        for (layer, is_valid) in [
            (json!({"rollbackOnFailure": "true", "maxDeletions": 3, "takeOver": true, "keepFailed": "-1"}), true),
            (json!({"maxDeletions": "25%", "stateNamespace": 7, "takeFields": [1], "gracePeriod": "30"}), true),
            (json!({"rollbackOnFailure": "yes"}), false),
            (json!({"wait": 1}), false),
            (json!({"wait": [true]}), false),
            (json!({"timeout": null}), false),
            (json!({"keepFailed": -2}), false),
            (json!({"hooks": "Run"}), false),
            (json!({"keepNamespace": [["a"]]}), false),
            (json!({"wiat": true}), false),
        ] {
            assert_eq!(read(layer.clone()).is_ok(), is_valid, "{layer}");
        }
    }

    #[test]
    fn a_command_heeds_only_what_it_has_a_flag_for() {
        let layer = read(json!({"skipGc": true, "wait": true, "stateNamespace": "ops"})).unwrap();
        let Options { skip_gc, wait, state_namespace, .. } = layer.heeded_by("delete");
        assert_eq!((skip_gc, wait, state_namespace.is_some()), (None, Some(true), true));
    }
}
