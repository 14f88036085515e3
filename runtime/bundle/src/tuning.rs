//! The text of a tuning file. docs/selection.md describes it.

use std::fmt;
use std::str::FromStr;

use crate::Arch;

/// The version in the first line of the files that this writes.
pub const TUNING_VERSION: u32 = 1;

const HEADER: &str = "tilekiln tuning";
const COLUMNS: &str = "kernel, key, rung, sizes, variant, tiles and nanoseconds";

/// A tuning file. `Display` writes what [`Tuning::parse`] reads.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tuning {
    /// Its rows.
    pub rows: Vec<TuningRow>,
}

/// The latency of some code, for one class of sizes.
#[derive(Clone, Debug, PartialEq)]
pub struct TuningRow {
    /// The line that it was read from, counting from 1.
    pub line: u32,
    /// The kernel's path.
    pub kernel: String,
    /// The [`Instance::key`](crate::Instance::key) of an instance, or that of one of its bodies.
    pub key: u64,
    /// The rung.
    pub arch: Arch,
    /// The sizes of some run-time dimensions.
    pub sizes: Vec<(String, u64)>,
    /// Which of the rung's generated variants, or `None` for each.
    pub variant: Option<String>,
    /// Sizes for the axes of these names, sorted by name.
    pub tiles: Vec<(String, u32)>,
    /// The time of one launch.
    pub nanoseconds: u64,
}

/// Why a text is not a tuning file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TuningError {
    /// The line, counting from 1.
    pub line: u32,
    /// What is wrong with it.
    pub message: String,
}

impl Tuning {
    /// Reads a file's text, which may have a byte-order mark, CRLF or CR, blank lines and `#` comments.
    pub fn parse(text: &str) -> Result<Tuning, TuningError> {
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')));
        let words = |text| -> Vec<&str> { str::split_whitespace(text).take_while(|w| !w.starts_with('#')).collect() };
        let mut lines = lines.map(|(line, text)| (line, words(text))).filter(|(_, words)| !words.is_empty());
        let (line, header) = lines.next().unwrap_or((1, Vec::new()));
        check_header(&header.join(" ")).map_err(|message| TuningError { line, message })?;
        let rows = lines.map(|(line, words)| row(line, &words).map_err(|message| TuningError { line, message }));
        Ok(Tuning { rows: rows.collect::<Result<_, _>>()? })
    }
}

impl TuningRow {
    /// Its tile sizes, as [`Origin::tiles`](crate::Origin::tiles) holds them.
    pub fn spell_tiles(&self) -> String {
        spell(&self.tiles)
    }

    /// Reads a column of tile sizes.
    pub fn parse_tiles(column: &str) -> Result<Vec<(String, u32)>, String> {
        let mut tiles: Vec<(String, u32)> = pairs(column, "m=64,n=32")?;
        if let Some((name, size)) = tiles.iter().find(|(_, size)| !(1..=1 << 20).contains(size)) {
            return Err(format!("`{name}` has the tile size {size}, which must lie between 1 and 2^20"));
        }
        tiles.sort();
        Ok(tiles)
    }
}

fn check_header(header: &str) -> Result<(), String> {
    match header.strip_prefix(HEADER).map(|version| version.trim().parse::<u64>()) {
        Some(Ok(1)) => Ok(()),
        Some(Ok(newer @ 2..)) => Err(format!(
            "the tuning file has version {newer}, but this tilekiln reads versions up to {TUNING_VERSION}: upgrade tilekiln"
        )),
        _ => Err(format!("a tuning file starts with `{HEADER} {TUNING_VERSION}`")),
    }
}

fn row(line: u32, words: &[&str]) -> Result<TuningRow, String> {
    let &[kernel, key, rung, sizes, variant, tiles, nanoseconds] = words else {
        return Err(format!("this row has {} columns, but needs 7: {COLUMNS}", words.len()));
    };
    let arch = Arch::ALL.iter().find(|arch| arch.target() == rung).ok_or_else(|| {
        let known: Vec<_> = Arch::ALL.iter().map(|arch| arch.target()).collect();
        format!("`{rung}` is not a rung: expected {}", known.join(", "))
    })?;
    let tiles = TuningRow::parse_tiles(tiles)?;
    Ok(TuningRow {
        line,
        kernel: kernel.into(),
        key: u64::from_str_radix(key, 16)
            .map_err(|_| format!("`{key}` is not a key: expected 16 hexadecimal digits"))?,
        arch: *arch,
        sizes: pairs(sizes, "M=1024,N=64")?,
        variant: (variant != "-").then(|| variant.into()),
        tiles,
        nanoseconds: nanoseconds
            .parse()
            .map_err(|_| format!("`{nanoseconds}` is not a whole number of nanoseconds"))?,
    })
}

fn pairs<T: FromStr>(column: &str, example: &str) -> Result<Vec<(String, T)>, String> {
    let mut pairs: Vec<(String, T)> = Vec::new();
    for pair in column.split(',').filter(|_| column != "-") {
        let parsed = pair.split_once('=').and_then(|(name, value)| Some((name, value.parse().ok()?)));
        match parsed.filter(|(name, _)| !name.is_empty()) {
            None => return Err(format!("`{column}` is neither `-` nor a list such as `{example}`")),
            Some((name, _)) if pairs.iter().any(|pair| pair.0 == name) => {
                return Err(format!("`{column}` names `{name}` twice"));
            }
            Some((name, value)) => pairs.push((name.into(), value)),
        }
    }
    Ok(pairs)
}

fn spell(pairs: &[(String, impl fmt::Display)]) -> String {
    pairs.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(",")
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADER} {TUNING_VERSION}\n# {COLUMNS}")?;
        self.rows.iter().try_for_each(|row| writeln!(f, "{row}"))
    }
}

/// Its line, without an ending.
impl fmt::Display for TuningRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let TuningRow { kernel, key, arch, sizes, variant, tiles, nanoseconds, .. } = self;
        let column = |text: String| if text.is_empty() { "-".into() } else { text };
        let [sizes, variant, tiles] = [spell(sizes), variant.clone().unwrap_or_default(), spell(tiles)].map(column);
        write!(f, "{kernel} {key:016x} {} {sizes} {variant} {tiles} {nanoseconds}", arch.target())
    }
}

impl fmt::Display for TuningError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for TuningError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edited_file_reads_and_is_written_plainly() {
        let edited = "\u{feff}# mine\r\ntilekiln  tuning 1\r\n\r\n\
                      a::b\t00ff cuda:sm_80 M=9,N=0 thin n=8,m=64 1500 # best\r\nc 1 wgpu:core - - - 0";
        let plain = format!(
            "tilekiln tuning 1\n# {COLUMNS}\na::b 00000000000000ff cuda:sm_80 M=9,N=0 thin m=64,n=8 1500\n\
             c 0000000000000001 wgpu:core - - - 0\n"
        );
        let tuning = Tuning::parse(edited).unwrap();
        assert_eq!((tuning.to_string(), tuning.rows[1].line), (plain.clone(), 5));
        for ending in ["\n", "\r"] {
            assert_eq!(Tuning::parse(&plain.replace('\n', ending)).unwrap().to_string(), plain);
        }
    }

    #[test]
    fn mistakes_are_named() {
        let error = |text: &str| Tuning::parse(text).unwrap_err().to_string();
        assert_eq!(error(""), "line 1: a tuning file starts with `tilekiln tuning 1`");
        assert_eq!(
            error("\ntilekiln tuning 2\nanything"),
            "line 2: the tuning file has version 2, but this tilekiln reads versions up to 1: upgrade tilekiln"
        );
        for (row, expect) in [
            ("k 1 cuda:sm_80", "this row has 3 columns, but needs 7"),
            ("k zz cuda:sm_80 - - - 1", "`zz` is not a key"),
            ("k 1 sm_80 - - - 1", "`sm_80` is not a rung: expected cpu:"),
            ("k 1 cuda:sm_80 M=-1 - - 1", "`M=-1` is neither `-` nor a list such as `M=1024,N=64`"),
            ("k 1 cuda:sm_80 - - m=1,m=2 1", "`m=1,m=2` names `m` twice"),
            ("k 1 cuda:sm_80 - - m=0 1", "`m` has the tile size 0, which must lie between 1 and 2^20"),
            ("k 1 cuda:sm_80 - - - 1.5", "`1.5` is not a whole number of nanoseconds"),
        ] {
            let error = error(&format!("tilekiln tuning 1\n{row}"));
            assert!(error.starts_with(&format!("line 2: {expect}")), "{error}");
        }
    }
}
