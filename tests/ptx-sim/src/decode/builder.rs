//! Resolves a kernel's names: registers to slots, variables to addresses, labels to instructions.

use std::collections::HashMap;

use super::Decoded;
use crate::ParseError;
use crate::memory::MOST_INSTRUCTIONS;
use crate::program::{Instruction, Op, Preset, Program, SHARED_START, Slot, Space};
use crate::syntax::Header;
use crate::types::{Type, U32};

#[derive(Clone, Copy)]
pub struct Variable<'a> {
    pub name: &'a str,
    pub storage: Storage,
    pub size: usize,
    pub alignment: usize,
}

#[derive(Clone, Copy)]
pub enum Storage {
    /// With its index among the module's globals.
    Global(usize),
    Shared,
    DynamicShared,
    Local,
    Parameter,
}

/// What a name stands for.
#[derive(Clone, Copy)]
pub enum Named {
    Register(Slot, Type),
    Special(Slot, Type),
    /// The slot holds the variable's address in its space.
    Variable(Slot, Space),
}

#[derive(Default)]
struct Scope<'a> {
    parent: Option<usize>,
    names: HashMap<&'a str, Named>,
    /// Declarations such as `%r<9>`, whose registers get slots when first used.
    families: HashMap<&'a str, (u32, Type)>,
    /// Variables get their places when first used, since a kernel pays only for the shared ones that it uses.
    unplaced: HashMap<&'a str, Variable<'a>>,
    labels: HashMap<&'a str, u32>,
}

pub struct Builder<'a> {
    pub program: Program,
    pub(super) header: Header,
    scopes: Vec<Scope<'a>>,
    current: usize,
    presets: HashMap<Preset, Slot>,
    /// Each branch, with the scope and the name of its label.
    branches: Vec<(usize, usize, &'a str)>,
    dynamic_alignment: usize,
    carry: Option<Slot>,
}

impl<'a> Builder<'a> {
    pub fn new(name: &str, header: Header) -> Self {
        let mut builder = Builder {
            program: Program { name: name.into(), max_threads: 1024, ..Program::default() },
            header,
            scopes: vec![Scope::default()],
            current: 0,
            presets: HashMap::new(),
            branches: Vec::new(),
            dynamic_alignment: 1,
            carry: None,
        };
        // These two become `ZERO` and `SINK`.
        builder.preset(Preset::Constant(0));
        builder.slot("_");
        builder
    }

    pub fn open_scope(&mut self) {
        self.scopes.push(Scope { parent: Some(self.current), ..Scope::default() });
        self.current = self.scopes.len() - 1;
    }

    pub fn close_scope(&mut self) {
        self.current = self.scopes[self.current].parent.unwrap_or(0);
    }

    pub fn declare_registers(&mut self, name: &'a str, count: Option<u32>, of: Type) -> Decoded<()> {
        let earlier = match count {
            Some(count) => self.scopes[self.current].families.insert(name, (count, of)).is_some(),
            None => {
                let register = Named::Register(self.slot(name), of);
                self.scopes[self.current].names.insert(name, register).is_some()
            }
        };
        declared_once(name, earlier)
    }

    pub fn declare_variable(&mut self, variable: Variable<'a>) -> Decoded<()> {
        let earlier = if let Storage::Parameter = variable.storage {
            let placed = self.place(variable);
            self.scopes[self.current].names.insert(variable.name, placed).is_some()
        } else {
            self.scopes[self.current].unplaced.insert(variable.name, variable).is_some()
        };
        declared_once(variable.name, earlier)
    }

    pub fn declare_label(&mut self, name: &'a str) -> Decoded<()> {
        let here = self.program.instructions.len() as u32;
        declared_once(name, self.scopes[self.current].labels.insert(name, here).is_some())
    }

    /// Ends the kernel at its closing brace, on `line`.
    pub fn finish(mut self, line: u32) -> Result<Program, ParseError> {
        self.program.instructions.push(Instruction { line, guard: None, op: Op::Exit });
        if self.program.instructions.len() > MOST_INSTRUCTIONS {
            return Err(ParseError { line, message: format!("the kernel has over {MOST_INSTRUCTIONS} instructions") });
        }
        for (index, scope, label) in self.branches {
            let branch = &mut self.program.instructions[index];
            let mut outwards = std::iter::successors(Some(scope), |&scope| self.scopes[scope].parent);
            let target = outwards.find_map(|scope| self.scopes[scope].labels.get(label));
            let missing = || ParseError { line: branch.line, message: format!("there is no label `{label}`") };
            branch.op = Op::Branch(*target.ok_or_else(missing)?);
        }
        self.program.dynamic_offset = self.program.shared_bytes.next_multiple_of(self.dynamic_alignment);
        Ok(self.program)
    }

    /// The next instruction, as a branch whose target [`Self::finish`] fills in.
    pub(super) fn branch(&mut self, label: &'a str) -> Op {
        self.branches.push((self.program.instructions.len(), self.current, label));
        Op::Branch(0)
    }

    pub(super) fn preset(&mut self, preset: Preset) -> Slot {
        if let Some(&slot) = self.presets.get(&preset) {
            return slot;
        }
        let slot = self.slot("");
        self.presets.insert(preset, slot);
        self.program.presets.push((slot, preset));
        slot
    }

    pub(super) fn carry(&mut self) -> Slot {
        let slot = self.carry.unwrap_or_else(|| self.slot("the carry flag"));
        *self.carry.insert(slot)
    }

    pub(super) fn resolve(&mut self, name: &'a str) -> Decoded<Named> {
        let stem = name.trim_end_matches(|last: char| last.is_ascii_digit());
        let mut next = Some(self.current);
        while let Some(index) = next {
            let scope = &self.scopes[index];
            next = scope.parent;
            if let Some(&named) = scope.names.get(name) {
                return Ok(named);
            }
            let member = (stem.len()..name.len()).find_map(|split| {
                let &(count, of) = scope.families.get(&name[..split])?;
                (name[split..].parse::<u32>().ok()? < count).then_some(of)
            });
            let named = match (member, scope.unplaced.get(name)) {
                (Some(of), _) => Named::Register(self.slot(name), of),
                (None, Some(&variable)) => self.place(variable),
                (None, None) => continue,
            };
            self.scopes[index].names.insert(name, named);
            return Ok(named);
        }
        let preset = special(name).ok_or_else(|| format!("`{name}` is not declared"))?;
        Ok(Named::Special(self.preset(preset), U32))
    }

    fn slot(&mut self, name: &str) -> Slot {
        self.program.slots.push(name.into());
        self.program.slots.len() as Slot - 1
    }

    fn place(&mut self, Variable { storage, size, alignment, .. }: Variable<'a>) -> Named {
        let append = |end: &mut usize| {
            let start = end.next_multiple_of(alignment);
            *end = start + size;
            start as u64
        };
        let (preset, space) = match storage {
            Storage::Global(index) => (Preset::Global(index), Space::Global),
            Storage::Shared => (Preset::Constant(SHARED_START + append(&mut self.program.shared_bytes)), Space::Shared),
            Storage::Local => (Preset::Constant(append(&mut self.program.local_bytes)), Space::Local),
            Storage::DynamicShared => {
                self.dynamic_alignment = self.dynamic_alignment.max(alignment);
                (Preset::DynamicShared, Space::Shared)
            }
            Storage::Parameter => {
                let mut end = self.program.parameters.last().map_or(0, |last| last.end);
                let start = append(&mut end);
                self.program.parameters.push(start as usize..end);
                (Preset::Constant(start), Space::Parameter)
            }
        };
        Named::Variable(self.preset(preset), space)
    }
}

fn declared_once(name: &str, earlier: bool) -> Decoded<()> {
    if earlier { Err(format!("`{name}` is declared twice")) } else { Ok(()) }
}

fn special(name: &str) -> Option<Preset> {
    if let Some((vector, axis)) = name.split_once('.') {
        let axis = ["x", "y", "z"].iter().position(|&known| known == axis)?;
        return match vector {
            "%tid" => Some(Preset::Thread(axis)),
            "%ntid" => Some(Preset::BlockSize(axis)),
            "%ctaid" => Some(Preset::Block(axis)),
            "%nctaid" => Some(Preset::GridSize(axis)),
            _ => None,
        };
    }
    Some(match name {
        "%laneid" => Preset::Lane,
        "%warpid" => Preset::Warp,
        "%lanemask_lt" => Preset::LaneMask([true, false, false]),
        "%lanemask_le" => Preset::LaneMask([true, true, false]),
        "%lanemask_eq" => Preset::LaneMask([false, true, false]),
        "%lanemask_ge" => Preset::LaneMask([false, true, true]),
        "%lanemask_gt" => Preset::LaneMask([false, false, true]),
        "%dynamic_smem_size" => Preset::DynamicSharedSize,
        "WARP_SZ" => Preset::Constant(32),
        _ => return None,
    })
}
