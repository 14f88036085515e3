//! The kernel and helper attributes of tilekiln.
