//! The names of images, repositories, tags and digests.

use oci_spec::distribution::{ParseError, Reference};

/// An image reference without its host, since one registry has many names.
#[derive(Debug, PartialEq)]
pub struct Name {
    pub repository: String,
    pub version: Version,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    Tag(String),
    Digest(String),
}

impl Name {
    /// No tag means `latest`, and a digest wins over a tag.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        // The parser takes any Unicode letter in a tag, and no registry does.
        if !text.is_ascii() {
            return Err(ParseError::ReferenceInvalidFormat);
        }
        // The parser knows no IPv6 hosts, nor that a capital letter makes a host of a bare word.
        let is_odd_host = |host: &str| host.starts_with('[') || host.contains(|c: char| c.is_ascii_uppercase());
        let reference: Reference = match text.split_once('/').filter(|(host, _)| is_odd_host(host)) {
            Some((_, path)) => format!("localhost/{path}").parse()?,
            None => text.parse()?,
        };
        let version = match reference.digest() {
            Some(digest) => Version::Digest(digest.to_owned()),
            None => Version::Tag(reference.tag().unwrap_or("latest").to_owned()),
        };
        Ok(Self { repository: reference.repository().to_owned(), version })
    }
}

pub fn is_repository(text: &str) -> bool {
    Name::parse(&format!("localhost/{text}")).is_ok_and(|name| name.repository == text)
}

pub fn is_tag(text: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.len() <= 128 && text.starts_with(is_word) && text.chars().all(|c| is_word(c) || c == '.' || c == '-')
}

pub fn is_digest(text: &str) -> bool {
    text.split_once(':').is_some_and(|(algorithm, hex)| {
        matches!((algorithm, hex.len()), ("sha256", 64) | ("sha384", 96) | ("sha512", 128))
            && hex.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_is_dropped_and_a_digest_wins_over_a_tag() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for (text, version) in [
            ("a.test:5000/team/app", Version::Tag("latest".into())),
            ("Registry/team/app:v1", Version::Tag("v1".into())),
            ("[::1]:5000/team/app:v1", Version::Tag("v1".into())),
            (&format!("team/app:v1@{digest}"), Version::Digest(digest.clone())),
        ] {
            assert_eq!(Name::parse(text), Ok(Name { repository: "team/app".into(), version }));
        }
    }

    #[test]
    fn a_tag_with_a_letter_outside_ascii_is_invalid() {
        assert!(Name::parse("a.test/app:cé").is_err());
    }

    #[test]
    fn nothing_that_could_change_a_url_is_a_name() {
        for text in ["", "..", "a/../b", "a?b", "a#b", "a:b", "/a", "sha256:../x"] {
            assert!(!is_repository(text) && !is_tag(text) && !is_digest(text), "{text}");
        }
    }
}
