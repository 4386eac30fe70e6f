//! The merged tree: the only place that knows precedence, case and odd names.
//!
//! The tree is an immutable snapshot. Each archive is first laid out as a tree of its own
//! (`place`), and the layers are then merged folder by folder (`merge`). A folder that only one
//! archive has is shared, not copied, and so is every folder that a change did not touch.

mod claims;
mod folder;
mod merge;
mod place;
mod stack;

pub use claims::{Claim, Claimed, Outcome, Part, Rules};
pub use folder::{Folder, Names, Node};
pub use stack::{Options, Stack};
