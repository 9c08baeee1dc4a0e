//! What a notification says: the request's own fields, and a message that Slack takes as it is.

use leastwise::Request;
use serde::Serialize;
use serde_json::{Value, json};

use crate::held::{card, json_line};

/// Slack takes 3,000 in a block, and the rest is for the mark of a cut.
const BLOCK_BYTES: usize = 2900;
const COLUMNS: usize = 200;
/// Receivers refuse large bodies.
const MAX_WEBHOOK_BYTES: usize = 64 << 10;

#[derive(Serialize)]
struct Notice<T> {
    v: u32,
    #[serde(flatten)]
    request: T,
    url: Option<String>,
    text: String,
    #[serde(flatten)]
    slack: Option<Value>,
}

pub fn for_command(request: &Request, url: Option<String>) -> serde_json::Result<String> {
    let text = headline(request, url.as_deref());
    Ok(json_line(&Notice { v: 1, request, url, text, slack: None })? + "\n")
}

pub fn for_webhook(request: &Request, url: Option<String>) -> serde_json::Result<String> {
    let text = headline(request, url.as_deref());
    let slack = Some(json!({
        "blocks": [
            { "type": "section", "text": { "type": "mrkdwn", "text": text } },
            { "type": "section", "text": { "type": "plain_text", "text": details(request), "emoji": false } },
        ],
        "unfurl_links": false,
        "unfurl_media": false,
    }));
    let notice = Notice { v: 1, request, url, text, slack };
    let whole = json_line(&notice)?;
    if whole.len() <= MAX_WEBHOOK_BYTES {
        return Ok(whole);
    }
    let Notice { v, url, text, slack, .. } = notice;
    let request = json!({ "id": request.id, "cut": true });
    json_line(&Notice { v, request, url, text, slack })
}

/// Chat services read this as markup, so of the model's text it holds only a plain tool name.
fn headline(request: &Request, url: Option<&str>) -> String {
    let Request { id, tool, .. } = request;
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    let call = match (1..=64).contains(&tool.len()) && tool.bytes().all(is_plain) {
        true => format!("A call of `{tool}`"),
        false => "A call".into(),
    };
    let place = match (url, &request.approver) {
        (Some(url), _) => format!("at {url}"),
        (None, Some(_)) => "in the console".into(),
        (None, None) => format!("with `leastwise approvals {id}`"),
    };
    format!("{call} waits for approval as request {id}. Review it {place}")
}

fn details(request: &Request) -> String {
    let mut text = card(request, COLUMNS).replace('&', "&amp;");
    text = text.replace('<', "&lt;").replace('>', "&gt;");
    if text.len() > BLOCK_BYTES {
        text.truncate(text.floor_char_boundary(BLOCK_BYTES));
        text.push_str("\n[Cut short. Read the whole request before you answer.]");
    }
    text
}
