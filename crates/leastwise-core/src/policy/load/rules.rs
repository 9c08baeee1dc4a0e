//! Reads `allow`, `ask` and `deny` tables.

use std::collections::HashSet;

use leastwise_shell::RunPattern;

use super::{Context, Node};
use crate::Verdict;
use crate::rules::{
    AddressPattern, Label, Lists, LocationPattern, NamePattern, Overlap, PathPattern, Pattern,
    Rule, Rules, TablePattern, TextPattern, UsePattern,
};

pub(super) const VERBS: [&str; 13] = [
    "read", "write", "files", "delete", "run", "push", "env", "email", "fetch", "query", "modify",
    "use", "text",
];
pub(super) const LONG_FORM: [&str; 3] = ["pattern", "except", "reason"];
const TABLES: [(&str, Verdict); 3] =
    [("allow", Verdict::Allow), ("ask", Verdict::Ask), ("deny", Verdict::Deny)];

/// Turns one pattern's text into the patterns that it stands for.
type Parse<'a, P> = &'a dyn Fn(&str) -> Result<Vec<P>, String>;

pub(super) fn has_rules(owner: Node) -> bool {
    TABLES.iter().any(|(name, _)| owner.get(name).is_some())
}

/// The three tables that stand in `owner`.
pub(super) fn read(owner: Node, context: Context) -> Rules {
    let mut rules = Rules::default();
    for (name, verdict) in TABLES {
        for list in
            owner.get(name).into_iter().flat_map(|table| table.expect_keys(&VERBS).entries())
        {
            read_verb(list, verdict, &mut rules, context);
        }
    }
    warn_of_shadows(owner);
    rules
}

fn read_verb(list: Node, verdict: Verdict, rules: &mut Rules, context: Context) {
    let path = |text: &str| PathPattern::parse(text, context.anchors);
    let lifted = |text: &str| PathPattern::parse_exception(text, context.anchors);
    let except: Parse<_> = if verdict == Verdict::Allow { &path } else { &lifted };
    let run = |text: &str| {
        let anchored =
            |pattern: RunPattern| pattern.anchored(context.anchors.root, context.anchors.home);
        Ok(RunPattern::parse(text, context.programs)?.into_iter().map(anchored).collect())
    };
    match list.key {
        "read" => add(list, verdict, &mut rules.read, &path, except),
        "write" => add(list, verdict, &mut rules.write, &path, except),
        "files" => {
            let both = read_list(list, &path, except);
            rules.read.list_mut(verdict).extend(both.clone());
            rules.write.list_mut(verdict).extend(both);
        }
        "run" => add(list, verdict, &mut rules.run, &run, &run),
        "push" => add_simple(list, verdict, &mut rules.push, NamePattern::branch),
        "env" => add_simple(list, verdict, &mut rules.env, NamePattern::variable),
        "email" => add_simple(list, verdict, &mut rules.email, AddressPattern::parse),
        "fetch" => add_simple(list, verdict, &mut rules.fetch, LocationPattern::parse),
        "query" => add_simple(list, verdict, &mut rules.query, TablePattern::parse),
        "modify" => add_simple(list, verdict, &mut rules.modify, TablePattern::parse),
        "use" => add_simple(list, verdict, &mut rules.uses, UsePattern::parse),
        verb @ ("text" | "delete") if verdict == Verdict::Allow => {
            list.key_error(format!("`{verb}` cannot allow anything"), "move it to `ask` or `deny`");
        }
        "delete" => add(list, verdict, &mut rules.delete, &path, except),
        "text" => add_simple(list, verdict, &mut rules.text, TextPattern::parse),
        _ => {}
    }
}

fn add_simple<P: Pattern + Clone>(
    list: Node,
    verdict: Verdict,
    lists: &mut Lists<P>,
    parse: fn(&str) -> Result<P, String>,
) {
    let parse = |text: &str| parse(text).map(|pattern| vec![pattern]);
    add(list, verdict, lists, &parse, &parse);
}

pub(super) fn add<P: Pattern + Clone>(
    list: Node,
    verdict: Verdict,
    lists: &mut Lists<P>,
    parse: Parse<P>,
    parse_exception: Parse<P>,
) {
    // Made even if it stays empty: an empty `allow` permits nothing.
    lists.list_mut(verdict).extend(read_list(list, parse, parse_exception));
}

fn read_list<P: Pattern + Clone>(
    list: Node,
    parse: Parse<P>,
    parse_exception: Parse<P>,
) -> Vec<Rule<P>> {
    let mut rules = Vec::new();
    for item in list.list() {
        let long_form = item.is_table().then(|| item.expect_keys(&LONG_FORM));
        let pattern = long_form.map_or(Some(item), |rule| rule.require("pattern", "\"...\""));
        let Some((pattern, text)) = pattern.and_then(|node| Some((node, node.string()?))) else {
            continue;
        };
        let is_regex = list.key == "text";
        let own = patterns(pattern, is_regex, parse);
        let mut except = Vec::new();
        for exception in item.get("except").into_iter().flat_map(Node::list) {
            let lifted = patterns(exception, is_regex, parse_exception);
            let overlap =
                own.iter().flat_map(|own| lifted.iter().map(|lifted| own.overlap(lifted))).max();
            if exception.text() == Some(text) || overlap == Some(Overlap::Covered) {
                exception
                    .error("this rule can never match", "its exception covers the whole pattern");
            } else if overlap == Some(Overlap::None) {
                exception.error(
                    "this exception can never match",
                    "write it from the root, as the pattern is",
                );
            }
            except.extend(lifted);
        }
        let reason = item.get("reason").and_then(Node::string).map(Into::into);
        let label = Label { origin: pattern.origin(), text: text.into(), reason };
        for pattern in own {
            rules.push(Rule { pattern, except: except.clone(), label: label.clone() });
        }
    }
    rules
}

fn patterns<P>(node: Node, is_regex: bool, parse: Parse<P>) -> Vec<P> {
    let checked = |text: &str| {
        if text.trim() != text && !is_regex {
            return Err("remove the space around it".into());
        }
        parse(text)
    };
    let fault = |hint| node.error("this pattern can never match", hint);
    node.string().and_then(|text| checked(text).map_err(fault).ok()).unwrap_or_default()
}

/// The strictest list wins, which surprises those who expect the more specific or the later one.
fn warn_of_shadows(owner: Node) {
    let mut stricter = HashSet::new();
    for (name, _) in TABLES.into_iter().rev() {
        let lists = owner.get(name).filter(|table| table.is_table()).map(Node::entries);
        let mut own = Vec::new();
        for list in lists.into_iter().flatten().filter(|list| VERBS.contains(&list.key)) {
            for item in list.list().into_iter().filter(|item| !item.is_table()) {
                let Some(text) = item.text() else { continue };
                let verb = if matches!(list.key, "read" | "write") { "files" } else { list.key };
                if stricter.contains(&(list.key, text)) || stricter.contains(&(verb, text)) {
                    let hint = "a stricter table lists the same pattern, and the strictest wins";
                    item.warn("this rule never decides anything", hint);
                }
                own.push((list.key, text));
            }
        }
        stricter.extend(own);
    }
}
