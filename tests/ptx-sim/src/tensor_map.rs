//! The description of a tensor by which TMA copies its boxes.

/// Opens the encoded form, so that other bytes are not taken for a map. The form is the simulator's own.
const MARK: u64 = u64::from_le_bytes(*b"TMA tile");

/// What `cuTensorMapEncodeTiled` takes, for a tensor without interleaving whose boxes have every element and are
/// filled with zeros. Lists have the innermost dimension first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorMap {
    /// The global address of the first element.
    pub address: u64,
    /// The size of an element.
    pub element_bytes: u32,
    /// The elements along each dimension.
    pub extents: Vec<u64>,
    /// The bytes between neighbours along each dimension but the innermost.
    pub strides: Vec<u64>,
    /// The elements of a box along each dimension.
    pub block: Vec<u32>,
    /// The bytes within which shared memory is swizzled: 0, 32, 64 or 128.
    pub swizzle: u32,
}

impl TensorMap {
    /// The value of a kernel's parameter, or the rule of `cuTensorMapEncodeTiled` that the map breaks.
    pub fn encode(&self) -> Result<[u8; 128], String> {
        self.check()?;
        let mut words = [0; 16];
        let rank = self.extents.len();
        words[..5].copy_from_slice(&[MARK, self.address, rank as u64, self.element_bytes.into(), self.swizzle.into()]);
        words[5..5 + rank].copy_from_slice(&self.extents);
        words[10..9 + rank].copy_from_slice(&self.strides);
        words[14] = self.block.iter().rev().fold(0, |packed, &size| packed << 12 | u64::from(size));
        Ok(std::array::from_fn(|byte| words[byte / 8].to_le_bytes()[byte % 8]))
    }

    pub(crate) fn decode(bytes: &[u8; 128]) -> Option<TensorMap> {
        let words: [u64; 16] = std::array::from_fn(|word| u64::from_le_bytes(bytes.as_chunks().0[word]));
        let rank = (words[0] == MARK && (1..=5).contains(&words[2])).then_some(words[2] as usize)?;
        let map = TensorMap {
            address: words[1],
            element_bytes: words[3] as u32,
            extents: words[5..5 + rank].to_vec(),
            strides: words[10..9 + rank].to_vec(),
            block: (0..rank).map(|axis| (words[14] >> (12 * axis)) as u32 & 0xfff).collect(),
            swizzle: words[4] as u32,
        };
        map.check().is_ok().then_some(map)
    }

    fn check(&self) -> Result<(), String> {
        let TensorMap { address, element_bytes, extents, strides, block, swizzle } = self;
        let rank = extents.len();
        let row = block.first().map_or(0, |&size| size.saturating_mul(*element_bytes));
        Err(if !(1..=5).contains(&rank) {
            format!("a tensor map has 1 to 5 dimensions, not {rank}")
        } else if block.len() != rank || strides.len() != rank - 1 {
            format!("{rank} dimensions need as many box sizes and one stride fewer, not {block:?} and {strides:?}")
        } else if ![1, 2, 4, 8].contains(element_bytes) {
            format!("an element has 1, 2, 4 or 8 bytes, not {element_bytes}")
        } else if *address == 0 || address % 16 != 0 {
            format!("the tensor's address {address:#x} is null or not a multiple of 16")
        } else if extents.iter().any(|extent| !(1..=1 << 32).contains(extent)) {
            format!("the extents {extents:?} must be from 1 to 2^32")
        } else if strides.iter().any(|stride| stride % 16 != 0 || stride >> 40 != 0) {
            format!("the strides {strides:?} must be multiples of 16 bytes below 2^40")
        } else if block.iter().any(|size| !(1..=256).contains(size)) {
            format!("the box's sizes {block:?} must be from 1 to 256")
        } else if row % 16 != 0 {
            format!("the box's rows have {row} bytes, which is not a multiple of 16")
        } else if ![0, 32, 64, 128].contains(swizzle) {
            format!("a swizzle spans 0, 32, 64 or 128 bytes, not {swizzle}")
        } else if *swizzle != 0 && row > *swizzle {
            format!("the box's rows have {row} bytes, more than the swizzle's {swizzle}")
        } else {
            return Ok(());
        })
    }
}

/// Where the byte for a shared address lies under a swizzle of `span` bytes, for TMA and wgmma alike: the number of
/// its line of 128 bytes flips that of its piece of 16.
#[inline]
pub(crate) fn swizzled(address: u64, span: u32) -> u64 {
    address ^ address >> 3 & u64::from(span.saturating_sub(16))
}
