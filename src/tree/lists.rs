//! The layers that a list of mods brings to a stack.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::disk::VisitedPaths;
use crate::error::{Error, Result};
use crate::layer::{Context, Layer, LayerId, ModList, Redirect, Spec, Target};

/// One `--mods`, as it was last applied to the stack.
#[derive(Clone)]
pub struct LoadOrder {
    pub path: PathBuf,
    pub list: ModList,
    /// The layer of each of its mods.
    pub(super) ids: Vec<LayerId>,
    /// How many layers that are in no list lie beneath it.
    pub(super) floor: usize,
    /// The real path of the folder that takes writes. That is on top, even if it is listed.
    pub(super) write: Option<PathBuf>,
    pub redirect: Option<Redirect>,
    /// How its mods are placed until a line says otherwise.
    target: Target,
}

/// A list that has been read again, together with the layers that it newly names.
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

    /// Reads the list from disk, and opens the mods that are new. Their loose folders are not scanned
    /// yet.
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
                Err(error) => failures.push((listed.line, listed.locate(&self.path, error))),
            }
        }
        failures.sort_by_key(|(line, _)| *line);
        Error::all(failures.into_iter().map(|(_, error)| error).collect())?;
        for reason in list.skipped.iter().filter(|reason| !self.list.skipped.contains(reason)) {
            log::info!("{reason}");
        }
        Ok(ListUpdate { listed: Self { list, ids, ..self.clone() }, new })
    }

    /// Makes an error about one of its mods say where that is listed.
    pub(super) fn locate(&self, id: LayerId, error: Error) -> Error {
        match self.ids.iter().position(|own| *own == id) {
            Some(at) => self.list.mods[at].locate(&self.path, error),
            None => error,
        }
    }
}

impl ListUpdate {
    /// The new mods that have no arrow, each with how it is to be placed.
    pub(super) fn targets(&self) -> HashMap<LayerId, Target> {
        let new: HashSet<_> = self.new.iter().map(Layer::id).collect();
        let all = self.listed.list.mods.iter().zip(&self.listed.ids);
        let open = all.filter(|(listed, id)| listed.spec.to.is_none() && new.contains(id));
        open.map(|(listed, id)| (*id, listed.spec.target.clone())).collect()
    }
}
