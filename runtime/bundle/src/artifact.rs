//! One instance compiled for one rung: its guards, its code, and how to launch each grid.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tilekiln_ir::{DType, ScalarId, Size, SizeOp, TensorId};

use crate::{Arch, Feature, Origin, TensorMap};

/// Code for one instance on one rung.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    /// The rung.
    pub arch: Arch,
    /// What sets it apart from the rung's other artifacts: `main`, `thin` or `any`.
    pub variant: String,
    /// What must hold of the arguments and the device.
    pub guards: Vec<Guard>,
    /// The temps that are left after fusion.
    pub temps: Vec<Temp>,
    /// What each assertion says, with its file and line. A status of `n + 1` means that number `n` failed.
    pub assertions: Vec<String>,
    /// Its grids.
    pub code: Code,
    /// What build.rs adds. A target leaves the default.
    pub origin: Origin,
}

impl Artifact {
    /// The features that its guards ask of the device.
    pub fn features(&self) -> impl Iterator<Item = Feature> {
        self.guards.iter().filter_map(|guard| if let Guard::Feature(feature) = guard { Some(*feature) } else { None })
    }

    /// Its functions, of which a GPU's artifact has none.
    pub fn cpu_grids(&self) -> &[CpuGrid] {
        if let Code::Cpu(grids) = &self.code { grids } else { &[] }
    }

    /// Its shaders or modules, of which a CPU's artifact has none.
    #[inline]
    pub fn gpu_grids(&self) -> &[GpuGrid] {
        if let Code::Wgsl(grids) | Code::Ptx { grids, .. } = &self.code { grids } else { &[] }
    }

    /// The bytes of its workspace. Each region is as large as its largest temp, rounded up to [`Temp::ALIGNMENT`].
    pub fn workspace(&self) -> Size {
        let mut regions = BTreeMap::<u32, BTreeSet<Size>>::new();
        for temp in &self.temps {
            let extents = temp.shape.iter().map(|extent| match extent {
                Size::Dim(_) => extent.clone(),
                _ => Size::apply(SizeOp::Max, extent.clone(), 0.into()),
            });
            let bytes = extents.fold(Size::Const(temp.dtype.bytes().into()), |bytes, extent| extent * bytes);
            regions.entry(temp.region).or_default().insert(bytes);
        }
        let unit = Size::Const(Temp::ALIGNMENT.into());
        let largest =
            regions.into_values().flat_map(|all| all.into_iter().reduce(|a, b| Size::apply(SizeOp::Max, a, b)));
        let units = largest.map(|bytes| Size::apply(SizeOp::DivCeil, bytes, unit.clone()));
        units.fold(Size::Const(0), |sum, units| sum + units) * unit
    }
}

/// A condition under which an artifact may run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Guard {
    /// The size is at most this.
    AtMost(Size, i64),
    /// The size is a multiple of this.
    MultipleOf(Size, i64),
    /// This dimension of the tensor has a stride of 1, or an extent of at most 1.
    UnitStride(TensorId, u8),
    /// The tensor's first element lies at a multiple of this many bytes. So does each step along a dimension other
    /// than the last, unless that dimension has an extent of at most 1.
    Aligned(TensorId, u32),
    /// Each of the tensor's elements lies less than 2^31 bytes past its first.
    Near(TensorId),
    /// The device has this feature.
    Feature(Feature),
    /// The tensor has elements, without which it can have no tensor map.
    Mappable(TensorId),
}

/// An intermediate tensor, dense and row-major, at the start of a region of the workspace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Temp {
    /// How the grids' words name it.
    pub id: TensorId,
    /// The type of its elements.
    pub dtype: DType,
    /// Its extents.
    pub shape: Vec<Size>,
    /// Whether it must hold zeros when the first grid starts.
    pub zeroed: bool,
    /// Its region, counted from 0. No grid uses two temps of one region, and only the first to be used may be zeroed.
    pub region: u32,
}

impl Temp {
    /// What the workspace and each of its regions are aligned to.
    pub const ALIGNMENT: u32 = 256;
}

/// The grids of an artifact, which run in order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Code {
    /// Functions that are linked into the program.
    Cpu(Vec<CpuGrid>),
    /// A shader for each grid.
    ///
    /// In group 0, binding 0 is a uniform `array<vec4<u32>, _>` that holds each word's low half, then its high half,
    /// padded to 16 bytes. From binding 1 come storage buffers, one for each [`Word::Address`] and [`Word::Status`] in
    /// order, read-only for a `&` parameter. An address word holds the first element's offset in its binding, in
    /// elements.
    Wgsl(Vec<GpuGrid>),
    /// A module for each grid. Each word but a tensor map is one `.u64` parameter, and shared memory is dynamic.
    Ptx {
        /// The modules' `.version`, as major and minor.
        version: (u8, u8),
        /// The grids.
        grids: Vec<GpuGrid>,
    },
}

/// One argument that the runtime computes for a grid. All but a tensor map have 64 bits.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Word {
    /// Where a tensor's first element is.
    Address(TensorId),
    /// The stride of one dimension of a tensor, in elements. It is 1 for an extent of at most 1.
    Stride(TensorId, u8),
    /// A size, in two's complement.
    Size(Size),
    /// The bits of a scalar parameter, extended with zeros.
    Scalar(ScalarId),
    /// On the CPU, the length of the spans that the runtime chose for one of [`CpuGrid::cuts`].
    Span(u8),
    /// On the CPU, 1 if stores to this tensor should bypass the cache, else 0.
    Streaming(TensorId),
    /// On a GPU, where the u32 status is, which starts as zero.
    Status,
    /// On CUDA, the encoded map, as a parameter of [`TensorMap::BYTES`] that is aligned to 64.
    TensorMap(Box<TensorMap>),
    /// On CUDA, how many workgroups are launched, all along x. A grid that takes this word is persistent: any number up
    /// to [`GpuGrid::groups`] will do all of its work, and the best is as many as the card holds at once.
    Resident,
}

impl Word {
    /// Whether a shader has a storage binding for it.
    #[inline]
    pub fn has_binding(&self) -> bool {
        matches!(self, Word::Address(_) | Word::Status)
    }
}

/// A grid as a [`CpuEntry`](crate::CpuEntry).
///
/// Its tasks are the product of its cuts' spans, numbered with the last cut varying fastest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CpuGrid {
    /// The function's symbol.
    pub symbol: String,
    /// Its arguments.
    pub words: Vec<Word>,
    /// The grid's axes.
    pub cuts: Vec<Cut>,
    /// The bytes of scratch that a thread needs.
    pub scratch: u32,
    /// A rough count of the cycles that the whole grid takes, as a sum of terms. It says whether threads would pay.
    pub work: Vec<(f32, Vec<Size>)>,
}

/// How the runtime may cut one axis of a CPU grid. It picks a span, and the axis has `length.div_ceil(span)` of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cut {
    /// The number of positions. A grid with a length that is not positive runs no task.
    pub length: Size,
    /// The longest span.
    pub capacity: u32,
    /// A shorter span should be a multiple of this. Where the cut could show in the result, this is the capacity.
    pub step: u32,
}

/// A grid as a GPU kernel.
///
/// The runtime folds the workgroups into three dimensions, so there may be more than were asked for. The code numbers
/// them with x varying fastest, and returns from the surplus.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuGrid {
    /// The PTX or WGSL.
    pub source: Cow<'static, str>,
    /// The name of its entry point.
    pub entry: String,
    /// Its arguments.
    pub words: Vec<Word>,
    /// The number of workgroups. If that is not positive, nothing is launched.
    pub groups: Size,
    /// The threads of a workgroup, all along x.
    pub threads: u32,
    /// The bytes of shared memory that a workgroup needs.
    pub shared: u32,
}

impl GpuGrid {
    /// Its WGSL as naga reads it. The standard requires `enable subgroups;`, and naga rejects that directive.
    pub fn source_for_naga(&self) -> String {
        self.source.replacen("enable subgroups;", "", 1)
    }
}
