//! `println!`. Rust formats the line now, and each tile in it leaves a mark, with its style, for the runtime to fill.

use std::fmt::{self, Alignment, Formatter};

use tilekiln_ir::{DType, Element, Op, Piece, Style, Value};

use crate::bound::Bound;
use crate::dim::Dim;
use crate::number::Integer;
use crate::recorder::{Handle, Recorder, peek, with};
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
        recorder.log_line(pieces, values);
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
