//! Joins a stack of layers into one tree. This is the only module that knows which layer wins, and
//! how letter case and odd names are treated.
//!
//! The tree is an immutable snapshot. Each archive is first laid out as a tree of its own
//! (`layout`), and the layers are then joined folder by folder (`union`). A folder that only one
//! archive has is shared and not copied, and so is every folder that a change did not touch. Start
//! reading at `stack`.

mod archive_trees;
pub mod combine;
mod derived;
mod engine_rules;
mod folder;
mod imported;
pub mod layout;
mod lists;
mod lower;
mod merged_files;
mod opening;
mod options;
mod partial_game;
pub mod placement;
mod precedence;
mod queries;
mod reorder;
mod roles;
mod sources;
mod stack;
mod union;

pub use derived::{Derived, FileEdit, Shown, Unused};
pub use engine_rules::EngineRules;
pub use folder::{Folder, LayerFolder, Names, Node, Totals};
pub use imported::{FileAt, ImportedAsset};
pub use lists::LoadOrder;
pub use options::Options;
pub use precedence::{Candidate, Content, Outcome, Rules};
pub use roles::Roles;
pub use stack::{Deriver, Stack};
