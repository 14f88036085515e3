//! Graphs of kernels and fills, with CUDA 10.0's signatures.
//!
//! A node copies its arguments, and an instance copies its graph. A GPU may run independent nodes in any order, so
//! here the node that was added last goes first among those that are ready, which shows a missing dependency.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::CUresult::*;
use cudarc::driver::sys::{CUDA_KERNEL_NODE_PARAMS_st, CUDA_MEMSET_NODE_PARAMS};

use crate::driver::{Context, Handle, driver, lock, new_handle};
use crate::launch::Prepared;
use crate::memory::fill;
use crate::{Out, Status, answer, refuse};

#[derive(Clone)]
struct Node {
    handle: Handle,
    after: Vec<Handle>,
    context: Handle,
    work: Work,
}

#[derive(Clone)]
enum Work {
    Kernel(Arc<Prepared>),
    Fill { to: u64, element: Vec<u8>, count: usize },
}

static GRAPHS: Mutex<BTreeMap<Handle, Vec<Node>>> = Mutex::new(BTreeMap::new());
/// Each instance's nodes, in the order in which they run.
static INSTANCES: Mutex<BTreeMap<Handle, Vec<Node>>> = Mutex::new(BTreeMap::new());

entry_points! {
    fn cuGraphCreate(graph: Out<Handle>, flags: u32) {
        driver()?;
        if flags != 0 {
            return Err(CUDA_ERROR_INVALID_VALUE);
        }
        let handle = new_handle();
        answer(graph, handle)?;
        lock(&GRAPHS).insert(handle, Vec::new());
        Ok(())
    }

    fn cuGraphDestroy(graph: Handle) {
        lock(&GRAPHS).remove(&graph).map(drop).ok_or(CUDA_ERROR_INVALID_VALUE)
    }

    fn cuGraphAddKernelNode(
        node: Out<Handle>,
        graph: Handle,
        after: *const Handle,
        count: usize,
        kernel: Option<&CUDA_KERNEL_NODE_PARAMS_st>,
    ) {
        let (kernel, context) = (kernel.ok_or(CUDA_ERROR_INVALID_VALUE)?, Context::current()?);
        let grid = [kernel.gridDimX, kernel.gridDimY, kernel.gridDimZ];
        let block = [kernel.blockDimX, kernel.blockDimY, kernel.blockDimZ];
        let (function, shared) = (kernel.func.addr(), kernel.sharedMemBytes);
        let (parameters, extra) = (kernel.kernelParams.cast_const().cast(), kernel.extra.addr());
        // SAFETY: the caller gives a pointer to each parameter's value, and `count` dependencies.
        unsafe {
            let prepared = Prepared::new(&context, function, [grid, block], shared, parameters, extra)?;
            add(node, graph, after, count, context.handle, Work::Kernel(Arc::new(prepared)))
        }
    }

    fn cuGraphAddMemsetNode(
        node: Out<Handle>,
        graph: Handle,
        after: *const Handle,
        count: usize,
        memset: Option<&CUDA_MEMSET_NODE_PARAMS>,
        context: Handle,
    ) {
        let memset = memset.ok_or(CUDA_ERROR_INVALID_VALUE)?;
        let size = memset.elementSize as usize;
        if ![1, 2, 4].contains(&size) || memset.width == 0 || memset.height == 0 {
            return Err(refuse(CUDA_ERROR_INVALID_VALUE, "a fill needs elements of 1, 2 or 4 bytes, and at least one"));
        }
        if memset.height > 1 {
            return Err(refuse(CUDA_ERROR_NOT_SUPPORTED, "a fill of several rows is not simulated"));
        }
        let bytes = memset.width.saturating_mul(size);
        let within = Context::find(context)?.state()?.device.read(memset.dst, bytes).map(drop);
        within.map_err(|error| refuse(CUDA_ERROR_INVALID_VALUE, error))?;
        let element = memset.value.to_le_bytes()[..size].to_vec();
        // SAFETY: the caller gives `count` dependencies.
        unsafe { add(node, graph, after, count, context, Work::Fill { to: memset.dst, element, count: memset.width }) }
    }

    fn cuGraphInstantiate(instance: Out<Handle>, graph: Handle, _blamed: usize, _log: usize, _capacity: usize) {
        Context::current()?.check()?;
        let mut left = lock(&GRAPHS).get(&graph).cloned().ok_or(CUDA_ERROR_INVALID_VALUE)?;
        let mut order = BTreeMap::new();
        while let Some(next) = left.iter().rposition(|node| node.after.iter().all(|node| order.contains_key(node))) {
            let node = left.remove(next);
            order.insert(node.handle, (order.len(), node));
        }
        let mut nodes: Vec<_> = order.into_values().collect();
        nodes.sort_by_key(|(position, _)| *position);
        let handle = new_handle();
        answer(instance, handle)?;
        lock(&INSTANCES).insert(handle, nodes.into_iter().map(|(_, node)| node).collect());
        Ok(())
    }

    fn cuGraphExecDestroy(instance: Handle) {
        lock(&INSTANCES).remove(&instance).map(drop).ok_or(CUDA_ERROR_INVALID_VALUE)
    }

    fn cuGraphLaunch(instance: Handle, stream: Handle) {
        let context = Context::current_with(stream)?;
        context.check()?;
        let nodes = lock(&INSTANCES).get(&instance).cloned().ok_or(CUDA_ERROR_INVALID_VALUE)?;
        if nodes.iter().any(|node| node.context != context.handle) {
            return Err(refuse(CUDA_ERROR_NOT_SUPPORTED, "a graph of another context's nodes is not simulated"));
        }
        // A node's fault ends the run, and surfaces at the next call.
        nodes.iter().take_while(|_| context.check().is_ok()).try_for_each(|node| match &node.work {
            Work::Kernel(prepared) => prepared.run(&context),
            Work::Fill { to, element, count } => fill(*to, element, *count, stream),
        })
    }
}

/// # Safety
///
/// `after` is null or leads to `count` handles.
unsafe fn add(
    node: Out<'_, Handle>,
    graph: Handle,
    after: *const Handle,
    count: usize,
    context: Handle,
    work: Work,
) -> Status {
    if after.is_null() && count > 0 {
        return Err(CUDA_ERROR_INVALID_VALUE);
    }
    // SAFETY: the caller vouches for the list.
    let after: Vec<Handle> = (0..count).map(|at| unsafe { *after.add(at) }).collect();
    let mut graphs = lock(&GRAPHS);
    let nodes = graphs.get_mut(&graph).ok_or(CUDA_ERROR_INVALID_VALUE)?;
    if nodes.iter().filter(|node| after.contains(&node.handle)).count() != count {
        return Err(refuse(CUDA_ERROR_INVALID_VALUE, "a dependency is repeated, or is not a node of this graph"));
    }
    let handle = new_handle();
    answer(node, handle)?;
    nodes.push(Node { handle, after, context, work });
    Ok(())
}
