//! What the commands that need FUSE say in a build that has none.

use std::ffi::OsString;

use crate::error::Error;

pub const FOR_MOUNT: &str = "`arcfs serve LAYER...` offers the same live tree as a network drive";
pub const FOR_PLAY: &str = "bake the mods in instead: keep the game's archive as original.cecal, \
    and run `arcfs pack original.cecal game.cecal --mods LIST`. A pak or a volume goes the same way";

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    _ignored: Vec<OsString>,
}

pub fn refuse(way_out: &str) -> Error {
    Error::refused("this command needs arcfs for Linux, built with FUSE").hint(way_out)
}
