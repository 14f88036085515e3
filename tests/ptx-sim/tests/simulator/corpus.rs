//! Runs the corpus as its manifest says.

use std::collections::BTreeMap;
use std::path::Path;

use half::{bf16, f16};
use serde_json::Value;
use tilekiln_ptx_sim::{Device, Fault, Launch, Module, Profile, TensorMap};

use crate::references::{Inputs, reference};

pub fn text(file: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(file)).unwrap()
}

/// The manifest's cases for one target.
pub fn cases(target: &str) -> Vec<Value> {
    let manifest: Value = serde_json::from_str(&text("manifest.json")).unwrap();
    manifest["cases"].as_array().unwrap().iter().filter(|case| case["target"] == target).cloned().collect()
}

pub struct Outcome {
    pub profile: Profile,
    /// The first element that is outside the manifest's tolerance.
    pub mismatch: Option<String>,
}

/// Runs `ptx`, which may be a changed copy of the file, on the problem of the case `name` for its target.
pub fn run(name: &str, ptx: &str) -> Result<Outcome, Fault> {
    let module = Module::parse(ptx).unwrap();
    let target = if module.target().exact { "sm_90a" } else { "sm_80" };
    let case = cases(target).into_iter().find(|case| case["file"] == format!("{name}.{target}.ptx")).unwrap();
    let (mut device, mut inputs, mut arguments, mut output) = (Device::default(), BTreeMap::new(), Vec::new(), None);
    let (mut shapes, mut seed) = (BTreeMap::new(), 1u64);
    for parameter in case["params"].as_array().unwrap() {
        let (name, dtype) = (parameter["name"].as_str().unwrap(), parameter["dtype"].as_str().unwrap_or_default());
        let (values, argument) = match parameter["kind"].as_str().unwrap() {
            "null" => (Vec::new(), vec![0; 8]),
            "scalar" => {
                let bytes = encode(dtype, parameter["value"].as_f64().unwrap());
                (decode(dtype, &bytes), bytes)
            }
            _ => {
                let length = numbers(&parameter["shape"]).iter().product::<f64>() as usize;
                let size = length * encode(dtype, 0.0).len();
                let (address, mut bytes) = (device.allocate(size).unwrap(), Vec::new());
                if parameter["role"] == "in" {
                    let range = numbers(&parameter["range"]);
                    for _ in 0..length {
                        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                        let fraction = (seed >> 11) as f64 / (1u64 << 53) as f64;
                        bytes.extend(encode(dtype, range[0] + fraction * (range[1] - range[0])));
                    }
                    device.write(address, &bytes).unwrap();
                } else {
                    output = Some((address, size, dtype));
                }
                shapes
                    .insert(name.to_owned(), numbers(&parameter["shape"]).iter().map(|&size| size as usize).collect());
                let argument = match parameter.get("encode") {
                    Some(map) => tensor_map(map, address, size / length).encode().unwrap().to_vec(),
                    None => address.to_le_bytes().to_vec(),
                };
                (decode(dtype, &bytes), argument)
            }
        };
        inputs.insert(name.to_owned(), values);
        arguments.push(argument);
    }

    let triple = |key: &str| [0, 1, 2].map(|axis| case[key][axis].as_u64().unwrap() as u32);
    let dynamic_shared_bytes = case["dynamic_shared_bytes"].as_u64().unwrap() as usize;
    let launch = Launch { dynamic_shared_bytes, step_limit: 1_000_000, ..Launch::new(triple("grid"), triple("block")) };
    let arguments: Vec<_> = arguments.iter().map(Vec::as_slice).collect();
    let profile = device.launch(module.kernel(case["entry"].as_str().unwrap()).unwrap(), &launch, &arguments)?;

    let (address, size, dtype) = output.unwrap();
    let (got, want) = (decode(dtype, device.read(address, size).unwrap()), reference(name, &Inputs(inputs, shapes)));
    assert_eq!(got.len(), want.len());
    let [atol, rtol] = ["atol", "rtol"].map(|key| case["tolerance"][key].as_f64().unwrap());
    let close = |index: usize| (got[index] - want[index]).abs() <= atol + rtol * want[index].abs();
    let wrong = (0..got.len()).find(|&index| !close(index));
    Ok(Outcome { profile, mismatch: wrong.map(|at| format!("element {at} is {}, not {}", got[at], want[at])) })
}

fn tensor_map(map: &Value, address: u64, element_bytes: usize) -> TensorMap {
    let list = |key: &str| numbers(&map[key]).into_iter().map(|number| number as u64);
    TensorMap {
        address,
        element_bytes: element_bytes as u32,
        extents: list("global_dim").collect(),
        strides: list("global_strides_bytes").collect(),
        block: list("box_dim").map(|size| size as u32).collect(),
        swizzle: map["swizzle_bytes"].as_u64().unwrap() as u32,
    }
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

fn encode(dtype: &str, value: f64) -> Vec<u8> {
    match dtype {
        "f32" => (value as f32).to_le_bytes().into(),
        "f16" => f16::from_f64(value).to_le_bytes().into(),
        "bf16" => bf16::from_f64(value).to_le_bytes().into(),
        "i32" => (value.round() as i32).to_le_bytes().into(),
        "i8" => (value.round() as i8).to_le_bytes().into(),
        "i64" => (value as i64).to_le_bytes().into(),
        _ => panic!("unknown dtype {dtype}"),
    }
}

fn decode(dtype: &str, bytes: &[u8]) -> Vec<f64> {
    let element = |bytes: &[u8]| match dtype {
        "f32" => f32::from_le_bytes(bytes.try_into().unwrap()).into(),
        "f16" => f16::from_le_bytes(bytes.try_into().unwrap()).into(),
        "bf16" => bf16::from_le_bytes(bytes.try_into().unwrap()).into(),
        "i32" => i32::from_le_bytes(bytes.try_into().unwrap()).into(),
        "i64" => i64::from_le_bytes(bytes.try_into().unwrap()) as f64,
        _ => f64::from(bytes[0] as i8),
    };
    bytes.chunks(encode(dtype, 0.0).len()).map(element).collect()
}

fn profile(name: &str) -> Profile {
    run(name, &text(&format!("{name}.sm_80.ptx"))).unwrap().profile
}

#[test]
fn every_file_gives_the_manifests_result() {
    for (target, count) in [("sm_80", 10), ("sm_90a", 12)] {
        let cases = cases(target);
        assert_eq!(cases.len(), count);
        for file in cases.iter().map(|case| case["file"].as_str().unwrap()) {
            let outcome = run(file.split('.').next().unwrap(), &text(file));
            assert_eq!(outcome.unwrap_or_else(|fault| panic!("{file}: {fault}")).mismatch, None, "{file}");
        }
    }
}

#[test]
fn a_wrong_fragment_layout_misses_the_result() {
    let ptx = text("matmul_f16.sm_80.ptx").replace(".trans", "");
    assert!(run("matmul_f16", &ptx).unwrap().mismatch.is_some());
}

#[test]
fn counts_sectors_and_barriers() {
    // 1000 floats are 125 sectors, each touched by an access to the even elements and by one to the odd.
    let total = profile("vector_add").total();
    assert_eq!((total.global_load_sectors, total.global_store_sectors, total.barriers), (500, 250, 0));
    // Each of five rows passes three barriers.
    assert_eq!(profile("softmax").total().barriers, 15);
}

#[test]
fn a_main_loop_can_be_singled_out() {
    let ptx = text("matmul_f16_wide.sm_80.ptx");
    let line = |part: &str| ptx.lines().position(|line| line.contains(part)).unwrap() as u32 + 1;
    let (profile, main_loop) = (profile("matmul_f16_wide"), line("$L__BB0_2:")..line("$L__BB0_3:"));
    let barriers = ptx.lines().zip(1..).filter(|(text, line)| main_loop.contains(line) && text.contains("bar.sync"));
    // Four blocks each make five trips, and Triton's swizzle leaves no conflict.
    assert_eq!(profile.within(main_loop.clone()).barriers, 4 * 5 * barriers.count() as u64);
    assert_eq!(profile.within(main_loop.clone()).bank_conflicts, 0);
    assert!(profile.within(main_loop).barriers > 0);
    // Each of `a` (134 by 272) and `b` (272 by 144) is read by two blocks, in whole sectors.
    assert_eq!(profile.total().global_load_sectors, 2 * (134 + 144) * 272 * 2 / 32);
}
