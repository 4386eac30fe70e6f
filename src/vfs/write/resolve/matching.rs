//! Finds a name in one real folder: in which spellings it matches, and what the mount hides.

use std::io;

use crate::disk::VisitedPaths;
use crate::disk::unnamed::HIDDEN_PREFIX;
use crate::layer::IGNORE_FILE;
use crate::layer::loose::written;
use crate::path::{self, WHITEOUT};
use crate::vfs::Kind;
use crate::vfs::write::entry::{Entry, Real, Site};
use crate::vfs::write::home::Home;
use crate::vfs::write::real::{Directory, Status};
use crate::vfs::write::tree::WritableTree;

/// The name that a real folder's entry would lie over or under.
pub struct Counterpart<'a> {
    pub name: &'a [u8],
    pub matches_any_case: bool,
    pub is_folder: bool,
    /// It is a folder with files in it, which a link must not simply hide.
    pub has_files: bool,
}

/// What a real folder has under a name.
pub enum Match {
    /// It has this, or nothing, in the place of the counterpart.
    Paired(Option<Real>),
    /// It has an entry of exactly that name which is unrelated to the counterpart.
    Apart(Real),
}

impl WritableTree {
    /// Looks for the asked name in one real folder.
    ///
    /// A counterpart that matches in any case is paired with one entry at most: that of its own
    /// spelling, or else the first. Any other entry that differs from it only by case stays apart.
    pub(super) fn find_real(
        &self,
        entry: &Entry,
        home: Home,
        directory: &Directory,
        counterpart: Option<Counterpart>,
    ) -> io::Result<Match> {
        let asked = &entry.asked[..];
        if self.hides_name(&entry.folder, home, directory, asked) {
            return Ok(Match::Paired(None));
        }
        let exact = directory.status_of(asked)?.map(|status| (asked.to_vec(), status));
        let any_case = self.vfs.ignores_real_case
            || counterpart.as_ref().is_some_and(|counterpart| counterpart.matches_any_case);
        let wanted = counterpart.as_ref().map_or(asked, |counterpart| counterpart.name);
        let partner = match &exact {
            _ if !any_case => exact.clone(),
            Some(_) if wanted == asked => exact.clone(),
            None if wanted == asked => self.spellings.find_other(directory, asked)?,
            _ => self.spellings.find(directory, wanted)?,
        };
        let to_real = |(name, status): (Vec<u8>, Status)| {
            let is_hidden = self.hides_entry(&entry.folder, home, directory, &name, &status);
            (!is_hidden).then(|| Real::new(home, directory, name, status))
        };
        let mut partner = partner.and_then(to_real);
        if let (Some(real), Some(counterpart)) = (&mut partner, &counterpart) {
            let is_emptied = || {
                let lower = entry.lower.as_ref().and_then(|node| node.folder());
                home == Home::Game
                    && lower.is_some_and(|folder| self.is_emptied(&entry.path(), folder))
            };
            if counterpart.has_files && real.status.kind() == Kind::Link && !is_emptied() {
                real.followed = self.follow(real);
            }
            // A program `game` and a folder `Game` have nothing to do with each other.
            let is_unrelated = real.name != wanted && real.is_folder() != counterpart.is_folder;
            if is_unrelated && !self.vfs.ignores_real_case && !real.status.is_device_whiteout() {
                partner = None;
            }
        }
        let is_partner = |status: &Status| {
            // A disk that itself ignores case finds one file under both spellings.
            let has_one_name = status.links == 1 || status.kind() == Kind::Folder;
            partner.as_ref().is_some_and(|partner| {
                partner.name == asked || (partner.status.id == status.id && has_one_name)
            })
        };
        let apart = exact.filter(|(_, status)| !is_partner(status)).and_then(to_real);
        Ok(apart.map_or(Match::Paired(partner), Match::Apart))
    }

    /// The folder that a link leads to, if it leads to one that may be shown.
    fn follow(&self, link: &Real) -> Option<Directory> {
        let context = &self.vfs.live.context;
        let link_path = link.directory.real_of(&link.name);
        let (real, metadata) = context.disk.resolve(&link_path, &mut VisitedPaths::new()).ok()?;
        let folder = if link.home == Home::Write { &self.write } else { &self.game };
        let is_confined =
            !context.options.confine || real.starts_with(folder.as_ref()?.root.real());
        if !metadata.is_dir() || !is_confined || link_path.starts_with(&real) {
            return None;
        }
        Directory::behind_link(&context.disk, real).ok()
    }

    /// Whether the mount hides whatever a real folder has under this name.
    fn hides_name(&self, place: &Site, home: Home, directory: &Directory, name: &[u8]) -> bool {
        let rules = &place.published.rules;
        Self::is_reserved(place, name)
            || (home == Home::Write && name.starts_with(WHITEOUT))
            || rules.excludes(&place.path, name)
            || rules.hides(&directory.real_of(name))
    }

    /// Whether arcfs gives this name a meaning of its own in every real folder.
    pub(crate) fn is_reserved(place: &Site, name: &[u8]) -> bool {
        name.starts_with(HIDDEN_PREFIX.as_bytes())
            || name == written::FILE_NAME.as_bytes()
            || (place.path.is_empty() && name == IGNORE_FILE)
    }

    fn hides_entry(
        &self,
        place: &Site,
        home: Home,
        directory: &Directory,
        name: &[u8],
        status: &Status,
    ) -> bool {
        let path = path::join(&place.path, name);
        let is_folder = status.kind() == Kind::Folder;
        self.hides_name(place, home, directory, name)
            || (!is_folder && self.vfs.is_hidden_archive(&path))
            || self.is_ignored(place, home, &path, is_folder)
    }

    /// Whether the `.arcfsignore` of a real folder hides this path.
    pub(crate) fn is_ignored(
        &self,
        place: &Site,
        home: Home,
        path: &[u8],
        is_folder: bool,
    ) -> bool {
        let folder = if home == Home::Write { &self.write } else { &self.game };
        let filter = folder.as_ref().and_then(|folder| place.published.filter_of(folder.layer));
        filter.is_some_and(|filter| filter.hides(path, is_folder))
    }
}
