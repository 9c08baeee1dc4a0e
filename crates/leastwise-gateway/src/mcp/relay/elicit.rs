//! Asking the user through their client: with a link to the console, or with a form.

use leastwise::approvals::MAX_NOTE_CHARS;
use leastwise::{Answer, Answerer, Held, Json, Object, Policy};
use serde_json::json;
use tokio::sync::oneshot;

use super::Relay;
use crate::held::card;
use crate::mcp::audience::Reach;
use crate::mcp::client::unguessable;
use crate::mcp::protocol;
use crate::mcp::raw::Members;
use crate::mcp::request::Exchange;

/// A client may cut a longer message short, and nobody should approve what they were not shown.
const MAX_FORM_BYTES: usize = 8 << 10;
const COLUMNS: usize = 76;

/// A question that was put to the client.
pub(super) struct Inquiry {
    /// Random, so that no answer sent in advance or for another call fits it.
    key: String,
    is_form: bool,
    /// `None` once the client has answered.
    open: Option<oneshot::Receiver<Object>>,
}

impl Relay {
    pub(super) async fn inquire(
        &self,
        held: &Held,
        policy: &Policy,
        link: Option<&str>,
        exchange: &Exchange,
    ) -> Option<Inquiry> {
        // The client's user is the requester, who can never answer for an approver.
        let reach = exchange.reach().filter(|_| held.approver.is_none())?;
        // An older client's question lasts only as long as the wait.
        let is_too_brief = !reach.is_modern && policy.approvals().wait.is_zero();
        if is_too_brief || reach.hang_up.reason().is_some() {
            return None;
        }
        let form = match reach.abilities.form && policy.approvals().forms {
            true => self.form(held).await,
            false => None,
        };
        // A retry need not offer the link again.
        let link = link.filter(|_| reach.abilities.url && held.is_new);
        let (is_form, mut params) = (form.is_some(), form.or_else(|| Some(visit(held, link?)))?);
        let key = unguessable().ok()?;
        if !is_form && !reach.is_modern {
            params.set("elicitationId", &key);
        }
        Some(Inquiry { open: Some(reach.pose(&key, params)), key, is_form })
    }

    async fn form(&self, held: &Held) -> Option<Members> {
        let id = held.id.clone();
        let shown = self.ask_gate(move |gate| {
            let request = gate.approvals().get(&Answerer::Owner, &id).ok()?;
            Some(format!("Approve this call? It is request {id}.\n\n{}", card(&request, COLUMNS)))
        });
        let message = shown.await.ok()?.filter(|message| message.len() <= MAX_FORM_BYTES)?;
        let approve = json!({ "type": "boolean", "title": "Run this call once", "default": false });
        let title = "If not, a note for the agent";
        let note = json!({ "type": "string", "title": title, "maxLength": MAX_NOTE_CHARS });
        let fields = json!({ "approve": approve, "note": note });
        let schema = json!({ "type": "object", "properties": fields, "required": ["approve"] });
        Some(Members::default().with("message", message).with("requestedSchema", schema))
    }
}

fn visit(held: &Held, link: &str) -> Members {
    let message = format!("Review this call in the console: {}.", held.decision.reason);
    Members::default().with("mode", "url").with("message", message).with("url", link)
}

impl Inquiry {
    /// Ends once, when the client replies. `None` unless that answers the request: accepting a
    /// link is only consent to open it, and a form can be dismissed.
    pub async fn answer(&mut self) -> Option<Answer> {
        let Some(open) = &mut self.open else { return std::future::pending().await };
        let reply = open.await;
        self.open = None;
        let reply = reply.ok().filter(|_| self.is_form)?;
        let field = |name| reply.get("content")?.get(name);
        let note = field("note").and_then(Json::as_str);
        let note = note.map(|note| note.chars().take(MAX_NOTE_CHARS).collect());
        match (reply.get("action")?.as_str()?, field("approve")) {
            ("accept", Some(Json::Bool(true))) => Some(Answer::Approve),
            ("accept", Some(Json::Bool(false))) | ("decline", _) => Some(Answer::Reject { note }),
            _ => None,
        }
    }

    /// Tells a legacy client to take down what it still shows.
    pub fn close(self, reach: &Reach, is_settled: bool) {
        let (method, member) = match self.open {
            _ if reach.is_modern => return,
            Some(_) => ("notifications/cancelled", "requestId"),
            None if is_settled && !self.is_form => {
                ("notifications/elicitation/complete", "elicitationId")
            }
            None => return,
        };
        let params = Members::default().with(member, self.key);
        let _ = reach.notes.try_send(protocol::notification(method, params).into());
    }
}
