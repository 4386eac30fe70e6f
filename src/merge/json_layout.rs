//! Shares out the spaces and comments of an object or an array among its children, so that a comment stays
//! with its child in a merge.

use super::json_parser::Document;

/// The spaces and comments around one child.
pub struct Layout<'a> {
    /// What comes before the child's key or value.
    pub lead: &'a [u8],
    /// The comments that follow the child on its own line, without the comma.
    pub trail: Vec<u8>,
}

/// The spaces and comments directly within an object or an array.
pub struct Container<'a> {
    pub children: Vec<Layout<'a>>,
    /// What comes before the closing bracket.
    pub tail: &'a [u8],
    pub has_trailing_comma: bool,
}

impl<'a> Container<'a> {
    pub fn read(document: &Document<'a>, index: usize) -> Self {
        let mut lead = document.trivia_at(document.nodes[index].start + 1);
        let mut has_comma = false;
        let mut children = Vec::new();
        for child in document.children(index) {
            let end = document.nodes[child].end;
            let mut after = document.trivia_at(end);
            let mut trail = Vec::new();
            let next_token = end + after.len() as u32;
            has_comma = document.text[next_token as usize] == b',';
            if has_comma {
                trail.extend(after);
                after = document.trivia_at(next_token + 1);
            }
            let (same_line, rest) = after.split_at(length_of_line_comment(after));
            trail.extend(same_line);
            children.push(Layout { lead, trail });
            lead = rest;
        }
        Self { children, tail: lead, has_trailing_comma: has_comma }
    }

    /// The spaces that go before a new child at this position.
    pub fn spacing(&self, position: usize) -> &'a [u8] {
        let Some(model) = self.children.get(position.min(1)).or(self.children.first()) else {
            return b"";
        };
        let last_line = model.lead.iter().rposition(|&byte| byte == b'\n');
        let start = last_line.map_or(0, |at| at - usize::from(model.lead[..at].ends_with(b"\r")));
        let spaces = &model.lead[start..];
        if has_comment(spaces) { b" " } else { spaces }
    }
}

pub fn has_comment(trivia: &[u8]) -> bool {
    trivia.contains(&b'/')
}

/// The length of the first line of `trivia` without its end, if that line holds only whole comments.
fn length_of_line_comment(trivia: &[u8]) -> usize {
    let Some(length) = memchr::memchr2(b'\r', b'\n', trivia) else { return 0 };
    let line = trivia[..length].trim_ascii();
    if line.starts_with(b"//") || line.ends_with(b"*/") { length } else { 0 }
}
