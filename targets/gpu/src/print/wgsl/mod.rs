//! Prints WGSL.
//!
//! Memory and variables hold `u32`, so a float that is only moved keeps its bits. A 64-bit integer is a `vec2u`, with
//! the functions of `prelude.wgsl`, so it needs no feature. Nor does an f64 until it is computed with.
//!
//! In a build script naga takes time quadratic in a function's expressions. So each constant and each bitcast is named
//! once, and accesses are calls. Naming a constant with `let` also exempts it from the rules on constant expressions.

mod expression;
mod memory;
mod module;

use std::collections::{BTreeMap, BTreeSet};

use memory::{Accessor, Array, Element, Verb, vector};
use module::Shader;
use rustc_hash::FxHashSet;
use tilekiln_bundle::Feature;
use tilekiln_ir::Interface;

use super::emit;
use crate::simt::{Def, Inst, Place, Program, Reg, Space, Type, Width};
use crate::target::Target;

pub fn print(program: &Program, interface: &Interface, target: &Target, entry: &str) -> Shader {
    let mut printer = Printer::new(program, target);
    printer.block(&program.body);
    printer.module(interface, entry)
}

/// Checks a shader against core WebGPU and `features`, and gives naga's complaint if it has one.
#[cfg(feature = "naga")]
pub fn validate(source: &str, features: &BTreeSet<Feature>) -> Result<(), String> {
    use naga::valid::{Capabilities, ValidationFlags, Validator};
    let capabilities = features.iter().map(|feature| match feature {
        Feature::Subgroups => Capabilities::SUBGROUP,
        Feature::F16 => Capabilities::SHADER_FLOAT16,
        Feature::F64 => Capabilities::FLOAT64 | Capabilities::SHADER_INT64,
        Feature::WideAtomics => Capabilities::SHADER_INT64 | Capabilities::SHADER_INT64_ATOMIC_ALL_OPS,
        Feature::Vnni | Feature::DotProduct => Capabilities::empty(),
    });
    let module = naga::front::wgsl::parse_str(source).map_err(|error| error.emit_to_string(source))?;
    let checked = Validator::new(ValidationFlags::all(), capabilities.collect()).validate(&module);
    checked.map(drop).map_err(|error| error.emit_to_string(source))
}

struct Printer<'a> {
    program: &'a Program,
    target: &'a Target,
    text: String,
    indent: String,
    /// The type that each register was declared with.
    types: Vec<Type>,
    /// The declarations of the constants, and their names.
    constants: String,
    declared: FxHashSet<String>,
    /// The bitcasts that have names, in each open block.
    views: Vec<FxHashSet<(Reg, &'static str)>>,
    /// The widest element that each array's accesses allow.
    elements: BTreeMap<Array, Element>,
    accessors: BTreeSet<Accessor>,
    /// The functions of the prelude that are called.
    calls: BTreeSet<&'static str>,
    agrees: bool,
    features: BTreeSet<Feature>,
}

fn spell(ty: Type) -> &'static str {
    ["bool", "u32", "i32", "f32", "vec2u", "vec2u", "f64"][ty as usize]
}

impl<'a> Printer<'a> {
    fn new(program: &'a Program, target: &'a Target) -> Printer<'a> {
        Printer {
            program,
            target,
            text: String::new(),
            indent: String::new(),
            types: program.regs.values().map(|reg| reg.width.unsigned()).collect(),
            constants: String::new(),
            declared: Default::default(),
            views: Vec::new(),
            elements: BTreeMap::new(),
            accessors: BTreeSet::new(),
            calls: BTreeSet::new(),
            agrees: false,
            features: BTreeSet::new(),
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
        if ty == Type::Bool || spell(self.types[reg.as_u32() as usize]) == spell(ty) {
            return reg.to_string();
        }
        let name = format!("{reg}_{}", spell(ty));
        if !self.views.iter().any(|views| views.contains(&(reg, spell(ty)))) {
            let value = match ty {
                Type::F64 => self.call("join_f64", &[&reg.to_string()]),
                Type::U64 | Type::I64 => self.call("split_f64", &[&reg.to_string()]),
                _ => format!("bitcast<{}>({reg})", spell(ty)),
            };
            self.line(format!("let {name} = {value};"));
            self.views.last_mut().into_iter().for_each(|views| views.extend([(reg, spell(ty))]));
        }
        name
    }

    fn word(&mut self, reg: Reg) -> String {
        self.read(reg, self.program.regs[reg].width.unsigned())
    }

    fn constant(&mut self, bits: u64, ty: Type) -> String {
        let name = if ty == Type::U32 { format!("n{bits}") } else { format!("{}_{bits:x}", spell(ty)) };
        if !self.declared.contains(&name) {
            let (float, double, [low, high]) =
                (f32::from_bits(bits as u32), f64::from_bits(bits), [bits as u32, (bits >> 32) as u32]);
            let value = match ty {
                Type::Bool => (bits != 0).to_string(),
                Type::U32 => format!("{bits}u"),
                Type::I32 => format!("i32({})", bits as i32),
                Type::F32 if float.is_normal() || bits == 0 => format!("{:e}f", f64::from(float)),
                Type::F64 if double.is_normal() || bits == 0 => format!("{double:e}lf"),
                // WGSL has no constant that is not finite, and may flush one that is subnormal.
                Type::F32 => format!("bitcast<f32>({bits:#x}u | zero)"),
                Type::F64 => self.call("join_f64", &[&format!("vec2u({low}u, {high}u | zero)")]),
                Type::U64 | Type::I64 => format!("vec2u({low}u, {high}u)"),
            };
            emit!(self.constants, "  let {name} = {value};");
            self.declared.insert(name.clone());
        }
        name
    }

    fn allow(&mut self, array: Array, element: Element) {
        self.elements.entry(array).and_modify(|known| *known = known.meet(element)).or_insert(element);
    }

    /// The start of a call that makes an access.
    fn access(&mut self, verb: Verb, place: &Place, bytes: u32, when: Reg) -> String {
        let accessor = Accessor { array: place.space.into(), verb, bytes };
        self.accessors.insert(accessor);
        self.allow(accessor.array, accessor.element());
        let start = if let Space::Shared(buffer) = place.space { self.program.buffers[buffer].start } else { 0 };
        let offset = self.constant((start + place.offset).into(), Type::U32);
        format!("{accessor}({}, {offset}, {}", self.word(place.address), self.word(when))
    }

    /// The arguments of an atomic function: a pointer, and then `operands`.
    fn atomic(&mut self, place: &Place, operands: &[Reg]) -> String {
        let (array, wide) = (Array::from(place.space), self.program.regs[operands[0]].width == Width::B64);
        self.allow(array, Element { words: 1 + u32::from(wide), atomic: true });
        let (address, shift) = (self.word(place.address), 2 + u32::from(wide));
        let mut arguments = format!("&{array}[({address} + {}u) >> {shift}u]", place.offset);
        for &operand in operands {
            let name = self.word(operand);
            arguments.extend([", ", &if wide { self.call("join_u64", &[&name]) } else { name }]);
        }
        arguments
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
                let (call, first) = (self.access(Verb::Load, place, *bytes, *when), to[0]);
                if to.len() == 1 {
                    return Some(format!("let {first} = {call});"));
                }
                let parts =
                    to.iter().zip("xyzw".chars()).map(|(reg, part)| format!(" let {reg} = {first}_all.{part};"));
                format!("let {first}_all = {call});{}", parts.collect::<String>())
            }
            Inst::Store { from, place, bytes, when, contended } => {
                let call = self.access(if *contended { Verb::Scatter } else { Verb::Store }, place, *bytes, *when);
                match &Vec::from_iter(from.iter().map(|&reg| self.word(reg)))[..] {
                    [word] => format!("{call}, {word});"),
                    words => format!("{call}, {}({}));", vector(words.len() as u32), words.join(", ")),
                }
            }
            Inst::Atomic { op, place, value, when, .. } => {
                let (arguments, (first, rest)) = (self.atomic(place, &[*value]), op.name().split_at(1));
                format!("if {} {{ atomic{}{rest}({arguments}); }}", self.word(*when), first.to_uppercase())
            }
            Inst::CompareSwap { old, swapped, place, expected, value } => {
                let (arguments, mut found) =
                    (self.atomic(place, &[*expected, *value]), format!("{old}_swap.old_value"));
                self.line(format!("let {old}_swap = atomicCompareExchangeWeak({arguments});"));
                if self.program.regs[*old].width == Width::B64 {
                    found = self.call("split_u64", &[&found]);
                }
                format!("let {old} = {found}; let {swapped} = {old}_swap.exchanged;")
            }
            Inst::Shuffle { to, from, mask } => {
                self.features.insert(Feature::Subgroups);
                format!("let {to} = subgroupShuffleXor({}, {mask}u);", self.word(*from))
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
            Inst::LoadMatrix { .. } | Inst::StoreMatrix { .. } | Inst::Mma { .. } | Inst::Async(_) | Inst::Use(_) => {
                unreachable!("WGSL has no warps")
            }
            Inst::CopyAsync { .. } | Inst::Commit | Inst::Wait { .. } => unreachable!("WGSL has one stage"),
        })
    }
}
