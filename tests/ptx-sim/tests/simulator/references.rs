//! What each case of the corpus computes, from the manifest's words.

use std::collections::BTreeMap;

/// Each parameter's values, and each array's shape, by name.
pub struct Inputs(pub BTreeMap<String, Vec<f64>>, pub BTreeMap<String, Vec<usize>>);

impl Inputs {
    fn size(&self, name: &str) -> usize {
        self.0[name][0] as usize
    }
}

pub fn reference(name: &str, inputs: &Inputs) -> Vec<f64> {
    let values = &inputs.0;
    match name {
        "vector_add" => values["x"].iter().zip(&values["y"]).map(|(&x, &y)| (x as f32 + y as f32).into()).collect(),
        "int_ops" => {
            let rows = values["x"].iter().zip(&values["y"]).map(|(&x, &y)| integer_operations(x as i32, y as i32 | 1));
            (0..10).flat_map(|row| rows.clone().map(move |results| results[row].into())).collect()
        }
        "softmax" => values["x"].chunks(inputs.size("cols")).flat_map(softmax).collect(),
        "layer_norm" => values["x"].chunks(inputs.size("cols")).flat_map(|row| layer_norm(row, inputs)).collect(),
        "attention" => attention(inputs),
        _ => {
            let ([.., m, n], k) = (&inputs.1["c"][..], inputs.size("k")) else { panic!("`c` is no matrix") };
            let (m, n) = (*m, *n);
            let (a_down, a_across) = if name.contains("_at") { (1, m) } else { (k, 1) };
            let (b_down, b_across) = if name.ends_with("_bt") { (1, k) } else { (n, 1) };
            let batch = |(a, b): (&[f64], &[f64])| -> Vec<f64> {
                let product =
                    |at: usize, t: usize| a[at / n * a_down + t * a_across] * b[t * b_down + at % n * b_across];
                (0..m * n).map(|at| (0..k).map(|t| product(at, t)).sum()).collect()
            };
            values["a"].chunks(m * k).zip(values["b"].chunks(k * n)).flat_map(batch).collect()
        }
    }
}

fn integer_operations(a: i32, b: i32) -> [i32; 10] {
    let shift = b >> 1 & 31;
    let [quotient, remainder, logical] =
        [a as u32 / b as u32, a as u32 % b as u32, a as u32 >> shift].map(|x| x as i32);
    let product = ((i64::from(a) * i64::from(b)) >> 16) as i32;
    [a / b, a % b, quotient, remainder, a << shift, a >> shift, logical, a / 7, product, a.min(b) ^ a.abs()]
}

fn softmax(row: &[f64]) -> Vec<f64> {
    let sum: f64 = row.iter().map(|x| x.exp()).sum();
    row.iter().map(|x| x.exp() / sum).collect()
}

fn layer_norm(row: &[f64], Inputs(values, _): &Inputs) -> Vec<f64> {
    let mean = row.iter().sum::<f64>() / row.len() as f64;
    let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / row.len() as f64;
    let deviation = (variance + values["eps"][0]).sqrt();
    (0..row.len()).map(|j| (row[j] - mean) / deviation * values["gain"][j] + values["bias"][j]).collect()
}

fn attention(inputs: &Inputs) -> Vec<f64> {
    const DIM: usize = 32;
    let [q, k, v] = ["q", "k", "v"].map(|name| inputs.0[name].as_chunks::<DIM>().0);
    let mut out = Vec::new();
    for (i, query) in q.iter().enumerate() {
        let seen = i - i % inputs.size("seq")..=i;
        let score = |key: &[f64; DIM]| inputs.0["scale"][0] * query.iter().zip(key).map(|(q, k)| q * k).sum::<f64>();
        let weights = softmax(&k[seen.clone()].iter().map(score).collect::<Vec<_>>());
        out.extend((0..DIM).map(|d| weights.iter().zip(&v[seen.clone()]).map(|(p, value)| p * value[d]).sum::<f64>()));
    }
    out
}
