//! Writes tokens as text, spaced as Godot's style guide asks and indented with tabs.

use super::tables::OPERATOR_WORDS;
use super::tokens::{Script, Token};

/// No script nests deeper, and a damaged one must not make the text huge.
const DEEPEST: usize = 100;

/// One line of a script, with the lines that continue it after a `\`.
struct Line<'a> {
    /// How many tabs the line starts with.
    level: usize,
    tokens: &'a [Token],
}

impl Script {
    pub fn to_text(&self) -> String {
        let mut text = String::new();
        let mut spacer =
            Spacer { has_signed_numbers: self.major_version >= 4, ..Spacer::default() };
        let mut previous: Option<&Token> = None;
        for line in self.lines() {
            let tabs = "\t".repeat(line.level);
            for (index, token) in line.tokens.iter().enumerate() {
                let next = line.tokens.get(index + 1).map_or("", |next| &next.text);
                // A string may have gone over several lines.
                let breaks_within = |token: &Token| token.text.matches("\\n").count() as u32;
                let lines_down = previous.map_or(0, |last| {
                    token.line.saturating_sub(last.line).saturating_sub(breaks_within(last))
                });
                if index == 0 {
                    spacer.start_line();
                }
                let is_spaced = spacer.needs_space(&token.text, next);
                if index == 0 {
                    let most_breaks = if line.level == 0 { 3 } else { 2 };
                    text += &"\n"
                        .repeat(previous.map_or(0, |_| lines_down.clamp(1, most_breaks) as usize));
                    text += &tabs;
                } else if lines_down != 0 {
                    text += &format!(" \\\n{tabs}\t\t");
                } else if is_spaced {
                    text.push(' ');
                }
                text += &token.text;
                previous = Some(token);
            }
        }
        text + "\n"
    }

    /// Whether two scripts differ only in their comments and spacing.
    pub fn has_same_code(&self, other: &Self) -> bool {
        let levels = |script: &Self| {
            Vec::from_iter(script.lines().iter().map(|line| (line.level, line.tokens.len())))
        };
        levels(self) == levels(other)
            && self.tokens.iter().zip(&other.tokens).all(|(a, b)| a.text == b.text)
    }

    /// Splits the tokens into lines, and turns each line's indentation into a number of tabs.
    fn lines(&self) -> Vec<Line<'_>> {
        let mut lines = Vec::new();
        // These are the indentations of the blocks that are open. Within brackets any indentation is allowed,
        // so each open bracket keeps the blocks that are to be restored at its end.
        let mut blocks = vec![0];
        let mut before_brackets = Vec::new();
        for tokens in self.tokens.chunk_by(|_, next| next.indent.is_none()) {
            let indent = tokens[0].indent.unwrap_or(0);
            blocks.retain(|&open| open < indent);
            blocks.push(indent);
            blocks.truncate(DEEPEST);
            lines.push(Line { level: blocks.len() - 1, tokens });
            for token in tokens {
                match &token.text[..] {
                    "(" | "[" | "{" => before_brackets.push(blocks.clone()),
                    ")" | "]" | "}" => blocks = before_brackets.pop().unwrap_or(blocks),
                    _ => {}
                }
            }
        }
        lines
    }
}

/// Whether a token is a name, a keyword or a constant, and not an operator or a bracket.
fn is_word(text: &str) -> bool {
    text.ends_with(|letter: char| {
        letter.is_alphanumeric() || !letter.is_ascii() || matches!(letter, '_' | '"')
    })
}

/// Whether an operator that follows this token is a binary one.
pub fn ends_value(text: &str) -> bool {
    matches!(text, ")" | "]" | "}")
        || (is_word(text) && !OPERATOR_WORDS.split(' ').any(|word| word == text))
}

/// Decides where spaces go. The engine ignores them, as long as no two tokens run together into another.
#[derive(Default)]
struct Spacer {
    /// Godot 4 reads a sign and a number that touch as one token, which binds tighter than any operator.
    has_signed_numbers: bool,
    follows_value: bool,
    /// The previous token wants the next one directly after it.
    is_tight: bool,
    follows_sign: bool,
    follows_dot: bool,
    follows_number: bool,
    /// The previous tokens are the start of a node's path, such as `$Player/Sprite`.
    is_in_node_path: bool,
}

impl Spacer {
    fn start_line(&mut self) {
        self.is_in_node_path = false;
        self.follows_value = false;
    }

    /// Whether a space goes before `text`. `next` is the token after that on the same line, or is empty.
    fn needs_space(&mut self, text: &str, next: &str) -> bool {
        let is_number =
            text.trim_start_matches('-').starts_with(|letter: char| letter.is_ascii_digit());
        let continues_node_path = self.is_in_node_path
            && text == "/"
            && (next == "%" || (is_word(next) && next.parse::<f64>().is_err()));
        let is_spaced = match text {
            _ if is_number && self.follows_sign && self.has_signed_numbers => true,
            _ if self.is_tight || continues_node_path => false,
            ":" => next == "=",
            ")" | "]" | "}" | "," | ";" => false,
            "." => !self.follows_value || self.follows_number,
            "(" | "[" => !self.follows_value,
            _ => true,
        };

        let is_prefix = matches!(text, "-" | "+" | "%") && !self.follows_value;
        let starts_node_path = text == "$" || (text == "%" && is_prefix);
        let is_name =
            is_word(text) && (self.follows_dot || (self.is_in_node_path && self.is_tight));
        self.is_in_node_path =
            starts_node_path || continues_node_path || (self.is_in_node_path && is_name);
        self.is_tight = is_prefix
            || continues_node_path
            || matches!(text, "(" | "[" | "{" | "." | "..." | "$" | "!" | "~")
            || (text == ":" && next == "=");
        self.follows_sign = is_prefix && text != "%";
        self.follows_value = is_name || ends_value(text);
        self.follows_dot = text == ".";
        self.follows_number = is_number;
        is_spaced
    }
}
