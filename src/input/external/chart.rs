//! What a chart needs of the real `helm` when it is a release of its own: a download, and a rendering for a cluster.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::{Value, json};

use super::helm::{self, Rendered};
use super::program::{ProgramError, Runner};
use super::scratch::{Scratch, unwritable};
use crate::format::decode::yaml;
use crate::problem::Problem;

/// Each would take helm to another cluster or account than the kubeconfig's.
const CONNECTION_VARIABLES: [&str; 8] = [
    "HELM_KUBEAPISERVER",
    "HELM_KUBEASGROUPS",
    "HELM_KUBEASUSER",
    "HELM_KUBECAFILE",
    "HELM_KUBECONTEXT",
    "HELM_KUBEINSECURE_SKIP_TLS_VERIFY",
    "HELM_KUBETLS_SERVER_NAME",
    "HELM_KUBETOKEN",
];

/// What helm is told to call a repository that needs credentials.
const REPOSITORY: &str = "repository";

/// The arguments of `helm template`.
#[derive(Clone, Copy)]
pub struct Release<'a> {
    /// The absolute path of a directory or an archive.
    pub chart: &'a Path,
    pub name: &'a str,
    pub namespace: &'a str,
    /// The content of each values file.
    pub values: &'a [Vec<u8>],
    pub set: &'a [String],
    pub set_json: &'a [String],
    pub is_upgrade: bool,
    /// Whether the values have to fit the chart's `values.schema.json`.
    pub checks_values: bool,
}

/// Where `.Capabilities` and `lookup` get their answers.
#[derive(Clone, Copy)]
pub enum Answers<'a> {
    /// From the cluster of this kubeconfig.
    Cluster(&'a Value),
    /// From helm's defaults, with this version and these APIs. `lookup` finds nothing.
    Assumed { version: Option<&'a str>, apis: &'a [String] },
}

/// The chart's objects in helm's order, with CRDs and hooks. Nothing is written to a cluster.
pub fn render(release: Release, answers: Answers, runner: &Runner) -> Result<Vec<Rendered>, Problem> {
    let scratch = Scratch::new()?;
    let mut helm = command(["template", "--include-crds", &format!("--namespace={}", release.namespace)]);
    for (index, values) in release.values.iter().enumerate() {
        helm.arg("--values").arg(scratch.write(format!("values-{}.yaml", index + 1), values)?);
    }
    helm.args(release.set.iter().map(|assignment| format!("--set={assignment}")));
    helm.args(release.set_json.iter().map(|assignment| format!("--set-json={assignment}")));
    helm.args(release.is_upgrade.then_some("--is-upgrade"));
    helm.args((!release.checks_values).then_some("--skip-schema-validation"));
    match answers {
        Answers::Cluster(kubeconfig) => {
            helm.env("KUBECONFIG", scratch.write("kubeconfig", kubeconfig.to_string())?).arg("--dry-run=server");
            // Helm 3 asks for the version and the APIs only with this flag, which Helm 4 refuses beside --dry-run.
            let version = run(command(["version", "--short"]), runner)?.stdout;
            helm.args(version.starts_with(b"v3.").then_some("--validate"));
        }
        Answers::Assumed { version, apis } => {
            helm.env("KUBECONFIG", scratch.path().join("none"));
            helm.args(version.map(|version| format!("--kube-version={version}")));
            helm.args(apis.iter().map(|api| format!("--api-versions={api}")));
        }
    }
    // helm checks what it prints against the cluster, and so fails on a kind that the chart itself brings, or on an
    // object that is not Helm's. It does not check what it writes to a directory.
    let directory = scratch.path().join("rendered");
    helm.arg("--output-dir").arg(&directory).args(["--", release.name]).arg(release.chart);
    let output = helm::checked(runner.run_with_stdin(&mut helm, scratch.presence()))?;
    let (log, mut files) = (String::from_utf8_lossy(&output.stdout), Vec::new());
    for entry in walkdir::WalkDir::new(&directory).sort_by_file_name().into_iter().filter(|_| directory.exists()) {
        let entry = entry.map_err(|error| unwritable(error.into()))?;
        files.extend(entry.file_type().is_file().then(|| entry.into_path()));
    }
    files.sort_by_cached_key(|file| log.find(&format!("wrote {}\n", file.display())));
    let mut rendered = Vec::new();
    for file in files {
        rendered.extend(helm::parse(&String::from_utf8_lossy(&std::fs::read(file).map_err(unwritable)?))?);
    }
    Ok(rendered)
}

/// The chart's `Chart.yaml` for `chart`, and the objects of its `crds/` folders for `crds`.
pub fn show(part: &str, chart: &Path, runner: &Runner) -> Result<Vec<Value>, Problem> {
    let mut helm = command(["show", part]);
    helm.arg(chart);
    let stream = yaml::parse(&String::from_utf8_lossy(&run(helm, runner)?.stdout));
    let stream = stream.map_err(|error| Problem::new(format!("helm show {part}: {}", error.cause)))?;
    Ok(stream.documents.into_iter().map(|document| document.value).collect())
}

/// One version of a chart in a registry, or in `repo`.
pub struct Remote<'a> {
    pub reference: &'a str,
    pub repo: Option<&'a str>,
    pub version: &'a str,
}

pub struct Pulled {
    pub archive: PathBuf,
    /// That of the OCI manifest, which is what registries and `helm push` show.
    pub digest: Option<String>,
}

/// Downloads into the empty `directory`, with the registry credentials that helm has.
pub fn pull(remote: &Remote, directory: &Path, runner: &Runner) -> Result<Pulled, Problem> {
    if has_credentials(remote.reference) {
        let problem = Problem::new("a registry's address cannot hold a user or a password");
        return Err(problem.hint("leave them out, and log in with `helm registry login`"));
    }
    let private = remote.repo.filter(|url| has_credentials(url)).map(|url| PrivateRepository::open(url, runner));
    let private = private.transpose()?;
    let attempt = |is_plain: bool| {
        let mut helm = command(["pull", &format!("--version={}", remote.version)]);
        helm.args(is_plain.then_some("--plain-http")).arg("--destination").arg(directory);
        match &private {
            Some(private) => private.configure(&mut helm).arg(format!("{REPOSITORY}/{}", remote.reference)),
            None => helm.args(remote.repo.map(|repo| format!("--repo={repo}"))).args(["--", remote.reference]),
        };
        runner.run(&mut helm)
    };
    let output = match attempt(false) {
        // As for docker, only a registry on this machine may do without TLS.
        Err(ProgramError::Failed(stderr)) if stderr.contains("HTTP response to HTTPS") && is_local(remote) => {
            attempt(true)
        }
        result => result,
    };
    let output = match output {
        Err(ProgramError::Failed(stderr)) => {
            return Err(Problem::new("cannot download the chart").relaying(without_passwords(&stderr)));
        }
        result => helm::checked(result)?,
    };
    let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let digest = log.lines().find_map(|line| line.strip_prefix("Digest: ")).map(|digest| digest.trim().to_owned());
    let archive = directory.read_dir().map_err(unwritable)?.flatten().next();
    Ok(Pulled { archive: archive.ok_or_else(|| Problem::new("helm pull gave no archive"))?.path(), digest })
}

/// Every user of the machine can read a command line, so helm gets a URL with credentials in a file.
struct PrivateRepository {
    config: PathBuf,
    _scratch: Scratch,
    /// An index can be too large for the scratch directory, which is memory.
    cache: tempfile::TempDir,
}

impl PrivateRepository {
    /// Downloads the repository's index.
    fn open(url: &str, runner: &Runner) -> Result<Self, Problem> {
        let (scratch, config) = (Scratch::new()?, json!({"repositories": [{"name": REPOSITORY, "url": url}]}));
        let config = scratch.write("repositories.yaml", config.to_string())?;
        let repository = Self { config, _scratch: scratch, cache: tempfile::tempdir().map_err(unwritable)? };
        let cause = match runner.run(repository.configure(&mut command(["repo", "update"]))) {
            Err(ProgramError::Failed(stderr)) => Some(stderr),
            // Helm 3 succeeds without an index, and gives the cause in an indented line.
            result => String::from_utf8_lossy(&helm::checked(result)?.stdout)
                .lines()
                .find_map(|line| line.strip_prefix('\t').map(str::to_owned)),
        };
        let Some(cause) = cause else { return Ok(repository) };
        let problem = Problem::new("cannot download the chart").relaying(without_passwords(&cause));
        Err(problem.hint("check the repository's URL, user and password"))
    }

    fn configure<'a>(&self, helm: &'a mut Command) -> &'a mut Command {
        helm.env("HELM_REPOSITORY_CONFIG", &self.config).env("HELM_REPOSITORY_CACHE", self.cache.path())
    }
}

fn has_credentials(url: &str) -> bool {
    without_passwords(url) != url
}

/// `text` without the user and the password of any URL in it.
pub fn without_passwords(text: &str) -> String {
    let credentials = regex::Regex::new(r"://[^/\s]*@").expect("the literal is a regular expression");
    credentials.replace_all(text.trim_start_matches("Error: "), "://").into_owned()
}

fn is_local(remote: &Remote) -> bool {
    let address = url::Url::parse(remote.reference).ok();
    matches!(address.as_ref().and_then(url::Url::host_str), Some("localhost" | "127.0.0.1" | "[::1]"))
}

fn command<const N: usize>(arguments: [&str; N]) -> Command {
    let mut helm = Command::new("helm");
    // With HELM_DEBUG, helm prints what it has rendered along with an error.
    helm.args(arguments).env_remove("HELM_DEBUG");
    for variable in CONNECTION_VARIABLES {
        helm.env_remove(variable);
    }
    helm
}

fn run(mut helm: Command, runner: &Runner) -> Result<Output, Problem> {
    helm::checked(runner.run(&mut helm))
}
