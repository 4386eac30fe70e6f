//! What `mount`, `run` and `play` share: their options, and acting as the server.

use std::path::{Path, PathBuf};

use nix::unistd::{getgid, getuid};

use crate::cli::logging;
use crate::cli::sources::SourceArgs;
use crate::disk::real_path;
use crate::error::{At, Result, ensure};
use crate::layer::{Purpose, Spec};
use crate::mount::MountOptions;
use crate::mount::server::daemon::Caller;
use crate::mount::server::serve;
use crate::tree::Options;
use crate::vfs::{Cache, Settings, Verify};

#[derive(clap::Args)]
pub struct Serving {
    /// Put this folder on top, made if missing, and let it take all writes
    #[arg(long, value_name = "FOLDER")]
    write: Option<PathBuf>,

    /// Mount options, such as allow_other, separated by commas
    ///
    /// They are allow_other, allow_root, auto_unmount, fsname=NAME, uid=N, gid=N, fmask=OCTAL, dmask=OCTAL, the
    /// usual fstab and FUSE words, and any long option without its dashes.
    #[arg(short = 'o', long = "options", value_name = "OPTIONS")]
    words: Vec<String>,

    /// Which entries to check against their checksums. A damaged one gives EIO
    #[arg(long, value_enum, default_value_t, hide_short_help = true)]
    verify: Verify,

    /// What the kernel may cache
    #[arg(long, value_enum, default_value_t, hide_short_help = true)]
    cache: Cache,

    /// Do not remember which files were read, nor fetch them ahead at the next start
    #[arg(long, hide_short_help = true)]
    no_preload: bool,

    /// Write a JSON line for each open, miss, reload and change; slower
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,

    /// Append the log to this file, in place of syslog or play.log
    #[arg(long, value_name = "FILE")]
    log_file: Option<PathBuf>,

    #[command(flatten)]
    pub reading: SourceArgs,
}

impl Serving {
    pub fn mount_options(&self) -> Result<MountOptions> {
        let mut options = MountOptions::default();
        let verify = self.verify;
        let cache = self.cache;
        let trace = self.trace.clone();
        let strict = self.reading.strict;
        options.tree = Settings { verify, cache, trace, strict, ..Settings::default() };
        options.without_preload = self.no_preload;
        self.words.iter().try_for_each(|word| options.set(word))?;
        ensure!(
            !options.read_only || self.write.is_none(),
            refused,
            "-o ro and --write exclude each other"
        );
        Ok(options)
    }

    pub fn tree_options(&self, layers: Vec<Spec>) -> Options {
        let mut options = self.reading.options(layers);
        options.reading.skips_checks = self.verify == Verify::Never;
        Options { purpose: Purpose::Serve, write: self.write.clone(), ..options }
    }

    /// Starts writing to the file of `--log-file`, unless that is one of the `layers`.
    pub fn open_log(&self, layers: &[Spec]) -> Result<()> {
        let Some(log_file) = &self.log_file else { return Ok(()) };
        let real = real_path(log_file)?;
        let is_a_layer =
            layers.iter().any(|spec| spec.path.canonicalize().is_ok_and(|layer| layer == real));
        ensure!(!is_a_layer, refused, "--log-file names one of the layers");
        logging::also_to_file(log_file)
    }

    /// Shows every file as this user's. In a user namespace no other owner has a number, and the kernel would
    /// refuse each change to such a file.
    pub fn show_own_ids(&mut self) {
        let ids = [format!("uid={}", getuid()), format!("gid={}", getgid())];
        self.words.extend(ids);
    }

    /// Acts as the server, until the mount is gone.
    pub fn serve(&self, mut options: Options, point: &Path, caller: Option<Caller>) -> Result<u8> {
        // The server leaves the working folder, so as not to keep it busy.
        let layers = options.layers.iter_mut().map(|spec| &mut spec.path);
        for path in layers.chain(&mut options.reading.names).chain(&mut options.write) {
            *path = absolute(path)?;
        }
        if let Some(folder) = &options.write {
            crate::disk::ensure_responsive(folder)?;
            if folder.exists() && !folder.is_dir() {
                return Err(crate::Error::refused(
                    "--write takes a folder; an archive is never written",
                )
                .at(folder));
            }
        }
        self.open_log(&options.layers)?;
        options.hidden.extend(self.log_file.as_deref().map(real_path).transpose()?);
        logging::log_panics();
        let on_ready = if caller.is_some() { logging::enter_background } else { || () };
        serve(options, &self.mount_options()?, point, caller, on_ready).map(|()| 0)
    }
}

/// With no `.`, no trailing `/`, and no leading `..`. Links stay, since they may be repointed.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    if path.starts_with("~") && !Path::new("~").exists() {
        let refusal = crate::Error::refused("only a shell takes ~ for your home folder");
        return Err(refusal.hint("write the whole path").at(path));
    }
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
