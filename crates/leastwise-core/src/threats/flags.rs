//! Arrangements that deserve a look, and what the policy as a whole cannot tell.

use std::collections::{BTreeMap, BTreeSet};

use super::answers::code;
use super::names::{self, Deed};
use super::probe::Aim;
use super::subject::Subject;
use super::{Flag, Line, Witness, listed};
use crate::{Policy, Verb, Verdict};

pub(super) fn raise(subjects: &[Subject]) -> Vec<Flag> {
    let unasked: Vec<&Subject> =
        subjects.iter().filter(|one| one.confirm().is_none() && !one.is_shut()).collect();
    let interpreter = |subject: &&Subject| {
        let line = subject.unconfined()?;
        Some(Line { text: format!("in `{}`, {}", subject.title(), line.text), ..line })
    };
    let kinds = [
        (
            "interpreter_outside_sandbox",
            "Interpreter outside the sandbox",
            unasked.iter().filter_map(interpreter).collect(),
        ),
        ("exfiltration", "Private data, untrusted input and a way out", exfiltration(&unasked)),
        (
            "flow_unguarded",
            "A consequential tool that data flow does not guard",
            unasked.iter().filter_map(super::flow::unguarded).collect(),
        ),
        (
            "shared_credential",
            "Shared credential with no ownership check",
            shared_credentials(&unasked),
        ),
        (
            "picks_principal",
            "An argument picks a user or tenant",
            subjects.iter().flat_map(parties).collect(),
        ),
        (
            "confirms_read",
            "Confirmation on a plain read",
            subjects.iter().filter_map(confirmed_read).collect(),
        ),
    ];
    let mut seen = BTreeSet::new();
    let flags = kinds.into_iter().flat_map(|(kind, title, lines): (_, _, Vec<Line>)| {
        lines.into_iter().map(move |line| Flag { kind, title, line: line.capitalised() })
    });
    flags.filter(|flag| seen.insert(flag.line.sentence())).collect()
}

fn shared_credentials(subjects: &[&Subject]) -> Vec<Line> {
    let mut servers: BTreeMap<(&str, String), Vec<&Subject>> = BTreeMap::new();
    for subject in subjects.iter().filter(|one| !one.checks_ownership()) {
        let is_confined = subject.reach(Verb::Use).is_some() && subject.wide(Verb::Use).is_none();
        if let Some((server, shared)) =
            subject.tool.server.zip(subject.shared_credential()).filter(|_| !is_confined)
        {
            servers.entry((&server.name, shared)).or_default().push(subject);
        }
    }
    let line = |((server, shared), tools): ((&str, String), Vec<&Subject>)| {
        let names = listed(tools.iter().map(|tool| code(tool.tool.name)));
        let text = format!(
            "every user reaches `{server}` with {shared}, and nothing ties {names} to what they own; \
            add a `record`, `bind` or `returns`"
        );
        let line = Line::new(text).at(tools.iter().flat_map(|tool| tool.origins()));
        line.shown_by(tools.first().map_or(Err(""), |tool| tool.witness([Aim::Any])))
    };
    servers.into_iter().map(line).collect()
}

fn parties(subject: &Subject) -> Vec<Line> {
    let picking = subject.free_args().filter(|arg| names::party(&arg.name()).is_some());
    picking
        .map(|arg| {
            let text = format!(
                "the model chooses `{}` of `{}`; `bind` it, or make it a `record`",
                arg.name(),
                subject.title()
            );
            let line = Line::new(text).at([&arg.origin]);
            if subject.confirm().is_some() {
                line
            } else {
                line.shown_by(subject.witness_with(arg, "globex"))
            }
        })
        .collect()
}

fn confirmed_read(subject: &Subject) -> Option<Line> {
    // A fetch or a command can carry data out.
    let is_plain = subject.only_reads()
        && [Verb::Fetch, Verb::Run].iter().all(|verb| subject.reach(*verb).is_none());
    let origin = subject.confirm().filter(|_| is_plain)?;
    let text = format!(
        "`{}` only reads, and needless prompts teach people to approve unread",
        subject.title()
    );
    Some(Line::new(text).at([origin]))
}

fn exfiltration(subjects: &[&Subject]) -> Vec<Line> {
    let profiles: BTreeSet<Option<&str>> = subjects.iter().map(|subject| subject.profile).collect();
    let line = |profile: Option<&str>| {
        let tools = || subjects.iter().filter(move |subject| subject.profile == profile);
        let is_private = |one: &&&Subject| {
            let is_guarded = one.checks_ownership()
                || one.tool.entries.iter().any(|entry| !entry.scopes.is_empty());
            let is_public = one.reach(Verb::Fetch).is_some() && !is_guarded;
            one.can(Verb::Read) || one.can(Verb::Query) || (one.brings_text() && !is_public)
        };
        let private =
            tools().find(|one| one.is_marked_private()).or_else(|| tools().find(is_private))?;
        let untrusted = tools()
            .find(|one| one.is_marked_untrusted() || one.can(Verb::Fetch))
            .unwrap_or(private);
        let (exit, way, witness) =
            tools().find_map(|one| way_out(one).map(|(way, witness)| (one, way, witness)))?;
        let place = profile.map(|name| format!("in the profile `{name}`, ")).unwrap_or_default();
        let text = format!(
            "{place}`{}` reads private data, `{}` brings in text that others wrote, and `{}` {}",
            private.title(),
            untrusted.title(),
            exit.title(),
            way.text
        );
        Some(Line { at: way.at, ..Line::new(text) }.shown_by(witness))
    };
    profiles.into_iter().filter_map(line).collect()
}

/// How a tool could carry data to a place that an attacker picks.
fn way_out(subject: &Subject) -> Option<(Line, Result<Witness, &'static str>)> {
    for (verb, way) in [(Verb::Email, "can mail anyone"), (Verb::Fetch, "can reach any host")] {
        let Some(grant) = subject.wide(verb).filter(|_| !subject.is_traced(Some(verb))) else {
            continue;
        };
        let witness = subject.witness_of_wide(verb);
        // A shell needs a program that can make the request.
        if subject.reach(Verb::Run).is_none() || witness.is_ok() || !subject.opaque().is_empty() {
            return Some((Line::new(way).at([&grant.origin]), witness));
        }
    }
    if let Some(line) = subject.unconfined() {
        let witness = line.witness.ok_or(line.no_witness.unwrap_or_default());
        return Some((
            Line { at: line.at, ..Line::new("runs programs that can reach any host") },
            witness,
        ));
    }
    let is_aimed =
        [Verb::Email, Verb::Fetch, Verb::Use].iter().any(|verb| subject.reach(*verb).is_some());
    let has_room = subject.takes_anything() || subject.free_args().next().is_some();
    (subject.deed() == Some(Deed::Sends) && !is_aimed && has_room && !subject.is_traced(None)).then(
        || {
            (
                Line::new("by its name sends, and no rule says where").at(subject.origins()),
                subject.witness([Aim::Any]),
            )
        },
    )
}

pub(super) fn unknowns(policy: &Policy) -> Vec<Line> {
    let mut texts = super::flow::unknowns(policy);
    if policy.engine_settings().is_some() {
        texts.push("how far the engines narrow this. The limits shown are the TOML's; each witness passed the engines too".into());
    }
    if let Some(host) = policy.layers.host {
        texts.push(format!("what {}'s tools for plans, subagents and web search do. They are allowed, and not listed here", host.title()));
    }
    if policy.otherwise == Verdict::Ask {
        texts.push("what a person will approve. With `otherwise = \"ask\"`, any undeclared tool and any effect that no rule denies can be put to them".into());
    }
    if policy.approvals().forms {
        texts.push("whether a person fills in the client's forms. With `forms = true`, accepting one approves a call".into());
    }
    let gaps = listed(&policy.sandbox.accept_missing);
    if !gaps.is_empty() {
        texts.push(format!("how much of the sandbox a machine has, as it may run without {gaps}"));
    }
    let servers = policy.servers().iter().chain(policy.standalone_servers());
    let servers: Vec<_> =
        servers.filter(|server| !server.is_api() && policy.layers.host.is_none()).collect();
    if !servers.is_empty() {
        let rest = if policy.otherwise == Verdict::Ask { "asks" } else { "is denied" };
        let names = listed(servers.iter().map(|server| code(&server.name)));
        texts.push(format!("which other tools are offered by {names}, as no server was started. A call of an unlisted one {rest}"));
    }
    let lists = servers.iter().filter(|server| server.lists_resources() || server.lists_prompts());
    let lists = listed(lists.map(|server| code(&server.name)));
    if !lists.is_empty() {
        texts.push(format!(
            "what is in the resources and prompts of {lists}, which every profile may read"
        ));
    }
    texts.into_iter().map(|text: String| Line::unknown(text)).collect()
}
