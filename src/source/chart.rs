//! A Helm chart as an input.

/// What `--chart` and the flags around it say. Paths start from the source's base.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chart {
    /// A folder, an archive, an `oci://` address, or a name in `repo`.
    pub reference: String,
    /// The URL of a chart repository.
    pub repo: Option<String>,
    pub version: Option<String>,
    /// The SHA-256 that the chart must have.
    pub digest: Option<String>,
    /// Values files. A later one wins.
    pub values: Vec<String>,
    /// Helm's `K=V`, which wins over the files.
    pub set: Vec<String>,
    pub release_name: Option<String>,
}
