use std::path::PathBuf;

use super::sources::{SourceArgs, Stacking};
use super::{interrupt, logging, print};
use crate::error::Result;
use crate::serve::Server;
use crate::vfs::Settings;

/// Browse the merged tree in a web browser, or attach it as a read-only network drive
///
/// It listens on 127.0.0.1 only, and prints its URL. Whoever has that URL can read the tree, and
/// nobody else. Ctrl-C ends it.
#[derive(clap::Args)]
pub struct Args {
    /// Archives and folders, from the bottom up
    #[arg(value_name = "LAYER")]
    layers: Vec<PathBuf>,
    /// The port to listen on [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    #[command(flatten)]
    stacking: Stacking,
    #[command(flatten)]
    reading: SourceArgs,
}

fn how_to_attach(url: &str) -> String {
    if cfg!(windows) {
        format!(
            "rclone mount :webdav: X: --webdav-url {url} --read-only --dir-cache-time 1s\n   or: net use * {url}"
        )
    } else if cfg!(target_os = "macos") {
        format!("osascript -e 'mount volume \"{url}\"'\n   or: Finder, Go, Connect to Server")
    } else {
        format!("rclone mount :webdav: FOLDER --webdav-url {url} --read-only --dir-cache-time 1s")
    }
}

impl Args {
    pub fn run(self) -> Result<u8> {
        // There is nothing to clean up.
        interrupt::succeed_on_signal();
        let layers = self.reading.options(self.stacking.layers(&self.layers)?);
        let settings = Settings { strict: self.reading.strict, ..Settings::default() };
        let server = Server::open(layers, settings, self.port.unwrap_or(0))?;
        print::text(|out| writeln!(out, "{}", server.url()))?;
        log::info!(
            "open that address in a browser, or attach it: {}",
            how_to_attach(&server.url())
        );
        logging::log_panics();
        server.run()
    }
}
