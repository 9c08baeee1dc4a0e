//! URLs, redirects and the addresses behind them.

use std::net::IpAddr;

use leastwise_shell::{Breadth, Disk};
use url::Url;

use super::Judge;
use crate::rules::{Basis, LocationPattern, Rule, RuleList, Ruling};
use crate::text::quote;
use crate::web::{Host, Link, Location, is_private};
use crate::{Call, Code, Decision, Effect, Policy, Verb, Verdict};

/// Judges one more URL, such as a redirect's, under the rules that `call` was judged by.
pub fn judge_url(
    policy: &Policy,
    call: &Call,
    url: &str,
    disk: &dyn Disk,
) -> (Decision, Option<Url>) {
    let tool = policy.tool(call.server.as_deref(), &call.tool);
    let mut judge = Judge::new(policy, &call.caller, &tool, disk);
    let url = judge.fetch(url);
    (judge.findings.conclude(), url)
}

/// Judges an address that the host of an allowed `url` resolved to.
pub fn judge_address(
    policy: &Policy,
    call: &Call,
    url: &Url,
    address: IpAddr,
    disk: &dyn Disk,
) -> Result<(), Decision> {
    judge_address_with(policy, call, url, address, None, disk)
}

/// `extra` can name a private address, as the top level's `fetch` rules can.
pub(crate) fn judge_address_with(
    policy: &Policy,
    call: &Call,
    url: &Url,
    address: IpAddr,
    extra: Option<&RuleList<LocationPattern>>,
    disk: &dyn Disk,
) -> Result<(), Decision> {
    let tool = policy.tool(call.server.as_deref(), &call.tool);
    let levels = policy.levels(&call.caller, &tool, disk);
    let link = Link::parse(url.as_str()).map_err(|fault| Decision::deny(Code::Argument, fault))?;
    let host = Host::Address(address.to_canonical());
    for reading in link.readings {
        let is_named = reading.host == host || (reading.host.is_loopback() && host.is_loopback());
        let at_address = Location { host: host.clone(), ..reading };
        // A rule such as `*` with exceptions is about names, and the name has passed it.
        let by_number = |rule: &&Rule<LocationPattern>| {
            rule.pattern.names_addresses()
                && rule.matches(&at_address, Breadth::Broad, levels.scene)
        };
        let denial = levels.all().find_map(|rules| rules.fetch.deny.rules().iter().find(by_number));
        let rule = denial.map(|rule| rule.label.origin.clone());
        let mut grants = levels.top.fetch.allow.iter().chain(extra);
        let is_granted =
            grants.any(|list| list.find(&at_address, Breadth::Narrow, levels.scene).is_some());
        let (code, what) = match rule {
            _ if is_named => continue,
            Some(_) => (Code::Rule, "an address that the policy denies"),
            None if is_private(address) && !is_granted => {
                (Code::Unlisted, "a private address that no `fetch` rule names")
            }
            None => continue,
        };
        let reason = format!("{} leads to {what}", quote(url.host_str().unwrap_or_default()));
        let target = address.to_string();
        let effect =
            Effect { verb: Verb::Fetch, target, verdict: Verdict::Deny, rule: rule.clone() };
        return Err(Decision { effects: vec![effect], rule, ..Decision::deny(code, reason) });
    }
    Ok(())
}

impl Judge<'_> {
    /// The tool is given the URL as it was parsed, so that it has less to disagree about.
    pub(super) fn url_argument(&mut self, text: &mut String) {
        if let Some(url) = self.fetch(text) {
            *text = url.into();
        }
    }

    pub(super) fn fetch(&mut self, text: &str) -> Option<Url> {
        let link = Link::parse(text).map_err(|fault| self.findings.reject(fault)).ok()?;
        let rulings = link.readings.iter().map(|reading| self.levels.judge(|r| &r.fetch, reading));
        let ruling = rulings.reduce(Ruling::stricter)?;
        if link.ambiguous {
            let advice =
                "write it with a plain host: no user name, backslash, escape or unusual number";
            self.findings.undetermined(format!(
                "{} could lead to more than one host; {advice}",
                quote(text)
            ));
        }
        let is_private = link.readings.iter().any(|reading| reading.host.is_private());
        let subject = || match ruling.basis {
            Basis::Unlisted(_) if is_private => format!("{}, a private address,", quote(text)),
            _ => quote(text),
        };
        self.findings.effect_described(Verb::Fetch, link.url.to_string(), ruling, subject);
        // Some readings of the text as it was written do not follow from the parsed URL.
        if self.findings.keeps_all && text != link.url.as_str() {
            let known = Link::parse(link.url.as_str()).map(|link| link.normal_forms());
            let known = known.unwrap_or_default();
            for (_, url) in link.normal_forms().into_iter().filter(|form| !known.contains(form)) {
                self.findings.reach(Verb::Fetch, || url);
            }
        }
        self.reaches_out(Verb::Fetch, link.url.as_str());
        Some(link.url)
    }
}
