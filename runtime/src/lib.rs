//! Tile kernels in Rust, compiled ahead of time for CUDA, WebGPU and the CPU.
