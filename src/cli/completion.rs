//! `deploy completion`: a completion script for a shell.

use clap_complete::Shell;

use super::context::Context;
use super::parse::{command, usage_error};
use crate::problem::Result;

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(deploy completion bash)
  deploy completion fish > ~/.config/fish/completions/deploy.fish")]
pub struct Args {
    /// The shell [default: that of $SHELL]
    #[arg(value_name = "SHELL")]
    name: Option<Shell>,
    /// The same as SHELL
    #[arg(long, conflicts_with = "name")]
    shell: Option<Shell>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let shell = args.name.or(args.shell).or_else(Shell::from_env);
    let shell = shell.unwrap_or_else(|| usage_error("name a shell, such as bash, zsh or fish"));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(), "deploy", &mut script);
    context.console.print(&String::from_utf8_lossy(&script))
}
