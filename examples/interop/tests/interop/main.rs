//! Each example with its values, and what each kind of memory refuses. `valgrind` runs the module `cpu` again.

mod cpu {
    mod arrays;
    #[cfg(feature = "candle")]
    mod candle;
    mod exact;
    mod owners;
}
mod cuda;
mod unblocked;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod valgrind;
mod webgpu;

use std::process::Command;

use tilekiln::{Device, ErrorKind, Result};

/// A matrix of 2 by 3, and what `below_max` makes of it.
const X: [f32; 6] = [1.0, 5.0, 2.0, -3.0, -1.0, -8.0];
const BELOW_MAX: [f32; 6] = [-4.0, 0.0, -3.0, -2.0, 0.0, -7.0];

/// The CPU and the interpreter, and the software GPUs if they were asked for. valgrind has no use for those.
fn devices() -> Vec<Device> {
    let gpus = std::env::var_os("UNDER_VALGRIND").is_none() && tilekiln_lanes::wanted();
    let names = ["cpu", "reference", "wgpu", "cuda"].into_iter().take(if gpus { 4 } else { 2 });
    names.map(|name| Device::by_name(name).unwrap()).collect()
}

fn bytes(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

#[track_caller]
fn check<T>(result: Result<T>, kind: ErrorKind, expect: &str) {
    let error = result.map(drop).unwrap_err();
    assert_eq!((error.to_string().as_str(), error.kind()), (expect, kind));
}

#[track_caller]
fn invalid<T>(result: Result<T>, expect: &str) {
    check(result, ErrorKind::Invalid, expect);
}

/// Whether this process has the variable so set. If not, the calling test is run in one that has, and must pass there.
fn has_environment(name: &str, value: &str) -> bool {
    const INNER: &str = "INTEROP_INNER";
    let case = format!("{name}={value}");
    if let Ok(wanted) = std::env::var(INNER) {
        return wanted == case;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]).env(name, value).env(INNER, &case);
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains(" 1 passed"), "with {case}:\n{text}");
    false
}
