"""The corpus's kernels in Gluon, Triton's dialect in which a kernel states its own layouts, barriers and partitions.

Each multiplies batches of f16 matrices, through tensor maps of rank 3.
"""

# Triton is not installed for the type check, so it and its decorator are untyped.
# mypy: disable-error-code="import-not-found, import-untyped, untyped-decorator"

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma


@gluon.jit
def as_matrix(box: gl.shared_memory_descriptor, transposed: gl.constexpr) -> gl.shared_memory_descriptor:
    """View a box of one batch as an operand."""
    matrix = box.reshape([box.shape[1], box.shape[2]])
    if transposed:
        matrix = matrix.permute([1, 0])
    return matrix


@gluon.jit
def corner(batch: gl.tensor, row: gl.tensor, col: gl.tensor, transposed: gl.constexpr) -> gl.tuple:
    """Give a box's coordinates."""
    return (batch, col, row) if transposed else (batch, row, col)


@gluon.jit
def store_tile(
    c: tma.tensor_descriptor,
    room: gl.shared_memory_descriptor,
    acc: gl.tensor,
    batch: gl.tensor,
    row: gl.tensor,
    col: gl.tensor,
) -> None:
    """Start a tile's store, once the one before has left its room."""
    tma.store_wait(0)
    as_matrix(room, False).store(acc.to(gl.float16))
    hopper.fence_async_shared()
    tma.async_store(c, [batch, row, col], room)


@gluon.jit
def produce(a: tma.tensor_descriptor, b: tma.tensor_descriptor, k: gl.tensor, ring: gl.tuple) -> None:
    """Fill the ring's stages as they become empty."""
    lhs, rhs, full, empty = ring
    row, col, trip = gl.program_id(0) * lhs.shape[2], gl.program_id(1) * rhs.shape[3], 0
    for batch in range(a.shape[0]):
        for start in range(0, k, lhs.shape[3]):
            stage = trip % 2
            mbarrier.wait(empty.index(stage), (trip // 2 + 1) % 2)
            mbarrier.expect(full.index(stage), a.block_type.nbytes + b.block_type.nbytes)
            tma.async_load(a, [batch, row, start], full.index(stage), lhs.index(stage))
            tma.async_load(b, [batch, start, col], full.index(stage), rhs.index(stage))
            trip += 1


@gluon.jit
def consume(c: tma.tensor_descriptor, k: gl.tensor, ring: gl.tuple, room: gl.shared_memory_descriptor) -> None:
    """Multiply the ring's stages as they become full."""
    lhs, rhs, full, empty = ring
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [gl.num_warps(), 1], [16, rhs.shape[3], 16])
    row, col, trip = gl.program_id(0) * lhs.shape[2], gl.program_id(1) * rhs.shape[3], 0
    for batch in range(c.shape[0]):
        acc = gl.zeros([lhs.shape[2], rhs.shape[3]], gl.float32, layout)
        for _ in range(0, k, lhs.shape[3]):
            stage = trip % 2
            mbarrier.wait(full.index(stage), trip // 2 % 2)
            acc = hopper.warpgroup_mma(as_matrix(lhs.index(stage), False), as_matrix(rhs.index(stage), False), acc)
            mbarrier.arrive(empty.index(stage))
            trip += 1
        store_tile(c, room, acc, batch, row, col)
    tma.store_wait(0)


@gluon.jit
def matmul_specialized(
    a: tma.tensor_descriptor, b: tma.tensor_descriptor, c: tma.tensor_descriptor, k: gl.tensor
) -> None:
    """Multiply through a ring of two stages, which a producer partition fills."""
    lhs = gl.allocate_shared_memory(gl.float16, [2, 1, a.block_shape[1], a.block_shape[2]], a.layout)
    rhs = gl.allocate_shared_memory(gl.float16, [2, 1, b.block_shape[1], b.block_shape[2]], b.layout)
    room = gl.allocate_shared_memory(gl.float16, c.block_shape, c.layout)
    full = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    for stage in gl.static_range(2):
        mbarrier.init(full.index(stage), count=1)
        mbarrier.init(empty.index(stage), count=1)
    ring = (lhs, rhs, full, empty)
    gl.warp_specialize([(consume, (c, k, ring, room)), (produce, (a, b, k, ring))], [1], [40])


@gluon.jit
def matmul_staged(
    a: tma.tensor_descriptor,
    b: tma.tensor_descriptor,
    c: tma.tensor_descriptor,
    k: gl.tensor,
    a_transposed: gl.constexpr,
    b_transposed: gl.constexpr,
    a_in_registers: gl.constexpr,
) -> None:
    """Multiply through one stage, in the layouts that the tensor maps have."""
    lhs = gl.allocate_shared_memory(gl.float16, a.block_shape, a.layout)
    rhs = gl.allocate_shared_memory(gl.float16, b.block_shape, b.layout)
    room = gl.allocate_shared_memory(gl.float16, c.block_shape, c.layout)
    full = mbarrier.allocate_mbarrier()
    mbarrier.init(full, count=1)
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, room.shape[2], 16])
    depth: gl.constexpr = lhs.shape[1 if a_transposed else 2]
    row, col, batch = gl.program_id(0) * room.shape[1], gl.program_id(1) * room.shape[2], gl.program_id(2)
    acc = gl.zeros([room.shape[1], room.shape[2]], gl.float32, layout)
    for start in range(0, k, depth):
        mbarrier.expect(full, a.block_type.nbytes + b.block_type.nbytes)
        tma.async_load(a, corner(batch, row, start, a_transposed), full, lhs)
        tma.async_load(b, corner(batch, start, col, b_transposed), full, rhs)
        mbarrier.wait(full, start // depth % 2)
        left = as_matrix(lhs, a_transposed)
        if a_in_registers:
            fragment = left.load(gl.DotOperandLayout(0, layout, 2))
            acc = hopper.warpgroup_mma(fragment, as_matrix(rhs, b_transposed), acc)
            hopper.fence_async_shared()
        else:
            acc = hopper.warpgroup_mma(left, as_matrix(rhs, b_transposed), acc)
    store_tile(c, room, acc, batch, row, col)
    tma.store_wait(0)
    mbarrier.invalidate(full)
