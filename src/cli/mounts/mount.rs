use std::path::{Path, PathBuf};

use crate::cli::exit::TROUBLE;
use crate::cli::logging;
use crate::cli::sources::{Reading, Stacking};
use crate::disk::real_path;
use crate::error::{At, Result, ensure};
use crate::mount::MountOptions;
use crate::mount::server::daemon::{self, Caller, Side};
use crate::mount::server::serve;
use crate::vfs::{Cache, Settings, Verify};

/// Show the merged tree as a read-only folder that follows the disk
///
/// Returns once the tree can be read, and leaves the server in the background. A later layer wins.
///
/// Run as mount.fuse.arcfs, it is the helper for `mount -t fuse.arcfs` and for an fstab line such as
///
/// /games/game.cecal /mnt/game fuse.arcfs nofail,overlay=/games/mod 0 0
#[derive(clap::Args)]
#[command(
    override_usage = "arcfs mount [OPTIONS] LAYER... MOUNTPOINT\n       arcfs mount [OPTIONS] --game FOLDER MOUNTPOINT"
)]
pub struct Args {
    /// Stay in the foreground; Ctrl-C unmounts
    #[arg(short, long)]
    foreground: bool,

    /// Check the arguments and do nothing, for `mount -f`
    #[arg(long, hide = true)]
    fake: bool,

    #[command(flatten)]
    mounting: Mounting,
}

/// What `mount` and `run` share.
#[derive(clap::Args)]
pub struct Mounting {
    /// Archives and folders, from the bottom up, then the mount point, which is made if missing
    #[arg(value_name = "LAYER... MOUNTPOINT", required = true)]
    operands: Vec<PathBuf>,

    /// allow_other, allow_root, auto_unmount, fsname=NAME, uid=N, gid=N, fmask=OCTAL, dmask=OCTAL, the
    /// usual fstab and FUSE words, and any long option without its dashes, separated by commas
    #[arg(short = 'o', long = "options", value_name = "OPTIONS")]
    words: Vec<String>,

    /// Which entries to check against their checksums. A damaged one gives EIO
    #[arg(long, value_enum, default_value_t)]
    verify: Verify,

    /// What the kernel may keep
    #[arg(long, value_enum, default_value_t)]
    cache: Cache,

    /// Write a JSON line for each open, miss, reload and change; slower
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,

    /// Append the log to this file, in place of syslog
    #[arg(long, value_name = "FILE")]
    log_file: Option<PathBuf>,

    #[command(flatten)]
    stacking: Stacking,
    #[command(flatten)]
    reading: Reading,
}

impl Mounting {
    fn options(&self) -> Result<MountOptions> {
        let mut options = MountOptions::default();
        let (verify, cache, trace, strict) =
            (self.verify, self.cache, self.trace.clone(), self.reading.strict);
        options.tree = Settings { verify, cache, trace, strict, ..Settings::default() };
        self.words.iter().try_for_each(|word| options.set(word))?;
        Ok(options)
    }

    pub fn mount_point(&self) -> &Path {
        self.operands.last().expect("clap requires an operand")
    }

    /// Acts as the server, until the mount is gone.
    pub fn serve(&self, caller: Option<Caller>) -> Result<u8> {
        let (point, layers) = self.operands.split_last().expect("clap requires an operand");
        ensure!(
            !layers.is_empty() || self.stacking.has_game(),
            refused,
            "give a layer or --game FOLDER, and then a mount point; see --help"
        );
        let mut options = self.reading.options(self.stacking.layers(layers)?);
        // The server leaves the working folder, so as not to keep it busy.
        for path in options.layers.iter_mut().map(|spec| spec.path_mut()).chain(&mut options.names)
        {
            *path = absolute(path)?;
        }
        if let Some(log_file) = &self.log_file {
            let real = real_path(log_file)?;
            let is_a_layer = options
                .layers
                .iter()
                .any(|spec| spec.path().canonicalize().is_ok_and(|it| it == real));
            ensure!(!is_a_layer, refused, "--log-file names one of the layers");
            logging::also_to_file(log_file)?;
            options.hidden.push(real);
        }
        logging::log_panics();
        let on_ready = if caller.is_some() { logging::enter_background } else { || () };
        serve(options, &self.options()?, point, caller, on_ready).map(|()| 0)
    }
}

/// With no `.`, no trailing `/`, and no leading `..`. Links stay, since they may be repointed.
fn absolute(path: &Path) -> Result<PathBuf> {
    let is_relative =
        |part: &std::path::Component| matches!(part.as_os_str().to_str(), Some("." | ".."));
    let leading: PathBuf = path.components().take_while(is_relative).collect();
    let rest = path.components().skip_while(is_relative);
    let start = if path.is_absolute() {
        PathBuf::new()
    } else {
        Path::new(".").join(leading).canonicalize().at(path)?
    };
    ensure!(!path.as_os_str().is_empty(), refused, "a path is empty");
    Ok(start.components().chain(rest).collect())
}

impl Args {
    pub fn run(self) -> Result<u8> {
        if self.fake {
            return self.mounting.options().map(|_| 0);
        }
        if self.foreground {
            return self.mounting.serve(None);
        }
        match daemon::split(false)? {
            Side::Server(caller) => self.mounting.serve(Some(caller)),
            Side::Caller(mut server) => Ok(if server.wait_until_ready()? { 0 } else { TROUBLE }),
        }
    }
}
