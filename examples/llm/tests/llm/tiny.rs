//! Seeded models against plain Rust.

use anyhow::Result;
use llm::{Format, Model, Sampling, Session, seeded};
use serde_json::{Value, json};
use tilekiln::Device;

use crate::{config, distance, plain};

/// The logits are about 1 in size. f16 rounds the queries, keys, values and weights of attention to 2^-11 of themselves,
/// and the quantised formats round every product's input to 2^-8 of its block's largest.
fn tolerance(format: Format) -> f64 {
    if format == Format::F16 { 5e-3 } else { 8e-2 }
}

/// Feeds batches of these lengths, and compares the logits after each.
fn check(device: &str, changes: Value, formats: &[Format], batches: &[usize]) -> Result<()> {
    let (folder, device) = (tempfile::tempdir()?, Device::by_name(device)?);
    let weights = seeded::write(folder.path(), &config(changes))?;
    let tokens =
        Vec::from_iter((0..batches.iter().sum::<usize>() as u32).map(|position| (36 + position * position) % 37));
    for &format in formats {
        let model = Model::load(folder.path(), format, &device)?;
        let expected = plain::logits(&model.config, &weights, format, &tokens);
        let (mut session, mut done) = (Session::new(&model, tokens.len(), Sampling::default())?, 0);
        for batch in batches {
            let next = session.feed(&tokens[done..done + batch])?;
            done += batch;
            let logits = session.logits()?;
            let error = distance(&logits, &expected[done - 1]);
            assert!(error < tolerance(format), "{format} is off by {error} after {done} tokens");
            assert!(logits.iter().all(|&logit| logit <= logits[next as usize]));
        }
    }
    Ok(())
}

macro_rules! lanes {
    ($($test:ident $name:literal)*) => {$(
        #[test]
        fn $test() -> Result<()> {
            if !["cpu", "ref"].contains(&&$name[..3]) && !tilekiln_lanes::wanted() {
                return Ok(());
            }
            if $name.starts_with("cpu:") && let Err(error) = Device::by_name($name) {
                tilekiln_lanes::say_not_run($name, &error.to_string());
                return Ok(());
            }
            check($name, json!({}), &Format::ALL, &[3, 1, 2, 1])
        }
    )*};
}
lanes! {
    reference "reference"
    cpu "cpu"
    x86_64_v3 "cpu:x86-64-v3"
    x86_64_v2 "cpu:x86-64-v2"
    wgpu_core "wgpu:core"
    wgpu_subgroups "wgpu:subgroups"
    sm_75 "cuda:sm_75"
    sm_80 "cuda:sm_80"
    sm_90a "cuda:sm_90a"
}

#[test]
fn a_text_longer_than_a_batch_and_a_chunk() -> Result<()> {
    let changes = json!({ "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1 });
    check("cpu", changes, &[Format::F16], &[513, 1, 20, 1])
}

#[test]
fn wide_heads_and_a_tied_embedding() -> Result<()> {
    let changes = json!({ "head_dim": 80, "num_key_value_heads": 4, "tie_word_embeddings": true });
    check("cpu", changes, &Format::ALL, &[13, 1, 1])
}

#[test]
fn draws_follow_the_softmax() -> Result<()> {
    let folder = tempfile::tempdir()?;
    seeded::write(folder.path(), &config(json!({})))?;
    let model = Model::load(folder.path(), Format::F16, &Device::cpu()?)?;
    let (mut session, mut shares) = (Session::new(&model, 1, Sampling { temperature: 0.5, seed: 1 })?, [0.0; 37]);
    for _ in 0..4000 {
        session.clear();
        shares[session.feed(&[5])? as usize] += 1.0 / 4000.0;
    }
    let weights = Vec::from_iter(session.logits()?.iter().map(|&logit| f64::from(logit / 0.5).exp()));
    let total: f64 = weights.iter().sum();
    // This is four standard deviations of the share that varies most.
    assert!(distance(&shares, &Vec::from_iter(weights.iter().map(|weight| weight / total))) < 0.032);
    Ok(())
}

#[test]
fn a_token_is_five_launches_a_layer() -> Result<()> {
    let folder = tempfile::tempdir()?;
    seeded::write(folder.path(), &config(json!({})))?;
    for (format, grids) in [(Format::F16, [2, 3, 1, 2, 1]), (Format::Q4_0, [2, 3, 2, 2, 2])] {
        let model = Model::load(folder.path(), format, &Device::cpu()?)?;
        let session = Session::new(&model, 8, Sampling::default())?;
        assert_eq!(session.launches().len(), 1 + 2 * 5 + 2);
        assert_eq!(Vec::from_iter(session.launches()[1..6].iter().map(|launch| launch.grids)), grids);
    }
    Ok(())
}
