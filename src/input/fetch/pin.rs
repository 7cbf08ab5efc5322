//! kubecfg's pinned imports: `#hash=sha256:HEX` at the end of a path or a URL.

use sha2::{Digest, Sha512};

use crate::format::encode;

/// Whether the text after a `#` pins the content.
pub fn is_pin(fragment: &str) -> bool {
    fragment.split('&').any(|part| part.starts_with("hash="))
}

/// Several hashes are joined by `&`. Each one of a known algorithm must match, and there must be such a one.
pub fn verify(fragment: &str, content: &[u8]) -> Result<(), String> {
    let mut is_verified = false;
    for part in percent_encoding::percent_decode_str(fragment).decode_utf8_lossy().split('&') {
        let (algorithm, pinned) = part.trim_start_matches("hash=").split_once(':').unwrap_or_default();
        let algorithm = algorithm.to_ascii_lowercase();
        let actual = match algorithm.as_str() {
            "sha256" => encode::sha256(content),
            "sha512" => encode::hex(&Sha512::digest(content)),
            _ => continue,
        };
        if !actual.eq_ignore_ascii_case(pinned) {
            return Err(format!(
                "it is pinned to {algorithm}:{pinned}, but its content has {algorithm}:{actual}; \
                 change the pin only if you trust the new content"
            ));
        }
        is_verified = true;
    }
    if is_verified { Ok(()) } else { Err("its pin has no known hash; write #hash=sha256:HEX or sha512:HEX".to_owned()) }
}
