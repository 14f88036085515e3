//! Sizes at which to try an artifact: as near to some aims as its guards allow, and small enough to interpret.

use tilekiln_bundle::Guard;
use tilekiln_ir::{Access, Axis, AxisKind, Block, Interface, Kernel, Op, Rule, Size, Stmt};

/// The elements that the interpreter should compute for one case.
pub const EFFORT: f64 = 1e6;

/// Longer than any tile, and than any row that is kept in one piece.
const LONG: i64 = 20_011;
const SMALL: [i64; 4] = [9, 3, 5, 7];
const RAGGED: [i64; 4] = [297, 259, 283, 271];
const ROUND: i64 = 256;

/// How far past its aim a size is looked for, and how many sizes one search may try.
const REACH: i64 = 1 << 14;
const STEPS: u32 = 1 << 18;

type Test<'a> = Box<dyn Fn(&[i64]) -> bool + 'a>;

/// What must hold of the dimensions. Each test comes with the number of leading dimensions that it reads.
struct Conditions<'a> {
    tests: Vec<(usize, Test<'a>)>,
    pinned: &'a [Option<i64>],
}

/// The cases for some code. `pinned` sizes never change. With `near`, the cases lead up to those sizes.
pub fn cases(
    kernel: &Kernel,
    interface: &Interface,
    guards: &[Guard],
    pinned: &[Option<i64>],
    near: Option<&[i64]>,
) -> Vec<Vec<i64>> {
    let each = |size: &dyn Fn(usize) -> i64| (0..pinned.len()).map(size).collect::<Vec<_>>();
    let (small, most) = (|dim: usize| SMALL[dim % 4], |dim: usize, size| near.map_or(size, |near| near[dim].max(1)));
    let mut aims = vec![
        each(&|dim| RAGGED[dim % 4].min(most(dim, LONG) | 1)),
        each(&small),
        each(&|dim| most(dim, ROUND)),
        each(&|_| 1),
    ];
    aims.extend((0..pinned.len()).map(|long| each(&|dim| if dim == long { most(dim, LONG) } else { small(dim + 1) })));

    let (conditions, mut cases) = (Conditions::new(interface, guards, pinned), Vec::new());
    for dims in aims.into_iter().filter_map(|aim| conditions.affordable(kernel, aim)) {
        if !cases.contains(&dims) {
            cases.push(dims);
        }
    }
    cases
}

impl<'a> Conditions<'a> {
    fn new(interface: &'a Interface, guards: &'a [Guard], pinned: &'a [Option<i64>]) -> Conditions<'a> {
        fn test<'a>(size: &'a Size, holds: impl Fn(i64) -> bool + 'a) -> (usize, Test<'a>) {
            (dims_read(size), Box::new(move |dims| size.eval(dims).is_some_and(&holds)))
        }
        let tensors = interface.tensors.values().filter(|data| data.access != Access::Temp);
        let mut tests: Vec<_> = tensors.flat_map(|data| &data.shape).map(|size| test(size, |n| n >= 0)).collect();
        tests.extend(interface.checks.iter().map(|check| match &check.rule {
            Rule::Defined => test(&check.size, |_| true),
            Rule::FitsI32 => test(&check.size, |size| i32::try_from(size).is_ok()),
            Rule::Equals(other) => {
                let equal = |dims: &[i64]| check.size.eval(dims).is_some_and(|size| other.eval(dims) == Some(size));
                (dims_read(&check.size).max(dims_read(other)), Box::new(equal) as Test<'_>)
            }
        }));
        // Dense tensors meet the other guards. The runtime has the last word on all.
        tests.extend(guards.iter().filter_map(|guard| match *guard {
            Guard::AtMost(ref size, most) => Some(test(size, move |size| size <= most)),
            Guard::MultipleOf(ref size, factor) => Some(test(size, move |size| size.checked_rem(factor) == Some(0))),
            Guard::Aligned(tensor, bytes) => {
                let data = interface.tensors.get(tensor).filter(|data| data.shape.len() > 1)?;
                let elements = i64::from((bytes / data.dtype.bytes()).max(1));
                Some(test(data.shape.last()?, move |row| row % elements == 0))
            }
            _ => None,
        }));
        Conditions { tests, pinned }
    }

    /// Shrinks the largest size of `aim` until the interpreter can take the case. An odd size stays odd.
    fn affordable(&self, kernel: &Kernel, mut aim: Vec<i64>) -> Option<Vec<i64>> {
        loop {
            let (mut dims, mut steps) = (Vec::new(), STEPS);
            self.extend(&mut dims, &aim, &mut steps).then_some(())?;
            aim.iter_mut().zip(&dims).for_each(|(aim, &found)| *aim = found.min(*aim));
            let free = aim.iter_mut().zip(self.pinned).filter(|(size, pinned)| pinned.is_none() && **size > 1);
            match free.map(|(size, _)| size).max().filter(|_| effort(kernel, &dims) > EFFORT) {
                Some(size) if *size % 2 == 0 => *size /= 2,
                Some(size) => *size = (*size * 3 / 4 - 1) | 1,
                None => return Some(dims),
            }
        }
    }

    /// Completes `dims`, trying for each the sizes that are nearest its aim first.
    fn extend(&self, dims: &mut Vec<i64>, aim: &[i64], steps: &mut u32) -> bool {
        if !self.tests.iter().filter(|test| test.0 == dims.len()).all(|test| test.1(dims)) {
            return false;
        }
        let Some(&pinned) = self.pinned.get(dims.len()) else { return true };
        let wanted = aim[dims.len()];
        let around = (0..wanted.max(REACH)).flat_map(|distance| [wanted - distance, wanted + distance + 1]);
        for size in pinned.into_iter().chain(around.take_while(|_| pinned.is_none()).filter(|&size| size > 0)) {
            let Some(left) = steps.checked_sub(1) else { break };
            *steps = left;
            dims.push(size);
            if self.extend(dims, aim, steps) {
                return true;
            }
            dims.pop();
        }
        false
    }
}

fn dims_read(size: &Size) -> usize {
    match size {
        Size::Const(_) => 0,
        Size::Dim(dim) => dim.as_u32() as usize + 1,
        Size::Apply(_, operands) => operands.iter().map(dims_read).max().unwrap_or(0),
    }
}

/// Roughly the elements that the interpreter computes and holds. A term of a dot is far cheaper than an element.
pub fn effort(kernel: &Kernel, dims: &[i64]) -> f64 {
    /// What a loop of unknown length is taken for, unless it is a `while`.
    fn length(kernel: &Kernel, dims: &[i64], axis: Axis) -> f64 {
        let known = kernel.axes[axis].range.length().and_then(|length| length.eval(dims));
        let length = known.or(dims.iter().copied().max()).unwrap_or(1);
        if length >= i32::MAX.into() && kernel.axes[axis].kind == AxisKind::Each { 16.0 } else { length.max(0) as f64 }
    }
    fn trips(kernel: &Kernel, dims: &[i64], axes: &[Axis]) -> f64 {
        let single = axes.iter().filter(|&&axis| kernel.axes[axis].kind == AxisKind::Each);
        single.map(|&axis| length(kernel, dims, axis)).product()
    }
    fn of_block(kernel: &Kernel, dims: &[i64], block: &Block) -> f64 {
        let elements = |axes: &tilekiln_ir::Axes| axes.iter().map(|&axis| length(kernel, dims, axis)).product::<f64>();
        let each = block.stmts.iter().map(|stmt| match stmt {
            Stmt::Let(value) => {
                let data = &kernel.values[*value];
                let terms = if let Op::Dot { axes, .. } = &data.op { elements(axes) / 32.0 } else { 0.0 };
                8.0 + elements(&data.axes) * (1.0 + terms)
            }
            Stmt::Store { index, .. } => elements(&kernel.index_shape(index)),
            Stmt::For { axis, body, .. } => trips(kernel, dims, &[*axis]) * of_block(kernel, dims, body),
            _ => stmt.blocks().iter().map(|arm| of_block(kernel, dims, arm)).sum(),
        });
        each.sum()
    }
    let count = |shape: &[Size]| shape.iter().map(|size| size.eval(dims).unwrap_or(0) as f64).product::<f64>();
    let tensors = kernel.interface.tensors.iter().filter(|(id, _)| !kernel.interface.is_log(*id));
    let grids = kernel.grids.iter().map(|grid| trips(kernel, dims, &grid.axes) * of_block(kernel, dims, &grid.body));
    tensors.map(|(_, data)| count(&data.shape) / 2.0).chain(grids).sum()
}

#[test]
fn cases_meet_checks_and_guards_and_stay_ragged() {
    let text = "kernel k(x: &f32[M, K], w: &f32[K / 32], y: &mut f32[M, K]) { grid m = span(M) { %x = load x[m, K]; store y[m, K] = %x } }";
    let kernel = Kernel::parse(text).unwrap();
    let rows = kernel.interface.tensors.values().next().unwrap().shape[0].clone();
    let cases = |guards: &[Guard], pinned: [_; 2]| cases(&kernel, &kernel.interface, guards, &pinned, None);
    assert_eq!(cases(&[], [None; 2]), [[297, 256], [9, 32], [256, 256], [1, 32], [8441, 32], [3, 20000]]);
    let few = [Guard::AtMost(rows.clone(), 8), Guard::MultipleOf(rows, 2)];
    assert_eq!(cases(&few, [None, Some(64)]), [[8, 64], [2, 64], [4, 64]]);
    assert!(cases(&few, [Some(3), None]).is_empty());
}
