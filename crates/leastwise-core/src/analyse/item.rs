//! A server's resources and prompts, which pass only where the policy lists them.

use leastwise_shell::{Access, Disk};
use url::Url;

use super::{Judge, Plan};
use crate::json::Object;
use crate::sandbox::Footprint;
use crate::text::quote;
use crate::{Call, Code, Decision, Policy, Runner, Verdict};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Item {
    Resource,
    Prompt,
}

/// Plans a request for an item of `call.server`. `call.args` holds a resource's `uri`, or a
/// prompt's `name` and `arguments`.
pub fn plan_item(policy: &Policy, call: &Call, item: Item, disk: &dyn Disk) -> Plan {
    let mut view = policy.tool(call.server.as_deref(), &call.tool);
    view.entries.clear();
    view.server = view.server.filter(|_| call.server.is_some());
    let (kind, key) = match item {
        Item::Resource => ("resource", "uri"),
        Item::Prompt => ("prompt", "name"),
    };
    let target = call.args.get(key).and_then(|value| value.as_str()).unwrap_or_default();
    let listed = view.server.and_then(|server| {
        let own = match item {
            Item::Resource => Some(target).filter(|uri| server.lists_resource(uri)),
            Item::Prompt => target.strip_prefix(&server.prefix).filter(|n| server.lists_prompt(n)),
        };
        Some(Runner::Server { server: server.name.clone(), tool: own?.into() })
    });

    let mut judge = Judge::new(policy, &call.caller, &view, disk);
    let mut reached = Vec::new();
    if let Err(refusal) = policy.check_profile(&call.caller) {
        judge.findings.add(refusal);
    } else if listed.is_none() {
        let reason = format!("the policy lists no {kind} {}", quote(target));
        judge.findings.add(Decision::deny(Code::Unlisted, reason));
    } else {
        judge.texts(&call.args);
        let file = Url::parse(target).ok().filter(|url| url.scheme() == "file");
        if let Some(path) = file.and_then(|url| url.to_file_path().ok()) {
            // The listing grants it, as its URI need not be a real path. `deny` and `ask` still hold.
            let mut reader = Judge::new(policy, &call.caller, &view, disk);
            let access = Access { path, written: target.into(), follows_link: true, tree: None };
            reader.access(&access, None);
            let read = reader.findings.conclude();
            reached.clone_from(&read.effects);
            if read.verdict != Verdict::Allow && read.code != Code::Unlisted {
                judge.findings.add(read);
            }
        }
    }
    Plan {
        flow: judge.flow(&view, &Object::default()),
        links: Vec::new(),
        footprint: Footprint { cwd: judge.cwd, ..Footprint::default() },
        reached: Some(reached),
        args: if listed.is_some() { call.args.clone() } else { Object::default() },
        runner: listed.unwrap_or(Runner::External),
        valid_until: call.caller.principal.valid_until,
        records: Vec::new(),
        judged: judge.findings.conclude(),
        returns: Vec::new(),
        charges: Vec::new(),
        lifted: None,
    }
}
