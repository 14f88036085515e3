//! A model's weights, loaded by the names that `transformers` gives them.

use std::path::Path;

use anyhow::{Context, Result};
use tilekiln::{Device, Tensor};

use crate::checkpoint::{Checkpoint, Spread};
use crate::config::Config;
use crate::matrix::{Format, Matrix, Norm};

/// The weights on one device. Any number of sessions may share them.
pub struct Model {
    /// The model's shape.
    pub config: Config,
    pub(crate) device: Device,
    pub(crate) embedding: Matrix,
    pub(crate) layers: Vec<Layer>,
    pub(crate) norm: Norm,
    /// What makes the logits, unless the embedding does.
    pub(crate) head: Option<Matrix>,
}

pub(crate) struct Layer {
    pub attention_norm: Norm,
    /// The queries, the keys and the values.
    pub qkv: Matrix,
    pub output: Matrix,
    pub feed_norm: Norm,
    pub gate: Matrix,
    pub up: Matrix,
    pub down: Matrix,
}

impl Model {
    /// Loads a folder's `config.json` and safetensors files, and converts every matrix to `format` on the device.
    pub fn load(folder: &Path, format: Format, device: &Device) -> Result<Model> {
        let (config, checkpoint) = (Config::read(folder)?, Checkpoint::open(folder)?);
        let model = Model::convert(config, &checkpoint, format, device);
        // Loading leaves holes in the heap, as does parsing a tokenizer, and glibc keeps their pages unless it is asked.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: it gives back only free memory.
        unsafe {
            libc::malloc_trim(0)
        };
        model.with_context(|| format!("cannot load the model in {}", folder.display()))
    }

    fn convert(config: Config, checkpoint: &Checkpoint, format: Format, device: &Device) -> Result<Model> {
        let [hidden, inner, tokens] = [config.hidden, config.intermediate, config.vocabulary].map(Spread::blocks);
        // Each half of a head is padded by itself, so that the pairs which turn together stay half a head apart.
        let [q, kv] = [config.heads, config.kv_heads].map(|heads| Spread {
            runs: 2 * heads,
            length: config.head_width / 2,
            stride: config.padded_head() / 2,
        });
        let matrix = |prefix: &str, parts: &[(&str, Spread)], columns| {
            let parts = Vec::from_iter(parts.iter().map(|&(name, rows)| (format!("{prefix}{name}.weight"), rows)));
            Matrix::load(checkpoint, &parts, columns, format, device)
        };
        let norm = |prefix: &str, name: &str| -> Result<Norm> {
            let stored = checkpoint.get(&format!("{prefix}{name}.weight"), &[config.hidden])?;
            let mut weight = stored.upload(device, [Spread::blocks(1), hidden], 0..1)?.to_vec()?;
            weight.iter_mut().for_each(|weight| *weight *= (config.hidden as f32).sqrt());
            let weight = Tensor::from_slice(device, [weight.len() / 32, 32], &weight)?;
            Ok(Norm { weight, eps: config.eps * config.hidden as f32 })
        };
        let layer = |number: usize| {
            let at = &format!("model.layers.{number}.");
            let qkv = [("self_attn.q_proj", q), ("self_attn.k_proj", kv), ("self_attn.v_proj", kv)];
            Ok(Layer {
                attention_norm: norm(at, "input_layernorm")?,
                qkv: matrix(at, &qkv, hidden)?,
                output: matrix(at, &[("self_attn.o_proj", hidden)], q)?,
                feed_norm: norm(at, "post_attention_layernorm")?,
                gate: matrix(at, &[("mlp.gate_proj", inner)], hidden)?,
                up: matrix(at, &[("mlp.up_proj", inner)], hidden)?,
                down: matrix(at, &[("mlp.down_proj", hidden)], inner)?,
            })
        };
        // Tied weights may be stored under either name.
        let as_head = config.tied && !checkpoint.has("model.embed_tokens.weight") && checkpoint.has("lm_head.weight");
        Ok(Model {
            device: device.clone(),
            embedding: matrix("", &[(if as_head { "lm_head" } else { "model.embed_tokens" }, tokens)], hidden)?,
            layers: (0..config.layers).map(layer).collect::<Result<_>>()?,
            norm: norm("model.", "norm")?,
            head: (!config.tied).then(|| matrix("", &[("lm_head", tokens)], hidden)).transpose()?,
            config,
        })
    }

    /// The size of its matrices on the device.
    pub fn bytes(&self) -> usize {
        let layers =
            self.layers.iter().flat_map(|layer| [&layer.qkv, &layer.output, &layer.gate, &layer.up, &layer.down]);
        layers.chain([&self.embedding]).chain(&self.head).map(Matrix::bytes).sum()
    }
}
