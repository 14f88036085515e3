//! Prints WGSL.
//!
//! Memory and variables hold `u32`, so a float that is only moved keeps its bits. A 64-bit integer is a `vec2u`, with
//! the functions of `prelude.wgsl`.
//!
//! In a build script naga takes time quadratic in a function's expressions. So each constant and each bitcast is named
//! once, and accesses are calls. Naming a constant with `let` also exempts it from the rules on constant expressions.

mod expression;
mod memory;

use std::collections::BTreeSet;

use memory::{Accessor, Array, Verb};
use rustc_hash::FxHashSet;
use tilekiln_bundle::Word;
use tilekiln_ir::{Access, Interface};

use super::emit;
use crate::simt::{Def, Inst, Place, Program, Reg, Space, Type, Width};

/// Functions, each after those that it calls, with an empty line between them.
const PRELUDE: &str = include_str!("prelude.wgsl");

/// The shader's text, and the bytes of workgroup memory that it needs.
pub fn print(program: &Program, interface: &Interface, entry: &str) -> (String, u32) {
    let types = program.regs.values().map(|reg| reg.width.unsigned()).collect();
    let mut printer = Printer::new(program, types);
    printer.block(&program.body);
    let (mut text, mut head) = (String::new(), String::new());
    let vectors = program.words.len().div_ceil(2).max(1);
    emit!(text, "@group(0) @binding(0) var<uniform> words: array<vec4u, {vectors}>;");
    let buffers = (0..).zip(&program.words).filter(|(_, word)| matches!(word, Word::Address(_) | Word::Status));
    for ((number, word), binding) in buffers.zip(1..) {
        let constant = matches!(word, Word::Address(tensor) if interface.tensors[*tensor].access == Access::Read);
        let (array, access) = (Array::Data(number), if constant { "read" } else { "read_write" });
        let element = if printer.atomic.contains(&array) { "atomic<u32>" } else { "u32" };
        emit!(text, "@group(0) @binding({binding}) var<storage, {access}> {array}: array<{element}>;");
    }
    if program.shared > 0 {
        emit!(text, "var<workgroup> tiles: array<u32, {}>;", program.shared / 4);
    }
    if printer.agrees {
        emit!(text, "var<workgroup> agreed: u32;");
    }
    for accessor in &printer.accessors {
        emit!(text, "\n{}", accessor.definition(printer.atomic.contains(&accessor.array)));
    }
    let mut functions = String::new();
    for function in PRELUDE.rsplit("\n\n") {
        let name = function["fn ".len()..].split('(').next().unwrap_or_default();
        if printer.calls.contains(name) || functions.contains(name) {
            functions = format!("\n{}\n{functions}", function.trim_end());
        }
    }
    for (reg, data) in program.regs.iter().filter(|(_, data)| data.def == Def::Variable) {
        emit!(head, "  var {reg}: {};", spell(data.width.unsigned()));
    }
    emit!(text, "{functions}\n@compute @workgroup_size({})\nfn {entry}(", program.threads);
    emit!(text, "  @builtin(local_invocation_index) thread: u32,\n  @builtin(workgroup_id) group: vec3u,");
    emit!(text, "  @builtin(num_workgroups) groups: vec3u,\n) {{\n  let zero = groups.z >> 31u;");
    emit!(text, "{}{head}{}}}", printer.constants, printer.text);
    (text, program.shared + if printer.agrees { 16 } else { 0 })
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
    /// The declarations of the constants, and their names.
    constants: String,
    declared: FxHashSet<String>,
    /// The bitcasts that have names, in each open block.
    views: Vec<FxHashSet<(Reg, Type)>>,
    /// The arrays that must hold atomics.
    atomic: BTreeSet<Array>,
    accessors: BTreeSet<Accessor>,
    /// The functions of the prelude that are called.
    calls: BTreeSet<&'static str>,
    agrees: bool,
}

fn spell(ty: Type) -> &'static str {
    ["bool", "u32", "i32", "f32", "vec2u", "vec2u", "f64"][ty as usize]
}

impl<'a> Printer<'a> {
    fn new(program: &'a Program, types: Vec<Type>) -> Printer<'a> {
        Printer {
            program,
            text: String::new(),
            indent: String::new(),
            types,
            constants: String::new(),
            declared: Default::default(),
            views: Vec::new(),
            atomic: BTreeSet::new(),
            accessors: BTreeSet::new(),
            calls: BTreeSet::new(),
            agrees: false,
        }
    }

    fn line(&mut self, line: String) {
        self.text.extend([&self.indent, &line, "\n"]);
    }

    /// The name of `reg` as a `ty`.
    fn read(&mut self, reg: Reg, ty: Type) -> String {
        if let Some(bits) = self.program.constant(reg) {
            return self.constant(bits, ty);
        }
        if ty.width() != Width::B32 || self.types[reg.as_u32() as usize] == ty {
            return reg.to_string();
        }
        let name = format!("{reg}_{}", spell(ty));
        if !self.views.iter().any(|views| views.contains(&(reg, ty))) {
            self.line(format!("let {name} = bitcast<{}>({reg});", spell(ty)));
            self.views.last_mut().into_iter().for_each(|views| views.extend([(reg, ty)]));
        }
        name
    }

    fn word(&mut self, reg: Reg) -> String {
        self.read(reg, self.program.regs[reg].width.unsigned())
    }

    fn constant(&mut self, bits: u64, ty: Type) -> String {
        let name = if ty == Type::U32 { format!("n{bits}") } else { format!("{}_{bits:x}", spell(ty)) };
        if !self.declared.contains(&name) {
            let float = f32::from_bits(bits as u32);
            let value = match ty {
                Type::Bool => (bits != 0).to_string(),
                Type::U32 => format!("{bits}u"),
                Type::I32 => format!("i32({})", bits as i32),
                Type::F32 if float.is_normal() || bits == 0 => format!("{:e}f", f64::from(float)),
                // WGSL has no constant that is not finite, and may flush one that is subnormal.
                Type::F32 => format!("bitcast<f32>({bits:#x}u | zero)"),
                Type::U64 | Type::I64 | Type::F64 => format!("vec2u({}u, {}u)", bits as u32, bits >> 32),
            };
            emit!(self.constants, "  let {name} = {value};");
            self.declared.insert(name.clone());
        }
        name
    }

    /// The start of a call that moves word number `word` of an access.
    fn access(&mut self, verb: Verb, place: &Place, bytes: u32, word: usize, when: Reg) -> String {
        let accessor = Accessor { array: place.space.into(), verb, bytes: bytes.min(4) };
        self.accessors.insert(accessor);
        self.atomic.extend((verb != Verb::Load && bytes < 4).then_some(accessor.array));
        let start = if let Space::Shared(buffer) = place.space { self.program.buffers[buffer].start } else { 0 };
        let offset = self.constant(u64::from(start + place.offset) + 4 * word as u64, Type::U32);
        format!("{accessor}({}, {offset}, {}", self.word(place.address), self.word(when))
    }

    /// A pointer to an atomic word.
    fn pointer(&mut self, place: &Place) -> String {
        let array = Array::from(place.space);
        self.atomic.insert(array);
        format!("&{array}[({} + {}u) >> 2u]", self.word(place.address), place.offset)
    }

    fn block(&mut self, block: &[Inst]) {
        self.indent.push_str("  ");
        self.views.push(Default::default());
        for inst in block {
            if let Some(line) = self.inst(inst) {
                self.line(line);
            }
        }
        self.views.pop();
        self.indent.truncate(self.indent.len() - 2);
    }

    /// Prints a statement, but for a last line, which it gives.
    fn inst(&mut self, inst: &Inst) -> Option<String> {
        Some(match inst {
            Inst::Let(reg) => {
                let Def::Pure(op, ty, operands) = self.program.regs[*reg].def else { return None };
                let (expression, ty) = self.pure(op, ty, &operands);
                self.types[reg.as_u32() as usize] = ty;
                format!("let {reg} = {expression};")
            }
            Inst::Copy { to, from } => {
                let keyword = if self.program.regs[*to].def == Def::Variable { "" } else { "let " };
                format!("{keyword}{to} = {};", self.word(*from))
            }
            Inst::Load { to, place, bytes, when } => {
                let load =
                    |(word, reg)| format!("let {reg} = {});", self.access(Verb::Load, place, *bytes, word, *when));
                to.iter().enumerate().map(load).collect::<Vec<_>>().join(" ")
            }
            Inst::Store { from, place, bytes, when, contended } => {
                let verb = if *contended { Verb::Scatter } else { Verb::Store };
                let store =
                    |(word, &reg)| format!("{}, {});", self.access(verb, place, *bytes, word, *when), self.word(reg));
                from.iter().enumerate().map(store).collect::<Vec<_>>().join(" ")
            }
            Inst::Atomic { op, place, value, when, .. } => {
                let (pointer, (first, rest)) = (self.pointer(place), op.name().split_at(1));
                let (when, value) = (self.word(*when), self.word(*value));
                format!("if {when} {{ atomic{}{rest}({pointer}, {value}); }}", first.to_uppercase())
            }
            Inst::CompareSwap { old, swapped, place, expected, value } => {
                let (pointer, expected, value) = (self.pointer(place), self.word(*expected), self.word(*value));
                self.line(format!("let {old}_swap = atomicCompareExchangeWeak({pointer}, {expected}, {value});"));
                format!("let {old} = {old}_swap.old_value; let {swapped} = {old}_swap.exchanged;")
            }
            Inst::Agree { to, from } => {
                self.agrees = true;
                format!(
                    "if thread == 0u {{ agreed = {}; }} let {to} = workgroupUniformLoad(&agreed);",
                    self.word(*from)
                )
            }
            Inst::Touch(_) => return None,
            Inst::Barrier { global: false } => "workgroupBarrier();".into(),
            Inst::Barrier { global: true } => "storageBarrier(); workgroupBarrier();".into(),
            Inst::If(condition, [then, otherwise]) => {
                let condition = self.word(*condition);
                self.line(format!("if {condition} {{"));
                self.block(then);
                if !otherwise.is_empty() {
                    self.line("} else {".into());
                    self.block(otherwise);
                }
                "}".into()
            }
            Inst::Loop(body) => {
                self.line("loop {".into());
                self.block(body);
                "}".into()
            }
            Inst::Break => "break;".into(),
            Inst::Continue => "continue;".into(),
            Inst::Return => "return;".into(),
            Inst::Shuffle { .. } | Inst::LoadMatrix { .. } | Inst::Mma { .. } => unreachable!("WGSL has no warps"),
            Inst::CopyAsync { .. } | Inst::Commit | Inst::Wait { .. } => unreachable!("WGSL has one stage"),
        })
    }
}
