//! `show` of a large jsonnet app, beside go-jsonnet.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::lab::programs::cached;
use crate::measure::{Tool, process};
use crate::table::Table;

const LIBRARY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/jsonnet-app/lib");
const TENANTS: usize = 500;

/// go-jsonnet lacks kubecfg's library, so both tools get this one, which the app finds first.
const KUBECFG: &str = "{ manifestYaml(value):: std.manifestYamlDoc(value), resolveImage(image):: image }";

const GO_JSONNET: &str =
    "import sys, _gojsonnet; sys.stdout.write(_gojsonnet.evaluate_file(sys.argv[1], jpathdir=sys.argv[2:]))";

pub fn beside_go_jsonnet(rounds: usize) {
    let (python, folder) = (python_with_go_jsonnet(), tempfile::tempdir().expect("a temporary folder"));
    let (app, folder) = (folder.path().join("tenants.jsonnet"), folder.path());
    let tenant = "(import 'shop.libsonnet') { config+: { namespace: 'shop-%d' % n, host: 'shop-%d.example.com' % n } }";
    fs::write(&app, format!("[{tenant} for n in std.range(1, {TENANTS})]")).expect("the folder is writable");
    fs::write(folder.join("kubecfg.libsonnet"), KUBECFG).expect("the folder is writable");

    let (mut table, case) = (Table::default(), format!("show, examples/jsonnet-app for {TENANTS} tenants"));
    for _ in 0..rounds {
        let mut deploy = Command::new(env!("CARGO_BIN_EXE_deploy"));
        deploy.args(["show", "-o", "json", "-J", LIBRARY, "-J"]).arg(folder).arg(&app);
        table.add(&case, Tool::Deploy, process(deploy, 0, folder));
        let mut reference = Command::new(&python);
        reference.args(["-c", GO_JSONNET]).arg(&app).arg(LIBRARY).arg(folder);
        table.add(&case, Tool::GoJsonnet, process(reference, 0, folder));
    }
    table.print();
}

fn python_with_go_jsonnet() -> PathBuf {
    let environment = cached("gojsonnet-0.22.0", |folder| {
        let succeeds = |command: &mut Command| command.status().is_ok_and(|status| status.success());
        let is_installed = succeeds(Command::new("python3").args(["-m", "venv"]).arg(folder))
            && succeeds(Command::new(folder.join("bin/pip")).args(["install", "--quiet", "gojsonnet==0.22.0"]));
        assert!(is_installed, "this section needs python3 with venv, to install gojsonnet");
    });
    environment.join("bin/python")
}
