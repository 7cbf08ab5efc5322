//! The last-applied record, in kubecfg's format: JSON, gzip, base64.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};

use super::{Object, marks};

/// Stops a crafted annotation from unpacking to gigabytes. No object that etcd stores comes near it.
const MAX_RECORD_BYTES: u64 = 16 << 20;

/// An annotation inside a record which says that its values were left out to make it fit.
pub const ABRIDGED: &str = "deploy.gitops/abridged";

/// What a live object's annotation holds.
#[derive(Debug, PartialEq)]
pub enum Record {
    Missing,
    Damaged,
    /// The record of another object, copied here by a controller or by hand.
    Copied,
    Own(Object),
}

impl Record {
    pub fn of(live: &Object) -> Self {
        match live.annotation(marks::RECORD) {
            None | Some("") => Self::Missing,
            Some(encoded) => Self::parse(&decode(encoded), live),
        }
    }

    /// `None` if it is `config` to the letter, as most records are. That is quicker to tell than a record is to parse.
    pub fn unless_it_is(config: &Object, live: &Object) -> Option<Self> {
        match live.annotation(marks::RECORD).filter(|encoded| !encoded.is_empty()).map(decode) {
            Some(json) if serde_json::to_vec(config).is_ok_and(|wanted| wanted == json) => None,
            Some(json) => Some(Self::parse(&json, live)),
            None => Some(Self::Missing),
        }
    }

    /// kubectl's annotation, which is plain JSON.
    pub fn of_kubectl(live: &Object) -> Self {
        match live.annotation(marks::KUBECTL_RECORD) {
            None | Some("") => Self::Missing,
            Some(json) => Self::parse(json.as_bytes(), live),
        }
    }

    fn parse(json: &[u8], live: &Object) -> Self {
        let record = serde_json::from_slice::<Object>(json).ok();
        let Some(record) = record.filter(|record| !record.name().is_empty()) else { return Self::Damaged };
        let (mut named, id) = (record.id(), live.id());
        // kubecfg omits a defaulted namespace, and keeps one that the input put on a cluster-scoped object.
        if named.namespace.is_empty() || id.namespace.is_empty() {
            named.namespace.clone_from(&id.namespace);
        }
        if named == id { Self::Own(record) } else { Self::Copied }
    }

    pub fn own(self) -> Option<Object> {
        match self {
            Self::Own(record) => Some(record),
            _ => None,
        }
    }
}

/// The tag that a live object carries: its annotation's, else its own record's.
pub fn carried_tag(live: &Object) -> Option<String> {
    let from_record = || marks::tag(&Record::of(live).own()?).map(str::to_owned);
    marks::tag(live).map(str::to_owned).or_else(from_record)
}

pub fn encode(record: &Object) -> String {
    BASE64_STANDARD.encode(gzip(record.to_string().as_bytes()))
}

/// Empty if it is damaged.
fn decode(encoded: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(encoded.trim()).ok().and_then(|bytes| gunzip(&bytes, MAX_RECORD_BYTES)).unwrap_or_default()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("writing to memory cannot fail")
}

/// `None` if the bytes are damaged or unpack to more than `limit`.
pub fn gunzip(bytes: &[u8], limit: u64) -> Option<Vec<u8>> {
    // JSON seldom packs to more than a quarter.
    let mut plain = Vec::with_capacity(bytes.len().saturating_mul(4).min(limit as usize));
    let read = GzDecoder::new(bytes).take(limit + 1).read_to_end(&mut plain).ok()?;
    (read as u64 <= limit).then_some(plain)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(api_version: &str, namespace: &str, name: &str) -> Object {
        Object(
            json!({"apiVersion": api_version, "kind": "Ingress", "metadata": {"namespace": namespace, "name": name}}),
        )
    }

    fn read(encoded: String) -> Record {
        let mut live = object("networking.k8s.io/v1", "web", "a");
        live.set_annotation(marks::RECORD, encoded);
        Record::of(&live)
    }

    #[test]
    fn a_record_is_an_objects_own_only_if_it_names_it() {
        for own in [object("networking.k8s.io/v1", "web", "a"), object("extensions/v1beta1", "", "a")] {
            assert_eq!(read(encode(&own)), Record::Own(own));
        }
        for (api_version, namespace, name) in
            [("networking.k8s.io/v1", "web", "b"), ("networking.k8s.io/v1", "db", "a"), ("other.test/v1", "web", "a")]
        {
            assert_eq!(read(encode(&object(api_version, namespace, name))), Record::Copied);
        }
    }

    #[test]
    fn only_the_very_config_spares_a_record_its_parsing() {
        let (config, other) = (object("v1", "web", "a"), object("v2", "web", "a"));
        let whole = encode(&config);
        let cases = [
            (whole.clone(), None),
            (encode(&other), Some(Record::Own(other))),
            (whole[..whole.len() - 8].to_owned(), Some(Record::Damaged)),
            (String::new(), Some(Record::Missing)),
        ];
        for (encoded, expected) in cases {
            let mut live = config.clone();
            live.set_annotation(marks::RECORD, encoded);
            assert_eq!(Record::unless_it_is(&config, &live), expected);
        }
    }

    #[test]
    fn what_does_not_decode_is_damaged() {
        let whole = encode(&object("networking.k8s.io/v1", "web", "a"));
        let bomb = BASE64_STANDARD.encode(gzip(&vec![b' '; MAX_RECORD_BYTES as usize + 1]));
        for encoded in ["?".to_owned(), "AAAA".to_owned(), whole[..whole.len() - 8].to_owned(), bomb] {
            assert_eq!(read(encoded), Record::Damaged);
        }
        assert_eq!(read(encode(&Object(json!([1])))), Record::Damaged);
    }
}
