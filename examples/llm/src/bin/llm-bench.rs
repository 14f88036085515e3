//! Our side of `tests/run bench --only llm`: a model's speed, memory and perplexity, as JSON.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::Parser;
use llm::text::Spelling;
use llm::{Format, Model, Sampling, Session, hub};
use serde_json::json;
use tilekiln::Device;

const PROMPT: usize = 512;
const DECODE: usize = 128;

/// Times a prompt of 512 tokens, and 128 single tokens from an empty cache.
#[derive(Parser)]
struct Options {
    /// f16, q8_0 or q4_0
    format: Format,
    /// A folder, or a name on the Hugging Face hub
    #[arg(long, default_value = hub::DEFAULT)]
    model: String,
    /// The best of so many counts
    #[arg(long, default_value_t = 4)]
    rounds: usize,
    /// Also score the first 512 tokens of this file, one at a time
    #[arg(long)]
    perplexity: Option<PathBuf>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let (folder, began) = (hub::fetch(&options.model)?, Instant::now());
    let (spelling, model) = (Spelling::read(&folder)?, Model::load(&folder, options.format, &Device::best()?)?);
    let mut session = Session::new(&model, PROMPT, Sampling::default())?;
    let (loading, loaded) = (began.elapsed().as_secs_f64(), resident_bytes());
    let mut random = fastrand::Rng::with_seed(0);
    let tokens = Vec::from_iter((0..PROMPT).map(|_| random.u32(..model.config.vocabulary as u32)));
    let mut speed = |tokens: &[u32], batch: usize| {
        (0..options.rounds).try_fold(0.0, |best: f64, _| -> Result<f64> {
            session.clear();
            let began = Instant::now();
            tokens.chunks(batch).try_for_each(|batch| session.feed(batch).map(drop))?;
            Ok(best.max(tokens.len() as f64 / began.elapsed().as_secs_f64()))
        })
    };
    let mut figures = json!({
        "folder": folder,
        "loading_s": loading,
        "prompt": speed(&tokens, PROMPT)?,
        "decode": speed(&tokens[..DECODE], 1)?,
        "needed_bytes": model.bytes() + session.bytes(),
        "loaded_bytes": loaded,
        "resident_bytes": resident_bytes(),
    });
    if let Some(path) = &options.perplexity {
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let tokens = spelling.plain(&text)?;
        figures["perplexity"] = session.perplexity(&tokens[..tokens.len().min(PROMPT)])?.into();
    }
    println!("{figures}");
    Ok(())
}

/// The whole process's memory, where Linux tells it.
fn resident_bytes() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.trim().strip_suffix(" kB")?;
    Some(1024 * kibibytes.parse::<usize>().ok()?)
}
