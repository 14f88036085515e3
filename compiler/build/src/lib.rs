//! Compiles tilekiln kernels from build.rs.
