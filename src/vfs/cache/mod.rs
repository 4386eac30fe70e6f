//! Keeps the kernel's cache of the snapshot correct. `invalidate` removes stale dentries, and
//! `leases` keeps a loose file readable while its dentry is cached.

pub mod invalidate;
pub mod leases;
