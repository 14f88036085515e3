//! Keeps source locations out of what is cached, and this machine's paths out of what is embedded.
//!
//! A target compiles a kernel whose locations are numbered placeholders. Its output then stays valid when an edit
//! moves the kernel, and the real locations are put into its messages afterwards.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};

use tilekiln_ir::{Block, Kernel, Location, Stmt};

/// Encloses a placeholder's number. It is a noncharacter, which text does not otherwise hold.
const MARK: char = '\u{fdd0}';

/// The real location of each placeholder.
pub struct Places(Vec<Location>);

impl Places {
    /// Replaces each location of `kernel` by a placeholder.
    pub fn extract(kernel: &mut Kernel) -> Places {
        let (mut places, mut placeholders) = (Vec::new(), HashMap::new());
        for_each_location(kernel, &mut |location| {
            let placeholder = placeholders.entry(location.clone()).or_insert_with(|| {
                places.push(location.clone());
                Location { file: format!("{MARK}{}{MARK}", places.len() - 1).into(), line: 1, column: 1 }
            });
            *location = placeholder.clone();
        });
        Places(places)
    }

    fn get(&self, number: &str) -> Option<&Location> {
        self.0.get(number.parse::<usize>().ok()?)
    }

    /// The location that a placeholder stands for.
    pub fn location(&self, placeholder: &Location) -> Option<&Location> {
        self.get(placeholder.file.trim_matches(MARK))
    }

    /// Gives a kernel its real locations again.
    pub fn put_back(&self, kernel: &mut Kernel) {
        for_each_location(kernel, &mut |location| *location = self.location(location).cloned().unwrap_or_default());
    }

    /// `text`, with the real locations.
    pub fn restore(&self, text: &str) -> String {
        let mut parts = text.split(MARK);
        let mut restored = parts.next().unwrap_or_default().to_owned();
        while let Some(number) = parts.next() {
            let rest = parts.next().unwrap_or_default();
            restored += &match (self.get(number), rest.strip_prefix(":1:1"), rest.strip_prefix(":1")) {
                (Some(at), Some(rest), _) => format!("{}:{}:{}{rest}", portable(&at.file), at.line, at.column),
                (Some(at), None, Some(rest)) => format!("{}:{}{rest}", portable(&at.file), at.line),
                _ => format!("{MARK}{number}{MARK}{rest}"),
            };
        }
        restored
    }
}

/// `text`, with no trace of which placeholders it held.
pub fn without_placeholders(text: &str) -> String {
    text.split(MARK).step_by(2).collect()
}

/// `kernel`, with file names that are the same on every machine.
pub fn with_portable_files(mut kernel: Kernel) -> Kernel {
    let mut names = HashMap::new();
    for_each_location(&mut kernel, &mut |location| {
        let name: &mut std::sync::Arc<str> =
            names.entry(location.file.clone()).or_insert_with_key(|file| portable(file).into());
        location.file = name.clone();
    });
    kernel
}

/// rustc names the files of a package outside the workspace in full. Those become relative to their package.
fn portable(file: &str) -> String {
    let path = Path::new(file);
    if path.is_relative() {
        return without_detours(&file.replace('\\', "/"));
    }
    let package = path.ancestors().find(|folder| folder.join("Cargo.toml").is_file()).or(path.parent());
    package.and_then(|package| path.strip_prefix(package).ok()).unwrap_or(path).to_string_lossy().replace('\\', "/")
}

/// `#[path]` gives names such as `a/src/../../b/kernels.rs`.
fn without_detours(file: &str) -> String {
    let mut parts = Vec::new();
    for part in file.split('/') {
        if part != ".." || parts.pop_if(|last| *last != "..").is_none() {
            parts.push(part);
        }
    }
    parts.join("/")
}

/// The file that rustc calls `file`. A relative name starts at the workspace, which is the package or lies above it.
pub fn find(file: &str) -> Option<PathBuf> {
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR")?);
    package.ancestors().map(|folder| folder.join(file)).find(|path| path.is_file())
}

fn for_each_location(kernel: &mut Kernel, visit: &mut dyn FnMut(&mut Location)) {
    fn in_block(block: &mut Block, visit: &mut dyn FnMut(&mut Location)) {
        for stmt in &mut block.stmts {
            if let Stmt::Store { location, .. } | Stmt::Assert { location, .. } = stmt {
                visit(location);
            }
            stmt.blocks_mut().iter_mut().for_each(|inner| in_block(inner, visit));
        }
    }
    kernel.axes.values_mut().for_each(|axis| visit(&mut axis.location));
    kernel.values.values_mut().for_each(|value| visit(&mut value.location));
    for grid in &mut kernel.grids {
        visit(&mut grid.location);
        in_block(&mut grid.body, visit);
    }
}
