//! The list of cases, by group.

/// Lists a group's cases: functions of the module, or `name = closure`.
macro_rules! cases {
    ($($name:ident $(= $case:expr)?),* $(,)?) => {
        pub const CASES: &[(&str, super::Case)] = &[$((stringify!($name), cases!(@case $name $($case)?))),*];
    };
    (@case $name:ident) => { $name };
    (@case $name:ident $case:expr) => { $case };
}

mod bytes;
mod combiners;
mod constants;
mod control;
mod five;
mod folds;
mod fp8;
mod memory;
mod models;
mod operations;
mod printing;
mod ranges;
mod rows;
mod spellings;
mod truth;
mod windows;

use crate::Outcome;
use crate::lanes::Run;

pub type Case = fn(&Run) -> Outcome;

pub fn all() -> Vec<(String, Case)> {
    let groups = [
        ("five", five::CASES),
        ("spellings", spellings::CASES),
        ("rows", rows::CASES),
        ("models", models::CASES),
        ("operations", operations::CASES),
        ("constants", constants::CASES),
        ("folds", folds::CASES),
        ("combiners", combiners::CASES),
        ("fp8", fp8::CASES),
        ("ranges", ranges::CASES),
        ("printing", printing::CASES),
        ("bytes", bytes::CASES),
        ("memory", memory::CASES),
        ("windows", windows::CASES),
        ("control", control::CASES),
    ];
    groups
        .iter()
        .flat_map(|(group, cases)| cases.iter().map(move |&(name, case)| (format!("{group}::{name}"), case)))
        .collect()
}
