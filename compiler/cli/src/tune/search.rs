//! Which candidates to try, and which wins. It knows code and time only through a [`Lab`].
//!
//! The search climbs from the default: it changes one tile size at a time, and moves to each candidate that wins a duel
//! with the best so far. Such a winner was picked for being fast in that duel, so it must then win a fresh one with the
//! default before it is kept.

use std::collections::{BTreeMap, VecDeque};

use anyhow::Result;

/// A duel's rounds, and how many of them the challenger may fail to win. Equal code wins under one duel in thirty.
const ROUNDS: usize = 11;
const LOSSES: usize = 2;
/// A round is won by taking at most this share of the other's time.
const MARGIN: f64 = 0.98;
/// The steps along the sizes 1, 2, 3, 4, 6, 8, 12 and so on, in the order in which they are tried.
const STEPS: [usize; 4] = [2, 4, 6, 1];

/// What to compile.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    /// Its place among the instance's bodies, unless it is the kernel's own.
    pub body: Option<u32>,
    /// Sizes by loop variable.
    pub tiles: BTreeMap<String, u32>,
    /// One of the generated variants, or each.
    pub variant: Option<String>,
}

/// A tile size that can be set.
#[derive(Clone, Debug, PartialEq)]
pub struct Knob {
    pub name: String,
    /// What the compiler made of it.
    pub size: u32,
    /// The positions that its axis has.
    pub length: u32,
    /// Whether the target rounds it up to a power of two.
    pub padded: bool,
}

/// Code that takes the shape, and has been verified.
pub struct Candidate<Code> {
    /// It names a variant.
    pub choice: Choice,
    pub knobs: Vec<Knob>,
    pub code: Code,
}

/// The median seconds of each side of a duel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Duel {
    pub challenger: f64,
    pub holder: f64,
}

pub trait Lab {
    type Code;

    /// Seconds since any fixed time.
    fn now(&self) -> f64;
    /// The candidates that a choice gives. Those that do not compile, take the shape or verify are left out.
    fn build(&mut self, choice: &Choice) -> Result<Vec<Candidate<Self::Code>>>;
    /// Measures the seconds of a launch.
    fn sample(&mut self, code: &Self::Code) -> Result<f64>;
    /// Stores a candidate that has just beaten the default, in place of any earlier one.
    fn keep(&mut self, winner: &Candidate<Self::Code>, duel: Duel) -> Result<()>;
}

pub struct Outcome<Code> {
    /// The last that was kept, with its duel against the default.
    pub winner: Option<(Candidate<Code>, Duel)>,
    /// The candidates whose duels were finished.
    pub tried: usize,
    /// Whether every seed has had its turn, and whether everything has.
    pub seeds_done: bool,
    pub done: bool,
}

/// Tries `seeds` and then the neighbours of the best, until none is left or the next step would pass the `deadline`.
pub fn search<L: Lab>(
    lab: &mut L,
    default: &Candidate<L::Code>,
    seeds: Vec<Choice>,
    deadline: f64,
) -> Result<Outcome<L::Code>> {
    let mut outcome = Outcome { winner: None, tried: 0, seeds_done: false, done: false };
    let (mut seeds, mut asked, mut clock) =
        (VecDeque::from(seeds), Vec::new(), Clock { deadline, build: 0.0, round: 0.0 });
    let identity = |one: &Candidate<_>| (one.choice.body, one.choice.variant.clone(), one.knobs.clone());
    let mut seen = vec![identity(default)];
    loop {
        outcome.seeds_done |= seeds.is_empty();
        let best = outcome.winner.as_ref().map_or(default, |(winner, _)| winner);
        let next = seeds.pop_front().or_else(|| neighbours(best).find(|choice| !asked.contains(choice)));
        let Some(choice) = next else { return Ok(Outcome { done: true, ..outcome }) };
        let start = lab.now();
        if start + clock.build + clock.round * (LOSSES + 1) as f64 >= deadline {
            return Ok(outcome);
        }
        let candidates = lab.build(&choice)?;
        clock.build = clock.build.max(lab.now() - start);
        asked.push(choice);
        for candidate in candidates {
            // The compiler may overrule a size, which gives the same code again.
            if seen.contains(&identity(&candidate)) {
                continue;
            }
            seen.push(identity(&candidate));
            let best = outcome.winner.as_ref().map_or(default, |(winner, _)| winner);
            let verdict = match clock.duel(lab, &candidate.code, &best.code)? {
                Verdict::Won(_) => clock.duel(lab, &candidate.code, &default.code)?,
                other => other,
            };
            match verdict {
                Verdict::Late => return Ok(outcome),
                Verdict::Lost => {}
                Verdict::Won(duel) => {
                    lab.keep(&candidate, duel)?;
                    outcome.winner = Some((candidate, duel));
                }
            }
            outcome.tried += 1;
        }
    }
}

/// The choices that differ from a candidate in one size. That may move a guard, so each variant gets its turn.
fn neighbours<Code>(around: &Candidate<Code>) -> impl Iterator<Item = Choice> {
    let ladder: Vec<u32> = (1..=20).flat_map(|power| [3 << power >> 2, 1 << power]).collect();
    let moves = STEPS
        .into_iter()
        .flat_map(|step| around.knobs.iter().flat_map(move |knob| [(knob, step, false), (knob, step, true)]));
    moves.filter_map(move |(knob, step, up)| {
        let now = knob.size.min(knob.length);
        let rung = (0..ladder.len()).min_by_key(|&rung| ladder[rung].abs_diff(now))?;
        let size = *ladder.get(if up { rung + step } else { rung.saturating_sub(step) })?;
        let size = if knob.padded { size.next_power_of_two() } else { size };
        let size = size.min(knob.length.next_power_of_two());
        let mut choice = Choice { variant: None, ..around.choice.clone() };
        choice.tiles.insert(knob.name.clone(), size);
        (size.min(knob.length) != now).then_some(choice)
    })
}

enum Verdict {
    Won(Duel),
    Lost,
    Late,
}

/// The deadline, and what is known of how long things take.
struct Clock {
    deadline: f64,
    /// The longest build so far, and the latest round.
    build: f64,
    round: f64,
}

impl Clock {
    /// Times the two in turn, each first in every other round, so that a drifting machine favours neither.
    fn duel<L: Lab>(&mut self, lab: &mut L, challenger: &L::Code, holder: &L::Code) -> Result<Verdict> {
        let (mut times, mut losses) = ([Vec::new(), Vec::new()], 0);
        for round in 0..ROUNDS {
            let start = lab.now();
            if start + self.round >= self.deadline {
                return Ok(Verdict::Late);
            }
            for side in [round % 2, 1 - round % 2] {
                times[side].push(lab.sample([challenger, holder][side])?);
            }
            self.round = lab.now() - start;
            losses += usize::from(times[0][round] > MARGIN * times[1][round]);
            if losses > LOSSES {
                return Ok(Verdict::Lost);
            }
        }
        let [challenger, holder] = times.map(|mut times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
        Ok(if challenger <= MARGIN * holder { Verdict::Won(Duel { challenger, holder }) } else { Verdict::Lost })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Code is its sizes `m` and `n`. A build takes a second, and a sample 20 ms.
    struct Model<F> {
        now: f64,
        /// The time of some code, at some moment.
        time: F,
        wrong: fn([u32; 2]) -> bool,
        kept: Vec<[u32; 2]>,
    }

    fn candidate(choice: &Choice) -> Candidate<[u32; 2]> {
        let code = ["m", "n"].map(|name| choice.tiles.get(name).map_or(64, |&size| size.min(512)));
        let knobs = ["m", "n"].iter().zip(code).map(|(&name, size)| Knob {
            name: name.into(),
            size,
            length: 4000,
            padded: false,
        });
        Candidate { choice: choice.clone(), knobs: knobs.collect(), code }
    }

    impl<F: FnMut([u32; 2], f64) -> f64> Lab for Model<F> {
        type Code = [u32; 2];

        fn now(&self) -> f64 {
            self.now
        }

        fn build(&mut self, choice: &Choice) -> Result<Vec<Candidate<[u32; 2]>>> {
            self.now += 1.0;
            Ok([candidate(choice)].into_iter().filter(|one| !(self.wrong)(one.code)).collect())
        }

        fn sample(&mut self, code: &[u32; 2]) -> Result<f64> {
            self.now += 0.02;
            Ok((self.time)(*code, self.now))
        }

        fn keep(&mut self, winner: &Candidate<[u32; 2]>, _: Duel) -> Result<()> {
            self.kept.push(winner.code);
            Ok(())
        }
    }

    /// What was kept, when the search ended, and whether it was done.
    fn run(
        deadline: f64,
        wrong: fn([u32; 2]) -> bool,
        time: impl FnMut([u32; 2], f64) -> f64,
    ) -> (Vec<[u32; 2]>, f64, bool) {
        let mut model = Model { now: 0.0, time, wrong, kept: Vec::new() };
        let outcome = search(&mut model, &candidate(&Choice::default()), Vec::new(), deadline).unwrap();
        assert_eq!(outcome.winner.map(|(winner, _)| winner.code), model.kept.last().copied());
        (model.kept, model.now, outcome.done)
    }

    /// Least at `m = 12, n = 256`.
    fn valley([m, n]: [u32; 2], _: f64) -> f64 {
        1.0 + (f64::from(m) / 12.0).log2().abs() + (f64::from(n) / 256.0).log2().abs()
    }

    #[test]
    fn it_climbs_to_the_best_and_keeps_each_step_at_once() {
        let (kept, _, done) = run(1000.0, |_| false, valley);
        assert_eq!((kept, done), (vec![[32, 64], [16, 64], [16, 128], [16, 256], [12, 256]], true));
    }

    #[test]
    fn wrong_code_never_wins() {
        assert_eq!(run(1000.0, |[_, n]| n > 128, valley).0.last(), Some(&[12, 128]));
    }

    #[test]
    fn every_budget_is_kept() {
        for tenths in 10..300 {
            let deadline = f64::from(tenths) / 10.0 + 0.05;
            let (kept, end, done) = run(deadline, |_| false, valley);
            assert!(end <= deadline && end > deadline - 1.2 && !done, "{end} of {deadline}");
            assert_eq!(kept.is_empty(), deadline < 1.88);
        }
    }

    #[test]
    fn a_lucky_duel_is_not_enough() {
        let lucky = |code, now| {
            if code == [64, 64] {
                1.0
            } else if now < 1.45 {
                0.5
            } else {
                1.1
            }
        };
        assert!(run(1000.0, |_| false, lucky).0.is_empty());
    }

    #[test]
    fn noise_and_drift_never_promote_slower_code() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let noisy =
                |code, now: f64| (if code == [64, 64] { 1.0 } else { 1.03 }) * (1.0 + 0.5 * random.f64()) / (1.0 + now);
            let (kept, _, done) = run(1000.0, |_| false, noisy);
            assert!(kept.is_empty() && done, "seed {seed} kept {kept:?}");
        }
    }
}
