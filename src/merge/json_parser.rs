//! Parses JSON into the places of its values, so that a merge can keep their spelling.
//!
//! Each value also gets a hash of its meaning. That ignores spaces, escapes, the order of keys, and the
//! spelling of numbers, so two values can be compared however they were formatted.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::item::combine;

/// Text that nests deeper is not taken for JSON.
const DEEPEST: usize = 512;
/// A longer number may have more digits than a float keeps.
const LONGEST_FLOAT: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Object,
    Array,
    String,
    /// A number, `true`, `false` or `null`.
    Literal,
}

/// One value. The values in it follow it directly in the list.
#[derive(Clone, Copy)]
pub struct Node {
    pub kind: Kind,
    /// Where its key starts, or if it has none, where it does itself.
    pub key_start: u32,
    pub start: u32,
    pub end: u32,
    /// The index of the first node that is not within it.
    next: u32,
    pub key_hash: u64,
    pub hash: u64,
}

/// A JSON text whose top value is an object or an array. That value is node 0.
pub struct Document<'a> {
    pub text: &'a [u8],
    pub nodes: Vec<Node>,
    /// The text has comments. Like trailing commas, those are accepted, since many games accept them.
    pub has_comments: bool,
    position: usize,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let mut document = Self { text, nodes: Vec::new(), has_comments: false, position: 0 };
        matches!(document.peek()?, b'{' | b'[').then_some(())?;
        document.value(None, 0)?;
        (document.peek().is_none() && document.position == text.len()).then_some(document)
    }

    /// The indexes of the values directly in a node.
    pub fn children(&self, parent: usize) -> Vec<usize> {
        let mut children = Vec::new();
        let mut child = parent + 1;
        while child < self.nodes[parent].next as usize {
            children.push(child);
            child = self.nodes[child].next as usize;
        }
        children
    }

    /// The text of the value that the outermost object has under `key`.
    pub fn top_level_value(&self, key: &str) -> Option<&'a [u8]> {
        let quoted = format!("\"{key}\"");
        let mut members = self.children(0).into_iter().map(|index| &self.nodes[index]);
        let member = members
            .rfind(|node| self.slice(node.key_start, node.start).starts_with(quoted.as_bytes()))?;
        Some(self.slice(member.start, member.end))
    }

    /// The spaces and comments from a position on. A comma or any other token ends them.
    pub fn trivia_at(&self, start: u32) -> &'a [u8] {
        let mut scanner = Self { nodes: Vec::new(), position: start as usize, ..*self };
        scanner.peek();
        &self.text[start as usize..scanner.position]
    }

    pub fn slice(&self, start: u32, end: u32) -> &'a [u8] {
        &self.text[start as usize..end as usize]
    }

    /// Skips spaces and comments, and returns the next byte.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match &self.text[self.position..] {
                [b' ' | b'\t' | b'\r' | b'\n', ..] => self.position += 1,
                rest @ [b'/', b'/', ..] => {
                    self.has_comments = true;
                    self.position += memchr::memchr(b'\n', rest).unwrap_or(rest.len());
                }
                [b'/', b'*', rest @ ..] => {
                    self.has_comments = true;
                    self.position += 4 + memchr::memmem::find(rest, b"*/")?;
                }
                rest => return rest.first().copied(),
            }
        }
    }

    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.position += 1)
    }

    /// Parses one value, and returns its hash. `key` is the start and the hash of its key.
    fn value(&mut self, key: Option<(usize, u64)>, depth: usize) -> Option<u64> {
        let kind = match self.peek().filter(|_| depth <= DEEPEST)? {
            b'{' => Kind::Object,
            b'[' => Kind::Array,
            b'"' => Kind::String,
            _ => Kind::Literal,
        };
        let (key_start, key_hash) = key.unwrap_or((self.position, 0));
        let index = self.nodes.len();
        let key_start = key_start as u32;
        let start = self.position as u32;
        self.nodes.push(Node { kind, key_start, start, end: 0, next: 0, key_hash, hash: 0 });
        let hash = match kind {
            Kind::Object | Kind::Array => self.container(kind, depth)?,
            Kind::String => self.string()?,
            Kind::Literal => self.literal()?,
        };
        let next = self.nodes.len() as u32;
        self.nodes[index] = Node { end: self.position as u32, next, hash, ..self.nodes[index] };
        Some(hash)
    }

    fn container(&mut self, kind: Kind, depth: usize) -> Option<u64> {
        let closer = if kind == Kind::Object { b'}' } else { b']' };
        let mut hash = u64::from(closer);
        self.position += 1;
        while self.peek()? != closer {
            if kind == Kind::Object {
                let key_start = self.position;
                let key_hash = self.string()?;
                self.expect(b':')?;
                let value = self.value(Some((key_start, key_hash)), depth + 1)?;
                hash = hash.wrapping_add(combine(key_hash, value));
            } else {
                hash = combine(hash, self.value(None, depth + 1)?);
            }
            if self.expect(b',').is_none() {
                break;
            }
        }
        self.expect(closer).map(|()| hash)
    }

    fn string(&mut self) -> Option<u64> {
        self.expect(b'"')?;
        let rest = &self.text[self.position..];
        let length = rest.iter().position(|&byte| matches!(byte, b'"' | b'\\' | ..0x20))?;
        if rest[length] == b'"' {
            self.position += length + 1;
            return Some(xxh3_64(&rest[..length]));
        }
        let mut decoded = Vec::new();
        // An escape gives one half of a UTF-16 pair, so a run of them is decoded together.
        let mut escaped = Vec::new();
        loop {
            let byte = self.take()?;
            if byte == b'\\' {
                escaped.push(self.escape()?);
                continue;
            }
            decoded.extend(String::from_utf16_lossy(&std::mem::take(&mut escaped)).bytes());
            match byte {
                b'"' => return Some(xxh3_64(&decoded)),
                ..0x20 => return None,
                _ => decoded.push(byte),
            }
        }
    }

    fn take(&mut self) -> Option<u8> {
        let byte = *self.text.get(self.position)?;
        self.position += 1;
        Some(byte)
    }

    /// Decodes what follows a backslash.
    fn escape(&mut self) -> Option<u16> {
        let letter = self.take()?;
        if letter != b'u' {
            let at = b"\"\\/bfnrt".iter().position(|&known| known == letter)?;
            return Some(b"\"\\/\x08\x0c\n\r\t"[at].into());
        }
        let mut unit = 0;
        for _ in 0..4 {
            unit = unit << 4 | char::from(self.take()?).to_digit(16)? as u16;
        }
        Some(unit)
    }

    fn literal(&mut self) -> Option<u64> {
        let rest = &self.text[self.position..];
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let word = &rest[..rest.iter().take_while(is_part).count()];
        self.position += word.len();
        if matches!(word, b"true" | b"false" | b"null") {
            return Some(xxh3_64_with_seed(word, 1));
        }
        let digits = word.strip_prefix(b"-").unwrap_or(word);
        let has_bare_point = |pair: &[u8]| pair[0] == b'.' && !pair[1].is_ascii_digit();
        let is_number = matches!(digits, [b'0'..=b'9', ..])
            && !matches!(digits, [b'0', b'0'..=b'9', ..] | [.., b'.'])
            && !digits.windows(2).any(has_bare_point);
        let number: f64 = str::from_utf8(word).ok().filter(|_| is_number)?.parse().ok()?;
        let is_long_integer =
            digits.len() >= LONGEST_FLOAT && digits.iter().all(u8::is_ascii_digit);
        Some(if is_long_integer {
            xxh3_64_with_seed(word, 1)
        } else {
            combine(2, number.to_bits())
        })
    }
}
