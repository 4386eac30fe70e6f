//! Where messages go: standard error, and for a mount in the background, syslog or a file.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use log::{Level, LevelFilter};

use crate::error::{At, Result};

static FILE: OnceLock<(PathBuf, File)> = OnceLock::new();
static SHOW_ERROR: OnceLock<fn(&str)> = OnceLock::new();
static IN_BACKGROUND: AtomicBool = AtomicBool::new(false);

/// Takes one whole line at a time.
struct Destination;

impl Write for Destination {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // There is nowhere to report a failure to log.
        if FILE.get().is_some() {
            record(String::from_utf8_lossy(line).trim_end());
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
    if let Some(show) = SHOW_ERROR.get() {
        show(&error.to_string());
    }
}

/// Does what `error` does, for one that has been printed already.
pub fn record_error(error: &str) {
    record(&format!("arcfs: {error}"));
    if let Some(show) = SHOW_ERROR.get() {
        show(error);
    }
}

/// Writes a line to the log file alone, if there is one.
pub fn record(line: &str) {
    if let Some((_, file)) = FILE.get() {
        _ = (&*file).write_all(format!("{:.0} {line}\n", jiff::Timestamp::now()).as_bytes());
    }
}

pub fn also_to_file(path: &Path) -> Result<()> {
    if FILE.get().is_none() {
        let file = File::options().create(true).append(true).open(path).at(path)?;
        FILE.get_or_init(|| (std::path::absolute(path).unwrap_or_else(|_| path.into()), file));
    }
    Ok(())
}

/// The path of the log file, if there is one.
pub fn file() -> Option<&'static Path> {
    FILE.get().map(|(path, _)| path.as_path())
}

pub fn also_show_errors(show: fn(&str)) {
    SHOW_ERROR.get_or_init(|| show);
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
