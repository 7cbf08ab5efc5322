//! The `oidc` auth provider. The real server takes no token of a made-up issuer, so stand-ins show which one was sent.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::credentials::in_seconds;
use super::stand_ins::{Log, api_server};
use super::with_kubeconfig;
use crate::lab::authority::Identity;
use crate::support::http::{Server, respond};
use crate::support::objects::*;
use crate::support::{Run, Site};

const VERSION: &str = "version --server-version";
/// Only so that a broken run fails its test, and does not hang it.
const PATIENCE: Duration = Duration::from_secs(90);

fn id_token(name: &str, seconds: i64) -> String {
    let claims = json!({"exp": in_seconds(seconds).as_second()}).to_string();
    format!("{name}.{}.{}", BASE64_URL_SAFE_NO_PAD.encode(claims), "x".repeat(if name == "id-0" { 1 } else { 5000 }))
}

/// Each of its refresh tokens is good for one use.
struct Provider {
    server: Server,
    authority: PathBuf,
    refreshes: Arc<Mutex<u32>>,
}

impl Provider {
    /// It calls `meanwhile` when a refresh token has been spent, and before it answers.
    fn start(site: &Site, meanwhile: impl Fn() + Send + Sync + 'static) -> Self {
        // The provider's certificate is its own authority, as `openssl req -x509` makes them.
        let (key, mut params) =
            (rcgen::KeyPair::generate().unwrap(), rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap());
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let certificate = params.self_signed(&key).unwrap().pem();
        let authority = site.write(&format!("provider-{}.crt", fastrand::u32(..)), &certificate);
        let refreshes = Arc::new(Mutex::new(0));
        let count = refreshes.clone();
        let server = Server::start(0, Some(Identity { certificate, key: key.serialize_pem() }), move |request, out| {
            let host = &request.headers.iter().find(|(name, _)| name == "host").unwrap().1;
            let (mut count, form) = (count.lock().unwrap(), String::from_utf8_lossy(&request.body));
            let (code, answer) = if request.method == "GET" {
                (200, json!({"token_endpoint": format!("https://{host}/token")}))
            } else if form.contains(&format!("refresh_token=hunter22-{count}")) && form.contains("client_secret=s") {
                *count += 1;
                meanwhile();
                let (id, successor) = (id_token(&format!("id-{count}"), 3600), format!("hunter22-{count}"));
                (200, json!({"access_token": "a", "id_token": id, "refresh_token": successor}))
            } else {
                (400, json!({"error": "invalid_grant", "error_description": form}))
            };
            respond(out, code, "content-type: application/json\r\n", answer.to_string().as_bytes());
        });
        Self { server, authority, refreshes }
    }

    /// A provider that tells when it has spent a token, and then waits to be told to answer.
    fn pausing(site: &Site) -> (Self, mpsc::Receiver<mpsc::Sender<()>>) {
        let (tell, told) = mpsc::channel();
        let pause = move || {
            let (resume, resumed) = mpsc::channel();
            let _ = tell.send(resume);
            let _ = resumed.recv();
        };
        (Self::start(site, pause), told)
    }

    /// A user whose ID token has this many seconds left.
    fn user(&self, seconds: i64) -> Value {
        json!({"auth-provider": {"name": "oidc", "config": {
            "idp-issuer-url": format!("https://127.0.0.1:{}/", self.server.port),
            "idp-certificate-authority": self.authority,
            "client-id": "c", "client-secret": "s", "id-token": id_token("id-0", seconds), "refresh-token": "hunter22-0",
        }}})
    }

    fn refreshes(&self) -> u32 {
        *self.refreshes.lock().unwrap()
    }
}

/// The first user is the context's, and a second one is named `other`.
fn log_in(site: &Site, server: &Server, users: &[Value]) -> Site {
    with_kubeconfig(site, |config| {
        config["clusters"][0]["cluster"]["server"] = json!(format!("https://127.0.0.1:{}", server.port));
        config["users"] =
            ["tester", "other"].iter().zip(users).map(|(name, it)| json!({"name": name, "user": it})).collect();
    })
}

/// Tells its version to any token that has been refreshed.
fn strict_server(site: &Site) -> Server {
    Server::start(0, Some(site.lab.authority.issue("server", None)), |request, out| {
        let is_refreshed = request.headers.iter().any(|(_, value)| value.starts_with("Bearer id-1."));
        respond(out, if is_refreshed { 200 } else { 401 }, "", br#"{"gitVersion": "v1.0.0"}"#);
    })
}

#[test]
fn an_oidc_token_is_refreshed_once_and_saved_for_the_next_run_and_for_kubectl() {
    let (site, log) = (Site::new(), Log::default());
    let provider = Provider::start(&site, || {});
    let (serve, revoked) = (api_server("a", true, &log), Arc::new(Mutex::new("none")));
    let refused = revoked.clone();
    let server = Server::start(0, Some(site.lab.authority.issue("server", None)), move |request, out| {
        let is_revoked = request.headers.iter().any(|(_, value)| value.contains(*refused.lock().unwrap()));
        if is_revoked { respond(out, 401, "", b"") } else { serve(request, out) }
    });
    let user = log_in(&site, &server, &[provider.user(-60)]);
    let line = format!("diff --validate=false {}", site.input(&[&config_map("a")]));
    fs::set_permissions(&user.kubeconfig, fs::Permissions::from_mode(0o640)).unwrap();
    let used = |name: &str| {
        let visits = log.take();
        assert!(visits.contains(&format!("[{name}.")) && visits.matches('[').count() == 1, "{visits}");
    };

    let (inode, lock) = (fs::metadata(&user.kubeconfig).unwrap().ino(), site.write("kubeconfig.lock", ""));
    user.run(&line).exits(1).says("kubeconfig.lock");
    assert_eq!(provider.refreshes(), 0);
    fs::remove_file(&lock).unwrap();

    std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(|| user.run(&line).never_says("OIDC")))));
    used("id-1");
    assert_eq!((fs::metadata(&user.kubeconfig).unwrap().ino(), lock.exists()), (inode, false));
    user.kubectl(&format!("get configmap a --cache-dir {}", site.folder.path().display()));
    used("id-1");
    *revoked.lock().unwrap() = "id-1.";
    user.run(&line);
    used("id-2");
    assert_eq!(provider.refreshes(), 2);
    assert_eq!(fs::metadata(&user.kubeconfig).unwrap().permissions().mode() & 0o777, 0o640);
    log_in(&site, &server, &[provider.user(-60)])
        .run(&line)
        .exits(1)
        .says("HTTP 400 Bad Request; log in again")
        .never_says("hunter22");
}

#[test]
fn a_slow_provider_does_not_hold_up_another_login_of_the_same_kubeconfig() {
    let site = Site::new();
    let ((slow, paused), quick) = (Provider::pausing(&site), Provider::start(&site, || {}));
    let server = strict_server(&site);
    let user = log_in(&site, &server, &[slow.user(-60), quick.user(-60)]);
    std::thread::scope(|scope| {
        let first = scope.spawn(|| user.run(VERSION));
        let resume = paused.recv_timeout(PATIENCE).unwrap();
        user.run(&format!("{VERSION} --user other")).ok();
        drop(resume);
        first.join().unwrap().ok();
    });
    assert_eq!(fs::read_to_string(&user.kubeconfig).unwrap().matches("hunter22-1").count(), 2);
}

#[test]
fn a_refresh_token_that_cannot_be_saved_after_a_401_fails_the_run_at_its_end() {
    let site = Site::new();
    let lock = site.folder.path().join("kubeconfig.lock");
    let (provider, server) = (Provider::start(&site, move || fs::write(&lock, "").unwrap()), strict_server(&site));
    let run = log_in(&site, &server, &[provider.user(3600)]).run(VERSION);
    run.exits(1).says("Kubernetes v1.0.0").says("cannot save the new OIDC refresh token").never_says("hunter22");
}

#[test]
fn a_kubeconfig_that_cannot_grow_stays_whole() {
    let site = Site::new();
    let (provider, server) = (Provider::start(&site, || {}), strict_server(&site));
    let user = log_in(&site, &server, &[provider.user(-60)]);
    let before = fs::read_to_string(&user.kubeconfig).unwrap();
    // A limit on the size of files stands in for a full disk. It is 2 or 4 KiB, depending on the shell.
    let script = format!(r#"trap '' XFSZ; ulimit -f 4; exec "$0" {VERSION}"#);
    let mut limited = Command::new("sh");
    limited.args(["-c", &script, env!("CARGO_BIN_EXE_deploy")]).env_clear();
    let run = Run::of(limited.env("HOME", site.folder.path()).env("KUBECONFIG", &user.kubeconfig)).exits(1);
    assert_eq!(fs::read_to_string(&user.kubeconfig).unwrap().trim_end(), before);
    assert_eq!(run.stderr.matches("cannot save the new OIDC refresh token").count(), 1, "{}", run.stderr);
}

#[test]
fn a_run_that_is_interrupted_during_a_refresh_saves_its_tokens() {
    // One token is refreshed before the first request, and the other after a 401.
    for seconds in [-60, 3600] {
        let site = Site::new();
        let ((provider, paused), server) = (Provider::pausing(&site), strict_server(&site));
        let user = log_in(&site, &server, &[provider.user(seconds)]);
        let child = user.start("diff", &[&config_map("a")]);
        let resume = paused.recv_timeout(PATIENCE).unwrap();
        Run::of(Command::new("kill").arg(child.id().to_string())).ok();
        let (end, ended) = mpsc::channel();
        std::thread::spawn(move || end.send(Run::of_child(child)));
        // The answer is held back, so that a run that would not wait for it has its chance to end.
        let early = ended.recv_timeout(Duration::from_secs(1));
        drop(resume);
        early.or_else(|_| ended.recv_timeout(PATIENCE)).unwrap().exits(130);
        assert!(fs::read_to_string(&user.kubeconfig).unwrap().contains("hunter22-1"), "{seconds}");
        assert!(!site.folder.path().join("kubeconfig.lock").exists());
    }
}
