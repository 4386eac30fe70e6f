//! Serialises the HTML report's data as JSON, and limits how many bytes each section of the page
//! may take.

use serde::Serialize;

use crate::path::Escaped;

/// Serialises a value as JSON that is safe within a `<script>` element, since `<` is escaped.
pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it holds only strings and numbers").replace('<', r"\u003c")
}

/// The number of bytes that are left for one section of the page.
pub struct Budget(pub usize);

impl Budget {
    /// Takes the room for `value` out of the budget. Returns false, and takes nothing, if too little is left.
    pub fn admits(&mut self, value: &impl Serialize) -> bool {
        self.0.checked_sub(to_json(value).len() + 1).map(|left| self.0 = left).is_some()
    }
}

/// Converts a name to text for the page. Control characters, and those that change the direction of
/// text, are escaped.
pub fn shown(name: &(impl AsRef<[u8]> + ?Sized)) -> String {
    Escaped(name.as_ref()).to_string()
}
