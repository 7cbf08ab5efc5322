//! The images that any text of an object may name, as a variable, an argument or a custom resource's field does.

use serde_json::Value;

use crate::registry::{Version, is_digest, is_tag};

/// Calls `found` with a path and a version for each digest, and for each tag of a repository that `matters`. The path
/// may start with a host. That of a digest on its own is empty.
pub fn search(value: &Value, matters: &impl Fn(&str) -> bool, found: &mut impl FnMut(&str, Version)) {
    match value {
        Value::String(text) => search_words(words(text), matters, found),
        Value::Array(items) => items.iter().for_each(|item| search(item, matters, found)),
        Value::Object(fields) => {
            // A map's own keys and scalars are read as one text, since `repository` and `tag` are often apart.
            let scalar = |value: &Value| match value {
                Value::Number(number) => number.to_string(),
                _ => value.as_str().unwrap_or_default().to_owned(),
            };
            let texts: Vec<_> = fields.iter().map(|(key, value)| (key, scalar(value))).collect();
            search_words(texts.iter().flat_map(|(key, text)| words(key).chain(words(text))), matters, found);
            fields.values().filter(|it| !it.is_string()).for_each(|child| search(child, matters, found));
        }
        _ => {}
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"._-:/@".contains(c));
    words
        .map(|word| word.rsplit("://").next().unwrap_or(word).trim_matches([':', '.', '/']))
        .filter(|it| !it.is_empty())
}

fn search_words<'a>(
    words: impl Iterator<Item = &'a str>,
    matters: &impl Fn(&str) -> bool,
    found: &mut impl FnMut(&str, Version),
) {
    let (mut untagged, mut tags, mut previous) = (Vec::new(), Vec::new(), "");
    for word in words {
        let follows = |keys: [&str; 2]| keys.iter().any(|key| previous.to_ascii_lowercase().contains(key));
        let (name, digest) = word.rsplit_once('@').unwrap_or(("", word));
        let (name, digest) = if is_digest(digest) { (name, Some(digest)) } else { (word, None) };
        let (path, tag) = name.rsplit_once(':').filter(|(_, tag)| is_tag(tag)).unzip();
        let path = path.unwrap_or(name);
        match (digest, tag) {
            (Some(digest), _) => found(path, Version::Digest(digest.to_owned())),
            (None, Some(tag)) if matters(path) => found(path, Version::Tag(tag.to_owned())),
            // A word without a slash is far more often the app's name than its image.
            (None, None) if matters(path) && (path.contains('/') || follows(["image", "repo"])) => untagged.push(path),
            (None, None) if is_tag(word) && follows(["tag", "version"]) => tags.push(word),
            _ => {}
        }
        previous = word;
    }
    untagged.sort_unstable();
    untagged.dedup();
    for path in untagged {
        tags.iter().chain(&["latest"]).for_each(|tag| found(path, Version::Tag((*tag).to_owned())));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn named_in(value: Value) -> Vec<String> {
        let mut named = Vec::new();
        search(&value, &|path| path.rsplit('/').next() == Some("app"), &mut |path, version| {
            let (Version::Tag(version) | Version::Digest(version)) = version;
            named.push(format!("{} {version}", path.rsplit('/').next().unwrap()));
        });
        named
    }

    #[test]
    fn a_reference_is_found_wherever_it_stands_in_a_text() {
        for text in [
            "a.test:5000/team/app:1.2",
            "app:1.2",
            "--sidecar-image=a.test/team/app:1.2",
            "docker://[::1]:5000/team/app:1.2",
            "${REGISTRY}/team/app:1.2",
            "${IMAGE:-team/app:1.2}",
            "workers:\n  - image: 'team/app:1.2'\n",
            r#"{"image":"team/app:1.2"}"#,
            "other/thing:3,team/app:1.2",
            "It runs team/app:1.2.",
        ] {
            assert_eq!(named_in(json!({"spec": [{"any": text}]})), ["app 1.2"], "{text}");
            assert_eq!(named_in(json!([text])), ["app 1.2"], "{text}");
            assert_eq!(named_in(json!({text: true})), ["app 1.2"], "{text}");
        }
    }

    #[test]
    fn a_repository_takes_the_tags_and_digests_beside_it() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for (value, expected) in [
            (json!({"repository": "team/app", "tag": "v1"}), vec!["app v1", "app latest"]),
            (json!({"image": "app", "version": 7}), vec!["app 7", "app latest"]),
            (json!("image:\n  repository: team/app\n  tag: \"v1\"\n"), vec!["app v1", "app latest"]),
            (json!({"digest": digest}), vec![&format!(" {digest}")]),
            (json!(format!("team/app:overruled@{digest}")), vec![&format!("app {digest}")]),
            (json!({"name": "app", "version": "v1"}), vec![]),
            (json!({"image": "team/other", "tag": "v1"}), vec![]),
        ] {
            assert_eq!(named_in(value.clone()), expected, "{value}");
        }
    }
}
