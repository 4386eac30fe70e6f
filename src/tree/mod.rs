//! The merged tree: the only place that knows precedence, case and odd names.
//!
//! The tree is an immutable snapshot. Each archive is first laid out as a tree of its own
//! (`layout`), and the layers are then merged folder by folder (`merge`). A folder that only one
//! archive has is shared, not copied, and so is every folder that a change did not touch.

pub mod combine;
mod combining;
mod derived;
mod folder;
pub mod layout;
mod lists;
mod merge;
mod options;
mod partial_game;
pub mod placement;
mod precedence;
mod queries;
mod reorder;
mod roles;
mod sources;
mod stack;

pub use derived::{Derived, FileEdit, Unused};
pub use folder::{Folder, Names, Node, Part, Totals};
pub use lists::LoadOrder;
pub use options::{EngineRules, Options};
pub use precedence::{Candidate, Content, Outcome, Rules};
pub use roles::Roles;
pub use stack::{Deriver, Stack};
