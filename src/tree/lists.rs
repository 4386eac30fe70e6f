//! The layers that a list of mods brings to a stack.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::disk::VisitedPaths;
use crate::error::{Error, Result};
use crate::layer::{Context, Layer, LayerId, ModList, Redirect, Spec};

/// One `--mods`, as it was last acted on.
#[derive(Clone)]
pub struct Listed {
    pub path: PathBuf,
    pub list: ModList,
    /// The layer of each of its mods.
    pub(super) ids: Vec<LayerId>,
    /// How many layers that are in no list lie beneath it.
    pub(super) floor: usize,
    /// The real path of the folder that takes writes. That is on top, even if it is listed.
    pub(super) write: Option<PathBuf>,
    pub redirect: Option<Redirect>,
}

/// A new reading of a list, with its new mods opened.
pub struct Reading {
    pub(super) listed: Listed,
    pub new: Vec<Layer>,
}

impl Listed {
    pub(super) fn unread(
        path: PathBuf,
        floor: usize,
        write: Option<PathBuf>,
        redirect: Option<Redirect>,
    ) -> Self {
        Self { path, list: ModList::default(), ids: Vec::new(), floor, write, redirect }
    }

    /// Opens only the mods that are new. Their loose folders are yet to be loaded.
    pub(super) fn read(
        &self,
        context: &Arc<Context>,
        visited: &mut VisitedPaths,
    ) -> Result<Reading> {
        let known: HashMap<&Spec, LayerId> =
            self.list.mods.iter().map(|it| &it.spec).zip(self.ids.iter().copied()).collect();
        let mut list =
            ModList::read(&context.disk, &self.path, self.redirect.as_ref(), visited, |spec| {
                known.contains_key(spec)
            })?;
        let real = |spec: &Spec| {
            context.disk.resolve(&spec.path, &mut VisitedPaths::new()).ok().map(|it| it.0)
        };
        list.mods.retain(|it| self.write.is_none() || real(&it.spec) != self.write);

        let (mut ids, mut new) = (Vec::new(), Vec::new());
        for listed in &list.mods {
            if let Some(&id) = known.get(&listed.spec) {
                ids.push(id);
                continue;
            }
            let layer =
                Layer::open(context, &listed.spec).map_err(|it| listed.locate(&self.path, it))?;
            ids.push(layer.id());
            new.push(layer);
        }
        list.skipped
            .iter()
            .filter(|it| !self.list.skipped.contains(it))
            .for_each(|it| log::info!("{it}"));
        Ok(Reading { listed: Self { list, ids, ..self.clone() }, new })
    }

    /// Makes an error about one of its mods say where that is listed.
    pub(super) fn locate(&self, id: LayerId, error: Error) -> Error {
        match self.ids.iter().position(|it| *it == id) {
            Some(at) => self.list.mods[at].locate(&self.path, error),
            None => error,
        }
    }
}

impl Reading {
    /// The new mods whose place the list leaves open.
    pub(super) fn unplaced(&self) -> impl Iterator<Item = LayerId> {
        let new: HashSet<_> = self.new.iter().map(Layer::id).collect();
        let all = self.listed.list.mods.iter().zip(&self.listed.ids);
        all.filter(move |(it, id)| it.spec.to.is_none() && new.contains(id)).map(|it| *it.1)
    }

    pub(super) fn into_parts(self) -> (Listed, Vec<Layer>) {
        (self.listed, self.new)
    }
}
