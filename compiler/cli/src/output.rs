//! What the commands print, and the files that they write. Results go to stdout, and all else to stderr.
//!
//! Nothing here uses `println!`, which panics on a closed pipe.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::{env, fmt, fs};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use serde::Serialize;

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

/// A figure that may be unknown, for a table.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// A quantity to three digits, with a decimal prefix: `2.15 GFLOP`.
pub fn scaled(value: f64, unit: &str) -> String {
    let prefixes = ["", "k", "M", "G", "T", "P", "E"];
    let step = (1..prefixes.len()).take_while(|&step| value >= 999.5 * 1e3f64.powi(step as i32 - 1)).count();
    let value = value / 1e3f64.powi(step as i32);
    let digits = if step == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.digits$} {}{unit}", prefixes[step])
}

/// Rows of text in columns. A column that has only numbers is aligned to the right, and one with nothing but dashes is
/// left out.
pub struct Table {
    rows: Vec<(Style, Vec<String>)>,
}

impl Table {
    pub fn new(headings: impl IntoIterator<Item = impl ToString>) -> Table {
        let mut table = Table { rows: Vec::new() };
        table.styled_row(BOLD, headings);
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl ToString>) {
        self.styled_row(Style::new(), cells);
    }

    pub fn styled_row(&mut self, style: Style, cells: impl IntoIterator<Item = impl ToString>) {
        let cells = cells.into_iter().map(|cell| printable(&cell.to_string()).replace(['\n', '\t'], " "));
        self.rows.push((style, cells.collect()));
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_number = |cell: &str| cell.chars().all(|letter| letter.is_ascii_digit() || ".,%-".contains(letter));
        let column = |at: usize| self.rows.iter().filter_map(move |(_, cells)| cells.get(at));
        let columns =
            (0..self.rows[0].1.len()).filter(|&at| column(at).skip(1).any(|cell| !matches!(&**cell, "" | "-")));
        let columns: Vec<_> = columns
            .map(|at| {
                let width = column(at).map(|cell| cell.chars().count()).max().unwrap_or(0);
                (at, width, column(at).skip(1).all(|cell| is_number(cell)))
            })
            .collect();
        for (style, cells) in &self.rows {
            let mut line = String::new();
            for &(at, width, right) in &columns {
                let cell = cells.get(at).map_or("", String::as_str);
                let padding = " ".repeat(width - cell.chars().count());
                line.extend(if right { [&*padding, cell, "  "] } else { [cell, &*padding, "  "] });
            }
            writeln!(f, "{}", paint(*style, line.trim_end()))?;
        }
        Ok(())
    }
}
