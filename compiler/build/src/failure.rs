//! Why a build stops, printed as rustc would print it.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::sync::Once;
use std::{fmt, fs, io, panic};

use tilekiln_ir::{Diagnostic, Location};

use crate::places;

/// One or more errors, each with a note on where it arose.
#[derive(Debug, Default)]
pub struct Failure {
    errors: Vec<(Diagnostic, Option<String>)>,
}

impl Failure {
    pub fn new(diagnostic: Diagnostic, note: String) -> Failure {
        Failure { errors: vec![(diagnostic, Some(note))] }
    }

    /// An error that belongs to no line.
    pub fn plain(message: impl Into<String>, help: impl Into<String>) -> Failure {
        Failure { errors: vec![(Diagnostic::new(&Location::default(), message).with_help(help), None)] }
    }

    pub fn io(verb: &str, path: &Path, error: &io::Error) -> Failure {
        let message = format!("cannot {verb} {}: {error}", path.display());
        Failure { errors: vec![(Diagnostic::new(&Location::default(), message), None)] }
    }

    /// Every value, or else every error. A mistake that several instances or callers share is told once.
    pub fn gather<T>(outcomes: impl IntoIterator<Item = Result<T, Failure>>) -> Result<Vec<T>, Failure> {
        let (mut values, mut all) = (Vec::new(), Failure::default());
        for outcome in outcomes {
            match outcome {
                Ok(value) => values.push(value),
                Err(failure) => all.errors.extend(failure.errors),
            }
        }
        let mut seen = std::collections::HashSet::new();
        all.errors.retain(|(error, _)| seen.insert((error.location.clone(), error.message.clone())));
        if all.errors.is_empty() { Ok(values) } else { Err(all) }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (Diagnostic { location, message, help }, note) in &self.errors {
            writeln!(f, "error: {message}")?;
            let margin = " ".repeat(location.line.to_string().len());
            if location.line > 0 {
                writeln!(f, "{margin}--> {location}")?;
            }
            if let Some(line) = source_line(location) {
                let before = line.chars().take((location.column as usize).saturating_sub(1));
                let indent: String = before.map(|letter| if letter == '\t' { letter } else { ' ' }).collect();
                let word =
                    line.chars().skip(indent.len()).take_while(|&letter| letter.is_alphanumeric() || letter == '_');
                let marker = "^".repeat(word.count().max(1));
                writeln!(f, "{margin} |\n{} | {line}\n{margin} | {indent}{marker}", location.line)?;
            }
            note.iter().try_for_each(|note| writeln!(f, "{margin} = note: {note}"))?;
            help.iter().try_for_each(|help| writeln!(f, "{margin} = help: {help}"))?;
            writeln!(f)?;
        }
        Ok(())
    }
}

fn source_line(location: &Location) -> Option<String> {
    let source = fs::read_to_string(places::find(&location.file)?).ok()?;
    source.lines().nth((location.line as usize).checked_sub(1)?).map(str::to_owned)
}

/// What to say of a panic in the compiler, which [`catch`] has caught.
pub fn bug(panic: &Diagnostic) -> String {
    format!("the compiler has a bug: it panicked at {}: {}", panic.location, panic.message)
}

/// Runs `work`, and turns a panic into a diagnostic at the line that panicked, with nothing printed.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Diagnostic> {
    thread_local! {
        static CATCHING: Cell<bool> = const { Cell::new(false) };
        static CAUGHT: RefCell<Option<Diagnostic>> = const { RefCell::new(None) };
    }
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !CATCHING.get() || cfg!(panic = "abort") {
                return previous(panic);
            }
            let at =
                |at: &panic::Location<'_>| Location { file: at.file().into(), line: at.line(), column: at.column() };
            let location = panic.location().map(at).unwrap_or_default();
            CAUGHT.set(Some(Diagnostic::new(&location, panic.payload_as_str().unwrap_or("the code panicked"))));
        }));
    });
    let outer = CATCHING.replace(true);
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(work));
    CATCHING.set(outer);
    outcome.map_err(|_| CAUGHT.take().unwrap_or_else(|| Diagnostic::new(&Location::default(), "the code panicked")))
}
