//! Speaks to one server in its own protocol era.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use leastwise_core::json::Object;
use leastwise_core::text::quote;

use super::asides;
use super::entry::Entry;
use super::feed::Interests;
use super::http::mirrors;
use super::peer::{Fault, Peer, set_meta};
use super::stdio::MAX_MESSAGE_BYTES;
use crate::mcp::audience::Abilities;
use crate::mcp::protocol::{self, Feature, LEGACY, List, MODERN, NEWEST_LEGACY, Reply, meta};
use crate::mcp::raw::{Members, Raw};
use crate::mcp::request::Exchange;

/// Long enough for `npx` or `uvx` to download a server.
pub const START_PATIENCE: Duration = Duration::from_secs(120);
const HTTP_START_PATIENCE: Duration = Duration::from_secs(30);
/// A server that is silent this long about `server/discover` is tried as a legacy one.
const PROBE_PATIENCE: Duration = Duration::from_secs(3);
const LIST_PATIENCE: Duration = Duration::from_secs(30);
const MAX_PAGES: usize = 1000;
/// How often a modern server may ask to be called again with its `requestState`.
const MAX_ROUNDS: u32 = 20;

pub struct Session {
    pub(super) peer: Arc<Peer>,
    pub(super) modern: bool,
    pub(super) interests: Interests,
    capabilities: Members,
    has_served: AtomicBool,
}

pub struct Page {
    pub entries: Vec<Entry>,
    pub next: Option<String>,
    bytes: usize,
}

impl Session {
    /// Opens with `initialize`, which a modern server must answer with an error. The other order
    /// is not safe: legacy servers meet an early `server/discover` with silence or by exiting.
    /// Over HTTP it is safe, and comes first, so that a server of both eras needs no session.
    pub async fn open(peer: Arc<Peer>) -> Result<Self, Fault> {
        let mut session = Self {
            peer,
            modern: false,
            interests: Interests::default(),
            capabilities: Members::default(),
            has_served: AtomicBool::new(false),
        };
        let mut patience = START_PATIENCE;
        if session.peer.link.is_some() {
            patience = HTTP_START_PATIENCE;
            if session.discover(PROBE_PATIENCE).await.is_ok_and(|is_modern| is_modern) {
                return Ok(session);
            }
            session.modern = false;
        }
        let hello = Object::from([
            ("protocolVersion", NEWEST_LEGACY.into()),
            // Said once for all clients. A question for one that cannot answer is refused.
            ("capabilities", Abilities::ALL.capabilities().into()),
            ("clientInfo", protocol::implementation()),
        ]);
        match session.send("initialize", hello, &Exchange::default(), patience).await? {
            Ok(welcome) => {
                session.capabilities = welcome.get("capabilities").unwrap_or_default();
                let mut known = LEGACY.into_iter().chain([MODERN]);
                let Some(revision) = known.find(|known| welcome.has("protocolVersion", known))
                else {
                    let version = quote(welcome.text("protocolVersion").unwrap_or_default());
                    return Err(Fault::new(format!("speaks an unknown MCP revision, {version}")));
                };
                session.agree(revision);
                session.peer.confirm().await;
            }
            Err(refusal) => {
                if !session.discover(LIST_PATIENCE).await? {
                    return Err(refused("initialize", &refusal));
                }
            }
        }
        Ok(session)
    }

    /// Carries a client's request, and gives its final result with no `resultType`.
    pub async fn request(
        &self,
        method: &str,
        params: &Object,
        exchange: &Exchange,
        patience: Duration,
    ) -> Result<Reply, Fault> {
        let mut sent = Cow::Borrowed(params);
        for round in 0..MAX_ROUNDS {
            let reply = self.send(method, Object::clone(&sent), exchange, patience).await?;
            self.has_served.store(true, Ordering::Relaxed);
            let Ok(mut result) = reply else { return Ok(reply) };
            let kind = result.get::<String>("resultType");
            let questions = result.get::<Members>("inputRequests").unwrap_or_default();
            match (kind.as_deref(), result.get::<String>("requestState")) {
                (None | Some("complete"), _) => {
                    result.remove("resultType");
                    return Ok(Ok(result));
                }
                (Some("input_required"), Some(state)) if questions == Members::default() => {
                    let params = sent.to_mut();
                    params.insert("requestState", state);
                    params.remove("inputResponses");
                    tokio::time::sleep(Duration::from_millis(50) * round).await;
                }
                (Some("input_required"), state) if questions != Members::default() => {
                    let secrets = &self.peer.voice().secrets;
                    let answers = asides::answers(&questions, exchange, secrets).await?;
                    let params = sent.to_mut();
                    params.insert("inputResponses", answers);
                    params.remove("requestState");
                    state.into_iter().for_each(|state| params.insert("requestState", state));
                }
                (Some("input_required"), _) => {
                    return Err(Fault::new("asked for input without saying which".into()));
                }
                (Some(kind), _) => {
                    return Err(Fault::new(format!(
                        "sent a result of unknown type {}",
                        quote(kind)
                    )));
                }
            }
        }
        Err(Fault::new(format!("gave no final answer in {MAX_ROUNDS} rounds")))
    }

    pub async fn page(&self, list: List, cursor: Option<String>) -> Result<Page, Fault> {
        let params = cursor.map(|cursor| Object::from([("cursor", cursor.into())]));
        let exchange = Exchange::default();
        let reply = self.send(list.method, params.unwrap_or_default(), &exchange, LIST_PATIENCE);
        let result = match reply.await? {
            Ok(result) => result,
            Err(error)
                if error.get("code") == Some(protocol::code::NO_METHOD)
                    || self.capabilities.text(list.feature.name()).is_none() =>
            {
                Members::default()
            }
            Err(error) => return Err(refused(list.method, &error)),
        };
        let entries = result.get::<Vec<Raw>>(list.entries).unwrap_or_default();
        let entries = entries.iter().filter_map(|entry| {
            let definition = Members::parse(entry.get())?;
            Some(Entry { key: definition.get(list.key)?, definition })
        });
        let bytes = result.text(list.entries).map_or(0, str::len);
        Ok(Page { entries: entries.collect(), next: result.get("nextCursor"), bytes })
    }

    /// Every page of a list. Of entries with one key, the first is kept.
    pub async fn whole_list(&self, list: List) -> Result<Vec<Entry>, Fault> {
        let (mut entries, mut seen, mut cursor, mut bytes) = (Vec::new(), HashSet::new(), None, 0);
        for _ in 0..MAX_PAGES {
            let page = self.page(list, cursor.clone()).await?;
            entries.extend(page.entries.into_iter().filter(|entry| seen.insert(entry.key.clone())));
            bytes += page.bytes;
            cursor = match page.next {
                _ if bytes > MAX_MESSAGE_BYTES => break,
                None => return Ok(entries),
                // Some servers end a list with an empty cursor, and read that as none.
                next if next == cursor => return Ok(entries),
                next => next,
            };
        }
        let (method, mebibytes) = (list.method, MAX_MESSAGE_BYTES >> 20);
        Err(Fault::new(format!("sent a {method} of over {MAX_PAGES} pages or {mebibytes} MiB")))
    }

    pub async fn tools(&self) -> Result<Vec<Entry>, Fault> {
        let mut tools = self.whole_list(List::TOOLS).await?;
        if let Some(link) = self.peer.link.as_ref().filter(|_| self.modern) {
            tools.retain(|tool| {
                let Err(fault) = mirrors(&tool.definition) else { return true };
                let name = quote(&tool.key);
                self.peer.voice().say(&format!("{name} is left out: an `x-mcp-header` {fault}"));
                false
            });
            link.learn(&tools);
        }
        Ok(tools)
    }

    pub async fn changes(&self) -> Vec<Feature> {
        self.peer.changes().await
    }

    pub fn is_open(&self) -> bool {
        !self.peer.is_closed()
    }

    pub fn is_idle(&self) -> bool {
        self.peer.is_idle()
    }

    /// Whether it has answered any request of a client.
    pub fn has_served(&self) -> bool {
        self.has_served.load(Ordering::Relaxed)
    }

    pub(super) fn offers(&self, feature: &str, flag: &str) -> bool {
        self.capabilities.get::<Members>(feature).is_some_and(|flags| flags.get(flag) == Some(true))
    }

    /// Opens a modern server's stream of notifications, and gives its id.
    pub(super) async fn listen(&self, wanted: Object) -> i64 {
        let params = Object::from([("notifications", wanted.into())]);
        let params = self.enveloped(params, Abilities::default());
        self.peer.open_stream("subscriptions/listen", params).await
    }

    fn agree(&mut self, revision: &'static str) {
        self.modern = revision == MODERN;
        self.peer.link.iter().for_each(|link| link.agree(revision));
    }

    /// Whether the server knows the method.
    async fn discover(&mut self, patience: Duration) -> Result<bool, Fault> {
        self.modern = true;
        let exchange = Exchange::default();
        let reply = self.send("server/discover", Object::default(), &exchange, patience).await;
        let Ok(Ok(found)) = reply else { return Ok(false) };
        let versions = found.get::<Vec<String>>("supportedVersions").unwrap_or_default();
        if !versions.iter().any(|version| version == MODERN) {
            return Err(Fault::new(format!("speaks only MCP {}", quote(&versions.join(", ")))));
        }
        self.agree(MODERN);
        self.capabilities = found.get("capabilities").unwrap_or_default();
        let mut wanted = Object::default();
        for feature in Feature::ALL {
            if self.offers(feature.name(), "listChanged") {
                wanted.insert(&feature.listen_flag(), true);
            }
        }
        if !wanted.is_empty() {
            self.listen(wanted).await;
        }
        Ok(true)
    }

    async fn send(
        &self,
        method: &str,
        params: Object,
        exchange: &Exchange,
        patience: Duration,
    ) -> Result<Reply, Fault> {
        let abilities = exchange.reach().map(|reach| reach.abilities).unwrap_or_default();
        self.peer.request(method, self.enveloped(params, abilities), exchange, patience).await
    }

    fn enveloped(&self, mut params: Object, abilities: Abilities) -> Object {
        if self.modern {
            set_meta(&mut params, meta::VERSION, MODERN.into());
            set_meta(&mut params, meta::CAPABILITIES, abilities.capabilities().into());
            if let Some(level) = abilities.log_level {
                set_meta(&mut params, meta::LOG_LEVEL, level.name().into());
            }
            set_meta(&mut params, meta::CLIENT, protocol::implementation());
        }
        params
    }
}

fn refused(method: &str, error: &Members) -> Fault {
    let message = error.get::<String>("message").unwrap_or_default();
    Fault::new(format!("refused {method}: {}", quote(&message)))
}
