//! `deploy show`: the objects of the input, without a cluster.

use std::path::PathBuf;

use clap::{ArgAction, ValueHint};

use super::input::InputArgs;
use crate::object::Manifest;
use crate::problem::{Problem, Result};
use crate::report::export::{self, Format, NameTemplate};

/// Print the objects that the input holds
///
/// Needs no cluster. Secrets are printed as they are.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  deploy show -J lib environments/production.jsonnet
  deploy show -o json -t 'Deployment/*' manifests/
  deploy show --export-dir out --export-filename-format '{{.kind}}/{{.metadata.name}}' app.jsonnet")]
pub struct Args {
    /// How to print the objects
    #[arg(short = 'o', long, visible_alias = "output", default_value = "yaml")]
    format: Format,

    /// Write one file for each object into this directory, which must be empty or new
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    export_dir: Option<PathBuf>,

    /// The name of an exported file, as a Go template over the object
    #[arg(long, value_name = "TEMPLATE", default_value = export::DEFAULT_NAME)]
    export_filename_format: NameTemplate,

    /// The extension of an exported file [default: the format]
    #[arg(long, value_name = "EXTENSION")]
    export_filename_extension: Option<String>,

    /// Annotate each object with the file and the path that it came from
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value_t = false)]
    #[arg(action = ArgAction::Set, hide_possible_values = true, value_name = "BOOL")]
    show_provenance: bool,

    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> Result<()> {
    let manifests = load(&args)?;
    print(&args, manifests)
}

fn load(args: &Args) -> Result<Vec<Manifest>> {
    if args.input.is_empty() {
        return Err(Problem::new("no input").hint("name files or directories, - for stdin, or give -e CODE").into());
    }
    let mut manifests = args.input.source()?.load()?;
    let filter = args.input.filter();
    manifests.retain(|manifest| filter.matches(&manifest.object));
    Ok(manifests)
}

fn print(args: &Args, mut manifests: Vec<Manifest>) -> Result<()> {
    if args.show_provenance {
        for Manifest { object, origin } in &mut manifests {
            object.set_annotation("kubecfg.github.com/provenance-file", &*origin.file);
            object.set_annotation("kubecfg.github.com/provenance-path", origin.path.as_str());
        }
    }
    match &args.export_dir {
        Some(directory) => {
            let extension = args.export_filename_extension.as_deref();
            export::to_directory(&manifests, args.format, directory, &args.export_filename_format, extension)
        }
        None => export::to_stdout(export::stream(manifests, args.format)),
    }
}
