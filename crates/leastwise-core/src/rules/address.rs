//! The patterns of `email` rules. Their target is an address in lower case.

use leastwise_shell::Breadth;
use wildmatch::WildMatch;

use super::extent::{Extent, glob_covers, globs_are_apart, sample};
use super::segments::is_literal;
use super::{Pattern, Scene};
use crate::email;

#[derive(Clone)]
pub(crate) struct AddressPattern {
    user: WildMatch,
    untagged: WildMatch,
    domain: WildMatch,
}

impl AddressPattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (user, domain) = match text.split_once('@') {
            Some(("", domain)) => return Err(format!("write `*@{domain}` for everyone there")),
            Some(parts) => parts,
            None if text == "*" => (text, text),
            None => return Err(format!("write `*@{text}` for everyone there")),
        };
        let sample = format!("{user}@{domain}").replace(['*', '?'], "a");
        let is_bare = !sample.contains(['<', '{', '}']) && email::mailbox(&sample).is_ok();
        let domain = email::ascii_domain(domain).filter(|_| is_bare);
        let domain = domain.ok_or("write one bare address, such as `ana@corp.example`")?;
        let user = user.to_ascii_lowercase();
        // `*+spam` is about the tag, and would mean everyone without it.
        let untagged = WildMatch::new(if is_literal(&user) { untagged(&user) } else { &user });
        Ok(Self { user: WildMatch::new(&user), untagged, domain: WildMatch::new(&domain) })
    }
}

fn untagged(user: &str) -> &str {
    user.split_once('+').map_or(user, |(user, _)| user)
}

impl Pattern for AddressPattern {
    type Target = str;

    fn key(&self) -> Option<String> {
        let (user, domain) = (self.user.pattern(), self.domain.pattern());
        let user = if is_literal(&user) { untagged(&user) } else { "" };
        is_literal(&domain).then(|| format!("{user}@{domain}"))
    }

    fn keys(address: &str, each: &mut dyn FnMut(&str)) {
        let (user, domain) = address.rsplit_once('@').unwrap_or_default();
        each(&format!("{}@{domain}", untagged(user)));
        each(&format!("@{domain}"));
    }

    fn matches(&self, address: &str, breadth: Breadth, _: Scene) -> bool {
        let (user, domain) = address.rsplit_once('@').unwrap_or_default();
        let ignoring_tags = || breadth == Breadth::Broad && self.untagged.matches(untagged(user));
        self.domain.matches(domain) && (self.user.matches(user) || ignoring_tags())
    }
}

impl Extent for AddressPattern {
    fn covers(&self, other: &Self, breadth: Breadth) -> bool {
        glob_covers(&self.domain, &other.domain)
            && glob_covers(&self.user, &other.user)
            && (breadth == Breadth::Narrow || glob_covers(&self.untagged, &other.untagged))
    }

    fn is_apart_from(&self, other: &Self) -> bool {
        let are_named = [self, other].iter().all(|one| is_literal(&one.user.pattern()));
        globs_are_apart(&self.domain, &other.domain)
            || (are_named && self.untagged.pattern() != other.untagged.pattern())
    }

    fn is_exact(&self) -> bool {
        self.user.pattern() == "*"
    }

    fn is_everything(&self) -> bool {
        is_open_ended(&self.domain.pattern())
    }

    fn examples(&self) -> Vec<String> {
        let domain = match self.domain.pattern() {
            any if any == "*" => "attacker.example".into(),
            some => sample(&some),
        };
        let user = sample(&self.user.pattern());
        vec![format!("{user}@{domain}"), format!("{user}+tag@{domain}")]
    }
}

/// Whether anyone can register a domain that matches, as with `*.com` and `*corp.example`.
fn is_open_ended(domain: &str) -> bool {
    let Some((_, fixed)) = domain.rsplit_once(['*', '?']) else { return false };
    fixed.matches('.').count() < 2
}
