//! Opens the files that a user names. A pipe or a device could be read for ever, so only regular files are.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Result, ensure};

pub fn open(path: impl AsRef<Path>) -> io::Result<File> {
    // Opening a pipe would wait for a writer.
    if !fs::metadata(&path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}

/// The bytes of a file that has at most `most`.
pub fn read(path: impl AsRef<Path>, most: u64) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (open(path)?, Vec::new());
    let length = file.metadata()?.len();
    if length > most {
        return Err(io::Error::other(format!("it has {length} bytes, over the limit of {} MiB", most >> 20)));
    }
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The same as text, without a byte-order mark.
pub fn text(path: &Path, most: u64) -> Result<String> {
    Ok(String::from_utf8(read(path, most)?)?.trim_start_matches('\u{feff}').into())
}

/// Refuses to write `output` if it is one of the `inputs`.
pub fn spare(inputs: impl IntoIterator<Item = impl AsRef<Path>>, output: &Path) -> Result<()> {
    let Ok(written) = fs::canonicalize(output) else { return Ok(()) };
    let is_input = inputs.into_iter().any(|input| fs::canonicalize(input).is_ok_and(|input| input == written));
    ensure!(!is_input, "{} is an input, so it is not written: name another", output.display());
    Ok(())
}
