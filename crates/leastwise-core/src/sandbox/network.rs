//! What the proxy may carry for a running program.

use std::net::IpAddr;

use leastwise_shell::{Breadth, Disk};
use url::Url;

use super::rights::Rights;
use crate::analyse::judge_address_with;
use crate::rules::{Basis, Levels, LocationPattern, Rule, RuleList, Ruling};
use crate::text::quote;
use crate::web::{Host, Link, Location};
use crate::{Call, Code, Decision, Effect, Plan, Policy, Verb, Verdict};

#[derive(Clone, Copy)]
pub enum Passage<'a> {
    /// One plain request, for this URL.
    Request(&'a str),
    /// Any bytes, to this `host:port`.
    Tunnel(&'a str),
}

/// The URL is given only with an allow. Nobody can be asked midway, so the rest are denials.
pub fn judge_passage(
    policy: &Policy,
    call: &Call,
    plan: &Plan,
    passage: Passage,
    disk: &dyn Disk,
) -> (Decision, Option<Url>) {
    let tool = policy.tool(call.server.as_deref(), &call.tool);
    let judge = Judge { policy, plan, levels: policy.levels(&call.caller, &tool, disk) };
    match passage {
        Passage::Request(url) => judge.link(url, false),
        Passage::Tunnel(authority) => {
            let secure = judge.link(&format!("https://{authority}/"), true);
            let could_be_plain = secure.0.code == Code::Unlisted && !authority.ends_with(":443");
            let plain = could_be_plain.then(|| judge.link(&format!("http://{authority}/"), true));
            plain.filter(|(_, url)| url.is_some()).unwrap_or(secure)
        }
    }
}

/// Like [`crate::judge_address`], but `[sandbox] fetch` can name a private address too.
pub fn judge_passage_address(
    policy: &Policy,
    call: &Call,
    url: &Url,
    address: IpAddr,
    disk: &dyn Disk,
) -> Result<(), Decision> {
    judge_address_with(policy, call, url, address, policy.sandbox.fetch.allow.as_ref(), disk)
}

/// Whether a rule grants this very host, on any port.
pub(super) fn is_named(rights: &Rights, host: &str) -> bool {
    let host = host.parse().map_or(Host::Name(host.into()), Host::Address);
    let lists = [&rights.policy.rules.fetch.allow, &rights.policy.sandbox.fetch.allow];
    lists
        .into_iter()
        .flatten()
        .flat_map(RuleList::rules)
        .any(|rule| rule.pattern.grants_host(&host))
}

struct Judge<'a> {
    policy: &'a Policy,
    plan: &'a Plan,
    levels: Levels<'a>,
}

impl<'a> Judge<'a> {
    fn link(&self, text: &str, is_tunnel: bool) -> (Decision, Option<Url>) {
        let link = match Link::parse(text) {
            Ok(link) if !link.ambiguous => link,
            Ok(_) => {
                let reason = format!("{} could lead to more than one host", quote(text));
                return (Decision::deny(Code::Argument, reason), None);
            }
            Err(fault) => return (Decision::deny(Code::Argument, fault), None),
        };
        let rulings = link.readings.iter().map(|reading| self.ruling(reading));
        let ruling = rulings.reduce(Ruling::stricter);
        let passes = ruling.is_some_and(|ruling| ruling.verdict == Verdict::Allow);
        let by_path = is_tunnel && link.readings.iter().any(|origin| self.depends_on_path(origin));
        let allowed = (passes && !by_path) || self.was_judged(&link.url, is_tunnel);

        let label = ruling.and_then(|ruling| match ruling.basis {
            Basis::Rule(label) | Basis::Protected(label) => Some(label),
            Basis::Unlisted(_) => None,
        });
        let target = quote(link.url.as_str());
        let decision = match label {
            _ if allowed => Decision::new(Verdict::Allow, Code::Allowed, "allowed by the policy"),
            Some(label) if !passes => {
                let why = label
                    .reason
                    .clone()
                    .unwrap_or(format!("the rule {} restricts it", quote(&label.text)));
                Decision::deny(
                    Code::Rule,
                    format!("a running program may not fetch {target}: {why}"),
                )
            }
            _ if by_path => Decision::deny(
                Code::Rule,
                format!(
                    "the rules for {target} depend on the path, which a tunnel hides; \
                     fetch the URL with a curl command of its own"
                ),
            ),
            _ => Decision::deny(
                Code::Unlisted,
                format!("fetching {target} is not allowed; no `fetch` rule names it"),
            ),
        };
        let rule = label.map(|label| label.origin.clone());
        let effect = Effect {
            verb: Verb::Fetch,
            target: link.url.to_string(),
            verdict: decision.verdict,
            rule: rule.clone(),
        };
        (Decision { effects: vec![effect], rule, ..decision }, allowed.then_some(link.url))
    }

    fn ruling(&self, location: &Location) -> Ruling<'a> {
        let extra = || {
            let list = self.policy.sandbox.fetch.allow.as_ref()?;
            let label = list.find(location, Breadth::Narrow, self.levels.scene)?;
            Some(Ruling { verdict: Verdict::Allow, basis: Basis::Rule(label) })
        };
        let restriction = self.levels.restriction(|rules| &rules.fetch, location);
        restriction
            .or_else(extra)
            .unwrap_or_else(|| self.levels.judge(|rules| &rules.fetch, location))
    }

    /// Whether some paths of this origin are treated otherwise than its top.
    fn depends_on_path(&self, origin: &Location) -> bool {
        let partly = |pattern: &LocationPattern| pattern.covers_part_of(origin);
        let is_open = self.ruling(origin).verdict == Verdict::Allow;
        let grant = |rule: &Rule<_>| {
            if is_open { rule.except.iter().any(partly) } else { partly(&rule.pattern) }
        };
        let mut lists =
            self.levels.all().map(|rules| &rules.fetch).chain([&self.policy.sandbox.fetch]);
        lists.any(|lists| {
            let mut restrictions = lists.ask.rules().iter().chain(lists.deny.rules());
            lists.allow.iter().flat_map(RuleList::rules).any(grant)
                || (is_open && restrictions.any(|rule| partly(&rule.pattern)))
        })
    }

    /// A tunnel serves a judged URL only if nothing else in the command could use it.
    fn was_judged(&self, url: &Url, is_tunnel: bool) -> bool {
        let footprint = self.plan.footprint();
        let is_it = |judged: Url| match is_tunnel {
            true => footprint.is_complete() && judged.origin() == url.origin(),
            false => judged == *url,
        };
        let fetches = footprint
            .effects
            .iter()
            .filter(|effect| effect.verb == Verb::Fetch && effect.verdict != Verdict::Deny);
        fetches.filter_map(|effect| effect.target.parse().ok()).any(is_it)
    }
}
