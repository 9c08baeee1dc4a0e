//! `POST /v1/check`, and who may ask what of the decision API.

use std::sync::Arc;

use axum::Extension;
use axum::body::Bytes;
use axum::extract::State;
use axum::response::Response;
use http::StatusCode;
use leastwise::{Call, Caller, Code, Decision, Gate, Principal};
use leastwise_core::text::quote;
use tokio::sync::Semaphore;

use super::{Authenticated, Front, Problem, problem};

pub(super) const PATH: &str = "/v1/check";

/// Lets its holder ask about other principals.
const ON_BEHALF: &str = "leastwise:check";
/// Shows effects and rules, which tell of links, files and the policy's text.
const EXPLAIN: &str = "leastwise:explain";

pub(super) async fn check(
    State(front): State<Arc<Front>>,
    Extension(asker): Extension<Authenticated>,
    body: Bytes,
) -> Result<Response, Problem> {
    off_thread(move || match Call::parse(&body, &asker.caller) {
        Ok(call) => Ok(problem::json(StatusCode::OK, &answer(&front.gate, &asker, call)?)),
        // Shaped as a decision, so that a client that ignores the status still sees a deny.
        Err(cause) => {
            let refusal =
                Decision::deny(Code::Malformed, format!("the call cannot be read: {cause}"));
            Ok(problem::json(StatusCode::BAD_REQUEST, &refusal))
        }
    })
    .await
}

/// A decision may walk a large folder. Checks take turns, so that they cannot use up the threads
/// that real calls need.
pub(super) async fn off_thread(
    work: impl FnOnce() -> Result<Response, Problem> + Send + 'static,
) -> Result<Response, Problem> {
    static TURNS: Semaphore = Semaphore::const_new(8);
    let turn = TURNS.acquire().await;
    let done = tokio::task::spawn_blocking(move || {
        let _held = turn;
        work()
    });
    let done = done.await;
    done.unwrap_or_else(|_| Err(Problem::unavailable("the gate could not finish this check")))
}

/// The decision on `call`, with as much of it as `asker` may see.
pub(super) fn answer(gate: &Gate, asker: &Authenticated, call: Call) -> Result<Decision, Problem> {
    let own = &asker.caller.principal;
    let profile = asker.profile(call.caller.profile)?;
    let principal = subject(own, call.caller.principal)?;
    let is_own = (&principal.user, &principal.tenant) == (&own.user, &own.tenant);
    let conversation = if is_own { asker.caller.conversation.clone() } else { Default::default() };
    let caller = Caller { profile, principal, token: None, conversation };
    let mut decision = gate.advise(Call { caller, ..call }, own);
    if !holds(own, EXPLAIN) {
        (decision.effects, decision.rule) = (Vec::new(), None);
    }
    Ok(decision)
}

/// Whom the decision is about, when `own` asks about `named`.
fn subject(own: &Principal, named: Principal) -> Result<Principal, Problem> {
    if holds(own, ON_BEHALF) {
        return match &own.tenant {
            Some(tenant) if named.tenant.as_ref().is_some_and(|named| named != tenant) => {
                let tenant = quote(tenant);
                Err(Problem::forbidden(format!(
                    "this token may ask only about the tenant {tenant}"
                )))
            }
            _ => Ok(Principal { tenant: named.tenant.or_else(|| own.tenant.clone()), ..named }),
        };
    }
    let agrees = |named: &Option<String>, own| named.is_none() || named == own;
    if !(agrees(&named.user, &own.user)
        && agrees(&named.tenant, &own.tenant)
        && agrees(&named.agent, &own.agent)
        && named.scopes.iter().all(|scope| holds(own, scope)))
    {
        let message = format!("asking about another principal needs the scope '{ON_BEHALF}'");
        return Err(Problem::insufficient_scope(message, &[ON_BEHALF]));
    }
    // Anyone may ask what they could do with fewer scopes, or less time.
    Ok(Principal {
        scopes: if named.scopes.is_empty() { own.scopes.clone() } else { named.scopes },
        valid_until: named.valid_until.into_iter().chain(own.valid_until).min(),
        ..own.clone()
    })
}

fn holds(principal: &Principal, scope: &str) -> bool {
    principal.scopes.iter().any(|held| held == scope)
}
