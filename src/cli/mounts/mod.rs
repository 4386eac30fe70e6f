//! The commands that need FUSE.

pub mod fstab;
mod mount;
mod run;
mod status;
mod unmount;
mod which;

use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    Mount(mount::Args),
    #[command(visible_alias = "umount")]
    Unmount(unmount::Args),
    Run(run::Args),
    Status(status::Args),
    Which(which::Args),
}

impl Command {
    pub fn run(self) -> Result<u8> {
        match self {
            Self::Mount(args) => args.run(),
            Self::Unmount(args) => args.run(),
            Self::Run(args) => args.run(),
            Self::Status(args) => args.run(),
            Self::Which(args) => args.run(),
        }
    }
}
