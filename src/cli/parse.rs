//! Reads the command line with the freedoms that kubecfg's users are used to.

use std::ffi::OsString;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Command, CommandFactory, FromArgMatches};

use super::Cli;

pub(super) fn command_line() -> Cli {
    let words: Vec<OsString> = std::env::args_os().collect();
    let error = match parse(&words) {
        Ok(cli) => return cli,
        Err(error) => error,
    };
    // kubecfg takes any flag before the command too, as in `kubecfg -J lib show app.jsonnet`.
    let command = command();
    let has_leading_flag = words.get(1).is_some_and(|word| word.to_string_lossy().starts_with('-'));
    let places = (2..words.len()).filter(|&at| has_leading_flag && command.find_subcommand(&words[at]).is_some());
    let moved = |at: usize| parse(&[&words[..1], &words[at..=at], &words[1..at], &words[at + 1..]].concat());
    let attempts: Vec<_> = places.map(moved).collect();
    attempts.into_iter().reduce(Result::or).unwrap_or(Err(error)).unwrap_or_else(|error| error.exit())
}

fn parse(words: &[OsString]) -> Result<Cli, clap::Error> {
    Cli::from_arg_matches(&command().try_get_matches_from(words)?)
}

pub fn command() -> Command {
    Cli::command().mut_subcommands(|subcommand| subcommand.mut_args(with_optional_value))
}

/// Lets a switch take `=true` and `=false`.
fn with_optional_value(arg: Arg) -> Arg {
    if !matches!(arg.get_action(), ArgAction::SetTrue) {
        return arg;
    }
    let is_on = !arg.get_default_values().is_empty();
    arg.action(ArgAction::Set)
        .value_parser(BoolishValueParser::new())
        .num_args(0..=1)
        .require_equals(true)
        .value_name("BOOL")
        .default_missing_value("true")
        .default_value(if is_on { "true" } else { "false" })
        .hide_default_value(!is_on)
        .hide_possible_values(true)
}

/// Ends the process as clap does for a command line that it rejects.
pub fn usage_error(message: &str) -> ! {
    clap::Error::raw(clap::error::ErrorKind::MissingRequiredArgument, format!("{message}\n")).exit()
}
