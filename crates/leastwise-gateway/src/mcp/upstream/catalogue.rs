//! A server's tools, each with how it stands against its pin and what its arguments must fit.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use leastwise::{Code, Decision, Gate};
use leastwise_core::json::Object;
use leastwise_core::text::quote;

use super::Upstream;
use super::entry::Entry;
use crate::mcp::raw::Members;
use crate::mcp::schema::Schema;

/// Replaced only when something in it has changed.
pub type Tools = Arc<Vec<Arc<Tool>>>;

pub struct Tool {
    pub key: String,
    pub definition: Members,
    server: String,
    standing: Standing,
    /// Compiled for the first call. `None` if there is nothing to check by.
    schema: OnceLock<Option<Schema>>,
}

#[derive(Clone, PartialEq)]
enum Standing {
    Pinned,
    Changed,
    /// The pins could not be read or written, for this reason.
    Unknown(String),
}

/// Why tools are compared with their pins.
pub enum Occasion {
    Listed(Vec<Entry>),
    /// One that is held back has been called.
    Called,
    /// Someone may have accepted a change. Nothing is noted, so that two gates whose servers
    /// differ do not keep overwriting each other.
    Polled,
}

impl Tool {
    pub fn is_pinned(&self) -> bool {
        self.standing == Standing::Pinned
    }

    /// Why the tool must not be called with these arguments, if there is a reason.
    pub fn screen(&self, args: &Object, gate: &Gate) -> Result<(), Decision> {
        self.check_pin()?;
        let Some(schema) = self.schema.get_or_init(|| self.compile(gate)) else { return Ok(()) };
        schema.check(args).map_err(|cause| Decision::deny(Code::Argument, cause))
    }

    pub fn check_pin(&self) -> Result<(), Decision> {
        match &self.standing {
            Standing::Pinned => Ok(()),
            Standing::Changed => Err(Decision::deny(
                Code::ToolChanged,
                format!(
                    "{} has changed since it was pinned; ask the user to review it with `leastwise pins`",
                    self.title()
                ),
            )),
            Standing::Unknown(cause) => {
                let reason = format!(
                    "the pins cannot be read or written, so {} is not trusted; tell the user",
                    self.title()
                );
                Err(Decision::deny(Code::Unavailable, reason).with_detail(cause))
            }
        }
    }

    fn compile(&self, gate: &Gate) -> Option<Schema> {
        let compiled = Schema::compile(self.definition.text("inputSchema")?);
        let gap = match &compiled {
            Ok(schema) if schema.skipped.is_empty() => return compiled.ok(),
            Ok(schema) => format!("is checked without its {}", schema.skipped.join(", ")),
            Err(cause) => format!("cannot be used, so only the policy checks its calls: {cause}"),
        };
        gate.report(&format!("the input schema of {} {gap}", self.title()));
        compiled.ok()
    }

    /// For the operator, when it comes to be held back.
    fn news(&self) -> Option<String> {
        let (title, server) = (self.title(), quote(&self.server));
        match &self.standing {
            Standing::Pinned => None,
            Standing::Changed => Some(format!("{title} has changed; see `leastwise pins`")),
            Standing::Unknown(cause) => Some(format!("cannot pin the server {server}: {cause}")),
        }
    }

    fn title(&self) -> String {
        format!("the tool {} of the server {}", quote(&self.key), quote(&self.server))
    }
}

impl Upstream {
    /// A tool that is held back is first compared with its pin again, as that may have changed.
    pub async fn tool(&self, name: &str) -> Option<Arc<Tool>> {
        let find = || self.tools()?.iter().find(|tool| tool.key == name).cloned();
        match find()? {
            tool if tool.is_pinned() => Some(tool),
            _ => {
                self.review(Occasion::Called).await;
                find()
            }
        }
    }

    pub fn holds_back(&self) -> bool {
        self.tools().is_some_and(|tools| tools.iter().any(|tool| !tool.is_pinned()))
    }

    pub async fn review(&self, occasion: Occasion) {
        let _alone = self.reviewing.lock().await;
        let before = self.tools();
        let old = before.as_deref().map_or(&[][..], Vec::as_slice);
        let entry =
            |tool: &Arc<Tool>| Entry { key: tool.key.clone(), definition: tool.definition.clone() };
        let has_failed = old.iter().any(|tool| matches!(tool.standing, Standing::Unknown(_)));
        let notes = has_failed || !matches!(occasion, Occasion::Polled);
        let listed = match occasion {
            Occasion::Listed(listed) => listed,
            _ => old.iter().map(entry).collect(),
        };
        let known: HashMap<_, _> = old.iter().map(|tool| (tool.key.as_str(), tool)).collect();
        let same =
            |new: &Entry| known.get(&*new.key).filter(|old| old.definition == new.definition);
        let is_vouched = |entry: &&Entry| same(entry).is_some_and(|old| old.is_pinned());

        let doubtful = listed.iter().filter(|entry| !is_vouched(entry));
        let mut standings = self.standings(doubtful.collect(), notes).await.into_iter();
        let mut told = None;
        let tools = listed.iter().map(|entry| {
            let standing =
                if is_vouched(&entry) { Some(Standing::Pinned) } else { standings.next() };
            let standing = standing.unwrap_or(Standing::Changed);
            if let Some(old) = same(entry).filter(|old| old.standing == standing) {
                return Arc::clone(old);
            }
            let Entry { key, definition } = entry.clone();
            let tool = Tool {
                key,
                definition,
                server: self.name.clone(),
                standing,
                schema: OnceLock::new(),
            };
            if let Some(news) = tool.news().filter(|news| told.as_ref() != Some(news)) {
                self.services.diagnostics.say(told.insert(news).as_str());
            }
            Arc::new(tool)
        });
        let tools: Vec<_> = tools.collect();
        if before.is_none() || !tools.iter().map(Arc::as_ptr).eq(old.iter().map(Arc::as_ptr)) {
            self.state.send_modify(|state| state.tools = Some(Arc::new(tools)));
        }
    }

    async fn standings(&self, entries: Vec<&Entry>, notes: bool) -> Vec<Standing> {
        if entries.is_empty() {
            return Vec::new();
        }
        let tools = entries.iter().map(|entry| (entry.key.clone(), entry.definition.to_string()));
        let (tools, gate, server) =
            (tools.collect(), Arc::clone(&self.services.gate), self.name.clone());
        let owner = self.owner.as_ref().map(|owner| owner.principal.clone());
        let review = move || gate.review_tools(&server, owner.as_ref(), tools, notes);
        match tokio::task::spawn_blocking(review).await.unwrap_or_else(|panic| Err(panic.into())) {
            Ok(matches) => {
                let standing = |is_same| if is_same { Standing::Pinned } else { Standing::Changed };
                matches.into_iter().map(standing).collect()
            }
            Err(cause) => vec![Standing::Unknown(cause.to_string()); entries.len()],
        }
    }
}

pub fn is_same(one: &Option<Tools>, other: &Option<Tools>) -> bool {
    one.as_ref().map(Arc::as_ptr) == other.as_ref().map(Arc::as_ptr)
}
