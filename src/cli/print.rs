//! Results on standard output, and progress on a terminal.

use std::io::{self, BufWriter, Write};

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::error::{At, Result};
use crate::path::Escaped;

const ERROR_PIPE_NOT_CONNECTED: i32 = 233;

/// A reader who has seen enough, such as `head`, is no trouble.
pub fn text(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(error) if cfg!(windows) && error.raw_os_error() == Some(ERROR_PIPE_NOT_CONNECTED) => {
            Ok(())
        }
        outcome => outcome.at("standard output".as_ref()),
    }
}

#[derive(clap::Args)]
pub struct Style {
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl Style {
    pub fn is_json(&self) -> bool {
        self.json
    }

    pub fn report<T: Serialize>(
        &self,
        report: &T,
        write: impl FnOnce(&mut dyn Write, &T) -> io::Result<()>,
    ) -> Result<()> {
        text(|out| {
            if !self.json {
                return write(out, report);
            }
            serde_json::to_writer_pretty(&mut *out, report)?;
            writeln!(out)
        })
    }
}

/// A name from a report, fit for a terminal.
pub fn name(text: &str) -> Escaped<'_> {
    Escaped(text.as_bytes())
}

pub fn size(bytes: u64) -> String {
    HumanBytes(bytes).to_string()
}

pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let shift = match &*text[digits.len()..].to_uppercase() {
        "" | "B" => Some(0),
        "K" | "KB" | "KIB" => Some(10),
        "M" | "MB" | "MIB" => Some(20),
        "G" | "GB" | "GIB" => Some(30),
        _ => None,
    };
    let size = shift.and_then(|shift| {
        let digits = digits.trim();
        let unit = 1u64 << shift;
        let fraction =
            digits.parse::<f64>().ok().filter(|number| (0.0..1e9).contains(number) && shift != 0);
        digits.parse().map_or(fraction.map(|number| (number * unit as f64) as u64), |whole: u64| {
            whole.checked_mul(unit)
        })
    });
    size.ok_or("expected a number of bytes, or one with K, M or G after it")
}

/// Formats a change in size, with its sign.
pub fn growth(bytes: i64) -> String {
    format!("{}{}", ["-", "", "+"][(bytes.signum() + 1) as usize], size(bytes.unsigned_abs()))
}

pub fn count<N: TryInto<u64>>(number: N, one: &str, several: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {}", if number == 1 { one } else { several })
}

/// Makes a progress bar that counts bytes. It shows only on a terminal, and vanishes when it is
/// dropped.
pub fn progress(label: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {wide_bar} {bytes}/{total_bytes} {eta}");
    match style {
        Ok(style) if log::log_enabled!(log::Level::Info) => ProgressBar::no_length()
            .with_style(style)
            .with_prefix(label)
            .with_finish(ProgressFinish::AndClear),
        _ => ProgressBar::hidden(),
    }
}
