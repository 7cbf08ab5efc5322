//! kubectl's connection settings, each against the real server.

mod against_kubectl;
mod credentials;
mod oidc;
mod pace;
mod stand_ins;

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use self::stand_ins::{Log, behind_tls, relay};
use crate::lab::authority::Authority;
use crate::lab::process::free_ports;
use crate::support::objects::*;
use crate::support::{Run, Site, deploy};

fn with_kubeconfig(site: &Site, edit: impl FnOnce(&mut Value)) -> Site {
    let mut config = site.lab.kubeconfig_for(json!({"token": site.account}), &site.name);
    edit(&mut config);
    Site { kubeconfig: site.write("kubeconfig", &config.to_string()), ..site.clone() }
}

fn as_user(site: &Site, user: Value) -> Site {
    with_kubeconfig(site, |config| config["users"][0]["user"] = user)
}

#[track_caller]
fn one_sentence(run: Run) -> Run {
    let run = run.exits(1);
    let sentences = run.stderr.lines().filter(|line| !line.starts_with("context lab, server "));
    assert_eq!((run.stdout.as_str(), sentences.count()), ("", 1), "{}", run.stderr);
    run
}

#[test]
fn a_client_certificate_works_from_the_kubeconfig_and_from_flags() {
    let site = Site::new();
    let identity = site.lab.authority.issue("holder", Some("system:masters"));
    let user =
        json!({"client-certificate-data": base64(&identity.certificate), "client-key-data": base64(&identity.key)});
    as_user(&site, user).update(&[&config_map("a")]);

    site.write("client.crt", &identity.certificate);
    site.write("client.key", &identity.key);
    let (server, authority) = (site.lab.server(), site.lab.folder.join("ca.crt"));
    let flags = format!(
        "--server {server} --certificate-authority {} --client-certificate client.crt --client-key client.key",
        authority.display()
    );
    let line = site.tagged_line(&format!("{flags} -n {} diff", site.name), &[&config_map("a")]);
    Run::of(site.command(&line).env_remove("KUBECONFIG")).ok();
}

#[test]
fn a_token_works_from_a_file_and_from_a_flag() {
    let site = Site::new();
    site.write("token", &format!("{}\n", site.account));
    as_user(&site, json!({"tokenFile": "token"})).update(&[&config_map("a")]);
    let line = format!("diff -v --token {}", site.account);
    as_user(&site, json!({"token": "wrong"}))
        .with(&line, &[&config_map("a")])
        .ok()
        .says("GET /apis ok")
        .never_says(&site.account);
}

#[test]
fn an_exec_plugin_runs_once_and_its_failure_leaks_nothing() {
    let site = Site::new();
    let plugin = |script: &str| {
        let path = site.write("plugin", &format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
        let env = json!([{"name": "PASSWORD", "value": "hunter22"}]);
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": [path], "env": env, "interactiveMode": "Never"});
        as_user(&site, json!({"exec": exec}))
    };
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": site.account}});
    plugin(&format!("echo ran >> runs; echo '{credential}'")).update(&[&config_map("a")]);
    assert_eq!(std::fs::read_to_string(site.folder.path().join("runs")).unwrap(), "ran\n");
    one_sentence(plugin("echo hunter22; echo please log in >&2; exit 3").on_tag("status"))
        .says("please log in")
        .never_says("hunter22");
    one_sentence(plugin("echo '{hunter22'").on_tag("status")).never_says("hunter22");
}

#[test]
fn kubeconfig_can_list_files_of_which_the_first_wins_and_any_may_be_missing() {
    let site = Site::new();
    let context = json!({"name": "mine", "context": {"cluster": "lab", "user": "tester", "namespace": site.name}});
    let first = site.write("first", &json!({"current-context": "mine", "contexts": [context]}).to_string());
    let list = format!("missing:{}:{}", first.display(), site.lab.kubeconfig(&site.account, "elsewhere").display());
    Run::of(site.command(&site.tagged_line("update", &[&config_map("a")])).env("KUBECONFIG", &list)).ok();
    assert!(site.uid(&config_map("a")).is_some());
    let other_context = site.tagged_line("diff --context lab", &[&config_map("a")]);
    Run::of(site.command(&other_context).env("KUBECONFIG", &list)).exits(1).says("ConfigMap elsewhere/a");
    site.on_tag("status --kubeconfig missing").exits(1).says("cannot read the kubeconfig").says("--> missing");
}

#[test]
fn a_run_can_impersonate() {
    let site = Site::new();
    site.with("update --as nobody", &[&config_map("a")]).exits(1).says("may not read it");
    site.with("update --as nobody --as-group system:masters", &[&config_map("a")]).ok();
    site.on_tag("history").says("nobody");
}

#[test]
fn expectations_refuse_any_other_cluster_before_a_request() {
    let site = Site::new();
    site.on_tag(&format!("history --expect-context lab --expect-server {}/", site.lab.server())).ok();
    for flags in ["--expect-context production", "--expect-server https://127.0.0.1:1"] {
        let (run, requests) = site.requests(|| site.with(&format!("update {flags}"), &[&config_map("a")]));
        run.exits(1).says("asks for");
        assert!(requests.is_empty());
    }
    site.on_tag("history --context production").exits(1).says("no context named \"production\"").says("it has lab");
}

#[test]
fn no_kubeconfig_no_server_and_a_bad_token_each_get_one_sentence() {
    let site = Site::new();
    one_sentence(Run::of(deploy().args(["status", "--gc-tag", "a"]))).says("no kubeconfig was found");
    let closed = format!("https://127.0.0.1:{}", free_ports::<1>()[0]);
    one_sentence(site.through(&closed).on_tag("status")).says(&format!("cannot reach {closed}: Connection refused"));
    one_sentence(as_user(&site, json!({"token": "expired"})).on_tag("status")).says("log in again");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let run = site.through(&format!("https://{}", silent.local_addr().unwrap())).on_tag("status --request-timeout 1");
    one_sentence(run).says("nothing came within 1s");
}

#[test]
fn the_authority_may_be_the_servers_own_certificate_and_no_other() {
    let site = Site::new();
    let trusting =
        |file: Value| with_kubeconfig(&site, |config| config["clusters"][0]["cluster"]["certificate-authority"] = file);
    let pinned = trusting(json!(site.lab.folder.join("server.crt")));
    pinned.kubectl("get namespace default").ok();
    pinned.update(&[&config_map("a")]);
    one_sentence(pinned.on_tag("status --tls-server-name other.test")).says("not valid for name");

    let sibling = trusting(json!(site.write("sibling.crt", &site.lab.authority.issue("127.0.0.1", None).certificate)));
    one_sentence(sibling.on_tag("status")).says("certificate");
    sibling.on_tag("status --insecure-skip-tls-verify").ok();
}

#[test]
fn a_server_that_is_reached_by_name_sends_large_answers_compressed() {
    let site = Site::new();
    let large = config_map_of("a", json!({"text": "compressible ".repeat(30_000)}));
    let by_name = site.through(&format!("https://localhost:{}", site.lab.port));
    by_name.update(&[&large]);
    by_name.assert_settled(&[&large]);
}

#[test]
fn a_release_goes_through_a_proxy_to_a_server_whose_own_certificate_is_the_authority() {
    let site = Site::new();
    let log = Log::default();
    let proxy = relay("proxy", vec![site.lab.port], &log);
    let proxied = with_kubeconfig(&site, |config| {
        config["clusters"][0]["cluster"]["certificate-authority"] = json!(site.lab.folder.join("server.crt"));
        config["clusters"][0]["cluster"]["proxy-url"] = json!(format!("http://127.0.0.1:{}", proxy.port));
    });
    proxied.update(&[&config_map("a")]);
    assert_eq!(log.take(), "via proxy CONNECT");
    let closed = free_ports::<1>()[0];
    one_sentence(site.on_tag(&format!("status --proxy-url http://me:hunter22@127.0.0.1:{closed}")))
        .says(&format!("the proxy 127.0.0.1:{closed} failed: Connection refused"))
        .never_says("hunter22");
}

#[test]
fn an_https_proxy_is_checked_against_the_clusters_authority_before_it_gets_its_password() {
    let (site, log) = (Site::new(), Log::default());
    let plain = relay("proxy", vec![site.lab.port], &log);
    let [trusted, stranger] =
        [&site.lab.authority, &Authority::generate()].map(|it| behind_tls(&plain, it.issue("proxy", None)));
    let through = |port: u16| {
        let url = format!("https://me:hunter22@127.0.0.1:{port}");
        with_kubeconfig(&site, |config| config["clusters"][0]["cluster"]["proxy-url"] = json!(url))
    };
    through(trusted.port).kubectl("get namespace default").ok();
    assert_eq!(log.take(), "via proxy CONNECT me:hunter22");
    through(trusted.port).update(&[&config_map("a")]);
    assert_eq!(log.take(), "via proxy CONNECT me:hunter22");
    one_sentence(through(stranger.port).on_tag("status")).says("the proxy").says("certificate").never_says("hunter22");
    assert_eq!(log.take(), "");
}

#[test]
fn a_kubeconfig_that_does_not_parse_gets_its_cause_and_shows_no_credential() {
    let site = Site::new();
    let user = |fields: &str| format!("users:\n- name: me\n  user:\n    {fields}\n");
    let causes = [
        user("token: \"hunter22"),
        user("token: hunter22\n\tas: me"),
        user("token: [hunter22]"),
        user("client-key-data: hunter22!"),
        user("exec: {args: 'hunter22, expected hunter22'}"),
        user("exec: hunter22"),
        user("hunter22"),
        user("token: hunter22\n- name: me"),
        "hunter22".to_owned(),
        "{kind: Secret, stringData: {token: hunter22}}".to_owned(),
    ]
    .map(|text| {
        site.write("broken", &text);
        site.on_tag("status --kubeconfig broken").exits(1).never_says("hunter22").stderr
    });
    insta::assert_snapshot!(causes.concat(), @r#"
    error: the kubeconfig is not valid: invalid YAML: found unexpected end of stream while scanning a quoted scalar
      --> broken:4
    error: the kubeconfig is not valid: invalid YAML: found a tab character that violates indentation while scanning a plain scalar from line 4
      --> broken:5
      hint: there is a tab in the indentation; indent with spaces
    error: the kubeconfig is not valid: users[0].user.token: expected a string
      --> broken
    error: the kubeconfig is not valid: users[0].user.client-key-data: expected base64
      --> broken
    error: the kubeconfig is not valid: users[0].user.exec.args: expected a sequence
      --> broken
    error: the kubeconfig is not valid: users[0].user.exec: expected a map
      --> broken
    error: the kubeconfig is not valid: users[0].user: expected a map
      --> broken
    error: the kubeconfig is not valid: two users are named "me"
      --> broken
    error: the kubeconfig is not valid: its top level: expected a map
      --> broken
    error: the kubeconfig is not valid: it must have `kind: Config` and `apiVersion: v1`
      --> broken
    "#);
}

#[test]
fn concurrency_and_a_rate_limit_leave_the_result_alone() {
    let site = Site::new();
    let input = ["a", "b", "c"].map(config_map);
    site.with("update --concurrency 1 --qps-limit 200", &input.each_ref()).ok().says("3 created");
    site.with("diff --qps-limit -1", &input.each_ref()).ok();
    site.run("version --server-version").ok().says("Kubernetes v1.");
}

fn destination(run: &Run) -> Value {
    let document = run.json();
    ["context", "server", "tag"].iter().map(|field| document.get(field).expect(field).clone()).collect()
}

#[test]
fn every_diff_and_result_names_its_context_server_and_tag() {
    let site = Site::new();
    let [one, two] = ["one", "two"].map(|name| site.input(&[&config_map(name)]));
    site.write("bad.yaml", "a: [");
    let (server, tag) = (site.lab.server(), &site.tag);
    let (first, second, diff) = (format!("update {one}"), format!("update {two}"), format!("diff {one}"));
    let failing = ["update bad.yaml", "diff bad.yaml", "rollback 9", "rollback --expect-context other"];
    for line in [&first, &second, &diff, "rollback", "status", "history", "delete"].into_iter().chain(failing) {
        let run = site.on_tag(&format!("{line} -o json"));
        assert_eq!(destination(&run), json!(["lab", server, tag]), "{line}");
        assert!(run.stderr.starts_with(&format!("context lab, server {server}, tag {tag}\n")), "{}", run.stderr);
        assert_eq!(run.stderr.matches("context lab,").count(), 1);
    }
    let clean = site.run("clean --kind ConfigMap -l a=b -o json").ok().says(&format!("server {server}, no tag\n"));
    assert_eq!(destination(&clean), json!(["lab", server, null]));
    let offline = site.on_tag(&format!("diff --offline --previous {one} {two} -o json"));
    assert_eq!((destination(&offline), offline.stderr.as_str()), (json!([null, null, tag]), ""));
    assert!(!site.on_tag(&first).ok().stdout.contains("context"));
}

#[test]
fn the_question_and_the_comment_name_the_destination_as_inert_text() {
    let name = "a\n```\n@all ##[error]\u{1b}[2J";
    let site = with_kubeconfig(&Site::new(), |config| {
        (config["current-context"], config["contexts"][0]["name"]) = (json!(name), json!(name));
    });
    let rest = format!(", server {}, tag {}\n", site.lab.server(), site.tag);
    let line = format!(r"context a\n```\n@all ##\[error]\u{{1b}}[2J{rest}");
    let asked = Run::with_stdin(&mut site.command(&site.tagged_line("update -i", &[&config_map("a")])), b"n\n");
    assert!(asked.stderr.starts_with(&line), "{}", asked.stderr);
    asked.exits(1).says(&format!("{line}Carry out this plan?"));
    let fenced = format!("\n````diff\n  {line}````\n");
    for input in [site.input(&[&config_map("a")]), "absent.yaml".to_owned()] {
        site.on_tag(&format!("diff -o markdown {input}")).says(&fenced);
    }
}

#[test]
fn credentials_in_a_servers_url_are_never_printed() {
    let site = Site::new();
    let closed = format!("https://127.0.0.1:{}", free_ports::<1>()[0]);
    for server in [site.lab.server(), closed] {
        let url = server.replace("://", "://me:hunter22@");
        let expecting = |url: &str| format!("diff --expect-server {url}");
        for line in ["diff -v -o json", "diff -o markdown", &expecting(&url), &expecting(&format!("{url}/other"))] {
            let run = site.through(&url).with(line, &[&config_map("a")]);
            run.says(&format!("server {server}, tag")).never_says("hunter22");
        }
    }
    site.through(&site.lab.server().replace("://", "://me:hunter22@")).update(&[&config_map("a")]);
}

#[test]
fn the_question_is_asked_on_the_terminal_when_the_input_comes_from_a_pipe() {
    let (site, object) = (Site::new(), config_map("a"));
    let line = format!("cat {} | \"$DEPLOY\" update -i --gc-tag {} -", site.input(&[&object]), site.tag);
    for (answer, code) in [("n\n", 1), ("y\n", 0)] {
        // script gives the line a terminal, and types its own stdin there.
        let mut terminal = std::process::Command::new("script");
        terminal.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        terminal
            .env("HOME", site.folder.path())
            .env("KUBECONFIG", &site.kubeconfig)
            .env("DEPLOY", deploy().get_program());
        terminal.current_dir(site.folder.path()).args(["-qec", &line, "/dev/null"]);
        Run::with_stdin(&mut terminal, answer.as_bytes()).exits(code).says("Carry out this plan?");
        assert_eq!(site.uid(&object).is_some(), code == 0);
    }
}
