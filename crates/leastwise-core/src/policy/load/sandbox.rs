//! Reads `[sandbox]`.

use wildmatch::WildMatch;

use super::rules::add;
use super::{Context, Node, suggest};
use crate::Verdict;
use crate::rules::{LocationPattern, PathPattern};
use crate::sandbox::{GROUPS, Group, Settings};

pub(super) const KEYS: [&str; 7] =
    ["read", "write", "fetch", "env", "timeout", "max_output", "accept_missing"];

pub(super) fn read(table: Option<Node>, context: Context) -> Settings {
    let mut settings = Settings::default();
    let Some(table) = table.map(|table| table.expect_keys(&KEYS)) else { return settings };
    let items = |key| table.get(key).into_iter().flat_map(Node::list);

    let path = |text: &str| match group(text)? {
        Some(_) => Ok(Vec::new()),
        None => PathPattern::parse(text, context.anchors),
    };
    for (key, lists) in [("read", &mut settings.read), ("write", &mut settings.write)] {
        table.get(key).into_iter().for_each(|list| add(list, Verdict::Allow, lists, &path, &path));
        let texts = items(key).filter_map(|item| item.get("pattern").unwrap_or(item).text());
        let groups = texts.filter_map(|text| group(text).ok()?);
        settings.groups.extend(groups.map(|group| (group, key == "write")));
    }
    let location = |text: &str| {
        let hosts = group(text)?.map_or(vec![text], |group| group.hosts.into());
        hosts.into_iter().map(LocationPattern::parse).collect()
    };
    if let Some(list) = table.get("fetch") {
        add(list, Verdict::Allow, &mut settings.fetch, &location, &location);
    }

    settings.env = items("env").filter_map(|item| item.parsed("variable name", variable)).collect();
    settings.timeout = table.get("timeout").and_then(Node::duration);
    settings.max_output = table.get("max_output").and_then(Node::size);
    let gaps = Settings::GAPS.map(|gap| (gap, gap));
    settings.accept_missing =
        items("accept_missing").filter_map(|item| item.choice("layer", &gaps)).collect();
    settings
}

fn group(text: &str) -> Result<Option<&'static Group>, String> {
    if !text.starts_with('@') {
        return Ok(None);
    }
    let names: Vec<&str> = GROUPS.iter().map(|group| group.name).collect();
    GROUPS.iter().find(|group| group.name == text).map(Some).ok_or_else(|| suggest(text, &names))
}

fn variable(text: &str) -> Result<WildMatch, String> {
    if !text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_*".contains(&byte)) {
        return Err("write a name, such as `CI` or `RUST_*`; its value is the gate's own".into());
    }
    Ok(WildMatch::new(text))
}
