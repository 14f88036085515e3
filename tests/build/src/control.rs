//! Loops, branches and jumps, at run time and unrolled.

use tilekiln::kernel::*;

#[kernel]
pub fn collatz(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
    for n in grid(each(N)) {
        let (mut value, mut steps) = (x.load(n), full((), 0));
        while value > 1 {
            value = if value % 2 == 0 { value / 2 } else { 3 * value + 1 };
            steps += 1;
        }
        y.store(n, steps);
    }
}

/// Sums the odd elements that come before the first negative one after each position.
#[kernel]
pub fn odd_run(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
    for n in grid(each(N)) {
        let mut total = zeros::<i32>(());
        for i in each(n..N) {
            let value = x.load(i);
            if value < 0 {
                break;
            } else if value % 2 == 0 {
                // A jump carries the outer variable, not this one.
                let total = value;
                if total >= 0 {
                    continue;
                }
            }
            total += value;
        }
        y.store(n, total);
    }
}

#[kernel]
pub fn first_square_above(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
    for n in grid(each(N)) {
        let mut root = full((), 0);
        loop {
            root += 1;
            if root * root <= x.load(n) { continue } else { break }
        }
        y.store(n, root * root);
    }
}

#[kernel]
pub fn skip_iterations(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
    for n in grid(each(N)) {
        let value = x.load(n);
        if 0 > value || (value > 2 && !(value == 6)) {
            continue;
        }
        let (sign, scaled) = if value == 0 { (7, value) } else { (1, value * 10) };
        y.store(n, sign + scaled);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Add,
    Skip,
    Stop,
}

/// Plain Rust among the tiles: its loops unroll, and may change anything.
#[kernel]
pub fn unrolled(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
    let (mut weights, mut next) = (Vec::new(), 1);
    for step in [Step::Add, Step::Skip, Step::Add, Step::Stop, Step::Add] {
        if step == Step::Skip {
            continue;
        }
        if step != Step::Add {
            break;
        }
        weights.push(next);
        while next < 10 {
            next *= 4;
        }
    }
    let offset;
    if let Some(&last) = weights.last()
        && last > 1
    {
        offset = 1000;
    } else {
        offset = 0;
    }
    for n in grid(N) {
        let mut sums = [zeros::<i32>(n); 2];
        for _ in each(3) {
            for (number, sum) in sums.iter_mut().enumerate() {
                add_to(sum, x.load(n.index() + number) * weights[number]);
            }
            sums[weights.len() - 1] += 1;
        }
        y.store(n, sums.into_iter().sum::<Tile<i32>>() + offset);
    }
}

#[helper]
fn add_to(sum: &mut Tile<i32>, term: Tile<i32>) {
    for trip in each(0..=3) {
        if trip == 2 {
            *sum += term;
        }
    }
}

/// Scalars, a load and a whole axis from outside the grids, and a branch round two of them.
#[kernel]
pub fn between_grids(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
    let (first, head) = (x.load(0), whole(2));
    let mut bonus = x.load(head).sum(head);
    if first > 0 {
        bonus += N;
        for n in grid(N) {
            y.store(n, bonus);
        }
    } else {
        for n in grid(1..N) {
            y.store(n, first);
        }
    }
    for n in grid(N) {
        y.store(n, y.load(n) * 100 + bonus + x.load(head).max(head));
    }
}

/// Each span sums the elements up to each of its positions.
#[kernel(tile(i = 4, j = 2))]
pub fn prefix_sums(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
    for i in grid(N) {
        let mut sum = zeros(i);
        for j in tiles(0..(i.end() + 1).minimum(N)) {
            sum += select(j <= i && j >= 0, x.load(j), 0).sum(j);
        }
        y.store(i, sum);
    }
}

#[kernel]
pub fn checked(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
    assert!(N < 4, "at most {} elements", 3);
    for n in grid(N) {
        assert!(x.load(n) >= 0);
        y.store(n, x.load(n));
    }
}

/// The right side of `&&` has an effect, which must happen only when the left side holds.
#[kernel]
pub fn short_circuit(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
    for n in grid(each(N)) {
        let mut count = full((), 0);
        let both = x.load(n) > 0 && {
            count += 10;
            x.load(n) > 1
        };
        let either = x.load(n) < 0 || nonnegative(x.load(n));
        y.store(n, count + both.cast::<i32>() + 100 * either.cast::<i32>());
    }
}

#[helper]
fn nonnegative(x: Tile<i32>) -> Tile<bool> {
    assert!(x >= 0);
    x == 2
}

/// Shifts three times, back and forth between a temp and the output.
#[kernel]
pub fn ping_pong(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
    let mut spare = temp::<i32>(N);
    for step in 0..3 {
        let (from, to) = if step == 0 {
            (x, &mut *y)
        } else if step == 1 {
            (&*y, &mut spare)
        } else {
            (&spare, &mut *y)
        };
        for n in grid(N) {
            to.store(n, from.load(n.index() - 1) + 1);
        }
    }
}
