//! A model's `config.json`, and the refusal of what the kernels do not compute.

use std::f64::consts::TAU;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

/// The widths of head that the kernels are built for. A narrower head is padded with zeros.
const HEAD_WIDTHS: [usize; 2] = [64, 128];

/// The shape of a model.
#[derive(Clone, Debug)]
pub struct Config {
    /// The length of a token's row.
    pub hidden: usize,
    /// Its length inside the feed-forward block.
    pub intermediate: usize,
    /// The number of layers.
    pub layers: usize,
    /// The query heads.
    pub heads: usize,
    /// The heads of keys and values.
    pub kv_heads: usize,
    /// The length of a head.
    pub head_width: usize,
    /// The number of tokens.
    pub vocabulary: usize,
    /// The most tokens in one text.
    pub positions: usize,
    /// What the norms add to a mean square.
    pub eps: f32,
    /// Whether the embedding also makes the logits.
    pub tied: bool,
    /// The radians by which each of a head's pairs turns from one position to the next.
    pub frequencies: Vec<f64>,
    /// The tokens that end a text.
    pub end_tokens: Vec<u32>,
}

/// The file's own names. What may be absent has the default of `transformers`.
#[derive(Deserialize)]
struct File {
    hidden_size: u32,
    intermediate_size: u32,
    num_hidden_layers: u32,
    num_attention_heads: u32,
    num_key_value_heads: Option<u32>,
    head_dim: Option<u32>,
    vocab_size: u32,
    max_position_embeddings: Option<u32>,
    rms_norm_eps: Option<f32>,
    tie_word_embeddings: Option<bool>,
    rope_theta: Option<f64>,
    rope_scaling: Option<Value>,
    rope_parameters: Option<Value>,
    #[serde(default)]
    eos_token_id: Value,
}

impl Config {
    /// Reads the `config.json` in a folder.
    pub fn read(folder: &Path) -> Result<Config> {
        let path = folder.join("config.json");
        let text = read_text(&path)?;
        let mut config = Config::parse(&parse_json(&text, &path)?, &text)
            .with_context(|| format!("cannot use {}", path.display()))?;
        let generation = folder.join("generation_config.json");
        if generation.exists() {
            config.end_tokens.extend(tokens(&read_json(&generation)?["eos_token_id"]));
        }
        Ok(config)
    }

    /// `text` is parsed again, so that a value of the wrong type is reported with its line.
    fn parse(json: &Value, text: &str) -> Result<Config> {
        ensure!(
            json["model_type"] == "llama",
            "`model_type` is {}, and only \"llama\" is supported",
            json["model_type"]
        );
        for (key, only) in [
            ("hidden_act", Value::from("silu")),
            ("attention_bias", false.into()),
            ("mlp_bias", false.into()),
            ("rope_interleaved", false.into()),
            ("quantization_config", Value::Null),
        ] {
            ensure!(json[key].is_null() || json[key] == only, "`{key}` is {}, and only {only} is supported", json[key]);
        }
        let file = serde_json::from_str::<File>(text)?;
        let size = |key: &str, size: u32| if size > 0 { Ok(size as usize) } else { bail!("`{key}` is 0") };
        let heads = size("num_attention_heads", file.num_attention_heads)?;
        let kv_heads = size("num_key_value_heads", file.num_key_value_heads.unwrap_or(file.num_attention_heads))?;
        ensure!(heads % kv_heads == 0, "{heads} query heads cannot share {kv_heads} heads of keys evenly");
        let hidden = size("hidden_size", file.hidden_size)?;
        let head_width = file.head_dim.map_or(hidden / heads, |width| width as usize);
        ensure!(
            head_width.is_multiple_of(2) && (2..=HEAD_WIDTHS[1]).contains(&head_width),
            "a head has {head_width} elements, and only even numbers up to {} are supported",
            HEAD_WIDTHS[1]
        );
        let rope = file.rope_scaling.or(file.rope_parameters).unwrap_or_default();
        let theta = rope["rope_theta"].as_f64().or(file.rope_theta).unwrap_or(10_000.0);
        let frequency = |pair| scaled(theta.powf(-2.0 * pair as f64 / head_width as f64), &rope);
        Ok(Config {
            hidden,
            intermediate: size("intermediate_size", file.intermediate_size)?,
            layers: size("num_hidden_layers", file.num_hidden_layers)?,
            heads,
            kv_heads,
            head_width,
            vocabulary: size("vocab_size", file.vocab_size)?,
            positions: size("max_position_embeddings", file.max_position_embeddings.unwrap_or(2048))?,
            eps: file.rms_norm_eps.unwrap_or(1e-6),
            tied: file.tie_word_embeddings.unwrap_or(false),
            frequencies: (0..head_width / 2).map(frequency).collect::<Result<_>>()?,
            end_tokens: tokens(&file.eos_token_id),
        })
    }

    /// The length of a head on the device.
    pub(crate) fn padded_head(&self) -> usize {
        HEAD_WIDTHS.into_iter().find(|&width| width >= self.head_width).unwrap_or(self.head_width)
    }
}

/// A frequency under the model's way of stretching its context.
fn scaled(frequency: f64, rope: &Value) -> Result<f64> {
    let number = |key: &str| rope[key].as_f64().with_context(|| format!("the rotary embedding lacks `{key}`"));
    Ok(match rope["rope_type"].as_str().or(rope["type"].as_str()).unwrap_or("default") {
        "default" => frequency,
        "linear" => frequency / number("factor")?,
        // Pairs that turn many times within the original context keep their speed, and those that hardly turn are slowed.
        "llama3" => {
            let turns = number("original_max_position_embeddings")? * frequency / TAU;
            let (low, high) = (number("low_freq_factor")?, number("high_freq_factor")?);
            let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
            frequency * (kept + (1.0 - kept) / number("factor")?)
        }
        other => {
            bail!("the rotary embedding is \"{other}\", and only \"default\", \"linear\" and \"llama3\" are supported")
        }
    })
}

/// One token or a list of them.
fn tokens(json: &Value) -> Vec<u32> {
    let list = json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice);
    list.iter().filter_map(|token| token.as_u64()?.try_into().ok()).collect()
}

/// A file's text, without the mark that Windows' editors put first.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub(crate) fn read_json(path: &Path) -> Result<Value> {
    parse_json(&read_text(path)?, path)
}

fn parse_json(text: &str, path: &Path) -> Result<Value> {
    serde_json::from_str(text).with_context(|| format!("{} is not valid JSON", path.display()))
}
