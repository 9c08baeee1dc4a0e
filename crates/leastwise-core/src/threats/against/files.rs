//! The files that a policy names: whether they changed, and whether they are still protected.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use leastwise_shell::Entry;

use super::settings::{Values, document};
use super::{Finding, Pair, Scope};
use crate::policy::{Node, RecordSource, SecretSource};
use crate::threats::answers::code;
use crate::threats::probe::Aim;
use crate::threats::{Court, Line, listed};
use crate::{Policy, Verb};

/// Files that self-protection no longer hides. Each counts only if a call can then read it.
pub(super) fn unprotected(Pair { old, new, .. }: Pair) -> Vec<Finding> {
    fn private(policy: &Policy) -> BTreeSet<&PathBuf> {
        let secrets = policy.secrets().iter().filter_map(|secret| match &secret.source {
            SecretSource::File(path) => Some(path),
            _ => None,
        });
        let records = policy.records.values().filter_map(|record| match &record.source {
            RecordSource::File(path) => Some(path),
            RecordSource::Lookup(_) => None,
        });
        secrets.chain(records).collect()
    }
    let finding = |path: &&PathBuf| {
        let shown = path.strip_prefix(new.root()).unwrap_or(path).display();
        let line = Line::new(format!(
            "`{shown}` is no longer named as a secret or record file, so it is not protected"
        ));
        let aims =
            [Verb::Read, Verb::Write].map(|verb| Aim::Effect(verb, path.to_string_lossy().into()));
        Scope::default().finds(line, aims.into())
    };
    private(old).difference(&private(new)).map(finding).collect()
}

/// Files that both policies read from the same place, so that an edit inside them cannot show.
pub(super) fn uncompared(Pair { old, .. }: Pair, court: &dyn Court) -> Vec<Line> {
    let folder = old.places.policy.parent().filter(|folder| *folder != old.base());
    let has_copy = |name: &Path| {
        folder.is_some_and(|own| matches!(court.disk().entry(&own.join(name)), Ok(Entry::File)))
    };
    let names = old
        .parts()
        .iter()
        .skip(1)
        .map(|part| part.path.strip_prefix(old.base()).unwrap_or(&part.path));
    let names = listed(
        names
            .filter(|name| name.is_absolute() || !has_copy(name))
            .map(|name| code(&name.to_string_lossy())),
    );
    let line = Line::unknown(format!(
        "whether {names} changed inside, as the old policy has no copy of its own beside it"
    ));
    (!names.is_empty()).then_some(line).into_iter().collect()
}

/// Lists of files are compared by what the files hold, whatever their names.
pub(super) fn listed_files(pair: Pair, path: &[&str], values: Values) -> Option<String> {
    let (mut old, mut new) = (hashes(pair.old, values.old), hashes(pair.new, values.new));
    let ["engines", language] = path else {
        return (old != new).then(|| {
            "Programs are described differently, so a command may show fewer effects".into()
        });
    };
    old.sort();
    new.sort();
    // A language that was not in use can only narrow, unless it joins a bundle's rules.
    let joins = *language == "rego"
        && document(pair.old).top().get("engines").is_some_and(|e| e.get("bundle").is_some());
    (old != new && (!old.is_empty() || joins)).then(|| match new.is_empty() {
        true => format!("The `{language}` rules no longer apply"),
        false => format!("The `{language}` rules have changed, and may stop less"),
    })
}

pub(super) fn bundle(pair: Pair, values: Values) -> Option<String> {
    let named = |policy: &Policy, node: Option<Node>| {
        let parts = [
            node.filter(|node| !node.is_table()),
            node.and_then(|n| n.get("file")),
            node.and_then(|n| n.get("key")),
        ];
        parts.map(|node| hashes(policy, node))
    };
    let members = |node: Option<Node>| -> BTreeSet<String> {
        let nodes = node
            .into_iter()
            .flat_map(|node| if node.is_table() { node.entries() } else { vec![node] });
        nodes.map(|node| format!("{}={:?}", node.key, node.json())).collect()
    };
    let is_same = members(values.old) == members(values.new)
        && named(pair.old, values.old) == named(pair.new, values.new);
    (!is_same).then(|| "The bundle has changed, and its rules may stop less".into())
}

fn hashes(policy: &Policy, names: Option<Node>) -> Vec<String> {
    let hash = |name: &str| {
        let is_named = |path: &Path| {
            name.strip_prefix("~/")
                .map_or(path == policy.base().join(name), |rest| path.ends_with(rest))
        };
        let part = policy.parts().iter().skip(1).find(|part| is_named(&part.path));
        part.map_or(name, |part| &part.hash).to_owned()
    };
    names.into_iter().flat_map(Node::one_or_more).filter_map(Node::text).map(hash).collect()
}
