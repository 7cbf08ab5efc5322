//! Refuses a chart whose own `values.yaml` is encrypted. helm would take the ciphertext for the values, and a template
//! can encode it past recognition.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::format::decode::sops::Encrypted;
use crate::limits;
use crate::problem::Problem;

const VALUES: &str = "values.yaml";
/// Links and archives can nest without end.
const MAX_DEPTH: usize = 16;

/// `chart` is a folder or an archive. What cannot be read is left for helm to report.
pub fn check(chart: &Path) -> Result<(), Problem> {
    let Some(file) = on_disk(chart, MAX_DEPTH) else { return Ok(()) };
    let what = format!("the chart's {} is encrypted with SOPS, and helm would render the ciphertext", file.display());
    Err(Problem::new(what).hint("move the encrypted values to a file of their own, and give that with --values"))
}

fn on_disk(chart: &Path, depth: usize) -> Option<PathBuf> {
    let depth = depth.checked_sub(1)?;
    if chart.is_file() {
        return in_archive(&mut File::open(chart).ok()?, depth);
    }
    if File::open(chart.join(VALUES)).is_ok_and(is_encrypted) {
        return Some(VALUES.into());
    }
    let mut subcharts = chart.join("charts").read_dir().ok()?.flatten();
    subcharts.find_map(|it| on_disk(&it.path(), depth).map(|file| Path::new("charts").join(it.file_name()).join(file)))
}

fn in_archive(archive: &mut dyn Read, depth: usize) -> Option<PathBuf> {
    let depth = depth.checked_sub(1)?;
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(archive));
    archive.entries().ok()?.map_while(Result::ok).find_map(|mut entry| {
        // The first folder is the chart's name.
        let path: PathBuf = entry.path().ok()?.iter().skip(1).collect();
        let steps: Vec<&str> = path.to_str()?.split('/').collect();
        let mut in_subchart = &steps[..];
        while let ["charts", _, _, ..] = in_subchart {
            in_subchart = &in_subchart[2..];
        }
        match in_subchart {
            [VALUES] => is_encrypted(entry).then(|| path.clone()),
            ["charts", _] => in_archive(&mut entry, depth).map(|file| path.join(file)),
            _ => None,
        }
    })
}

fn is_encrypted(file: impl Read) -> bool {
    limits::read(file, 0).is_ok_and(|content| Encrypted::recognise(&content, "yaml").is_some())
}
