//! Reads the bundles that lie in a file: a bundle file, an executable, a library or an archive.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSymbol};
use tilekiln_bundle::Bundle;

use super::validate;

/// The most bytes that are read.
const LARGEST: u64 = 4 << 30;

/// What some files hold.
#[derive(Default)]
pub struct Contents {
    pub bundles: Vec<Bundle>,
    /// The size of each CPU function, where a table of symbols tells it.
    pub function_bytes: HashMap<String, u64>,
}

impl Contents {
    pub fn read(&mut self, path: &Path) -> Result<()> {
        let unreadable = || format!("cannot read {}", path.display());
        let metadata = fs::metadata(path).with_context(unreadable)?;
        ensure!(!metadata.is_dir(), "{} is a folder: name a bundle file or an executable", path.display());
        ensure!(metadata.is_file(), "{} is not a regular file", path.display());
        ensure!(metadata.len() <= LARGEST, "{} has {} bytes, over the limit of 4 GiB", path.display(), metadata.len());
        let bytes = fs::read(path).with_context(unreadable)?;
        let bundles = Bundle::read_all(&bytes).with_context(unreadable)?;
        ensure!(!bundles.is_empty(), "{} holds no tilekiln bundle", path.display());
        bundles.iter().try_for_each(validate::bundle).context("the bundle is corrupt").with_context(unreadable)?;
        self.bundles.extend(bundles);
        match ArchiveFile::parse(&*bytes) {
            Ok(archive) => {
                let members = archive.members().map_while(Result::ok);
                members.filter_map(|member| member.data(&*bytes).ok()).for_each(|object| self.measure(object));
            }
            Err(_) => self.measure(&bytes),
        }
        Ok(())
    }

    fn measure(&mut self, object: &[u8]) {
        let Ok(file) = object::File::parse(object) else { return };
        for symbol in file.symbols().filter(|symbol| symbol.size() > 0) {
            if let Some(name) = symbol.name_bytes().ok().filter(|name| name.starts_with(b"tilekiln_")) {
                self.function_bytes.insert(String::from_utf8_lossy(name).into(), symbol.size());
            }
        }
    }
}
