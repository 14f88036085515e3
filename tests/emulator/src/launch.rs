//! The runtime's part of a launch: picks an artifact, cuts its grids, and speaks the format of `driver.c`.

use std::hash::{DefaultHasher, Hash, Hasher};

use tilekiln_bundle::{Artifact, Code, Guard, Word};
use tilekiln_ir::interpreter::{Bytes, View};
use tilekiln_ir::{Const, Interface, Size, TensorId};

/// The arguments of a launch, as the interpreter takes them. They suit the interface.
pub struct Arguments<'a> {
    /// The kernel's parameters.
    pub interface: &'a Interface,
    /// The value of each dimension.
    pub dims: &'a [i64],
    /// Each tensor parameter. Its bytes end at a page that the kernel cannot touch.
    pub views: Vec<View<'a>>,
    /// Each scalar parameter.
    pub scalars: &'a [Const],
}

/// Launches the first artifact whose guards hold. `driver` turns the driver's input into its output.
pub fn launch(
    artifacts: &[Artifact],
    arguments: Arguments<'_>,
    turn: u64,
    driver: impl FnOnce(&[u8]) -> Result<Vec<u8>, String>,
) -> Result<Option<String>, String> {
    let mut launches = artifacts.iter().map(|artifact| Launch { artifact, arguments: &arguments, turn });
    let launch = launches.find(Launch::is_admitted).ok_or("no artifact takes these arguments")?;
    let (output, assertions) = (driver(&launch.encode())?, launch.artifact.assertions.clone());
    let (status, mut rest) = output.split_first_chunk().ok_or("the driver gave no status")?;
    for view in arguments.views {
        let found = rest.split_off(..bytes(&view).len()).ok_or("the driver's output is cut short")?;
        match view.bytes {
            Bytes::Write(bytes) => bytes.copy_from_slice(found),
            Bytes::Read(bytes) if bytes != found => return Err("an input has changed".into()),
            Bytes::Read(_) => {}
        }
    }
    let failed = u64::from_le_bytes(*status).checked_sub(1);
    failed
        .map(|number| assertions.get(number as usize).cloned().ok_or("the status names no assertion".into()))
        .transpose()
}

fn bytes<'a>(view: &'a View<'_>) -> &'a [u8] {
    match &view.bytes {
        Bytes::Read(bytes) => bytes,
        Bytes::Write(bytes) => bytes,
    }
}

struct Launch<'a> {
    artifact: &'a Artifact,
    arguments: &'a Arguments<'a>,
    turn: u64,
}

impl Launch<'_> {
    fn size(&self, size: &Size) -> i64 {
        size.eval(self.arguments.dims).expect("the dimensions suit the kernel")
    }

    fn extents(&self, shape: &[Size]) -> Vec<usize> {
        shape.iter().map(|size| self.size(size).max(0) as usize).collect()
    }

    fn temp(&self, id: TensorId) -> Option<usize> {
        self.artifact.temps.iter().position(|temp| temp.id == id)
    }

    fn stride(&self, id: TensorId, axis: u8) -> usize {
        let axis = usize::from(axis);
        let (extent, stride) = match self.temp(id).map(|number| self.extents(&self.artifact.temps[number].shape)) {
            Some(shape) => (shape[axis], shape[axis + 1..].iter().product()),
            None => (
                self.extents(&self.arguments.interface.tensors[id].shape)[axis],
                self.arguments.views[id.as_u32() as usize].strides[axis],
            ),
        };
        if extent <= 1 { 1 } else { stride }
    }

    fn is_admitted(&self) -> bool {
        self.artifact.guards.iter().all(|guard| match guard {
            Guard::AtMost(size, most) => self.size(size) <= *most,
            Guard::Feature(_) => self.turn.is_multiple_of(2),
            _ => panic!("CPU code has no guard like {guard:?}"),
        })
    }

    /// One of `choices`, which depends on the turn and on `what` alone.
    fn pick<T: Copy>(&self, what: impl Hash, choices: &[T]) -> T {
        let mut hasher = DefaultHasher::new();
        (self.turn, what).hash(&mut hasher);
        choices[hasher.finish() as usize % choices.len()]
    }

    /// The driver's input.
    fn encode(&self) -> Vec<u8> {
        fn put(input: &mut Vec<u8>, numbers: impl IntoIterator<Item = u64>) {
            input.extend(numbers.into_iter().flat_map(u64::to_le_bytes));
        }
        let Code::Cpu(grids) = &self.artifact.code else { panic!("a CPU's artifact holds CPU code") };
        let fill = |temp: &tilekiln_bundle::Temp| {
            let length = self.extents(&temp.shape).iter().product::<usize>() * temp.dtype.bytes() as usize;
            vec![if temp.zeroed { 0 } else { 0xfd }; length]
        };
        let temps: Vec<Vec<u8>> = self.artifact.temps.iter().map(fill).collect();
        let mut input = Vec::new();
        put(&mut input, [(self.arguments.views.len() + temps.len()) as u64]);
        for block in self.arguments.views.iter().map(bytes).chain(temps.iter().map(Vec::as_slice)) {
            put(&mut input, [block.len() as u64]);
            input.extend_from_slice(block);
        }
        let grids: Vec<_> =
            grids.iter().filter(|grid| grid.cuts.iter().all(|cut| self.size(&cut.length) > 0)).collect();
        put(&mut input, [grids.len() as u64]);
        for (number, grid) in grids.into_iter().enumerate() {
            // The runtime may shorten a span to any multiple of its step.
            let span = |(axis, cut): (usize, &tilekiln_bundle::Cut)| {
                u64::from(cut.capacity.min(cut.step.saturating_mul(self.pick((number, axis), &[1, 2, 3, u32::MAX]))))
            };
            let spans: Vec<u64> = grid.cuts.iter().enumerate().map(span).collect();
            let tasks = grid.cuts.iter().zip(&spans).map(|(cut, &span)| (self.size(&cut.length) as u64).div_ceil(span));
            put(&mut input, [grid.symbol.len() as u64]);
            input.extend(grid.symbol.bytes());
            put(&mut input, [grid.scratch.into(), tasks.product(), grid.words.len() as u64]);
            put(&mut input, grid.words.iter().flat_map(|word| self.word(word, &spans)));
        }
        input
    }

    /// A word as a block and a value.
    fn word(&self, word: &Word, spans: &[u64]) -> [u64; 2] {
        let Arguments { interface, views, scalars, .. } = self.arguments;
        match *word {
            Word::Address(id) => match self.temp(id) {
                Some(number) => [(1 + views.len() + number) as u64, 0],
                None => {
                    let offset = views[id.as_u32() as usize].offset as u64;
                    [1 + u64::from(id.as_u32()), offset * u64::from(interface.tensors[id].dtype.bytes())]
                }
            },
            Word::Stride(id, axis) => [0, self.stride(id, axis) as u64],
            Word::Size(ref size) => [0, self.size(size) as u64],
            Word::Scalar(id) => [0, scalars[id.as_u32() as usize].bits],
            Word::Span(cut) => [0, spans[usize::from(cut)]],
            Word::Streaming(id) => [0, self.pick(id, &[0, 1])],
            _ => panic!("CPU code cannot take {word:?}"),
        }
    }
}
