//! Splits PTX text into tokens, and steps through them.

use crate::ParseError;

pub type Parsed<T> = Result<T, ParseError>;

/// A cursor over the tokens. The end of the text reads as an empty token.
pub struct Tokens<'a> {
    tokens: Vec<(&'a str, u32)>,
    next: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Parsed<Self> {
        let (mut tokens, mut rest, mut line) = (Vec::new(), text, 1);
        while let Some(first) = rest.chars().next() {
            let error = |message: &str| ParseError { line, message: message.into() };
            let (length, keep) = match first {
                ' ' | '\t' | '\r' | '\n' => (1, false),
                '/' if rest.starts_with("//") => (rest.find('\n').unwrap_or(rest.len()), false),
                '/' if rest.starts_with("/*") => {
                    (rest[2..].find("*/").ok_or_else(|| error("this comment never ends"))? + 4, false)
                }
                '"' => (rest[1..].find('"').ok_or_else(|| error("this string never ends"))? + 2, true),
                '.' | '%' | '$' | '_' | '0'..='9' | 'a'..='z' | 'A'..='Z' => (word_length(rest.as_bytes()), true),
                _ if first.is_ascii_punctuation() => (1, true),
                _ => return Err(error(&format!("unexpected character {first:?}"))),
            };
            let (token, after) = rest.split_at(length);
            if keep {
                tokens.push((token, line));
            }
            line += token.bytes().filter(|&byte| byte == b'\n').count() as u32;
            rest = after;
        }
        tokens.push(("", line));
        Ok(Tokens { tokens, next: 0 })
    }

    pub fn peek(&self) -> &'a str {
        self.tokens[self.next].0
    }

    /// The line of the next token.
    pub fn line(&self) -> u32 {
        self.tokens[self.next].1
    }

    pub fn advance(&mut self) -> &'a str {
        let token = self.peek();
        self.next += usize::from(!token.is_empty());
        token
    }

    /// Steps over the next token if it is `token`.
    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.peek() == token;
        self.next += usize::from(found);
        found
    }

    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    pub fn name(&mut self) -> Parsed<&'a str> {
        let is_name = self.peek().starts_with(|first: char| first.is_ascii_alphabetic() || "%$_".contains(first));
        if is_name { Ok(self.advance()) } else { Err(self.expected("a name")) }
    }

    /// A size or a count.
    pub fn count(&mut self) -> Parsed<u32> {
        let count = integer(self.peek()).and_then(|value| value.try_into().ok());
        let count = count.ok_or_else(|| self.expected("a 32-bit count"))?;
        self.advance();
        Ok(count)
    }

    /// Steps over a directive that ends with its line.
    pub fn skip_line(&mut self) {
        let line = self.line();
        while self.line() == line && !self.advance().is_empty() {}
    }

    pub fn error(&self, message: impl Into<String>) -> ParseError {
        ParseError { line: self.line(), message: message.into() }
    }

    pub fn expected(&self, what: &str) -> ParseError {
        match self.peek() {
            "" => self.error(format!("expected {what}, but the text ends")),
            found => self.error(format!("expected {what}, found `{found}`")),
        }
    }
}

/// An opcode keeps its modifiers and a number its fraction, but a directive ends at the next dot.
fn word_length(text: &[u8]) -> usize {
    let decimal = text[0].is_ascii_digit() && !matches!(text.get(1), Some(b'x' | b'X' | b'f' | b'F' | b'd' | b'D'));
    let mut length = 1;
    loop {
        length += match text[length..] {
            [b':', b':', ..] => 2,
            [b'e' | b'E', b'+' | b'-', ..] if decimal => 2,
            [b'.', ..] if text[0] != b'.' => 1,
            [byte, ..] if byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' => 1,
            _ => return length,
        }
    }
}

/// The value of an integer literal.
pub fn integer(token: &str) -> Option<u64> {
    let token = token.strip_suffix('U').unwrap_or(token);
    match token.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => u64::from_str_radix(digits, 16).ok(),
        Some(("0b" | "0B", digits)) => u64::from_str_radix(digits, 2).ok(),
        _ => u64::from_str_radix(token, if token.starts_with('0') { 8 } else { 10 }).ok(),
    }
}
