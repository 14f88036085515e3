//! Files that outlive one run of build.rs. Each folder keeps only what the latest successful run used.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use tilekiln_bundle::Artifact;

use crate::cargo::Environment;
use crate::failure::Failure;

/// One instance on one rung: its artifacts, and for a CPU the object that defines their symbols.
pub type Entry = (Vec<Artifact>, Vec<u8>);

/// Compiled code, by a hash of all that it depends on.
pub struct Cache {
    folder: PathBuf,
    /// The compilers and the target.
    toolchain: blake3::Hasher,
}

impl Cache {
    pub fn open(environment: &Environment) -> Result<Cache, Failure> {
        let folder = environment.folder.join("cache");
        fs::create_dir_all(&folder).map_err(|error| Failure::io("create", &folder, &error))?;
        let mut toolchain = blake3::Hasher::new();
        toolchain.update(tilekiln_macros::compilation_id!().as_bytes());
        toolchain.update(&environment.rustc_version).update(environment.toolchain.triple.as_bytes());
        Ok(Cache { folder, toolchain })
    }

    /// The name of the entry for some content, under this toolchain.
    pub fn name(&self, content: &str) -> String {
        format!("{content}.{:.16}", self.toolchain.finalize().to_hex())
    }

    /// The entry, unless it is missing or damaged.
    pub fn get(&self, name: &str) -> Option<Entry> {
        let bytes = fs::read(self.folder.join(name)).ok()?;
        let (hash, body) = bytes.split_first_chunk()?;
        (blake3::hash(body).as_bytes() == hash).then(|| postcard::from_bytes(body).ok())?
    }

    pub fn put(&self, name: &str, entry: &Entry) -> Result<(), Failure> {
        let body = postcard::to_allocvec(entry).expect("artifacts are plain data");
        write(&self.folder.join(name), &[blake3::hash(&body).as_bytes(), &body[..]].concat())
    }

    pub fn keep_only(&self, names: impl IntoIterator<Item = String>) -> Result<(), Failure> {
        prune(&self.folder, names)
    }
}

/// Writes a file, unless it already holds these bytes.
pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    if fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    fs::write(path, bytes).map_err(|error| Failure::io("write", path, &error))
}

/// Removes each file of `folder` that is not named.
pub fn prune(folder: &Path, names: impl IntoIterator<Item = String>) -> Result<(), Failure> {
    let names: BTreeSet<OsString> = names.into_iter().map(OsString::from).collect();
    let entries = fs::read_dir(folder).map_err(|error| Failure::io("read", folder, &error))?;
    for entry in entries.flatten().filter(|entry| !names.contains(&entry.file_name())) {
        fs::remove_file(entry.path()).map_err(|error| Failure::io("remove", &entry.path(), &error))?;
    }
    Ok(())
}
