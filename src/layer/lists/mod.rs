//! Lists of mods, which give the load order.

pub mod mod_list;
pub mod redirect;
pub mod text;
