//! Splits a script's text into the tokens that the engine would store for it.

use super::print::ends_value;
use super::tokens::{Script, Token};
use super::{literals, tables};

const TAB_WIDTH: u32 = 4;

/// The text that is yet to be read.
struct Lexer<'a> {
    rest: &'a str,
    major_version: u32,
}

impl Script {
    /// It returns `None` if the text has something that is no token.
    pub fn from_text(text: &str, major_version: u32) -> Option<Self> {
        let mut lexer = Lexer { rest: text, major_version };
        let mut tokens = Vec::<Token>::new();
        let mut line = 1;
        let mut indent = Some(0);
        let mut is_continued = false;
        while let Some(letter) = lexer.rest.chars().next() {
            let mut skipped = 1;
            match letter {
                '\n' => {
                    line += 1;
                    indent = (!std::mem::take(&mut is_continued)).then_some(0);
                }
                ' ' | '\t' => {
                    indent = indent.map(|width| width + if letter == ' ' { 1 } else { TAB_WIDTH });
                }
                '\r' => {}
                '\\' => is_continued = true,
                '#' => skipped = lexer.rest.find('\n').unwrap_or(lexer.rest.len()),
                _ => {
                    let before = lexer.rest;
                    let follows_value = tokens.last().is_some_and(|last| ends_value(&last.text));
                    tokens.push(Token {
                        text: lexer.token(follows_value)?,
                        line,
                        indent: indent.take(),
                    });
                    line += before[..before.len() - lexer.rest.len()].matches('\n').count() as u32;
                    skipped = 0;
                }
            }
            lexer.rest = &lexer.rest[skipped..];
        }
        Some(Self { major_version, tokens })
    }
}

fn starts_number(text: &str) -> bool {
    text.strip_prefix('.').unwrap_or(text).starts_with(|letter: char| letter.is_ascii_digit())
}

impl<'a> Lexer<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn token(&mut self, follows_value: bool) -> Option<String> {
        let is_new = self.major_version >= 4;
        let prefixes: &[char] = if is_new { &['&', '^', 'r'] } else { &['@'] };
        let unprefixed = self.rest.strip_prefix(prefixes).unwrap_or(self.rest);
        if unprefixed.starts_with(['"', '\'']) {
            let prefix = self.take(self.rest.len() - unprefixed.len());
            let string = literals::string(&self.string(prefix == "r")?);
            return Some(prefix.trim_start_matches('r').to_string() + &string);
        }
        let unsigned = self
            .rest
            .strip_prefix(['-', '+'])
            .filter(|_| is_new && !follows_value)
            .unwrap_or(self.rest);
        if starts_number(unsigned) {
            let sign = self.take(self.rest.len() - unsigned.len());
            return self.number(sign == "-");
        }
        let is_in_word = |letter: char| {
            letter.is_alphanumeric() || !letter.is_ascii() || matches!(letter, '_' | '@')
        };
        if let length @ 1.. =
            self.rest.find(|letter| !is_in_word(letter)).unwrap_or(self.rest.len())
        {
            return Some(self.take(length).into());
        }
        let table = if is_new { tables::TOKENS } else { "&& || !" };
        let symbols = table.split_whitespace().chain(tables::OLD_TOKENS.split_whitespace());
        let symbol = symbols
            .filter(|symbol| self.rest.starts_with(symbol) && symbol.len() <= 3)
            .max_by_key(|symbol| symbol.len())?;
        Some(match self.take(symbol.len()) {
            // Godot 3 has one token for both spellings of these.
            "&&" if !is_new => "and".into(),
            "||" if !is_new => "or".into(),
            "!" if !is_new => "not".into(),
            symbol => symbol.into(),
        })
    }

    fn number(&mut self, is_negative: bool) -> Option<String> {
        let radix = match self.rest.get(..2) {
            Some("0x" | "0X") => 16,
            Some("0b" | "0B") => 2,
            _ => 10,
        };
        if radix != 10 {
            self.take(2);
        }
        let mut digits = String::new();
        for letter in self.rest.chars() {
            let follows_exponent = digits.ends_with(['e', 'E']);
            let is_in_float = matches!(letter, 'e' | 'E')
                || (letter == '.' && !digits.contains('.'))
                || (follows_exponent && matches!(letter, '+' | '-'));
            if !(letter.is_digit(radix) || letter == '_' || (radix == 10 && is_in_float)) {
                break;
            }
            digits.push(letter);
        }
        self.take(digits.len());
        let digits = format!("{}{}", if is_negative { "-" } else { "" }, digits.replace('_', ""));
        match i64::from_str_radix(&digits, radix) {
            Ok(number) => Some(number.to_string()),
            Err(_) => digits.parse().ok().map(literals::float),
        }
    }

    fn string(&mut self, is_raw: bool) -> Option<String> {
        let quote_length =
            if self.rest.starts_with("\"\"\"") || self.rest.starts_with("'''") { 3 } else { 1 };
        let quote = self.take(quote_length);
        let mut string = String::new();
        while !self.rest.starts_with(quote) {
            match self.letter()? {
                '\\' if is_raw => string.extend(['\\', self.letter()?]),
                '\\' => string.extend(self.escape()?),
                letter => string.push(letter),
            }
        }
        self.take(quote_length);
        Some(string)
    }

    fn letter(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.take(letter.len_utf8());
        Some(letter)
    }

    /// Reads what follows a backslash. The inner value is `None` for a line end, which stands for nothing.
    fn escape(&mut self) -> Option<Option<char>> {
        let digit_count = match self.letter()? {
            'u' => 4,
            'U' => 6,
            '\n' => return Some(None),
            letter => {
                return Some(
                    "abfnrtv"
                        .find(letter)
                        .map_or(Some(letter), |at| "\x07\x08\x0c\n\r\t\x0b".chars().nth(at)),
                );
            }
        };
        let number = u32::from_str_radix(self.rest.get(..digit_count)?, 16).ok()?;
        self.take(digit_count);
        char::from_u32(number).map(Some)
    }
}
