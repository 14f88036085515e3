//! What each CPU rung offers. The lowering asks these questions, and never which rung it is.

use tilekiln_bundle::{Arch, Feature};

use crate::vector::Products;

/// The features of one rung.
#[derive(Clone, Copy, Debug)]
pub struct Rung {
    /// The 32-bit lanes of a vector.
    pub lanes: u32,
    /// The accumulators of a dot: rows, and vectors in a row. With its operands they fill the register file.
    pub block: (u32, u32),
    /// The steps of a dot's inner loop that share one pass round it, which pays where the decoder is the limit.
    pub depth: u32,
    /// Whether multiply-add is one instruction.
    pub fma: bool,
    /// Whether that instruction can broadcast a factor from memory.
    pub broadcasts: bool,
    /// Whether the wide printer takes it. That brings masked 32-bit accesses, gathers, f16 conversion,
    /// prefetches and streaming stores, none of which Cranelift has.
    pub wide: bool,
    /// Whether it pays to prefetch within a long run of addresses, which the processor would follow by itself, and
    /// into the first cache where there is room.
    pub leads: bool,
    /// The runs of addresses that a loop should read side by side, each in a page of its own, to draw most from memory.
    pub runs: u32,
    /// The written side of a tile that is transposed, if the stores can bypass the cache. Only the reads need long runs.
    pub written_run: u32,
    /// Whether it has `Binary::Scale`.
    pub scale: bool,
    /// Its instruction for four products of bytes a lane. Every rung has [`Products::Shorts`] too.
    pub products: Products,
    /// The optional feature that this form of the rung uses.
    pub feature: Option<Feature>,
}

impl Rung {
    pub fn of(arch: Arch) -> Option<Rung> {
        let (products, feature) = (Products::SmallMixed, None);
        let base = Rung {
            lanes: 4,
            block: (4, 2),
            depth: 1,
            fma: true,
            broadcasts: false,
            wide: false,
            leads: false,
            runs: 1,
            written_run: 64,
            scale: false,
            products,
            feature,
        };
        Some(match arch {
            Arch::X86V2 => Rung { block: (2, 4), depth: 2, fma: false, ..base },
            Arch::X86V3 => Rung { lanes: 8, block: (6, 2), wide: true, ..base },
            Arch::X86V4 => Rung {
                lanes: 16,
                block: (6, 4),
                broadcasts: true,
                wide: true,
                leads: true,
                runs: 8,
                written_run: 32,
                scale: true,
                ..base
            },
            Arch::Aarch64 => Rung { block: (5, 4), products: Products::Signed, ..base },
            _ => return None,
        })
    }

    /// The rung with its optional instruction for dots of bytes, if it has one.
    pub fn with_byte_dots(arch: Arch) -> Option<Rung> {
        let (feature, products) = match arch {
            Arch::X86V4 => (Feature::Vnni, Products::Mixed),
            Arch::Aarch64 => (Feature::DotProduct, Products::Signed),
            _ => return None,
        };
        Some(Rung { feature: Some(feature), products, ..Rung::of(arch)? })
    }

    /// The rows that share each vector of an inline dot. Each has a sum of integers and one of their scaled totals.
    pub fn inline_rows(self) -> u32 {
        self.block.0 * self.block.1 / 2
    }

    /// The lanes in one row of a dot's accumulators.
    pub fn panel(self) -> u32 {
        self.lanes * self.block.1
    }
}
