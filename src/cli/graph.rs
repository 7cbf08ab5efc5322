//! `deploy graph`: the order in which the input is applied.

use super::context::Context;
use super::flags::require_input;
use super::input::InputArgs;
use crate::plan::{Policy, order};
use crate::problem::Result;
use crate::report::graph::{self, Format};
use crate::run;

/// Print the waves in which the input is applied, and what each object waits for
///
/// Needs no cluster.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  deploy graph app.jsonnet
  deploy graph -o dot manifests/ | dot -Tsvg > graph.svg")]
pub struct Args {
    /// How to print the graph
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    require_input(&args.input);
    let (manifests, namespace) = (args.input.source(context)?.load()?, context.connection.offline_namespace());
    let policy = Policy { filter: args.input.filter(), ..Policy::default() };
    let input = run::offline_input(manifests, namespace, &policy, context.events())?;
    let (ids, configs): (Vec<_>, Vec<_>) = input.selected().map(|desired| (&desired.id, &desired.config)).unzip();
    let order = order::creation(&configs, |_| false)?;
    order.warnings.iter().for_each(|warning| context.events().warn(warning.clone()));
    context.console.print(&graph::render(&order, &ids, args.output))
}
