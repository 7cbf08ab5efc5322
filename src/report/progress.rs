//! Progress on stderr: a live bar on a terminal, and a heartbeat in a log.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// A wait this short is not worth a line.
const QUIET: Duration = Duration::from_secs(1);
const HEARTBEAT: Duration = Duration::from_secs(10);

pub struct Progress {
    is_live: bool,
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
            self.draw("writing", self.writes, "");
        }
    }

    pub fn advance(&mut self, object: &str) {
        self.writes.0 += 1;
        self.draw("writing", self.writes, object);
    }

    /// Returns the line to log, if one is due. `detail` is only built if it will be shown.
    pub fn waiting(
        &mut self,
        what: &str,
        done: usize,
        total: usize,
        elapsed: Duration,
        detail: impl FnOnce() -> String,
    ) -> Option<String> {
        if self.is_live {
            self.draw("waiting", (done as u64, total as u64), &detail());
            return None;
        }
        let is_due = self.last_beat.as_ref().is_none_or(|(last, when)| last != what || when.elapsed() >= HEARTBEAT);
        (is_due && elapsed >= QUIET).then(|| {
            self.last_beat = Some((what.to_owned(), Instant::now()));
            format!("waiting for {what} ({}s, {done} of {total} done): {}\n", elapsed.as_secs(), detail())
        })
    }

    fn draw(&mut self, verb: &'static str, (done, total): (u64, u64), message: &str) {
        if !self.is_live {
            return;
        }
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{prefix} [{bar:12}] {pos}/{len} {elapsed} {wide_msg}");
            let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
            ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr()).with_style(style)
        });
        bar.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
        bar.set_prefix(verb);
        bar.set_message(message.to_owned());
    }

    /// Runs `print` with the bar out of the way.
    pub fn around<T>(&self, print: impl FnOnce() -> T) -> T {
        match &self.bar {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    pub fn finish(&mut self) {
        self.bar.take().into_iter().for_each(|bar| bar.finish_and_clear());
    }
}
