//! Random views: where an argument's elements lie in a larger block of guard bytes.

use tilekiln_generator::Random;
use tilekiln_ir::{Access, DType, TensorData};

/// The way from a flat block to a view, in the steps that the runtime offers.
#[derive(Clone, Debug)]
pub struct Placement {
    pub dtype: DType,
    pub writable: bool,
    /// The view's extents.
    pub shape: Vec<usize>,
    /// The elements before and after the array that the view is cut from.
    pub margins: [usize; 2],
    /// That array's extents. One more axis comes last, of which the view takes only the first position.
    pub outer: Vec<usize>,
    /// The part of each of those axes that the view takes. A broadcast axis takes one position.
    pub parts: Vec<std::ops::Range<usize>>,
    /// For each axis of the view, its axis in the array.
    pub order: Vec<usize>,
}

impl Placement {
    /// With a seed of 0, and with one in three others, all views are dense and aligned, as the fast variants need.
    pub fn choose(seed: u64, data: &TensorData, shape: &[usize]) -> Placement {
        let mut random = Random::named(!seed, &data.name);
        let (writable, odd) = (data.access == Access::Write, !seed.is_multiple_of(3) && !random.one_in(3));
        let mut order: Vec<usize> = (0..shape.len()).collect();
        if odd && random.one_in(3) {
            random.shuffle(&mut order);
        }
        let (mut outer, mut parts) = (vec![1; shape.len() + 1], vec![0..1; shape.len() + 1]);
        for (&extent, &axis) in shape.iter().zip(&order) {
            let taken = if odd && !writable && extent > 0 && random.one_in(8) { 1 } else { extent };
            let [before, after] = [0; 2].map(|_| if odd { random.pick(&[0, 0, 0, 1, 3]) } else { 0 });
            (outer[axis], parts[axis]) = (before + taken + after, before..before + taken);
        }
        if odd && random.one_in(4) {
            outer[shape.len()] = 2 + random.below(2);
        }
        // With no margin after it, a view ends where a CPU's memory does.
        let margins = if odd { [random.below(20), random.pick(&[0, 0, 17])] } else { [64, random.pick(&[0, 64])] };
        Placement { dtype: data.dtype, writable, shape: shape.to_vec(), margins, outer, parts, order }
    }

    /// The elements of the whole block.
    pub fn length(&self) -> usize {
        self.margins[0] + self.outer.iter().product::<usize>() + self.margins[1]
    }

    fn outer_stride(&self, axis: usize) -> usize {
        self.outer[axis + 1..].iter().product()
    }

    /// The place of the view's first element.
    pub fn offset(&self) -> usize {
        self.margins[0]
            + self.parts.iter().enumerate().map(|(axis, part)| part.start * self.outer_stride(axis)).sum::<usize>()
    }

    /// The view's strides, in elements.
    pub fn strides(&self) -> Vec<usize> {
        self.order.iter().map(|&axis| if self.parts[axis].len() == 1 { 0 } else { self.outer_stride(axis) }).collect()
    }

    /// The bytes of each element of the view, in row-major order.
    fn places(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let (mut places, width) = (vec![self.offset()], self.dtype.bytes() as usize);
        for (&extent, stride) in self.shape.iter().zip(self.strides()) {
            places = places.iter().flat_map(|first| (0..extent).map(move |step| first + step * stride)).collect();
        }
        places.into_iter().map(move |place| place * width..(place + 1) * width)
    }

    /// A block that holds the `dense` elements among guards. As floats the guards are NaN, and as integers large.
    pub fn scatter(&self, dense: &[u8]) -> Vec<u8> {
        let width = self.dtype.bytes() as usize;
        let guard = if self.dtype == DType::Bool { [1; 8] } else { [0xfd, 0x7f, 0xfd, 0x7f, 0xfd, 0x7f, 0xfd, 0x7f] };
        let mut block = guard[..width].repeat(self.length());
        self.places().zip(dense.chunks(width)).for_each(|(place, element)| block[place].copy_from_slice(element));
        block
    }

    /// The view's elements in a block, in row-major order.
    pub fn gather(&self, block: &[u8]) -> Vec<u8> {
        let mut dense = Vec::new();
        self.places().for_each(|place| dense.extend_from_slice(&block[place]));
        dense
    }
}
