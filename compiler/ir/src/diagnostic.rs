//! What the compiler says about a kernel that it refuses.

use std::fmt;

use crate::Location;

/// A refusal: where, why, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// The user's line.
    pub location: Location,
    /// The cause, in the user's names.
    pub message: String,
    /// The cure, if there is one to name.
    pub help: Option<String>,
}

impl Diagnostic {
    /// A refusal with no cure.
    pub fn new(location: &Location, message: impl Into<String>) -> Diagnostic {
        Diagnostic { location: location.clone(), message: message.into(), help: None }
    }

    /// Adds the cure.
    pub fn with_help(self, help: impl Into<String>) -> Diagnostic {
        Diagnostic { help: Some(help.into()), ..self }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.location.line > 0 {
            write!(f, "{}: ", self.location)?;
        }
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

impl std::error::Error for Diagnostic {}
