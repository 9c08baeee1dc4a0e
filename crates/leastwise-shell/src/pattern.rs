//! Shell patterns: `*`, `?` and `[...]`, with backslash as the escape.

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Pattern {
    tokens: Vec<Token>,
    ignores_case: bool,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
enum Token {
    Char(char),
    One,
    Many,
    Set { negated: bool, members: Vec<Member> },
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
enum Member {
    Range(char, char),
    Class(String),
}

pub fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// Appends `text` to a pattern, to match only itself.
pub fn push_literal(pattern: &mut String, text: &str) {
    for c in text.chars() {
        if matches!(c, '*' | '?' | '[' | ']' | '\\' | '!' | '^' | '-') {
            pattern.push('\\');
        }
        pattern.push(c);
    }
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        let chars: Vec<char> = text.chars().collect();
        let mut rest = chars.as_slice();
        let mut tokens = Vec::new();
        // Looking for the end of every unclosed set would take quadratic time.
        let mut unclosed = 0;
        loop {
            let (token, after) = match rest {
                [] => return Self { tokens, ignores_case: false },
                ['\\', c, after @ ..] => (Token::Char(*c), after),
                ['*', after @ ..] => (Token::Many, after),
                ['?', after @ ..] => (Token::One, after),
                ['[', after @ ..] if unclosed < 64 => set(after).unwrap_or_else(|| {
                    unclosed += 1;
                    (Token::Char('['), after)
                }),
                [c, after @ ..] => (Token::Char(*c), after),
            };
            if token != Token::Many || tokens.last() != Some(&Token::Many) {
                tokens.push(token);
            }
            rest = after;
        }
    }

    pub fn ignoring_case(self, ignores_case: bool) -> Self {
        Self { ignores_case, ..self }
    }

    /// The only text that matches, if there is no wildcard.
    pub fn literal(&self) -> Option<String> {
        let plain = |token: &Token| if let Token::Char(c) = token { Some(*c) } else { None };
        self.tokens.iter().map(plain).collect()
    }

    pub fn starts_with_dot(&self) -> bool {
        self.tokens.first() == Some(&Token::Char('.'))
    }

    /// `*` matches `/` too.
    pub fn matches(&self, text: &str) -> bool {
        let many = |token: &Token| *token == Token::Many;
        wildcard_match(&self.tokens, text.chars(), many, |token, c| self.accepts(token, c))
    }

    /// Whether it matches in any locale: in the C locale, `?` is one byte.
    pub fn could_match(&self, text: &str) -> bool {
        let bytewise = |text: &str| text.bytes().map(char::from).collect::<String>();
        let widen = |token: &Token| match token {
            Token::Char(c) => bytewise(&c.to_string()).chars().map(Token::Char).collect(),
            Token::Set { .. } => vec![Token::One],
            other => vec![other.clone()],
        };
        self.matches(text)
            || (!text.is_ascii()
                && Self { tokens: self.tokens.iter().flat_map(widen).collect(), ..*self }
                    .matches(&bytewise(text)))
    }

    fn accepts(&self, token: &Token, c: char) -> bool {
        let any_case = |test: &dyn Fn(char) -> bool| {
            test(c) || (self.ignores_case && c.to_lowercase().chain(c.to_uppercase()).any(test))
        };
        match token {
            Token::Char(wanted) => any_case(&|c| c == *wanted),
            Token::One | Token::Many => true,
            Token::Set { negated, members } => {
                any_case(&|c| members.iter().any(|member| member.holds(c))) != *negated
            }
        }
    }
}

impl Member {
    fn holds(&self, c: char) -> bool {
        match self {
            Self::Range(low, high) => (*low..=*high).contains(&c),
            Self::Class(name) => match name.as_str() {
                "alnum" => c.is_alphanumeric(),
                "alpha" => c.is_alphabetic(),
                "ascii" => c.is_ascii(),
                "blank" => c == ' ' || c == '\t',
                "cntrl" => c.is_control(),
                "digit" => c.is_ascii_digit(),
                "graph" => !c.is_control() && !c.is_whitespace(),
                "lower" => c.is_lowercase(),
                "print" => !c.is_control(),
                "punct" => c.is_ascii_punctuation(),
                "space" => c.is_whitespace(),
                "upper" => c.is_uppercase(),
                "word" => c.is_alphanumeric() || c == '_',
                "xdigit" => c.is_ascii_hexdigit(),
                _ => false,
            },
        }
    }
}

/// The set that starts after a `[`, and what follows it.
fn set(text: &[char]) -> Option<(Token, &[char])> {
    let (negated, mut rest) = match text {
        ['!' | '^', after @ ..] => (true, after),
        _ => (false, text),
    };
    let mut members = Vec::new();
    loop {
        if let ([']', after @ ..], false) = (rest, members.is_empty()) {
            return Some((Token::Set { negated, members }, after));
        }
        if let ['[', mark @ (':' | '.'), after @ ..] = rest
            && let Some(end) = after.windows(2).take(32).position(|pair| pair == [*mark, ']'])
            && (*mark == ':' || end > 1)
        {
            // A named collating element, such as `[.period.]`, could be any character.
            if *mark == '.' {
                let close = after.iter().skip(end + 2).position(|&c| c == ']')?;
                return Some((Token::One, after.get(end + close + 3..)?));
            }
            members.push(Member::Class(after.iter().take(end).collect()));
            rest = after.get(end + 2..)?;
            continue;
        }
        let (low, after) = member_char(rest)?;
        let (high, after) = match after {
            ['-', range @ ..] if range.first() != Some(&']') => member_char(range)?,
            _ => (low, after),
        };
        members.push(Member::Range(low, high));
        rest = after;
    }
}

fn member_char(text: &[char]) -> Option<(char, &[char])> {
    match text {
        ['[', '.', c, '.', ']', after @ ..]
        | ['[', '=', c, '=', ']', after @ ..]
        | ['\\', c, after @ ..]
        | [c, after @ ..] => Some((*c, after)),
        [] => None,
    }
}

/// A pattern over a relative path, where `*` stays within a name and `**` spans folders.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct PathPattern(Vec<Option<Pattern>>);

impl PathPattern {
    /// As in an ignore file: with no `/` before its end, it matches a name at any depth.
    pub fn new(text: &str, ignores_case: bool) -> Self {
        let name = |text: &str| Some(Pattern::new(text).ignoring_case(ignores_case));
        let mut names = if text.contains('/') { Vec::new() } else { vec![None] };
        let parts = text.strip_prefix('/').unwrap_or(text).split('/');
        names.extend(parts.map(|part| if part == "**" { None } else { name(part) }));
        if names.last() == Some(&None) {
            names.push(name("*"));
        }
        Self(names)
    }

    pub fn matches(&self, path: &str) -> bool {
        let accepts = |name: &Option<Pattern>, text| name.as_ref().is_some_and(|p| p.matches(text));
        match self.0.as_slice() {
            [None, name @ Some(_)] => accepts(name, path.rsplit('/').next().unwrap_or(path)),
            names => wildcard_match(names, path.split('/'), Option::is_none, accepts),
        }
    }
}

/// Only the latest wildcard is ever retried, so the time is at most the product of the lengths.
fn wildcard_match<T, I: Iterator + Clone>(
    mut tokens: &[T],
    mut items: I,
    is_many: impl Fn(&T) -> bool,
    accepts: impl Fn(&T, I::Item) -> bool,
) -> bool {
    let mut retry = None;
    loop {
        match tokens.split_first() {
            Some((token, rest)) if is_many(token) => {
                tokens = rest;
                retry = Some((rest, items.clone()));
                continue;
            }
            Some((token, rest)) => match items.next() {
                None => return false,
                Some(item) => {
                    if accepts(token, item) {
                        tokens = rest;
                        continue;
                    }
                }
            },
            None if items.next().is_none() => return true,
            None => {}
        }
        let Some((rest, from)) = &mut retry else { return false };
        if from.next().is_none() {
            return false;
        }
        (tokens, items) = (*rest, from.clone());
    }
}
