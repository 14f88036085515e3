//! Edits a tuning file. Every byte of a line that is not replaced stays as it is.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use tilekiln_bundle::{Tuning, TuningRow};

use crate::{input, output};

/// The most bytes of a tuning file: some hundred thousand rows.
const LARGEST: u64 = 16 << 20;

/// The file's bytes, or those of an empty tuning file if there is none.
fn bytes(path: &Path) -> Result<Vec<u8>> {
    match input::read(path, LARGEST) {
        Ok(bytes) if !bytes.trim_ascii().is_empty() => Ok(bytes),
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot read {}", path.display()))
        }
        _ => Ok(Tuning::default().to_string().into_bytes()),
    }
}

fn parse(path: &Path, bytes: &[u8]) -> Result<Vec<TuningRow>> {
    let tuning = Tuning::parse(&String::from_utf8_lossy(bytes));
    Ok(tuning.with_context(|| format!("cannot read the tuning file {}", path.display()))?.rows)
}

pub fn rows(path: &Path) -> Result<Vec<TuningRow>> {
    parse(path, &bytes(path)?)
}

/// Refuses, before any time is spent, a file that is not a tuning file or has no folder.
pub fn check(path: &Path) -> Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    folder.map(fs::metadata).transpose().with_context(|| format!("cannot write {}", path.display()))?;
    rows(path).map(drop)
}

/// Puts `new` in the place of the rows that are `outdated`. The file is read afresh, so that edits since then are kept.
pub fn replace(path: &Path, outdated: impl Fn(&TuningRow) -> bool, new: &[TuningRow]) -> Result<()> {
    let old = bytes(path)?;
    let lines: Vec<u32> = parse(path, &old)?.iter().filter(|row| outdated(row)).map(|row| row.line).collect();
    output::write_file(path, &edit(&old, &lines, new))
}

/// Replaces some lines, which count from 1. Their comments stay, on lines of their own.
fn edit(old: &[u8], replaced: &[u32], new: &[TuningRow]) -> Vec<u8> {
    let is_break = |byte: &u8| b"\r\n".contains(byte);
    let (mut lines, mut rest) = (Vec::new(), old);
    while !rest.is_empty() {
        let (text, after) = rest.split_at(rest.iter().position(is_break).unwrap_or(rest.len()));
        let ending;
        (ending, rest) = after.split_at(if after.starts_with(b"\r\n") { 2 } else { after.len().min(1) });
        lines.push((text, ending));
    }
    let usual = lines.iter().map(|line| line.1).find(|ending| !ending.is_empty()).unwrap_or(b"\n");
    let mut added: Vec<u8> = new.iter().flat_map(|row| [row.to_string().as_bytes(), usual].concat()).collect();
    let mut edited = Vec::new();
    for (number, (text, ending)) in (1..).zip(lines) {
        if !replaced.contains(&number) {
            edited.extend([text, if ending.is_empty() && !added.is_empty() { usual } else { ending }].concat());
            continue;
        }
        if let Some(blank) = text.windows(2).position(|pair| pair[0].is_ascii_whitespace() && pair[1] == b'#') {
            edited.extend([&text[blank + 1..], usual].concat());
        }
        edited.append(&mut added);
    }
    [edited, added].concat()
}

#[test]
fn an_edit_keeps_all_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("kernels.tuning");
    let new = Tuning::parse("tilekiln tuning 1\na 2 wgpu:core M=8 main m=4 7").unwrap().rows;
    let edited = |old: &[u8]| {
        fs::write(&path, old).unwrap();
        let outcome = replace(&path, |row| row.kernel == "a", &new);
        (outcome.map_err(|error| error.root_cause().to_string()), fs::read(&path).unwrap())
    };
    let row = &b"a 0000000000000002 wgpu:core M=8 main m=4 7"[..];
    let (top, other) = (&b"\xef\xbb\xbftilekiln  tuning 1 # caf\xe9"[..], &b"b\t1  wgpu:core - - - 9"[..]);
    for ending in [&b"\n"[..], b"\r\n", b"\r"] {
        let old =
            [top, b"", b"a 1 wgpu:core - - - 5\t# mine", other, b"a 1 wgpu:core - any - 6", b"# end"].join(ending);
        assert_eq!(edited(&old), (Ok(()), [top, b"", b"# mine", row, other, b"# end"].join(ending)));
        assert_eq!(edited(&[top, other].join(ending)), (Ok(()), [top, other, row, b""].join(ending)));
    }
    assert_eq!(edited(b"").1, Tuning { rows: new.clone() }.to_string().as_bytes());
    let refusal = "line 1: a tuning file starts with `tilekiln tuning 1`";
    assert_eq!(edited(b"notes"), (Err(refusal.into()), b"notes".to_vec()));
}
