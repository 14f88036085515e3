//! The model against plain Rust on every device, against `transformers` on the CPU, and on bad input.

mod hub;
mod mistakes;
mod plain;
mod real;
mod tiny;

use serde_json::{Value, json};

/// A model in which every size needs padding, with `changes` made to its `config.json`.
fn config(changes: Value) -> Value {
    let mut config = json!({
        "model_type": "llama", "hidden_size": 72, "intermediate_size": 40, "num_hidden_layers": 2, "vocab_size": 37,
        "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 12, "max_position_embeddings": 600,
    });
    for (key, value) in changes.as_object().unwrap() {
        config[key] = value.clone();
    }
    config
}

/// The greatest difference. It is NaN if either side holds one.
fn distance(found: &[f32], expected: &[f64]) -> f64 {
    assert_eq!(found.len(), expected.len());
    found
        .iter()
        .zip(expected)
        .map(|(&found, expected)| (f64::from(found) - expected).abs())
        .max_by(f64::total_cmp)
        .unwrap()
}
