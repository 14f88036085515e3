//! Reads the bundles that lie in a file.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tilekiln_bundle::Bundle;

pub fn read(path: &Path) -> Result<Vec<Bundle>> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let bundles = Bundle::find_all(&bytes);
    ensure!(!bundles.is_empty(), "{} holds no tilekiln bundle", path.display());
    Ok(bundles)
}
