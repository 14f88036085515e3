//! A line on a terminal that says what a long command is doing. Elsewhere it is nothing.

use std::io::{self, IsTerminal, Write};

use crate::output;

/// A longer line would wrap in a narrow terminal, and could not be taken back.
const WIDTH: usize = 78;
const BAR: usize = 16;

/// The line is erased when this is dropped.
#[derive(Default)]
pub struct Progress {
    shown: usize,
}

impl Progress {
    pub fn show(&mut self, text: &str) {
        if io::stderr().is_terminal() {
            let text: String = output::printable(text).chars().take(WIDTH).collect();
            // A terminal that has gone away needs no progress.
            let _ = write!(io::stderr(), "\r{:1$}\r{text}", "", self.shown);
            self.shown = text.chars().count();
        }
    }

    /// `text`, after a bar that is `done` parts of `total` full.
    pub fn bar(&mut self, done: usize, total: usize, text: &str) {
        self.show(&format!("[{:BAR$}] {text}", "=".repeat(BAR * done / total.max(1))));
    }

    /// Makes way for other output.
    pub fn clear(&mut self) {
        if self.shown > 0 {
            self.show("");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
