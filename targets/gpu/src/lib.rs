//! The PTX and WGSL targets of tilekiln.
