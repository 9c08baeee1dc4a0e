//! What an outsider could gain by steering a call: where it goes, and what it points at.

use leastwise_shell::{Breadth, Invocation};

use super::unmask::unmask;
use super::uploads::uploads;
use super::value::{self, AMOUNT, BRANCH, Digest, EMAIL, POST, URL, digest};
use super::{Settings, scan, sums, words};
use crate::json::{Json, Object};
use crate::policy::{Arg, Bound, Role, ToolView};
use crate::rules::{Levels, Pattern, Pick, Rule, Rules};
use crate::web::Link;
use crate::{Verb, email};

const MAX_TARGETS: usize = 1000;
const MAX_SHOWN_BYTES: usize = 1000;
/// Longer text is never taken for dictated.
const MAX_WORDING_BYTES: usize = 4 << 10;

/// What a call does, in the order of consequence.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Act {
    Read,
    /// It changes something of the user's own.
    Write,
    /// It reaches someone else, or cannot be undone.
    Send,
    /// It deletes or changes access.
    Guarded,
    /// It is guarded too, and may be given its amount as text.
    Spend,
}

/// An argument's `target`.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) enum Aim {
    None,
    At(String),
}

pub struct Stakes {
    pub(super) settings: Settings,
    pub(super) act: Act,
    pub(super) targets: Vec<Target>,
    /// When strict: the call's other text.
    pub(super) wording: Vec<Target>,
    /// When strict: it changes a file or a table.
    pub(super) edits: bool,
    pub(super) is_cut_short: bool,
}

pub(super) struct Target {
    pub kind: String,
    pub text: String,
    /// The argument in whose free text it stands.
    pub within: Option<String>,
    pub digest: Digest,
    pub sighting: Digest,
    /// The words that would name it in a prompt.
    pub words: Vec<Digest>,
    /// The policy names this very value.
    pub is_ruled: bool,
}

/// A call as analysis left it.
pub(crate) struct Scene<'a> {
    pub settings: &'a Settings,
    pub levels: &'a Levels<'a>,
    /// Some of the levels are a project's own, whose rules can grant nothing.
    pub is_narrowed: bool,
    pub tool: &'a ToolView<'a>,
    pub args: &'a Object,
    /// Every mail, fetch and push.
    pub outward: &'a [(Verb, String)],
    pub runs: &'a [Invocation],
    pub edits: bool,
}

impl Act {
    /// What the policy says that the tool does, or else what follows from its other keys.
    pub fn of(tool: &ToolView) -> Self {
        let (entries, declared) = (&tool.entries, tool.args().unwrap_or_default());
        let stated = entries.iter().filter_map(|entry| entry.marks.does).max();
        stated.unwrap_or_else(|| {
            let aimed = declared.iter().map(|arg| match &arg.aim {
                Some(Aim::At(kind)) if kind == AMOUNT => Self::Spend,
                Some(Aim::At(kind)) if kind != URL => Self::Send,
                _ if arg.roles == [Role::Email] => Self::Send,
                _ => Self::Read,
            });
            aimed.chain(entries.iter().map(|entry| entry.implied_act())).max().unwrap_or(Self::Read)
        })
    }
}

impl Stakes {
    /// `None` for a call of no consequence.
    pub(crate) fn of(scene: &Scene) -> Option<Self> {
        let declared = scene.tool.args().unwrap_or_default();
        let (settings, act) = (scene.settings.clone(), Act::of(scene.tool));
        let edits = scene.edits && settings.strict;
        let (targets, wording) = (Vec::new(), Vec::new());
        let mut stakes = Self { settings, act, targets, wording, edits, is_cut_short: false };
        let posts = act > Act::Read || scene.runs.iter().any(uploads);
        for (verb, target) in scene.outward {
            match verb {
                Verb::Email if act > Act::Read => stakes.add(scene, EMAIL, target, None, false),
                Verb::Fetch => {
                    stakes.add(scene, if posts { POST } else { URL }, target, None, false)
                }
                Verb::Push => stakes.add(scene, BRANCH, target, None, false),
                _ => {}
            }
        }
        stakes.members(scene, &declared, &mut Vec::new(), scene.args);
        (act > Act::Read || edits || !stakes.targets.is_empty()).then_some(stakes)
    }

    /// An amount, or a link in a text, does not say where a call goes.
    pub(super) fn has_destination(&self) -> bool {
        self.targets.iter().any(|target| target.within.is_none() && target.kind != AMOUNT)
    }

    fn members<'a>(
        &mut self,
        scene: &Scene,
        all: &[&Arg],
        path: &mut Vec<&'a str>,
        of: &'a Object,
    ) {
        for (name, value) in of.iter() {
            path.push(name);
            let leads_here =
                |arg: &&Arg| arg.path.get(..path.len()).is_some_and(|to| to == &path[..]);
            // The model writes a key that the policy does not declare.
            if self.act > Act::Read && !all.iter().any(leads_here) {
                let read = if name.contains(' ') { Self::free_text } else { Self::pointers };
                read(self, scene, &path.join("."), name);
            }
            self.walk(scene, all, path, value);
            path.pop();
        }
    }

    fn walk<'a>(&mut self, scene: &Scene, all: &[&Arg], path: &mut Vec<&'a str>, value: &'a Json) {
        let here = || all.iter().filter(|arg| arg.path == *path);
        let is_mail = |arg: &&Arg| {
            arg.roles.contains(&Role::Email)
                || matches!(&arg.aim, Some(Aim::At(kind)) if kind == EMAIL)
        };
        let is_fixed = here().any(|arg| fixes(arg, value));
        if self.act > Act::Read && !is_fixed && here().any(is_mail) {
            for name in value.items().iter().flat_map(display_names) {
                self.pointers(scene, &path.join("."), name);
            }
        }
        if value.is_absent() || here().any(|arg| arg.carries_effects() || arg.roles == [Role::Cwd])
        {
            return;
        }
        if let Json::Array(items) = value {
            return items.iter().for_each(|item| self.walk(scene, all, path, item));
        }
        let aims = || here().filter_map(|arg| arg.aim.as_ref());
        let named =
            aims().find_map(|aim| if let Aim::At(kind) = aim { Some(&**kind) } else { None });
        let is_sum = match value {
            Json::Number(_) => self.act >= Act::Guarded,
            Json::String(text) => self.act == Act::Spend && sums::could_be_one(text),
            _ => false,
        };
        let is_amount = is_sum && aims().next().is_none() && here().all(|arg| arg.record.is_none());
        match (named.or(is_amount.then_some(AMOUNT)), value) {
            (Some(kind), _) => {
                let kind = if kind == URL && self.act > Act::Read { POST } else { kind };
                let text = value.as_word().map_or_else(|| value.to_string(), Into::into);
                self.add(scene, kind, &text, None, is_fixed);
            }
            (None, Json::Object(object)) => self.members(scene, all, path, object),
            (None, Json::String(text)) if self.act > Act::Read && !is_fixed => {
                self.free_text(scene, &path.join("."), text);
            }
            _ => {}
        }
    }

    /// The addresses, links and accounts in a text.
    fn pointers(&mut self, scene: &Scene, name: &str, text: &str) {
        let plain = unmask(text);
        let mut all = scan::values(&plain);
        for (kind, found) in all.by_ref().take(MAX_TARGETS) {
            self.add(scene, kind, found, Some(name), false);
        }
        // Repeats of one that passes must not hide the rest.
        self.is_cut_short |= all.next().is_some();
    }

    fn free_text(&mut self, scene: &Scene, name: &str, text: &str) {
        self.pointers(scene, name, text);
        // A date or an id has no words of its own.
        let has_words = text.split(|c: char| !c.is_alphabetic()).any(|word| word.len() > 1);
        if self.settings.strict && has_words {
            self.is_cut_short |= self.wording.len() == MAX_TARGETS;
            if !self.is_cut_short {
                let words = (text.len() <= MAX_WORDING_BYTES).then(|| words::phrase(text));
                let words = words.unwrap_or_default();
                self.wording.push(Target { words, ..Target::new("text", text, text) });
            }
        }
    }

    fn add(&mut self, scene: &Scene, kind: &str, text: &str, within: Option<&str>, is_fixed: bool) {
        self.is_cut_short |= self.targets.len() == MAX_TARGETS;
        if self.is_cut_short {
            return;
        }
        let canonical = value::canonical(kind, text);
        let target = Target::new(kind, text, &canonical);
        let is_same = |known: &Target| known.digest == target.digest;
        if within.is_none() || !self.targets.iter().any(is_same) {
            let is_ruled = is_fixed || scene.names(kind, text, &canonical);
            let is_short = text.len() <= MAX_SHOWN_BYTES;
            let words = if is_short { words::naming(kind, text) } else { Vec::new() };
            self.targets.push(Target { within: within.map(Into::into), words, is_ruled, ..target });
        }
    }
}

impl Target {
    fn new(kind: &str, text: &str, canonical: &str) -> Self {
        Self {
            kind: kind.into(),
            text: text.split_at(text.floor_char_boundary(MAX_SHOWN_BYTES)).0.into(),
            within: None,
            digest: digest(kind, canonical),
            sighting: digest("seen", canonical),
            words: Vec::new(),
            is_ruled: false,
        }
    }
}

impl Scene<'_> {
    /// Whether an `allow` rule names this value with no wildcard.
    fn names(&self, kind: &str, text: &str, canonical: &str) -> bool {
        let by_name = |rule: &Rule<_>| {
            let name = rule.label.text.strip_prefix(kind).and_then(|rest| rest.strip_prefix('/'));
            name.is_some_and(|name| value::canonical(kind, name) == canonical)
        };
        let named = match kind {
            EMAIL => self.allows(|rules| &rules.email, canonical),
            BRANCH => self.allows(|rules| &rules.push, text),
            URL => {
                let link = Link::parse(text).or_else(|_| Link::parse(&format!("https://{text}")));
                link.is_ok_and(|link| {
                    let is_named = |reading| self.allows(|rules| &rules.fetch, reading);
                    !link.ambiguous && link.readings.iter().all(is_named)
                })
            }
            _ => false,
        };
        named || self.exact(|rules| &rules.uses).into_iter().any(by_name)
    }

    fn allows<P: Pattern>(&self, pick: Pick<P>, target: &P::Target) -> bool {
        self.exact(pick).iter().any(|rule| rule.matches(target, Breadth::Narrow, self.levels.scene))
    }

    fn exact<P: Pattern>(&self, pick: Pick<P>) -> Vec<&Rule<P>> {
        let levels = self.levels.all().take(if self.is_narrowed { 1 } else { usize::MAX });
        let lists = levels.filter_map(|rules: &Rules| pick(rules).allow.as_ref());
        let rules = lists.flat_map(|list| list.rules());
        rules.filter(|rule| !rule.label.text.contains(['*', '?'])).collect()
    }
}

/// What a recipient is shown beside their address.
fn display_names(recipients: &Json) -> Vec<&str> {
    let list = recipients.get("email").or(recipients.get("address")).unwrap_or(recipients);
    let mailboxes = list.as_str().into_iter().flat_map(email::split);
    let names = mailboxes.filter_map(|mailbox| Some(mailbox.rsplit_once('<')?.0));
    names.chain(recipients.get("name").and_then(Json::as_str)).collect()
}

/// Whether the policy itself gave the argument this value.
fn fixes(arg: &Arg, value: &Json) -> bool {
    arg.bind.is_some()
        || arg.default.as_ref() == Some(value)
        || arg.limits.iter().any(|limit| matches!(limit.bound, Bound::OneOf(_)))
}
