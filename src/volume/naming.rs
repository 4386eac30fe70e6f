//! The names known for one volume's entries. Sources only offer candidates: one is kept when its
//! full hash is in the index, so no wrong name gets through.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::shaders::{self, Shader};
use super::{NameHash, Volume};
use crate::limits;

const FIXED_NAMES: [&[u8]; 2] = [shaders::INDEX_PATH, b"vulkan/pipeline_cache.bin"];

#[derive(Clone, PartialEq)]
pub struct Naming {
    /// For each entry, the start and length of its name in `text`. Empty until one is named.
    spans: Vec<(u32, u32)>,
    text: Vec<u8>,
    /// By entry.
    shaders: Arc<BTreeMap<usize, Shader>>,
    /// A name is empty while it is unknown.
    shader_names: BTreeMap<NameHash, Vec<u8>>,
}

impl Naming {
    pub fn new(volume: &Volume, shaders: Vec<Shader>) -> Self {
        let locate = |shader: Shader| Some((volume.find(&shader.record.entry)?, shader));
        let shaders: BTreeMap<_, _> = shaders.into_iter().filter_map(locate).collect();
        let shader_names = shaders.values().map(|shader| (shader.record.shader, vec![])).collect();
        let mut naming =
            Self { spans: vec![], text: vec![], shaders: Arc::new(shaders), shader_names };
        for name in FIXED_NAMES {
            naming.offer(volume, name);
        }
        naming
    }

    /// Returns whether the name belongs to the volume. The first spelling offered stays.
    pub fn offer(&mut self, volume: &Volume, name: &[u8]) -> bool {
        let room = self.text.len() as u64 <= limits::NAME_BYTES;
        if !(1..=limits::PATH_BYTES).contains(&name.len()) || !room {
            return false;
        }
        let hash = NameHash::of(name);
        let shader = self.shader_names.get_mut(&hash);
        let is_a_shader = shader.is_some();
        if let Some(unknown) = shader.filter(|known| known.is_empty()) {
            *unknown = name.into();
        }
        let Some(entry) = volume.find(&hash) else { return is_a_shader };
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
