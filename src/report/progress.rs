//! Progress on stderr: a live view on a terminal, and a heartbeat in a log.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::text::shortened;

/// A wait this short is not worth a line.
const QUIET: Duration = Duration::from_secs(1);
const HEARTBEAT: Duration = Duration::from_secs(10);
/// What is left of 80 columns beside the bar.
const OBJECT_COLUMNS: usize = 44;

pub struct Progress {
    pub is_live: bool,
    bar: Option<ProgressBar>,
    writes: (u64, u64),
    last_beat: Option<(String, Instant)>,
}

impl Progress {
    pub fn new(is_live: bool) -> Self {
        Self { is_live, bar: None, writes: (0, 0), last_beat: None }
    }

    pub fn start(&mut self, writes: usize) {
        self.writes = (0, writes as u64);
        if writes > 0 {
            self.draw("writing", self.writes, String::new());
        }
    }

    pub fn advance(&mut self, object: &str) {
        self.writes.0 += 1;
        self.draw("writing", self.writes, shortened(object, OBJECT_COLUMNS));
    }

    /// Draws a wait, with `rows` under its bar.
    pub fn show(&mut self, what: &str, (done, total): (usize, usize), elapsed: Duration, rows: &[String]) {
        let elapsed = humantime::format_duration(Duration::from_secs(elapsed.as_secs()));
        self.draw(
            &format!("waiting for {what}"),
            (done as u64, total as u64),
            format!("{elapsed}\n{}", rows.join("\n")),
        );
    }

    /// Returns the line to log, if one is due. `detail` is only built then.
    pub fn heartbeat(
        &mut self,
        what: &str,
        (done, total): (usize, usize),
        elapsed: Duration,
        detail: impl FnOnce() -> String,
    ) -> Option<String> {
        let is_due = self.last_beat.as_ref().is_none_or(|(last, when)| last != what || when.elapsed() >= HEARTBEAT);
        (is_due && elapsed >= QUIET).then(|| {
            self.last_beat = Some((what.to_owned(), Instant::now()));
            format!("waiting for {what} ({}s, {done} of {total} done): {}\n", elapsed.as_secs(), detail())
        })
    }

    fn draw(&mut self, verb: &str, (done, total): (u64, u64), message: String) {
        if !self.is_live {
            return;
        }
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{prefix} [{bar:12}] {pos}/{len} {msg}");
            let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
            ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr()).with_style(style)
        });
        bar.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
        bar.set_prefix(verb.to_owned());
        bar.set_message(message);
        park_cursor();
    }

    /// Runs `print` with the view out of the way.
    pub fn around<T>(&self, print: impl FnOnce() -> T) -> T {
        let Some(bar) = &self.bar else { return print() };
        let printed = bar.suspend(print);
        park_cursor();
        printed
    }

    pub fn finish(&mut self) {
        self.bar.take().into_iter().for_each(|bar| bar.finish_and_clear());
    }
}

/// indicatif leaves the cursor in the last column. There the echo of Ctrl-C would start a new row, and the view would
/// be erased one row short.
fn park_cursor() {
    let _ = io::stderr().write_all(b"\r");
}
