//! `.namesym` files: one line for each name, after its hash.

use std::borrow::Cow;

use super::NameHash;

const FIRST_LINE: &str = "nwb_namesym_v1\tproducer=runtime\n";
const HASH_TEXT_LENGTH: usize = 135;
const ESCAPES: [(u8, u8); 4] = [(b'\\', b'\\'), (b'\t', b't'), (b'\n', b'n'), (b'\r', b'r')];

/// The name on a line, if the line has this format. Its hash is not read: a name counts only when
/// it hashes to an entry, and long ones can be recorded cut short.
pub fn name(line: &[u8]) -> Option<Cow<'_, [u8]>> {
    let fields = line.trim_ascii_start().get(HASH_TEXT_LENGTH..)?.strip_prefix(b"\t")?;
    let escaped = &fields[fields.iter().position(|&byte| byte == b'\t')? + 1..];
    if !escaped.contains(&b'\\') {
        return Some(escaped.into());
    }
    let mut escaped = escaped.iter().copied().peekable();
    let mut name = Vec::new();
    while let Some(byte) = escaped.next() {
        let escape =
            ESCAPES.iter().find(|(_, letter)| byte == b'\\' && escaped.peek() == Some(letter));
        match escape {
            Some(&(plain, _)) => {
                escaped.next();
                name.push(plain);
            }
            None => name.push(byte),
        }
    }
    Some(name.into())
}

pub fn write(names: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let mut lines: Vec<_> = names.into_iter().map(|name| (NameHash::of(&name), name)).collect();
    lines.sort();
    lines.dedup_by_key(|(hash, _)| *hash);
    let mut text = Vec::from(FIRST_LINE);
    for (hash, name) in lines {
        text.extend(format!("{hash}\truntime\t").bytes());
        for byte in name {
            match ESCAPES.iter().find(|&&(plain, _)| plain == byte) {
                Some(&(_, letter)) => text.extend([b'\\', letter]),
                None => text.push(byte),
            }
        }
        text.push(b'\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_the_engines() {
        let text = write([b"a\tb\nc\\n".to_vec()]);
        let line = text.split(|&byte| byte == b'\n').nth(1).unwrap();
        assert!(line.ends_with(b"\truntime\ta\\tb\\nc\\\\n"));
        assert_eq!(&*name(line).unwrap(), b"a\tb\nc\\n");
        assert_eq!(name(FIRST_LINE.as_bytes()), None);
    }
}
