//! Runs the CPU's cases again under valgrind's Memcheck, which hides AVX-512 and so leaves the two lower x86 rungs.

use std::arch::asm;
use std::process::Command;

use interop::accesses;
use tilekiln::{View, ViewMut};

/// Memcheck's first client request, which makes memory inaccessible. The third makes it accessible and defined.
const NO_ACCESS: usize = 0x4d43_0000;

/// The one case that may read more: a gather takes an element of 1 or 2 bytes as part of its aligned word.
const NARROW_GATHERS: &str = "cpu::exact::gathers_of_narrow_elements";

/// Has Memcheck report any access to these elements. Without valgrind it does nothing.
pub fn forbid<T>(elements: &[T]) {
    request([NO_ACCESS, elements.as_ptr().addr(), size_of_val(elements), 0, 0, 0]);
}

/// Takes [`forbid`] back for one element.
pub fn allow<T>(element: &T) {
    request([NO_ACCESS + 2, std::ptr::from_ref(element).addr(), size_of::<T>(), 0, 0, 0]);
}

fn request(words: [usize; 6]) {
    // SAFETY: the rotations add up to 128 bits, so a processor changes nothing. valgrind knows the sequence.
    unsafe {
        asm!("rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") words.as_ptr(), inout("rdx") 0usize => _, out("rdi") _);
    }
}

/// Runs the tests that `filter` picks, which must pass, and returns what Memcheck said.
fn memcheck(options: &[&str], filter: &[&str]) -> String {
    let mut command = Command::new(std::env::var_os("TILEKILN_VALGRIND").expect("tests/run names valgrind"));
    // The pool's workers spin, and valgrind runs one thread at a time.
    command.args(["--quiet", "--fair-sched=yes", "--read-inline-info=no"]).args(options);
    command.arg(std::env::current_exe().unwrap()).args(filter).env("UNDER_VALGRIND", "1").env("RUST_BACKTRACE", "0");
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success() && !out.contains("ok. 0 passed"), "{out}{err}");
    err
}

#[test]
fn no_case_touches_a_byte_that_is_not_its_own() {
    if tilekiln_lanes::wanted() {
        let report = memcheck(&["--partial-loads-ok=no"], &["cpu::", "--skip", NARROW_GATHERS]);
        assert!(report.is_empty(), "{report}");
    }
}

#[test]
fn a_gather_stays_within_the_words_of_its_elements() {
    if tilekiln_lanes::wanted() {
        let report = memcheck(&["--partial-loads-ok=yes"], &[NARROW_GATHERS]);
        assert!(report.is_empty(), "{report}");
    }
}

#[test]
fn a_stray_access_by_a_kernel_is_reported() {
    if std::env::var_os("UNDER_VALGRIND").is_some() {
        let (x, mut y) = (vec![1.0f32; 21], vec![0.0; 21]);
        forbid(&x[20..]);
        forbid(&y[20..]);
        let mut out = ViewMut::from_slice([1, 21], &mut y).unwrap();
        accesses::copy(&View::from_slice([1, 21], &x).unwrap(), &mut out).unwrap();
    } else if tilekiln_lanes::wanted() {
        let report = memcheck(&["--partial-loads-ok=no"], &["--exact", std::thread::current().name().unwrap()]);
        assert!(report.contains("Invalid read") && report.contains("Invalid write"), "{report}");
    }
}
