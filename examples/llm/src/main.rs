//! Answers a prompt, and says how fast.

use std::io::{self, Write, stderr, stdout};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use llm::text::Spelling;
use llm::{Format, Model, Sampling, Session, hub};
use tilekiln::Device;

/// Generates text with a Llama-architecture model. TILEKILN_DEVICE overrides the choice of device.
#[derive(Parser)]
struct Options {
    /// What to answer or continue
    #[arg(default_value = "Explain in two sentences what a compiler does.")]
    prompt: String,
    /// A folder, or a name on the Hugging Face hub
    #[arg(short, long, default_value = hub::DEFAULT)]
    model: String,
    /// How the weights are kept: f16, q8_0 or q4_0
    #[arg(short, long, default_value_t = Format::Q8_0)]
    format: Format,
    /// The most tokens to generate
    #[arg(short = 'n', long, default_value_t = 256, value_parser = clap::value_parser!(u32).range(1..))]
    tokens: u32,
    /// 0 always takes the likeliest token
    #[arg(short, long, default_value_t = 0.0)]
    temperature: f32,
    /// The seed of the draws
    #[arg(short, long, default_value_t = 0)]
    seed: u64,
    /// Continue the prompt as it is, without the model's chat template
    #[arg(long)]
    raw: bool,
}

fn main() -> ExitCode {
    match generate(&Options::parse()) {
        Err(error)
            if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) =>
        {
            _ = writeln!(stderr(), "llm: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn generate(options: &Options) -> Result<()> {
    let (folder, device) = (hub::fetch(&options.model)?, Device::best()?);
    let (spelling, model) = (Spelling::read(&folder)?, Model::load(&folder, options.format, &device)?);
    let prompt = if options.raw { spelling.plain(&options.prompt)? } else { spelling.chat(&options.prompt)? };
    let positions = model.config.positions;
    ensure!(!prompt.is_empty(), "the prompt is empty");
    ensure!(prompt.len() <= positions, "the prompt has {} tokens, and the model takes {positions}", prompt.len());
    let steps = (options.tokens as usize - 1).min(positions - prompt.len());
    let sampling = Sampling { temperature: options.temperature, seed: options.seed };
    let mut session = Session::new(&model, prompt.len() + steps, sampling)?;

    // The decoder sees the prompt first, since that decides whether a continuation starts with a space.
    let (mut decode, mut out) = (spelling.decoder(), stdout().lock());
    prompt.iter().try_for_each(|&token| decode(token).map(drop))?;
    let began = Instant::now();
    let mut token = session.feed(&prompt)?;
    let (reading, mut done) = (began.elapsed(), 0);
    while !model.config.end_tokens.contains(&token) {
        write!(out, "{}", decode(token)?)?;
        out.flush()?;
        if done == steps {
            break;
        }
        token = session.feed(&[token])?;
        done += 1;
    }
    let writing = began.elapsed() - reading;
    writeln!(out)?;
    writeln!(
        stderr(),
        "\n{} on {device}: read {} tokens at {:.0} tokens/s, and decoded {done} at {:.0} tokens/s",
        options.format,
        prompt.len(),
        prompt.len() as f64 / reading.as_secs_f64(),
        done as f64 / writing.as_secs_f64(),
    )?;
    Ok(())
}
