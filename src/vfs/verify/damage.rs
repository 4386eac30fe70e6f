//! The damaged entries that a live tree has met.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::error::Error;
use crate::tree::Stack;

/// By serial: the path and the error of each entry that was found damaged.
#[derive(Default)]
pub struct DamageLog(Mutex<BTreeMap<u64, (Vec<u8>, String)>>);

impl DamageLog {
    /// Logs the damage, the first time.
    pub fn record(&self, serial: u64, path: Vec<u8>, error: Error) {
        let text = error.about(&path).to_string();
        if self.0.lock().insert(serial, (path, text.clone())).is_none() {
            log::error!("{text}");
        }
    }

    /// Damage to a version that has been replaced is of no more interest, and is forgotten.
    pub fn current(&self, stack: &Stack) -> Vec<(Vec<u8>, String)> {
        let mut damaged = self.0.lock();
        damaged.retain(|serial, (path, _)| {
            stack.find_file(path).is_some_and(|served| served.serial() == *serial)
        });
        damaged.values().cloned().collect()
    }
}
