//! Every operation on elements, at the edges of every type.

use std::fmt::Write;

use tilekiln_ir::interpreter::{Cut, Sample};
use tilekiln_ir::{Const, DType};

use crate::check::{Compiled, sample};

/// A kernel that stores one row of `y` for each of `rows`: statements that define `%y` from `%a` and `%b`.
fn table(from: DType, to: DType, rows: &[String]) -> Compiled {
    let mut text = format!("kernel table(a: &{from}[N], b: &{from}[N], y: &mut {to}[{}, N]) {{\n", rows.len());
    text += "grid n = span(N, tile 32) { %a = load a[n]; %b = load b[n]\n";
    for (number, row) in rows.iter().enumerate() {
        let row = row.replace("%y", &format!("%y{number}")).replace("%t", &format!("%t{number}"));
        writeln!(text, "{row}; store y[{number}, n] = %y{number}").unwrap();
    }
    Compiled::new(&(text + "} }"))
}

/// Arguments in which `a` and `b` hold every pair of `values`.
fn pairs(compiled: &Compiled, values: &[Const]) -> Sample {
    let mut sample = sample(&compiled.kernel, &[values.len().pow(2) as i64]);
    let bytes = |value: &Const| value.bits.to_le_bytes()[..value.dtype.bytes() as usize].to_vec();
    sample.tensors[0] = values.iter().flat_map(|value| bytes(value).repeat(values.len())).collect();
    sample.tensors[1] = values.iter().flat_map(bytes).collect::<Vec<u8>>().repeat(values.len());
    sample
}

fn edges(dtype: DType) -> Vec<Const> {
    let ends = [Const::lowest(dtype), Const::highest(dtype)];
    if !dtype.is_float() {
        return [0, 1, -1, 2, -7, 33, 259, 65, 16_777_217, 0x1234_5678_9abc]
            .map(|n| Const::int(dtype, n))
            .into_iter()
            .chain(ends)
            .collect();
    }
    let values =
        [0.0, -0.0, 1.0, -2.5, 0.5, 0.499_999_97, 3.5, 300.7, 65519.0, 65520.0, 3e9, -1e20, 3e-6, 1e-40, f64::NAN];
    values.map(|value| Const::float(dtype, value)).into_iter().chain(ends).collect()
}

fn binaries(ops: &str) -> impl Iterator<Item = String> {
    ops.split(' ').map(|op| format!("%y = {op} %a, %b"))
}

fn unaries(ops: &str) -> impl Iterator<Item = String> {
    ops.split(' ').map(|op| format!("%y = {op} %a"))
}

fn comparisons(dtype: DType) -> impl Iterator<Item = String> {
    ["eq", "ne", "lt", "le", "gt", "ge"].into_iter().map(move |op| format!("%t = {op} %a, %b; %y: {dtype} = cast %t"))
}

#[test]
fn integers_are_exact() {
    for dtype in DType::ALL.into_iter().filter(|dtype| dtype.is_int()) {
        let ops = binaries("add sub mul div rem max min and or xor shl shr").chain(unaries("neg not abs"));
        let high = binaries("mul_high").filter(|_| dtype == DType::U32);
        let compiled = table(dtype, dtype, &ops.chain(comparisons(dtype)).chain(high).collect::<Vec<_>>());
        compiled.check(&pairs(&compiled, &edges(dtype)), 0.0);
    }
}

#[test]
fn wgsl_computes_with_pairs_of_words() {
    for wide in [DType::I64, DType::U64] {
        let ops = ["add", "sub", "mul", "div", "rem", "max", "min", "shl", "shr", "lt", "le", "gt", "ge", "eq", "ne"];
        let rows = ops.map(|op| {
            format!(
                "%t_a: {wide} = cast %a; %t_b: {wide} = cast %b; %t_c = mul %t_a, {wide}(4294967297); %t_d = {op} %t_c, %t_b
                 %t_e: {wide} = cast %t_d; %t_f = shr %t_e, {wide}(31); %t_g = add %t_e, %t_f; %y: i32 = cast %t_g"
            )
        });
        let compiled = table(DType::I32, DType::I32, &rows);
        compiled.check(&pairs(&compiled, &edges(DType::I32)), 0.0);
    }
}

#[test]
fn floats_are_exact_on_ptx_and_close_on_wgsl() {
    for dtype in DType::ALL.into_iter().filter(|dtype| dtype.is_float()) {
        let ops =
            binaries("add sub mul div rem max min").chain(unaries("neg abs floor ceil trunc round round_ties_even"));
        let rest = ["%t = abs %a; %y = sqrt %t".into(), "%y = mul_add %a, %b, %a".into()];
        let compiled = table(dtype, dtype, &ops.chain(comparisons(dtype)).chain(rest).collect::<Vec<_>>());
        let edges = pairs(&compiled, &edges(dtype));
        let expected = edges.run(&compiled.kernel, Cut::Whole).unwrap();
        // WGSL promises nothing of arithmetic on infinities, NaN and subnormals.
        compiled.run(&edges, |lane, _, outcome| outcome.sample.difference(&expected, 0.0).filter(|_| lane != "wgsl"));
        let ordinary = [1.0, -2.5, 0.5, 3.5, 100.25].map(|value| Const::float(dtype, value));
        compiled.check(&pairs(&compiled, &ordinary), 3e-7);
    }
}

#[test]
fn casts_are_exact() {
    for from in DType::ALL {
        // Each cast's bits are stored. tests/numerics has the casts from the narrow types to the wide ones.
        let wide = from.bytes() == 8;
        let row = |to: DType| {
            let bits =
                DType::ALL.into_iter().find(|bits| bits.is_int() && !bits.is_signed() && bits.bytes() == to.bytes());
            let (bits, stored) = (bits.unwrap(), if wide { "u64" } else { "u32" });
            let nan = if to.is_float() { "is_nan %t" } else { "const false" };
            let step = if to == DType::Bool { "cast" } else { "bitcast" };
            format!(
                "%t: {to} = cast %a; %t_a: {bits} = {step} %t; %t_b = {nan}; %t_c = select %t_b, {bits}(1), %t_a; %y: {stored} = cast %t_c"
            )
        };
        let rows: Vec<String> = DType::ALL.into_iter().filter(|to| wide || to.bytes() < 8).map(row).collect();
        let compiled = table(from, if wide { DType::U64 } else { DType::U32 }, &rows);
        compiled.check(&pairs(&compiled, &edges(from)), 0.0);
    }
}

/// The distance from an f32 to the next.
fn ulp(value: f64) -> f64 {
    let magnitude = (value as f32).abs().min(f32::MAX.next_down());
    f64::from(magnitude.next_up()) - f64::from(magnitude)
}

#[test]
fn transcendentals_keep_their_bounds() {
    let names = ["exp2", "rsqrt", "log", "log2", "tanh", "erf", "exp", "sigmoid", "sin", "cos", "pow"];
    let rows: Vec<String> = unaries(&names[..10].join(" ")).chain(binaries("pow")).collect();
    let compiled = table(DType::F32, DType::F32, &rows);
    let special =
        [0.0, -0.0, 1.0, -1.0, 2.0, -3.0, 0.5, 10.0, -45.0, 1e-40, 1e30, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let sweep: Vec<f64> =
        (-1500..1500).map(|step| 1.0102f64.powi(step) * if step % 5 == 0 { -1.0 } else { 1.0 }).collect();
    let dense: Vec<f64> = (0..1999).map(|step| 0.3 + f64::from(step) / 500.0).collect();
    let swept = sample(&compiled.kernel, &[4999]).with("a", &[sweep, dense].concat()).with("b", &[0.3, -2.0, 3.0, 4.7]);
    for arguments in [pairs(&compiled, &special.map(|value| Const::float(DType::F32, value))), swept] {
        let (a, b, expected) =
            (arguments.get("a"), arguments.get("b"), arguments.run(&compiled.kernel, Cut::Whole).unwrap().get("y"));
        compiled.run(&arguments, |lane, _, outcome| {
            outcome.sample.get("y").into_iter().zip(&expected).enumerate().find_map(|(at, (found, &wanted))| {
                let (name, x, y) = (names[at / a.len()], a[at % a.len()], b[at % a.len()]);
                let ordinary = |value: f64| value == 0.0 || (value as f32).is_normal();
                let wgsl = lane == "wgsl";
                let bound = match name {
                    "sin" | "cos" if x.abs() > if wgsl { 8192.0 } else { 4_194_304.0 } => 2.0,
                    "sin" | "cos" => 2f64.powi(if wgsl { -9 } else { -21 }),
                    "exp2" if wgsl => (3.0 + 2.0 * x.abs()) * ulp(wanted),
                    "exp2" | "rsqrt" => 3.0 * ulp(wanted),
                    "log" | "log2" => 4.0 * ulp(wanted),
                    "tanh" | "erf" if x.abs() >= 10.0 => 0.0,
                    "tanh" | "erf" => 8.0 * ulp(wanted),
                    "exp" => (3.0 + 2.0 * x.abs().min(100.0)) * ulp(wanted),
                    "sigmoid" => (6.0 + 2.0 * x.abs().min(100.0)) * ulp(wanted),
                    _ => (4.0 + 8.0 * (y * x.abs().log2()).abs().min(150.0)) * ulp(wanted),
                };
                let promised = !wgsl || (ordinary(x) && ordinary(y) && ordinary(wanted));
                let flushed = found == 0.0 && !ordinary(wanted) && wanted.is_finite();
                let right = found == wanted
                    || (found - wanted).abs() <= bound
                    || flushed
                    || (found.is_nan() && wanted.is_nan());
                (promised && !right).then(|| format!("{name}({x:e}, {y:e}) is {found:e}, not {wanted:e}"))
            })
        });
    }
}
