//! The command line: a file per command.

mod eval;
mod input;
mod show;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Deploy jsonnet and YAML to Kubernetes
#[derive(Parser)]
#[command(name = "deploy", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Show(show::Args),
    Eval(eval::Args),
    /// Print the version
    Version,
}

pub fn main() -> ExitCode {
    // Every HTTPS client in the process shares this provider.
    let _ = rustls::crypto::ring::default_provider().install_default();
    let result: crate::problem::Result<()> = match Cli::parse().command {
        Command::Show(args) => show::run(args),
        Command::Eval(args) => eval::run(args),
        Command::Version => Ok(()),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            failure.0.iter().for_each(|problem| eprintln!("error: {problem}"));
            ExitCode::FAILURE
        }
    }
}
