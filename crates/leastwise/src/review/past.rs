//! A call and its facts, read back from a `decision` line.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use leastwise_core::budget::Amount;
use leastwise_core::json::{Json, Object};
use leastwise_core::{
    Call, Caller, Code, Decision, Facts, Item, Ownership, Principal, RecordRef, Verb, Verdict,
};
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

use super::policies::Setting;

/// What the log puts in place of a credential, or of the end of a long string.
const MASKS: [&str; 3] = ["[masked]", "[redacted]", "[cut: "];

pub(super) struct Past {
    pub id: String,
    pub call: Call,
    pub setting: Setting,
    pub facts: Facts,
    pub budgets: Vec<Used>,
    pub links: Vec<(PathBuf, PathBuf)>,
    /// The hash of the policy that judged it.
    pub policy: String,
    pub policy_file: Option<String>,
    /// That policy's answer, whatever a person then made of it.
    pub verdict: Verdict,
    /// `None` for a code from a later version.
    pub code: Option<Code>,
    pub rule: Option<String>,
    pub effects: Vec<(Verb, String, Verdict)>,
    pub request: Option<String>,
    pub is_undetermined: bool,
    pub is_observed: bool,
    pub has_engines: bool,
    /// An answer of the decision API, on which the gate ran nothing.
    pub is_check: bool,
}

/// A budget as it stood before the call.
pub(super) struct Used {
    pub argument: Option<String>,
    pub period: String,
    pub amount: Amount,
}

/// A line's members, each taken once.
pub(super) struct Fields(pub Object);

impl Past {
    /// `None` for what no rule decides: a lookup, or a start by the user or the policy.
    pub fn read(mut line: Fields, is_check: bool) -> Result<Option<Self>, String> {
        let cwd = line.text("cwd").map(PathBuf::from);
        let principal = line.take("principal");
        let principal = principal_of(principal).ok_or("its 'principal' cannot be read")?;
        let Json::Object(args) = line.take("args") else { return Err("it has no 'args'".into()) };
        let call = Call {
            tool: line.required("tool")?,
            args,
            caller: Caller { principal, profile: line.text("profile"), ..Caller::default() },
            cwd,
            server: line.text("server"),
        };
        let (code, effects) = (named(&line.required("code")?), line.list("effects", effect)?);
        let is_start = call.tool == "exec"
            && effects.is_empty()
            && call.args.get("command").is_some_and(|command| command.as_array().is_some());
        if is_start || line.text("parent").is_some() {
            return Ok(None);
        }
        let verdict = match code {
            Some(Code::Approved | Code::Rejected | Code::QueueFull) => Verdict::Ask,
            _ => named(&line.required("decision")?).ok_or("its 'decision' is unknown")?,
        };
        let now: Timestamp =
            line.required("timestamp")?.parse().map_err(|_| "its 'timestamp' is not a time")?;
        let flow = Some(line.take("flow")).filter(|known| !known.is_absent());
        let flow = flow.map(|known| serde_json::from_str(&known.to_string())).transpose();
        let flow = flow.map_err(|_| "its 'flow' cannot be read")?;
        let policy = line.required("policy")?;
        let hook = line.text("host").map(|host| host.parse()).transpose()?;
        let hook = hook.map(|host| (host, policy.clone()));
        Ok(Some(Self {
            id: line.required("id")?,
            call,
            setting: Setting { root: line.text("root").map(Into::into), hook },
            facts: Facts { now, owners: line.list("facts", owner)?, flow },
            budgets: line.list("budgets", used)?,
            links: line.list("links", link)?,
            policy,
            policy_file: line.text("policy_file"),
            verdict,
            code,
            rule: line.text("rule"),
            effects,
            request: line.text("request"),
            is_undetermined: line.take("undetermined") == Json::Bool(true),
            is_observed: line.take("observe") == Json::Bool(true),
            has_engines: !line.take("engines").is_absent(),
            is_check,
        }))
    }

    /// What kind of item it asks for, if it is no call of a tool.
    pub fn item(&self) -> Option<Item> {
        let by_name = self.call.args.get("uri").map_or(Item::Prompt, |_| Item::Resource);
        let methods =
            ["resources/read", "resources/subscribe", "prompts/get", "completion/complete"];
        methods.contains(&&*self.call.tool).then_some(by_name)
    }

    /// The paths that it read or wrote, with no link in them.
    pub fn paths(&self) -> impl Iterator<Item = (Verb, &Path)> {
        let is_path = |(verb, ..): &&(Verb, _, _)| matches!(verb, Verb::Read | Verb::Write);
        self.effects.iter().filter(is_path).map(|(verb, path, _)| (*verb, Path::new(path)))
    }

    pub fn is_masked(&self) -> bool {
        fn holds_mask(value: &Json) -> bool {
            match value {
                Json::String(text) => has_mask(text),
                Json::Array(items) => items.iter().any(holds_mask),
                Json::Object(object) => object.iter().any(|(_, value)| holds_mask(value)),
                _ => false,
            }
        }
        self.call.args.iter().any(|(_, value)| holds_mask(value))
            || self.call.cwd.as_ref().is_some_and(|cwd| has_mask(&cwd.to_string_lossy()))
    }

    /// Whether the call was taken to do the same things then.
    pub fn has_effects_of(&self, decision: &Decision) -> bool {
        let mut then: Vec<_> = self.effects.iter().map(|(v, to, _)| (v.name(), &**to)).collect();
        let mut now: Vec<_> =
            decision.effects.iter().map(|e| (e.verb.name(), &*e.target)).collect();
        for list in [&mut then, &mut now] {
            list.sort_unstable();
            list.dedup();
        }
        then == now && self.is_undetermined == decision.undetermined
    }
}

pub(super) fn has_mask(text: &str) -> bool {
    text.contains('[') && MASKS.iter().any(|mask| text.contains(mask))
}

impl Fields {
    pub fn take(&mut self, name: &str) -> Json {
        self.0.get_mut(name).map(std::mem::take).unwrap_or_default()
    }

    pub fn text(&mut self, name: &str) -> Option<String> {
        match self.take(name) {
            Json::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn required(&mut self, name: &str) -> Result<String, String> {
        self.text(name).ok_or_else(|| format!("it has no '{name}'"))
    }

    fn list<T>(&mut self, name: &str, read: fn(Self) -> Option<T>) -> Result<Vec<T>, String> {
        let one = |item| match item {
            Json::Object(members) => read(Self(members)),
            _ => None,
        };
        let items = match self.take(name) {
            Json::Null => Some(Vec::new()),
            Json::Array(items) => items.into_iter().map(one).collect(),
            _ => None,
        };
        items.ok_or_else(|| format!("its '{name}' cannot be read"))
    }
}

fn named<T: DeserializeOwned>(name: &str) -> Option<T> {
    T::deserialize(StrDeserializer::<Error>::new(name)).ok()
}

fn principal_of(principal: Json) -> Option<Principal> {
    if principal.as_object()?.is_empty() {
        return Some(Principal::default());
    }
    serde_json::from_str(&principal.to_string()).ok()
}

fn effect(mut fields: Fields) -> Option<(Verb, String, Verdict)> {
    Some((named(&fields.text("verb")?)?, fields.text("target")?, named(&fields.text("decision")?)?))
}

fn owner(mut fields: Fields) -> Option<(RecordRef, Ownership)> {
    let record = RecordRef { kind: fields.text("record")?, id: fields.take("id") };
    Some((record, Ownership::from_json(&fields.take("found"))?))
}

fn used(mut fields: Fields) -> Option<Used> {
    let amount = fields.text("used")?.parse().ok()?;
    Some(Used { argument: fields.text("argument"), period: fields.text("per")?, amount })
}

fn link(mut fields: Fields) -> Option<(PathBuf, PathBuf)> {
    Some((fields.text("path")?.into(), fields.text("target")?.into()))
}
