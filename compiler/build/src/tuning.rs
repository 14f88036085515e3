//! The tuning file, and its rows for each piece of code.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use tilekiln_bundle::{Measurement, Tuning, TuningRow, size_class};
use tilekiln_ir::{AxisKind, Diagnostic, Kernel, Location};

use crate::failure::Failure;

#[derive(Default)]
pub struct Table {
    file: String,
    tuning: Tuning,
    /// The lines of the rows whose keys have been met.
    current: RefCell<BTreeSet<u32>>,
}

/// A row that is about some code.
#[derive(Clone)]
pub struct Row<'a> {
    pub text: &'a TuningRow,
    pub measurement: Measurement,
}

impl Table {
    pub fn read(path: &Path) -> Result<Table, Failure> {
        println!("cargo::rerun-if-changed={}", path.display());
        let bytes = fs::read(path).map_err(|error| Failure::io("read the tuning file", path, &error))?;
        let mut table = Table { file: path.display().to_string(), ..Table::default() };
        let parsed = Tuning::parse(&String::from_utf8_lossy(&bytes));
        table.tuning = parsed.map_err(|error| table.mistake(error.line, error.message))?;
        Ok(table)
    }

    /// The rows for the code of this key, which is `kernel`.
    pub fn rows(&self, path: &str, key: u64, kernel: &Kernel) -> Result<Vec<Row<'_>>, Failure> {
        let rows = self.tuning.rows.iter().filter(|row| row.key == key && row.kernel == path);
        Failure::gather(rows.map(|text| {
            self.current.borrow_mut().insert(text.line);
            let is_axis =
                |name: &str| kernel.axes.values().any(|axis| axis.name == name && axis.kind != AxisKind::Each);
            if let Some((name, _)) = text.tiles.iter().find(|(name, _)| !is_axis(name) && name != Kernel::STAGES) {
                return Err(self.mistake(text.line, format!("`{name}` is not a `grid` or `tiles` axis of `{path}`")));
            }
            let classes = text.sizes.iter().map(|(name, size)| {
                let dim = kernel.interface.dims.iter().find(|(_, known)| *known == name);
                let unknown = || self.mistake(text.line, format!("`{name}` is not a run-time dimension of `{path}`"));
                dim.map(|(dim, _)| (dim, size_class(*size))).ok_or_else(unknown)
            });
            let classes = classes.collect::<Result<_, _>>()?;
            Ok(Row { text, measurement: Measurement { classes, nanoseconds: text.nanoseconds } })
        }))
    }

    /// Says that a row has no effect.
    pub fn ignore(&self, row: &TuningRow, reason: &str) {
        println!("cargo::warning={}:{}: this row is ignored: {reason}", self.file, row.line);
    }

    /// Warns of each row that no call to [`Table::rows`] gave. `keys` lists a kernel's present keys.
    pub fn report_stale(&self, keys: impl Fn(&str) -> Vec<String>) {
        for row in self.tuning.rows.iter().filter(|row| !self.current.borrow().contains(&row.line)) {
            let reason = match keys(&row.kernel).join("; ") {
                keys if keys.is_empty() => format!("there is no kernel `{}`", row.kernel),
                keys => format!("its key is stale, and `{}` now has {keys}", row.kernel),
            };
            self.ignore(row, &reason);
        }
    }

    fn mistake(&self, line: u32, message: String) -> Failure {
        let location = Location { file: self.file.as_str().into(), line, column: 1 };
        Failure::new(Diagnostic::new(&location, message), "in the tuning file".into())
    }
}

/// `kernel`, with a row's tile sizes in place of its own.
pub fn with_tiles(mut kernel: Kernel, tiles: &[(String, u32)]) -> Kernel {
    let size = |wanted: &str| tiles.iter().find(|(name, _)| name == wanted).map(|&(_, size)| size);
    for axis in kernel.axes.values_mut().filter(|axis| axis.kind != AxisKind::Each) {
        axis.hint = size(&axis.name).or(axis.hint);
    }
    kernel.stages = size(Kernel::STAGES).or(kernel.stages);
    kernel
}
