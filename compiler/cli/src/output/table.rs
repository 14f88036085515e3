//! Tables of text.

use std::fmt;

use anstyle::Style;

use super::{BOLD, paint, printable};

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
