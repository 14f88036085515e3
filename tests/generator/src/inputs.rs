//! The arguments of a launch.

use tilekiln_ir::interpreter::Sample;
use tilekiln_ir::{Const, DType, Kernel};

use crate::Random;

/// The greatest magnitude of a float argument that is not wild.
pub(crate) const SMALL: f64 = 4.0;

/// One launch of a kernel.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// What the arguments are drawn from.
    pub seed: u64,
    /// The size of each dimension.
    pub dims: Vec<(String, i64)>,
}

impl Run {
    /// The arguments. A parameter whose name starts with `wild` holds extremes, and any bits at all. In the
    /// others, floats are whole numbers up to 4, and integers are those of [`Sample::new`].
    pub fn sample(&self, kernel: &Kernel) -> Sample {
        let dims: Vec<(&str, i64)> = self.dims.iter().map(|(name, size)| (name.as_str(), *size)).collect();
        let mut sample = Sample::new(kernel, &dims, 0);
        for (bytes, data) in sample.tensors.iter_mut().zip(kernel.interface.tensors.values()) {
            let mut random = Random::named(self.seed, &data.name);
            for element in bytes.chunks_mut(data.dtype.bytes() as usize) {
                let bits = draw(&mut random, data.dtype, data.name.starts_with("wild")).bits;
                element.copy_from_slice(&bits.to_le_bytes()[..element.len()]);
            }
        }
        for (scalar, data) in sample.scalars.iter_mut().zip(kernel.interface.scalars.values()) {
            *scalar = draw(&mut Random::named(self.seed, &data.name), data.dtype, data.name.starts_with("wild"));
        }
        sample
    }
}

pub(crate) fn draw(random: &mut Random, dtype: DType, wild: bool) -> Const {
    let bits = random.bits();
    let any = Const { dtype, bits: bits >> (64 - dtype.bits()) };
    match (dtype, if wild { random.below(4) } else { 3 }) {
        (DType::Bool, _) => Const::int(dtype, (bits & 1).into()),
        (_, 0) => any,
        (_, 1) if dtype.is_float() => Const::float(dtype, f64::from(bits as i16) / 8.0),
        (_, 2) if dtype.is_float() => {
            let edges = [f64::INFINITY, f64::NAN, 0.0, 0.5, 2.5, 1e-40, 65504.0, 2147483648.0, 4294967296.0, 1e19];
            Const::float(dtype, random.pick(&edges) * random.pick(&[1.0, -1.0]))
        }
        (_, 1) => {
            let edges = [Const::lowest(dtype).to_int(), Const::highest(dtype).to_int(), 0, 1 << 31, 1 << 32];
            Const::int(dtype, random.pick(&edges) + random.pick(&[0, 0, 1, -1]))
        }
        _ if dtype.is_float() => Const::float(dtype, (bits % 9) as f64 - SMALL),
        (DType::I8 | DType::U8, _) => any,
        _ => Const::int(dtype, i128::from(bits % 12) - if dtype.is_signed() { 2 } else { 0 }),
    }
}
