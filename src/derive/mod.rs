//! Files that are computed from other files of the tree. Each kind is a `tree::Deriver`: it knows a
//! file's size cheaply, and makes a new version of it when one of its inputs has one.

mod asset;
pub mod game;
mod polyphase;
mod polyphase_config;
pub mod previews;
pub mod registry;
mod virtual_segment;
mod volume;
