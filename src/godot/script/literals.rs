//! Spells the values that a script can hold.

pub fn string(text: &str) -> String {
    let mut literal = String::from('"');
    for letter in text.chars() {
        match letter {
            '"' | '\\' => literal.extend(['\\', letter]),
            '\n' => literal += "\\n",
            '\r' => literal += "\\r",
            '\t' => literal += "\\t",
            // The engine refuses the characters that change the direction of text, unless they are escaped.
            '\0'..' '
            | '\u{7f}'..='\u{9f}'
            | '\u{200e}'
            | '\u{200f}'
            | '\u{202a}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}'
            | '\u{feff}' => {
                literal += &format!("\\u{:04x}", u32::from(letter));
            }
            _ => literal.push(letter),
        }
    }
    literal + "\""
}

pub fn float(number: f64) -> String {
    match number {
        f64::INFINITY => "INF".into(),
        f64::NEG_INFINITY => "-INF".into(),
        _ if number.is_nan() => "NAN".into(),
        _ => format!("{number:?}"),
    }
}
