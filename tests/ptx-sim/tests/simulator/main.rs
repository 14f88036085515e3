//! The simulator against PTX that Triton printed, and against the PTX manual.

mod corpus;
mod detectors;
mod hopper_detectors;
mod hopper_kernels;
mod instructions;
mod kernels;
mod references;
mod rejections;
mod snippet;
