//! Lowers one scheduled, rolled grid to the vector IR.
//!
//! Each root of the [plan](crate::plan::Storage) becomes a loop nest, whose body evaluates the root's inline tiles at a
//! [`Point`]. Loops stop at the live extent of each axis, so the only masks are those of a row's last vector.

mod access;
mod arithmetic;
mod bytes;
mod control;
mod division;
mod dot;
mod gather;
mod halves;
mod math;
mod nest;
mod prefetch;
mod reduce;
mod runs;
mod scratch;
mod store;
mod strided;
mod transpose;
mod value;
mod window;
mod words;

use std::collections::{BTreeMap, HashMap, HashSet};

pub use arithmetic::lane_of;
use nest::Point;
use tilekiln_bundle::{CpuGrid, Word};
use tilekiln_ir::{Axis, Diagnostic, Grid, Kernel, Size, Value};

use crate::plan::{self, Plan};
use crate::rung::Rung;
use crate::vector::{Address, Binary, Builder, Expr, Function, Lane, Memory, Mode, Reg, Stmt, Type};

/// The most scratch that a thread may be asked for.
const SCRATCH_LIMIT: u64 = 3 << 20;

/// The most statements in a grid that is compiled in one piece. Past that, each loop nest is a [`Stmt::Part`], and
/// shares no value with another. Otherwise every value would be live across every loop, at a quadratic cost.
const LARGEST_WHOLE: usize = 200;

/// The function for a grid, and its description for the runtime. Its assertions are appended to `assertions`.
pub fn lower(
    kernel: &Kernel,
    grid: &Grid,
    rung: Rung,
    symbol: String,
    assertions: &mut Vec<String>,
) -> Result<(Function, CpuGrid), Diagnostic> {
    let plan = Plan::new(kernel, grid, rung);
    if plan.scratch > SCRATCH_LIMIT {
        let message = format!("this grid needs {} bytes of scratch, and the limit is {SCRATCH_LIMIT}", plan.scratch);
        return Err(Diagnostic::new(&grid.location, message).with_help("split it into several grids"));
    }
    let cuts = plan::cuts(kernel, grid, &plan.order, rung);
    let mut b = Builder::new(rung);
    let [arguments, scratch, first, last] = [0, 1, 2, 3].map(|n| b.pure(Type::scalar(Lane::I64), Expr::Param(n)));
    let mut lowering = Lowering {
        kernel,
        grid,
        plan: &plan,
        b,
        arguments,
        scratch,
        assertions,
        words: Vec::new(),
        spans: BTreeMap::new(),
        scalars: HashMap::new(),
        loops: Vec::new(),
        position: 0,
        in_parts: plan.storage.loops.len() > LARGEST_WHOLE,
        riding: Vec::new(),
        in_dot: false,
        rows_apart: None,
        prefetched: HashSet::new(),
        main: None,
    };
    lowering.count(first, last, 1, &mut |lowering, task| {
        lowering.find_spans(task, &cuts);
        lowering.block(&grid.body, 0, &[]);
    });
    let Lowering { mut b, words, .. } = lowering;
    if words.iter().any(|word| matches!(word, Word::Streaming(_))) {
        b.push(Stmt::Fence);
    }
    let (cuts, work) = (cuts.into_iter().map(|cut| cut.1).collect(), plan::work(kernel, grid, rung));
    Ok((b.finish(symbol.clone()), CpuGrid { symbol, words, cuts, scratch: plan.scratch as u32, work }))
}

/// The part of an axis that the current iteration covers, as i64s.
#[derive(Clone, Copy)]
struct Span {
    start: Reg,
    extent: Reg,
}

struct Lowering<'a> {
    kernel: &'a Kernel,
    grid: &'a Grid,
    plan: &'a Plan,
    b: Builder,
    /// The function's first two parameters.
    arguments: Reg,
    scratch: Reg,
    assertions: &'a mut Vec<String>,
    words: Vec<Word>,
    /// The spans of the grid's axes and of the open loops'.
    spans: BTreeMap<Axis, Span>,
    /// The tiles of one element that live in registers.
    scalars: HashMap<Value, Reg>,
    loops: Vec<control::OpenLoop>,
    /// The position of the open statement, as [`plan::Storage`] counts them.
    position: usize,
    in_parts: bool,
    /// The stored tiles that the open nest computes as it goes.
    riding: Vec<Value>,
    /// Whether the open statement is a dot that reads its factors an element to a lane.
    in_dot: bool,
    /// The rows' axis of the open dot, if a block's rows lie far apart in their span, so that they are separate [runs].
    rows_apart: Option<Axis>,
    /// The lines that have been asked for.
    prefetched: HashSet<Address>,
    main: Option<nest::MainLoop>,
}

impl Lowering<'_> {
    /// An argument that the runtime computes, read as a scalar.
    fn word_as(&mut self, word: Word, lane: Lane) -> Reg {
        let number = self.words.iter().position(|known| *known == word).unwrap_or_else(|| {
            self.words.push(word);
            self.words.len() - 1
        });
        let address = Address { offset: 8 * number as i32, ..Address::at(self.arguments) };
        self.b.pure(Type::scalar(lane), Expr::Load(Memory::Full, address, Mode::All))
    }

    fn word(&mut self, word: Word) -> Reg {
        self.word_as(word, Lane::I64)
    }

    fn size(&mut self, size: &Size) -> Reg {
        match size.as_const() {
            Some(value) => self.b.int(value),
            None => self.word(Word::Size(size.clone())),
        }
    }

    /// Turns a task's number into a span of each of the grid's axes.
    fn find_spans(&mut self, task: Reg, cuts: &[(Axis, tilekiln_bundle::Cut)]) {
        let mut rest = task;
        for (number, (axis, cut)) in cuts.iter().enumerate().rev() {
            let span = if cut.capacity == 1 { self.b.int(1) } else { self.word(Word::Span(number as u8)) };
            let (start, length) = (self.bounds(*axis).0, self.size(&cut.length));
            let mut place = rest;
            if number > 0 {
                let rounded = self.b.binary(Binary::Add, length, span);
                let rounded = self.b.with(Binary::Sub, rounded, 1);
                let count = self.b.binary(Binary::DivUnsigned, rounded, span);
                let count = self.b.with(Binary::Max, count, 1);
                rest = self.b.binary(Binary::DivUnsigned, place, count);
                let before = self.b.binary(Binary::Mul, rest, count);
                place = self.b.binary(Binary::Sub, place, before);
            }
            let offset = self.b.binary(Binary::Mul, place, span);
            let left = self.b.binary(Binary::Sub, length, offset);
            let extent = if cut.capacity == 1 { span } else { self.b.binary(Binary::Min, span, left) };
            self.spans.insert(*axis, Span { start: self.b.binary(Binary::Add, start, offset), extent });
        }
    }

    /// The value of a tile with one element.
    fn scalar(&mut self, value: Value) -> Reg {
        self.eval(value, &mut Point::default())
    }
}
