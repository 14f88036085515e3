//! The state of one capture: the kernel so far, the regions that are open, and what each can see.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::marker::PhantomData;
use std::panic;
use std::sync::atomic::{AtomicU32, Ordering};

use tilekiln_ir::{
    Axes, Axis, AxisData, AxisKind, Block, Check, Const, DType, Diagnostic, Exit, Kernel, Location, MAX_DEPTH,
    MAX_OPERATIONS, MAX_RANK, Op, Range, Rule, Size, Stmt, Style, TensorId, Value, ValueData,
};

use crate::call::Signature;
use crate::dim::{Dim, DimData, DimKey};

thread_local! {
    static CURRENT: RefCell<Option<Recorder>> = const { RefCell::new(None) };
}

/// An entry in one of a recorder's tables. It is not `Send`, because the recorder belongs to a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle {
    index: u32,
    capture: u32,
    local: PhantomData<*const ()>,
}

/// Numbers a region. What was made outside every grid has [`OUTSIDE`], which never closes.
pub type Scope = usize;
/// The scope of the kernel's own statements.
pub const OUTSIDE: Scope = 0;

/// A block under construction.
pub struct Region {
    pub scope: Scope,
    pub kind: RegionKind,
    pub stmts: Vec<Stmt>,
    /// Set once a `break` or `continue` has ended it.
    pub exit: Option<Exit>,
}

/// What a region is the body of.
pub enum RegionKind {
    /// A grid, and whether a `continue` names it.
    Grid(bool),
    /// A loop, with the values that it carries as they stand at its top.
    Loop(Vec<Value>),
    Arm,
}

impl Region {
    /// The finished block, which yields `values` unless it has left some other way.
    pub fn into_block(self, values: Vec<Value>) -> Block {
        Block { stmts: self.stmts, exit: self.exit.unwrap_or(Exit { values, ..Exit::default() }) }
    }
}

/// What the capture knows of an axis, beyond the IR.
pub struct AxisFacts {
    pub scope: Scope,
    /// What must fit an i32 for its positions to fit.
    pub extremes: Vec<Size>,
}

/// The kernel that is being captured.
#[derive(Default)]
pub struct Recorder {
    pub kernel: Kernel,
    /// The user's line that is running.
    pub at: Location,
    pub regions: Vec<Region>,
    /// The conditions of the run-time branches that are open outside any grid.
    pub guards: Vec<Value>,
    pub value_scopes: Vec<Scope>,
    pub axis_facts: Vec<AxisFacts>,
    pub dims: Vec<DimData>,
    pub interned: HashMap<DimKey, Dim>,
    /// Each tensor as some kernel's signature names it.
    pub views: Vec<(TensorId, Vec<Dim>)>,
    /// The kernel and the calls that are being inlined, outermost first.
    pub calls: Vec<&'static Signature>,
    /// The names of the axes that got a size from `tile(..)`.
    pub hinted: BTreeSet<String>,
    /// The temp or whole axis that the next `let` may name.
    pub unnamed: Option<Unnamed>,
    /// For each tensor that has been written, the number of values at its last store.
    pub last_store: HashMap<TensorId, usize>,
    /// While `println!` formats its line: the tiles so far.
    pub printed: Option<Vec<(Value, Style)>>,
    checked: BTreeSet<(Size, Rule)>,
    closed: BTreeSet<Scope>,
    scopes: Scope,
    number: u32,
}

/// Something that takes its name from the variable that it is bound to.
pub enum Unnamed {
    Temp(TensorId),
    Axis(Axis),
}

/// Runs `body` under a fresh recorder. A panic that is not a refusal passes through.
pub fn record(body: impl FnOnce()) -> Result<Kernel, Diagnostic> {
    static CAPTURES: AtomicU32 = AtomicU32::new(0);
    let outer =
        CURRENT.replace(Some(Recorder { number: CAPTURES.fetch_add(1, Ordering::Relaxed), ..Default::default() }));
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(body));
    let mut recorder = CURRENT.replace(outer).expect("only this function removes a recorder");
    match outcome.map_err(|payload| payload.downcast::<Diagnostic>()) {
        Ok(()) => {
            crate::log::list_log(&mut recorder.kernel);
            Ok(recorder.kernel)
        }
        Err(Ok(diagnostic)) => Err(*diagnostic),
        Err(Err(payload)) => panic::resume_unwind(payload),
    }
}

/// Acts on the current capture, on behalf of the caller's line. `act` must not come back here.
#[track_caller]
pub fn with<R>(act: impl FnOnce(&mut Recorder) -> R) -> R {
    let caller = panic::Location::caller();
    let result = CURRENT.with_borrow_mut(|recorder| {
        let recorder = recorder.as_mut()?;
        if *recorder.at.file != *caller.file() {
            recorder.at.file = caller.file().into();
        }
        (recorder.at.line, recorder.at.column) = (caller.line(), caller.column());
        Some(act(recorder))
    });
    result.expect("tiles exist only inside a `#[kernel]`, on the thread that build.rs captures it on")
}

/// Acts on the current capture, if there is one, and stays at its line.
pub fn peek<R>(act: impl FnOnce(&mut Recorder) -> R) -> Option<R> {
    CURRENT.with(|recorder| recorder.try_borrow_mut().ok()?.as_mut().map(act))
}

/// Ends the capture. This bypasses the panic hook, so nothing is printed.
pub fn refuse(diagnostic: Diagnostic) -> ! {
    // `-Cpanic=abort` in RUSTFLAGS reaches build.rs too, and then nothing could catch and report it.
    if cfg!(panic = "abort") {
        eprintln!("error: {diagnostic}");
        std::process::exit(1);
    }
    panic::resume_unwind(Box::new(diagnostic))
}

impl Recorder {
    /// Ends the capture with a cause and a cure, at the current line.
    pub fn refuse(&self, message: impl Into<String>, help: impl Into<String>) -> ! {
        refuse(Diagnostic::new(&self.at, message).with_help(help))
    }

    pub fn handle(&self, index: usize) -> Handle {
        Handle { index: index as u32, capture: self.number, local: PhantomData }
    }

    pub fn index(&self, handle: Handle) -> usize {
        if handle.capture != self.number {
            self.refuse("this was made while another kernel was captured", "keep nothing of a kernel in a static");
        }
        handle.index as usize
    }

    pub fn tile(&self, value: Value) -> Handle {
        self.handle(value.as_u32() as usize)
    }

    /// The value of a tile that is visible here.
    pub fn value(&self, tile: Handle) -> Value {
        let index = self.index(tile);
        if !self.is_open(self.value_scopes[index]) {
            self.refuse(
                "this tile is used outside the loop or branch that made it",
                "assign it to a `let mut` tile from before the loop; between grids, store it in a `temp`",
            );
        }
        Value::from_u32(index as u32)
    }

    /// An axis that is visible here.
    pub fn axis(&self, span: Handle) -> Axis {
        let axis = Axis::from_u32(self.index(span) as u32);
        if !self.sees(axis) {
            let name = &self.kernel.axes[axis].name;
            self.refuse(format!("`{name}` is used outside its loop"), "each grid and loop has axes of its own");
        }
        axis
    }

    pub fn sees(&self, axis: Axis) -> bool {
        self.is_open(self.axis_facts[axis.as_u32() as usize].scope)
    }

    fn is_open(&self, scope: Scope) -> bool {
        !self.closed.contains(&scope)
    }

    pub fn scope(&self) -> Scope {
        self.regions.last().map_or(OUTSIDE, |region| region.scope)
    }

    pub fn open(&mut self, kind: RegionKind) -> Scope {
        if self.regions.len() == MAX_DEPTH {
            self.refuse(
                format!("loops and branches nest more than {MAX_DEPTH} deep"),
                "use `select` for some branches",
            );
        }
        self.scopes += 1;
        self.regions.push(Region { scope: self.scopes, kind, stmts: Vec::new(), exit: None });
        self.scopes
    }

    pub fn close(&mut self) -> Region {
        let region = self.regions.pop().expect("a region is open");
        self.closed.insert(region.scope);
        region
    }

    /// Adds to a region that has been closed.
    pub fn reopen(&mut self, region: Region) {
        self.closed.remove(&region.scope);
        self.regions.push(region);
    }

    /// Adds a statement to the innermost region. Outside a grid only values are made, which wait until a grid uses them.
    pub fn push(&mut self, stmt: Stmt) {
        self.check_size(self.regions.last().map_or(0, |region| region.stmts.len()));
        if let Some(region) = self.regions.last_mut() {
            region.stmts.push(stmt);
        }
    }

    pub fn emit(&mut self, dtype: DType, op: Op) -> Value {
        let value = self.define(dtype, self.kernel.shape_of(&op), op);
        self.push(Stmt::Let(value));
        value
    }

    /// A value that a loop or a branch defines in the innermost region.
    pub fn argument(&mut self, dtype: DType, axes: Axes) -> Value {
        self.define(dtype, axes, Op::Argument)
    }

    fn define(&mut self, dtype: DType, axes: Axes, op: Op) -> Value {
        if axes.len() > MAX_RANK {
            self.refuse(format!("this tile has {} axes", axes.len()), format!("a tile has at most {MAX_RANK}"));
        }
        self.check_size(self.kernel.values.len());
        self.value_scopes.push(self.scope());
        self.kernel.values.push(ValueData { dtype, axes, op, location: self.at.clone() })
    }

    /// Ends a capture that could otherwise go on until memory runs out.
    fn check_size(&self, operations: usize) {
        if operations >= MAX_OPERATIONS {
            let help = "`for` over a Rust iterator unrolls; loop over `each(..)` or `tiles(..)` instead";
            self.refuse(format!("this kernel has more than {MAX_OPERATIONS} operations"), help);
        }
    }

    pub fn constant(&mut self, constant: Const) -> Value {
        self.emit(constant.dtype, Op::Const(constant))
    }

    pub fn dtype(&self, value: Value) -> DType {
        self.kernel.values[value].dtype
    }

    pub fn shape(&self, value: Value) -> &Axes {
        &self.kernel.values[value].axes
    }

    pub fn cast(&mut self, value: Value, dtype: DType) -> Value {
        if self.dtype(value) == dtype { value } else { self.emit(dtype, Op::Cast(value)) }
    }

    /// `value`, with at least these axes.
    pub fn broadcast(&mut self, value: Value, axes: &Axes) -> Value {
        let added = axes - self.shape(value);
        if added.is_empty() { value } else { self.emit(self.dtype(value), Op::Broadcast(value, added)) }
    }

    pub fn add_axis(&mut self, name: &str, kind: AxisKind, range: Range, facts: AxisFacts) -> Axis {
        let axis = self.kernel.axes.push(AxisData::new(name, kind, range, self.at.clone()));
        self.axis_facts.push(facts);
        self.name_axis(axis, name);
        axis
    }

    /// Names an axis, which gives it the size that the outermost `tile(..)` asks for under that name.
    pub fn name_axis(&mut self, axis: Axis, name: &str) {
        let data = &mut self.kernel.axes[axis];
        data.name = name.into();
        if data.kind != AxisKind::Each {
            data.hint = self.calls.iter().flat_map(|call| call.hints).find(|hint| hint.0 == name).map(|hint| hint.1);
            self.hinted.extend(data.hint.map(|_| name.to_owned()));
        }
    }

    /// Has the launch check `size`, or checks it now if it is static. `what` asks for that, in the innermost kernel.
    pub fn require(&mut self, size: Size, rule: Rule, what: &str) {
        match (size.as_const(), &rule) {
            (Some(value), Rule::FitsI32) if i32::try_from(value).is_err() => {
                self.refuse(format!("{what} needs {value} to fit an i32"), "split the dimension in two")
            }
            (Some(_), Rule::FitsI32 | Rule::Defined) => {}
            _ if self.checked.insert((size.clone(), rule.clone())) => {
                let origin = match (&rule, self.calls.last()) {
                    (Rule::Equals(_), _) | (_, None) => what.to_owned(),
                    (_, Some(call)) => format!("{what} in `{}`", call.name),
                };
                self.kernel.interface.checks.push(Check { size, rule, origin });
            }
            _ => {}
        }
    }

    /// The axes in the user's names: "axes `m`, `n`".
    pub fn spell_axes(&self, axes: &Axes) -> String {
        let names: Vec<_> = axes.iter().map(|&axis| format!("`{}`", self.kernel.axes[axis].name)).collect();
        match names.len() {
            0 => "no axes".into(),
            1 => format!("axis {}", names[0]),
            _ => format!("axes {}", names.join(", ")),
        }
    }
}
