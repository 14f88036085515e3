//! Runs the `tilekiln` command as a user would. The kernels are compiled by this process, as by a build.rs.

extern crate tilekiln_build as tilekiln;

mod checking;
mod harness;
mod kernels;
mod listing;
mod measuring;
mod running;
mod tuning;
