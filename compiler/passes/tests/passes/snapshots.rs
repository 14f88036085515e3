//! Each pass on small kernels, against the text that it must give.

use std::fmt::Write;

use expect_test::{ExpectFile, expect_file};
use tilekiln_bundle::Temp;
use tilekiln_ir::{Kernel, check_rules};
use tilekiln_passes::{fuse, mask, roll, simplify, temps};

use crate::cases;
use crate::oracle::{assert_same, expectations, scheduled};

/// Runs `pass` on each kernel. It returns notes to print, and whether there is a kernel to print after them.
fn check(input: &str, expect: ExpectFile, pass: impl Fn(&mut Kernel) -> (Vec<String>, bool)) {
    let mut output = String::new();
    for original in cases(input) {
        let mut kernel = original.clone();
        let (notes, has_result) = pass(&mut kernel);
        for line in notes.iter().flat_map(|note| note.lines()) {
            writeln!(output, "// {}: {line}", kernel.name).unwrap();
        }
        if has_result {
            assert_same(&original, &kernel, &expectations(&original));
            output += &kernel.to_string_without_locations();
        }
        output.push('\n');
    }
    expect.assert_eq(&output);
}

#[test]
fn simplifies() {
    check(include_str!("cases/simplify.tile"), expect_file!["cases/simplify.expected"], |kernel| {
        simplify(kernel);
        let mut again = kernel.clone();
        simplify(&mut again);
        assert_eq!(again.to_string(), kernel.to_string(), "a second run found more");
        (Vec::new(), true)
    });
}

#[test]
fn fuses() {
    check(include_str!("cases/fuse.tile"), expect_file!["cases/fuse.expected"], |kernel| {
        let notes = fuse(kernel).iter().map(ToString::to_string).collect();
        check_rules(kernel).unwrap();
        (notes, true)
    });
}

#[test]
fn refuses_to_fuse() {
    check(include_str!("cases/kept.tile"), expect_file!["cases/kept.expected"], |kernel| {
        let (original, grids) = (kernel.clone(), kernel.grids.len());
        let notes = fuse(kernel).iter().map(ToString::to_string).collect();
        assert_eq!(kernel.grids.len(), grids, "{kernel}");
        assert_same(&original, kernel, &expectations(&original));
        (notes, false)
    });
}

#[test]
fn fuses_linear_gelu_however_it_is_spelled() {
    for original in cases(include_str!("cases/spellings.tile")) {
        let mut kernel = original.clone();
        let decisions = fuse(&mut kernel);
        assert_eq!((kernel.grids.len(), temps(&kernel)), (1, Vec::new()), "{decisions:#?}\n{kernel}");
        assert_same(&original, &kernel, &expectations(&original));
    }
}

#[test]
fn finds_temps_to_zero() {
    check(include_str!("cases/temps.tile"), expect_file!["cases/temps.expected"], |kernel| {
        let note = |Temp { id, zeroed, region, .. }| {
            let tilekiln_ir::TensorData { name, .. } = &kernel.interface.tensors[id];
            format!("{name} is {}, in region {region}", if zeroed { "zeroed" } else { "covered" })
        };
        (temps(kernel).into_iter().map(note).collect(), false)
    });
}

#[test]
fn rolls() {
    check(include_str!("cases/roll.tile"), expect_file!["cases/roll.expected"], |kernel| {
        *kernel = scheduled(kernel, 4, u64::MAX);
        match roll(kernel) {
            Ok(()) => (Vec::new(), true),
            Err(refusal) => (vec![refusal.to_string()], false),
        }
    });
}

#[test]
fn masks() {
    check(include_str!("cases/mask.tile"), expect_file!["cases/mask.expected"], |kernel| {
        *kernel = scheduled(kernel, 4, 0);
        mask(kernel);
        (Vec::new(), true)
    });
}
