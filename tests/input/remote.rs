//! Inputs and imports that are URLs.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::{HEAD, Project, config_map, eval, names};

/// Serves `files` on loopback, and a few paths that misbehave. Returns the base URL.
fn serve(files: Vec<(&'static str, String)>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = answer(&stream, &files)));
    url
}

fn answer(mut stream: &TcpStream, files: &[(&str, String)]) -> std::io::Result<()> {
    let head: Vec<String> =
        BufReader::new(stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let path = head[0].split([' ', '?']).nth(1).unwrap();
    let (status, length, body) = match files.iter().find(|(name, _)| *name == path) {
        Some((_, body)) => ("200 OK", body.len(), body.as_str()),
        None if path.starts_with("/broken") => ("503 Service Unavailable", 0, ""),
        None if path == "/cut.yaml" => ("200 OK", HEAD.len() + 1, HEAD),
        None if path == "/huge.yaml" => ("200 OK", 1 << 40, ""),
        None if path == "/dripping.yaml" => ("200 OK", 1 << 20, ""),
        None => ("404 Not Found", 0, ""),
    };
    write!(stream, "HTTP/1.1 {status}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n{body}")?;
    if path == "/dripping.yaml" {
        loop {
            stream.write_all(b"\n")?;
            thread::sleep(Duration::from_millis(20));
        }
    }
    Ok(())
}

#[test]
fn a_url_is_read_by_its_extension_or_else_by_its_content() {
    let url = serve(vec![
        ("/a.yaml", HEAD.to_owned()),
        ("/app/b.jsonnet", "import '../lib/b.libsonnet'".to_owned()),
        ("/lib/b.libsonnet", config_map("b")),
        ("/yaml", HEAD.replace(": a\n", ": c\n")),
        ("/jsonnet", format!("{} {{ metadata+: {{ name: 'd' + 1 }} }}", config_map(""))),
    ]);
    let urls = ["a.yaml?ref=main", "app/b.jsonnet", "yaml", "jsonnet"].map(|path| format!("{url}/{path}"));
    assert_eq!(names(Project::new().show(&urls.each_ref().map(String::as_str))), ["a", "b", "c", "d1"]);
}

#[test]
fn jsonnet_imports_urls_and_searches_library_urls_after_directories() {
    let url = serve(vec![
        ("/lib/a.libsonnet", "'remote a'".into()),
        ("/lib/b.libsonnet", "importstr 'b.txt'".into()),
        ("/lib/b.txt", "b".into()),
    ]);
    let project = Project::new().with("lib/a.libsonnet", "'local a'").with("c d.json", "3");
    let file = format!("file://{}", project.path("c%20d.json").display());
    let code = format!("[import 'a.libsonnet', import 'b.libsonnet', import '{url}/lib/a.libsonnet', import '{file}']");
    let run = project.eval(&["-U", &format!("{url}/none"), "-U", &format!("{url}/lib"), "-J", "lib", "--exec", &code]);
    assert_eq!(run.ok().json(), json!(["local a", "b", "remote a", 3]));
}

#[test]
fn a_library_url_that_fails_is_an_error_and_not_a_miss() {
    let url = serve(vec![("/lib/a.libsonnet", "1".into())]);
    let flags = ["-U", &format!("{url}/broken"), "-U", &format!("{url}/lib"), "--exec", "import 'a.libsonnet'"];
    Project::new().eval(&flags).exits(1).says("503");
}

#[test]
fn a_failed_download_names_its_cause_and_not_its_credentials() {
    let url = serve(Vec::new()).replace("//", "//user:hunter2@");
    let causes = [("gone", "404"), ("broken", "503"), ("cut", "cannot read"), ("huge", "size limit of 1 GiB")];
    for (name, cause) in causes {
        let run = Project::new().show(&[&format!("{url}/{name}.yaml?token=hunter2")]);
        run.exits(1).says(&format!("/{name}.yaml")).says(cause).never_says("hunter2");
    }
}

#[test]
fn a_download_that_never_ends_meets_the_time_limit() {
    let url = format!("{}/dripping.yaml", serve(Vec::new()));
    Project::new().show(&["--fetch-timeout", "300ms", &url]).exits(1).says("time limit of 300ms");
}

#[test]
fn the_schemes_that_only_kubecfg_has_are_unsupported() {
    for scheme in ["oci://", "kustomize+https://", "binary://"] {
        let message = format!("{scheme} is unsupported");
        eval(&format!("import '{scheme}127.0.0.1/a'")).exits(1).says(&message);
        Project::new().show(&[&format!("{scheme}127.0.0.1/a")]).exits(1).says(&message);
    }
}
