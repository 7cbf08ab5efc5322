//! The command line itself: its spellings, its help and its reference page.

use std::fs;

use crate::support::objects::config_map;
use crate::support::{Run, deploy};

fn run(line: &str) -> Run {
    Run::of(deploy().args(line.split_whitespace()))
}

fn commands() -> Vec<String> {
    let help = run("--help").ok().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    names.filter(|name| *name != "help").map(str::to_owned).collect()
}

#[test]
fn flags_may_come_before_the_command_and_switches_take_a_value() {
    let show = |before: &str, after: &str| {
        Run::of(deploy().args(before.split(' ')).args(["-e", &config_map("a").to_string(), after])).ok()
    };
    show("-n show -J lib --alpha show", "--show-provenance=true").says("provenance-file");
    show("--context unused show", "--show-provenance=false").never_says("provenance-file");
}

#[test]
fn a_command_line_that_makes_no_sense_exits_2() {
    for line in [
        "",
        "updat",
        "update",
        "show",
        "update --gc-tag not/valid a",
        "update --timeout soon a",
        "diff --max-deletions 200% a",
        "rollback",
    ] {
        run(line).exits(2);
    }
}

#[test]
fn the_commands_of_kubecfg_that_are_missing_say_so() {
    for line in ["pack ghcr.test/app app.jsonnet", "httpd --listen-addr :80", "traceback"] {
        run(line).exits(1).says("unsupported");
    }
}

#[test]
fn version_needs_no_cluster() {
    assert_eq!(run("version").ok().stdout, format!("deploy {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn every_help_has_an_example_and_each_shell_gets_completions() {
    for command in commands() {
        run(&format!("{command} --help")).ok().says("\nExample").says(&format!("deploy {command} "));
    }
    for line in ["completion bash", "completion zsh", "completion --shell fish"] {
        run(line).ok().says("gc-all-namespaces");
    }
}

/// Help text without the flags that every command has.
fn own_help(command: &str) -> String {
    let help = run(&format!("{command} -h")).ok().stdout;
    let is_shared = |section: &&str| section.starts_with("Connection:") || section.starts_with("Logging:");
    help.split("\n\n").filter(|section| !is_shared(section)).collect::<Vec<_>>().join("\n\n")
}

#[test]
fn the_command_reference_is_the_help() {
    let mut page = "# Command reference\n\nThis page is the output of `--help`. `DEPLOY_BLESS=1 cargo test reference` writes it again.\n\
                    Every switch also takes `=true` and `=false`, and the flags of this first section apply to every command.\n"
        .to_owned();
    page += &format!("\n```text\n{}```\n", run("-h").ok().stdout);
    page.extend(commands().iter().map(|command| format!("\n## {command}\n\n```text\n{}```\n", own_help(command))));
    let page: String = page.lines().map(|line| format!("{}\n", line.trim_end())).collect();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
    if std::env::var_os("DEPLOY_BLESS").is_some() {
        fs::write(path, &page).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == page,
        "docs/commands.md is out of date: run `DEPLOY_BLESS=1 cargo test reference`"
    );
}
