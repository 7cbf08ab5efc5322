//! `deploy init`: a small project that works as it is.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::ValueHint;

use super::context::Context;
use crate::input::DEPLOYFILES;
use crate::problem::{Problem, Result};

/// Write a deployfile and a small app for the current context
///
/// Overwrites nothing, and contacts no cluster.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  deploy init
  deploy init shop --context kind-kind -n shop")]
pub struct Args {
    /// The project's folder, which gives it its name
    #[arg(value_name = "DIR", default_value = ".", value_hint = ValueHint::DirPath)]
    directory: PathBuf,
}

const APP: &str = "hello/app.yaml";
/// Leaves room for the rest of a tag.
const LONGEST_NAME: usize = 40;

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let shown =
        |file: &str| args.directory.join(file).components().skip_while(|it| it.as_os_str() == ".").collect::<PathBuf>();
    let mut taken = DEPLOYFILES.into_iter().chain(["deployfile.yml", APP]).map(shown);
    if let Some(file) = taken.find(|file| file.symlink_metadata().is_ok()) {
        let problem = Problem::new(format!("{} exists already, so nothing was written", file.display()));
        return Err(problem.hint("name another folder, as in `deploy init trial`").into());
    }
    let resolved = context.connection.resolve().await?;
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let cluster = match &resolved.context {
        Some(name) => format!("context: {}\n        server: {}", quoted(name), quoted(&resolved.server)),
        None if context.connection.server.is_none() => "inCluster: true".to_owned(),
        None => {
            return Err(Problem::new("a deployfile needs a context of the kubeconfig").hint("pass --context").into());
        }
    };
    let name = project_name(&std::path::absolute(&args.directory).unwrap_or_default());
    let deployfile = include_str!("init/deployfile.yaml")
        .replace("$PROJECT", &quoted(&name))
        .replace("$NAMESPACE", &quoted(&resolved.namespace))
        .replace("$CLUSTER", &cluster);
    let files =
        [(shown(APP), include_str!("init/app.yaml").replace("$PROJECT", &name)), (shown(DEPLOYFILES[0]), deployfile)];
    for (path, text) in &files {
        let written = fs::create_dir_all(path.parent().unwrap_or(path))
            .and_then(|()| File::create_new(path))
            .and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(|error| Problem::new(format!("cannot write {}: {error}", path.display())))?;
    }
    let wrote =
        crate::format::encode::escape_control(&format!("{} and {}", files[1].0.display(), files[0].0.display()), false)
            .into_owned();
    let place = if args.directory == Path::new(".") { "" } else { ", in that folder" };
    context.console.print(&format!("wrote {wrote}\nnext{place}:\n  deploy diff --env dev\n  deploy update --env dev\n"))
}

/// The folder's name, spelled so that it can start the name of a Service.
fn project_name(directory: &Path) -> String {
    let folder = directory.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words: Vec<&str> = folder.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let name: String = words.join("-").chars().skip_while(|c| !c.is_ascii_lowercase()).take(LONGEST_NAME).collect();
    Some(name.trim_end_matches('-')).filter(|name| !name.is_empty()).unwrap_or("app").to_owned()
}
