//! Reads lines as blocks, by their indentation, without knowing their language.
//!
//! A line diff cannot tell which of two similar records a line such as `hp = 10` belongs to. So a line and
//! all that is indented beneath it count as one item, and so does a section of an INI file.

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_64;

use super::item::{Field, Item, combine, id_rank};
use super::text::without_line_end;
use crate::junk::is_one_of;

/// The words that end a block, or carry it on, at the indentation of its first line.
const CLOSING_WORDS: [&str; 11] =
    ["end", "fi", "done", "esac", "until", "else", "elseif", "elif", "except", "catch", "finally"];
const DEFINING_WORDS: &str = "function func def fn sub class";
const COMMENT_STARTS: [&str; 6] = ["# ", "##", "//", "--", ";", "<!--"];

/// One or more lines with their ends.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub lines: &'a [&'a [u8]],
    /// The number of the first line in its file, counted from 1.
    pub line_number: usize,
}

impl<'a> Block<'a> {
    /// The blocks that these lines consist of.
    pub fn split(self) -> Vec<Self> {
        let mut blocks = Vec::new();
        let mut rest = self;
        while !rest.lines.is_empty() {
            let (first, after) = rest.split_at(length_of_first_block(rest.lines));
            blocks.push(first);
            rest = after;
        }
        blocks
    }

    /// This block's first line, and then the blocks beneath that line.
    pub fn children(self) -> Vec<Self> {
        let (head, body) = self.split_at(1);
        [vec![head], body.split()].concat()
    }

    fn split_at(self, count: usize) -> (Self, Self) {
        let (first, rest) = self.lines.split_at(count);
        (Self { lines: first, ..self }, Self { lines: rest, line_number: self.line_number + count })
    }

    /// The first line, without the spaces around it.
    pub fn head(self) -> &'a [u8] {
        self.lines[0].trim_ascii()
    }

    pub fn ends_with_comma(self) -> bool {
        let last = self.lines[self.lines.len() - 1].trim_ascii();
        let comment = [" --", " //", " #"]
            .iter()
            .filter_map(|start| memchr::memmem::find(last, start.as_bytes()))
            .min();
        last.ends_with(b",") || comment.is_some_and(|at| last[..at].trim_ascii().ends_with(b","))
    }

    pub fn hash(self) -> u64 {
        self.lines.iter().fold(0, |hash, line| combine(hash, xxh3_64(without_line_end(line))))
    }

    /// Describes the block for a merge. A first line that is among `repeated_heads`, such as `<unit>`, does
    /// not say which record this is, so the lines beneath it are asked.
    pub fn to_item(self, repeated_heads: &HashSet<&[u8]>) -> Item {
        let hash = self.hash();
        let head = self.head();
        if self.lines.len() == 1 && is_filler(head) {
            return Item { hash, is_filler: true, ..Item::default() };
        }
        let label = label_of(head).map(hash_with_one_kind_of_quote);
        let mut id = id_in(head);
        let mut names = vec![hash];
        let parts: Vec<u64>;
        if let [_, body @ ..] = self.lines
            && let Some(first_child) = body.first()
        {
            parts = self.lines.iter().map(|line| xxh3_64(line.trim_ascii())).collect();
            if id.is_none() && repeated_heads.contains(head) {
                let children = body.iter().filter(|line| indent(line) == indent(first_child));
                id = children.filter_map(|line| id_in(line)).min();
                names.extend(id.is_none().then(|| combine(parts[0], parts[1])));
            }
            names.extend((!is_filler(head)).then_some(parts[0]));
        } else {
            parts = words(head).map(|word| xxh3_64(&word.to_ascii_lowercase())).collect();
        }
        let id = id.map(|(_, value)| value);
        names.extend(id);
        names.extend(label);
        names.extend(defined_name(head, self.lines.len()).map(xxh3_64));
        let key = if repeated_heads.contains(head) { id } else { label.or(id) };
        let key = key.or((self.lines.len() > 1).then(|| xxh3_64(head)));
        Item {
            hash,
            id,
            key,
            names,
            parts: parts.into_iter().map(Field::unnamed).collect(),
            is_filler: false,
        }
    }
}

fn length_of_first_block(lines: &[&[u8]]) -> usize {
    let head = lines[0];
    if head.trim_ascii().is_empty() {
        return 1;
    }
    let mut length = 1;
    for (index, line) in lines.iter().enumerate().skip(1) {
        let text = line.trim_ascii();
        if text.is_empty() {
            continue;
        }
        let belongs = if is_section_header(head) {
            !is_section_header(line)
        } else if indent(line) != indent(head) {
            indent(line) > indent(head)
        } else if length == 1 {
            text == b"{" && !matches!(head.trim_ascii().last(), Some(b',' | b';' | b'{' | b'}'))
        } else {
            is_closer(text)
        };
        if !belongs {
            break;
        }
        length = index + 1;
    }
    length
}

fn indent(line: &[u8]) -> usize {
    let blanks = line.iter().take_while(|byte| matches!(byte, b' ' | b'\t'));
    blanks.map(|&byte| if byte == b'\t' { 4 } else { 1 }).sum()
}

fn is_section_header(line: &[u8]) -> bool {
    line.starts_with(b"[") && line.trim_ascii().ends_with(b"]")
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| !is_word_byte(byte)).filter(|word| !word.is_empty())
}

fn is_closer(text: &[u8]) -> bool {
    let first_word = text.split(|&byte| !is_word_byte(byte)).next().unwrap_or_default();
    matches!(text, [b'}' | b']' | b')', ..] | [b'<', b'/', ..])
        || (CLOSING_WORDS.iter().any(|word| word.as_bytes() == first_word)
            && label_of(text).is_none())
}

/// Whether a line, without the spaces around it, says nothing of its own.
pub fn is_filler(text: &[u8]) -> bool {
    let word_count = words(text).take(2).count();
    word_count == 0
        || (word_count == 1 && is_closer(text))
        || COMMENT_STARTS.iter().any(|start| text.starts_with(start.as_bytes()))
}

/// The part of a line that says what it sets: `fov` in `fov = 90` or `fov: 90`, `<fov` in `<fov>90</fov>`,
/// and `set("fov` in `set("fov", 90)`.
fn label_of(text: &[u8]) -> Option<&[u8]> {
    let is_name_byte = |byte: u8| is_word_byte(byte) || b" \t./-[]'\"".contains(&byte);
    let name_length = text.iter().position(|&byte| !is_name_byte(byte)).unwrap_or(text.len());
    let (name, rest) = text.split_at(name_length);
    match rest {
        [b'=', b'=', ..] => return None,
        [b'=', ..] | [b':'] | [b':', b' ' | b'\t' | b'"' | b'0'..=b'9', ..] if !name.is_empty() => {
            return Some(name.trim_ascii());
        }
        _ => {}
    }
    // A record on one line is known by its id, whatever comes before that.
    if id_in(text).is_some() {
        return None;
    }
    if let Some(closing_quote) = closing_quote(text) {
        return Some(&text[..closing_quote]);
    }
    let is_element = text.starts_with(b"<") && memchr::memmem::find(text, b"</").is_some();
    Some(&text[..memchr::memchr(b'>', text).filter(|_| is_element)?])
}

/// Where the first string in a line ends. An apostrophe starts one only after a bracket, a comma or a space.
fn closing_quote(text: &[u8]) -> Option<usize> {
    let opens = |at: usize| {
        text[at] == b'"' || (text[at] == b'\'' && at != 0 && b"(, ".contains(&text[at - 1]))
    };
    let opening = (0..text.len()).find(|&at| opens(at))?;
    Some(opening + 1 + memchr::memchr(text[opening], &text[opening + 1..])?)
}

fn hash_with_one_kind_of_quote(text: &[u8]) -> u64 {
    xxh3_64(&Vec::from_iter(text.iter().map(|&byte| if byte == b'\'' { b'"' } else { byte })))
}

/// What a block defines, whatever its arguments: `function heal` in `function heal(amount)`, and `(speed` in
/// the one line `(speed 5)`.
fn defined_name(head: &[u8], line_count: usize) -> Option<&[u8]> {
    if head.starts_with(b"(") {
        return Some(
            &head[..memchr::memchr(b' ', head)
                .filter(|_| line_count == 1 && closing_quote(head).is_none())?],
        );
    }
    let before_arguments = head[..memchr::memchr(b'(', head)?].trim_ascii();
    let mut before_name = before_arguments.split(u8::is_ascii_whitespace).rev().skip(1);
    before_name.any(|word| is_one_of(word, DEFINING_WORDS)).then_some(before_arguments)
}

/// The rank and the hash of the strongest id field in a line, as in `id = 3`, `"id": "rat"` or `<id>rat</id>`.
fn id_in(line: &[u8]) -> Option<(usize, u64)> {
    let mut strongest: Option<(usize, u64)> = None;
    let mut end = 0;
    for chunk in line.chunk_by(|&a, &b| is_word_byte(a) == is_word_byte(b)) {
        end += chunk.len();
        let Some(rank) = id_rank(chunk) else { continue };
        let after_name = skip(&line[end..], b"\"'] \t");
        let [b'=' | b':' | b'>', after_sign @ ..] = after_name else { continue };
        let value =
            skip(after_sign, b" \t\"'").split(|byte| b"\"',;<>}\r\n".contains(byte)).next()?;
        if !value.is_empty() && value[0] != b'=' && strongest.is_none_or(|(best, _)| rank < best) {
            strongest = Some((rank, combine(rank as u64, xxh3_64(value.trim_ascii()))));
        }
    }
    strongest
}

fn skip<'a>(text: &'a [u8], skipped: &[u8]) -> &'a [u8] {
    &text[text.iter().take_while(|byte| skipped.contains(byte)).count()..]
}
