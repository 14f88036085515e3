//! `run`, on files that NumPy and the safetensors crate make and read.

use std::collections::HashMap;
use std::fs;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use tilekiln::f16;

use crate::harness::{Outcome, Scratch};

/// An .npy file of f32.
pub fn npy(shape: &str, values: &[f32]) -> Vec<u8> {
    let header = format!("{:117}\n", format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape}), }}"));
    let data = values.iter().flat_map(|value| value.to_le_bytes());
    b"\x93NUMPY\x01\x00\x76\x00".iter().copied().chain(header.bytes()).chain(data).collect()
}

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("a.npy", npy("2,2,", &[1.0, 2.0, 3.0, 4.0]));
    scratch.write("b.npy", npy("2,3,", &[1.0, 0.0, 2.0, 0.0, 1.0, 3.0]));
    scratch
}

#[test]
fn a_product_goes_from_files_to_a_file_on_each_device() {
    let scratch = scratch();
    let gpus = if tilekiln_lanes::wanted() { &["cuda", "wgpu"][..] } else { &[] };
    for device in ["cpu", "reference"].iter().chain(gpus) {
        let report = scratch.json(&format!("run matmul a.npy b=b.npy -o {device} --device {device}"));
        assert!(report["device"].as_str().unwrap().starts_with(device), "{report}");
        let written = fs::read(scratch.folder.join(device).join("c.npy")).unwrap();
        assert_eq!(written, npy("2,3,", &[1.0, 2.0, 8.0, 3.0, 4.0, 18.0]), "{device}");
    }
}

#[test]
fn a_safetensors_file_picks_the_instance() {
    let scratch = Scratch::new();
    let bytes = |values: [f32; 2]| values.map(|value| f16::from_f32(value).to_le_bytes()).concat();
    let (x, other) = (bytes([1.0, -2.5]), bytes([4.0, 8.0]));
    let views = [("x", &x), ("model.w", &other)]
        .map(|(name, data)| (name, TensorView::new(Dtype::F16, vec![2], data).unwrap()));
    let metadata = HashMap::from([("format".to_owned(), "pt".to_owned())]);
    scratch.write("in.safetensors", safetensors::serialize(views, Some(metadata)).unwrap());
    for (input, expect) in [("in.safetensors", [3.0, -7.5]), ("x=in.safetensors:model.w", [12.0, 24.0])] {
        let report = scratch.json(&format!("run scale {input} factor=3 -o out.safetensors --device cpu:x86-64-v2"));
        assert_eq!(report["kernel"], "kernels::scale<T = f16>");
        let file = fs::read(scratch.folder.join("out.safetensors")).unwrap();
        let y = SafeTensors::deserialize(&file).unwrap().tensor("y").unwrap();
        assert_eq!((y.dtype(), y.shape(), y.data()), (Dtype::F16, &[2][..], &bytes(expect)[..]));
    }
}

#[test]
fn numpy_writes_the_inputs_and_reads_the_output() {
    if !tilekiln_lanes::wanted() {
        return;
    }
    let scratch = Scratch::new();
    let python = |code: &str| {
        let mut command = scratch.program(std::env::var_os("TILEKILN_PYTHON").unwrap());
        let start = "import numpy as np; a = np.arange(15.).reshape(3, 5); b = np.arange(10.).reshape(5, 2) - 4\n";
        Outcome::of(command.args(["-c", &format!("{start}{code}")])).success()
    };
    python(
        "for v in 1, 2, 3:
            np.lib.format.write_array(open(f'a{v}.npy', 'wb'), np.asfortranarray(a.astype('>f4')), (v, 0))
            np.lib.format.write_array(open(f'b{v}.npy', 'wb'), b.astype('<f4' if v == 2 else '>f4'), (v, 0))",
    );
    for v in 1..=3 {
        scratch.run(&format!("run matmul a=a{v}.npy b=b{v}.npy -o c{v}.npy --device cpu:x86-64-v2")).success();
    }
    let verdicts =
        python("print([(c := np.load(f'c{v}.npy')).dtype == 'f4' and np.array_equal(c, a @ b) for v in (1, 2, 3)])");
    assert_eq!(verdicts, "[True, True, True]\n");
}

#[test]
fn mistakes_are_named_and_nothing_is_written() {
    let scratch = scratch();
    scratch.write("cut.npy", &npy("2,2,", &[0.0; 4])[..140]);
    scratch.write("row.npy", npy("2,", &[0.0; 2]));
    let before = fs::read_dir(&scratch.folder).unwrap().count();
    for (line, expect) in [
        ("matmul a.npy", "`kernels::matmul` needs more arguments: b=FILE"),
        ("scale x=row.npy", "`kernels::scale` needs more arguments: factor=NUMBER"),
        ("matmul a=b.npy b=a.npy", "`b` has shape [2, 2], but must have [K, N] = [3, 2]"),
        ("matmul a=row.npy b.npy", "`a` is f32[2], but must be f32[M, K]"),
        ("matmul a=cut.npy b.npy", "cannot read cut.npy: it is truncated: f32[2, 2] takes 16 bytes, but it has 12"),
        ("matmul a=none.npy b.npy", "cannot read none.npy: No such file"),
        ("matmul a.npy a=b.npy", "`a` is given twice"),
        ("matmul row.npy", "`kernels::matmul` has no parameter `row`"),
        ("matmul M=4", "`M` is a dimension: give it as `--shape M=4`"),
        ("matmul a=1 b.npy", "needs a size for M"),
        ("scale x=row.npy factor=1,5", "`1,5`, given for `factor`, is neither a number nor a file"),
        ("scale x=row.npy factor=1e99", "cannot set `factor`: `1e99` is not a value of f32"),
        ("scale x=1 factor=1 --shape N=1099511627776", "cannot make `x`, of shape [1099511627776]: there is no memory"),
        ("matmul a.npy b.npy --variant fast", "has no body with the variant `fast`: it has none"),
    ] {
        let error = scratch.run(&format!("run {line} -o out.npy --device cpu")).refusal();
        assert!(error.contains(expect), "{line}: {error}");
    }
    let error = scratch.run("run matmul a.npy b.npy -o ./a.npy").refusal();
    assert_eq!(error, "error: ./a.npy is an input, so it is not written: name another\n");
    assert_eq!(fs::read_dir(&scratch.folder).unwrap().count(), before);
}
