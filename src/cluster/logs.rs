//! Reads a container's log as lines, holding a bounded part of it at a time.

use std::sync::LazyLock;
use std::time::Duration;

use http_body_util::BodyExt;
use kube::client::Body;
use regex::Regex;
use tokio::time::{Instant, timeout_at};

use super::request::{Request, path};
use super::{Cluster, Error, transport};
use crate::object::{Object, kinds};

/// The rest of a longer line is dropped.
const LINE_BYTES: usize = 16 << 10;
const BATCH_LINES: usize = 1000;
/// Lines that come this close together are handed over together, so a value that spans them is masked whole.
const BATCH_TIME: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct LogQuery<'a> {
    pub container: &'a str,
    /// The log of the container's run before this one.
    pub previous: bool,
    /// Only so many of the last lines. `None` follows the log from its start until the container exits.
    pub tail: Option<usize>,
}

pub struct Log {
    /// `None` once it has ended.
    body: Option<Body>,
    splitter: Splitter,
}

impl Cluster {
    pub async fn log(&self, pod: &Object, query: LogQuery<'_>) -> Result<Log, Error> {
        let target = format!("{}/log", path(&kinds::pods(), pod.namespace(), pod.name()));
        let request = Request { accept: "*/*", ..Request::get(target) }
            .query("container", query.container)
            .query("previous", if query.previous { "true" } else { "" });
        let request = match query.tail {
            Some(lines) => request.query("tailLines", &lines.to_string()),
            None => request.query("follow", "true"),
        };
        Ok(Log { body: Some(self.stream(&request).await?), splitter: Splitter::default() })
    }
}

impl Log {
    /// Waits for more lines. There are none only at the end.
    pub async fn next_lines(&mut self) -> Result<Vec<String>, Error> {
        let (mut lines, mut deadline) = (Vec::new(), None);
        while let Some(body) = self.body.as_mut().filter(|_| lines.len() < BATCH_LINES) {
            let frame = match deadline {
                Some(deadline) if Instant::now() >= deadline => break,
                Some(deadline) => match timeout_at(deadline, body.frame()).await {
                    Ok(frame) => frame,
                    Err(_) => break,
                },
                None => body.frame().await,
            };
            match frame.transpose().map_err(|error| Error::Lost(transport::describe(&error)))? {
                Some(frame) => lines.extend(self.splitter.push(frame.data_ref().map_or(&[], |bytes| bytes))),
                None => {
                    lines.extend(self.splitter.finish());
                    self.body = None;
                }
            }
            deadline = deadline.or_else(|| (!lines.is_empty()).then(|| Instant::now() + BATCH_TIME));
        }
        Ok(lines)
    }
}

/// Holds the start of a line whose end has not come yet.
#[derive(Default)]
struct Splitter(Vec<u8>);

impl Splitter {
    fn push(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut lines = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.0.extend(piece.iter().take(LINE_BYTES - self.0.len()));
            lines.extend(piece.ends_with(b"\n").then(|| self.finish()).flatten());
        }
        lines
    }

    fn finish(&mut self) -> Option<String> {
        // Spelled out, as other control characters will be, colours would make a log unreadable.
        static COLOUR: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*m").expect("the literal is a regular expression"));
        let bytes = Some(std::mem::take(&mut self.0)).filter(|bytes| !bytes.is_empty())?;
        Some(COLOUR.replace_all(String::from_utf8_lossy(&bytes).trim_end_matches(['\n', '\r']), "").into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_the_same_however_the_bytes_arrive() {
        let long = "x".repeat(3 * LINE_BYTES);
        let bytes = [format!("é one\r\n\n\x1b[1;31mred\x1b[0m\n{long}\n").as_bytes(), b"\xff\nlast"].concat();
        for size in [1, 2, 7, bytes.len()] {
            let mut splitter = Splitter::default();
            let mut lines: Vec<String> = bytes.chunks(size).flat_map(|chunk| splitter.push(chunk)).collect();
            lines.extend(splitter.finish());
            assert_eq!(lines, ["é one", "", "red", &long[..LINE_BYTES], "\u{fffd}", "last"]);
        }
    }
}
