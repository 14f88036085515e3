//! Prints PTX.

mod asynchronous;

use tilekiln_bundle::{TensorMap, Word};
use tilekiln_ir::{BinaryOp, CompareOp, DType};

use super::emit;
use crate::simt::{Def, Inst, Op, Place, Program, Reg, Space, Type, Width};

/// The module's text, and the lowest `.version` that has all of its instructions.
pub fn print(program: &Program, entry: &str, capability: u32) -> (String, (u8, u8)) {
    let mut printer = Printer {
        program,
        text: String::new(),
        names: vec![String::new(); program.regs.len()],
        counts: [0; 3],
        labels: 0,
        loops: Vec::new(),
        matrices: false,
    };
    printer.block(&program.body);
    let ((major, minor), only) = match capability {
        90.. => ((8, 0), "a"),
        80.. => ((7, 0), ""),
        _ => ((6, if printer.matrices { 5 } else { 3 }), ""),
    };
    let mut text = format!(".version {major}.{minor}\n.target sm_{capability}{only}\n.address_size 64\n\n");
    if program.shared > 0 {
        let alignment = program.buffers.values().map(|extent| extent.alignment).fold(128, u32::max);
        emit!(text, ".extern .shared .align {alignment} .b8 tiles[];\n");
    }
    let param = |(number, word): (usize, &Word)| match word {
        Word::TensorMap(_) => format!("\n\t.param .align 64 .b8 word{number}[{}]", TensorMap::BYTES),
        _ => format!("\n\t.param .u64 word{number}"),
    };
    let params: Vec<String> = program.words.iter().enumerate().map(param).collect();
    emit!(text, ".visible .entry {entry}({}\n)", params.join(","));
    emit!(text, ".maxntid {}, 1, 1", program.threads + program.producers);
    if program.producers > 0 {
        // Otherwise ptxas may spill to make room for a second workgroup.
        emit!(text, ".minnctapersm 1");
    }
    program.registers.iter().for_each(|registers| emit!(text, ".maxnreg {registers}"));
    emit!(text, "{{");
    let [bools, words, pairs] = printer.counts.map(|count| count + 1);
    emit!(text, "\t.reg .pred %p<{bools}>;\n\t.reg .b16 %h<2>;\n\t.reg .b32 %r<{words}>;\n\t.reg .b64 %rd<{pairs}>;");
    if program.shared > 0 {
        emit!(text, "\t.reg .b32 %tiles;\n\tmov.u32 %tiles, tiles;");
    }
    emit!(text, "{}\tret;\n}}", printer.text);
    (text, (major, minor))
}

struct Printer<'a> {
    program: &'a Program,
    text: String,
    names: Vec<String>,
    /// How many registers of each width have names. Number 0 is for use within one statement.
    counts: [u32; 3],
    labels: u32,
    /// The labels of the enclosing loops.
    loops: Vec<u32>,
    matrices: bool,
}

fn suffix(ty: Type) -> &'static str {
    ["pred", "u32", "s32", "f32", "u64", "s64", "f64"][ty as usize]
}

fn bits(width: Width) -> &'static str {
    ["pred", "b32", "b64"][width as usize]
}

fn element(dtype: DType) -> &'static str {
    match dtype {
        DType::I8 => "s8",
        DType::F32 => "tf32",
        other => other.name(),
    }
}

impl Printer<'_> {
    /// A register's name. A constant is moved into a new register each time, as any operand may be a register.
    fn name(&mut self, reg: Reg) -> String {
        let known = &self.names[reg.as_u32() as usize];
        if !known.is_empty() {
            return known.clone();
        }
        let width = self.program.regs[reg].width;
        self.counts[width as usize] += 1;
        let name = format!("{}{}", ["%p", "%r", "%rd"][width as usize], self.counts[width as usize]);
        match self.program.constant(reg) {
            Some(value) => emit!(self.text, "\tmov.{} {name}, {value};", bits(width)),
            None => self.names[reg.as_u32() as usize] = name.clone(),
        }
        name
    }

    /// An operand of type `ty` that may be an immediate.
    fn operand(&mut self, reg: Reg, ty: Type) -> String {
        match (self.program.constant(reg), ty) {
            (None, _) | (_, Type::Bool) => self.name(reg),
            (Some(value), Type::F32) => format!("0f{value:08X}"),
            (Some(value), Type::F64) => format!("0d{value:016X}"),
            (Some(value), Type::I32) => (value as i32).to_string(),
            (Some(value), _) if value < 1 << 16 => value.to_string(),
            (Some(value), _) => format!("{value:#x}"),
        }
    }

    fn vector(&mut self, regs: &[Reg]) -> String {
        format!("{{{}}}", regs.iter().map(|&reg| self.name(reg)).collect::<Vec<_>>().join(", "))
    }

    /// The type and the data of an access.
    fn data(&mut self, regs: &[Reg], bytes: u32) -> (String, String) {
        match regs {
            [reg] => (format!("{}{}", if bytes < 4 { 'u' } else { 'b' }, bytes * 8), self.name(*reg)),
            _ => (format!("v{}.b32", regs.len()), self.vector(regs)),
        }
    }

    /// The state space and the address of an access.
    fn place(&mut self, place: &Place) -> (&'static str, String) {
        let address = self.name(place.address);
        match place.space {
            Space::Global(_) => ("global", format!("[{address}+{}]", place.offset)),
            Space::Shared(buffer) => {
                emit!(self.text, "\tadd.u32 %r0, %tiles, {address};");
                ("shared", format!("[%r0+{}]", self.program.buffers[buffer].start + place.offset))
            }
        }
    }

    fn guard(&mut self, when: Reg) -> String {
        if self.program.constant(when) == Some(1) { String::new() } else { format!("@{} ", self.name(when)) }
    }

    fn label(&mut self) -> u32 {
        self.labels += 1;
        self.labels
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
                    self.pure(*reg, op, ty, &operands);
                }
            }
            Inst::Copy { to, from } | Inst::Agree { to, from } => {
                let width = self.program.regs[*to].width;
                let (to, from) = (self.name(*to), self.operand(*from, width.unsigned()));
                emit!(self.text, "\tmov.{} {to}, {from};", bits(width));
            }
            Inst::Load { to, place, bytes, when } => {
                let guard = self.guard(*when);
                for &reg in to.iter().filter(|_| !guard.is_empty()) {
                    let name = self.name(reg);
                    emit!(self.text, "\tmov.b32 {name}, 0;");
                }
                let ((ty, data), (space, address)) = (self.data(to, *bytes), self.place(place));
                emit!(self.text, "\t{guard}ld.{space}.{ty} {data}, {address};");
            }
            Inst::Store { from, place, bytes, when, contended } => {
                let (guard, (ty, data), (space, address)) =
                    (self.guard(*when), self.data(from, *bytes), self.place(place));
                // Racing weak stores are undefined, while of relaxed ones one wins.
                let order = if *contended { ".relaxed.gpu" } else { "" };
                if *contended && *bytes == 8 {
                    emit!(self.text, "\tmov.b64 %rd0, {data};\n\t{guard}st{order}.{space}.b64 {address}, %rd0;");
                } else {
                    emit!(self.text, "\t{guard}st{order}.{space}.{ty} {address}, {data};");
                }
            }
            Inst::Atomic { op, ty, place, value, when } => {
                let ty = match op {
                    BinaryOp::Min | BinaryOp::Max => suffix(*ty),
                    BinaryOp::Add => suffix(if ty.is_signed() { ty.width().unsigned() } else { *ty }),
                    _ => bits(ty.width()),
                };
                let (guard, value, (space, address)) = (self.guard(*when), self.name(*value), self.place(place));
                emit!(self.text, "\t{guard}red.{space}.{}.{ty} {address}, {value};", op.name());
            }
            Inst::CompareSwap { old, swapped, place, expected, value } => {
                let ty = bits(self.program.regs[*old].width);
                let [old, swapped, expected, value] = [old, swapped, expected, value].map(|&reg| self.name(reg));
                let (space, address) = self.place(place);
                emit!(self.text, "\tatom.{space}.cas.{ty} {old}, {address}, {expected}, {value};");
                emit!(self.text, "\tsetp.eq.{ty} {swapped}, {old}, {expected};");
            }
            Inst::Shuffle { to, from, mask } => {
                let (to, from) = (self.name(*to), self.name(*from));
                emit!(self.text, "\tshfl.sync.bfly.b32 {to}, {from}, {mask}, 31, -1;");
            }
            Inst::LoadMatrix { to, place, transposed } => {
                self.matrices = true;
                let (count, data, (_, address)) = (to.len(), self.vector(to), self.place(place));
                let turn = if *transposed { ".trans" } else { "" };
                emit!(self.text, "\tldmatrix.sync.aligned.m8n8.x{count}{turn}.shared.b16 {data}, {address};");
            }
            Inst::StoreMatrix { from, place } => {
                let (count, data, (_, address)) = (from.len(), self.vector(from), self.place(place));
                emit!(self.text, "\tstmatrix.sync.aligned.m8n8.x{count}.shared.b16 {address}, {data};");
            }
            Inst::Mma { shape, factors, to, from } => {
                self.matrices = true;
                let (sum, [left, right]) = (if factors[0].is_int() { "s32" } else { "f32" }, factors.map(element));
                let [d, a, b, c] = [to, &from[0], &from[1], &from[2]].map(|regs| self.vector(regs));
                let shape = format!("m{}n8k{}", shape.rows, shape.depth);
                emit!(self.text, "\tmma.sync.aligned.{shape}.row.col.{sum}.{left}.{right}.{sum} {d}, {a}, {b}, {c};");
            }
            Inst::CopyAsync { to, from, bytes, when, active } => {
                let (guard, when) = (self.guard(*active), self.name(*when));
                let ((_, from), (_, to)) = (self.place(from), self.place(to));
                let cache = if *bytes == 16 { "cg" } else { "ca" };
                self.counts[Width::B32 as usize] += 1;
                let size = self.counts[Width::B32 as usize];
                emit!(self.text, "\tselp.b32 %r{size}, {bytes}, 0, {when};");
                emit!(self.text, "\t{guard}cp.async.{cache}.shared.global {to}, {from}, {bytes}, %r{size};");
            }
            Inst::Commit => emit!(self.text, "\tcp.async.commit_group;"),
            Inst::Wait { pending, .. } => emit!(self.text, "\tcp.async.wait_group {pending};"),
            Inst::Async(inst) => self.asynchronous(inst),
            Inst::Use(_) | Inst::Touch(_) => {}
            Inst::Barrier { .. } if self.program.producers > 0 => {
                emit!(self.text, "\tbar.sync 1, {};", self.program.threads)
            }
            Inst::Barrier { .. } => emit!(self.text, "\tbar.sync 0;"),
            Inst::If(condition, [then, otherwise]) => {
                let (condition, label) = (self.name(*condition), self.label());
                emit!(self.text, "\t@!{condition} bra $else{label};");
                self.block(then);
                if otherwise.is_empty() {
                    emit!(self.text, "$else{label}:");
                } else {
                    emit!(self.text, "\tbra $end{label};\n$else{label}:");
                    self.block(otherwise);
                    emit!(self.text, "$end{label}:");
                }
            }
            Inst::Loop(body) => {
                let label = self.label();
                self.loops.push(label);
                // The lowering has unrolled all that it wants to. More would cost registers.
                emit!(self.text, "$loop{label}:\n\t.pragma \"nounroll\";");
                self.block(body);
                emit!(self.text, "\tbra $loop{label};\n$end{label}:");
                self.loops.pop();
            }
            Inst::Break => emit!(self.text, "\tbra $end{};", self.loops[self.loops.len() - 1]),
            Inst::Continue => emit!(self.text, "\tbra $loop{};", self.loops[self.loops.len() - 1]),
            Inst::Return => emit!(self.text, "\tret;"),
        }
    }

    fn pure(&mut self, reg: Reg, op: Op, ty: Type, operands: &[Reg]) {
        let to = self.name(reg);
        let (float, typed, untyped) = (ty.is_float(), suffix(ty), bits(ty.width()));
        let mut list: Vec<String> = Vec::with_capacity(3);
        for (position, &operand) in operands.iter().enumerate() {
            list.push(match (op, position) {
                (Op::Shl | Op::Shr, 1) => self.operand(operand, Type::U32),
                (Op::Select, 0) | (Op::JoinWords | Op::RoundPair(_), _) => self.name(operand),
                _ if operands.len() == 1 => self.name(operand),
                _ => self.operand(operand, ty),
            });
        }
        let axis = |number: u8| ['x', 'y', 'z'][number as usize];
        let (name, kind) = match op {
            Op::Add => (if float { "add.rn" } else { "add" }, typed),
            Op::Sub => (if float { "sub.rn" } else { "sub" }, typed),
            Op::Mul => (if float { "mul.rn" } else { "mul.lo" }, typed),
            Op::Div => (if float { "div.rn" } else { "div" }, typed),
            Op::MulHigh => ("mul.hi", typed),
            Op::MulWide => ("mul.wide", typed),
            Op::Fma => ("fma.rn", typed),
            Op::Dot4([a, b]) => ("dp4a", [["u32.u32", "u32.s32"], ["s32.u32", "s32.s32"]][a as usize][b as usize]),
            Op::Min => ("min", typed),
            Op::Max => ("max", typed),
            Op::MinNan => ("min.NaN", typed),
            Op::MaxNan => ("max.NaN", typed),
            Op::And => ("and", untyped),
            Op::Or => ("or", untyped),
            Op::Xor => ("xor", untyped),
            Op::Shl => ("shl", untyped),
            Op::Shr => ("shr", typed),
            Op::Neg => ("neg", typed),
            Op::Abs => ("abs", typed),
            Op::Compare(CompareOp::Ne) if float => ("setp.neu", typed),
            Op::Compare(op) => (["setp.eq", "setp.ne", "setp.lt", "setp.le", "setp.gt", "setp.ge"][op as usize], typed),
            Op::Unordered => ("setp.nan", typed),
            Op::Sqrt => ("sqrt.rn", typed),
            Op::Rsqrt => ("rsqrt.approx", typed),
            Op::Exp2 => ("ex2.approx.ftz", typed),
            Op::Reciprocal => ("rcp.approx.ftz", typed),
            Op::Global => ("cvta.to.global", typed),
            Op::Low => ("cvt.u32", typed),
            Op::Select => return emit!(self.text, "\tselp.{untyped} {to}, {}, {}, {};", list[1], list[2], list[0]),
            Op::Word(number) => return emit!(self.text, "\tld.param.u64 {to}, [word{number}];"),
            Op::Map(number) => return emit!(self.text, "\tmov.u64 {to}, word{number};\n\tcvta.param.u64 {to}, {to};"),
            Op::Shared(buffer) => {
                return emit!(self.text, "\tadd.u32 {to}, %tiles, {};", self.program.buffers[buffer].start);
            }
            Op::Warp => {
                emit!(self.text, "\tmov.u32 %r0, %tid.x;\n\tshr.u32 %r0, %r0, 5;");
                return emit!(self.text, "\tshfl.sync.idx.b32 {to}, %r0, 0, 31, -1;");
            }
            Op::Thread => return emit!(self.text, "\tmov.u32 {to}, %tid.x;"),
            Op::Group(number) => return emit!(self.text, "\tmov.u32 {to}, %ctaid.{};", axis(number)),
            Op::Groups(number) => return emit!(self.text, "\tmov.u32 {to}, %nctaid.{};", axis(number)),
            _ => return self.conversion(&to, op, ty, &list),
        };
        emit!(self.text, "\t{name}.{kind} {to}, {};", list.join(", "));
    }

    fn conversion(&mut self, to: &str, op: Op, ty: Type, list: &[String]) {
        let (from, a, b) = (suffix(ty), &list[0], &list[list.len() - 1]);
        match op {
            Op::Convert(into) => {
                let rounding = match (ty.is_float(), into.is_float()) {
                    (true, false) => ".rzi",
                    (false, true) => ".rn",
                    _ if ty == Type::F64 => ".rn",
                    _ => "",
                };
                emit!(self.text, "\tcvt{rounding}.{}.{from} {to}, {a};", suffix(into));
            }
            Op::Floor => emit!(self.text, "\tcvt.rmi.{from}.{from} {to}, {a};"),
            Op::Ceil => emit!(self.text, "\tcvt.rpi.{from}.{from} {to}, {a};"),
            Op::Trunc => emit!(self.text, "\tcvt.rzi.{from}.{from} {to}, {a};"),
            Op::RoundEven => emit!(self.text, "\tcvt.rni.{from}.{from} {to}, {a};"),
            Op::Extract(start, length) => emit!(self.text, "\tbfe.{from} {to}, {a}, {start}, {length};"),
            Op::JoinBytes => emit!(self.text, "\tprmt.b32 {to}, {a}, {b}, 0x0040;"),
            Op::JoinHalves => emit!(self.text, "\tprmt.b32 {to}, {a}, {b}, 0x5410;"),
            Op::JoinWords => emit!(self.text, "\tmov.b64 {to}, {{{a}, {b}}};"),
            Op::High => emit!(self.text, "\tmov.b64 {{%r0, {to}}}, {a};"),
            Op::FromHalf => emit!(self.text, "\tcvt.u16.u32 %h0, {a};\n\tcvt.f32.f16 {to}, %h0;"),
            Op::Round(dtype) => emit!(self.text, "\tcvt.rn.{dtype}.f32 %h0, {a};\n\tcvt.u32.u16 {to}, %h0;"),
            Op::RoundPair(dtype) => emit!(self.text, "\tcvt.rn.{dtype}x2.f32 {to}, {b}, {a};"),
            _ => unreachable!("`pure` prints {op:?}"),
        }
    }
}
