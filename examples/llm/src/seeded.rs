//! Models of random weights, for tests and timings that cannot download one.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::Value;

use crate::Config;
use crate::checkpoint::WHOLE;

/// Each tensor's shape and elements, by name.
pub type Weights = BTreeMap<String, (Vec<usize>, Vec<f32>)>;

/// Writes a model with this `config.json` into a folder, in f32, and gives its weights.
pub fn write(folder: &Path, config: &Value) -> Result<Weights> {
    fs::write(folder.join("config.json"), config.to_string())?;
    let Config { hidden, intermediate, layers, heads, kv_heads, head_width, vocabulary, tied, .. } =
        Config::read(folder)?;
    let mut shapes =
        vec![("model.embed_tokens".to_owned(), vec![vocabulary, hidden]), ("model.norm".into(), vec![hidden])];
    shapes.extend((!tied).then(|| ("lm_head".into(), vec![vocabulary, hidden])));
    for number in 0..layers {
        let layer = [
            ("input_layernorm", vec![hidden]),
            ("self_attn.q_proj", vec![heads * head_width, hidden]),
            ("self_attn.k_proj", vec![kv_heads * head_width, hidden]),
            ("self_attn.v_proj", vec![kv_heads * head_width, hidden]),
            ("self_attn.o_proj", vec![hidden, heads * head_width]),
            ("post_attention_layernorm", vec![hidden]),
            ("mlp.gate_proj", vec![intermediate, hidden]),
            ("mlp.up_proj", vec![intermediate, hidden]),
            ("mlp.down_proj", vec![hidden, intermediate]),
        ];
        shapes.extend(layer.map(|(name, shape)| (format!("model.layers.{number}.{name}"), shape)));
    }
    let mut random = fastrand::Rng::with_seed(0);
    let fill = |(name, shape): (String, Vec<usize>)| {
        // A norm's weights are about 1, and a matrix keeps the size of what it multiplies.
        let (middle, reach) =
            if let [_, columns] = shape[..] { (0.0, (3.0 / columns as f32).sqrt()) } else { (1.0, 0.5) };
        let elements =
            (0..shape.iter().product()).map(|_: usize| middle + reach * (2.0 * random.f32() - 1.0)).collect();
        (name + ".weight", (shape, elements))
    };
    let weights: Weights = shapes.into_iter().map(fill).collect();
    let views = weights.iter().map(|(name, (shape, elements))| {
        Ok((name, TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(elements))?))
    });
    safetensors::serialize_to_file(views.collect::<Result<Vec<_>>>()?, None, &folder.join(WHOLE))?;
    Ok(weights)
}
