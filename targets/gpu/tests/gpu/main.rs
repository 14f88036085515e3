//! Every variant of every rung against the interpreter.
//!
//! PTX runs on the simulator, and so do WGSL's schedules, printed as PTX. With the software GPUs of `tests/run`, one
//! variant of each WGSL rung runs as it is, and ptxas assembles the PTX.

mod check;
mod control;
mod detectors;
mod dots;
mod elements;
mod five;
mod folds;
mod generated;
mod hopper;
mod lavapipe;
mod memory;
mod subgroups;
