//! The patterns that could be granted for a host, a recipient, a branch or another name.

use leastwise_core::{Principal, Verb};
use url::{Host, Url};

use super::need::{Rung, UNWRITABLE, is_literal, segment};

const BRANCHES_FOR_PREFIX: usize = 2;
const RECIPIENTS_FOR_DOMAIN: usize = 3;

/// Anybody can get an address at these.
const PUBLIC_MAIL: [&str; 16] = [
    "163.",
    "aol.",
    "fastmail.",
    "gmail.",
    "gmx.",
    "googlemail.",
    "hotmail.",
    "icloud.",
    "live.",
    "mail.",
    "outlook.",
    "proton",
    "qq.",
    "web.",
    "yahoo.",
    "yandex.",
];

/// A variable whose name holds one of these can make an allowed program run any other.
const STEERING: [&str; 17] = [
    "ASKPASS",
    "BASH",
    "CONFIG",
    "DYLD_",
    "EDITOR",
    "GIT_",
    "LD_",
    "LEASTWISE_",
    "OPT",
    "PAGER",
    "PATH",
    "PROXY",
    "RUNNER",
    "SHELL",
    "SSH",
    "STARTUP",
    "WRAPPER",
];
const STEERING_NAMES: [&str; 6] = ["CC", "ENV", "HOME", "IFS", "PS4", "VISUAL"];

pub(super) fn ladder(
    verb: Verb,
    target: &str,
    principal: &Principal,
) -> Result<Vec<Rung>, &'static str> {
    let ladder = match verb {
        Verb::Fetch => fetch(target),
        Verb::Use => {
            let names = target.split('/').map(|name| segment(name, principal));
            names.collect::<Option<Vec<_>>>().map(|names| vec![Rung::exact(names.join("/"))])
        }
        _ if !is_literal(target) => None,
        Verb::Email => Some(email(target)),
        Verb::Push => Some(push(target)),
        Verb::Env => Some(vec![variable(target)]),
        Verb::Modify => Some(vec![Rung::exact(target).warning("this includes deleting every row")]),
        _ => Some(vec![Rung::exact(target)]),
    };
    ladder.ok_or(UNWRITABLE)
}

/// The host, then ever longer paths on it.
fn fetch(target: &str) -> Option<Vec<Rung>> {
    let url = Url::parse(target).ok()?;
    let host = url.host_str().filter(|host| is_literal(host))?;
    let authority = url.port().map_or(host.into(), |port| format!("{host}:{port}"));
    let mut pattern = format!("{}://{authority}", url.scheme());
    let is_web = matches!(url.scheme(), "http" | "https");
    let mut ladder = vec![Rung::exact(if is_web { &authority } else { &pattern })];
    let names = url.path_segments().into_iter().flatten();
    for name in names.take_while(|name| is_literal(name) && !name.contains('%')) {
        pattern = format!("{pattern}/{name}");
        ladder.push(Rung::exact(&pattern));
    }
    // Cloud metadata services answer at such addresses.
    let is_inward = match url.host()? {
        Host::Ipv4(address) => !address.is_loopback(),
        Host::Ipv6(address) => !address.is_loopback(),
        Host::Domain(name) => name.starts_with("metadata"),
    };
    let mark = |rung: Rung| rung.broad("a bare address may be a service inside your network");
    Some(if is_inward { ladder.into_iter().map(mark).collect() } else { ladder })
}

fn email(address: &str) -> Vec<Rung> {
    let (user, domain) = address.rsplit_once('@').unwrap_or_default();
    let is_public = PUBLIC_MAIL.iter().any(|start| domain.starts_with(start));
    let user = user.split('+').next().unwrap_or(user);
    let everyone = Rung::general(format!("*@{domain}"), RECIPIENTS_FOR_DOMAIN, user)
        .warning("this is everyone who has, or can get, an address there");
    Some(everyone).filter(|_| !is_public).into_iter().chain([Rung::exact(address)]).collect()
}

fn push(branch: &str) -> Vec<Rung> {
    let prefix = |(prefix, rest)| Rung::general(format!("{prefix}/*"), BRANCHES_FOR_PREFIX, rest);
    let shared = branch.rsplit_once('/').filter(|(prefix, _)| !prefix.starts_with("refs"));
    shared.map(prefix).into_iter().chain([Rung::exact(branch)]).collect()
}

fn variable(name: &str) -> Rung {
    let (rung, upper) = (Rung::exact(name), name.to_ascii_uppercase());
    let is_in_name = |part: &&str| match part.ends_with('_') {
        true => upper.starts_with(part),
        false => upper.contains(part),
    };
    match &*upper {
        // Only Python heeds it, and Python can already do anything.
        "PYTHONPATH" => rung,
        _ if STEERING_NAMES.contains(&&*upper) || STEERING.iter().any(is_in_name) => {
            rung.broad("it can make an allowed program run any other")
        }
        _ => rung,
    }
}
