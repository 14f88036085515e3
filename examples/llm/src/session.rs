//! One text: its cache, and the launches that take it further.

use anyhow::{Result, ensure};
use tilekiln::{Launch, Plan, Tensor, f16};

use crate::kernels::attention::attend;
use crate::kernels::rows::draw;
use crate::model::Model;

/// The most tokens that go through the layers together.
const BATCH: usize = 512;

/// How the next token is chosen. The default is always the likeliest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sampling {
    /// What the logits are divided by.
    pub temperature: f32,
    /// One seed gives one text.
    pub seed: u64,
}

/// A text that a model is reading or writing.
pub struct Session<'a> {
    state: State<'a>,
    /// The whole model on `token`.
    plan: Plan,
    token: Tensor<u32>,
    seeds: fastrand::Rng,
    length: usize,
}

/// What a prompt's launches and the plan share.
struct State<'a> {
    model: &'a Model,
    temperature: f32,
    /// Each layer's keys and values.
    cache: Vec<[Tensor<f16>; 2]>,
    turns: Tensor<f32>,
    /// The position of the first of the tokens that are being read.
    start: Tensor<i32>,
    seed: Tensor<u32>,
    logits: Tensor<f32>,
    next: Tensor<i32>,
}

impl<'a> Session<'a> {
    /// An empty text, with room for `capacity` tokens.
    pub fn new(model: &'a Model, capacity: usize, Sampling { temperature, seed }: Sampling) -> Result<Session<'a>> {
        let Model { config, device, .. } = model;
        let most = config.positions;
        ensure!((1..=most).contains(&capacity), "the model takes 1 to {most} tokens, not {capacity}");
        ensure!(temperature.is_finite() && temperature >= 0.0, "the temperature must be 0 or more, not {temperature}");
        let half = config.padded_head() / 2;
        let plane = || Tensor::zeros(device, [config.kv_heads, capacity, 2 * half]);
        let cache = model.layers.iter().map(|_| Ok([plane()?, plane()?])).collect::<Result<_>>()?;
        let mut turns = vec![0.0; capacity * 2 * half];
        for (position, row) in turns.chunks_mut(2 * half).enumerate() {
            for (pair, frequency) in config.frequencies.iter().enumerate() {
                let (sin, cos) = (position as f64 * frequency).sin_cos();
                (row[pair], row[half + pair]) = (cos as f32, sin as f32);
            }
        }
        let mut state = State {
            model,
            temperature,
            cache,
            turns: Tensor::from_slice(device, [capacity, 2, half], &turns)?,
            start: Tensor::zeros(device, [1])?,
            seed: Tensor::zeros(device, [1])?,
            logits: Tensor::zeros(device, [1, model.embedding.panels(), 32])?,
            next: Tensor::zeros(device, [1])?,
        };
        let token = Tensor::zeros(device, [1])?;
        let plan = device.record(|| state.forward(&token))?;
        Ok(Session { state, plan, token, seeds: fastrand::Rng::with_seed(seed), length: 0 })
    }

    /// Appends tokens, and proposes the next. A single token is one run of the plan.
    pub fn feed(&mut self, tokens: &[u32]) -> Result<u32> {
        let Model { config, device, .. } = self.state.model;
        let (capacity, length) = (self.state.turns.shape()[0], self.length + tokens.len());
        ensure!(!tokens.is_empty(), "there is no token to read");
        ensure!(length <= capacity, "the text would have {length} tokens, and there is room for {capacity}");
        for &token in tokens {
            ensure!(
                (token as usize) < config.vocabulary,
                "token {token} is not among the model's {}",
                config.vocabulary
            );
        }
        self.state.seed.write(&[self.seeds.u32(..)])?;
        for batch in tokens.chunks(BATCH) {
            self.state.start.write(&[i32::try_from(self.length)?])?;
            if batch.len() == 1 {
                self.token.write(batch)?;
                self.plan.run()?;
            } else {
                self.state.forward(&Tensor::from_slice(device, [batch.len()], batch)?)?;
            }
            self.length += batch.len();
        }
        let mut next = [0];
        self.state.next.read(&mut next)?;
        Ok(next[0].cast_unsigned())
    }

    /// The logits of the token that comes next.
    pub fn logits(&self) -> Result<Vec<f32>> {
        Ok(self.state.logits.view().flatten()?.slice(0, ..self.state.model.config.vocabulary)?.to_vec()?)
    }

    /// Reads a new text a token at a time, and gives the geometric mean of the odds against each after the first.
    pub fn perplexity(&mut self, tokens: &[u32]) -> Result<f64> {
        ensure!(tokens.len() > 1, "the text has under two tokens");
        self.clear();
        self.feed(&tokens[..1])?;
        let mut surprise = 0.0;
        for &token in &tokens[1..] {
            let logits = self.logits()?;
            self.feed(&[token])?;
            surprise += logits.iter().map(|logit| f64::from(logit - logits[token as usize]).exp()).sum::<f64>().ln();
        }
        Ok((surprise / (tokens.len() - 1) as f64).exp())
    }

    /// Forgets the text.
    pub fn clear(&mut self) {
        self.length = 0;
    }

    /// The launches of one token.
    pub fn launches(&self) -> &[Launch] {
        self.plan.launches()
    }

    /// The size of the cache.
    pub fn bytes(&self) -> usize {
        self.state.cache.iter().flatten().map(|plane| 2 * plane.shape().iter().product::<usize>()).sum()
    }
}

impl State<'_> {
    /// Takes tokens through every layer, and the last of them on to its logits and a draw.
    fn forward(&mut self, tokens: &Tensor<u32>) -> tilekiln::Result<()> {
        let Model { config, device, embedding, layers, norm, head } = self.model;
        let (count, heads, groups, width) = (tokens.shape()[0], config.heads, config.kv_heads, config.padded_head());
        let rows = |length: usize| Tensor::<f32>::zeros(device, [count, length.div_ceil(32), 32]);
        let (mut x, mut inner) = (rows(config.hidden)?, rows(config.intermediate)?);
        let (mut qkv, mut mixed) = (rows((heads + 2 * groups) * width)?, rows(heads * width)?);
        embedding.embed(tokens, &mut x)?;
        for (layer, [keys, values]) in layers.iter().zip(&mut self.cache) {
            layer.qkv.project(&x.view(), &layer.attention_norm, &mut qkv)?;
            let by_head = || qkv.view().reshape([count, heads + 2 * groups, width]);
            attend(
                &by_head()?.slice(1, ..heads)?,
                &by_head()?.slice(1, heads..)?.reshape([count, 2, groups, width])?,
                &self.turns,
                &self.start,
                (config.head_width as f32).sqrt().recip(),
                keys,
                values,
                &mut mixed.view_mut().reshape([count, heads, width])?,
            )?;
            layer.output.accumulate(&mixed, &mut x)?;
            layer.gate.gated(&layer.up, &x, &layer.feed_norm, &mut inner)?;
            layer.down.accumulate(&inner, &mut x)?;
        }
        head.as_ref().unwrap_or(embedding).project(&x.view().slice(0, count - 1..)?, norm, &mut self.logits)?;
        let logits = self.logits.view().flatten()?.slice(0, ..config.vocabulary)?;
        draw(&logits, self.temperature, &self.seed, &mut self.next)
    }
}
