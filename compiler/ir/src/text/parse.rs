//! Reads a kernel's outline: its interface, and the sizes, constants and locations that occur throughout.

use std::collections::HashMap;
use std::sync::Arc;

use super::lex::{Kind, Parsed, Token, Tokens};
use super::words;
use crate::{
    Access, Axis, AxisData, AxisKind, Check, Const, DType, Diagnostic, Dim, Kernel, Location, Log, Param, Range, Rule,
    ScalarData, ScalarId, Size, SizeOp, Stmt, TensorData, TensorId, Value,
};

/// How deep blocks and sizes may nest, so that no text can overflow the stack.
pub(super) const NESTING: u32 = 64;

impl Kernel {
    /// Reads the [text form](crate::text). The result is well-formed only if [`verify`](crate::verify) says so.
    pub fn parse(text: &str) -> Result<Kernel, Diagnostic> {
        Kernel::parse_with_axes(text, Vec::new())
    }

    /// [`Kernel::parse`], in which the first axes get these handles. They are a permutation.
    pub(super) fn parse_with_axes(text: &str, handles: Vec<Axis>) -> Result<Kernel, Diagnostic> {
        let blank = AxisData::new("", AxisKind::Whole, Range::upto(0.into()), Location::default());
        let mut parser = Parser {
            tokens: Tokens::new(text),
            kernel: Kernel { axes: handles.iter().map(|_| blank.clone()).collect(), ..Kernel::default() },
            handles: handles.into_iter(),
            dims: Names::new("dimension"),
            tensors: Names::new("tensor"),
            scalars: Names::new("scalar"),
            axes: Names::new("axis"),
            values: Names::new("value"),
            stmts: Vec::new(),
            file: Arc::default(),
            in_signature: true,
        };
        parser.outline()?;
        Ok(parser.kernel)
    }
}

pub(super) struct Parser<'a> {
    pub tokens: Tokens<'a>,
    pub kernel: Kernel,
    /// Places in the arena that are kept for the next axes.
    handles: std::vec::IntoIter<Axis>,
    pub dims: Names<'a, Dim>,
    pub tensors: Names<'a, TensorId>,
    pub scalars: Names<'a, ScalarId>,
    pub axes: Names<'a, Axis>,
    pub values: Names<'a, Value>,
    /// The statements so far of the innermost open block.
    pub stmts: Vec<Stmt>,
    /// The file that the last location named.
    file: Arc<str>,
    /// Whether a new name in a size declares a dimension.
    in_signature: bool,
}

/// The things of one kind that have been declared, by their spelling.
pub(super) struct Names<'a, T> {
    kind: &'static str,
    pub known: HashMap<&'a str, T>,
}

impl<'a, T: Copy> Names<'a, T> {
    fn new(kind: &'static str) -> Self {
        Names { kind, known: HashMap::new() }
    }

    pub fn declare(&mut self, tokens: &Tokens<'a>, name: Token<'a>, item: T) -> Parsed<T> {
        match self.known.insert(name.text, item) {
            Some(_) => Err(tokens.error(name, format!("the {} `{}` is declared twice", self.kind, name.text))),
            None => Ok(item),
        }
    }

    pub fn take(&self, tokens: &mut Tokens<'a>) -> Parsed<T> {
        let item = self.known.get(tokens.next.text).copied();
        let item = item.ok_or_else(|| tokens.expected(&format!("a declared {}", self.kind)))?;
        tokens.take();
        Ok(item)
    }
}

impl<'a> Parser<'a> {
    fn outline(&mut self) -> Parsed<()> {
        self.tokens.skip_separators();
        self.tokens.expect("kernel")?;
        self.kernel.name = self.tokens.name()?.label();
        if self.tokens.next.text == "<" {
            self.bracketed("<", ">", Self::new_dim)?;
        }
        self.kernel.interface.params = self.bracketed("(", ")", Self::param)?;
        self.in_signature = false;
        self.kernel.masked = self.tokens.eat("masked");
        self.tokens.expect("{")?;
        self.tokens.skip_separators();
        while !self.tokens.eat("}") {
            if self.tokens.eat("temp") {
                let name = self.tokens.name()?;
                self.tokens.expect(":")?;
                self.tensor(name, Access::Temp)?;
            } else if self.tokens.eat("check") {
                self.check()?;
            } else if self.tokens.eat(Kernel::STAGES) {
                self.kernel.stages = Some(self.tokens.count()?);
            } else if self.tokens.eat("grid") {
                self.grid()?;
            } else {
                return Err(self.tokens.expected("`temp`, `check`, `stages`, `grid` or `}`"));
            }
            self.tokens.end_statement()?;
        }
        self.tokens.skip_separators();
        self.tokens.read("the end of the text", |token| (token.kind == Kind::End).then_some(()))
    }

    pub fn add_axis(&mut self, data: AxisData) -> Axis {
        let Some(axis) = self.handles.next() else { return self.kernel.axes.push(data) };
        self.kernel.axes[axis] = data;
        axis
    }

    fn new_dim(&mut self) -> Parsed<Dim> {
        let name = self.tokens.name()?;
        self.dims.declare(&self.tokens, name, self.kernel.interface.dims.push(name.label()))
    }

    fn param(&mut self) -> Parsed<Param> {
        let name = self.tokens.name()?;
        if self.tokens.eat("=") {
            return Ok(Param::Flag(name.label(), self.tokens.read("a bool", |token| token.text.parse().ok())?));
        }
        self.tokens.expect(":")?;
        if self.tokens.eat("&") {
            let is_log = self.tokens.eat("log");
            if is_log {
                self.kernel.interface.log =
                    Some(Log { tensor: self.kernel.interface.tensors.next_key(), lines: Vec::new() });
            }
            let access = if is_log || self.tokens.eat("mut") { Access::Write } else { Access::Read };
            return self.tensor(name, access).map(Param::Tensor);
        }
        let data = ScalarData { name: name.label(), dtype: self.dtype()? };
        self.scalars.declare(&self.tokens, name, self.kernel.interface.scalars.push(data)).map(Param::Scalar)
    }

    fn tensor(&mut self, name: Token<'a>, access: Access) -> Parsed<TensorId> {
        let (dtype, shape) = (self.dtype()?, self.bracketed("[", "]", Self::size)?);
        let tensor = self.kernel.interface.tensors.push(TensorData { name: name.label(), dtype, shape, access });
        self.tensors.declare(&self.tokens, name, tensor)
    }

    fn check(&mut self) -> Parsed<()> {
        let size = self.size()?;
        let rule = if self.tokens.eat("==") {
            Rule::Equals(self.size()?)
        } else {
            self.tokens.read("`defined`, `==` or `fits_i32`", |token| match token.text {
                "defined" => Some(Rule::Defined),
                "fits_i32" => Some(Rule::FitsI32),
                _ => None,
            })?
        };
        let origin = if self.tokens.at_statement_end() { String::new() } else { self.tokens.string()? };
        self.kernel.interface.checks.push(Check { size, rule, origin });
        Ok(())
    }

    pub fn dtype(&mut self) -> Parsed<DType> {
        self.tokens
            .read("a type", |token| DType::ALL.into_iter().chain(DType::FP8).find(|dtype| dtype.name() == token.text))
    }

    pub fn size(&mut self) -> Parsed<Size> {
        self.sum(&mut 0)
    }

    /// `terms` counts the atoms of the whole size, which bounds both its depth and the parser's.
    fn sum(&mut self, terms: &mut u32) -> Parsed<Size> {
        let mut size = self.product(terms)?;
        while let sign @ ("+" | "-") = self.tokens.next.text {
            self.tokens.take();
            size = Size::apply(if sign == "+" { SizeOp::Add } else { SizeOp::Sub }, size, self.product(terms)?);
        }
        Ok(size)
    }

    fn product(&mut self, terms: &mut u32) -> Parsed<Size> {
        let mut size = self.atom(terms)?;
        while let sign @ ("*" | "/") = self.tokens.next.text {
            self.tokens.take();
            size = Size::apply(if sign == "*" { SizeOp::Mul } else { SizeOp::Div }, size, self.atom(terms)?);
        }
        Ok(size)
    }

    fn atom(&mut self, terms: &mut u32) -> Parsed<Size> {
        *terms += 1;
        if *terms > 4 * NESTING {
            return Err(self.tokens.error(self.tokens.next, "this size has too many terms"));
        }
        let next = self.tokens.next;
        let mut size = if self.tokens.eat("(") {
            let inner = self.sum(terms)?;
            self.tokens.expect(")")?;
            inner
        } else if next.kind == Kind::Number || next.text == "-" {
            let sign = self.sign();
            Size::Const(self.tokens.read("an i64", |token| format!("{sign}{}", token.text).parse().ok())?)
        } else if self.in_signature && !self.dims.known.contains_key(next.text) {
            Size::Dim(self.new_dim()?)
        } else {
            Size::Dim(self.dims.take(&mut self.tokens)?)
        };
        while self.tokens.eat(".") {
            let op = self.tokens.read("a method of sizes", |token| match token.text {
                "div_floor" => Some(SizeOp::DivFloor),
                "div_ceil" => Some(SizeOp::DivCeil),
                "minimum" => Some(SizeOp::Min),
                "maximum" => Some(SizeOp::Max),
                _ => None,
            })?;
            self.tokens.expect("(")?;
            size = Size::apply(op, size, self.sum(terms)?);
            self.tokens.expect(")")?;
        }
        Ok(size)
    }

    fn sign(&mut self) -> &'static str {
        if self.tokens.eat("-") { "-" } else { "" }
    }

    pub fn at_constant(&self) -> bool {
        let next = self.tokens.next;
        next.kind == Kind::Number
            || next.text == "-"
            || words::CONSTANTS.contains(&next.text)
            || next.kind == Kind::Word && self.tokens.second().text == "("
    }

    pub fn constant(&mut self) -> Parsed<Const> {
        if self.tokens.next.kind == Kind::Word && self.tokens.second().text == "(" {
            let dtype = self.dtype()?;
            self.tokens.expect("(")?;
            let sign = self.sign();
            let what = format!("a constant of type {dtype}");
            let constant = self.tokens.read(&what, |token| words::constant(dtype, &format!("{sign}{}", token.text)))?;
            self.tokens.expect(")")?;
            return Ok(constant);
        }
        let sign = self.sign();
        self.tokens.read("a constant", |token| {
            let dtype = match token.text {
                "true" | "false" => DType::Bool,
                text if text.starts_with("0x") || text.bytes().all(|byte| byte.is_ascii_digit()) => DType::I32,
                _ => DType::F32,
            };
            words::constant(dtype, &format!("{sign}{}", token.text))
        })
    }

    pub fn location(&mut self) -> Parsed<Option<Location>> {
        if !self.tokens.eat("@") {
            return Ok(None);
        }
        if self.tokens.next.kind == Kind::Quoted {
            self.file = self.tokens.string()?.into();
            self.tokens.expect(":")?;
        }
        let line = self.tokens.count()?;
        self.tokens.expect(":")?;
        Ok(Some(Location { file: self.file.clone(), line, column: self.tokens.count()? }))
    }

    /// One item or more, with commas between.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.tokens.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items between two signs.
    pub fn bracketed<T>(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        self.tokens.expect(open)?;
        let mut items = Vec::new();
        while !self.tokens.eat(close) {
            items.push(item(self)?);
            if !self.tokens.eat(",") {
                self.tokens.expect(close)?;
                break;
            }
        }
        Ok(items)
    }
}
