//! What SOPS has encrypted stays hidden inside an environment, whatever its code makes of it.

use std::process::Command;

use super::{inline_project, spec_file};
use crate::lab::programs::program;
use crate::support::Run;

const CANARY: &str = "canary-c4n4ry";

/// The key depends on the encrypted file, so that the file is read while the environment is still being searched for.
const INLINE: &str = "local values = import 'values.json'; {
  [if 'word' in values then 'found']:
    { apiVersion: 'tanka.dev/v1alpha1', kind: 'Environment', metadata: { name: 'a' }, data: import 'app.libsonnet' },
}";

const APP: &str = "[
  { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a' },
    data: { loud: std.asciiUpper((import 'values.json').word), open: 'visible' } },
  std.native('kustomizeBuild')('base', { calledFrom: std.thisFile }),
]";

#[test]
fn decrypted_values_are_hidden_in_static_and_inline_environments() {
    let key = Run::of(&mut Command::new(program("age-keygen"))).ok().stdout;
    let project = inline_project()
        .with("key", &key)
        .with("apps/main.jsonnet", INLINE)
        .with("static/main.jsonnet", "import 'app.libsonnet'")
        .with("static/spec.json", spec_file(serde_json::json!({})))
        .with("lib/app.libsonnet", APP)
        .with("lib/values.json", format!(r#"{{"word": "{CANARY}-1"}}"#))
        .with("lib/base/kustomization.yaml", "configMapGenerator: [{name: b, envs: [b.env]}]")
        .with("lib/base/b.env", format!("WORD={CANARY}-2\n"));
    let recipient = key.lines().find_map(|line| line.strip_prefix("# public key: ")).unwrap();
    for file in ["lib/values.json", "lib/base/b.env"] {
        let mut sops = Command::new(program("sops"));
        Run::of(sops.args(["encrypt", "--in-place", "--age", recipient]).arg(project.path(file))).ok();
    }
    let path = std::env::join_paths(["sops", "kustomize"].map(|it| program(it).parent().unwrap().to_owned())).unwrap();
    let run = |args: &[&str]| {
        let mut command = project.command(args);
        Run::of(command.env("PATH", &path).env("SOPS_AGE_KEY_FILE", project.path("key"))).ok()
    };
    for args in [["show", "apps"], ["show", "static"], ["eval", "apps"]] {
        run(&args).says("visible").never_says(CANARY).never_says(&CANARY.to_uppercase());
    }
    run(&["show", "apps", "--show-secrets"]).says("CANARY-C4N4RY-1").says("canary-c4n4ry-2");
}
