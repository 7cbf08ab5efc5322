use std::fs;

use serde_json::Value;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::*;

const V1: &str = "client.authentication.k8s.io/v1";

fn source(user: &Value, server: &str, memory: &Memory) -> Source {
    let cluster = Cluster { server: server.to_owned(), ..Cluster::default() };
    Source { user: serde_json::from_value(user.clone()).unwrap(), cluster, memory: memory.clone(), ..Source::default() }
}

async fn header(source: &Source, refused: Option<&Credential>) -> HeaderValue {
    source.fetch(refused).await.unwrap().authorization.unwrap()
}

#[tokio::test]
async fn a_token_file_that_is_emptied_or_removed_keeps_its_last_token() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let source = source(&json!({"tokenFile": file.path(), "token": "stale"}), "", &Memory::default());
    for (text, expected) in [("one", "Bearer one"), ("two\n", "Bearer two"), ("", "Bearer two")] {
        fs::write(&file, text).unwrap();
        assert_eq!(header(&source, None).await, expected);
    }
    drop(file);
    assert_eq!(header(&source, None).await, "Bearer two");
}

#[tokio::test]
async fn clusters_take_turns_at_the_terminal_and_share_a_plugins_answer_unless_it_is_told_the_cluster() {
    let answer = json!({"apiVersion": V1, "status": {"token": "t"}});
    for (is_told, expected) in [(false, "()"), (true, "()()")] {
        let (log, mut memory) = (tempfile::NamedTempFile::new().unwrap(), Memory::default());
        memory.plugins = plugin::Answers::new(true).into();
        let script = r#"printf '(' >> "$0"; echo "$1" | cat; printf ')' >> "$0""#;
        let args = json!(["-c", script, log.path(), answer.to_string()]);
        let user = json!({"exec": {"apiVersion": V1, "command": "sh", "args": args, "provideClusterInfo": is_told}});
        let [a, b] = ["https://a.test", "https://b.test"].map(|server| source(&user, server, &memory));
        let (first, _) = futures::try_join!(a.fetch(None), b.fetch(None)).unwrap();
        assert_eq!(fs::read_to_string(&log).unwrap(), expected);
        a.fetch(Some(&first)).await.unwrap();
        assert_eq!(fs::read_to_string(&log).unwrap(), format!("{expected}()"));
    }
}

#[tokio::test]
async fn the_gcp_command_is_run_again_only_after_a_401() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let user = json!({"auth-provider": {"name": "gcp", "config": {"cmd-path": "cat", "cmd-args": file.path()}}});
    let source = source(&user, "", &Memory::default());
    fs::write(&file, "one").unwrap();
    let first = source.fetch(None).await.unwrap();
    fs::write(&file, "two").unwrap();
    assert_eq!(header(&source, None).await, "Bearer one");
    assert_eq!(header(&source, Some(&first)).await, "Bearer two");
}

#[tokio::test]
async fn plugins_that_leave_the_terminal_alone_run_side_by_side() {
    let (folder, memory) = (tempfile::tempdir().unwrap(), Memory::default());
    let pipe = folder.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    // Neither end of a named pipe opens without the other.
    let [reader, writer] = [r#"timeout 20 cat "$0""#, r#"echo "$1" | timeout 20 tee "$0""#].map(|script| {
        let args = json!(["-c", script, pipe, json!({"apiVersion": V1, "status": {"token": "t"}}).to_string()]);
        let exec = json!({"apiVersion": V1, "command": "sh", "args": args, "interactiveMode": "Never"});
        source(&json!({"exec": exec}), "", &memory)
    });
    let (read, written) = tokio::join!(header(&reader, None), header(&writer, None));
    assert_eq!([read, written], ["Bearer t"; 2]);
}

#[tokio::test]
async fn an_oidc_provider_that_does_not_answer_holds_up_no_other_login() {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is what kube builds with by default")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let authority = rcgen::generate_simple_self_signed(["provider".to_owned()]).unwrap().cert.pem();
    let (memory, listen) = (Memory::default(), async || TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (mut logins, mut waiting) = (JoinSet::new(), Vec::new());
    for provider in [listen().await, listen().await] {
        let config = json!({
            "idp-issuer-url": format!("https://{}", provider.local_addr().unwrap()),
            "idp-certificate-authority-data": BASE64_STANDARD.encode(&authority),
            "client-id": "c",
            "refresh-token": "r",
        });
        let source = source(&json!({"auth-provider": {"name": "oidc", "config": config}}), "", &memory);
        logins.spawn(async move { source.fetch(None).await.err() });
        tokio::select! {
            biased;
            ended = logins.join_next() => panic!("a login ended before both had reached their providers: {ended:?}"),
            connection = provider.accept() => waiting.push(connection.unwrap()),
        }
    }
}
