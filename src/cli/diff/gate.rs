//! The options that make `diff` a gate for a release.

use crate::cli::print::{self, count, name, size};
use crate::inspect::diff::Diff;
use crate::inspect::growth::{Change, Growth};

#[derive(clap::Args)]
pub struct Gate {
    /// Exit with 1 only for these kinds of change, with commas between them. A move is neither added nor removed
    #[arg(long, value_name = "KINDS", value_enum, value_delimiter = ',')]
    fail_on: Vec<Change>,
    /// Exit with 1 only if B is larger than A by more than this: bytes, K, M, G, or a percentage
    #[arg(long, value_name = "SIZE", value_parser = parse_limit)]
    max_growth: Option<Limit>,
    /// Exit with 1 only if B is smaller than A by more than this. Of several such checks, any one fails
    #[arg(long, value_name = "SIZE", value_parser = parse_limit)]
    max_shrink: Option<Limit>,
}

impl Gate {
    pub fn is_set(&self) -> bool {
        !self.fail_on.is_empty() || self.max_growth.is_some() || self.max_shrink.is_some()
    }

    /// Whether the diff passes every check. Each failure is logged.
    pub fn passes(&self, diff: &Diff, growth: &Growth) -> bool {
        let mut passes = true;
        for &kind in &self.fail_on {
            let mut paths: Vec<_> = growth
                .files
                .iter()
                .filter(|file| file.change == kind)
                .map(|file| &file.path)
                .collect();
            // A path that has changed only in letter case has moved too.
            if kind == Change::Moved {
                paths.extend(diff.case.iter().map(|spellings| &spellings.b));
            }
            if let Some(first) = paths.iter().min() {
                let files = count(paths.len(), "file was", "files were");
                log::error!(
                    "{files} {}, such as {}, which --fail-on refuses",
                    kind.label(),
                    name(first)
                );
                passes = false;
            }
        }
        let moves = growth.files.iter().filter(|file| file.change == Change::Moved).count();
        if moves != 0 && !self.fail_on.is_empty() && !self.fail_on.contains(&Change::Moved) {
            let files = count(moves, "removed file has", "removed files have");
            log::info!(
                "note: {files} the content of an added one; that is a move, which only `--fail-on moved` refuses"
            );
        }
        if let Some(limit) = self.max_growth {
            passes &= limit.allows(growth.growth, growth.old_size, "grew", "--max-growth");
        }
        if let Some(limit) = self.max_shrink {
            passes &= limit.allows(
                growth.growth.saturating_neg(),
                growth.old_size,
                "shrank",
                "--max-shrink",
            );
        }
        passes
    }
}

#[derive(Clone, Copy)]
enum Limit {
    Bytes(u64),
    Percent(f64),
}

fn parse_limit(text: &str) -> Result<Limit, &'static str> {
    let limit = match text.strip_suffix('%') {
        Some(percent) => percent
            .trim()
            .parse()
            .ok()
            .filter(|percent| (0.0..f64::MAX).contains(percent))
            .map(Limit::Percent),
        None => print::parse_size(text).ok().map(Limit::Bytes),
    };
    limit.ok_or("expected a size such as 500K or 2M, or a percentage such as 5%")
}

impl Limit {
    /// Whether a change of `bytes` to a size of `old_size` is within it. If not, this says that the
    /// build `verb` by more than `option` allows.
    fn allows(self, bytes: i64, old_size: u64, verb: &str, option: &str) -> bool {
        let most = match self {
            Self::Bytes(bytes) => bytes,
            Self::Percent(percent) => (old_size as f64 * percent / 100.0) as u64,
        };
        let bytes = bytes.max(0).unsigned_abs();
        if bytes > most {
            let over = count(bytes - most, "byte", "bytes");
            log::error!("it {verb} by {}, which is {over} more than {option} allows", size(bytes));
        }
        bytes <= most
    }
}
