//! The deployfile's `options`. Each is a flag in camelCase, and is parsed as that flag, so the two cannot differ.

use std::collections::HashSet;

use clap::{Arg, ArgAction, Command};
use serde_json::{Map, Value, json};

use crate::cli::parse::{self, Invocation};
use crate::problem::{Failure, Problem, Result, suggestion};
use crate::project::Project;

/// The flags that say how a release runs. Those that say where it goes, or what one run prints, are not options.
const OPTIONS: &[&str] = &[
    "allowCascade",
    "allowDataLoss",
    "allowEmpty",
    "create",
    "fetchTimeout",
    "gcAllNamespaces",
    "gcScan",
    "gracePeriod",
    "historySecrets",
    "hooks",
    "ignoreUnknown",
    "jsonnetMemory",
    "jsonnetTimeout",
    "keepFailed",
    "keepNamespace",
    "keepPvcs",
    "keepSucceeded",
    "logs",
    "maxDeletions",
    "preflight",
    "requireLock",
    "resolveImages",
    "resolveImagesError",
    "rollbackOnFailure",
    "skipGc",
    "stateNamespace",
    "takeFields",
    "takeOver",
    "timeout",
    "validate",
    "wait",
];

fn id(key: &str) -> String {
    key.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase())).collect()
}

fn flag<'a>(root: &'a Command, subcommand: &str, key: &str) -> Option<&'a Arg> {
    let id = id(key);
    root.find_subcommand(subcommand)?.get_arguments().chain(root.get_arguments()).find(|arg| *arg.get_id() == id)
}

/// A command that has the option's flag, and that flag.
fn home<'a>(root: &'a Command, key: &str) -> Option<(&'static str, &'a Arg)> {
    ["update", "delete"].into_iter().find_map(|subcommand| Some((subcommand, flag(root, subcommand, key)?)))
}

fn words(flag: &Arg, value: &Value) -> Vec<String> {
    let word = |value: &Value| {
        format!("--{}={}", flag.get_long().unwrap_or_default(), value.as_str().map_or(value.to_string(), str::to_owned))
    };
    value.as_array().map_or_else(|| vec![word(value)], |values| values.iter().map(word).collect())
}

/// Fails with every option that is unknown, or whose flag would not take its value.
pub fn check(project: &Project) -> Result<()> {
    let (root, mut sound) = (parse::command(), HashSet::new());
    let fault = |(key, value, place): (&str, &Value, String)| {
        let Some((subcommand, flag)) = home(&root, key).filter(|_| OPTIONS.contains(&key)) else {
            let hint = Some(suggestion(key, OPTIONS)).filter(|it| it.ends_with('?'));
            let hint = hint.unwrap_or(
                "`deploy envs --schema` lists the options; a tag or a namespace is a key of its release".to_owned(),
            );
            return Some(Problem::new(format!("unknown option {key:?}")).at(place).hint(hint));
        };
        let is_single = |value: &Value| value.is_string() || value.is_number() || value.is_boolean();
        let values = value.as_array().filter(|_| matches!(flag.get_action(), ArgAction::Append));
        let cause = if !values.map_or(is_single(value), |values| values.iter().all(is_single)) {
            "it takes a single value".to_owned()
        } else if sound.contains(&words(flag, value)) {
            return None;
        } else {
            let line = ["deploy", subcommand].map(str::to_owned).into_iter().chain(words(flag, value));
            let Err(error) = root.clone().try_get_matches_from(line) else {
                sound.insert(words(flag, value));
                return None;
            };
            parse::cause(&error)
        };
        let problem = Problem::new(format!("the option {key} is not valid: {cause}")).at(place);
        Some(problem.hint(format!("`deploy {subcommand} --help` explains --{}", flag.get_long().unwrap_or_default())))
    };
    Failure::check(project.options().into_iter().filter_map(fault).collect())
}

/// The flags to add to the command line: the options that its command has, and that it does not set itself.
pub fn as_flags(mut options: Map<String, Value>, invocation: &Invocation, root: &Command) -> Vec<String> {
    let subcommand = invocation.subcommand.as_str();
    options.entry("keepPvcs").or_insert(json!(true));
    if subcommand == "diff" && options.get("rollbackOnFailure").is_some_and(|it| *it == true || *it == "true") {
        options.insert("wait".to_owned(), json!(true));
    }
    // A saved plan has settled which data goes.
    if invocation.is_on("delete_pvcs") || invocation.has("plan") {
        options.remove("keepPvcs");
    }
    let plan = flag(root, subcommand, "plan").filter(|_| invocation.has("plan"));
    let settled = root.find_subcommand(subcommand).zip(plan).map(|(it, plan)| it.get_arg_conflicts_with(plan));
    let is_open =
        |flag: &&Arg| !invocation.has(flag.get_id().as_str()) && !settled.iter().flatten().any(|it| it == flag);
    let flags = options.iter().filter_map(|(key, value)| Some((flag(root, subcommand, key).filter(is_open)?, value)));
    flags.flat_map(|(flag, value)| words(flag, value)).collect()
}

/// The JSON Schema of a deployfile, for editors.
pub fn schema() -> Value {
    let root = parse::command();
    let property = |key: &&str| {
        let flag = home(&root, key)?.1;
        let choices: Vec<String> = flag.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
        let mut property = match flag.get_value_names() {
            Some([name]) if name == "BOOL" => json!({"type": "boolean"}),
            _ if !choices.is_empty() => json!({"enum": choices}),
            _ if matches!(flag.get_action(), ArgAction::Append) => json!({"type": ["array", "string"]}),
            _ => json!({"type": ["string", "number", "boolean"]}),
        };
        property["description"] = json!(flag.get_help().map(ToString::to_string));
        Some(((*key).to_owned(), property))
    };
    let properties: Map<String, Value> = OPTIONS.iter().filter_map(property).collect();
    let mut schema = crate::project::schema::schema(&json!({"$ref": "#/definitions/options"}));
    schema["definitions"]["options"] =
        json!({"type": "object", "additionalProperties": false, "properties": properties});
    schema
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_option_is_a_flag() {
        let root = parse::command();
        assert_eq!(OPTIONS.iter().filter(|key| home(&root, key).is_none()).collect::<Vec<_>>(), [&""; 0]);
    }
}
