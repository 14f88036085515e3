//! The user's source, for the lines that a kernel's IR names. A bundle holds only their numbers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path};
use std::sync::Arc;
use std::{env, fs};

use tilekiln_ir::{Block, Kernel, Location, Stmt};

use crate::input;
use crate::source::{Origin, Source};

/// The most bytes of a source file that are read.
const LARGEST: u64 = 16 << 20;

/// A file, and a line of it that counts from 1.
pub type Place = (Arc<str>, u32);

/// The files of one kernel that could be found.
pub struct Files(pub BTreeMap<Arc<str>, Vec<String>>);

impl Files {
    /// Looks from the package's folder upwards, or from the current folder and the file's.
    pub fn find(source: &Source, kernel: &Kernel) -> Files {
        let starts = match &source.origin {
            Origin::Crate { folder, .. } => vec![folder.clone()],
            Origin::File(path) => env::current_dir().into_iter().chain(fs::canonicalize(path)).collect(),
        };
        let mut named = BTreeMap::<Arc<str>, Vec<&Location>>::new();
        for location in kernel.grids.iter().flat_map(|grid| locations(kernel, &grid.location, &grid.body)) {
            named.entry(location.file.clone()).or_default().push(location);
        }
        let found = named.into_iter().filter(|(name, _)| is_plain(name)).filter_map(|(name, locations)| {
            let candidates = starts.iter().flat_map(|start| start.ancestors()).map(|folder| folder.join(&*name));
            let lines = candidates.filter_map(|path| read(&path)).find(|lines| fits(lines, &locations))?;
            Some((name, lines))
        });
        Files(found.collect())
    }

    pub fn line(&self, (file, line): &Place) -> Option<&str> {
        Some(self.0.get(file)?.get((*line as usize).checked_sub(1)?)?)
    }
}

/// A bundle must not make us show just any file, so only Rust files below the folders that are searched count.
fn is_plain(name: &str) -> bool {
    name.ends_with(".rs") && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}

fn read(path: &Path) -> Option<Vec<String>> {
    Some(input::text(path, LARGEST).ok()?.lines().map(str::to_owned).collect())
}

/// Whether a token starts at each location. That is unlikely in another file of the name, or in one that has changed.
fn fits(lines: &[String], locations: &[&Location]) -> bool {
    locations.iter().all(|at| {
        let Some(line) = lines.get(at.line as usize - 1) else { return false };
        let mut letters = [' '].into_iter().chain(line.chars()).skip((at.column as usize).saturating_sub(1));
        let pair = letters.next().zip(letters.next());
        pair.is_some_and(|(before, own)| !(own.is_whitespace() || before.is_alphanumeric() && own.is_alphanumeric()))
    })
}

/// Each line from which a grid's body comes.
pub fn of_grid(kernel: &Kernel, grid: &tilekiln_ir::Grid) -> BTreeSet<Place> {
    locations(kernel, &grid.location, &grid.body).map(|at| (at.file.clone(), at.line)).collect()
}

fn locations<'a>(kernel: &'a Kernel, head: &'a Location, body: &'a Block) -> impl Iterator<Item = &'a Location> {
    let inner = body.walk().into_iter().map(|stmt| match stmt {
        Stmt::Let(value) | Stmt::If { condition: value, .. } => &kernel.values[*value].location,
        Stmt::Store { location, .. } | Stmt::Assert { location, .. } => location,
        Stmt::For { axis, .. } => &kernel.axes[*axis].location,
    });
    [head].into_iter().chain(inner).filter(|location| location.line > 0)
}

/// The place of each line of a kernel's text form: that of the last location in it.
pub fn of_text(kernel: &Kernel) -> Vec<Option<Place>> {
    let mut file: Arc<str> = "".into();
    let place = |line: &str| {
        let (mut letters, mut place) = (line.chars().peekable(), None);
        while let Some(letter) = letters.next() {
            if letter == '"' {
                quoted(&mut letters);
            } else if letter == '@' {
                if letters.next_if_eq(&'"').is_some() {
                    file = quoted(&mut letters).into();
                    letters.next();
                }
                let digits: String = std::iter::from_fn(|| letters.next_if(char::is_ascii_digit)).collect();
                place = digits.parse().ok().filter(|&line| line > 0).map(|line| (file.clone(), line));
            }
        }
        place
    };
    kernel.to_string().lines().map(place).collect()
}

/// Takes the rest of a string, whose opening quote has been taken.
fn quoted(letters: &mut impl Iterator<Item = char>) -> String {
    let mut text = String::new();
    while let Some(letter) = letters.next().filter(|&letter| letter != '"') {
        text.extend(if letter == '\\' { letters.next() } else { Some(letter) });
    }
    text
}
