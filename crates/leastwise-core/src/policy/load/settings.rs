//! Reads `[audit]` and `[smtp]`.

use std::time::Duration;

use super::{Context, Node, secrets};
use crate::policy::{Audit, Login, Relay, Security, Smtp};

pub(super) const AUDIT_KEYS: [&str; 3] = ["sync", "rotate", "keep_copies"];
pub(super) const SMTP_KEYS: [&str; 6] = ["from", "host", "port", "security", "user", "password"];

const DEFAULT_ROTATE_BYTES: u64 = 256 << 20;
const DEFAULT_KEEP_COPIES: Duration = Duration::from_hours(30 * 24);
const DEFAULT_SENDER: &str = "leastwise@localhost";

pub(super) fn audit(table: Option<Node>) -> Audit {
    let table = table.map(|table| table.expect_keys(&AUDIT_KEYS));
    Audit {
        sync: table.and_then(|table| table.get("sync")?.boolean()).unwrap_or(false),
        rotate_bytes: table
            .and_then(|table| table.get("rotate")?.size())
            .unwrap_or(DEFAULT_ROTATE_BYTES),
        keep_copies: table
            .and_then(|table| table.get("keep_copies")?.duration())
            .unwrap_or(DEFAULT_KEEP_COPIES),
    }
}

pub(super) fn smtp(table: Option<Node>, context: Context) -> Smtp {
    let table = table.map(|table| table.expect_keys(&SMTP_KEYS));
    let sender = |text: &str| crate::email::mailbox(text).map(|_| text.to_owned());
    let from = table.and_then(|table| table.get("from")?.parsed("sender", sender));
    let names_relay =
        |table: &Node| SMTP_KEYS.iter().any(|key| *key != "from" && table.get(key).is_some());
    Smtp {
        from: from.unwrap_or(DEFAULT_SENDER.into()),
        relay: table.filter(names_relay).and_then(|table| relay(table, context)),
    }
}

fn relay(table: Node, context: Context) -> Option<Relay> {
    table.require("from", "\"agent@corp.example\"");
    let choices =
        [("starttls", Security::StartTls), ("tls", Security::Tls), ("none", Security::None)];
    let security = table.get("security").and_then(|node| node.choice("security", &choices));
    let port = table.get("port").and_then(|node| {
        let port = node.number()?.as_str().parse::<u16>();
        port.map_err(|_| node.error("invalid port", "write a whole number up to 65535")).ok()
    });
    let security =
        security.unwrap_or(if port == Some(465) { Security::Tls } else { Security::StartTls });
    let usual_port = match security {
        Security::Tls => 465,
        Security::StartTls => 587,
        Security::None => 25,
    };
    let login = table.get("user").or(table.get("password")).and_then(|_| {
        Some(Login {
            user: table.require("user", "\"agent\"")?.string()?.into(),
            password: secrets::password(table.require("password", "\"{secrets.smtp}\"")?, context)?,
        })
    });
    let host = table.require("host", "\"smtp.corp.example\"")?.string()?.into();
    Some(Relay { host, port: port.unwrap_or(usual_port), security, login })
}
