//! Which lines of a source file the report shows.

use std::collections::BTreeSet;

/// How far a function's start or end is looked for.
const REACH: usize = 200;

/// The lines that are used, with the rest of their functions as rustfmt would indent them. Lines count from 0.
pub fn around(lines: &[String], used: impl Iterator<Item = usize>) -> BTreeSet<usize> {
    let indent = |at: usize| lines[at].len() - lines[at].trim_start().len();
    let starts = |at: usize, signs: &[&str]| signs.iter().any(|sign| lines[at].trim_start().starts_with(sign));
    let mut shown = BTreeSet::new();
    for line in used.filter(|&line| line < lines.len()) {
        let is_head = |&at: &usize| !starts(at, &["//"]) && lines[at].split_whitespace().any(|word| word == "fn");
        let head = (0..=line).rev().take(REACH).find(is_head).unwrap_or(line);
        let first = (0..head).rev().take_while(|&at| starts(at, &["#[", "///"])).last().unwrap_or(head);
        let is_end = |&at: &usize| indent(at) <= indent(head) && lines[at].trim_end().ends_with('}');
        shown.extend(first..=(line..lines.len()).take(REACH).find(is_end).unwrap_or(line));
    }
    shown
}

/// The line at which the function of this name starts.
pub fn definition(lines: &[String], name: &str) -> Option<usize> {
    let head = format!("fn {name}");
    lines.iter().position(|line| line.split_once(&head).is_some_and(|(_, rest)| rest.starts_with(['(', '<'])))
}
