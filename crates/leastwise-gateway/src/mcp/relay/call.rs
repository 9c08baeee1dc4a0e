//! One tool call: decide, look up owners, run, finish.

use std::sync::Arc;

use leastwise::secrets::Secrets;
use leastwise::{
    Builtin, Call, Caller, Decision, Found, Gate, Held, Outcome, Permit, Runner, Step,
};
use leastwise_core::flow::mcp_documents;
use leastwise_core::json::{Json, Object};
use leastwise_core::text::quote;

use super::documents::Documents;
use super::{Relay, api, denial, tools};
use crate::builtin::{self, Failure};
use crate::mcp::protocol::{self, Reply};
use crate::mcp::raw::Members;
use crate::mcp::request::{Exchange, Invocation, Turn};
use crate::mcp::upstream::{Lineup, Tool, Upstream};

/// What came of running a permit.
pub(super) enum Ran {
    Answered(Reply),
    /// No answer came, for this reason.
    Failed(String),
    /// The gate refused, at a later step or when it saw the result.
    Denied(Decision),
    /// It waits for a person, and this is what the agent is told.
    Pending(String),
    Cancelled,
}

/// The gate's answer, once every lookup has run.
enum Judged {
    Run(Box<Permit>),
    Denied(Decision),
    Held(Held),
}

impl Relay {
    pub(super) async fn call_tool(
        &self,
        caller: Caller,
        Invocation { target: tool, args, rest }: Invocation,
        exchange: &mut Exchange,
        mut turn: Turn,
    ) -> Option<Reply> {
        let (mut call, mut vigil) = (Call { tool, args, caller, ..Call::default() }, None);
        // Each stage is boxed, so that a call which is held keeps no room for the others.
        let ran = loop {
            let (lineup, judged) = Box::pin(self.judge(call, exchange, &mut turn)).await?;
            let held = match judged {
                Judged::Run(permit) => {
                    drop(vigil);
                    break Box::pin(self.run(&lineup, *permit, rest, exchange, turn)).await;
                }
                Judged::Denied(refusal) => break Ran::Denied(refusal),
                Judged::Held(held) => held,
            };
            drop((lineup, std::mem::take(&mut turn)));
            match Box::pin(self.hold(held, &mut vigil, exchange)).await {
                Ok(again) => call = Call { server: None, ..again },
                Err(ended) => break ended,
            }
        };
        match ran {
            Ran::Answered(reply) => Some(reply),
            Ran::Failed(text) | Ran::Pending(text) => Some(Ok(protocol::tool_error(&text))),
            Ran::Denied(refusal) => Some(Ok(protocol::tool_error(&denial(&refusal)))),
            Ran::Cancelled => None,
        }
    }

    /// `None` if cancelled.
    async fn judge(
        &self,
        call: Call,
        exchange: &Exchange,
        turn: &mut Turn,
    ) -> Option<(Arc<Lineup>, Judged)> {
        let lineup = self.lineup().await.serving(&call.caller);
        let source = exchange.cancel.or(self.source(&lineup, &call)).await?;
        turn.wait().await;
        let mut step = match source {
            Ok((server, listed)) => self.decide(Call { server, ..call }, listed).await,
            Err(cause) => self.ask_gate(move |gate| Step::Stop(gate.decline(&call, &cause))).await,
        };
        let judged = loop {
            match step {
                Err(refusal) | Ok(Step::Stop(refusal)) => break Judged::Denied(refusal),
                Ok(Step::Run(permit)) => break Judged::Run(permit.into()),
                Ok(Step::Hold(held)) => break Judged::Held(held),
                Ok(Step::Lookup(permit, paused)) => {
                    let found = Box::pin(self.look_up(&lineup, permit, exchange)).await?;
                    step = self.ask_gate(|gate| gate.resume(paused, found)).await;
                }
            }
        };
        Some((lineup, judged))
    }

    async fn decide(&self, mut call: Call, listed: Option<Arc<Tool>>) -> Result<Step, Decision> {
        let screen = move |args: &Object, gate: &Gate| {
            listed.as_ref().map_or(Ok(()), |tool| tool.screen(args, gate))
        };
        if self.pace.is_brisk() {
            let gate = &*self.gate;
            match self.pace.timed(|| gate.decide_at_once(call, |args| screen(args, gate))) {
                Ok(step) => return Ok(step),
                Err(slow) => call = *slow,
            }
        }
        self.ask_gate(move |gate| gate.decide_screened(call, |args| screen(args, gate))).await
    }

    /// The server that offers the tool, and the tool as that server lists it.
    async fn source(
        &self,
        lineup: &Lineup,
        call: &Call,
    ) -> Result<(Option<String>, Option<Arc<Tool>>), String> {
        if let Some(server) = self.foregone(lineup, call).await {
            return Ok((Some(server), None));
        }
        let server = tools::route(lineup, &call.caller, &call.tool).await?;
        Ok((server.map(str::to_owned), lineup.tool(server, &call.tool).await))
    }

    /// `None` if cancelled. Nothing of the lookup, not even its progress, reaches the client.
    async fn look_up(&self, lineup: &Lineup, permit: Permit, outer: &Exchange) -> Option<Found> {
        let exchange = Exchange { progress: None, ..outer.muffled() };
        Some(match self.run(lineup, permit, Object::default(), &exchange, Turn::default()).await {
            Ran::Answered(Ok(result)) if !is_error(&result) => {
                let record = Documents::of(&result).found.into_iter().next();
                record.map_or(Found::Missing, Found::Record)
            }
            // However a server says "not found", it must look the same as another's record.
            Ran::Answered(_) => Found::Missing,
            Ran::Failed(cause) | Ran::Pending(cause) => Found::Failed(cause),
            Ran::Denied(refusal) => Found::Failed(refusal.reason),
            Ran::Cancelled => return None,
        })
    }

    async fn run(
        &self,
        lineup: &Lineup,
        permit: Permit,
        mut params: Object,
        exchange: &Exchange,
        turn: Turn,
    ) -> Ran {
        let exchange = if permit.filters_result() { exchange.muffled() } else { exchange.clone() };
        let work = async {
            match permit.runner() {
                Runner::Builtin(tool) => self.run_builtin(*tool, &permit, turn).await,
                Runner::Server { .. } if let Some(api) = api::of(&permit) => {
                    drop(turn);
                    self.call_api(&permit, api).await
                }
                Runner::Server { tool, .. } => {
                    params.insert("name", tool.as_str());
                    params.insert("arguments", permit.args().clone());
                    self.forward(lineup, &permit, "tools/call", params, &exchange, turn).await
                }
                Runner::External => Ran::Failed("No server offers this tool.".into()),
            }
        };
        let ran = exchange.cancel.or(work).await.unwrap_or(Ran::Cancelled);
        self.finish(permit, ran).await
    }

    async fn run_builtin(&self, tool: Builtin, permit: &Permit, turn: Turn) -> Ran {
        // A file is quick, and a read sent after a write expects to see it.
        let _held = matches!(tool, Builtin::ReadFile | Builtin::WriteFile).then_some(turn);
        match builtin::run(&self.gate, tool, permit).await {
            Ok(text) => Ran::Answered(Ok(protocol::tool_text(&text))),
            Err(Failure::Denied(refusal)) => Ran::Denied(refusal),
            Err(Failure::Failed(cause)) => Ran::Failed(cause),
            Err(Failure::Unsuccessful(text)) => Ran::Answered(Ok(protocol::tool_error(&text))),
        }
    }

    pub(super) async fn forward(
        &self,
        lineup: &Lineup,
        permit: &Permit,
        method: &str,
        params: Object,
        exchange: &Exchange,
        turn: Turn,
    ) -> Ran {
        let upstream = match upstream_for(permit, lineup) {
            // The policy was edited since the call was routed.
            None => upstream_for(permit, &self.lineup().await.serving(permit.caller())),
            found => found,
        };
        let Some(upstream) = upstream else {
            return Ran::Failed(
                "The policy changed while this call was judged; send it again.".into(),
            );
        };
        upstream
            .request(method, params, exchange, turn)
            .await
            .map_or_else(Ran::Failed, Ran::Answered)
    }

    /// Ends the permit, and gives what may be released.
    pub(super) async fn finish(&self, permit: Permit, ran: Ran) -> Ran {
        let has_succeeded = matches!(&ran, Ran::Answered(Ok(result)) if !is_error(result));
        let is_brief = has_succeeded
            && !permit.filters_result()
            && !permit.notes_result()
            && !permit.policy().audit().sync;
        let finishing = self.ask_gate_here(is_brief, move |gate| {
            let outcome = ran.outcome(gate.secrets());
            match ran {
                Ran::Answered(Ok(result)) if permit.filters_result() && !is_error(&result) => {
                    let mut documents = Documents::of(&result);
                    if documents.found.is_empty() {
                        // The gate finds no rows in this, and records the result as withheld.
                        documents.found.push(Object::default().into());
                    }
                    gate.finish(permit, outcome, &mut documents.found)?;
                    Ok(Ran::Answered(Ok(documents.into_result())))
                }
                Ran::Answered(_) if permit.filters_result() => {
                    gate.finish(permit, outcome, &mut [])?;
                    let cause =
                        "The tool failed. Its message cannot be filtered, so it is withheld.";
                    Ok(Ran::Failed(cause.into()))
                }
                Ran::Answered(Ok(result)) if permit.notes_result() => {
                    let read = Json::parse(result.to_json()).unwrap_or_else(|_| "".into());
                    gate.finish(permit, outcome, &mut mcp_documents(&read))?;
                    Ok(Ran::Answered(Ok(result)))
                }
                ran => gate.finish(permit, outcome, &mut []).map(|()| ran),
            }
        });
        finishing.await.flatten().unwrap_or_else(Ran::Denied)
    }
}

impl Ran {
    fn outcome(&self, secrets: &Secrets) -> Outcome {
        // A quotation is cut short, perhaps in the middle of a secret.
        let quote = |text: &str| quote(&secrets.redact(text));
        match self {
            Self::Answered(Ok(result)) if is_error(result) => {
                let blocks: Vec<Members> = result.get("content").unwrap_or_default();
                let text = blocks.iter().find_map(|block| block.get::<String>("text"));
                Outcome::Failed(format!("the tool said {}", quote(&text.unwrap_or_default())))
            }
            Self::Answered(Ok(_)) => Outcome::Succeeded,
            Self::Answered(Err(error)) => {
                let message = error.get::<String>("message").unwrap_or_default();
                Outcome::Failed(format!("the server said {}", quote(&message)))
            }
            Self::Failed(cause) | Self::Pending(cause) => Outcome::Failed(cause.clone()),
            Self::Denied(refusal) => Outcome::Failed(refusal.reason.clone()),
            Self::Cancelled => Outcome::Cancelled,
        }
    }
}

/// The running server, if it is the very one that the permit's policy describes.
pub(super) fn upstream_for(permit: &Permit, lineup: &Lineup) -> Option<Arc<Upstream>> {
    let Runner::Server { server: name, .. } = permit.runner() else { return None };
    lineup.running(permit.policy().servers().iter().find(|server| server.name == *name)?)
}

fn is_error(result: &Members) -> bool {
    result.get("isError") == Some(true)
}
