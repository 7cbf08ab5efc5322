//! A registry that the user named.

use std::path::Path;
use std::time::Duration;

use url::{Position, Url};

use crate::problem::Problem;

#[derive(Clone)]
pub struct Endpoint {
    pub(super) url: Url,
    /// Certificates to trust beside the system's, in PEM.
    pub(super) authority: Option<Vec<u8>>,
    pub(super) timeout: Duration,
}

impl Endpoint {
    /// An address without a scheme means HTTPS.
    pub fn new(address: &str, authority: Option<&Path>, timeout: Duration) -> Result<Self, Problem> {
        // The address is not quoted, since it may hold a password.
        let invalid = |why| Problem::new(format!("--registry {why}"));
        let spelled = if address.contains("://") { address.to_owned() } else { format!("https://{address}") };
        let url = Url::parse(&spelled).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| invalid("is not an http or https URL").hint("write https://HOST[:PORT]"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid("holds credentials").hint("store them with `docker login`"));
        }
        if !matches!(&url[Position::BeforePath..], "/" | "/v2" | "/v2/") {
            return Err(invalid("has a path").hint("give the host alone, and the path with --repository"));
        }
        if url.host_str() == Some("docker.io") {
            url.set_host(Some("index.docker.io")).map_err(invalid_host)?;
        }
        Ok(Self { url, authority: authority.map(read_authority).transpose()?, timeout })
    }

    /// With the port, unless that is the scheme's own.
    pub fn host(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    /// Whether a request may go to `url`, which the registry names. Plain HTTP is only for those who asked for it.
    pub(super) fn may_lead_to(&self, url: &Url) -> bool {
        url.scheme() == "https" || url.scheme() == self.url.scheme()
    }

    pub(super) fn at(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(path);
        url
    }
}

fn invalid_host(error: url::ParseError) -> Problem {
    Problem::new(format!("--registry has no valid host: {error}"))
}

fn read_authority(path: &Path) -> Result<Vec<u8>, Problem> {
    let unusable = |why: String| Problem::new(format!("cannot use --registry-ca-cert: {why}")).at(path.display());
    let pem = std::fs::read(path).map_err(|error| unusable(error.to_string()))?;
    match reqwest::Certificate::from_pem_bundle(&pem) {
        Ok(certificates) if !certificates.is_empty() => Ok(pem),
        _ => Err(unusable("it holds no certificate in PEM".to_owned())),
    }
}
