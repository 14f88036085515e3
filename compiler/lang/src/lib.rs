//! The kernel language of tilekiln.
