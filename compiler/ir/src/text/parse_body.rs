//! Reads grids: axes, statements and operations.

use std::mem;

use super::lex::{Kind, Parsed, Token};
use super::parse::{NESTING, Parser};
use super::words::{AXIS_KINDS, EXITS};
use crate::{
    Axes, Axis, AxisData, AxisKind, BinaryOp, Block, Carried, Combiner, CompareOp, Coord, DType, Exit, ExitKind, Grid,
    Location, Op, Range, Size, Stmt, StoreKind, UnaryOp, Value, ValueData,
};

/// A value's name, and whatever the text says of it there.
struct Binding<'a> {
    name: Token<'a>,
    dtype: Option<DType>,
    axes: Option<Axes>,
    location: Option<Location>,
}

enum Bound {
    Size(Size),
    Value(Value),
}

impl<'a> Parser<'a> {
    pub fn grid(&mut self) -> Parsed<()> {
        self.axes.known.clear();
        self.values.known.clear();
        let axes = if matches!(self.tokens.next.text, "{" | "@") { Vec::new() } else { self.list(Self::new_axis)? };
        let location = self.location()?.unwrap_or_default();
        let body = self.block(0)?;
        self.kernel.grids.push(Grid { axes, body, location });
        Ok(())
    }

    fn new_axis(&mut self) -> Parsed<Axis> {
        let name = self.tokens.name()?;
        self.tokens.expect("=")?;
        let kinds = |token: Token<'_>| AXIS_KINDS.into_iter().find(|kind| kind.1 == token.text);
        let kind = self.tokens.read("`span`, `each`, `whole` or `long`", kinds)?.0;
        self.tokens.expect("(")?;
        let first = self.bound()?;
        let range = match if self.tokens.eat("..") { (first, self.bound()?) } else { (Bound::Size(0.into()), first) } {
            (Bound::Size(start), Bound::Size(end)) => Range::Sizes(start, end),
            (start, end) => Range::Values(self.bound_value(start), self.bound_value(end)),
        };
        let (mut hint, mut capacity, mut parallel) = (None, None, false);
        while self.tokens.eat(",") {
            if self.tokens.eat("parallel") {
                parallel = true;
                continue;
            }
            let setting = if self.tokens.eat("tile") {
                &mut hint
            } else {
                self.tokens.expect("capacity")?;
                &mut capacity
            };
            *setting = Some(self.tokens.count()?);
        }
        let location = self.location()?.unwrap_or_default();
        self.tokens.expect(")")?;
        let axis = self.add_axis(AxisData { name: name.label(), kind, range, parallel, hint, capacity, location });
        // Two loops in a row may well have one variable.
        self.axes.known.insert(name.text, axis);
        Ok(axis)
    }

    fn bound(&mut self) -> Parsed<Bound> {
        if self.tokens.next.kind == Kind::Value {
            self.operand().map(Bound::Value)
        } else {
            self.size().map(Bound::Size)
        }
    }

    fn bound_value(&mut self, bound: Bound) -> Value {
        match bound {
            Bound::Value(value) => value,
            Bound::Size(Size::Const(at)) => {
                self.unnamed(DType::I64, Op::Const(crate::Const::int(DType::I64, at.into())))
            }
            Bound::Size(size) => self.unnamed(DType::I64, Op::Size(size)),
        }
    }

    fn unnamed(&mut self, dtype: DType, op: Op) -> Value {
        let value = self.kernel.add(dtype, op, Location::default());
        self.stmts.push(Stmt::Let(value));
        value
    }

    fn axis(&mut self) -> Parsed<Axis> {
        let name = self.tokens.next;
        if let Some(&dim) = self.dims.known.get(name.text).filter(|_| !self.axes.known.contains_key(name.text)) {
            let data = AxisData::new(name.label(), AxisKind::Whole, Range::upto(Size::Dim(dim)), Location::default());
            let axis = self.add_axis(data);
            self.axes.known.insert(name.text, axis);
        }
        self.axes.take(&mut self.tokens)
    }

    fn operand(&mut self) -> Parsed<Value> {
        if !self.at_constant() {
            return self.values.take(&mut self.tokens);
        }
        let constant = self.constant()?;
        Ok(self.unnamed(constant.dtype, Op::Const(constant)))
    }

    fn next_operand(&mut self, separator: &str) -> Parsed<Value> {
        self.tokens.expect(separator)?;
        self.operand()
    }

    fn optional_operand(&mut self, word: &str) -> Parsed<Option<Value>> {
        self.tokens.eat(word).then(|| self.operand()).transpose()
    }

    fn index(&mut self) -> Parsed<Vec<Coord>> {
        self.bracketed("[", "]", |parser| {
            if parser.tokens.next.kind == Kind::Value || parser.at_constant() {
                parser.operand().map(Coord::Value)
            } else {
                parser.axis().map(Coord::Axis)
            }
        })
    }

    fn block(&mut self, depth: u32) -> Parsed<Block> {
        if depth > NESTING {
            return Err(self.tokens.error(self.tokens.next, "blocks nest too deeply"));
        }
        self.tokens.expect("{")?;
        self.tokens.skip_separators();
        let outer = mem::take(&mut self.stmts);
        let mut exit = Exit::default();
        while self.tokens.next.text != "}" {
            let next = self.tokens.next;
            if next.kind != Kind::Value && self.tokens.second().text == "=" {
                self.new_axis()?;
            } else if let Some((kind, _)) = EXITS.into_iter().find(|exit| exit.1 == next.text) {
                self.tokens.take();
                let values = if self.tokens.at_statement_end() { Vec::new() } else { self.list(Self::operand)? };
                exit = Exit { kind, values };
                self.tokens.skip_separators();
                break;
            } else {
                let stmt = self.stmt(depth)?;
                self.stmts.push(stmt);
            }
            self.tokens.end_statement()?;
        }
        self.tokens.expect("}")?;
        Ok(Block { stmts: mem::replace(&mut self.stmts, outer), exit })
    }

    fn stmt(&mut self, depth: u32) -> Parsed<Stmt> {
        let first = self.tokens.next;
        let mut results = Vec::new();
        if first.kind == Kind::Value {
            results = self.list(Self::binding)?;
            self.tokens.expect("=")?;
        }
        if self.tokens.eat("for") {
            return self.for_loop(first, results, depth);
        }
        if self.tokens.eat("if") {
            return self.branch(results, depth);
        }
        let Some(result) = results.pop() else { return self.effect() };
        if !results.is_empty() {
            return Err(self.tokens.error(first, "only a loop or a branch has several results"));
        }
        let op = self.op(depth)?;
        let location = self.location()?.unwrap_or_default();
        let inferred = self.dtype_of(&op).map(|dtype| (dtype, self.kernel.shape_of(&op)));
        let given = result.dtype.map(|dtype| (dtype, self.kernel.shape_of(&op)));
        self.define(result, inferred.or(given), op, &location).map(Stmt::Let)
    }

    fn effect(&mut self) -> Parsed<Stmt> {
        let kind = if self.tokens.eat("assert") {
            let condition = self.operand()?;
            self.tokens.expect(",")?;
            let message = self.tokens.string()?;
            return Ok(Stmt::Assert { condition, message, location: self.location()?.unwrap_or_default() });
        } else if self.tokens.eat("store") {
            StoreKind::Plain
        } else if self.tokens.eat("scatter") {
            StoreKind::Scatter
        } else if self.tokens.eat("atomic") {
            StoreKind::Atomic(self.combiner()?)
        } else {
            return Err(self.tokens.expected("a statement"));
        };
        let (tensor, index, value) = (self.tensors.take(&mut self.tokens)?, self.index()?, self.next_operand("=")?);
        Ok(Stmt::Store { kind, tensor, index, value, location: self.location()?.unwrap_or_default() })
    }

    fn for_loop(&mut self, first: Token<'a>, results: Vec<Binding<'a>>, depth: u32) -> Parsed<Stmt> {
        let axis = self.new_axis()?;
        let location = self.kernel.axes[axis].location.clone();
        let mut entries = Vec::new();
        if self.tokens.eat("carry") {
            entries = self.bracketed("(", ")", |parser| {
                let (binding, init) = (parser.binding()?, parser.next_operand("=")?);
                Ok((init, parser.define_like(binding, Some(init), &location)?))
            })?;
        }
        if entries.len() != results.len() {
            let message = format!("this loop carries {} values but has {} results", entries.len(), results.len());
            return Err(self.tokens.error(first, message));
        }
        let body = self.block(depth + 1)?;
        let carried = entries.into_iter().zip(results).map(|((init, current), result)| {
            Ok(Carried { init, current, result: self.define_like(result, Some(init), &location)? })
        });
        Ok(Stmt::For { axis, carried: carried.collect::<Parsed<_>>()?, body })
    }

    fn branch(&mut self, results: Vec<Binding<'a>>, depth: u32) -> Parsed<Stmt> {
        let condition = self.operand()?;
        let location = self.kernel.values[condition].location.clone();
        let taken = self.block(depth + 1)?;
        let arms = [taken, if self.tokens.eat("else") { self.block(depth + 1)? } else { Block::default() }];
        let yielded = arms.iter().find(|arm| arm.exit.kind == ExitKind::Yield).map_or(&[][..], |arm| &arm.exit.values);
        let results = results.into_iter().enumerate();
        let results = results.map(|(number, result)| self.define_like(result, yielded.get(number).copied(), &location));
        Ok(Stmt::If { condition, results: results.collect::<Parsed<_>>()?, arms })
    }

    fn binding(&mut self) -> Parsed<Binding<'a>> {
        let name = self.tokens.read("a value's name", |token| (token.kind == Kind::Value).then_some(token))?;
        let dtype = self.tokens.eat(":").then(|| self.dtype()).transpose()?;
        let axes = (self.tokens.next.text == "[").then(|| self.bracketed("[", "]", Self::axis)).transpose()?;
        Ok(Binding { name, dtype, axes: axes.map(Axes::from_iter), location: self.location()? })
    }

    fn define_like(&mut self, binding: Binding<'a>, model: Option<Value>, location: &Location) -> Parsed<Value> {
        let inferred = model.map(|model| &self.kernel.values[model]).map(|data| (data.dtype, data.axes.clone()));
        self.define(binding, inferred, Op::Argument, location)
    }

    /// Adds a value. What the text says of it overrides what is inferred, so that `verify` sees any disagreement.
    fn define(
        &mut self,
        binding: Binding<'a>,
        inferred: Option<(DType, Axes)>,
        op: Op,
        at: &Location,
    ) -> Parsed<Value> {
        let (dtype, axes) = inferred.unzip();
        let Some(dtype) = binding.dtype.or(dtype) else {
            let name = binding.name.text;
            return Err(self.tokens.error(binding.name, format!("`{name}` needs a type, as in `{name}: f32`")));
        };
        let (axes, location) = (binding.axes.or(axes).unwrap_or_default(), binding.location.unwrap_or(at.clone()));
        self.values.declare(
            &self.tokens,
            binding.name,
            self.kernel.values.push(ValueData { dtype, axes, op, location }),
        )
    }

    fn combiner(&mut self) -> Parsed<BinaryOp> {
        self.tokens.read("a binary operation", |token| BinaryOp::named(token.text))
    }

    fn over_one(&mut self) -> Parsed<Axis> {
        self.tokens.expect("over")?;
        self.axis()
    }

    fn over(&mut self) -> Parsed<Axes> {
        Ok(if self.tokens.eat("over") { self.list(Self::axis)?.into_iter().collect() } else { Axes::new() })
    }

    /// A combiner's code is read as a block, into an arena and under names of its own.
    fn user_fold(&mut self, scan: bool, depth: u32) -> Parsed<Op> {
        let (operands, axes) = (self.list(Self::operand)?, self.over()?);
        self.tokens.expect("from")?;
        let identity = self.list(Self::constant)?;
        let scalars = operands.iter().skip(identity.len()).map(|&scalar| self.kernel.values[scalar].dtype).collect();
        let mut combiner = Combiner { identity, scalars, steps: Vec::new(), results: Vec::new() };
        let outer = (mem::take(&mut self.kernel.values), mem::take(&mut self.values.known));
        let start = self.tokens.next;
        self.tokens.expect("by")?;
        let names = self.bracketed("(", ")", Self::binding)?;
        let count = combiner.inputs().count();
        if names.len() != count {
            return Err(self.tokens.error(start, format!("this combiner takes {count} values, not {}", names.len())));
        }
        for (name, dtype) in names.into_iter().zip(combiner.inputs()) {
            self.define(name, Some((dtype, Axes::new())), Op::Argument, &Location::default())?;
        }
        let body = self.block(depth + 1)?;
        if body.exit.kind != ExitKind::Yield || body.stmts.iter().any(|stmt| !matches!(stmt, Stmt::Let(_))) {
            return Err(self.tokens.error(start, "a combiner only computes values and yields them"));
        }
        combiner.steps = self.kernel.values.values().skip(count).map(|data| (data.dtype, data.op.clone())).collect();
        combiner.results = body.exit.values;
        (self.kernel.values, self.values.known) = outer;
        Ok(Op::Combine { combiner: combiner.into(), operands, axes, scan })
    }

    fn op(&mut self, depth: u32) -> Parsed<Op> {
        let before = self.tokens;
        Ok(match self.tokens.take().text {
            "const" => Op::Const(self.constant()?),
            "scalar" => Op::Scalar(self.scalars.take(&mut self.tokens)?),
            "size" => Op::Size(self.size()?),
            "index" => Op::Index(self.axis()?),
            "start" => Op::Start(self.axis()?),
            "end" => Op::End(self.axis()?),
            "broadcast" => Op::Broadcast(self.operand()?, self.over()?),
            "select" => Op::Select(self.operand()?, self.next_operand(",")?, self.next_operand(",")?),
            "mul_add" => Op::MulAdd(self.operand()?, self.next_operand(",")?, self.next_operand(",")?),
            "cast" => Op::Cast(self.operand()?),
            "bitcast" => Op::Bitcast(self.operand()?),
            "load" => {
                let tensor = self.tensors.take(&mut self.tokens)?;
                Op::Load { tensor, index: self.index()?, fill: self.optional_operand("or")? }
            }
            "mask" => {
                let (value, axis) = (self.operand()?, self.over_one()?);
                self.tokens.expect("with")?;
                Op::Mask { value, axis, fill: self.constant()? }
            }
            "reduce" => Op::Reduce { op: self.combiner()?, value: self.operand()?, axes: self.over()? },
            "scan" => Op::Scan { op: self.combiner()?, value: self.operand()?, axis: self.over_one()? },
            name @ ("reduce_with" | "scan_with") => self.user_fold(name == "scan_with", depth)?,
            name @ ("dot" | "dot_tf32") => {
                let (lhs, rhs) = (self.operand()?, self.next_operand(",")?);
                Op::Dot { lhs, rhs, axes: self.over()?, acc: self.optional_operand("plus")?, tf32: name != "dot" }
            }
            "gather" => Op::Gather { value: self.operand()?, axis: self.over_one()?, index: self.next_operand("at")? },
            name => {
                if let Some(op) = UnaryOp::named(name) {
                    Op::Unary(op, self.operand()?)
                } else if let Some(op) = BinaryOp::named(name) {
                    Op::Binary(op, self.operand()?, self.next_operand(",")?)
                } else if let Some(op) = CompareOp::named(name) {
                    Op::Compare(op, self.operand()?, self.next_operand(",")?)
                } else {
                    return Err(before.expected("an operation"));
                }
            }
        })
    }

    fn dtype_of(&self, op: &Op) -> Option<DType> {
        self.kernel.dtype_of(op).or(matches!(op, Op::Size(_)).then_some(DType::I32))
    }
}
