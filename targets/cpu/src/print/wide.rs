//! Prints the vector IR as `no_std` Rust over x86 intrinsics, for the vectors that Cranelift lacks.
//!
//! In the templates, `@` stands for the intrinsics' prefix. What differs by more than that is in the `.rs.in` files.

use std::collections::BTreeSet;

use super::spelling::{compare, memory_name, products, scalar_binary, splat, type_name, unary};
use crate::rung::Rung;
use crate::vector::{Address, Binary, Expr, Function, Lane, Memory, Mode, Reg, Stmt, Type, inputs};

/// `intrinsics` is one more prelude, whose definitions hide the real intrinsics.
pub fn print(functions: &[Function], rung: Rung, intrinsics: Option<&str>) -> String {
    let bits = rung.lanes * 32;
    let own = if bits == 512 { include_str!("x86_64_v4.rs.in") } else { include_str!("x86_64_v3.rs.in") };
    let mut items = BTreeSet::new();
    for function in functions {
        let vnni = function.feature.is_some() && intrinsics.is_none();
        let attribute = if vnni { "#[target_feature(enable = \"avx512vnni\")]" } else { "" };
        let mut printer =
            Printer { function, bits, attribute, parts: 0, text: String::new(), constants: BTreeSet::new(), items };
        let head = format!("pub unsafe extern \"C\" fn {}(p0: i64, p1: i64, p2: i64, p3: i64)", function.symbol);
        printer.function(&format!("#[no_mangle] {head}"), &function.body);
        items = printer.items;
    }
    let source: String = items.into_iter().collect();
    let spell = |text: &str| text.replace('@', &format!("_mm{bits}"));
    with_helpers(spell(&source), &spell(&[include_str!("x86_64.rs.in"), own, intrinsics.unwrap_or_default()].concat()))
}

/// Adds the preludes, without the helpers that nothing calls. rustc would check those too, for every kernel.
fn with_helpers(mut source: String, preludes: &str) -> String {
    const HELPER: &str = "#[inline(always)] unsafe fn ";
    let (mut head, mut helpers) = (String::new(), Vec::<String>::new());
    for line in preludes.split_inclusive('\n') {
        match (line.strip_prefix(HELPER), helpers.last_mut()) {
            (Some(helper), _) => helpers.push(helper.to_owned()),
            (None, Some(helper)) if line.starts_with([' ', '}']) => *helper += line,
            _ => head += line,
        }
    }
    let mut unread = 0;
    while unread < source.len() {
        let called =
            |helper: &mut String| helper.split(['(', '<']).next().is_some_and(|name| source[unread..].contains(name));
        let added: String = helpers.extract_if(.., called).map(|helper| HELPER.to_owned() + &helper).collect();
        unread = source.len();
        source += &added;
    }
    head + &source
}

struct Printer<'a> {
    function: &'a Function,
    bits: u32,
    /// What stands before each of its functions.
    attribute: &'static str,
    parts: u32,
    text: String,
    /// The constants that have been named, which are defined at the top of the function.
    constants: BTreeSet<Reg>,
    /// The finished functions, and the declarations of imports.
    items: BTreeSet<String>,
}

impl Printer<'_> {
    fn ty(&self, reg: Reg) -> Type {
        self.function.regs[reg].ty
    }

    fn name(&mut self, reg: Reg) -> String {
        self.constants.extend(self.function.regs[reg].constant.map(|_| reg));
        reg.to_string()
    }

    /// A vector as `F`, which is how the helpers that only move bits take it.
    fn as_floats(&mut self, reg: Reg) -> String {
        let name = self.name(reg);
        if self.ty(reg).lane == Lane::F32 { name } else { format!("transmute::<I, F>({name})") }
    }

    fn constant(&self, reg: Reg) -> String {
        let (ty, bits) = (self.ty(reg), self.function.regs[reg].constant.unwrap_or(0));
        let scalar = match ty.lane {
            Lane::Bool => (bits != 0).to_string(),
            Lane::I32 => format!("{}i32", bits as i32),
            Lane::I64 => format!("{}i64", bits as i64),
            Lane::F32 => format!("transmute::<u32, f32>({bits:#x})"),
            Lane::F64 => format!("transmute::<u64, f64>({bits:#x})"),
        };
        format!("let {reg} = {};\n", if ty.vector { splat(ty.lane, &scalar) } else { scalar })
    }

    fn address(&mut self, address: Address) -> String {
        let (base, offset) = (self.name(address.base), address.offset);
        match address.index.map(|index| self.name(index)) {
            Some(index) => format!("at({base}, {index} + {offset})"),
            None => format!("at({base}, {offset})"),
        }
    }

    fn line(&mut self, line: String) {
        self.text += &line;
        self.text.push('\n');
    }

    /// Adds a function that returns a status.
    fn function(&mut self, head: &str, body: &[Stmt]) {
        let outer = (std::mem::take(&mut self.text), std::mem::take(&mut self.constants));
        self.block(body);
        let constants: String = self.constants.iter().map(|&reg| self.constant(reg)).collect();
        self.items.insert(format!("{}{head} -> u32 {{\n{constants}{}0\n}}\n", self.attribute, self.text));
        (self.text, self.constants) = outer;
    }

    /// The time that rustc takes over a function grows faster than its length, so a part is printed apart.
    fn part(&mut self, body: &[Stmt]) {
        let Some(inputs) = inputs(self.function, body) else { return self.block(body) };
        self.parts += 1;
        let name = format!("{}_part_{}", self.function.symbol, self.parts);
        let params = Vec::from_iter(inputs.iter().map(|&reg| format!("{reg}: {}", type_name(self.ty(reg))))).join(", ");
        self.function(&format!("#[inline(never)] unsafe fn {name}({params})"), body);
        let arguments = Vec::from_iter(inputs.iter().map(Reg::to_string)).join(", ");
        self.line(format!("let status = {name}({arguments});\nif status != 0 {{ return status; }}"));
    }

    fn block(&mut self, stmts: &[Stmt]) {
        stmts.iter().for_each(|stmt| self.stmt(stmt));
    }

    fn nested(&mut self, head: String, body: &[Stmt]) {
        self.line(head + " {");
        self.block(body);
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let atomic = |this: &mut Self, pointer, value| {
            format!("(*({} as *const Atomic{}))", this.name(pointer), type_name(this.ty(value)).to_uppercase())
        };
        let line = match *stmt {
            Stmt::Let(reg, ref expr) => {
                let mutable = if matches!(expr, Expr::Copy(_) | Expr::Load(..)) { "mut " } else { "" };
                format!("let {mutable}{reg}: {} = {};", type_name(self.ty(reg)), self.expr(self.ty(reg), expr))
            }
            Stmt::Assign(variable, value) => format!("{variable} = {};", self.name(value)),
            Stmt::Store(memory, address, mode, value) => self.store(memory, address, mode, value) + ";",
            Stmt::CompareExchange { address, old, new, seen } => {
                let (cell, old, new) = (atomic(self, address, old), self.name(old), self.name(new));
                format!("let (Ok({seen}) | Err({seen})) = {cell}.compare_exchange({old}, {new}, Relaxed, Relaxed);")
            }
            Stmt::Atomic(op, address, value) => {
                format!("{}.fetch_{}({}, Relaxed);", atomic(self, address, value), op.name(), self.name(value))
            }
            Stmt::Prefetch(address, level) => {
                format!("_mm_prefetch::<_MM_HINT_T{}>({} as _);", level as u8, self.address(address))
            }
            Stmt::Fence => "_mm_sfence();".to_owned(),
            Stmt::If(condition, ref then, ref otherwise) => {
                let head = format!("if {}", self.name(condition));
                self.nested(head, then);
                self.nested("} else".to_owned(), otherwise);
                "}".to_owned()
            }
            Stmt::Loop { index, start, end, step, ref body } => {
                let head = format!("let mut {index} = {};\nwhile {index} < {}", self.name(start), self.name(end));
                self.nested(head, body);
                format!("{index} += {step};\n}}")
            }
            Stmt::Block(label, ref body) => {
                self.nested(format!("'b{label}:"), body);
                "}".to_owned()
            }
            Stmt::Part(ref body) => return self.part(body),
            Stmt::Leave(label) => format!("break 'b{label};"),
            Stmt::Return(status) => format!("return {status};"),
        };
        self.line(line);
    }

    fn store(&mut self, memory: Memory, address: Address, mode: Mode, value: Reg) -> String {
        let (ty, p, a) = (self.ty(value), self.address(address), self.name(value));
        match (memory, mode) {
            (_, Mode::Masked(mask)) => format!("store_masked({p}, {}, {})", self.name(mask), self.as_floats(value)),
            (_, Mode::Streaming) => format!("@_stream_ps({p} as _, {})", self.as_floats(value)),
            (Memory::Full, _) => format!("*({p} as *mut U<{}>) = U({a})", type_name(ty)),
            _ if !ty.vector => format!("put({p}, {a} as {})", memory_name(memory, ty)),
            (Memory::I8 | Memory::U8, _) => format!("store_bytes({p}, {a})"),
            (Memory::I16 | Memory::U16, _) => format!("put({p}, shorts({a}))"),
            (Memory::Half, _) => format!("put({p}, @_cvtps_ph::<0>({a}))"),
        }
    }

    fn load(&mut self, ty: Type, memory: Memory, address: Address, mode: Mode) -> String {
        let (p, element) = (self.address(address), memory_name(memory, ty));
        match (memory, mode) {
            (_, Mode::Masked(mask)) => format!("transmute(load_masked({p}, {}))", self.name(mask)),
            (Memory::Full, _) => format!("(*({p} as *const U<{element}>)).0"),
            _ if !ty.vector => format!("(*({p} as *const U<{element}>)).0 as i32"),
            (Memory::I8 | Memory::U8, _) => format!("@_cvtep{element}_epi32(load_bytes({p}))"),
            (Memory::I16 | Memory::U16, _) => format!("@_cvtep{element}_epi32(load_shorts({p}))"),
            (Memory::Half, _) => format!("@_cvtph_ps(load_shorts({p}))"),
        }
    }

    fn expr(&mut self, ty: Type, expr: &Expr) -> String {
        let names: Vec<String> = expr.operands().into_iter().map(|reg| self.name(reg)).collect();
        let list = names.join(", ");
        match *expr {
            Expr::Param(number) => format!("p{number}"),
            Expr::Copy(_) => list,
            Expr::Splat(_) => splat(ty.lane, &list),
            Expr::Iota => "iota()".to_owned(),
            Expr::First(_) => format!("transmute::<_, [{}; {}]>({list})[0]", type_name(ty), self.bits / 32),
            Expr::Unary(op, a) => unary(op, self.ty(a), ty, &list),
            Expr::Binary(op @ (Binary::ZipLow | Binary::ZipHigh), a, b) => {
                let half = if op == Binary::ZipLow { "low" } else { "high" };
                format!("transmute(zip_{half}({}, {}))", self.as_floats(a), self.as_floats(b))
            }
            Expr::Binary(Binary::MulHigh, ..) if ty.vector => format!("mul_high({list})"),
            Expr::Binary(Binary::Div, ..) if ty.vector && ty.lane == Lane::I32 => format!("divide({list})"),
            Expr::Binary(op, ..) if ty.vector => format!("{}({list})", self.vector_binary(op, ty.lane)),
            Expr::Binary(op, a, _) => scalar_binary(op, self.ty(a), &names[0], &names[1]),
            Expr::Compare(op, a, _) => compare(op, self.ty(a), &names[0], &names[1]),
            Expr::Select(_, a, b) if ty.vector => {
                format!("transmute(select({}, {}, {}))", names[0], self.as_floats(a), self.as_floats(b))
            }
            Expr::Select(..) => format!("if {} {{ {} }} else {{ {} }}", names[0], names[1], names[2]),
            Expr::MulAdd(..) if ty.vector => format!("@_fmadd_ps({list})"),
            Expr::MulAdd(..) => format!("fma_{}({list})", type_name(ty)),
            Expr::Products(kind, ..) => products(kind, &names[0], &names[1], &names[2]),
            Expr::Load(memory, address, mode) => self.load(ty, memory, address, mode),
            Expr::Pieces(ref pieces) => {
                format!("pieces({})", Vec::from_iter(pieces.iter().map(|&piece| self.address(piece))).join(", "))
            }
            Expr::Gather { .. } => {
                let step = |sum, pair: &[String]| format!("reach({sum}, {}, {})", pair[0], pair[1]);
                let offsets = names[2..].chunks(2).fold("NOWHERE".to_owned(), step);
                format!("transmute(gather({} as _, {}, {offsets}))", names[0], names[1])
            }
            Expr::Call(name, ref args) => {
                let (ty, params) = (type_name(ty), vec![format!("_: {}", type_name(ty)); args.len()].join(", "));
                self.items.insert(format!("extern \"C\" {{ fn {name}({params}) -> {ty}; }}\n"));
                format!("{name}({list})")
            }
        }
    }

    fn vector_binary(&self, op: Binary, lane: Lane) -> String {
        let name = match op {
            Binary::Add => "add",
            Binary::Sub => "sub",
            Binary::Mul if lane == Lane::I32 => "mullo",
            Binary::Mul => "mul",
            Binary::Max => "max",
            Binary::Min => "min",
            Binary::And => "and",
            Binary::Or => "or",
            Binary::Xor => "xor",
            Binary::Shl => "sllv",
            Binary::Shr => "srav",
            Binary::ShrUnsigned => "srlv",
            Binary::Scale => "scalef",
            Binary::UnpackLow => "unpacklo",
            Binary::UnpackHigh => "unpackhi",
            Binary::AddBytes => return "@_add_epi8".to_owned(),
            Binary::SubBytes => return "@_sub_epi8".to_owned(),
            Binary::Div => "div",
            _ => unreachable!("{op:?} is not one instruction on vectors"),
        };
        match (lane, op) {
            (Lane::Bool, _) => format!("{name}_mask"),
            (Lane::F32, _) => format!("@_{name}_ps"),
            (_, Binary::And | Binary::Or | Binary::Xor) => format!("@_{name}_si{}", self.bits),
            _ => format!("@_{name}_epi32"),
        }
    }
}
