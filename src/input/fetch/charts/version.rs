//! Versions and ranges as helm reads them.

use regex::Regex;
use semver::{Prerelease, Version, VersionReq};

/// helm reads anything else, `1.2` too, as a range.
pub fn is_exact(version: &str) -> bool {
    pattern(r"^v?\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$").is_match(version)
}

pub fn is_same(one: &str, other: &str) -> bool {
    one.trim_start_matches('v') == other.trim_start_matches('v')
}

/// Those of `published` that an exact version can mean. One without a `+BUILD` also means its builds, if it is not
/// there itself. helm would take any build for any other.
pub fn meant_by<'a>(wanted: &str, published: impl Iterator<Item = &'a str> + Clone) -> Vec<&'a str> {
    let same = published.clone().filter(|it| is_same(it, wanted)).min_by_key(|it| *it != wanted);
    let is_build = |it: &&str| it.split_once('+').is_some_and(|(release, _)| is_same(release, wanted));
    same.map_or_else(|| published.filter(is_build).collect(), |same| vec![same])
}

/// Whether `version` lies in a dependency's range, such as `2.x.x`, `>=1.2 <2 || ^3` or `1.0 - 1.4`.
pub fn is_within(version: &str, range: &str) -> bool {
    // helm takes a chart's `1.2` for `1.2.0`.
    let parse = |zeros| Version::parse(&format!("{}{zeros}", version.trim_start_matches('v'))).ok();
    let Some(full) = ["", ".0", ".0.0"].into_iter().find_map(parse) else { return is_same(version, range) };
    let comparison = pattern(r"(!=|[<>]=?|[~^=]|)>?\s*v?([0-9xX*][0-9xX*.]*)(-[0-9A-Za-z.-]+)?(?:\+\S*)?");
    let range = pattern(r"(\S+)\s+-\s+(\S+)").replace_all(range, ">=$1 <=$2");
    range.split("||").any(|all| {
        let allows_prereleases = all.trim().is_empty() || comparison.captures_iter(all).any(|it| it.get(3).is_some());
        let holds = |parts: regex::Captures| {
            let numbers: Vec<&str> = parts[2].split('.').take_while(|it| it.parse::<u64>().is_ok()).collect();
            let prerelease = parts.get(3).filter(|_| numbers.len() == 3).map_or("", |it| it.as_str());
            let operator = if matches!(&parts[1], "" | "!=") { "=" } else { &parts[1] };
            let Ok(bound) = VersionReq::parse(&format!("{operator}{}{prerelease}", numbers.join("."))) else {
                return numbers.is_empty();
            };
            // Cargo's rule lets a prerelease pass only a bound that is one of the same release.
            let is_same_release = numbers.join(".") == format!("{}.{}.{}", full.major, full.minor, full.patch);
            let pre = if is_same_release && !prerelease.is_empty() { full.pre.clone() } else { Prerelease::EMPTY };
            bound.matches(&Version { pre, ..full.clone() }) != (&parts[1] == "!=")
        };
        (full.pre.is_empty() || allows_prereleases) && comparison.captures_iter(all).all(holds)
    })
}

fn pattern(literal: &str) -> Regex {
    Regex::new(literal).expect("the literal is a regular expression")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exact_version_never_means_another_build() {
        for (wanted, published, meant) in [
            ("1.0.0+b8", "1.0.0+b7 1.0.0", ""),
            ("1.0.0+b8", "1.0.0+b7 1.0.0+b8", "1.0.0+b8"),
            ("1.0.0", "1.0.0+b7 v1.0.0", "v1.0.0"),
            ("v1.0.0", "1.0.0 v1.0.0", "v1.0.0"),
            ("1.0.0", "1.0.0+b7 1.0.0-rc.1 1.0.1+b7", "1.0.0+b7"),
            ("1.0.0", "1.0.0+b7 1.0.0+b8", "1.0.0+b7 1.0.0+b8"),
        ] {
            assert_eq!(meant_by(wanted, published.split(' ')).join(" "), meant, "{wanted} in {published}");
        }
    }

    #[test]
    fn ranges_are_helms() {
        for (range, inside, outside) in [
            ("1.2.3", "1.2.3 v1.2.3 1.2.3+b1", "1.2.4 1.2.3-rc.1"),
            ("2.x.x", "2.0.0 2.31.4 2.1 2", "1.9.0 3.0.0 3.0"),
            ("0.12.*", "0.12.8", "0.13.0"),
            ("0.0", "0.0.5", "0.1.0"),
            ("*", "0.0.1 9.0.0", "1.0.0-rc.1"),
            ("~1.2.3", "1.2.9", "1.3.0 1.2.2"),
            ("~> v1.2", "1.2.9", "1.3.0"),
            ("^1.2", "1.9.0", "2.0.0"),
            (">= 1.2, <2 || 3.x", "1.2.0 3.1.0", "2.0.0 1.1.0"),
            (">=1.0.0 !=1.2.0", "1.1.0", "1.2.0"),
            ("1.0 - 1.4", "1.4.9", "1.5.0"),
            (">=0.0.0-0", "0.1.0 1.0.0-rc.1", "x"),
            (">=1.0.0-rc.2", "1.0.0-rc.2 1.0.0", "1.0.0-rc.1"),
        ] {
            inside.split(' ').for_each(|version| assert!(is_within(version, range), "{version} in {range}"));
            outside.split(' ').for_each(|version| assert!(!is_within(version, range), "{version} not in {range}"));
        }
    }
}
