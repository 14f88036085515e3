//! The environment's say in selection, which is read when a device opens.

use tilekiln_bundle::Machine;

use crate::Result;
use crate::error::error;

/// `machine`, under `TILEKILN_TUNING` and `TILEKILN_WORKSPACE`.
pub(crate) fn configured(mut machine: Machine) -> Result<Machine> {
    let switch = |text: &str| ["off", "on"].iter().position(|word| *word == text).map(|position| position == 1);
    machine.tuned = setting("TILEKILN_TUNING", "`on` or `off`", switch)?.unwrap_or(true);
    let workspace = setting("TILEKILN_WORKSPACE", "a number of bytes", |text| text.parse().ok())?;
    machine.workspace = machine.workspace.min(workspace.unwrap_or(u64::MAX));
    Ok(machine)
}

fn setting<T>(name: &str, form: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
    let Some(text) = std::env::var_os(name).filter(|text| !text.is_empty()) else { return Ok(None) };
    let parsed = text.to_str().and_then(parse);
    parsed.map(Some).ok_or_else(|| error!(Invalid, "{name} is `{}`, but must be {form}", text.display()))
}
