//! What a server sends about a request before its answer, on its way to the client.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use leastwise::secrets::Secrets;
use leastwise_core::json::Object;
use tokio::sync::mpsc;
use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout_at};

use super::peer::Fault;
use crate::mcp::audience::ANSWER_PATIENCE;
use crate::mcp::protocol::{self, Reply, code};
use crate::mcp::raw::{Members, Raw};
use crate::mcp::redact::{self, Narration};
use crate::mcp::request::Exchange;

/// That one call may have open at a time.
const MAX_QUESTIONS: usize = 16;

pub enum Aside {
    Progress(Members),
    Log(Members),
    Question(Debt, Members),
}

/// A server's own request. It is answered whatever happens, so that the server never hangs.
pub struct Debt {
    id: Option<Raw>,
    server: mpsc::Sender<Members>,
}

impl Debt {
    pub fn new(id: Raw, server: mpsc::Sender<Members>) -> Self {
        Self { id: Some(id), server }
    }

    pub fn pay(mut self, reply: Reply) {
        self.send(reply);
    }

    pub fn refuse(self, cause: &str) {
        self.pay(Err(protocol::error(code::NO_METHOD, cause)));
    }

    fn send(&mut self, reply: Reply) {
        let _ = self.id.take().map(|id| self.server.try_send(protocol::response(id, reply)));
    }
}

impl Drop for Debt {
    fn drop(&mut self) {
        self.send(Err(protocol::error(code::INTERNAL, "the client gave no answer")));
    }
}

/// Ends with the request, or when the server has shown no progress for `patience`. The time that
/// a person takes to answer does not count. `reading` pauses while the client is slow.
pub async fn pass_on(
    mut asides: mpsc::Receiver<Aside>,
    mut reading: impl Future<Output = Infallible> + Unpin,
    exchange: &Exchange,
    secrets: &Secrets,
    patience: Duration,
) -> Result<(), Elapsed> {
    let (mut narration, mut log) = (Narration::new(secrets), Narration::new(secrets));
    let (mut questions, mut heard) = (FuturesUnordered::new(), Instant::now());
    loop {
        let grace = if questions.is_empty() { Duration::ZERO } else { ANSWER_PATIENCE };
        let aside = tokio::select! {
            biased;
            Some(()) = questions.next() => {
                heard = Instant::now();
                continue;
            }
            never = &mut reading => match never {},
            aside = timeout_at(heard + patience + grace, asides.recv()) => aside?,
        };
        match (aside, exchange.reach()) {
            (None, _) => return Ok(()),
            (Some(Aside::Progress(params)), _) => {
                if let Some(progress) = &exchange.progress {
                    progress.report(narration.next(params, "message")).await;
                }
                heard = Instant::now();
            }
            (Some(Aside::Log(params)), Some(reach)) => reach.log(log.next(params, "data")).await,
            (Some(Aside::Question(debt, params)), _) if questions.len() < MAX_QUESTIONS => {
                heard = Instant::now();
                questions.push(async move {
                    let answers = ask(exchange, secrets, vec![("input".into(), params)]).await;
                    let answer = answers.ok().and_then(|mut answers| answers.remove("input"));
                    if let Some(answer) = answer.and_then(|json| Members::parse(&json.to_string()))
                    {
                        debt.pay(Ok(answer));
                    }
                });
            }
            _ => {}
        }
    }
}

/// The client's answers to a modern server's `inputRequests`.
pub async fn answers(
    requests: &Members,
    exchange: &Exchange,
    secrets: &Secrets,
) -> Result<Object, Fault> {
    let elicitations = requests.keys().map(|key| {
        let request = requests.get::<Members>(key)?;
        let params = request.get("params").filter(|_| request.has("method", protocol::ELICIT))?;
        Some((key.to_owned(), params))
    });
    match elicitations.collect::<Option<Vec<_>>>() {
        Some(asked) if asked.len() <= MAX_QUESTIONS => ask(exchange, secrets, asked).await,
        Some(_) => Err(Fault::new(format!("asked over {MAX_QUESTIONS} questions at once"))),
        None => Err(Fault::new("asked for input of a kind that the gateway does not carry".into())),
    }
}

async fn ask(
    exchange: &Exchange,
    secrets: &Secrets,
    asked: Vec<(String, Members)>,
) -> Result<Object, Fault> {
    let but = |cause| Fault::new(format!("asked for input, but {cause}"));
    let reach = exchange.reach().ok_or_else(|| but("the question cannot be filtered"))?;
    if asked.iter().any(|(key, _)| secrets.redact(key) != key.as_str()) {
        return Err(but("named its question with a secret"));
    }
    let asked = asked.into_iter().map(|(key, params)| (key, redact::members(secrets, params)));
    reach.ask(asked.collect()).await.map_err(but)
}
