//! The log of a kernel that prints: its hidden parameter, and the loops and stores that append lines to it.

use tilekiln_ir::{
    Access, Axes, Axis, AxisKind, BinaryOp, Block, Const, Coord, DType, Kernel, Log, Op, Param, Piece, Range, Stmt,
    StoreKind, TensorData, TensorId, Value,
};

use crate::recorder::{AxisFacts, Recorder, RegionKind};

impl Recorder {
    /// Appends a line for each live lane of `values`, which fill the gaps in `pieces`.
    pub fn log_line(&mut self, pieces: Vec<Piece>, values: Vec<Value>) {
        let log = log_of(&mut self.kernel);
        log.lines.push(pieces);
        let (log, number) = (log.tensor, log.lines.len() - 1);
        self.in_grid(|recorder| {
            let axes: Axes = values.iter().flat_map(|&value| recorder.shape(value)).copied().collect();
            let mut axes: Vec<Axis> = axes.into_iter().collect();
            axes.sort_by_key(|&axis| recorder.kernel.axes[axis].kind == AxisKind::Whole);
            recorder.each_lane(&axes, values, &|recorder, values| recorder.append(log, number, values));
        });
    }

    /// Loops over the live lanes of `axes`, and gives `visit` each value's element there.
    fn each_lane(&mut self, axes: &[Axis], mut values: Vec<Value>, visit: &dyn Fn(&mut Recorder, &[Value])) {
        let Some((&axis, inner)) = axes.split_first() else { return visit(self, &values) };
        let data = self.kernel.axes[axis].clone();
        let range = match data.kind {
            AxisKind::Whole => data.range,
            _ => Range::Values(self.emit(DType::I64, Op::Start(axis)), self.emit(DType::I64, Op::End(axis))),
        };
        let extremes = self.axis_facts[axis.as_u32() as usize].extremes.clone();
        let scope = self.open(RegionKind::Loop(Vec::new()));
        let lane = self.add_axis(&data.name, AxisKind::Each, range, AxisFacts { scope, extremes });
        let index = self.positions(lane);
        for value in &mut values {
            if self.shape(*value).contains(&axis) {
                *value = self.emit(self.dtype(*value), Op::Gather { value: *value, axis, index });
            }
        }
        self.each_lane(inner, values, visit);
        let body = self.close().into_block(Vec::new());
        self.push(Stmt::For { axis: lane, carried: Vec::new(), body });
    }

    /// Writes one line. Words past the end of the row are out of range, and its count stops just past full.
    fn append(&mut self, log: TensorId, line: usize, values: &[Value]) {
        let mut words = vec![self.constant(Const::int(DType::U32, line as i128))];
        values.iter().for_each(|&value| words.extend(self.words(value)));
        let zero = self.constant(Const::zero(DType::U32));
        let at = |place| vec![Coord::Value(zero), Coord::Value(place)];
        let store = |recorder: &mut Recorder, place, value| {
            let location = recorder.at.clone();
            recorder.push(Stmt::Store { kind: StoreKind::Plain, tensor: log, index: at(place), value, location });
        };
        let mut count = self.emit(DType::U32, Op::Load { tensor: log, index: at(zero), fill: None });
        for word in words {
            count = self.with_constant(BinaryOp::Add, count, 1);
            store(self, count, word);
        }
        let count = self.with_constant(BinaryOp::Min, count, Log::SHAPE[1] as i128);
        store(self, zero, count);
    }

    /// The bits of a scalar as u32s, the low ones first.
    fn words(&mut self, mut value: Value) -> Vec<Value> {
        let dtype = self.dtype(value);
        if dtype.is_real() {
            let bits = [DType::U8, DType::U16, DType::U32, DType::U64][dtype.bytes().ilog2() as usize];
            value = self.emit(bits, Op::Bitcast(value));
        }
        let high = (dtype.bytes() == 8).then(|| self.with_constant(BinaryOp::Shr, value, 32));
        [value].into_iter().chain(high).map(|word| self.cast(word, DType::U32)).collect()
    }

    fn with_constant(&mut self, op: BinaryOp, value: Value, constant: i128) -> Value {
        let constant = self.constant(Const::int(self.dtype(value), constant));
        self.emit(self.dtype(value), Op::Binary(op, value, constant))
    }
}

/// A kernel's log. A new one numbers its lines after those of the instance's other bodies.
fn log_of(kernel: &mut Kernel) -> &mut Log {
    let interface = &mut kernel.interface;
    interface.log.get_or_insert_with(|| {
        let shape = Log::SHAPE.map(|extent| (extent as i64).into()).into();
        let data = TensorData { name: "println!".into(), dtype: DType::U32, shape, access: Access::Write };
        Log { tensor: interface.tensors.push(data), lines: crate::bodies::earlier_lines() }
    })
}

/// Gives a finished kernel a log of these lines, which begin with its own. All bodies of an instance take the same
/// parameters, so if one prints, each needs the log.
pub fn share_log(kernel: &mut Kernel, lines: &[Vec<Piece>]) {
    let is_new = kernel.interface.log.is_none();
    log_of(kernel).lines = lines.to_vec();
    if is_new {
        list_log(kernel);
    }
}

/// Makes the log of a finished kernel its last parameter, by trading places with the first temp.
pub fn list_log(kernel: &mut Kernel) {
    let interface = &mut kernel.interface;
    let Some(log) = &mut interface.log else { return };
    let old = log.tensor;
    let first_temp = interface.tensors.iter().find(|(_, data)| data.access == Access::Temp).map(|(id, _)| id);
    let new = first_temp.map_or(old, |temp| temp.min(old));
    (interface.tensors[old], interface.tensors[new]) = (interface.tensors[new].clone(), interface.tensors[old].clone());
    interface.params.push(Param::Tensor(new));
    log.tensor = new;
    let swap =
        |id: &mut TensorId| *id = [(old, new), (new, old)].iter().find(|pair| pair.0 == *id).map_or(*id, |pair| pair.1);
    for data in kernel.values.values_mut() {
        if let Op::Load { tensor, .. } = &mut data.op {
            swap(tensor);
        }
    }
    let mut blocks: Vec<&mut Block> = kernel.grids.iter_mut().map(|grid| &mut grid.body).collect();
    while let Some(block) = blocks.pop() {
        for stmt in &mut block.stmts {
            match stmt {
                Stmt::Store { tensor, .. } => swap(tensor),
                _ => blocks.extend(stmt.blocks_mut()),
            }
        }
    }
}
