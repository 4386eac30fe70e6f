//! Chooses the layers of an `Assets`.

use std::path::Path;

use super::lookup::Assets;
use crate::error::Result;
use crate::layer::{Kind, Purpose, Spec};
use crate::pak::Pepper;
use crate::path::Case;
use crate::tree::Options;

/// Chooses the layers of an [`Assets`], from the bottom up. A later layer wins.
///
/// ```
/// let assets = arcfs::Assets::builder()
///     .layer("tests/fixtures/pak/game.pak")
///     .layer("tests/fixtures/pak/dlc.pak")
///     .build()?;
/// assert!(assets.exists("Game/Scripts/Sled.lua"));
/// # Ok::<(), arcfs::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder(Options);

impl Assets {
    /// Starts choosing layers.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Builder {
    /// Adds an archive, a volume or a folder of loose files. It is recognised by its content.
    pub fn layer(mut self, source: impl AsRef<Path>) -> Self {
        self.0.layers.push(Spec::parse(source.as_ref()));
        self
    }

    /// Adds an installed game as its engine sees it: the folder, and above it the archive that the
    /// engine would load.
    pub fn game(mut self, folder: impl AsRef<Path>) -> Self {
        self.0.layers.push(Spec::new(Kind::Game, folder.as_ref().into()));
        self
    }

    /// Adds the mods that a folder holds or a text file lists, as `arcfs play --mods` does. Each mod is
    /// placed where it fits the layers before it, so it may have a wrapper folder or be a plug-in.
    pub fn mods(mut self, list: impl AsRef<Path>) -> Self {
        self.0.layers.push(Spec::new(Kind::List, list.as_ref().into()));
        self
    }

    /// Sets the case rule. By default case is ignored if any layer is a cecal or a volume.
    pub fn case(mut self, case: Case) -> Self {
        self.0.case = Some(case);
        self
    }

    /// Sets whether a text file that several layers change is served with all their changes, as with
    /// `arcfs --merge`. Where two contradict each other, the later layer's whole file wins.
    pub fn merge(mut self, merges: bool) -> Self {
        self.0.merges = merges;
        self
    }

    /// Adds a source of names for volumes: a list, a `.namesym`, or an asset source folder. Only
    /// [`Assets::list`] needs names; an entry can always be read by its true path.
    pub fn names(mut self, source: impl AsRef<Path>) -> Self {
        self.0.reading.names.push(source.as_ref().into());
        self
    }

    /// Sets the two constants of a studio's own Polyphase build.
    pub fn pepper(mut self, a: u32, b: u32) -> Self {
        self.0.reading.pepper = Pepper(a, b);
        self
    }

    /// Chooses among several volumes in one folder. The default is `graphics`.
    pub fn volume(mut self, name: &str) -> Self {
        self.0.reading.volume = Some(name.into());
        self
    }

    /// Opens the layers. Warnings, such as those about odd names, go to the `log` crate.
    pub fn build(&self) -> Result<Assets> {
        Assets::with_options(Options { purpose: Purpose::Serve, ..self.0.clone() })
    }
}
