//! Recovers what identifies a message that cannot be parsed or kept, so that its refusal can be
//! addressed. Nothing found here is ever run.

use leastwise_core::json::Json;

const MAX_TOKEN_BYTES: usize = 1024;

#[derive(Debug, Default, PartialEq)]
pub struct Label {
    pub id: Option<Json>,
    pub method: Option<String>,
    /// `params.name`.
    pub name: Option<String>,
}

/// Scans a message piece by piece in constant memory: many clients write the id last.
#[derive(Default)]
pub struct Salvage {
    label: Label,
    depth: usize,
    in_string: bool,
    escaped: bool,
    in_params: bool,
    token: Vec<u8>,
    key: Option<Json>,
    values: usize,
}

impl Label {
    pub fn of(message: &[u8]) -> Self {
        let mut salvage = Salvage::default();
        salvage.feed(message);
        salvage.finish()
    }
}

impl Salvage {
    pub fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.in_string {
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
                self.keep(byte);
                continue;
            }
            self.values += usize::from(matches!(byte, b',' | b'[' | b'{'));
            match byte {
                b'{' | b'[' => {
                    let key = self.key.take();
                    if self.depth == 1 {
                        self.in_params = key.as_ref().and_then(Json::as_str) == Some("params");
                    }
                    self.token.clear();
                    self.depth = self.depth.saturating_add(1);
                }
                b'}' | b']' => {
                    self.end_member();
                    self.depth = self.depth.saturating_sub(1);
                }
                b',' => self.end_member(),
                b':' => self.key = self.take_token(),
                _ => {
                    self.in_string = byte == b'"';
                    self.keep(byte);
                }
            }
        }
    }

    /// About how many values the message holds so far.
    pub fn values(&self) -> usize {
        self.values
    }

    pub fn finish(self) -> Label {
        self.label
    }

    fn keep(&mut self, byte: u8) {
        if self.depth <= 2 && self.token.len() <= MAX_TOKEN_BYTES {
            self.token.push(byte);
        }
    }

    fn take_token(&mut self) -> Option<Json> {
        let whole = (1..=MAX_TOKEN_BYTES).contains(&self.token.len());
        let token = whole.then(|| Json::parse(&self.token).ok()).flatten();
        self.token.clear();
        token
    }

    fn end_member(&mut self) {
        let Some(key) = self.key.take() else { return self.token.clear() };
        let (value, label) = (self.take_token(), &mut self.label);
        match (self.depth, key.as_str(), value) {
            (1, Some("id"), Some(id @ (Json::String(_) | Json::Number(_)))) => label.id = Some(id),
            (1, Some("method"), Some(Json::String(method))) => label.method = Some(method),
            (2, Some("name"), Some(Json::String(name))) if self.in_params => {
                label.name = Some(name)
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_label_wherever_the_pieces_are_cut() {
        let message = br#"{"method":"tools/call","params":{"name":"t","id":1,
            "arguments":{"name":"x","a":"\\","b":"\"},\"id\":2,","c":NaN}},"x":{"name":"y"}, "id" : "k"}"#;
        let expected = Label {
            id: Some("k".into()),
            method: Some("tools/call".into()),
            name: Some("t".into()),
        };
        for size in 1..message.len() {
            let mut salvage = Salvage::default();
            message.chunks(size).for_each(|piece| salvage.feed(piece));
            assert_eq!(salvage.finish(), expected, "pieces of {size}");
        }
    }

    #[test]
    fn never_guesses_an_id() {
        let long = format!(r#"{{"id":{}}}"#, "1".repeat(2000));
        for message in [r#"{"id":12"#, r#"[{"id":1}]"#, r#"{"id":{"id":1}}"#, "}}\"id\":1,", &long]
        {
            assert_eq!(Label::of(message.as_bytes()).id, None, "{message}");
        }
    }
}
