//! Tuning: `search` decides what to try and what wins, `trials` compiles, verifies and times, and `file` keeps the rows.

pub mod file;
pub mod search;
#[cfg(test)]
mod tests;
pub mod trials;
