//! Where messages go: standard error, and for a mount in the background, syslog or a file.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use log::{Level, LevelFilter};

use crate::error::{At, Result};

static FILE: OnceLock<File> = OnceLock::new();
static IN_BACKGROUND: AtomicBool = AtomicBool::new(false);

/// Takes one whole line at a time.
struct Destination;

impl Write for Destination {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // There is nowhere to report a failure to log.
        if let Some(mut file) = FILE.get() {
            _ = file.write_all(line);
        } else if IN_BACKGROUND.load(Ordering::Relaxed) {
            #[cfg(target_os = "linux")]
            {
                use nix::syslog::{Severity, syslog};
                let text = String::from_utf8_lossy(line);
                _ = syslog(Severity::LOG_NOTICE, text.trim_end().trim_start_matches("arcfs: "));
            }
        }
        _ = io::stderr().write_all(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn start(verbose: u8, quiet: bool) {
    let (own, others) = match (quiet, verbose) {
        (true, _) => (LevelFilter::Error, LevelFilter::Error),
        (_, 0) => (LevelFilter::Info, LevelFilter::Error),
        (_, 1) => (LevelFilter::Debug, LevelFilter::Error),
        _ => (LevelFilter::Trace, LevelFilter::Debug),
    };
    let mut builder = env_logger::Builder::new();
    match std::env::var("ARCFS_LOG") {
        Ok(filter) if !filter.is_empty() => builder.parse_filters(&filter),
        _ => builder.filter_level(others).filter_module("arcfs", own),
    };
    builder.target(env_logger::Target::Pipe(Box::new(Destination))).format(|out, record| {
        if FILE.get().is_some() && IN_BACKGROUND.load(Ordering::Relaxed) {
            write!(out, "{} ", out.timestamp())?;
        }
        let label = match record.level() {
            Level::Error => "error: ",
            Level::Warn => "warning: ",
            _ => "",
        };
        writeln!(out, "arcfs: {label}{}", record.args())
    });
    // It fails only if there is a logger already, which will do.
    _ = builder.try_init();
}

/// Shown whatever the filter is, since the exit status says only that something failed.
pub fn error(error: impl Display) {
    _ = Destination.write(format!("arcfs: {error}\n").as_bytes());
}

pub fn also_to_file(path: &Path) -> Result<()> {
    let file = File::options().create(true).append(true).open(path).at(path)?;
    FILE.get_or_init(|| file);
    Ok(())
}

/// Standard error is gone from now on.
pub fn enter_background() {
    IN_BACKGROUND.store(true, Ordering::Relaxed);
}

/// A server outlives a panic, so that belongs in its log.
pub fn log_panics() {
    std::panic::set_hook(Box::new(|panic| {
        log::error!("internal error: {}", panic.to_string().replace('\n', " "));
    }));
}
