//! Reads the command line with the freedoms that kubecfg's users are used to.

use std::ffi::OsString;

use clap::builder::BoolishValueParser;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, CommandFactory, FromArgMatches};

use super::Cli;
use crate::problem::Problem;

/// The command line as it was typed, to be read again with the options of each release of an environment.
pub struct Invocation {
    /// The command comes before its own flags here, wherever it was typed.
    words: Vec<OsString>,
    pub subcommand: String,
    matches: ArgMatches,
}

impl Invocation {
    /// Whether the flag with this id was typed.
    pub fn has(&self, id: &str) -> bool {
        let is_set = self.matches.ids().any(|known| known == id);
        is_set && self.matches.value_source(id) == Some(ValueSource::CommandLine)
    }

    pub fn is_on(&self, id: &str) -> bool {
        self.has(id) && self.matches.get_one(id) == Some(&true)
    }

    pub(super) fn with_flags(&self, flags: &[String]) -> Result<Cli, Problem> {
        let mut words = self.words.clone();
        let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
        words.splice(end..end, flags.iter().map(OsString::from));
        parse(&words).map(|(cli, _)| cli).map_err(|error| {
            Problem::new(format!("the deployfile's options do not go with these flags: {}", cause(&error)))
        })
    }
}

/// clap's message in one line, without its advice.
pub fn cause(error: &clap::Error) -> String {
    let message = error.to_string();
    let lines = message.lines().take_while(|line| !line.is_empty()).map(str::trim);
    lines.collect::<Vec<_>>().join(" ").trim_start_matches("error: ").to_owned()
}

pub(super) fn command_line() -> (Cli, Invocation) {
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
    attempts.into_iter().reduce(Result::or).unwrap_or(Err(error)).unwrap_or_else(|mut error| {
        if error.kind() == ErrorKind::MissingRequiredArgument && cause(&error).contains("--gc-tag") {
            let tip = "with a deployfile, give --env NAME in its place".into();
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
        }
        error.exit()
    })
}

fn parse(words: &[OsString]) -> Result<(Cli, Invocation), clap::Error> {
    let mut matches = command().try_get_matches_from(words)?;
    let cli = Cli::from_arg_matches(&matches)?;
    let (subcommand, matches) = matches.remove_subcommand().unwrap_or_default();
    Ok((cli, Invocation { words: words.to_vec(), subcommand, matches }))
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
    clap::Error::raw(ErrorKind::MissingRequiredArgument, format!("{message}\n")).exit()
}
