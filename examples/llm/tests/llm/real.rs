//! SmolLM2-135M-Instruct on the CPU, against what `expect.py` got from `transformers` in f32.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use llm::text::Spelling;
use llm::{Format, Model, Sampling, Session, hub};
use serde::Deserialize;
use tilekiln::Device;

use crate::distance;

#[derive(Deserialize)]
struct Expected {
    prompts: Vec<Prompt>,
    perplexity: f64,
}

#[derive(Deserialize)]
struct Prompt {
    text: String,
    chat: bool,
    tokens: Vec<u32>,
    /// The likeliest next tokens and a sample of the rest, with their logits.
    sampled: Vec<usize>,
    logits: Vec<f64>,
    greedy: Vec<u32>,
    answer: String,
}

/// One test does it all, so that the model is downloaded once.
#[test]
fn smollm2() -> Result<()> {
    if !tilekiln_lanes::required() {
        tilekiln_lanes::say_not_run("real::smollm2", "it downloads 270 MB, which only tests/run does");
        return Ok(());
    }
    let (folder, expected) = (hub::fetch(hub::DEFAULT)?, serde_json::from_str(include_str!("expected.json"))?);
    logits_and_greedy_tokens(&folder, &expected)?;
    perplexities(&folder, &expected)?;
    let Prompt { text, answer, .. } = expected.prompts.iter().find(|prompt| prompt.chat).unwrap();
    let done = Command::new(env!("CARGO_BIN_EXE_llm"))
        .args(["-f", "f16", "-n", "16", text])
        .env("TILEKILN_DEVICE", "cpu")
        .output()?;
    assert_eq!(String::from_utf8(done.stdout)?, format!("{answer}\n"));
    assert!(done.status.success() && String::from_utf8(done.stderr)?.contains("tokens/s"));
    // This prompt's last character takes several tokens.
    let done = Command::new(env!("CARGO_BIN_EXE_llm"))
        .args(["--raw", "-n", "1", "Hello \u{1f600}"])
        .env("TILEKILN_DEVICE", "cpu")
        .output()?;
    assert!(done.status.success() && !String::from_utf8(done.stdout)?.contains(char::REPLACEMENT_CHARACTER));
    Ok(())
}

fn logits_and_greedy_tokens(folder: &Path, expected: &Expected) -> Result<()> {
    let (model, spelling) = (Model::load(folder, Format::F16, &Device::cpu()?)?, Spelling::read(folder)?);
    for prompt in &expected.prompts {
        let tokens = if prompt.chat { spelling.chat(&prompt.text)? } else { spelling.plain(&prompt.text)? };
        assert_eq!(tokens, prompt.tokens);
        let mut session = Session::new(&model, tokens.len() + 16, Sampling::default())?;
        let mut greedy = vec![session.feed(&tokens)?];
        let logits = session.logits()?;
        let error = distance(&Vec::from_iter(prompt.sampled.iter().map(|&token| logits[token])), &prompt.logits);
        // The largest logits are about 20, and attention works in f16.
        assert!(error < 0.05, "the logits after {:?} are off by {error}", prompt.text);
        println!("the logits are within {error:.4}");
        while greedy.len() < 16 {
            greedy.push(session.feed(&greedy[greedy.len() - 1..])?);
        }
        assert_eq!(greedy, prompt.greedy);
    }
    Ok(())
}

/// The margins are what each format is known to cost a model this small. A wrong kernel costs far more.
fn perplexities(folder: &Path, expected: &Expected) -> Result<()> {
    let tokens = Spelling::read(folder)?.plain(include_str!("passage.txt"))?;
    for (format, margin) in [(Format::F16, 0.002), (Format::Q8_0, 0.02), (Format::Q4_0, 0.4)] {
        let model = Model::load(folder, format, &Device::cpu()?)?;
        let found = Session::new(&model, tokens.len(), Sampling::default())?.perplexity(&tokens)?;
        println!("{format}: perplexity {found:.3}, and {:.3} in transformers", expected.perplexity);
        assert!((found / expected.perplexity - 1.0).abs() < margin, "{format} has a perplexity of {found}");
    }
    Ok(())
}
