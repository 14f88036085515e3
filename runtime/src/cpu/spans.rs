//! How a CPU grid is shared out: how many threads, how long its spans, and how many tasks a thread claims at once.

/// The cycles of work that pay for one more thread.
const CYCLES_PER_THREAD: f32 = 15_000.0;

/// The share of the threads' time that must be busy, if all tasks take equally long, for a cut to count as even.
const EVEN_PERCENT: u64 = 90;

/// A `&mut` parameter of at least this many bytes is stored past the cache.
pub(super) const STREAMING_BYTES: u64 = 16 << 20;

/// One axis of a grid.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    length: u64,
    capacity: u64,
    step: u64,
    /// The length of each span but the last.
    pub span: u64,
    count: u64,
}

impl Axis {
    /// An axis of at least one position, in as few spans as its capacity allows.
    pub fn new(length: u64, capacity: u32, step: u32) -> Axis {
        let (capacity, step) = (u64::from(capacity.max(1)), u64::from(step.max(1)));
        let mut axis = Axis { length, capacity, step, span: capacity, count: 0 };
        axis.balance(capacity);
        axis
    }

    /// Takes as many spans as it would at a length of `longest`, and makes them nearly equal.
    fn balance(&mut self, longest: u64) {
        let count = self.length.div_ceil(longest);
        self.span = self.length.div_ceil(count).next_multiple_of(self.step).min(self.capacity);
        self.count = self.length.div_ceil(self.span);
    }

    fn steps(&self) -> u64 {
        self.span.div_ceil(self.step)
    }
}

/// How many of the pool's threads a grid of about `cycles` should use.
pub(super) fn threads(cycles: f32, available: usize) -> usize {
    ((cycles / CYCLES_PER_THREAD) as usize).clamp(1, available)
}

/// Shortens spans until the tasks keep `threads` evenly busy or cannot be split further, and returns their number.
pub(super) fn split(axes: &mut [Axis], threads: usize) -> u64 {
    loop {
        let tasks = axes.iter().fold(1u64, |tasks, axis| tasks.saturating_mul(axis.count));
        let threads = threads as u64;
        if threads == 1 || tasks >= 100 * threads || 100 * tasks >= EVEN_PERCENT * tasks.next_multiple_of(threads) {
            return tasks;
        }
        // Of equals this takes the outermost, which leaves the runs along the innermost long.
        match axes.iter_mut().rev().max_by_key(|axis| axis.steps()) {
            Some(axis) if axis.steps() > 1 => axis.balance((axis.steps() - 1) * axis.step),
            _ => return tasks,
        }
    }
}

/// How many consecutive tasks a thread claims: many at first, which is cheap, and one at the end, which is fair.
pub(super) fn claim(left: u64, threads: usize) -> u64 {
    (left / (2 * threads as u64)).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(cuts: &[(u64, u32, u32)], threads: usize, spans: &[u64], tasks: u64) {
        let mut axes: Vec<Axis> = cuts.iter().map(|&(length, most, step)| Axis::new(length, most, step)).collect();
        let found = split(&mut axes, threads);
        assert_eq!((&axes.iter().map(|axis| axis.span).collect::<Vec<_>>()[..], found), (spans, tasks));
    }

    #[test]
    fn spans_are_balanced() {
        check(&[(130, 128, 8)], 1, &[72], 2);
        check(&[(1024, 1026, 6), (1024, 64, 16)], 2, &[1026, 64], 16);
        check(&[(100, 100, 16)], 1, &[100], 1);
        check(&[], 4, &[], 1);
    }

    #[test]
    fn the_axis_with_most_steps_shrinks_until_threads_are_even() {
        check(&[(256, 1026, 6), (64, 64, 16)], 2, &[132, 64], 2);
        check(&[(12, 1026, 6), (192, 64, 16)], 2, &[12, 48], 4);
        check(&[(3, 8, 1)], 8, &[1], 3);
    }

    #[test]
    fn a_cut_that_could_show_in_the_result_never_changes() {
        check(&[(130, 128, 128)], 16, &[128], 2);
        check(&[(5, 128, 128)], 16, &[128], 1);
    }

    #[test]
    fn spans_keep_to_capacity_and_step() {
        for (length, capacity, step, threads) in (0..20_000).map(|n| (1 + n % 701, 1 + n % 97, 1 + n % 13, 1 + n % 9)) {
            let mut axes = [Axis::new(length.into(), capacity, step)];
            let tasks = split(&mut axes, threads as usize);
            let span = axes[0].span as u32;
            assert!(span == capacity || (span < capacity && span.is_multiple_of(step)));
            assert_eq!(tasks, length.div_ceil(span).into());
        }
    }
}
