use std::path::PathBuf;

use crate::error::Result;
use crate::mount::point;

/// Take a mount away, and wait until its server has cleaned up
#[derive(clap::Args)]
pub struct Args {
    /// Where it is mounted
    mountpoint: PathBuf,

    /// Detach it even if it is in use; the server stays until its last user is done
    #[arg(short, long)]
    lazy: bool,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        point::unmount(&self.mountpoint, self.lazy).map(|()| 0)
    }
}
