//! The model in f64, on the weights that each format can hold.

use llm::seeded::Weights;
use llm::{Config, Format};
use tilekiln::f16;

/// The logits after each token.
pub fn logits(config: &Config, weights: &Weights, format: Format, tokens: &[u32]) -> Vec<Vec<f64>> {
    let held = Weights::from_iter(weights.iter().map(|(name, (shape, elements))| {
        let rows = elements.chunks(shape[shape.len() - 1]);
        let rounded = rows.flat_map(|row| match shape.len() {
            1 => row.to_vec(),
            // On the device, each half of a head starts a block.
            _ if name.contains("o_proj") => {
                row.chunks(config.head_width / 2).flat_map(|half| round(half, format)).collect()
            }
            _ => round(row, format),
        });
        (name.replace(".weight", ""), (shape.clone(), rounded.collect()))
    }));
    let times = |name: &str, x: &[f64]| -> Vec<f64> {
        held[name].1.chunks(x.len()).map(|row| row.iter().zip(x).map(|(&w, x)| f64::from(w) * x).sum()).collect()
    };
    let norm = |name: &str, x: &[f64]| -> Vec<f64> {
        let rms = (dot(x, x) / x.len() as f64 + f64::from(config.eps)).sqrt();
        x.iter().zip(&held[name].1).map(|(x, &w)| x / rms * f64::from(w)).collect()
    };
    let (width, mut cache) = (config.head_width, vec![Vec::new(); config.layers]);
    let step = |(position, &token): (usize, &u32)| {
        let row = &held["model.embed_tokens"].1[token as usize * config.hidden..][..config.hidden];
        let mut x = Vec::from_iter(row.iter().copied().map(f64::from));
        for (layer, cache) in cache.iter_mut().enumerate() {
            let at = |name: &str| format!("model.layers.{layer}.{name}");
            let normed = norm(&at("input_layernorm"), &x);
            let [mut q, mut k, v] = ["q", "k", "v"].map(|name| times(&at(&format!("self_attn.{name}_proj")), &normed));
            for head in q.chunks_mut(width).chain(k.chunks_mut(width)) {
                for (low, frequency) in config.frequencies.iter().enumerate() {
                    let ((sin, cos), a, b) =
                        ((position as f64 * frequency).sin_cos(), head[low], head[low + width / 2]);
                    (head[low], head[low + width / 2]) = (a * cos - b * sin, a * sin + b * cos);
                }
            }
            cache.push((k, v));
            let mut mixed = Vec::new();
            for (head, query) in q.chunks(width).enumerate() {
                let first = head / (config.heads / config.kv_heads) * width;
                let weights =
                    Vec::from_iter(cache.iter().map(|(k, _)| (dot(query, &k[first..]) / (width as f64).sqrt()).exp()));
                let column =
                    |d: usize| cache.iter().zip(&weights).map(|((_, v), weight)| v[first + d] * weight).sum::<f64>();
                mixed.extend((0..width).map(|d| column(d) / weights.iter().sum::<f64>()));
            }
            x.iter_mut().zip(times(&at("self_attn.o_proj"), &mixed)).for_each(|(x, delta)| *x += delta);
            let normed = norm(&at("post_attention_layernorm"), &x);
            let [gate, up] = ["mlp.gate_proj", "mlp.up_proj"].map(|name| times(&at(name), &normed));
            let inner = Vec::from_iter(gate.iter().zip(up).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up));
            x.iter_mut().zip(times(&at("mlp.down_proj"), &inner)).for_each(|(x, delta)| *x += delta);
        }
        times(if config.tied { "model.embed_tokens" } else { "lm_head" }, &norm("model.norm", &x))
    };
    tokens.iter().enumerate().map(step).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn round(row: &[f32], format: Format) -> Vec<f32> {
    let half = |x: f32| f16::from_f32(x).to_f32();
    let block = |block: &[f32]| {
        let extreme = block.iter().fold(0f32, |most, &x| if x.abs() > most.abs() { x } else { most });
        let scale = if format == Format::Q4_0 { extreme / -8.0 } else { extreme.abs() / 127.0 };
        Vec::from_iter(block.iter().map(|&x| match format {
            Format::F16 => half(x),
            Format::Q8_0 => (x * scale.recip()).round() * half(scale),
            Format::Q4_0 => ((x * scale.recip() + 8.5).floor().min(15.0) - 8.0) * half(scale),
        }))
    };
    row.chunks(32).flat_map(block).collect()
}
