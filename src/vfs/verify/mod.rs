//! Checks large entries while they are served, and records the damage that is found.

pub mod damage;
pub mod running_checks;
