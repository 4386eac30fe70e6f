//! The names to which a `.nwb` asset source may cook.

use super::canonical;

const PREFIXES: [&str; 2] = ["project/", "engine/"];
/// A material can give rise to shaders under these.
const GENERATED: [&str; 4] = [
    "generated/material_ps/",
    "generated/avboit_accumulate_ps/",
    "generated/avboit_occupancy_ps/",
    "generated/avboit_extinction_ps/",
];

/// Offers every name that the source at `path` could have. Any folder on its way may be the asset
/// root, since later engines allow any name for one; a wrong guess matches no hash.
pub fn candidates(path: &[u8], text: &[u8], mut offer: impl FnMut(&[u8])) {
    let path = canonical(path);
    let stem = path.strip_suffix(b".nwb").unwrap_or(&path);
    let mut endings = vec![Vec::new()];
    endings.extend(variables(text).into_iter().map(|name| canonical(&[b"/", name].concat())));
    let roots = stem.iter().enumerate().filter(|&(_, &byte)| byte == b'/').map(|(at, _)| at + 1);
    for root in roots {
        for (prefix, ending) in PREFIXES.iter().flat_map(|p| endings.iter().map(move |e| (p, e))) {
            for generated in [""].iter().chain(&GENERATED) {
                offer(&[generated.as_bytes(), prefix.as_bytes(), &stem[root..], ending].concat());
            }
        }
    }
}

/// The declared variables. A declaration is a statement that starts with two identifiers, the
/// type and the variable, followed by `;` or `=`.
fn variables(text: &[u8]) -> Vec<&[u8]> {
    let is_identifier = |token: &[u8]| token[0].is_ascii_alphabetic() || token[0] == b'_';
    let mut variables = Vec::new();
    let mut statement = Vec::new();
    let mut rest = text;
    while let Some(token) = next_token(&mut rest) {
        if let ([kind, variable], b";" | b"=") = (&statement[..], token)
            && [*kind, *variable].into_iter().all(is_identifier)
        {
            variables.push(*variable);
        }
        if token == b";" {
            statement.clear();
        } else if statement.len() < 3 {
            statement.push(token);
        }
    }
    variables
}

/// Takes a word, a string or one other byte from `rest`, passing over space and comments.
fn next_token<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    loop {
        let text = rest.trim_ascii_start();
        let length = match text {
            [] => return None,
            [b'/', b'/', ..] => text.iter().position(|byte| b"\r\n".contains(byte)),
            [b'/', b'*', body @ ..] => {
                body.windows(2).position(|end| end == b"*/").map(|at| at + 4)
            }
            [b'"', body @ ..] => string_length(body).map(|length| length + 1),
            [first, ..] if is_word(first) => text.iter().position(|byte| !is_word(byte)),
            _ => Some(1),
        };
        let token;
        (token, *rest) = text.split_at(length.unwrap_or(text.len()));
        if !matches!(token, [b'/', _, ..]) {
            return Some(token);
        }
    }
}

/// The length of a string's body, up to and including its closing quote.
fn string_length(body: &[u8]) -> Option<usize> {
    let mut at = 0;
    while *body.get(at)? != b'"' {
        at += if body[at] == b'\\' { 2 } else { 1 };
    }
    Some(at + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_declarations_count() {
        let text = br#"// mesh no;
            mesh /* skin no; */ Cloth; Cloth.a = "x\"; mesh no; // ";
            a.b = c d; 1 no; asset_bunch all=[Cloth]; mesh unfinished"#;
        assert_eq!(variables(text), [&b"Cloth"[..], b"all"]);
    }
}
