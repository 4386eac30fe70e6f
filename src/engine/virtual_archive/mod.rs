//! Virtual archives: an index in memory, over payloads that stay where they are in the layers.
//!
//! A game reads its archive's index once, and may then open the archive again by path for each asset,
//! while mods are edited or switched. The invariant is therefore that an offset never changes its
//! meaning. All versions of one archive share an address space to which content is only appended, and
//! only the index differs from one version to the next.

mod content;
mod layer_states;
mod space;
mod spacing;

pub use content::{Content, SpacedEntries};
pub use layer_states::{LayerStates, derived_file};
pub use space::VirtualArchive;
pub use spacing::{PAGE, Spacing};
