//! The answer before a tool runs.

use std::time::{Duration, Instant};

use anyhow::ensure;
use leastwise::{Decision, Found, Held, Outcome, Step, Verdict};
use leastwise_gateway::held::approve_command;
use leastwise_gateway::notify;

use super::reply::Reply;
use super::trust::NO_PROJECT;
use super::{Hook, guard, rewrite};

/// Kept back from the deadline, for the decision that follows an approval.
const LAST_DECISION: Duration = Duration::from_secs(3);

/// The host's own question is the whole point of these, or covers what no rule can.
const LEFT_TO_THE_HOST: [&str; 6] =
    ["AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "ExitWorktree", "ProposeGoal", "Workflow"];

impl Hook<'_> {
    pub(super) fn before(&self, can_ask: bool, can_rewrite: bool) -> anyhow::Result<Reply> {
        if self.is_from_gateway() {
            return Ok(self.allow());
        }
        let decide = || match can_ask {
            true => self.gate.decide_asking_host(self.call.clone()),
            false => self.gate.decide(self.call.clone()),
        };
        let (mut step, mut was_asked) = (decide(), false);
        loop {
            step = match step {
                // The host runs the tool, and another process hears how it ended.
                Step::Run(_) if was_asked => return Ok(self.allow()),
                Step::Run(_) => return self.allow_unasked(can_rewrite),
                Step::Stop(decision) if decision.verdict == Verdict::Ask && can_ask => {
                    return Ok(Reply::Ask(self.reason(&decision)));
                }
                Step::Stop(decision) => return Ok(Reply::Deny(self.reason(&decision))),
                Step::Lookup(permit, paused) => {
                    let cause = "a hook cannot call a lookup tool";
                    let _ = self.gate.finish(permit, Outcome::Failed(cause.into()), &mut []);
                    self.gate.resume(paused, Found::Failed(cause.into()))
                }
                Step::Hold(held) if self.wait(&held)? => {
                    was_asked = true;
                    decide()
                }
                Step::Hold(held) => return Ok(Reply::Deny(self.pending(&held))),
            }
        }
    }

    /// An allow skips Claude Code's own question, so it is given only where the rules decide.
    fn allow(&self) -> Reply {
        let is_the_hosts = self.args.observe
            || self.event.is_planning()
            || LEFT_TO_THE_HOST.contains(&self.call.tool.as_str())
            || self.call.args.get("dangerouslyDisableSandbox") == Some(&true.into())
            // A subagent in the cloud makes its calls where no hook sees them.
            || self.call.args.get("isolation") == Some(&"remote".into());
        if is_the_hosts { Reply::Pass } else { Reply::Allow(None) }
    }

    /// The sandbox knows only the rules, so it would refuse what a person has approved.
    fn allow_unasked(&self, can_rewrite: bool) -> anyhow::Result<Reply> {
        let command = rewrite::command(self.host, &self.call.tool, &self.call.args);
        let is_sandboxed = self.args.exec && !self.args.observe;
        let Some(command) = command.filter(|_| is_sandboxed) else { return Ok(self.allow()) };
        ensure!(can_rewrite, "`--exec` needs the `preToolUse` event, as no other can rewrite");
        let mut input = self.call.args.clone();
        input.insert("command", rewrite::sandboxed(command, &self.trust, &self.call.caller)?);
        Ok(match self.allow() {
            Reply::Pass => Reply::Rewrite(input),
            _ => Reply::Allow(Some(input)),
        })
    }

    /// Whether the request was answered in time.
    fn wait(&self, held: &Held) -> anyhow::Result<bool> {
        guard::wait_for_a_person();
        let most = self.args.deadline.saturating_sub(LAST_DECISION);
        let end = self.began + self.gate.policy().approvals().wait.min(most);
        std::thread::scope(|scope| {
            if held.is_new && self.gate.policy().approvals().notify.is_some() {
                let gate = &self.gate;
                scope.spawn(move || notify::send_blocking(gate, &held.id));
            }
            let left = end.saturating_duration_since(Instant::now());
            Ok(!left.is_zero() && self.gate.approvals().wait(&held.id, left)?)
        })
    }

    fn reason(&self, decision: &Decision) -> String {
        let note = match self.gate.policy().root() == NO_PROJECT {
            true => " (the agent was started in the home folder or above it, and so in no project)",
            false => "",
        };
        format!("{}{note}", decision.reason)
    }

    fn pending(&self, held: &Held) -> String {
        let id = &held.id;
        let how = match &held.approver {
            Some(scope) => format!("someone with the scope '{scope}' to approve request {id}"),
            None => format!("the user to run `{}`", approve_command(&self.gate, id)),
        };
        let reason = self.reason(&held.decision);
        format!("{reason}. Nobody has answered yet: ask {how}, then send the identical call again")
    }
}
