//! Times `examples/llm` on seeded weights, since the GPU's machine may have no network.

use std::time::Instant;

use llm::{Format, Model, Sampling, Session, seeded};
use serde_json::{Value, json};
use tilekiln::Device;

use crate::Fallible;

/// How far a logit may be from the CPU's, as a share of the largest. Each device rounds activations at its own ties.
const TOLERANCE: f32 = 0.05;

/// The host's seconds for each token of a prompt and for each single token, if the logits after both are the CPU's.
pub fn measure(device: &Device, format: Format, size: &str) -> Fallible<Value> {
    let ([hidden, inner, layers, heads, groups, vocabulary], prompt, rounds) = match size {
        "tiny" => ([64, 64, 1, 1, 1, 64], 8, 1),
        "135m" => ([576, 1536, 30, 9, 3, 49152], 512, 5),
        _ => return Err(format!("`{size}` is not a model's size").into()),
    };
    let config = json!({
        "model_type": "llama", "hidden_size": hidden, "intermediate_size": inner, "num_hidden_layers": layers,
        "num_attention_heads": heads, "num_key_value_heads": groups, "vocab_size": vocabulary, "tie_word_embeddings": true,
    });
    let folder = tempfile::tempdir()?;
    seeded::write(folder.path(), &config)?;
    let tokens = Vec::from_iter((0..prompt).map(|position| position * 37 % vocabulary));
    let jobs = [(&tokens[..], tokens.len()), (&tokens[..tokens.len() / 4], 1)];
    let run = |device: &Device, rounds: usize| -> Fallible<Vec<(f64, Vec<f32>)>> {
        let model = Model::load(folder.path(), format, device)?;
        let mut session = Session::new(&model, tokens.len(), Sampling::default())?;
        let time = |(tokens, batch): (&[u32], usize)| {
            let mut best = f64::INFINITY;
            for _ in 0..rounds {
                session.clear();
                let began = Instant::now();
                tokens.chunks(batch).try_for_each(|batch| session.feed(batch).map(drop))?;
                best = best.min(began.elapsed().as_secs_f64() / tokens.len() as f64);
            }
            Ok((best, session.logits()?))
        };
        jobs.into_iter().map(time).collect()
    };
    let (found, expected) = (run(device, rounds)?, run(&Device::cpu()?, 1)?);
    for ((_, found), (_, expected)) in found.iter().zip(&expected) {
        let allowed = TOLERANCE * expected.iter().fold(0.0, |most, logit| logit.abs().max(most));
        if !found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() <= allowed) {
            return Err(format!("wrong answer: a logit is over {allowed} from the CPU's").into());
        }
    }
    Ok(json!({ "seconds_in_prompt": found[0].0, "seconds": found[1].0 }))
}
