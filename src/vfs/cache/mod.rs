//! Keeps the client's cache correct: it expires stale names, and holds open the files of cached ones.

pub mod invalidate;
pub mod leases;
