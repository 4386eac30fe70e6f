//! What is cached about the real folders, by the client and by the server, and keeping that right.

pub mod answers;
mod follow;
mod sending;
pub mod site_table;
mod sites;
pub mod tasks;
