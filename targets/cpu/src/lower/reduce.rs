//! Reductions and scans, of one tile by an operation or of several by a user's function.

use tilekiln_ir::{Axes, Axis, BinaryOp, Combiner, Const, DType, Op, Value, ValueData};

use super::dot::cells;
use super::nest::{Lanes, Point, Sweep};
use super::{Lowering, arithmetic, lane_of};
use crate::plan::{STAGE, capacity};
use crate::vector::{Address, Binary, Expr, Reg, Type};

/// A register for each member of a tuple.
type Tuple = Vec<Reg>;

/// A function, with what it folds.
struct Fold<'a> {
    combiner: &'a Combiner,
    members: &'a [Value],
    scalars: Vec<Reg>,
    /// The factors, if it sums an f32 product that need not be rounded.
    factors: Option<[Value; 2]>,
}

impl Fold<'_> {
    /// For registers that a caller has filled itself.
    fn bare(combiner: &Combiner) -> Fold<'_> {
        Fold { combiner, members: &[], scalars: Vec::new(), factors: None }
    }
}

impl Lowering<'_> {
    /// Computes a reduction or a scan whose function is `combiner`.
    pub(super) fn fold(&mut self, result: Value, combiner: &Combiner) {
        let op = &self.kernel.values[result].op;
        let operands = op.operands();
        let (members, scalars) = operands.split_at(combiner.members());
        let scalars = scalars.iter().map(|&scalar| self.scalar(scalar)).collect();
        let factors = match (op, &self.kernel.values[members[0]]) {
            (Op::Reduce { op: BinaryOp::Add, .. }, &ValueData { op: Op::Binary(BinaryOp::Mul, a, b), dtype, .. }) => {
                (dtype == DType::F32 && self.is_inline(members[0])).then_some([a, b])
            }
            _ => None,
        };
        let fold = Fold { combiner, members, scalars, factors };
        match op.scanned() {
            Some(axis) => self.scan(result, &fold, axis),
            None => self.reduce(result, &fold, &op.named_axes()),
        }
    }

    /// A variable that starts at the identity of `op`.
    pub(super) fn accumulator(&mut self, op: BinaryOp, dtype: DType, vector: bool) -> Reg {
        self.starting_at(op.identity(dtype).unwrap_or(Const::zero(dtype)), vector)
    }

    /// Reads accumulators and combines them in a tree.
    pub(super) fn combine(&mut self, op: BinaryOp, dtype: DType, accumulators: &[Reg]) -> Reg {
        let tuples: Vec<Tuple> = accumulators.iter().map(|&accumulator| vec![accumulator]).collect();
        self.tree(&Fold::bare(&Combiner::of(op, dtype)), &tuples)[0]
    }

    /// Combines the lanes of a vector.
    pub(super) fn fold_lanes(&mut self, op: BinaryOp, dtype: DType, vector: Reg) -> Reg {
        self.across_lanes(&Fold::bare(&Combiner::of(op, dtype)), vec![vector])
    }

    /// A vector of the folds of as many vectors as there are lanes. Each round combines the halves of two vectors and
    /// interleaves the results, so one tree of shuffles serves them all.
    fn zipped(&mut self, fold: &Fold, mut level: Vec<Reg>) -> Reg {
        while level.len() > 1 {
            let (first, second) = level.split_at(level.len() / 2);
            let halved = first.iter().zip(second).map(|(&a, &b)| {
                let [low, high] = [Binary::ZipLow, Binary::ZipHigh].map(|zip| self.b.binary(zip, a, b));
                self.apply(fold, &[low], &[high])[0]
            });
            level = halved.collect();
        }
        level[0]
    }

    /// The sum of the lanes of each vector.
    pub(super) fn sum_each(&mut self, dtype: DType, vectors: &[Reg]) -> Vec<Reg> {
        if let [only] = *vectors {
            return vec![self.fold_lanes(BinaryOp::Add, dtype, only)];
        }
        let (width, mut sums) = (self.b.rung.lanes as usize, Vec::new());
        for group in vectors.chunks(width) {
            let copies = width / group.len().next_power_of_two();
            let level = (0..width).map(|lane| group[(lane / copies).min(group.len() - 1)]).collect();
            let totals = self.zipped(&Fold::bare(&Combiner::of(BinaryOp::Add, dtype)), level);
            self.spill(Address::at(self.scratch), totals);
            let ty = Type::scalar(self.b.ty(totals).lane);
            for number in 0..group.len() {
                sums.push(self.reload(
                    ty,
                    Address { offset: (4 * number * copies) as i32, ..Address::at(self.scratch) },
                    true,
                ));
            }
        }
        sums
    }

    fn starting_at(&mut self, identity: Const, vector: bool) -> Reg {
        let identity = arithmetic::constant(&mut self.b, identity);
        let identity = if vector { self.b.splat(identity) } else { identity };
        self.b.copy(identity)
    }

    fn accumulators(&mut self, fold: &Fold, vector: bool) -> Tuple {
        fold.combiner.identity.iter().map(|&identity| self.starting_at(identity, vector)).collect()
    }

    fn copies(&mut self, variables: &[Reg]) -> Tuple {
        variables.iter().map(|&variable| self.b.copy(variable)).collect()
    }

    /// The function of two tuples. Each result is a vector if the earlier member is.
    fn apply(&mut self, fold: &Fold, earlier: &[Reg], later: &[Reg]) -> Tuple {
        let results = fold
            .combiner
            .apply([earlier, later, &fold.scalars], |op, dtype, operands| self.pointwise(op, dtype, operands));
        let widened = |(result, &old)| if self.b.ty(old).vector { self.b.splat(result) } else { result };
        results.into_iter().zip(earlier).map(widened).collect()
    }

    fn tree(&mut self, fold: &Fold, accumulators: &[Tuple]) -> Tuple {
        if let [only] = accumulators {
            return self.copies(only);
        }
        let halves = accumulators.split_at(accumulators.len() / 2);
        let (first, second) = (self.tree(fold, halves.0), self.tree(fold, halves.1));
        self.apply(fold, &first, &second)
    }

    /// The first member of the fold of the lanes. Each round pairs lanes half a vector apart, and leaves the pairs side
    /// by side.
    fn across_lanes(&mut self, fold: &Fold, mut vectors: Tuple) -> Reg {
        let dtypes = || fold.combiner.identity.iter().map(|member| member.dtype);
        for _ in 0..self.b.rung.lanes.ilog2() {
            let [low, high] = [Binary::ZipLow, Binary::ZipHigh].map(|zip| {
                let zipped =
                    |(&vector, dtype)| self.moved(dtype, vector, |this, lanes| this.b.binary(zip, lanes, lanes));
                vectors.iter().zip(dtypes()).map(zipped).collect::<Tuple>()
            });
            vectors = self.apply(fold, &low, &high);
        }
        self.moved(fold.combiner.identity[0].dtype, vectors[0], |this, lanes| {
            this.b.pure(Type::scalar(this.b.ty(lanes).lane), Expr::First(lanes))
        })
    }

    /// What `shuffle` makes of a vector. A mask cannot be shuffled, so bools go as integers.
    fn moved(&mut self, dtype: DType, vector: Reg, shuffle: impl FnOnce(&mut Self, Reg) -> Reg) -> Reg {
        if dtype != DType::Bool {
            return shuffle(self, vector);
        }
        let bits = arithmetic::to_bits(&mut self.b, dtype, vector);
        let bits = shuffle(self, bits);
        arithmetic::from_bits(&mut self.b, dtype, bits)
    }

    /// Adds the members at each point to that point's accumulators, and stores the tiles that ride along.
    fn absorb(&mut self, fold: &Fold, accumulators: &[Tuple], points: &mut [Point], masked: bool) {
        let riders = self.riding.clone();
        let members = fold.factors.as_ref().map_or(fold.members, |factors| factors);
        let terms: Vec<Vec<Reg>> = members.iter().map(|&member| self.eval_all(member, points, Self::eval)).collect();
        for (number, (accumulators, point)) in accumulators.iter().zip(points).enumerate() {
            let (old, term) = (self.copies(accumulators), terms.iter().map(|member| member[number]).collect::<Tuple>());
            let new = match fold.factors {
                Some(_) => vec![self.b.multiply_add(term[0], term[1], old[0])],
                None => self.apply(fold, &old, &term),
            };
            let live = self.live(point).filter(|_| masked);
            for ((&accumulator, old), new) in accumulators.iter().zip(old).zip(new) {
                let new = live.map_or(new, |live| self.b.select(live, new, old));
                self.b.assign(accumulator, new);
            }
            let regs: Vec<Reg> = riders.iter().map(|&rider| self.eval(rider, point)).collect();
            riders.iter().zip(regs).for_each(|(&rider, reg)| self.write(rider, point, reg));
        }
    }

    /// The axis of the lanes, if each step of the function has a vector form.
    fn lanes_of(&self, fold: &Fold, result: Value, axes: &Axes) -> Option<Axis> {
        let steps = &fold.combiner.steps;
        let narrow = fold.combiner.inputs().chain(steps.iter().map(|step| step.0)).all(|dtype| dtype.bytes() < 8);
        let calls = steps.iter().any(|(dtype, op)| matches!(op, Op::Binary(BinaryOp::Rem, ..)) && dtype.is_float());
        self.lanes_for(result, axes).filter(|_| narrow && !calls)
    }

    fn reduce(&mut self, result: Value, fold: &Fold, reduced: &Axes) {
        let kept = &self.kernel.values[result].axes;
        self.riding = self.plan.storage.riders.get(&result).cloned().unwrap_or_default();
        let lanes = self.lanes_of(fold, result, &(kept | reduced));
        let sweep = self.sweep_for(fold.members, lanes, false);
        match lanes.filter(|axis| reduced.contains(axis)) {
            Some(axis) => self.reduce_along(result, fold, reduced, axis, sweep),
            None => self.reduce_across(result, fold, reduced, lanes, sweep),
        }
        self.riding.clear();
    }

    /// A reduction over the axis of its lanes. Short rows are folded a vector of rows at a time.
    fn reduce_along(&mut self, result: Value, fold: &Fold, reduced: &Axes, axis: Axis, sweep: Sweep) {
        let (data, width) = (&self.kernel.values[result], self.b.rung.lanes);
        // A body that is too costly to unroll does not wait for memory.
        let runs = self.runs(fold.members, axis).filter(|_| sweep.unroll == 4 && self.riding.is_empty());
        let sweep = Sweep { runs, ..Sweep::masked(sweep.unroll) };
        let row = |this: &mut Self, point: &Point| {
            let sums: Vec<Tuple> = (0..sweep.unroll).map(|_| this.accumulators(fold, true)).collect();
            this.each(&(reduced - &Axes::from([axis])), point, &mut |this, point| {
                this.sweep(Some(axis), sweep, &point, &mut |this, mut points| {
                    this.absorb(fold, &sums, &mut points, true);
                });
            });
            this.tree(fold, &sums)
        };
        let together = self.is_short_row(axis) && fold.members.len() == 1 && data.dtype != DType::Bool;
        let rows = self.lanes_for(result, &data.axes).filter(|&rows| together && capacity(self.kernel, rows) >= width);
        let Some(rows) = rows else {
            return self.each(&data.axes, &Point::default(), &mut |this, point| {
                let total = row(this, &point);
                let total = this.across_lanes(fold, total);
                this.write(result, &point, total);
            });
        };
        let (zero, extent) = (self.b.int(0), self.span(rows).extent);
        self.each(&(&data.axes - &Axes::from([rows])), &Point::default(), &mut |this, point| {
            this.count(zero, extent, width, &mut |this, first| {
                let lanes = Lanes { axis: rows, left: Some(this.b.binary(Binary::Sub, extent, first)) };
                let point = point.at(rows, first, 0);
                this.each_lane(&point, lanes, &mut |this, (number, point)| {
                    let (total, address) = (row(this, &point)[0], this.slot(STAGE, number, 4 * width));
                    this.spill(address, total);
                });
                let staged = this.staged(Type { lane: lane_of(data.dtype), vector: true });
                let totals = this.zipped(fold, staged);
                this.write(result, &point.with_lanes(Some(lanes)), totals);
            });
        });
    }

    /// A reduction whose lanes are kept. If it computes a dot, blocks of that dot's rows share the vectors that it unpacks.
    fn reduce_across(&mut self, result: Value, fold: &Fold, reduced: &Axes, lanes: Option<Axis>, mut sweep: Sweep) {
        let kept = &self.kernel.values[result].axes;
        let computed = self.computed(fold.members, false);
        let dots = computed.iter().filter_map(|&value| self.byte_dot(value));
        let mut rows =
            dots.filter(|(dot, _)| Some(dot.lanes) == lanes).filter_map(|(dot, _)| dot.shared_rows(self.kernel));
        let rows = rows.find(|rows| kept.contains(rows));
        if rows.is_some() {
            sweep.unroll = 1;
        }
        let outer = kept - &rows.into_iter().collect();
        self.blocks(rows, self.b.rung.inline_rows(), &Point::default(), &mut |this, block| {
            this.nest(&outer, lanes, sweep, &mut |this, columns| {
                let points = cells(&block, &columns);
                let sums: Vec<Tuple> = points.iter().map(|_| this.accumulators(fold, lanes.is_some())).collect();
                this.each(reduced, &Point::default(), &mut |this, inner| {
                    let mut points: Vec<Point> = points.iter().map(|point| point.join(&inner)).collect();
                    if let Some(rows) = rows {
                        this.share(&computed, rows, &mut points);
                    }
                    this.absorb(fold, &sums, &mut points, false);
                });
                for (point, sums) in points.iter().zip(&sums) {
                    let total = this.b.copy(sums[0]);
                    this.write(result, point, total);
                }
            });
        });
    }

    /// Evaluates once, for points that differ only along `rows`, the operands of `computed` that do not vary along it.
    fn share(&mut self, computed: &[Value], rows: Axis, points: &mut [Point]) {
        let (values, mut common) = (&self.kernel.values, points[0].with_lanes(points[0].lanes));
        let is_common = |value: Value| !values[value].axes.contains(&rows);
        for &value in computed.iter().filter(|&&value| !is_common(value)) {
            if let Some(bytes @ (dot, _)) = self.byte_dot(value) {
                if is_common(dot.streamed) && common.lanes.is_some_and(|lanes| lanes.axis == dot.lanes) {
                    let words = self.streamed_words(bytes, &common);
                    common.words.insert(value, words);
                }
            } else if values[value].op.is_arithmetic() {
                // A dot's factors have an axis that the points lack.
                let is_placed = |axis: &Axis| points[0].places.contains_key(axis) || capacity(self.kernel, *axis) == 1;
                let narrow = |&operand: &Value| values[operand].dtype.bytes() < 8;
                let operands =
                    values[value].op.operands().into_iter().filter(narrow).filter(|&operand| is_common(operand));
                for operand in Vec::from_iter(operands.filter(|_| values[value].axes.iter().all(is_placed))) {
                    self.eval(operand, &mut common);
                }
            }
        }
        common.known.retain(|&value, _| is_common(value));
        for point in points {
            (point.known, point.words) = (common.known.clone(), common.words.clone());
        }
    }

    fn scan(&mut self, result: Value, fold: &Fold, axis: Axis) {
        let axes = &self.kernel.values[result].axes;
        let lanes = self.lanes_of(fold, result, axes).filter(|&lanes| lanes != axis);
        let sweep = Sweep { unroll: 1, ..self.sweep_for(fold.members, lanes, false) };
        self.nest(&(axes - &Axes::from([axis])), lanes, sweep, &mut |this, points| {
            let running = [this.accumulators(fold, lanes.is_some())];
            this.each(&Axes::from([axis]), &points[0], &mut |this, point| {
                let mut points = [point];
                this.absorb(fold, &running, &mut points, false);
                let total = this.b.copy(running[0][0]);
                this.write(result, &points[0], total);
            });
        });
    }
}
