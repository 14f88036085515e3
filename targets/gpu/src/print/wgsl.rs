//! Prints WGSL.
//!
//! Memory and variables hold `u32`, so a float that is only moved keeps its bits. A 64-bit integer is a `vec2u`, with
//! the functions of `prelude.wgsl`. Each statement has one operator, which leaves no precedence to dispute.

use tilekiln_bundle::Word;
use tilekiln_ir::{Access, CompareOp, Interface};

use super::emit;
use crate::simt::{Def, Inst, Op, Place, Program, Reg, Space, Type, Width, walk};

/// Functions, each after those that it calls, with an empty line between them.
const PRELUDE: &str = include_str!("prelude.wgsl");

/// The shader's text, and the bytes of workgroup memory that it needs.
pub fn print(program: &Program, interface: &Interface, entry: &str) -> (String, u32) {
    let (mut atomic, mut agrees) = (vec![false; program.words.len()], false);
    walk(&program.body, &mut |inst| match inst {
        Inst::Store { place, bytes: 1 | 2, .. } | Inst::Atomic { place, .. } | Inst::CompareSwap { place, .. } => {
            if let Space::Global(word) = place.space {
                atomic[word as usize] = true;
            }
        }
        Inst::Agree { .. } => agrees = true,
        _ => {}
    });
    let types = program.regs.values().map(|reg| reg.width.unsigned()).collect();
    let mut printer = Printer { program, text: String::new(), indent: "  ".into(), types, atomic, calls: Vec::new() };
    let mut text = String::new();
    let vectors = program.words.len().div_ceil(2).max(1);
    emit!(text, "@group(0) @binding(0) var<uniform> words: array<vec4u, {vectors}>;");
    let buffers = program.words.iter().enumerate().filter(|(_, word)| matches!(word, Word::Address(_) | Word::Status));
    for ((number, word), binding) in buffers.zip(1..) {
        let constant = matches!(word, Word::Address(tensor) if interface.tensors[*tensor].access == Access::Read);
        let access = if constant { "read" } else { "read_write" };
        let element = if printer.atomic[number] { "atomic<u32>" } else { "u32" };
        emit!(text, "@group(0) @binding({binding}) var<storage, {access}> data{number}: array<{element}>;");
        emit!(printer.text, "  _ = &data{number};");
    }
    if program.shared > 0 {
        emit!(text, "var<workgroup> tiles: array<u32, {}>;", program.shared / 4);
    }
    if agrees {
        emit!(text, "var<workgroup> agreed: u32;");
    }
    for (reg, data) in program.regs.iter().filter(|(_, data)| data.def == Def::Variable) {
        emit!(printer.text, "  var {reg}: {};", spell(data.width.unsigned()));
    }
    printer.block(&program.body);
    let mut functions = String::new();
    for function in PRELUDE.rsplit("\n\n") {
        let name = function[3..].split('(').next().unwrap_or_default();
        if printer.calls.contains(&name) || functions.contains(name) {
            functions = format!("\n{}\n{functions}", function.trim_end());
        }
    }
    emit!(text, "{functions}\n@compute @workgroup_size({})\nfn {entry}(", program.threads);
    emit!(text, "  @builtin(local_invocation_index) thread: u32,\n  @builtin(workgroup_id) group: vec3u,");
    emit!(text, "  @builtin(num_workgroups) groups: vec3u,\n) {{\n  let zero = groups.z >> 31u;\n{}}}", printer.text);
    (text, program.shared + if agrees { 16 } else { 0 })
}

/// Checks a shader against core WebGPU, and gives naga's complaint if it has one.
pub fn validate(source: &str) -> Result<(), String> {
    use naga::valid::{Capabilities, ValidationFlags, Validator};
    let module = naga::front::wgsl::parse_str(source).map_err(|error| error.emit_to_string(source))?;
    let checked = Validator::new(ValidationFlags::all(), Capabilities::empty()).validate(&module);
    checked.map(drop).map_err(|error| error.emit_to_string(source))
}

struct Printer<'a> {
    program: &'a Program,
    text: String,
    indent: String,
    /// The type that each register was declared with.
    types: Vec<Type>,
    /// For each argument, whether its buffer holds atomics.
    atomic: Vec<bool>,
    /// The functions of the prelude that are called.
    calls: Vec<&'static str>,
}

fn spell(ty: Type) -> &'static str {
    ["bool", "u32", "i32", "f32", "vec2u", "vec2u", "f64"][ty as usize]
}

macro_rules! statement {
    ($printer:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $printer.text.push_str(&$printer.indent);
        $printer.text.push_str(&line);
        $printer.text.push('\n');
    }};
}

impl Printer<'_> {
    /// `reg` as a `ty`. A constant that is `hidden` is built from a run-time zero, so that no rule on constant
    /// expressions applies to it.
    fn read(&self, reg: Reg, ty: Type, hidden: bool) -> String {
        let Some(bits) = self.program.constant(reg) else {
            let same = ty.width() != Width::B32 || self.types[reg.as_u32() as usize] == ty;
            return if same { reg.to_string() } else { format!("bitcast<{}>({reg})", spell(ty)) };
        };
        let float = f32::from_bits(bits as u32);
        match ty {
            Type::Bool => (bits != 0).to_string(),
            Type::U64 | Type::I64 | Type::F64 => format!("vec2u({}u, {}u)", bits as u32, bits >> 32),
            Type::U32 if !hidden => format!("{bits}u"),
            Type::I32 if !hidden => format!("i32({})", bits as i32),
            Type::F32 if !hidden && (float.is_normal() || bits == 0) => format!("({:e}f)", f64::from(float)),
            _ => format!("bitcast<{}>({bits:#x}u | zero)", spell(ty)),
        }
    }

    fn word(&self, reg: Reg) -> String {
        self.read(reg, self.program.regs[reg].width.unsigned(), false)
    }

    fn call(&mut self, function: &'static str, arguments: &[&str]) -> String {
        if !self.calls.contains(&function) {
            self.calls.push(function);
        }
        format!("{function}({})", arguments.join(", "))
    }

    /// An array, the index of the word `extra` words past `place`, and whether the array holds atomics.
    fn element(&self, place: &Place, extra: usize) -> (String, String, bool) {
        let (array, start, atomic) = match place.space {
            Space::Global(word) => (format!("data{word}"), 0, self.atomic[word as usize]),
            Space::Shared(buffer) => ("tiles".into(), self.program.buffers[buffer].start, false),
        };
        let index = match (self.word(place.address), start + place.offset + 4 * extra as u32) {
            (address, 0) => format!("{address} >> 2u"),
            (address, offset) => format!("({address} + {offset}u) >> 2u"),
        };
        (array, index, atomic)
    }

    /// The position of a narrow element in its word.
    fn shift(&self, place: &Place) -> String {
        format!("((({} + {}u) & 3u) << 3u)", self.word(place.address), place.offset)
    }

    fn guarded(&mut self, when: Reg, action: String) {
        match self.program.constant(when) {
            Some(1) => statement!(self, "{{ {action} }}"),
            _ => statement!(self, "if {} {{ {action} }}", self.word(when)),
        }
    }

    fn nested(&mut self, block: &[Inst]) {
        self.indent.push_str("  ");
        self.block(block);
        self.indent.truncate(self.indent.len() - 2);
    }

    fn block(&mut self, block: &[Inst]) {
        for inst in block {
            self.inst(inst);
        }
    }

    fn inst(&mut self, inst: &Inst) {
        match inst {
            Inst::Let(reg) => {
                if let Def::Pure(op, ty, operands) = self.program.regs[*reg].def {
                    let (expression, ty) = self.pure(op, ty, &operands);
                    self.types[reg.as_u32() as usize] = ty;
                    statement!(self, "let {reg} = {expression};");
                }
            }
            Inst::Copy { to, from } => {
                let keyword = if self.program.regs[*to].def == Def::Variable { "" } else { "let " };
                statement!(self, "{keyword}{to} = {};", self.word(*from));
            }
            Inst::Load { to, place, bytes, when } => {
                let when = (self.program.constant(*when) != Some(1)).then(|| self.word(*when));
                let or_zero =
                    |text: String| when.as_ref().map_or(text.clone(), |when| format!("select(0u, {text}, {when})"));
                for (extra, reg) in to.iter().enumerate() {
                    let (array, index, atomic) = self.element(place, extra);
                    let mut value = format!("{array}[{}]", or_zero(index));
                    if atomic {
                        value = format!("atomicLoad(&{value})");
                    }
                    if *bytes < 4 {
                        value = format!("({value} >> {}) & {}u", self.shift(place), (1 << (bytes * 8)) - 1);
                    }
                    statement!(self, "let {reg} = {};", or_zero(value));
                }
            }
            Inst::Store { from, place, bytes, when, contended } => {
                for (extra, &reg) in from.iter().enumerate() {
                    let action = self.store(place, extra, reg, *bytes, *contended);
                    self.guarded(*when, action);
                }
            }
            Inst::Atomic { op, place, value, when, .. } => {
                let ((array, index, _), (first, rest)) = (self.element(place, 0), op.name().split_at(1));
                let action = format!("atomic{}{rest}(&{array}[{index}], {});", first.to_uppercase(), self.word(*value));
                self.guarded(*when, action);
            }
            Inst::CompareSwap { old, swapped, place, expected, value } => {
                let ((array, index, _), expected, value) =
                    (self.element(place, 0), self.word(*expected), self.word(*value));
                statement!(self, "let {old}s = atomicCompareExchangeWeak(&{array}[{index}], {expected}, {value});");
                statement!(self, "let {old} = {old}s.old_value; let {swapped} = {old}s.exchanged;");
            }
            Inst::Agree { to, from } => {
                statement!(self, "if thread == 0u {{ agreed = {}; }}", self.word(*from));
                statement!(self, "let {to} = workgroupUniformLoad(&agreed);");
            }
            Inst::Touch(_) => {}
            Inst::Barrier { global: false } => statement!(self, "workgroupBarrier();"),
            Inst::Barrier { global: true } => statement!(self, "storageBarrier(); workgroupBarrier();"),
            Inst::If(condition, [then, otherwise]) => {
                statement!(self, "if {} {{", self.word(*condition));
                self.nested(then);
                if !otherwise.is_empty() {
                    statement!(self, "}} else {{");
                    self.nested(otherwise);
                }
                statement!(self, "}}");
            }
            Inst::Loop(body) => {
                statement!(self, "loop {{");
                self.nested(body);
                statement!(self, "}}");
            }
            Inst::Break => statement!(self, "break;"),
            Inst::Continue => statement!(self, "continue;"),
            Inst::Return => statement!(self, "return;"),
            Inst::Shuffle { .. } | Inst::LoadMatrix { .. } | Inst::Mma { .. } => unreachable!("WGSL has no warps"),
            Inst::CopyAsync { .. } | Inst::Commit | Inst::Wait { .. } => unreachable!("WGSL has one stage"),
        }
    }

    fn store(&self, place: &Place, extra: usize, reg: Reg, bytes: u32, contended: bool) -> String {
        let ((array, index, atomic), value) = (self.element(place, extra), self.word(reg));
        if bytes >= 4 {
            return if atomic {
                format!("atomicStore(&{array}[{index}], {value});")
            } else {
                format!("{array}[{index}] = {value};")
            };
        }
        let (shift, mask) = (self.shift(place), (1 << (bytes * 8)) - 1);
        let parts = format!("let at = &{array}[{index}]; let shift = {shift}; let keep = ~({mask}u << shift);");
        let own = format!("(({value} & {mask}u) << shift)");
        if contended {
            // Clearing and then setting would mix the bits of two values.
            let swap = format!("atomicCompareExchangeWeak(at, old, (old & keep) | {own}).exchanged");
            format!("{parts} loop {{ let old = atomicLoad(at); if {swap} {{ break; }} }}")
        } else {
            format!("{parts} atomicAnd(at, keep); atomicOr(at, {own});")
        }
    }

    /// An expression, and its type.
    fn pure(&mut self, op: Op, ty: Type, operands: &[Reg]) -> (String, Type) {
        let hidden = operands.iter().all(|&reg| self.program.constant(reg).is_some());
        let ty = if matches!(op, Op::Round(_)) { Type::U32 } else { ty };
        let mut list = [String::new(), String::new(), String::new()];
        for (position, &operand) in operands.iter().enumerate() {
            list[position] = match (op, position) {
                (Op::Shl | Op::Shr, 1) | (Op::Select, 0) => self.word(operand),
                (Op::Div, 1) => self.read(operand, ty, self.program.constant(operand) == Some(0)),
                _ => self.read(operand, ty, hidden),
            };
        }
        let [a, b, c] = &list;
        if let Some(wide) = (ty.width() == Width::B64).then(|| self.wide(op, ty, a, b)).flatten() {
            return wide;
        }
        let infix = |sign: &str| format!("{a} {sign} {b}");
        let axis = |number: u8| ['x', 'y', 'z'][number as usize];
        let expression = match op {
            Op::Word(number) => format!("words[{}].{}", number / 2, ["xy", "zw"][number as usize % 2]),
            Op::Thread => "thread".into(),
            Op::Group(number) => format!("group.{}", axis(number)),
            Op::Groups(number) => format!("groups.{}", axis(number)),
            Op::Add => infix("+"),
            Op::Sub => infix("-"),
            Op::Mul => infix("*"),
            Op::Div => infix("/"),
            Op::And => infix("&"),
            Op::Or => infix("|"),
            Op::Xor => infix(if ty == Type::Bool { "!=" } else { "^" }),
            Op::Shl => infix("<<"),
            Op::Shr => infix(">>"),
            Op::Compare(op) => {
                return (format!("({})", infix(["==", "!=", "<", "<=", ">", ">="][op as usize])), Type::Bool);
            }
            Op::MulHigh => self.call("mul_high", &[a, b]),
            Op::Fma => format!("fma({a}, {b}, {c})"),
            Op::Min => format!("min({a}, {b})"),
            Op::Max => format!("max({a}, {b})"),
            Op::Select => format!("select({c}, {b}, {a})"),
            Op::Convert(Type::I64) => return (format!("bitcast<vec2u>(vec2i({a}, {a} >> 31u))"), Type::U64),
            Op::Convert(Type::U64) => return (format!("vec2u({a}, 0u)"), Type::U64),
            Op::Convert(into) => return (format!("{}({a})", spell(into)), into),
            Op::Floor => format!("floor({a})"),
            Op::Ceil => format!("ceil({a})"),
            Op::Trunc => format!("trunc({a})"),
            Op::RoundEven => format!("round({a})"),
            Op::Sqrt => format!("sqrt({a})"),
            Op::Rsqrt => format!("inverseSqrt({a})"),
            Op::Exp2 => format!("exp2({a})"),
            Op::Reciprocal => format!("1f / {a}"),
            Op::Extract(start, length) => format!("extractBits({a}, {start}u, {length}u)"),
            Op::JoinBytes => format!("({a} & 255u) | ({b} << 8u)"),
            Op::JoinHalves => format!("insertBits({a}, {b}, 16u, 16u)"),
            Op::JoinWords => return (format!("vec2u({a}, {b})"), Type::U64),
            Op::Low => return (format!("{a}.x"), Type::U32),
            Op::High => return (format!("{a}.y"), Type::U32),
            Op::FromHalf => self.call("from_half", &[a]),
            Op::Round(_) => self.call("round_f16", &[a]),
            Op::Global
            | Op::MulWide
            | Op::MinNan
            | Op::MaxNan
            | Op::Neg
            | Op::Abs
            | Op::Unordered
            | Op::RoundPair(_) => {
                unreachable!("{op:?} is rewritten for WGSL")
            }
        };
        (expression, ty)
    }

    /// The operations on 64 bits that do not work on each half alone.
    fn wide(&mut self, op: Op, ty: Type, a: &str, b: &str) -> Option<(String, Type)> {
        let top = if ty.is_signed() { "0x80000000u" } else { "0u" };
        let expression = match op {
            Op::Add => self.call("add_wide", &[a, b]),
            Op::Sub => self.call("sub_wide", &[a, b]),
            Op::Mul => self.call("mul_wide", &[a, b]),
            Op::Div => self.call("div_wide", &[a, b, top]),
            Op::Shl => self.call("shl_wide", &[a, b]),
            Op::Shr => self.call("shr_wide", &[a, b, top]),
            Op::Min => format!("select({b}, {a}, {})", self.call("below_wide", &[a, b, top])),
            Op::Max => format!("select({a}, {b}, {})", self.call("below_wide", &[a, b, top])),
            Op::Compare(op) => {
                let comparison = match op {
                    CompareOp::Eq => format!("all({a} == {b})"),
                    CompareOp::Ne => format!("any({a} != {b})"),
                    CompareOp::Lt => self.call("below_wide", &[a, b, top]),
                    CompareOp::Gt => self.call("below_wide", &[b, a, top]),
                    CompareOp::Ge => format!("!{}", self.call("below_wide", &[a, b, top])),
                    CompareOp::Le => format!("!{}", self.call("below_wide", &[b, a, top])),
                };
                return Some((comparison, Type::Bool));
            }
            _ => return None,
        };
        Some((expression, Type::U64))
    }
}
