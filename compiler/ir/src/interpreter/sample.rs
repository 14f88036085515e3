//! Seeded arguments for a kernel, for tests.

use super::memory::{decode, dense_strides, extents, product};
use super::{Bytes, Cut, View};
use crate::{Access, Const, DType, Diagnostic, Interface, Kernel};

/// Dense arguments for a kernel. Its methods panic on a name or a size that the kernel does not allow.
///
/// ```
/// use tilekiln_ir::Kernel;
/// use tilekiln_ir::interpreter::{Cut, Sample};
///
/// let text = "kernel sum(x: &f32[N], y: &mut f32[]) { grid { %x = load x[N]; %s = reduce add %x over N; store y[] = %s } }";
/// let kernel = Kernel::parse(text)?;
/// let inputs = Sample::new(&kernel, &[("N", 4)], 7).with("x", &[1.0, 2.0]);
/// let outputs = inputs.run(&kernel, Cut::Whole)?;
/// assert_eq!(outputs.get("y"), [6.0]);
/// assert_eq!(inputs.run(&kernel, Cut::Spans(3))?.difference(&outputs, 0.0), None);
/// # Ok::<(), tilekiln_ir::Diagnostic>(())
/// ```
#[derive(Clone, Debug)]
pub struct Sample {
    /// The value of each dimension.
    pub dims: Vec<i64>,
    /// The extents of each tensor parameter.
    pub shapes: Vec<Vec<usize>>,
    /// The bytes of each tensor parameter, row-major.
    pub tensors: Vec<Vec<u8>>,
    /// Each scalar parameter.
    pub scalars: Vec<Const>,
    interface: Interface,
}

impl Sample {
    /// Fills every parameter from `seed`, outputs too. Floats lie in -1..1, bytes take any value, and wider integers lie
    /// in -2..10 (0..12 if unsigned), so that as indices they fall on both sides of a short range.
    pub fn new(kernel: &Kernel, dims: &[(&str, i64)], seed: u64) -> Sample {
        let interface = kernel.interface.clone();
        let given =
            |name: &String| dims.iter().find(|dim| dim.0 == name).unwrap_or_else(|| panic!("no size for `{name}`")).1;
        let dims: Vec<i64> = interface.dims.values().map(given).collect();
        let params = || interface.tensors.values().filter(|data| data.access != Access::Temp);
        let shapes: Vec<_> =
            params().map(|data| extents(kernel, data, &dims).unwrap_or_else(|fault| panic!("{fault}"))).collect();
        let mut state = seed;
        let tensors = params()
            .zip(&shapes)
            .map(|(data, shape)| encode((0..product(shape)).map(|_| draw(data.dtype, &mut state))));
        let tensors = tensors.collect();
        let scalars = interface.scalars.values().map(|data| draw(data.dtype, &mut state)).collect();
        Sample { dims, shapes, tensors, scalars, interface }
    }

    /// Sets a scalar, or fills a tensor by repeating `values`.
    pub fn with(mut self, name: &str, values: &[f64]) -> Sample {
        if let Some((id, data)) = self.interface.scalars.iter().find(|(_, data)| data.name == name) {
            self.scalars[id.as_u32() as usize] = Const::float(data.dtype, values[0]);
            return self;
        }
        let (number, dtype) = self.find(name);
        let values = values.iter().cycle().take(product(&self.shapes[number]));
        self.tensors[number] = encode(values.map(|&value| Const::float(dtype, value)));
        self
    }

    /// The elements of a tensor.
    pub fn get(&self, name: &str) -> Vec<f64> {
        self.elements(self.find(name).0).map(Const::to_float).collect()
    }

    /// The arguments as `kernel` leaves them. It may be any stage of the kernel that they were made for.
    pub fn run(&self, kernel: &Kernel, cut: Cut) -> Result<Sample, Diagnostic> {
        let mut after = self.clone();
        let views = after.tensors.iter_mut().zip(&self.shapes);
        let views =
            views.map(|(bytes, shape)| View { bytes: Bytes::Write(bytes), offset: 0, strides: dense_strides(shape) });
        super::run(kernel, &self.dims, views.collect(), &self.scalars, cut)?;
        Ok(after)
    }

    /// Describes the first element that differs from `expected`. A float may be off by `tolerance` times its expected
    /// magnitude, or times 1 if that is greater, and any NaN matches any other.
    pub fn difference(&self, expected: &Sample, tolerance: f64) -> Option<String> {
        let agree = |found: Const, wanted: Const| {
            let (a, b) = (found.to_float(), wanted.to_float());
            let close = b.is_finite() && (a - b).abs() <= tolerance * b.abs().max(1.0);
            found == wanted || found.dtype.is_float() && (close || a.is_nan() && b.is_nan())
        };
        self.interface.tensors.values().take(self.tensors.len()).enumerate().find_map(|(number, data)| {
            let mut pairs = self.elements(number).zip(expected.elements(number)).enumerate();
            let (at, (found, wanted)) = pairs.find(|&(_, (found, wanted))| !agree(found, wanted))?;
            let shape = &self.shapes[number];
            let index: Vec<_> = dense_strides(shape).iter().zip(shape).map(|(stride, n)| at / stride % n).collect();
            Some(format!("{}{index:?} is {found}, not {wanted}", data.name))
        })
    }

    fn find(&self, name: &str) -> (usize, DType) {
        let mut params = self.interface.tensors.values().take(self.tensors.len()).enumerate();
        let (number, data) =
            params.find(|(_, data)| data.name == name).unwrap_or_else(|| panic!("no parameter `{name}`"));
        (number, data.dtype)
    }

    fn elements(&self, number: usize) -> impl Iterator<Item = Const> {
        let dtype = self.interface.tensors[crate::TensorId::from_u32(number as u32)].dtype;
        self.tensors[number]
            .chunks(dtype.bytes() as usize)
            .map(move |bytes| Const { dtype, bits: decode(dtype, bytes) })
    }
}

fn encode(elements: impl Iterator<Item = Const>) -> Vec<u8> {
    elements.flat_map(|element| element.bits.to_le_bytes().into_iter().take(element.dtype.bytes() as usize)).collect()
}

/// The next element from a linear congruential generator, whose upper bits are the good ones.
fn draw(dtype: DType, state: &mut u64) -> Const {
    *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
    let random = (*state >> 32) as u32;
    match dtype {
        _ if dtype.is_float() => Const::float(dtype, f64::from(random.cast_signed()) / -f64::from(i32::MIN)),
        DType::Bool => Const::int(dtype, (random >> 31).into()),
        DType::I8 | DType::U8 => Const::int(dtype, (random >> 24).into()),
        _ => Const::int(dtype, i128::from(random % 12) - if dtype.is_signed() { 2 } else { 0 }),
    }
}
