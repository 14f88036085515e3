//! Text as a stream of tokens, read one ahead.

use super::words::is_word_part;
use crate::{Diagnostic, Location};

pub(super) type Parsed<T> = Result<T, Diagnostic>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    Number,
    /// `%name`.
    Value,
    Quoted,
    Sign,
    /// A `;`, or a line break outside brackets.
    Separator,
    /// The end of the text.
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    offset: usize,
}

impl Token<'_> {
    /// The name or string, without quotes and suffix.
    pub fn label(&self) -> String {
        if self.kind != Kind::Quoted {
            return self.text.split('#').next().unwrap_or_default().to_owned();
        }
        let (mut label, mut characters) = (String::new(), self.text[1..].chars());
        while let Some(character) = characters.next().filter(|&character| character != '"') {
            label.extend(match character {
                '\\' => characters.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped }),
                plain => Some(plain),
            });
        }
        label
    }
}

#[derive(Clone, Copy)]
pub(super) struct Tokens<'a> {
    source: &'a str,
    /// How many `(` and `[` are open.
    brackets: usize,
    pub next: Token<'a>,
}

impl<'a> Tokens<'a> {
    pub fn new(source: &'a str) -> Tokens<'a> {
        let mut tokens = Tokens { source, brackets: 0, next: Token { kind: Kind::End, text: "", offset: 0 } };
        tokens.take();
        tokens
    }

    pub fn take(&mut self) -> Token<'a> {
        let taken = self.next;
        let mut rest = &self.source[taken.offset + taken.text.len()..];
        loop {
            rest = rest.trim_start_matches(|next: char| next.is_whitespace() && (next != '\n' || self.brackets > 0));
            if !rest.starts_with("//") {
                break;
            }
            rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
        }
        let (kind, length) = measure(rest);
        self.next = Token { kind, text: &rest[..length], offset: self.source.len() - rest.len() };
        match self.next.text {
            "(" | "[" => self.brackets += 1,
            ")" | "]" => self.brackets = self.brackets.saturating_sub(1),
            _ => {}
        }
        taken
    }

    /// The token after the next.
    pub fn second(mut self) -> Token<'a> {
        self.take();
        self.next
    }

    /// Takes the next token if it is `text`.
    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.next.text == text;
        if found {
            self.take();
        }
        found
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    /// Takes the next token if `read` makes something of it.
    pub fn read<T>(&mut self, what: &str, read: impl FnOnce(Token<'a>) -> Option<T>) -> Parsed<T> {
        let item = read(self.next).ok_or_else(|| self.expected(what))?;
        self.take();
        Ok(item)
    }

    pub fn name(&mut self) -> Parsed<Token<'a>> {
        self.read("a name", |token| matches!(token.kind, Kind::Word | Kind::Quoted).then_some(token))
    }

    pub fn string(&mut self) -> Parsed<String> {
        self.read("a string", |token| (token.kind == Kind::Quoted).then(|| token.label()))
    }

    pub fn count(&mut self) -> Parsed<u32> {
        self.read("a count", |token| token.text.parse().ok())
    }

    pub fn skip_separators(&mut self) {
        while self.next.kind == Kind::Separator {
            self.take();
        }
    }

    pub fn at_statement_end(&self) -> bool {
        self.next.kind == Kind::Separator || self.next.text == "}"
    }

    pub fn end_statement(&mut self) -> Parsed<()> {
        if !self.at_statement_end() {
            return Err(self.expected("the end of the line"));
        }
        self.skip_separators();
        Ok(())
    }

    pub fn expected(&self, what: &str) -> Diagnostic {
        let found = match self.next.text {
            "" => "the end of the text".to_owned(),
            "\n" => "the end of the line".to_owned(),
            text => format!("`{text}`"),
        };
        self.error(self.next, format!("expected {what}, found {found}"))
    }

    pub fn error(&self, token: Token<'_>, message: impl Into<String>) -> Diagnostic {
        let before = &self.source[..token.offset];
        let line = before.matches('\n').count() as u32 + 1;
        let column = before.chars().rev().take_while(|&character| character != '\n').count() as u32 + 1;
        Diagnostic::new(&Location { file: "<ir>".into(), line, column }, message)
    }
}

/// The kind and length of the token that `text` starts with. A stray character is a sign that no rule accepts.
fn measure(text: &str) -> (Kind, usize) {
    let word_end = |from: usize| text[from..].find(|next| !is_word_part(next)).map_or(text.len(), |at| from + at);
    let suffixed = |end: usize| if text[end..].starts_with('#') { word_end(end + 1) } else { end };
    match text.chars().next() {
        None => (Kind::End, 0),
        Some('\n' | ';') => (Kind::Separator, 1),
        Some('%') => (Kind::Value, word_end(1)),
        Some('"') => {
            let mut escaped = false;
            let close = text[1..].find(|next| {
                let closes = next == '"' && !escaped;
                escaped = next == '\\' && !escaped;
                closes
            });
            close.map_or((Kind::Sign, 1), |close| (Kind::Quoted, suffixed(close + 2)))
        }
        Some('0'..='9') => {
            let mut end = word_end(0);
            while let [b'.', b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] = text.as_bytes()[end..] {
                if text.as_bytes()[end] == b'-' && !text[..end].ends_with('e') {
                    break;
                }
                end = word_end(end + 1);
            }
            (Kind::Number, end)
        }
        Some(first) if is_word_part(first) => (Kind::Word, suffixed(word_end(0))),
        Some(_) if text.starts_with("..") || text.starts_with("==") => (Kind::Sign, 2),
        Some(first) => (Kind::Sign, first.len_utf8()),
    }
}
