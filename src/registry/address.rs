//! An artifact's address: `oci://HOST/REPO`, with a tag or a digest.

use std::fmt::{self, Display};

use oci_spec::distribution::Reference;

use crate::problem::Problem;

#[derive(Clone, Debug, PartialEq)]
pub struct Address(pub(super) Reference);

impl Address {
    /// The scheme may be left out. No message repeats the text, which may have a password.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let text = text.strip_prefix("oci://").unwrap_or(text);
        let reference = text.parse::<Reference>().ok().filter(|_| text.is_ascii());
        // Docker takes a first word without a dot or a port for an account at Docker Hub, which may be a stranger's.
        let has_host = |it: &Reference| text.starts_with(&format!("{}/", it.registry())) || text.starts_with("index.");
        reference.filter(has_host).map(Self).ok_or_else(|| {
            let hint = "write oci://HOST/REPO:TAG or oci://HOST/REPO@sha256:HEX, in lower case and with a dot or a port \
                        in HOST; log in with `docker login`";
            Problem::new("that is not the address of an OCI artifact").code("invalid-source").hint(hint)
        })
    }

    /// The digest, or else the tag.
    pub fn version(&self) -> &str {
        self.0.digest().or(self.0.tag()).unwrap_or("latest")
    }

    pub fn is_pinned(&self) -> bool {
        self.0.digest().is_some()
    }

    /// Without the scheme, as other tools write it.
    pub fn repository(&self) -> String {
        format!("{}/{}", self.0.registry(), self.0.repository())
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "oci://{}", self.0.whole())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only parses. Nothing is sent.
    #[test]
    fn an_address_names_its_host_and_no_password() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for (text, version) in
            [("oci://a.test/b:v1", "v1"), ("localhost:5/b", "latest"), (&format!("a.test/b:v1@{digest}"), &digest)]
        {
            assert_eq!(Address::parse(text).unwrap().version(), version);
        }
        for text in ["oci://registry/shop:v1", "shop:v1", "oci://me:hunter2@a.test/b:v1", "oci://", "a.test/b@sha256:0"]
        {
            assert!(!Address::parse(text).unwrap_err().to_string().contains("hunter2"), "{text}");
        }
    }
}
