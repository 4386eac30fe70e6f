//! All that arcfs knows of particular game engines. Nothing in `tree` or `vfs` names one.
//!
//! An engine is a module that implements [`Engine`], and one line in the list in `all`.

mod all;
mod cecal;
pub mod nwblot;
mod opening;
pub mod polyphase;
mod traits;
mod virtual_archive;

pub use all::{is_named_as_archive, tried_archives};
pub use opening::{Opened, open};
pub use traits::Game;
