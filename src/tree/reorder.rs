//! Applies a changed list of mods to a stack, in two steps: a slow one that reads and places the
//! new mods, and a quick one that swaps the layers.

use foldhash::{HashMap, HashSet};

use super::lists::ListUpdate;
use super::{Stack, placement};
use crate::disk::VisitedPaths;
use crate::error::{Error, Result};
use crate::layer::Layer;

impl Stack {
    /// Reads the list with this index again, and loads and places its new mods. This can be slow,
    /// so the caller does it on a clone of the stack that is being served.
    pub fn read_list(&self, number: usize, visited: &mut VisitedPaths) -> Result<ListUpdate> {
        let mut reading = self.lists()[number].read(self.context(), visited)?;
        let listed = reading.listed.clone();
        for layer in &mut reading.new {
            layer.load(self.context()).map_err(|error| listed.add_line(layer.id(), error))?;
        }
        let mut layers = self.layers_with(number, &reading);
        let failures = placement::place(
            self.context(),
            self.engines(),
            &mut layers,
            &reading.targets(),
            self.roles().write_folder,
        );
        Error::all(failures.into_iter().map(|(id, error)| listed.add_line(id, error)).collect())?;
        layers.retain(|layer| self.layer(layer.id()).is_none());
        Ok(ListUpdate { listed, new: layers })
    }

    /// Applies the result of [`Self::read_list`]. Returns whether that has changed the layers.
    pub fn follow_list(&mut self, number: usize, reading: ListUpdate) -> Result<bool> {
        let is_changed = reading.listed.ids != self.lists()[number].ids;
        if is_changed {
            self.set_layers(self.layers_with(number, &reading))?;
        }
        self.lists[number] = reading.listed;
        Ok(is_changed)
    }

    /// All layers, in the order that they will have once the list with this index is updated.
    fn layers_with(&self, number: usize, reading: &ListUpdate) -> Vec<Layer> {
        let in_lists: HashSet<_> = self.lists().iter().flat_map(|list| &list.ids).collect();
        let mut order: Vec<_> =
            self.layers().iter().map(Layer::id).filter(|id| !in_lists.contains(id)).collect();
        for (at, listed) in self.lists().iter().enumerate().rev() {
            let ids = if at == number { &reading.listed.ids } else { &listed.ids };
            order.splice(listed.floor..listed.floor, ids.iter().copied());
        }
        let by_id: HashMap<_, _> =
            self.layers().iter().chain(&reading.new).map(|layer| (layer.id(), layer)).collect();
        order.iter().map(|id| by_id[id].clone()).collect()
    }
}
