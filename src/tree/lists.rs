//! Defines [`LoadOrder`], which ties a list of mods to the layers that the list has put into a
//! stack.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::disk::VisitedPaths;
use crate::error::{Error, Result};
use crate::layer::{Context, Layer, LayerId, ModList, Redirect, Spec, Target};

/// The list of one `--mods` option, as it was last applied to the stack.
#[derive(Clone)]
pub struct LoadOrder {
    pub path: PathBuf,
    pub list: ModList,
    /// The id of each listed mod's layer, in the list's order.
    pub(super) ids: Vec<LayerId>,
    /// The list's position in the stack, as the number of layers beneath it that belong to no list.
    pub(super) floor: usize,
    /// The real path of the folder that takes writes. That folder is always the top layer, so a
    /// line that names it is ignored.
    pub(super) write: Option<PathBuf>,
    pub redirect: Option<Redirect>,
    /// How the list's mods are placed, until a line of the list says otherwise.
    target: Target,
}

/// A list that has been read again, together with the layers for the mods that are new in it.
pub struct ListUpdate {
    pub(super) listed: LoadOrder,
    pub new: Vec<Layer>,
}

impl LoadOrder {
    /// Makes an empty load order, which `read` then fills.
    pub(super) fn unread(
        spec: &Spec,
        floor: usize,
        write: Option<PathBuf>,
        redirect: Option<Redirect>,
    ) -> Self {
        Self {
            path: spec.path.clone(),
            target: spec.target.clone(),
            list: ModList::default(),
            ids: Vec::new(),
            floor,
            write,
            redirect,
        }
    }

    /// Reads the list from disk, and opens the mods that are new in it. Loose folders are not
    /// scanned yet.
    pub(super) fn read(
        &self,
        context: &Arc<Context>,
        visited: &mut VisitedPaths,
    ) -> Result<ListUpdate> {
        let known: HashMap<&Spec, LayerId> = self
            .list
            .mods
            .iter()
            .map(|listed| &listed.spec)
            .zip(self.ids.iter().copied())
            .collect();
        let mut list = ModList::read(
            &context.disk,
            &self.path,
            &self.target,
            self.redirect.as_ref(),
            visited,
            |spec| known.contains_key(spec),
        )?;
        let real = |spec: &Spec| {
            context.disk.resolve(&spec.path, &mut VisitedPaths::new()).ok().map(|(real, _)| real)
        };
        list.mods.retain(|listed| self.write.is_none() || real(&listed.spec) != self.write);

        let mut ids = Vec::new();
        let mut new = Vec::new();
        let mut failures = Vec::new();
        for (line, cause) in &list.bad_lines {
            failures.push((
                Some(*line),
                Error::refused(format!("line {line}: {cause}")).at(&self.path),
            ));
        }
        for listed in &list.mods {
            if let Some(&id) = known.get(&listed.spec) {
                ids.push(id);
                continue;
            }
            match Layer::open(context, &listed.spec) {
                Ok(layer) => {
                    ids.push(layer.id());
                    new.push(layer);
                }
                Err(error) => failures.push((listed.line, listed.add_line(&self.path, error))),
            }
        }
        failures.sort_by_key(|(line, _)| *line);
        Error::all(failures.into_iter().map(|(_, error)| error).collect())?;
        for reason in list.skipped.iter().filter(|reason| !self.list.skipped.contains(reason)) {
            log::info!("{reason}");
        }
        Ok(ListUpdate { listed: Self { list, ids, ..self.clone() }, new })
    }

    /// Whether the list on disk now names other mods, or can no longer be read.
    pub fn has_changed(&self, context: &Context) -> bool {
        let specs =
            |list: &ModList| Vec::from_iter(list.mods.iter().map(|listed| listed.spec.clone()));
        let known = specs(&self.list);
        let is_known = |spec: &Spec| known.contains(spec);
        let now = ModList::read(
            &context.disk,
            &self.path,
            &self.target,
            self.redirect.as_ref(),
            &mut VisitedPaths::new(),
            is_known,
        );
        !now.is_ok_and(|now| now.bad_lines.is_empty() && specs(&now) == known)
    }

    /// If this list names the layer `id`, adds the list's path and the line number to an error
    /// about that layer.
    pub(super) fn add_line(&self, id: LayerId, error: Error) -> Error {
        match self.ids.iter().position(|own| *own == id) {
            Some(at) => self.list.mods[at].add_line(&self.path, error),
            None => error,
        }
    }
}

impl ListUpdate {
    /// The new mods for which the list gives no `-> FOLDER`, each with the way in which it is to be
    /// placed.
    pub(super) fn targets(&self) -> HashMap<LayerId, Target> {
        let new: HashSet<_> = self.new.iter().map(Layer::id).collect();
        let all = self.listed.list.mods.iter().zip(&self.listed.ids);
        let open = all.filter(|(listed, id)| listed.spec.to.is_none() && new.contains(id));
        open.map(|(listed, id)| (*id, listed.spec.target.clone())).collect()
    }
}

/// Adds the path and line number of whichever list names the layer `id` to an error about that
/// layer.
pub(super) fn add_line(lists: &[LoadOrder], id: LayerId, mut error: Error) -> Error {
    for list in lists {
        error = list.add_line(id, error);
    }
    error
}
