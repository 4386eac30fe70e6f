//! The names known for one volume's entries. Sources only offer candidates: one is kept when its
//! full hash is in the index, so no wrong name gets through.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::shaders::{self, Shader};
use super::{NameHash, Volume, hashed};
use crate::limits;

const FIXED_NAMES: [&[u8]; 2] = [shaders::INDEX_PATH, b"vulkan/pipeline_cache.bin"];

/// The names that are known for the entries and shaders of one volume.
#[derive(Clone, PartialEq, Eq)]
pub struct Naming {
    /// For each entry, the start and length of its name in `text`. Empty until one is named.
    spans: Vec<(u32, u32)>,
    text: Vec<u8>,
    /// The shaders, by the number of their entry.
    shaders: Arc<BTreeMap<usize, Shader>>,
    /// A name is empty while it is unknown.
    shader_names: BTreeMap<NameHash, Vec<u8>>,
}

/// Candidates that are looked up together, so that their cache misses in a large index overlap.
#[derive(Default)]
struct Batch {
    text: Vec<u8>,
    names: Vec<(NameHash, Range<usize>)>,
}

impl Batch {
    const SIZE: usize = 64;

    fn push(&mut self, name: &[u8]) {
        if (1..=limits::PATH_BYTES).contains(&name.len()) {
            self.names.push((NameHash::of(name), self.text.len()..self.text.len() + name.len()));
            self.text.extend_from_slice(name);
        }
    }
}

impl Naming {
    pub fn new(volume: &Volume, shaders: Vec<Shader>) -> Self {
        let locate = |shader: Shader| Some((volume.find(&shader.record.entry)?, shader));
        let shaders: BTreeMap<_, _> = shaders.into_iter().filter_map(locate).collect();
        let shader_names = shaders.values().map(|shader| (shader.record.shader, vec![])).collect();
        let mut naming =
            Self { spans: vec![], text: vec![], shaders: Arc::new(shaders), shader_names };
        naming.learn(volume, |offer| {
            for name in FIXED_NAMES {
                offer(name);
            }
        });
        naming
    }

    /// Tries each candidate that `source` offers. Returns its outcome, and how many belong here.
    pub fn learn<T>(
        &mut self,
        volume: &Volume,
        source: impl FnOnce(&mut dyn FnMut(&[u8])) -> T,
    ) -> (T, usize) {
        let mut batch = Batch::default();
        let mut matches = 0;
        let outcome = source(&mut |name| {
            batch.push(name);
            if name.contains(&b'@')
                && let Some(within) = hashed::name_within(name)
            {
                batch.push(within);
            }
            if batch.names.len() >= Batch::SIZE {
                matches += self.take_batch(volume, &mut batch);
            }
        });
        (outcome, matches + self.take_batch(volume, &mut batch))
    }

    fn take_batch(&mut self, volume: &Volume, Batch { text, names }: &mut Batch) -> usize {
        let entries = volume.find_all(names.iter().map(|(hash, _)| hash));
        let mut matches = 0;
        for ((hash, span), entry) in names.drain(..).zip(entries) {
            matches += usize::from(self.take(volume, &text[span], &hash, entry));
        }
        text.clear();
        matches
    }

    /// Returns whether the name belongs to the volume. The first spelling offered stays.
    fn take(
        &mut self,
        volume: &Volume,
        name: &[u8],
        hash: &NameHash,
        entry: Option<usize>,
    ) -> bool {
        if self.text.len() as u64 > limits::NAME_BYTES {
            return false;
        }
        let shader = self.shader_names.get_mut(hash);
        let is_a_shader = shader.is_some();
        if let Some(unknown) = shader.filter(|known| known.is_empty()) {
            *unknown = name.into();
        }
        let Some(entry) = entry else { return is_a_shader };
        if self.name(entry).is_none() {
            self.spans.resize(volume.records().len(), (0, 0));
            self.spans[entry] = (self.text.len() as u32, name.len() as u32);
            self.text.extend_from_slice(name);
        }
        true
    }

    pub fn shrink(&mut self) {
        self.text.shrink_to_fit();
    }

    pub fn name(&self, entry: usize) -> Option<&[u8]> {
        let &(start, length) = self.spans.get(entry).filter(|(_, length)| *length != 0)?;
        Some(&self.text[start as usize..][..length as usize])
    }

    /// The entries that are shaders, each with its shader's name if that is known.
    pub fn shaders(&self) -> impl Iterator<Item = (usize, &Shader, Option<&[u8]>)> {
        self.shaders.iter().map(|(&entry, shader)| {
            let name = self.shader_names.get(&shader.record.shader).filter(|name| !name.is_empty());
            (entry, shader, name.map(Vec::as_slice))
        })
    }

    /// How many entries have a name, or belong to a shader that has one.
    pub fn count(&self) -> usize {
        let shaders =
            self.shaders().filter(|&(at, _, name)| name.is_some() && self.name(at).is_none());
        self.spans.iter().filter(|(_, length)| *length != 0).count() + shaders.count()
    }
}
