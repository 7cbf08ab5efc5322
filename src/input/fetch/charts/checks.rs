//! Refuses a chart that helm would render wrongly, or at random.

use std::collections::BTreeMap;
use std::path::Path;

use super::files::{document, scalar};
use super::version;
use crate::format::encode::sha256;
use crate::input::external::chart_defaults;
use crate::input::external::chart_files::Files;
use crate::input::fetch::reader::Reader;
use crate::object::items;
use crate::problem::Problem;

/// An archive can hold itself.
const MAX_DEPTH: usize = 8;

struct Subchart {
    path: String,
    version: String,
    /// Of its templates and values. Packing a chart rewrites or leaves out other files.
    digest: String,
}

/// `chart` is the folder or archive with these `files`. One at a git revision is only compared with, and cannot be mended.
pub fn check(chart: &Path, files: &Files, reader: &Reader) -> Result<(), Problem> {
    if reader.snapshot.is_some() {
        return Ok(());
    }
    chart_defaults::check(chart)?;
    check_subcharts(files, "", MAX_DEPTH)
}

fn check_subcharts(chart: &Files, prefix: &str, depth: usize) -> Result<(), Problem> {
    let mut by_name = BTreeMap::<String, Vec<Subchart>>::new();
    for (path, files) in chart.subcharts().take_while(|_| depth > 0) {
        let (path, metadata) = (format!("{prefix}{path}"), files.metadata());
        check_subcharts(&files, &format!("{path}/"), depth - 1)?;
        let rendered = files.paths().filter(|it| it.starts_with("templates/") || *it == "values.yaml");
        let digests = Vec::from_iter(rendered.map(|it| (it, files.get(it).map(sha256))));
        let subchart = Subchart { path, version: scalar(&metadata["version"]), digest: sha256(format!("{digests:?}")) };
        by_name.entry(scalar(&metadata["name"])).or_default().push(subchart);
    }
    by_name.retain(|name, namesakes| !name.is_empty() && namesakes.len() > 1);
    let Some(rivals) = by_name.iter().find_map(|(name, namesakes)| rivals(namesakes, &ranges(chart, name))) else {
        return Ok(());
    };
    let paths = Vec::from_iter(rivals.iter().map(|it| it.path.as_str())).join(", ");
    let problem = Problem::new(format!("helm would take one of these subcharts at random: {paths}"));
    let hint = "keep one of them, pack an edited one again, or narrow the ranges in Chart.yaml";
    Err(problem.code("ambiguous-chart-dependency").hint(hint))
}

fn ranges(chart: &Files, name: &str) -> Vec<String> {
    let lists = [chart.metadata(), document(chart.get("requirements.yaml").unwrap_or_default())];
    let declared = lists.iter().flat_map(|it| items(&it["dependencies"])).filter(|it| scalar(&it["name"]) == name);
    declared.map(|it| scalar(&it["version"])).collect()
}

/// Those that fit the same range, or that fit none, unless they are copies of each other.
fn rivals<'a>(namesakes: &'a [Subchart], ranges: &[String]) -> Option<Vec<&'a Subchart>> {
    let fits = |it: &Subchart, range: &String| version::is_within(&it.version, range);
    let fitting = ranges.iter().map(|range| Vec::from_iter(namesakes.iter().filter(|it| fits(it, range))));
    let others = namesakes.iter().filter(|it| !ranges.iter().any(|range| fits(it, range))).collect();
    fitting
        .chain([others])
        .find(|group| group.iter().any(|it| it.version != group[0].version || it.digest != group[0].digest))
}
