//! A real image registry on loopback.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;
use sha2::{Digest, Sha256};

use super::process::{Tethered, free_ports};
use super::programs::{cached, on_path};

pub const USER: &str = "tester";
pub const PASSWORD: &str = "open-sesame";
/// bcrypt of the password, the only hash that the registry takes.
const PASSWORD_HASH: &str = "$2a$04$dWJLNxjeUQhZyqWT7F0uIOWussCTVW11bk9x.i00jvIDl.3mQd9.C";

/// Speaks plain HTTP and asks for [`USER`] and [`PASSWORD`].
pub struct Registry {
    /// Host and port.
    pub address: String,
    _server: Tethered,
    _folder: tempfile::TempDir,
}

impl Registry {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder can be made");
        let path = |name: &str| folder.path().join(name);
        let address = format!("127.0.0.1:{}", free_ports::<1>()[0]);
        let config = json!({
            "version": "0.1",
            "http": {"addr": address},
            "storage": {"filesystem": {"rootdirectory": path("data")}, "delete": {"enabled": true}},
            "auth": {"htpasswd": {"realm": "lab", "path": path("htpasswd")}},
        });
        fs::write(path("htpasswd"), format!("{USER}:{PASSWORD_HASH}\n")).expect("the folder is writable");
        fs::write(path("config.yml"), config.to_string()).expect("the folder is writable");
        let args = ["serve".to_owned(), path("config.yml").display().to_string()];
        let server = Tethered::spawn(&program(), &args, &path("log"));
        let deadline = Instant::now() + Duration::from_secs(60);
        while TcpStream::connect(&address).is_err() {
            assert!(Instant::now() < deadline, "the registry did not start: {:?}", fs::read_to_string(path("log")));
            std::thread::sleep(Duration::from_millis(20));
        }
        Self { address, _server: server, _folder: folder }
    }

    /// Pushes an image without layers, and returns its digest.
    pub fn push(&self, repository: &str, tag: &str) -> String {
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is what kube builds with by default")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = reqwest::blocking::Client::builder().no_proxy().build().expect("a client can be built");
        let send = |request: reqwest::blocking::RequestBuilder| {
            let response = request.basic_auth(USER, Some(PASSWORD)).send().and_then(|it| it.error_for_status());
            response.expect("the registry takes the push")
        };
        let base = format!("http://{}/v2/{repository}", self.address);
        let config = json!({"architecture": "amd64", "os": "linux", "config": {"Labels": {"tag": tag}}}).to_string();
        let upload = send(client.post(format!("{base}/blobs/uploads/")));
        let location = upload.headers()["location"].to_str().expect("a location is text");
        send(client.put(format!("{location}&digest={}", digest(&config))).body(config.clone()));
        let media_type = "application/vnd.oci.image.manifest.v1+json";
        let config_type = "application/vnd.oci.image.config.v1+json";
        let config = json!({"mediaType": config_type, "digest": digest(&config), "size": config.len()});
        let manifest = json!({"schemaVersion": 2, "mediaType": media_type, "config": config, "layers": []}).to_string();
        send(client.put(format!("{base}/manifests/{tag}")).header("content-type", media_type).body(manifest.clone()));
        digest(&manifest)
    }
}

fn digest(content: &str) -> String {
    Sha256::digest(content).iter().fold("sha256:".to_owned(), |text, byte| format!("{text}{byte:02x}"))
}

/// From PATH, else from Debian's package, unpacked without being installed.
fn program() -> PathBuf {
    on_path("docker-registry").unwrap_or_else(|| cached("docker-registry", unpack).join("usr/bin/docker-registry"))
}

fn unpack(folder: &Path) {
    // Package lists of its own let this work without root, and on a machine that has never fetched any.
    let script = r#"
        set -e
        mkdir -p lists/partial
        apt-get download docker-registry || {
            apt-get -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" update
            apt-get -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" download docker-registry
        }
        dpkg-deb --extract docker-registry_*.deb .
        rm -rf lists ./*.deb ./*.bin
    "#;
    fs::create_dir_all(folder).expect("the cache is writable");
    let output = Command::new("sh").args(["-c", script]).current_dir(folder).output().expect("sh runs");
    assert!(
        output.status.success(),
        "docker-registry is needed and cannot be fetched with apt-get. Put the Distribution registry on PATH under \
         that name.\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
