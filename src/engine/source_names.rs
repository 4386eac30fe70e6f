//! The names by which people know the files that an engine stores in a converted form.

use foldhash::HashMap;

use super::all::ENGINES;
use crate::glob::Selection;
use crate::path;
use crate::tree::Stack;

/// For each converted file of a stack, the path of its source, such as `icon.png`.
pub struct SourceNames(HashMap<Vec<u8>, Vec<u8>>);

impl SourceNames {
    /// This reads every stub.
    pub fn of(stack: &Stack) -> Self {
        Self(ENGINES.iter().flat_map(|engine| engine.source_names(stack)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For each source, the paths of its converted files.
    pub fn by_source(&self) -> HashMap<Vec<u8>, Vec<Vec<u8>>> {
        let mut converted = HashMap::<_, Vec<_>>::default();
        for (stored, source) in &self.0 {
            converted.entry(source.clone()).or_default().push(stored.clone());
        }
        converted
    }

    /// Whether a file is selected, by its own path or by that of its source.
    pub fn is_selected(&self, selection: &Selection, stored: &[u8]) -> bool {
        selection.has(stored) || self.0.get(stored).is_some_and(|source| selection.has(source))
    }

    pub fn get(&self, stored: &[u8]) -> Option<String> {
        self.0.get(stored).map(|source| path::text(source))
    }
}
