//! The patterns of `--exclude`, `--include`, `--only` and `extract`.

use globset::{Candidate, GlobBuilder, GlobSet, GlobSetBuilder};

use crate::error::{Error, Result};
use crate::path::{self, Case};

/// As in `tar`, `*` also matches `/`. A pattern with no `/` in it matches a name at any depth.
#[derive(Default)]
pub struct Globs {
    set: GlobSet,
    case: Option<Case>,
}

impl Globs {
    pub fn new(patterns: &[String], case: Case) -> Result<Self> {
        let refuse = |error: globset::Error| Error::refused(error.to_string());
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            let anchored = pattern.trim_end_matches(['/', '\\']).contains(['/', '\\']);
            let pattern = path::text(&case.key(&path::normalise(pattern.as_bytes())));
            if pattern.is_empty() {
                continue;
            }
            // The escaped form lets a name with brackets in it be given as it is.
            for form in [globset::escape(&pattern), pattern] {
                let anywhere = (!anchored).then(|| format!("**/{form}"));
                for form in anywhere.iter().chain([&form]) {
                    let glob = GlobBuilder::new(form).allow_unclosed_class(true).build();
                    set.add(glob.map_err(refuse)?);
                }
            }
        }
        Ok(Self { set: set.build().map_err(refuse)?, case: Some(case) })
    }

    pub fn is_empty(&self) -> bool {
        self.set.is_empty()
    }

    pub fn matches(&self, path: &[u8]) -> bool {
        let Some(case) = self.case.filter(|_| !self.is_empty()) else { return false };
        self.set.is_match_candidate(&Candidate::from_bytes(&*case.key(path)))
    }

    /// Whether a pattern matches the path or a folder above it.
    pub fn covers(&self, path: &[u8]) -> bool {
        let above = |path: &&'_ [u8]| !path.is_empty();
        std::iter::successors(Some(path), |path| Some(path::split(path).0))
            .take_while(above)
            .any(|path| self.matches(path))
    }
}

/// The files that a report is about: those that the patterns of `--only` cover, or with no pattern, all.
#[derive(Default)]
pub struct Selection(Globs);

impl Selection {
    pub fn new(patterns: &[String], case: Case) -> Result<Self> {
        Globs::new(patterns, case).map(Self)
    }

    pub fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, path: impl AsRef<[u8]>) -> bool {
        self.is_everything() || self.0.covers(path.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_read_as_in_tar() {
        let covers = |pattern: &str, path: &str, case| {
            Globs::new(&[pattern.into()], case).unwrap().covers(path.as_bytes())
        };
        for pattern in ["*.png", "ui", "ui/", r"assets\ui", "./assets", "assets/*", "**/[a].png"] {
            assert!(covers(pattern, "assets/ui/a.png", Case::Sensitive), "{pattern}");
        }
        for pattern in ["*.PNG", "/ui", "ui/a.png", "u", ""] {
            assert!(!covers(pattern, "assets/ui/a.png", Case::Sensitive), "{pattern}");
        }
        assert!(covers("É*.PNG", "d/été.png", Case::Insensitive));
        assert!(covers("a[1].png", "d/a[1].png", Case::Sensitive));
    }
}
