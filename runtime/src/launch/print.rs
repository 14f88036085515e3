//! The host's half of `println!`: gives a kernel its log, and spells the lines that it finds there afterwards.

use std::cell::RefCell;
use std::io::{self, Write};

use tilekiln_ir::{Const, DType, Log, Piece, Style};

use super::Arg;
use crate::{Device, Result, Tensor, plan};

const CUT_OFF: &str = "[tilekiln: the buffer of `println!` is full, so some lines are missing here]\n";

thread_local! {
    static DIVERTED: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// For tests: what this thread's kernels print during `work`, which then does not reach the standard output.
pub fn printed_by<R>(work: impl FnOnce() -> R) -> (R, String) {
    let outer = DIVERTED.replace(Some(String::new()));
    let result = work();
    (result, DIVERTED.replace(outer).unwrap_or_default())
}

/// Calls `launch` with a log after the other arguments. The lines before a failed assertion are printed too.
#[cold]
pub(super) fn with_log(
    log: &'static Log,
    device: &Device,
    args: &[Arg<'_>],
    launch: impl FnOnce(&[Arg<'_>]) -> Result<()>,
) -> Result<()> {
    let mut printer = Printer::new(log, device)?;
    let args: Vec<Arg<'_>> = args.iter().map(|arg| Arg(arg.0)).chain([Arg::write(&mut printer.tensor)]).collect();
    let launched = launch(&args);
    if plan::is_recording() {
        return launched.map(|()| plan::keep_printer(printer));
    }
    launched.and(printer.drain())
}

/// The log of one launch.
pub(crate) struct Printer {
    lines: &'static [Vec<Piece>],
    tensor: Tensor<u32>,
}

impl Printer {
    fn new(log: &'static Log, device: &Device) -> Result<Printer> {
        Ok(Printer { lines: &log.lines, tensor: Tensor::zeros(device, Log::SHAPE)? })
    }

    /// Waits for the kernel, prints what it wrote, and empties the log.
    pub fn drain(&mut self) -> Result<()> {
        #[cfg(all(target_family = "wasm", feature = "wgpu"))]
        if !self.tensor.device().backend().is_host() {
            return self.drain_later();
        }
        let mut text = String::new();
        for (row, count) in self.tensor.view().slice(1, ..1)?.to_vec()?.into_iter().enumerate() {
            let kept = (count as usize).min(Log::SHAPE[1] - 1);
            let words = self.tensor.view().slice(0, row..=row)?.slice(1, 1..1 + kept)?.to_vec()?;
            text += &row_text(self.lines, count, words.into_iter());
        }
        self.tensor.view_mut().slice(1, ..1)?.write(&[0; Log::SHAPE[0]])?;
        emit(&text);
        Ok(())
    }

    /// The same without waiting: the lines are printed when the browser delivers them.
    #[cfg(all(target_family = "wasm", feature = "wgpu"))]
    fn drain_later(&mut self) -> Result<()> {
        let lines = self.lines;
        crate::webgpu::inspect_later(&self.tensor, move |bytes| {
            let rows = bytes.as_chunks().0.as_chunks::<{ Log::SHAPE[1] }>().0.iter().map(|[count, words @ ..]| {
                row_text(lines, u32::from_le_bytes(*count), words.iter().copied().map(u32::from_le_bytes))
            });
            emit(&rows.collect::<String>());
            Ok(())
        })?;
        (0..Log::SHAPE[0]).try_for_each(|row| self.tensor.view_mut().slice(0, row..=row)?.slice(1, ..1)?.write(&[0]))
    }
}

fn emit(text: &str) {
    let diverted = DIVERTED.try_with(|kept| kept.borrow_mut().as_mut().map(|kept| kept.push_str(text)));
    if !matches!(diverted, Ok(Some(()))) {
        #[cfg(target_family = "wasm")]
        crate::browser::print(text);
        // A closed output is no reason to fail a launch. A browser has none.
        _ = io::stdout().write_all(text.as_bytes());
    }
}

/// The lines of a worker that had `count` words to write.
fn row_text(lines: &[Vec<Piece>], count: u32, words: impl Iterator<Item = u32>) -> String {
    let mut words = words.take(count as usize);
    let text: String = std::iter::from_fn(|| line(lines, &mut words)).collect();
    text + if count as usize >= Log::SHAPE[1] { CUT_OFF } else { "" }
}

/// The next line, if all of it is there.
fn line(lines: &[Vec<Piece>], words: &mut impl Iterator<Item = u32>) -> Option<String> {
    let pieces = lines.get(words.next()? as usize)?.iter().map(|piece| match *piece {
        Piece::Text(ref text) => Some(text.clone()),
        Piece::Value(dtype, style) => {
            let (low, high) = (words.next()?, if dtype.bytes() == 8 { words.next()? } else { 0 });
            let bits = (u64::from(high) << 32 | u64::from(low)) & u64::MAX >> (64 - dtype.bits());
            Some(spell(Const { dtype, bits }, style))
        }
    });
    Some(pieces.collect::<Option<String>>()? + "\n")
}

/// An element as Rust would format it. The narrow floats go as f32.
fn spell(value: Const, style: Style) -> String {
    macro_rules! decimal {
        ($number:expr) => {
            match (style.letter, style.precision) {
                ('e' | 'E', Some(digits)) => format!("{:.digits$e}", $number),
                ('e' | 'E', None) => format!("{:e}", $number),
                (_, Some(digits)) => format!("{:.digits$}", $number),
                ('?', None) => format!("{:?}", $number),
                (_, None) => format!("{}", $number),
            }
        };
    }
    let (prefix, mut digits) = match (value.dtype, style.letter) {
        (DType::Bool, _) => return pad(&format!("{:.*}", style.precision.unwrap_or(5), value.bits != 0), style, '<'),
        (_, 'x') => ("0x", format!("{:x}", value.bits)),
        (_, 'X') => ("0x", format!("{:X}", value.bits)),
        (_, 'o') => ("0o", format!("{:o}", value.bits)),
        (_, 'b') => ("0b", format!("{:b}", value.bits)),
        (DType::F64, _) => ("", decimal!(value.to_float())),
        (dtype, _) if dtype.is_real() => ("", decimal!(value.to_float() as f32)),
        _ => ("", decimal!(value.to_int())),
    };
    if style.letter == 'E' {
        digits = digits.replace('e', "E");
    }
    let (sign, digits) = match digits.strip_prefix('-') {
        Some(magnitude) => ("-", magnitude),
        None => (if style.signed && digits != "NaN" { "+" } else { "" }, &*digits),
    };
    let lead = format!("{sign}{}", if style.alternate { prefix } else { "" });
    if style.zeros {
        return format!("{lead}{digits:0>0$}", style.width.saturating_sub(lead.len()));
    }
    pad(&(lead + digits), style, '>')
}

fn pad(text: &str, style: Style, usual: char) -> String {
    let room = style.width.saturating_sub(text.len());
    let before = match style.align.unwrap_or(usual) {
        '<' => 0,
        '^' => room / 2,
        _ => room,
    };
    let fill = |count| style.fill.to_string().repeat(count);
    fill(before) + text + &fill(room - before)
}
