use std::fs;

use serde_json::Value;

use super::*;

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
async fn clusters_take_turns_at_a_plugin_and_share_its_answer_unless_it_is_told_the_cluster() {
    const V1: &str = "client.authentication.k8s.io/v1";
    let answer = json!({"apiVersion": V1, "status": {"token": "t"}});
    for (is_told, expected) in [(false, "()"), (true, "()()")] {
        let (log, memory) = (tempfile::NamedTempFile::new().unwrap(), Memory::default());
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
