//! Remembers the archive entries that have failed their checksums, so that `status` can list them
//! and each is logged only once.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::error::Error;
use crate::tree::Stack;

/// The path and the error of each damaged entry, by the entry's version id.
#[derive(Default)]
pub struct DamageLog(Mutex<BTreeMap<u64, (Vec<u8>, String)>>);

impl DamageLog {
    /// Records a damaged entry, and logs the error unless the entry was recorded before.
    pub fn record(&self, version_id: u64, path: Vec<u8>, error: Error) {
        let text = error.about(&path).to_string();
        if self.0.lock().insert(version_id, (path, text.clone())).is_none() {
            log::error!("{text}");
        }
    }

    /// The paths and errors of the damaged entries that are still served. An entry that has since
    /// been replaced, as by a rebuilt archive, is forgotten.
    pub fn current(&self, stack: &Stack) -> Vec<(Vec<u8>, String)> {
        let mut damaged = self.0.lock();
        damaged.retain(|version_id, (path, _)| {
            stack.find_file(path).is_some_and(|served| served.version_id() == *version_id)
        });
        damaged.values().cloned().collect()
    }
}
