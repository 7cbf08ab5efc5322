//! The flags that name a Helm chart and its values.

use clap::ValueHint;

use crate::input::Chart;

#[derive(clap::Args, Clone)]
#[command(about = None, long_about = None)]
pub struct ChartArgs {
    /// Render this Helm chart: a folder, an archive, an oci:// address, or a name in --chart-repo
    #[arg(long, value_name = "REF", value_hint = ValueHint::AnyPath, help_heading = "Chart")]
    chart: Option<String>,

    /// The exact version of the chart, which a remote one needs
    #[arg(long, value_name = "VERSION", requires = "chart", help_heading = "Chart")]
    chart_version: Option<String>,

    /// The chart repository that has the chart
    #[arg(long, value_name = "URL", requires = "chart", help_heading = "Chart")]
    chart_repo: Option<String>,

    /// Refuse a chart that does not have this digest
    #[arg(long, value_name = "sha256:HEX", requires = "chart", help_heading = "Chart")]
    chart_digest: Option<String>,

    /// Give the chart this values file, which SOPS may have encrypted; a later one wins (repeatable)
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, requires = "chart", help_heading = "Chart")]
    values: Vec<String>,

    /// Set values as `helm --set` does, over those of the files (repeatable)
    #[arg(long, value_name = "KEY=VALUE", requires = "chart", help_heading = "Chart")]
    set: Vec<String>,

    /// The release name that the chart sees [default: the tag]
    #[arg(long, value_name = "NAME", requires = "chart", help_heading = "Chart")]
    release_name: Option<String>,
}

impl ChartArgs {
    pub fn chart(&self) -> Option<Chart> {
        let Self { chart, chart_version: version, chart_repo: repo, chart_digest: digest, values, set, release_name } =
            self.clone();
        chart.map(|reference| Chart {
            reference,
            repo,
            version,
            digest,
            values,
            set,
            set_json: Vec::new(),
            release_name,
        })
    }
}
