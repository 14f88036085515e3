//! What a damaged, unsupported or misused model says, and the forms of one that must load alike.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use llm::{Config, Format, Model, Sampling, Session, seeded};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};
use tilekiln::{Device, f16};

use crate::config;

fn logits(folder: &Path) -> Result<Vec<f32>> {
    let model = Model::load(folder, Format::F16, &Device::cpu()?)?;
    let mut session = Session::new(&model, 2, Sampling::default())?;
    session.feed(&[1, 2])?;
    session.logits()
}

#[track_caller]
fn refused<T>(result: Result<T>, expected: &str) {
    let message = format!("{:#}", result.err().expect("it is refused"));
    assert!(message.contains(expected), "{message}");
}

#[test]
fn a_config_that_is_unsupported_or_disagrees_with_the_weights() -> Result<()> {
    let folder = tempfile::tempdir()?;
    seeded::write(folder.path(), &config(json!({})))?;
    for (changes, expected) in [
        (json!({ "model_type": "gpt2" }), "`model_type` is \"gpt2\", and only \"llama\" is supported"),
        (json!({ "attention_bias": true }), "`attention_bias` is true"),
        (json!({ "rope_scaling": { "rope_type": "yarn" } }), "the rotary embedding is \"yarn\""),
        (json!({ "rope_scaling": { "type": "linear" } }), "lacks `factor`"),
        (json!({ "head_dim": 256 }), "a head has 256 elements"),
        (json!({ "num_attention_heads": 0 }), "`num_attention_heads` is 0"),
        (json!({ "num_key_value_heads": 3 }), "4 query heads cannot share 3"),
        (json!({ "hidden_size": "wide" }), "invalid type: string \"wide\", expected u32 at line 1"),
        (json!({ "vocab_size": 4_000_000_000u32 }), "`model.embed_tokens.weight` has shape [37, 72], but config.json"),
        (json!({ "num_hidden_layers": 4_000_000_000u32 }), "the weights lack `model.layers.2.input_layernorm.weight`"),
    ] {
        fs::write(folder.path().join("config.json"), config(changes).to_string())?;
        refused(logits(folder.path()), expected);
    }
    fs::write(folder.path().join("config.json"), "{")?;
    refused(logits(folder.path()), "config.json is not valid JSON");
    Ok(())
}

#[test]
fn weights_that_are_missing_truncated_or_damaged() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("model.safetensors");
    refused(logits(folder.path()), "config.json: No such file");
    seeded::write(folder.path(), &config(json!({})))?;
    let mut bytes = fs::read(&path)?;
    for length in [0, 5, 100, bytes.len() - 1] {
        fs::write(&path, &bytes[..length])?;
        refused(logits(folder.path()), "model.safetensors is truncated");
    }
    fs::write(&path, "version https://git-lfs.github.com/spec/v1")?;
    refused(logits(folder.path()), "model.safetensors is not a safetensors file");
    bytes.iter_mut().rev().take(4).for_each(|byte| *byte = 0xff);
    fs::write(&path, bytes)?;
    refused(logits(folder.path()), "a logit is NaN");
    fs::remove_file(&path)?;
    refused(logits(folder.path()), "model.safetensors: No such file");
    Ok(())
}

#[test]
fn shards_in_f16_load_like_one_file_in_f32() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let weights = seeded::write(folder.path(), &config(json!({})))?;
    let (expected, mut index) = (logits(folder.path())?, json!({}));
    fs::remove_file(folder.path().join("model.safetensors"))?;
    for (name, (shape, elements)) in weights {
        let halves = Vec::from_iter(elements.iter().map(|&element| f16::from_f32(element).to_bits()));
        let view = match shape.len() {
            1 => TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(&elements))?,
            _ => TensorView::new(Dtype::F16, shape, bytemuck::cast_slice(&halves))?,
        };
        safetensors::serialize_to_file([(&name, view)], None, &folder.path().join(&name))?;
        index["weight_map"][&name] = name.clone().into();
    }
    fs::write(folder.path().join("model.safetensors.index.json"), format!("\u{feff}{index}"))?;
    assert_eq!(logits(folder.path())?, expected);
    Ok(())
}

#[test]
fn stretched_contexts_turn_as_in_transformers() -> Result<()> {
    let (folder, fixture) = (tempfile::tempdir()?, serde_json::from_str::<Value>(include_str!("expected.json"))?);
    for case in fixture["rotations"].as_array().unwrap() {
        fs::write(folder.path().join("config.json"), config(case["config"].clone()).to_string())?;
        let expected: Vec<f64> = serde_json::from_value(case["frequencies"].clone())?;
        let found = Config::read(folder.path())?.frequencies;
        assert_eq!(found.len(), expected.len());
        assert!(found.iter().zip(expected).all(|(found, expected)| (found / expected - 1.0).abs() < 1e-5), "{found:?}");
    }
    Ok(())
}

#[test]
fn a_refused_request_leaves_the_session_as_it_was() -> Result<()> {
    let folder = tempfile::tempdir()?;
    seeded::write(folder.path(), &config(json!({})))?;
    let model = Model::load(folder.path(), Format::F16, &Device::cpu()?)?;
    refused(Session::new(&model, 601, Sampling::default()), "the model takes 1 to 600 tokens, not 601");
    refused(Session::new(&model, 2, Sampling { temperature: f32::NAN, seed: 0 }), "the temperature must be 0 or more");
    let mut session = Session::new(&model, 2, Sampling::default())?;
    refused(session.feed(&[]), "there is no token");
    refused(session.feed(&[1, 37]), "token 37 is not among the model's 37");
    refused(session.feed(&[1, 2, 3]), "would have 3 tokens, and there is room for 2");
    session.feed(&[1, 2])?;
    assert_eq!(session.logits()?, logits(folder.path())?);
    Ok(())
}

#[test]
fn the_program_names_what_is_missing() -> Result<()> {
    let folder = tempfile::tempdir()?;
    seeded::write(folder.path(), &config(json!({})))?;
    for (model, expected) in
        [(folder.path(), "tokenizer.json: No such file"), ("./nowhere".as_ref(), "neither a folder")]
    {
        let done =
            Command::new(env!("CARGO_BIN_EXE_llm")).env("TILEKILN_DEVICE", "cpu").arg("-m").arg(model).output()?;
        let message = String::from_utf8(done.stderr)?;
        assert!(done.status.code() == Some(1) && message.contains(expected), "{message}");
    }
    Ok(())
}
