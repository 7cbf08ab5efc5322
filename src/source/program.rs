//! Runs the programs that some inputs need: kustomize, helm and git.

use std::io;
use std::process::{Command, Stdio};

pub enum ProgramError {
    Missing,
    /// With what it wrote to stderr.
    Failed(String),
}

/// What the program writes to stdout.
pub fn output(command: &mut Command) -> Result<Vec<u8>, ProgramError> {
    match command.stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => Ok(output.stdout),
        Ok(output) => Err(ProgramError::Failed(match String::from_utf8_lossy(&output.stderr).trim() {
            "" => output.status.to_string(),
            complaint => complaint.to_owned(),
        })),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(ProgramError::Missing),
        Err(error) => Err(ProgramError::Failed(error.to_string())),
    }
}

/// kustomize and helm quote the values and objects that they stumble over. This keeps each line up to the first quote.
pub fn without_values(complaint: &str) -> String {
    let start = complaint.find("Error: ").map_or(0, |at| at + "Error: ".len());
    let line = complaint[start..].lines().next().unwrap_or_default();
    let is_sensitive = ["secret", "literal", "env source"].iter().any(|word| line.to_lowercase().contains(word));
    let openers = ["{", "[", "`", "value: ", "key: "].into_iter().chain(is_sensitive.then_some("\""));
    match openers.filter_map(|opener| line.find(opener)).min() {
        Some(at) => format!("{}...", &line[..at]),
        None => line.to_owned(),
    }
}
