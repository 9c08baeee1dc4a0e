//! Our entries among an agent's hooks.

use serde_json::{Value, json};

use super::document::Document;
use super::server::is_this_program;

/// An event's name, and an item of its list: a handler, or a group of them under `hooks`.
pub type Entry = (String, Value);

/// The words of a handler's command, if it runs `leastwise hook`.
fn own_command(handler: &Value) -> Option<Vec<String>> {
    let words = shlex::split(handler.get("command")?.as_str()?)?;
    (is_this_program(words.first()?) && words.iter().any(|word| word == "hook")).then_some(words)
}

pub fn handlers(item: &Value) -> &[Value] {
    item.get("hooks").and_then(Value::as_array).map_or(std::slice::from_ref(item), Vec::as_slice)
}

/// Those that are ours, without any other handler that shares a group with them.
pub fn own(settings: &Value) -> Vec<Entry> {
    let reduce = |(event, _, item): (&String, usize, &Value)| {
        let own: Vec<_> = handlers(item).iter().filter(|one| own_command(one).is_some()).collect();
        let mut item = own.first().map(|_| item.clone())?;
        if let Some(group) = item.get_mut("hooks") {
            *group = json!(own);
        }
        Some((event.clone(), item))
    };
    items(settings).filter_map(reduce).collect()
}

/// The words of each of our commands.
pub fn commands(settings: &Value) -> Vec<Vec<String>> {
    items(settings).flat_map(|(.., item)| handlers(item)).filter_map(own_command).collect()
}

/// Makes ours exactly `wanted`. The answer is `None` if the settings have another form than the
/// agent's.
pub fn set(document: &mut Document, wanted: &[Entry]) -> Option<()> {
    let settings = document.value();
    let present = own(&settings);
    if present.len() == wanted.len() && wanted.iter().all(|entry| present.contains(entry)) {
        return Some(());
    }
    // From the end, so that the indexes hold.
    for (event, index, item) in items(&settings).collect::<Vec<_>>().into_iter().rev() {
        let all = handlers(item).iter().enumerate();
        let own: Vec<_> = all.filter(|(_, one)| own_command(one).is_some()).collect();
        if !own.is_empty() && own.len() == handlers(item).len() {
            document.remove_item(&["hooks", event], index)?;
            continue;
        }
        for (place, _) in own.into_iter().rev() {
            document.remove_item(&["hooks", event, &index.to_string(), "hooks"], place)?;
        }
    }
    for (event, item) in wanted {
        let settings = document.value();
        match settings.get("hooks").map(|events| events.get(event)) {
            None => document.set(&[], "hooks", Some(&json!({ event: [item] }))),
            Some(None) => document.set(&["hooks"], event, Some(&json!([item]))),
            Some(Some(_)) => document.push_item(&["hooks", event], item),
        }?;
    }
    Some(())
}

/// Takes ours back to what they were in `before`, and drops the lists that were made for them.
pub fn restore(document: &mut Document, before: &Value) -> Option<()> {
    let used: Vec<_> = own(&document.value()).into_iter().map(|(event, _)| event).collect();
    set(document, &own(before))?;
    let (settings, was) = (document.value(), before.get("hooks"));
    for event in &used {
        let is_empty =
            settings.get("hooks").and_then(|events| events.get(event)) == Some(&json!([]));
        if is_empty && was.and_then(|events| events.get(event)).is_none() {
            document.set(&["hooks"], event, None)?;
        }
    }
    if was.is_none() && document.value().get("hooks") == Some(&json!({})) {
        document.set(&[], "hooks", None)?;
    }
    Some(())
}

fn items(settings: &Value) -> impl Iterator<Item = (&String, usize, &Value)> {
    let events = settings.get("hooks").and_then(Value::as_object).into_iter().flatten();
    events.flat_map(|(event, list)| {
        let items = list.as_array().into_iter().flatten().enumerate();
        items.map(move |(index, item)| (event, index, item))
    })
}
