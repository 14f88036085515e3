//! The CPU targets of tilekiln.
