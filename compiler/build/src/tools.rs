//! What the `tilekiln` command and its tests use of the build. It may change in any release.

use std::path::Path;

use tilekiln_cpu::Toolchain;

use crate::cargo::Environment;
use crate::{Builder, package, tuning};

/// Does what build.rs would for the kernels of this process, without Cargo. The archives go to `folder/lib`.
pub fn build_into(builder: &Builder, folder: &Path, triple: &str) -> Result<(), String> {
    let toolchain = Toolchain { rustc: "rustc".into(), triple: triple.into(), folder: folder.join("work") };
    let environment =
        Environment { package: String::new(), folder: folder.into(), toolchain, rustc_version: Vec::new(), threads: 2 };
    let build = || {
        let table = builder.tuning.as_deref().map(tuning::Table::read).transpose()?;
        package::compile(&environment, &builder.rungs(triple)?, &table.unwrap_or_default())
    };
    build().map_err(|failure| failure.to_string())
}
