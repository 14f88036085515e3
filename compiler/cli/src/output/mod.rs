//! What the commands print, and the files that they write. Results go to stdout, and all else to stderr.
//!
//! Nothing here uses `println!`, which panics on a closed pipe.

mod figures;
mod table;

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
pub use figures::{digits, duration, or_dash, scaled};
use serde::Serialize;
pub use table::Table;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
const NOTICE: Style = AnsiColor::Yellow.on_default();

/// The choice between text and JSON.
#[derive(Clone, Copy, clap::Args)]
pub struct Format {
    /// Prints JSON
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// Prints `data` under `--json`, and otherwise calls `plain`.
    pub fn print(self, data: &impl Serialize, plain: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.json { text(&(serde_json::to_string_pretty(data)? + "\n")) } else { plain() }
    }
}

/// Writes to stdout. If nobody reads that any more, the rest is dropped, and the command ends as it would have.
pub fn text(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("cannot write to stdout"),
        _ => Ok(()),
    }
}

/// `text` for stdout, in a style if that is a terminal.
pub fn paint(style: Style, text: &str) -> String {
    styled(io::stdout().is_terminal(), style, &printable(text))
}

fn is_coloured(is_terminal: bool) -> bool {
    let declined = env::var_os("NO_COLOR").is_some_and(|set| !set.is_empty())
        || env::var_os("TERM").is_some_and(|terminal| terminal == "dumb");
    is_terminal && !declined
}

fn styled(is_terminal: bool, style: Style, text: &str) -> String {
    if is_coloured(is_terminal) { format!("{style}{text}{style:#}") } else { text.to_owned() }
}

/// `text` with its control characters spelled out, so that a name in a file cannot drive the terminal.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() && !matches!(letter, '\n' | '\t') {
            safe.extend(letter.escape_default());
        } else {
            safe.push(letter);
        }
    }
    safe
}

fn tell(style: Style, label: &str, message: &str) {
    let label = styled(io::stderr().is_terminal(), style.bold(), label);
    // A line of progress may stand there.
    let erase = if is_coloured(io::stderr().is_terminal()) { "\r\x1b[K" } else { "" };
    // There is nowhere left to report that stderr is closed.
    let _ = writeln!(io::stderr(), "{erase}{label}: {}", printable(message));
}

/// Says on stderr what the command chose or did.
pub fn note(message: &str) {
    tell(Style::new(), "note", message);
}

pub fn warn(message: &str) {
    tell(NOTICE, "warning", message);
}

/// Reports the error that ends the command.
pub fn fail(error: &anyhow::Error) -> ExitCode {
    tell(BAD, "error", &format!("{error:#}"));
    ExitCode::FAILURE
}

/// Writes a file whole or not at all. A link is followed, and a device or a pipe is written as it is.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let old = fs::metadata(path).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return fs::write(path, bytes);
        }
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().unwrap_or(&path);
        fs::metadata(folder)?;
        let mut file =
            tempfile::Builder::new().prefix(".tilekiln").make_in(folder, |path| fs::File::create_new(path))?;
        file.write_all(bytes)?;
        old.map(|old| file.as_file().set_permissions(old.permissions())).transpose()?;
        file.as_file().sync_all()?;
        Ok(file.persist(&path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
