//! What a rung offers. The lowering asks these questions, and never which rung it is.

use tilekiln_bundle::Arch;
use tilekiln_ir::DType;

/// The widest access to memory, in bytes.
pub const VECTOR: u32 = 16;

/// The KB of shared memory that capabilities 8.6, 8.9 and 12.0 give a workgroup. Two such fit on 9.0.
const MODEST: u32 = 99;

/// The language that a rung is printed in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Wgsl,
    /// PTX for this compute capability, such as 75.
    Ptx(u32),
}

/// The features and limits of a rung.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub arch: Arch,
    pub language: Language,
    /// Whether there are warps of 32 lanes, with shuffles and `ldmatrix`. Without them shared memory holds only words,
    /// and registers are kept few, since the driver's compiler is unknown.
    pub warps: bool,
    /// Whether there are subgroups, with shuffles. Only the running shader knows how many lanes they have.
    pub subgroups: bool,
    /// Whether the hardware widens f16.
    pub f16: bool,
    /// Whether one instruction sums the products of four pairs of bytes.
    pub packed_dots: bool,
    /// Whether four warps multiply together, by wgmma.
    pub warpgroups: bool,
    /// Whether there is a tensor memory accelerator, which copies boxes between tensors and shared memory.
    pub accelerator: bool,
    /// The bytes of shared memory that a workgroup may have.
    pub shared: u32,
    /// The most buffers in the ring of a stream. With one, a stream is a plain copy.
    pub stages: u32,
}

/// The shape of a tensor-core instruction, whose result has 8 columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MmaShape {
    pub rows: u32,
    pub depth: u32,
}

impl Target {
    /// The description of `arch`, if it is a GPU's.
    pub fn of(arch: Arch) -> Option<Target> {
        let (language, shared, stages) = match arch {
            Arch::WgslCore | Arch::WgslSubgroups => (Language::Wgsl, 16, 1),
            Arch::Sm75 => (Language::Ptx(75), 64, 1),
            Arch::Sm80 => (Language::Ptx(80), MODEST, 3),
            Arch::Sm90a => (Language::Ptx(90), 227, 4),
            _ => return None,
        };
        let (warps, subgroups) = (language != Language::Wgsl, arch == Arch::WgslSubgroups);
        let (f16, packed_dots) = (warps || subgroups, warps || subgroups);
        let (warpgroups, accelerator, shared) = (arch == Arch::Sm90a, arch == Arch::Sm90a, shared * 1024);
        Some(Target { arch, language, warps, subgroups, f16, packed_dots, warpgroups, accelerator, shared, stages })
    }

    /// What a grid that has no use for tensor cores should take. It gains more from a second workgroup beside it than from
    /// larger rings or a producer.
    pub fn without_cores(self) -> Target {
        Target { warpgroups: false, accelerator: false, shared: self.shared.min(MODEST * 1024), ..self }
    }

    pub fn is_wgsl(&self) -> bool {
        self.language == Language::Wgsl
    }

    /// Whether the rung is PTX of at least this capability.
    pub fn is_at_least(&self, capability: u32) -> bool {
        matches!(self.language, Language::Ptx(own) if own >= capability)
    }

    /// The most elements in one access to a tensor. Where registers are kept few, that is four.
    pub fn vector(&self, dtype: DType) -> u32 {
        (VECTOR / dtype.bytes()).min(if self.warps { VECTOR } else { 4 })
    }

    /// Whether factors of `dtype` are multiplied four at a time, from a word.
    pub fn packs(&self, dtype: DType) -> bool {
        self.packed_dots && matches!(dtype, DType::I8 | DType::U8)
    }

    /// The bytes that one element takes in shared memory, unless it is packed.
    pub fn shared_bytes(&self, dtype: DType) -> u32 {
        if self.warps { dtype.bytes() } else { dtype.bytes().max(4) }
    }

    /// The tensor-core instruction for factors of `dtype`, if there is one. f32 has one only as `tf32`.
    pub fn mma(&self, dtype: DType, tf32: bool) -> Option<MmaShape> {
        let (rows, depth) = match (dtype, self.is_at_least(80)) {
            _ if !self.warps => return None,
            (DType::F16 | DType::BF16, true) => (16, 16),
            (DType::I8 | DType::U8, true) => (16, 32),
            (DType::F32, true) if tf32 => (16, 8),
            (DType::F16, false) => (16, 8),
            (DType::I8 | DType::U8, false) => (8, 16),
            _ => return None,
        };
        Some(MmaShape { rows, depth })
    }
}
