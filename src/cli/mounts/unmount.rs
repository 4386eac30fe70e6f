use std::path::PathBuf;

use super::play;
use crate::error::Result;
use crate::mount::server::{launch, point};

/// Take a mount away, and wait until its server has cleaned up
#[derive(clap::Args)]
pub struct Args {
    /// Where it is mounted
    mountpoint: PathBuf,

    /// Detach it even if it is in use; the server stays until its last user is done
    #[arg(short, long)]
    lazy: bool,

    /// Leave it unless its server has died, for `-o auto_unmount`
    #[arg(long, hide = true)]
    if_dead: bool,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        if self.if_dead {
            return point::clear_if_dead(&point::find(&self.mountpoint)?, point::IfGameRuns::Clear)
                .map(|_| 0);
        }
        let received = launch::received_by(&point::find(&self.mountpoint)?);
        point::unmount(&self.mountpoint, self.lazy)?;
        if let Some(received) = &received {
            play::list_received(received);
        }
        Ok(0)
    }
}
