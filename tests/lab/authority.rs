//! The lab's certificate authority.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, SigningKey};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

pub struct Authority {
    pub pem: String,
    issuer: Issuer<'static, KeyPair>,
}

/// Both in PEM.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

/// Every run checks the lab's certificates, and P-256 takes a fraction of the time of rcgen's default, P-384.
pub fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("a key")
}

impl Authority {
    pub fn generate() -> Self {
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is what kube builds with by default")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let key = new_key();
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "deploy lab");
        Self { pem: params.self_signed(&key).expect("a certificate").pem(), issuer: Issuer::new(params, key) }
    }

    /// A certificate for a server on loopback, or for the user `name` in `group`.
    pub fn issue(&self, name: &str, group: Option<&str>) -> Identity {
        self.issue_until(name, group, None)
    }

    pub fn issue_until(&self, name: &str, group: Option<&str>, expiry: Option<SystemTime>) -> Identity {
        let key = new_key();
        let mut params =
            CertificateParams::new(["127.0.0.1", "localhost", "0.0.0.0"].map(str::to_owned)).expect("valid names");
        if let Some(expiry) = expiry {
            params.not_after =
                rcgen::date_time_ymd(1970, 1, 1) + expiry.duration_since(UNIX_EPOCH).expect("a late date");
        }
        params.distinguished_name.push(DnType::CommonName, name);
        group.into_iter().for_each(|group| params.distinguished_name.push(DnType::OrganizationName, group));
        Identity {
            certificate: params.signed_by(&key, &self.issuer).expect("a certificate").pem(),
            key: key.serialize_pem(),
        }
    }

    /// An X.509 version 1 certificate, which rcgen cannot make: one of version 3, less its version and extensions.
    pub fn issue_version_1(&self, name: &str, group: Option<&str>) -> Identity {
        let Identity { certificate, key } = self.issue(name, group);
        let der = CertificateDer::from_pem_slice(certificate.as_bytes()).expect("a certificate");
        let parts = der_children(&der);
        let signed = der_element(0x30, &der_children(parts[0])[1..7].concat());
        let signature = [vec![0], self.issuer.key().sign(&signed).expect("a signature")].concat();
        let der = der_element(0x30, &[&signed[..], parts[1], &der_element(0x03, &signature)].concat());
        let text = BASE64_STANDARD.encode(der);
        Identity { certificate: format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n"), key }
    }
}

fn der_element(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = match (content.len() as u16).to_be_bytes() {
        [0, short @ ..0x80] => vec![short],
        [0, low] => vec![0x81, low],
        [high, low] => vec![0x82, high, low],
    };
    [&[tag][..], &length, content].concat()
}

fn der_children(sequence: &[u8]) -> Vec<&[u8]> {
    let header_and_content = |element: &[u8]| match element[1] {
        0x81 => (3, usize::from(element[2])),
        0x82 => (4, usize::from(u16::from_be_bytes([element[2], element[3]]))),
        short => (2, usize::from(short)),
    };
    let mut rest = &sequence[header_and_content(sequence).0..];
    let next = || {
        let (header, content) = (!rest.is_empty()).then(|| header_and_content(rest))?;
        rest.split_off(..header + content)
    };
    std::iter::from_fn(next).collect()
}
