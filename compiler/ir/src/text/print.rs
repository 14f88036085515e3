//! Prints a kernel. It need not be well-formed, so that a broken pass can show its work.

use std::fmt;
use std::sync::Arc;

use cranelift_entity::{PrimaryMap, SecondaryMap};

use super::words::{AXIS_KINDS, EXITS, Namer, quote, word_for};
use crate::{
    Access, Axes, Axis, Block, Combiner, Const, Coord, Dim, Exit, Grid, Kernel, Location, Op, Param, Range, Rule,
    ScalarId, Size, Stmt, StoreKind, TensorId, Value,
};

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Printer::new(self, true).print().0)
    }
}

impl Kernel {
    /// The text form without locations, for content hashes. An assertion keeps its own, which is part of its error.
    pub fn to_string_without_locations(&self) -> String {
        Printer::new(self, false).print().0
    }

    /// The text form, and the axes in the order in which it declares them.
    pub(super) fn print_with_axes(&self) -> (String, Vec<Axis>) {
        Printer::new(self, true).print()
    }
}

struct Printer<'a> {
    kernel: &'a Kernel,
    locations: bool,
    dims: PrimaryMap<Dim, String>,
    tensors: PrimaryMap<TensorId, String>,
    scalars: PrimaryMap<ScalarId, String>,
    names: GridNames<'a>,
    /// The grid in which each axis and value was last named, with its place in that grid's names.
    axes: SecondaryMap<Axis, Option<(usize, usize)>>,
    values: SecondaryMap<Value, Option<(usize, usize)>>,
    /// The file that the last location named.
    file: Arc<str>,
    in_combiner: bool,
    indent: usize,
    declared: Vec<Axis>,
    out: String,
}

#[derive(Default)]
struct GridNames<'a> {
    grid: usize,
    namer: Namer<'a>,
    axes: Vec<String>,
    values: usize,
}

impl<'a> Printer<'a> {
    fn new(kernel: &'a Kernel, locations: bool) -> Printer<'a> {
        let interface = &kernel.interface;
        let [mut dims, mut tensors, mut scalars] = [(); 3].map(|()| Namer::default());
        Printer {
            kernel,
            locations,
            dims: interface.dims.values().map(|name| dims.name(name)).collect(),
            tensors: interface.tensors.values().map(|data| tensors.name(&data.name)).collect(),
            scalars: interface.scalars.values().map(|data| scalars.name(&data.name)).collect(),
            names: GridNames::default(),
            axes: SecondaryMap::new(),
            values: SecondaryMap::new(),
            file: Arc::default(),
            in_combiner: false,
            indent: 0,
            declared: Vec::new(),
            out: String::new(),
        }
    }

    fn print(mut self) -> (String, Vec<Axis>) {
        let (kernel, interface) = (self.kernel, &self.kernel.interface);
        let dims =
            if self.dims.is_empty() { String::new() } else { format!("<{}>", list(self.dims.values().cloned())) };
        let params = list(interface.params.iter().map(|param| match *param {
            Param::Tensor(tensor) => self.tensor(tensor),
            Param::Scalar(scalar) => format!("{}: {}", self.scalars[scalar], interface.scalars[scalar].dtype),
            Param::Flag(ref name, truth) => format!("{} = {truth}", Namer::default().name(name)),
        }));
        let masked = if kernel.masked { " masked" } else { "" };
        self.line(format!("kernel {}{dims}({params}){masked} {{", Namer::default().name(&kernel.name)));
        self.indent += 1;
        for (tensor, _) in interface.tensors.iter().filter(|(_, data)| data.access == Access::Temp) {
            self.line(format!("temp {}", self.tensor(tensor)));
        }
        for check in &interface.checks {
            let rule = match &check.rule {
                Rule::Defined => "defined".to_owned(),
                Rule::Equals(other) => format!("== {}", self.size(other)),
                Rule::FitsI32 => "fits_i32".to_owned(),
            };
            self.line(format!("check {} {rule} {}", self.size(&check.size), quote(&check.origin)));
        }
        kernel.stages.iter().for_each(|stages| self.line(format!("stages {stages}")));
        kernel.grids.iter().for_each(|grid| self.grid(grid));
        (self.out + "}\n", self.declared)
    }

    fn line(&mut self, text: String) {
        self.out += &"  ".repeat(self.indent);
        self.out += &text;
        self.out.push('\n');
    }

    fn size(&self, size: &Size) -> String {
        size.spell(&|dim| &self.dims[dim])
    }

    fn tensor(&self, tensor: TensorId) -> String {
        let data = &self.kernel.interface.tensors[tensor];
        let written = if self.kernel.interface.is_log(tensor) { "&log " } else { "&mut " };
        let access = word_for(&[(Access::Read, "&"), (Access::Write, written)], data.access);
        format!("{}: {access}{}[{}]", self.tensors[tensor], data.dtype, list(data.shape.iter().map(|s| self.size(s))))
    }

    /// The location, unless it is the one that the parser assumes.
    fn location_unless(&mut self, location: &Location, assumed: &Location) -> String {
        if !self.locations || location == assumed { String::new() } else { self.spell_location(location) }
    }

    fn location(&mut self, location: &Location) -> String {
        self.location_unless(location, &Location::default())
    }

    fn spell_location(&mut self, Location { file, line, column }: &Location) -> String {
        if *file == self.file {
            return format!(" @{line}:{column}");
        }
        self.file = file.clone();
        format!(" @{}:{line}:{column}", quote(file))
    }

    fn grid(&mut self, grid: &Grid) {
        self.names = GridNames { grid: self.names.grid + 1, ..GridNames::default() };
        let axes = list(grid.axes.iter().map(|&axis| self.declaration(axis)));
        let location = self.location(&grid.location);
        self.line(format!("{}{location} {{", format!("grid {axes}").trim_end()));
        self.block(&grid.body);
        self.line("}".to_owned());
    }

    fn place(&self, axis: Axis) -> Option<usize> {
        self.axes[axis].filter(|&(grid, _)| grid == self.names.grid).map(|(_, place)| place)
    }

    fn declaration(&mut self, axis: Axis) -> String {
        let data = &self.kernel.axes[axis];
        let name = self.names.namer.name(&data.name);
        self.axes[axis] = Some((self.names.grid, self.names.axes.len()));
        self.names.axes.push(name.clone());
        self.declared.push(axis);
        let mut details = match data.range {
            Range::Sizes(Size::Const(0), ref end) => self.size(end),
            Range::Sizes(ref start, ref end) => format!("{}..{}", self.size(start), self.size(end)),
            Range::Values(start, end) => format!("{}..{}", self.value(start), self.value(end)),
        };
        details.extend(data.parallel.then_some(", parallel"));
        details.extend(data.hint.map(|hint| format!(", tile {hint}")));
        details.extend(data.capacity.map(|capacity| format!(", capacity {capacity}")));
        format!("{name} = {}({details}{})", word_for(&AXIS_KINDS, data.kind), self.location(&data.location))
    }

    /// Declares, each on a line of its own, those of the axes that are new. A set has no order, so labels give one.
    fn declare(&mut self, axes: impl IntoIterator<Item = Axis>) {
        let mut new: Vec<Axis> = axes.into_iter().filter(|&axis| self.place(axis).is_none()).collect();
        new.sort_by_key(|&axis| (&self.kernel.axes[axis].name, self.kernel.axes[axis].range.length()));
        new.into_iter().for_each(|axis| self.declare_one(axis));
    }

    fn declare_one(&mut self, axis: Axis) {
        if self.place(axis).is_none() {
            let declaration = self.declaration(axis);
            self.line(declaration);
        }
    }

    fn declare_index(&mut self, index: &[Coord]) {
        index.iter().filter_map(|coord| coord.axis()).for_each(|axis| self.declare_one(axis));
    }

    fn axis(&self, axis: Axis) -> String {
        self.place(axis).map_or_else(String::new, |place| self.names.axes[place].clone())
    }

    fn axes(&self, axes: &Axes) -> String {
        let mut axes: Vec<Axis> = axes.iter().copied().collect();
        axes.sort_by_key(|&axis| self.place(axis));
        list(axes.into_iter().map(|axis| self.axis(axis)))
    }

    fn over(&self, axes: &Axes) -> String {
        if axes.is_empty() { String::new() } else { format!(" over {}", self.axes(axes)) }
    }

    fn value(&mut self, value: Value) -> String {
        if self.in_combiner {
            return format!("%c{}", value.as_u32());
        }
        let names = &mut self.names;
        let number = self.values[value].filter(|&(grid, _)| grid == names.grid).map_or(names.values, |(_, n)| n);
        names.values = names.values.max(number + 1);
        self.values[value] = Some((names.grid, number));
        format!("%{number}")
    }

    fn values(&mut self, values: &[Value]) -> String {
        list(values.iter().map(|&value| self.value(value)))
    }

    fn optional(&mut self, word: &str, value: Option<Value>) -> String {
        value.map_or_else(String::new, |value| format!(" {word} {}", self.value(value)))
    }

    fn binding(&mut self, value: Value, assumed: &Location) -> String {
        let data = &self.kernel.values[value];
        let axes = if data.axes.is_empty() { String::new() } else { format!("[{}]", self.axes(&data.axes)) };
        format!("{}: {}{axes}{}", self.value(value), data.dtype, self.location_unless(&data.location, assumed))
    }

    fn results(&mut self, stmt: &Stmt, assumed: &Location) -> String {
        let results = list(stmt.results().into_iter().map(|result| self.binding(result, assumed)));
        if results.is_empty() { results } else { results + " = " }
    }

    fn element(&mut self, tensor: TensorId, index: &[Coord]) -> String {
        let coords = list(index.iter().map(|coord| match *coord {
            Coord::Axis(axis) => self.axis(axis),
            Coord::Value(value) => self.value(value),
        }));
        format!("{}[{coords}]", self.tensors[tensor])
    }

    fn block(&mut self, block: &Block) {
        self.indent += 1;
        block.stmts.iter().for_each(|stmt| self.stmt(stmt));
        if block.exit != Exit::default() {
            let exit = format!("{} {}", word_for(&EXITS, block.exit.kind), self.values(&block.exit.values));
            self.line(exit.trim_end().to_owned());
        }
        self.indent -= 1;
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let kernel = self.kernel;
        match stmt {
            Stmt::Store { index, .. } => self.declare_index(index),
            Stmt::Let(value) => match &kernel.values[*value].op {
                Op::Load { index, .. } => self.declare_index(index),
                op => self.declare(op.named_axes()),
            },
            _ => {}
        }
        self.declare(stmt.results().into_iter().flat_map(|result| kernel.values[result].axes.iter().copied()));
        let line = match stmt {
            Stmt::Let(value) => {
                let data = &kernel.values[*value];
                format!("{}{}{}", self.results(stmt, &data.location), self.op(&data.op), self.location(&data.location))
            }
            Stmt::Store { kind, tensor, index, value, location } => {
                let kind = match kind {
                    StoreKind::Plain => "store".to_owned(),
                    StoreKind::Scatter => "scatter".to_owned(),
                    StoreKind::Atomic(op) => format!("atomic {}", op.name()),
                };
                format!("{kind} {} = {}{}", self.element(*tensor, index), self.value(*value), self.location(location))
            }
            Stmt::Assert { condition, message, location } => {
                let location =
                    if *location == Location::default() { String::new() } else { self.spell_location(location) };
                format!("assert {}, {}{location}", self.value(*condition), quote(message))
            }
            Stmt::For { axis, carried, body } => {
                let assumed = &kernel.axes[*axis].location;
                let head = format!("{}for {}", self.results(stmt, assumed), self.declaration(*axis));
                let entries = list(carried.iter().map(|carried| {
                    let location = &kernel.values[carried.current].location;
                    let (current, location) = (self.value(carried.current), self.location_unless(location, assumed));
                    format!("{current}{location} = {}", self.value(carried.init))
                }));
                self.line(if carried.is_empty() { head + " {" } else { format!("{head} carry({entries}) {{") });
                self.block(body);
                "}".to_owned()
            }
            Stmt::If { condition, arms, .. } => {
                let results = self.results(stmt, &kernel.values[*condition].location);
                let head = format!("{results}if {} {{", self.value(*condition));
                self.line(head);
                self.block(&arms[0]);
                if arms[1] != Block::default() {
                    self.line("} else {".to_owned());
                    self.block(&arms[1]);
                }
                "}".to_owned()
            }
        };
        self.line(line);
    }

    fn op(&mut self, op: &Op) -> String {
        match *op {
            Op::Const(constant) => format!("const {constant}"),
            Op::Scalar(scalar) => format!("scalar {}", self.scalars[scalar]),
            Op::Size(ref size) => format!("size {}", self.size(size)),
            Op::Index(axis) => format!("index {}", self.axis(axis)),
            Op::Start(axis) => format!("start {}", self.axis(axis)),
            Op::End(axis) => format!("end {}", self.axis(axis)),
            Op::Argument => "argument".to_owned(),
            Op::Broadcast(a, ref axes) => format!("broadcast {}{}", self.value(a), self.over(axes)),
            Op::Unary(op, a) => format!("{} {}", op.name(), self.value(a)),
            Op::Binary(op, a, b) => format!("{} {}", op.name(), self.values(&[a, b])),
            Op::Compare(op, a, b) => format!("{} {}", op.name(), self.values(&[a, b])),
            Op::Select(a, b, c) => format!("select {}", self.values(&[a, b, c])),
            Op::MulAdd(a, b, c) => format!("mul_add {}", self.values(&[a, b, c])),
            Op::Cast(a) => format!("cast {}", self.value(a)),
            Op::Bitcast(a) => format!("bitcast {}", self.value(a)),
            Op::Load { tensor, ref index, fill } => {
                format!("load {}{}", self.element(tensor, index), self.optional("or", fill))
            }
            Op::Mask { value, axis, fill } => {
                format!("mask {} over {} with {fill}", self.value(value), self.axis(axis))
            }
            Op::Reduce { op, value, ref axes } => {
                format!("reduce {} {}{}", op.name(), self.value(value), self.over(axes))
            }
            Op::Scan { op, value, axis } => {
                format!("scan {} {} over {}", op.name(), self.value(value), self.axis(axis))
            }
            Op::Dot { lhs, rhs, ref axes, acc, tf32 } => {
                let name = if tf32 { "dot_tf32" } else { "dot" };
                format!("{name} {}{}{}", self.values(&[lhs, rhs]), self.over(axes), self.optional("plus", acc))
            }
            Op::Gather { value, axis, index } => {
                format!("gather {} over {} at {}", self.value(value), self.axis(axis), self.value(index))
            }
            Op::Combine { ref combiner, ref operands, ref axes, scan } => {
                let name = if scan { "scan_with" } else { "reduce_with" };
                format!("{name} {}{} {}", self.values(operands), self.over(axes), self.combiner(combiner))
            }
        }
    }

    fn combiner(&mut self, combiner: &Combiner) -> String {
        self.in_combiner = true;
        let inputs: Vec<Value> = (0..).map(Value::from_u32).take(combiner.inputs().count()).collect();
        let identity = list(combiner.identity.iter().map(Const::to_string));
        let mut text = format!("from {identity} by ({}) {{", self.values(&inputs));
        for ((dtype, op), slot) in combiner.steps.iter().zip(inputs.len()..) {
            text += &format!(" %c{slot}: {dtype} = {};", self.op(op));
        }
        text += &format!(" yield {} }}", self.values(&combiner.results));
        self.in_combiner = false;
        text
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
