//! Runs the `tilekiln` command as a user would. The kernels are compiled by this process, as by a build.rs.

extern crate tilekiln_build as tilekiln;

mod browser;
mod checking;
mod crates;
mod damage;
mod diff;
mod explain;
mod export;
mod harness;
mod kernels;
mod listing;
mod measuring;
mod report;
mod running;
mod samples;
mod show;
mod tuning;
