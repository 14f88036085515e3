//! `println!`. Rust formats the line now, and each tile in it leaves a mark, with its style, for the runtime to fill.
//!
//! The kernel then walks the tiles' live lanes, and appends a line to its [`Log`] for each.

use std::fmt::{self, Alignment, Formatter};

use tilekiln_ir::{
    Access, Axes, Axis, AxisKind, BinaryOp, Block, Const, Coord, DType, Element, Kernel, Log, Op, Param, Piece, Range,
    Stmt, StoreKind, Style, TensorData, TensorId, Value,
};

use crate::bound::Bound;
use crate::dim::Dim;
use crate::number::Integer;
use crate::recorder::{AxisFacts, Handle, Recorder, RegionKind, peek, with};
use crate::span::Span;
use crate::tensor::Tensor;
use crate::tile::Tile;

/// Stands for a tile in formatted text. It is a noncharacter, which text does not otherwise hold.
const MARK: char = '\u{fdd1}';

/// Records a `println!`.
#[track_caller]
pub fn print(line: fmt::Arguments<'_>) {
    with(|recorder| recorder.printed = Some(Vec::new()));
    let text = fmt::format(line);
    with(|recorder| {
        let (values, styles): (Vec<Value>, Vec<Style>) = recorder.printed.take().into_iter().flatten().unzip();
        let texts: Vec<&str> = text.split(MARK).collect();
        if texts.len() != values.len() + 1 {
            recorder
                .refuse("this line's tiles are formatted and then cut or repeated", "pass them to `println!` itself");
        }
        let mut pieces = vec![Piece::Text(texts[0].into())];
        for ((&value, style), &text) in values.iter().zip(styles).zip(&texts[1..]) {
            pieces.extend([Piece::Value(recorder.dtype(value), style), Piece::Text(text.into())]);
        }
        let (log, number) = recorder.add_line(pieces);
        recorder.in_grid(|recorder| {
            let axes: Axes = values.iter().flat_map(|&value| recorder.shape(value)).copied().collect();
            let mut axes: Vec<Axis> = axes.into_iter().collect();
            axes.sort_by_key(|&axis| recorder.kernel.axes[axis].kind == AxisKind::Whole);
            recorder.each_lane(&axes, values, &|recorder, values| recorder.append(log, number, values));
        });
    })
}

/// Inside `println!`, leaves a mark for the value that `value` gives. Anywhere else, writes what `describe` says.
fn format(
    f: &mut Formatter<'_>,
    letter: char,
    value: impl FnOnce(&mut Recorder) -> Value,
    describe: impl FnOnce(&Recorder) -> String,
) -> fmt::Result {
    let align = f.align().map(|align| match align {
        Alignment::Left => '<',
        Alignment::Center => '^',
        Alignment::Right => '>',
    });
    let (signed, alternate, zeros) = (f.sign_plus(), f.alternate(), f.sign_aware_zero_pad());
    let (fill, width, precision) = (f.fill(), f.width().unwrap_or(0), f.precision());
    let text = peek(|recorder| {
        if recorder.printed.is_none() {
            return describe(recorder);
        }
        let entry = (value(recorder), Style { letter, fill, align, signed, alternate, zeros, width, precision });
        recorder.printed.iter_mut().for_each(|printed| printed.push(entry));
        MARK.into()
    });
    f.write_str(text.as_deref().unwrap_or("_"))
}

fn format_tile(f: &mut Formatter<'_>, letter: char, tile: Handle) -> fmt::Result {
    let describe = |recorder: &Recorder| {
        let data = &recorder.kernel.values[Value::from_u32(recorder.index(tile) as u32)];
        let names: Vec<&str> = data.axes.iter().map(|&axis| recorder.kernel.axes[axis].name.as_str()).collect();
        format!("{}[{}]", data.dtype, names.join(", "))
    };
    format(f, letter, |recorder| recorder.value(tile), describe)
}

fn format_span(f: &mut Formatter<'_>, letter: char, span: Span) -> fmt::Result {
    let name = |recorder: &Recorder| recorder.kernel.axes[recorder.axis(span.0)].name.clone();
    format(f, letter, |recorder| recorder.positions(recorder.axis(span.0)), name)
}

fn format_dim(f: &mut Formatter<'_>, letter: char, dim: Dim) -> fmt::Result {
    let size = |recorder: &mut Recorder| recorder.emit(DType::I64, Op::Size(recorder.size(dim)));
    format(f, letter, size, |recorder| recorder.dim_name(dim).to_string())
}

fn format_bound(f: &mut Formatter<'_>, letter: char, bound: Bound) -> fmt::Result {
    match (bound.tile, bound.size) {
        (None, Some(size)) => format_dim(f, letter, size),
        _ => format(f, letter, |recorder| recorder.bound_value(bound), |_| "a bound".into()),
    }
}

macro_rules! formats {
    ($($trait:ident $letter:literal $bound:path,)*) => {$(
        impl<T: $bound> fmt::$trait for Tile<T> {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                format_tile(f, $letter, self.handle)
            }
        }
        formats!(integers $trait $letter: Span format_span, Dim format_dim, Bound format_bound);
    )*};
    (integers $trait:ident $letter:literal: $($type:ident $format:ident),*) => {$(
        impl fmt::$trait for $type {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                $format(f, $letter, *self)
            }
        }
    )*};
}

formats! {
    Display ' ' Element,
    Debug '?' Element,
    LowerExp 'e' crate::number::Number,
    UpperExp 'E' crate::number::Number,
    LowerHex 'x' Integer,
    UpperHex 'X' Integer,
    Octal 'o' Integer,
    Binary 'b' Integer,
}

/// The name and the shape. The elements are in tiles that are loaded from it.
impl<T> fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let view = peek(|recorder| {
            let (tensor, dims) = &recorder.views[recorder.index(self.handle)];
            (recorder.kernel.interface.tensors[*tensor].name.clone(), dims.clone())
        });
        let (name, dims) = view.unwrap_or_default();
        write!(f, "{name}{dims:?}")
    }
}

impl Recorder {
    /// The log, and the number of a new line in it.
    fn add_line(&mut self, pieces: Vec<Piece>) -> (TensorId, usize) {
        let log = log_of(&mut self.kernel);
        log.lines.push(pieces);
        (log.tensor, log.lines.len() - 1)
    }

    /// Loops over the live lanes of `axes`, and gives `visit` each value's element there.
    fn each_lane(&mut self, axes: &[Axis], mut values: Vec<Value>, visit: &dyn Fn(&mut Recorder, &[Value])) {
        let Some((&axis, inner)) = axes.split_first() else { return visit(self, &values) };
        let data = self.kernel.axes[axis].clone();
        let range = match data.kind {
            AxisKind::Whole => data.range,
            _ => Range::Values(self.emit(DType::I64, Op::Start(axis)), self.emit(DType::I64, Op::End(axis))),
        };
        let extremes = self.axis_facts[axis.as_u32() as usize].extremes.clone();
        let scope = self.open(RegionKind::Loop(Vec::new()));
        let lane = self.add_axis(&data.name, AxisKind::Each, range, AxisFacts { scope, extremes });
        let index = self.positions(lane);
        for value in &mut values {
            if self.shape(*value).contains(&axis) {
                *value = self.emit(self.dtype(*value), Op::Gather { value: *value, axis, index });
            }
        }
        self.each_lane(inner, values, visit);
        let body = self.close().into_block(Vec::new());
        self.push(Stmt::For { axis: lane, carried: Vec::new(), body });
    }

    /// Writes one line. Words past the end of the row are out of range, and its count stops just past full.
    fn append(&mut self, log: TensorId, line: usize, values: &[Value]) {
        let mut words = vec![self.constant(Const::int(DType::U32, line as i128))];
        values.iter().for_each(|&value| words.extend(self.words(value)));
        let zero = self.constant(Const::zero(DType::U32));
        let at = |place| vec![Coord::Value(zero), Coord::Value(place)];
        let store = |recorder: &mut Recorder, place, value| {
            let location = recorder.at.clone();
            recorder.push(Stmt::Store { kind: StoreKind::Plain, tensor: log, index: at(place), value, location });
        };
        let mut count = self.emit(DType::U32, Op::Load { tensor: log, index: at(zero), fill: None });
        for word in words {
            count = self.with_constant(BinaryOp::Add, count, 1);
            store(self, count, word);
        }
        let count = self.with_constant(BinaryOp::Min, count, Log::SHAPE[1] as i128);
        store(self, zero, count);
    }

    /// The bits of a scalar as u32s, the low ones first.
    fn words(&mut self, mut value: Value) -> Vec<Value> {
        let dtype = self.dtype(value);
        if dtype.is_real() {
            let bits = [DType::U8, DType::U16, DType::U32, DType::U64][dtype.bytes().ilog2() as usize];
            value = self.emit(bits, Op::Bitcast(value));
        }
        let high = (dtype.bytes() == 8).then(|| self.with_constant(BinaryOp::Shr, value, 32));
        [value].into_iter().chain(high).map(|word| self.cast(word, DType::U32)).collect()
    }

    fn with_constant(&mut self, op: BinaryOp, value: Value, constant: i128) -> Value {
        let constant = self.constant(Const::int(self.dtype(value), constant));
        self.emit(self.dtype(value), Op::Binary(op, value, constant))
    }
}

/// A kernel's log. A new one numbers its lines after those of the instance's other bodies.
fn log_of(kernel: &mut Kernel) -> &mut Log {
    let interface = &mut kernel.interface;
    interface.log.get_or_insert_with(|| {
        let shape = Log::SHAPE.map(|extent| (extent as i64).into()).into();
        let data = TensorData { name: "println!".into(), dtype: DType::U32, shape, access: Access::Write };
        Log { tensor: interface.tensors.push(data), lines: crate::bodies::earlier_lines() }
    })
}

/// Gives a finished kernel a log of these lines, which begin with its own. All bodies of an instance take the same
/// parameters, so if one prints, each needs the log.
pub fn share_log(kernel: &mut Kernel, lines: &[Vec<Piece>]) {
    let is_new = kernel.interface.log.is_none();
    log_of(kernel).lines = lines.to_vec();
    if is_new {
        list_log(kernel);
    }
}

/// Makes the log of a finished kernel its last parameter, by trading places with the first temp.
pub fn list_log(kernel: &mut Kernel) {
    let interface = &mut kernel.interface;
    let Some(log) = &mut interface.log else { return };
    let old = log.tensor;
    let first_temp = interface.tensors.iter().find(|(_, data)| data.access == Access::Temp).map(|(id, _)| id);
    let new = first_temp.map_or(old, |temp| temp.min(old));
    (interface.tensors[old], interface.tensors[new]) = (interface.tensors[new].clone(), interface.tensors[old].clone());
    interface.params.push(Param::Tensor(new));
    log.tensor = new;
    let swap =
        |id: &mut TensorId| *id = [(old, new), (new, old)].iter().find(|pair| pair.0 == *id).map_or(*id, |pair| pair.1);
    for data in kernel.values.values_mut() {
        if let Op::Load { tensor, .. } = &mut data.op {
            swap(tensor);
        }
    }
    let mut blocks: Vec<&mut Block> = kernel.grids.iter_mut().map(|grid| &mut grid.body).collect();
    while let Some(block) = blocks.pop() {
        for stmt in &mut block.stmts {
            match stmt {
                Stmt::Store { tensor, .. } => swap(tensor),
                _ => blocks.extend(stmt.blocks_mut()),
            }
        }
    }
}
