//! The forms in which an instance is compiled: each of its bodies, as written and with a tuning file's tile sizes.

use tilekiln_bundle::Arch;
use tilekiln_ir::Kernel;

use crate::capture::{Captured, CapturedInstance};
use crate::failure::Failure;
use crate::jobs::Unit;
use crate::places::Places;
use crate::tuning::{self, Row, Table};

pub struct Form<'a> {
    pub unit: Unit,
    /// Its place among the instance's bodies, unless it is the kernel's own.
    pub body: Option<usize>,
    /// The key of that body.
    pub key: u64,
    /// The tile sizes that the tuning file gives it, or nothing.
    pub tiles: String,
    /// The tuning file's rows about it.
    pub rows: Vec<Row<'a>>,
    /// "kernel `matmul` with T = f32, by `split`".
    pub title: String,
}

/// The forms of an instance on some rungs, in the order in which a launch prefers them.
pub fn of<'a>(
    package: &str,
    kernel: &Captured,
    instance: &CapturedInstance,
    rungs: &[Arch],
    table: &'a Table,
) -> Result<Vec<Form<'a>>, Failure> {
    let mut forms = Vec::new();
    for body in (0..instance.bodies.len()).map(Some).chain([None]) {
        let other = body.map(|number| &instance.bodies[number]);
        let code = other.map_or(&instance.kernel, |other| &other.kernel);
        let is_wanted = |arch: &Arch| other.and_then(|other| other.rungs.as_ref()).is_none_or(|own| own.contains(arch));
        let rungs: Vec<Arch> = rungs.iter().copied().filter(is_wanted).collect();
        let by = other.map(|other| format!(", by `{}`", other.functions())).unwrap_or_default();
        let key = key(code);
        let mut rows = table.rows(&kernel.path, key, code)?;
        rows.retain(|row| rungs.contains(&row.text.arch));

        let mut add = |code: Kernel, tiles: String, rungs: Vec<Arch>| {
            let rows = rows.iter().filter(|row| row.text.spell_tiles() == tiles).cloned().collect();
            let tuned = if tiles.is_empty() { String::new() } else { format!(", tuned to {tiles}") };
            let title = format!("{}{by}{tuned}", instance.title);
            let number = body.map(|number| format!(" {number}")).unwrap_or_default();
            let unit = Unit::new(code, &format!("{package} {} {title}{number}", kernel.definition.module), rungs);
            forms.push(Form { unit, body, key, tiles, rows, title });
        };
        add(code.clone(), String::new(), rungs.clone());
        for (number, row) in rows.iter().enumerate().filter(|(_, row)| !row.text.tiles.is_empty()) {
            let is_alike = |other: &&Row<'_>| other.text.tiles == row.text.tiles;
            if !rows[..number].iter().any(|earlier| is_alike(&earlier)) {
                let is_named = |arch: &Arch| rows.iter().filter(is_alike).any(|other| other.text.arch == *arch);
                let rungs = rungs.iter().copied().filter(is_named).collect();
                add(tuning::with_tiles(code.clone(), &row.text.tiles), row.text.spell_tiles(), rungs);
            }
        }
    }
    Ok(forms)
}

/// A hash of captured IR, which moving the kernel in its file leaves as it is.
fn key(kernel: &Kernel) -> u64 {
    let mut kernel = kernel.clone();
    Places::extract(&mut kernel);
    short_hash(&[kernel.to_string().as_bytes()])
}

/// The first 64 bits of the parts' hash.
pub fn short_hash(parts: &[&[u8]]) -> u64 {
    let hash = parts.iter().fold(&mut blake3::Hasher::new(), |hasher, part| hasher.update(part)).finalize();
    u64::from_be_bytes(hash.as_bytes().as_chunks().0[0])
}
