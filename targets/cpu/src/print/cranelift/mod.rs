//! Compiles the vector IR with Cranelift, for the rungs with 128-bit vectors.

mod expressions;

use std::collections::HashMap;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self as clif, AbiParam, AtomicRmwOp, Endianness, InstBuilder, MemFlagsData, Value, types};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use cranelift_module::{Linkage, Module, ModuleReloc, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use tilekiln_bundle::Arch;
use tilekiln_ir::BinaryOp;
use tilekiln_passes::stages;

use crate::vector::{Address, Function, Label, Lane, Memory, Reg, Stmt, Type};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub fn compile(functions: &[Function], arch: Arch, triple: &str) -> Result<Vec<u8>> {
    let mut flags = settings::builder();
    // The builder has shared and hoisted already. Cranelift's optimiser would reorder a dot's loads into spills.
    flags.set("opt_level", "none")?;
    // COFF has no table of addresses on aarch64. There a callee's address lies in the code, which the loader relocates.
    flags.set("is_pic", if arch == Arch::Aarch64 && triple.contains("-windows") { "false" } else { "true" })?;
    flags.set("enable_probestack", "true")?;
    flags.set("probestack_strategy", "inline")?;
    // build.rs runs unoptimised, where this check takes most of the time.
    flags.set("enable_verifier", "false")?;
    let flags = settings::Flags::new(flags);
    let isa = |extended: bool| -> Result<_> {
        let mut isa = cranelift_codegen::isa::lookup_by_name(triple)?;
        if arch == Arch::X86V2 {
            isa.enable("x86-64-v2")?;
        } else if extended {
            isa.enable("has_dotprod")?;
        }
        Ok(isa.finish(flags.clone())?)
    };
    let mut module = ObjectModule::new(ObjectBuilder::new(isa(false)?, "tilekiln", default_libcall_names())?);
    for function in functions {
        let mut context = module.make_context();
        context.func.signature.params = vec![AbiParam::new(types::I64); 4];
        context.func.signature.returns = vec![AbiParam::new(types::I32)];
        let id = module.declare_function(&function.symbol, Linkage::Export, &context.func.signature)?;
        let mut scratch = FunctionBuilderContext::new();
        let mut b = FunctionBuilder::new(&mut context.func, &mut scratch);
        let entry = b.create_block();
        b.append_block_params_for_function_params(entry);
        b.switch_to_block(entry);
        b.seal_block(entry);
        let (values, variables, labels) = Default::default();
        let mut printer = Printer { function, module: &mut module, b, entry, values, variables, labels };
        printer.find_variables(&function.body);
        printer.block(&function.body)?;
        printer.finish(0);
        let config = printer.module.target_config();
        printer.b.finalize(config);
        stages::listing("clif", &function.symbol, || context.func.display().to_string());
        context.set_disasm(stages::are_wanted());
        // A module has one set of features, and a function may have one more.
        let own = isa(function.feature.is_some())?;
        let compiled = context.compile(&*own, &mut Default::default()).map_err(|error| error.inner)?;
        stages::listing("asm", &function.symbol, || {
            let lines = compiled.vcode.iter().flat_map(|code| code.split_inclusive('\n'));
            lines.filter(|line| !line.trim_start().starts_with("unwind ")).collect()
        });
        let code = compiled.buffer.clone();
        let relocs = Vec::from_iter(code.relocs().iter().map(|at| ModuleReloc::from_mach_reloc(at, &context.func, id)));
        module.define_function_bytes(id, code.alignment.into(), code.data(), &relocs)?;
    }
    Ok(module.finish().emit()?)
}

struct Printer<'a> {
    function: &'a Function,
    module: &'a mut ObjectModule,
    b: FunctionBuilder<'a>,
    entry: clif::Block,
    values: HashMap<Reg, Value>,
    variables: HashMap<Reg, Variable>,
    labels: HashMap<Label, clif::Block>,
}

/// A scalar bool is a byte, 0 or 1. A vector of them has all ones or all zeros in each lane.
fn type_of(ty: Type) -> clif::Type {
    match (ty.lane, ty.vector) {
        (Lane::F32, true) => types::F32X4,
        (_, true) => types::I32X4,
        (Lane::Bool, _) => types::I8,
        (Lane::I32, _) => types::I32,
        (Lane::I64, _) => types::I64,
        (Lane::F32, _) => types::F32,
        (Lane::F64, _) => types::F64,
    }
}

fn unaligned() -> MemFlagsData {
    MemFlagsData::new().with_notrap()
}

impl Printer<'_> {
    fn ty(&self, reg: Reg) -> Type {
        self.function.regs[reg].ty
    }

    fn find_variables(&mut self, stmts: &[Stmt]) {
        for stmt in stmts {
            match stmt {
                Stmt::Assign(reg, _) if !self.variables.contains_key(reg) => {
                    let variable = self.b.declare_var(type_of(self.ty(*reg)));
                    self.variables.insert(*reg, variable);
                }
                Stmt::If(_, then, otherwise) => [then, otherwise].into_iter().for_each(|arm| self.find_variables(arm)),
                Stmt::Loop { body, .. } | Stmt::Block(_, body) | Stmt::Part(body) => self.find_variables(body),
                _ => {}
            }
        }
    }

    fn lanes(&mut self, ty: clif::Type, lanes: [u32; 4]) -> Value {
        let bytes: Vec<u8> = lanes.into_iter().flat_map(u32::to_le_bytes).collect();
        let constant = self.b.func.dfg.constants.insert(bytes.into());
        self.b.ins().vconst(ty, constant)
    }

    fn get(&mut self, reg: Reg) -> Value {
        let ty = self.ty(reg);
        match (self.function.regs[reg].constant, ty.lane) {
            (None, _) => self.variables.get(&reg).map_or_else(|| self.values[&reg], |&var| self.b.use_var(var)),
            (Some(bits), Lane::Bool) if ty.vector => self.lanes(types::I32X4, [(bits as u32).wrapping_neg(); 4]),
            (Some(bits), _) if ty.vector => self.lanes(type_of(ty), [bits as u32; 4]),
            (Some(bits), Lane::F32) => self.b.ins().f32const(Ieee32::with_bits(bits as u32)),
            (Some(bits), Lane::F64) => self.b.ins().f64const(Ieee64::with_bits(bits)),
            (Some(bits), _) => self.b.ins().iconst(type_of(ty), bits as i64),
        }
    }

    fn set(&mut self, reg: Reg, value: Value) {
        match self.variables.get(&reg) {
            Some(&variable) => self.b.def_var(variable, value),
            None => drop(self.values.insert(reg, value)),
        }
    }

    fn bitcast(&mut self, ty: clif::Type, value: Value) -> Value {
        if self.b.func.dfg.value_type(value) == ty {
            return value;
        }
        self.b.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    fn address(&mut self, address: Address) -> Value {
        let (base, index) = (self.get(address.base), address.index.map(|index| self.get(index)));
        index.map_or(base, |index| self.b.ins().iadd(base, index))
    }

    /// Continues in a block that has all its predecessors.
    fn enter(&mut self, block: clif::Block) {
        self.b.seal_block(block);
        self.b.switch_to_block(block);
    }

    /// Gives whatever follows a jump a block to stand in.
    fn enter_unreachable(&mut self) {
        let block = self.b.create_block();
        self.enter(block);
    }

    fn finish(&mut self, status: u32) {
        let status = self.b.ins().iconst(types::I32, i64::from(status));
        self.b.ins().return_(&[status]);
    }

    /// Prints statements, and jumps to `next` unless they leave by themselves.
    fn arm(&mut self, stmts: &[Stmt], next: clif::Block) -> Result<()> {
        self.block(stmts)?;
        self.b.ins().jump(next, &[]);
        Ok(())
    }

    fn block(&mut self, stmts: &[Stmt]) -> Result<()> {
        stmts.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<()> {
        match *stmt {
            Stmt::Let(reg, ref expr) => {
                let value = self.expr(self.ty(reg), expr)?;
                self.set(reg, value);
            }
            Stmt::Assign(variable, value) => {
                let value = self.get(value);
                self.set(variable, value);
            }
            Stmt::Store(memory, address, _, value) => self.store(memory, address, value),
            Stmt::CompareExchange { address, old, new, seen } => {
                let [address, old, new] = [address, old, new].map(|reg| self.get(reg));
                let value = self.b.ins().atomic_cas(MemFlagsData::trusted(), address, old, new);
                self.set(seen, value);
            }
            Stmt::Atomic(op, address, value) => {
                let op = match op {
                    BinaryOp::And => AtomicRmwOp::And,
                    BinaryOp::Or => AtomicRmwOp::Or,
                    BinaryOp::Xor => AtomicRmwOp::Xor,
                    _ => AtomicRmwOp::Add,
                };
                let (ty, address, value) = (type_of(self.ty(value)), self.get(address), self.get(value));
                self.b.ins().atomic_rmw(ty, MemFlagsData::trusted(), op, address, value);
            }
            Stmt::Prefetch(..) | Stmt::Fence => {}
            Stmt::If(condition, ref then, ref otherwise) => {
                let ([first, second, after], condition) =
                    ([(); 3].map(|()| self.b.create_block()), self.get(condition));
                self.b.ins().brif(condition, first, &[], second, &[]);
                for (block, stmts) in [(first, then), (second, otherwise)] {
                    self.enter(block);
                    self.arm(stmts, after)?;
                }
                self.enter(after);
            }
            Stmt::Loop { index, start, end, step, ref body } => {
                let ([head, after], [start, end]) =
                    ([(); 2].map(|()| self.b.create_block()), [start, end].map(|r| self.get(r)));
                let test = |this: &mut Self, value: Value| {
                    let more = this.b.ins().icmp(IntCC::SignedLessThan, value, end);
                    this.b.ins().brif(more, head, &[value.into()], after, &[]);
                };
                let current = self.b.append_block_param(head, types::I64);
                test(self, start);
                self.b.switch_to_block(head);
                self.set(index, current);
                self.block(body)?;
                let step = self.b.ins().iconst(types::I64, step);
                let next = self.b.ins().iadd(current, step);
                test(self, next);
                self.b.seal_block(head);
                self.enter(after);
            }
            Stmt::Block(label, ref body) => {
                let after = self.b.create_block();
                self.labels.insert(label, after);
                self.arm(body, after)?;
                self.enter(after);
            }
            Stmt::Part(ref body) => self.block(body)?,
            Stmt::Leave(label) => {
                self.b.ins().jump(self.labels[&label], &[]);
                self.enter_unreachable();
            }
            Stmt::Return(status) => {
                self.finish(status);
                self.enter_unreachable();
            }
        }
        Ok(())
    }

    fn store(&mut self, memory: Memory, address: Address, reg: Reg) {
        let (pointer, mut value) = (self.address(address), self.get(reg));
        let narrow = match memory {
            Memory::Full => None,
            Memory::I8 | Memory::U8 => Some(types::I8),
            _ => Some(types::I16),
        };
        match narrow {
            Some(narrow) if self.ty(reg).vector => {
                let size = narrow.bytes() as u8;
                let packed =
                    self.shuffle(value, value, std::array::from_fn(|at| (at as u8 / size * 4 + at as u8 % size) % 16));
                let packed = self.bitcast(if size == 1 { types::I32X4 } else { types::I64X2 }, packed);
                value = self.b.ins().extractlane(packed, 0);
            }
            Some(narrow) => value = self.b.ins().ireduce(narrow, value),
            None => {}
        }
        self.b.ins().store(unaligned(), value, pointer, address.offset);
    }

    fn load(&mut self, ty: Type, memory: Memory, address: Address) -> Value {
        let (pointer, flags, offset) = (self.address(address), unaligned(), address.offset);
        let ins = self.b.ins();
        match (memory, ty.vector) {
            (Memory::Full, _) => ins.load(type_of(ty), flags, pointer, offset),
            (Memory::I8, false) => ins.sload8(types::I32, flags, pointer, offset),
            (Memory::U8, false) => ins.uload8(types::I32, flags, pointer, offset),
            (Memory::I16, false) => ins.sload16(types::I32, flags, pointer, offset),
            (Memory::I16, true) => ins.sload16x4(flags, pointer, offset),
            (Memory::U16 | Memory::Half, false) => ins.uload16(types::I32, flags, pointer, offset),
            (Memory::U16 | Memory::Half, true) => ins.uload16x4(flags, pointer, offset),
            (Memory::I8 | Memory::U8, true) => {
                let word = ins.load(types::I32, flags, pointer, offset);
                let word = self.b.ins().scalar_to_vector(types::I32X4, word);
                let bytes = self.bitcast(types::I8X16, word);
                let widen = |this: &mut Self, value| match memory {
                    Memory::I8 => this.b.ins().swiden_low(value),
                    _ => this.b.ins().uwiden_low(value),
                };
                let shorts = widen(self, bytes);
                widen(self, shorts)
            }
        }
    }

    fn shuffle(&mut self, a: Value, b: Value, bytes: [u8; 16]) -> Value {
        let [a, b] = [a, b].map(|value| self.bitcast(types::I8X16, value));
        let mask = self.b.func.dfg.immediates.push(bytes[..].into());
        self.b.ins().shuffle(a, b, mask)
    }
}
