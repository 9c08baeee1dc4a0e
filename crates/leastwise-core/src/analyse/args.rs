//! Checks a call's arguments against the tool's closed list, and hands each to its judge.

use super::Judge;
use crate::json::{Json, Object};
use crate::policy::{Arg, Role};
use crate::text::{nearest, quote};
use crate::{Code, Decision, RecordRef, Verb, email};

const MAX_RECORDS: usize = 1000;

impl Judge<'_> {
    /// Judges `args`, and rewrites them into what would run.
    pub(super) fn arguments(&mut self, args: &mut Object, declared: &[&Arg], is_open: bool) {
        let carriers = || declared.iter().filter(|arg| arg.carries_effects());
        // An open list may give one path several names, of which only one needs its default.
        let has = |arg: &&Arg| args.get(name_at(arg, 0)).is_some_and(|value| !value.is_absent());
        let has_path = is_open && carriers().any(|arg| arg.is_path() && has(arg));
        let is_spare = |arg: &&Arg| has_path && arg.is_path() && arg.default.is_some() && !has(arg);
        let needed: Vec<&Arg> = declared.iter().copied().filter(|arg| !is_spare(arg)).collect();
        let carried = self.object(args, &needed, 0, is_open);
        if carriers().next().is_none() {
            // With nothing else to go by, the tool at least looks into its working folder.
            if declared.iter().any(|arg| arg.roles == [Role::Cwd]) {
                self.working_folder();
            }
        } else if !carried {
            let names: Vec<String> = carriers().map(|arg| quote(&arg.name())).collect();
            self.findings.reject(format!("the call needs the argument {}", names.join(" or ")));
        }
    }

    /// Applies the `text` rules to every string, keys included.
    pub(super) fn texts(&mut self, args: &Object) {
        let has_rules = |rules: &crate::rules::Rules| {
            !(rules.text.ask.rules().is_empty() && rules.text.deny.rules().is_empty())
        };
        if !self.levels.all().any(has_rules) {
            return;
        }
        for (name, value) in args.iter() {
            let mut judge = |text: &str| {
                if let Some(ruling) = self.levels.restriction(|rules| &rules.text, text) {
                    self.findings.effect(Verb::Text, name, ruling);
                }
            };
            judge(name);
            each_string(value, &mut judge);
        }
    }

    /// `declared` holds the arguments at or beneath `object`. Says whether any carried an effect.
    fn object(
        &mut self,
        object: &mut Object,
        declared: &[&Arg],
        depth: usize,
        is_open: bool,
    ) -> bool {
        for (key, _) in object.iter().filter(|(_, value)| !is_open && !value.is_absent()) {
            if !declared.iter().any(|arg| name_at(arg, depth) == key) {
                self.undeclared(key, declared, depth);
            }
        }
        let mut carried = false;
        for (index, arg) in declared.iter().enumerate() {
            let name = name_at(arg, depth);
            let is_inner =
                |other: &&Arg| other.path.len() > depth + 1 && name_at(other, depth) == name;
            if !is_inner(arg) {
                carried |= self.argument(object, name, arg) && arg.carries_effects();
            } else if !declared.iter().take(index).any(is_inner) {
                let inner: Vec<&Arg> = declared.iter().copied().filter(is_inner).collect();
                // Declaring the outer name too leaves its other members free.
                let is_open = (is_open && self.policy.layers.host.is_some())
                    || declared
                        .iter()
                        .any(|other| !is_inner(other) && name_at(other, depth) == name);
                carried |= self.nested(object, name, &inner, depth + 1, is_open);
            }
        }
        carried
    }

    fn nested(
        &mut self,
        outer: &mut Object,
        name: &str,
        declared: &[&Arg],
        depth: usize,
        is_open: bool,
    ) -> bool {
        let Some(value) = outer.get_mut(name).filter(|value| !value.is_absent()) else {
            // Bound, default and required members still count.
            let mut filled = Object::default();
            let carried = self.object(&mut filled, declared, depth, is_open);
            if !filled.is_empty() {
                outer.insert(name, filled);
            }
            return carried;
        };
        let (mut carried, is_list) = (false, value.as_array().is_some());
        for item in items_mut(value) {
            let Json::Object(object) = item else {
                self.findings.insist(format!(
                    "{} must hold objects, not {}",
                    quote(name),
                    item.kind()
                ));
                continue;
            };
            // One item's folder and sources are not the next one's.
            let (cwd, sources) = (self.cwd.clone(), self.sources.len());
            carried |= self.object(object, declared, depth, is_open);
            self.cwd = cwd;
            if is_list {
                self.sources.truncate(sources);
            }
        }
        carried
    }

    fn undeclared(&mut self, key: &str, declared: &[&Arg], depth: usize) {
        let offered =
            declared.iter().filter(|arg| arg.bind.is_none()).map(|arg| name_at(arg, depth));
        let advice = match nearest(key, offered) {
            Some(near) => format!("leave it out, or use {}", quote(near)),
            None => "leave it out".into(),
        };
        let reason = format!("the policy does not declare the argument {}; {advice}", quote(key));
        self.findings.add(Decision::new(self.levels.otherwise, Code::Argument, reason));
    }

    /// Says whether the argument has a value.
    fn argument(&mut self, object: &mut Object, name: &str, arg: &Arg) -> bool {
        let supplied = object.get(name).is_some_and(|value| !value.is_absent());
        if let Some(claim) = arg.bind {
            let (name_shown, claim_name) = (quote(&arg.name()), claim.name());
            let fault = match claim.of(self.levels.scene.principal) {
                _ if supplied => format!("the gate fills in {name_shown}; leave it out"),
                None => {
                    format!("{name_shown} is bound to the {claim_name}, and this call has none")
                }
                Some(value) => {
                    object.insert(name, bound_value(value, arg));
                    String::new()
                }
            };
            if !fault.is_empty() {
                self.findings.add(Decision::deny(Code::Argument, fault).at(&arg.origin));
                return false;
            }
        } else if let Some(default) = arg.default.as_ref().filter(|_| !supplied) {
            object.insert(name, default.clone());
        }
        if let Some(named) = &arg.ripgrep {
            self.search_options = super::search::ripgrep_options(named, object);
        }
        if let Some(Json::Array(items)) =
            object.get_mut(name).filter(|_| arg.roles == [Role::Email])
        {
            items.retain(|item| !item.is_absent());
        }
        let Some(value) = object.get_mut(name).filter(|value| !value.is_absent()) else {
            if arg.is_required() {
                let reason = format!("the call needs the argument {}", quote(&arg.name()));
                self.fault(arg, reason);
            }
            // A tool might take an empty path for its own working folder, which was not judged.
            if arg.is_path() && object.get(name).is_some_and(|value| value.as_str().is_some()) {
                object.remove(name);
            }
            return false;
        };
        let takes_one = matches!(arg.roles.first(), Some(Role::Number | Role::Boolean | Role::Cwd));
        if takes_one {
            self.value(value, arg);
        } else {
            items_mut(value).iter_mut().for_each(|item| self.value(item, arg));
        }
        true
    }

    fn value(&mut self, value: &mut Json, arg: &Arg) {
        if let Some(expected) = arg.expects_instead(value) {
            let reason = format!("{} must be {expected}, not {}", quote(&arg.name()), value.kind());
            return self.fault(arg, reason);
        }
        self.limits(value, arg);
        self.sum(value, arg);
        if let Some(kind) = &arg.record {
            self.record(RecordRef { kind: kind.clone(), id: value.clone() });
        }
        match (arg.roles.first(), value) {
            (Some(Role::Email), value) => self.recipients(value),
            (Some(Role::Text) | None, _) => {}
            (Some(role), Json::String(text)) => self.string(*role, text, arg),
            _ => {}
        }
    }

    fn string(&mut self, role: Role, text: &mut String, arg: &Arg) {
        let fault = match role {
            Role::Line if text.contains(email::breaks_header) => {
                "must be one line, with no control codes"
            }
            Role::Line => return,
            _ if text.trim().is_empty() => "cannot be blank",
            _ if text.contains('\0') => "cannot hold a NUL character",
            Role::Glob | Role::Listing => return self.glob(text, role == Role::Glob),
            Role::Links => return self.links(text),
            Role::Patch => return self.patch(text),
            Role::Shell => return self.shell(text),
            Role::Branch => return self.refspec(text),
            Role::Sql(dialect) => return self.sql(text, dialect),
            Role::Url => return self.url_argument(text),
            _ => return self.path_argument(text, arg),
        };
        self.fault(arg, format!("{} {fault}", quote(&arg.name())));
    }

    /// Without a sound value, a record's owner or a path's protection could not be checked.
    fn fault(&mut self, arg: &Arg, reason: String) {
        let finding = Decision::deny(Code::Argument, reason).at(&arg.origin);
        match arg.record.is_some() || arg.carries_effects() {
            true => self.findings.add(finding),
            false => self.findings.object(finding),
        }
    }

    fn record(&mut self, record: RecordRef) {
        if self.records.contains(&record) {
            return;
        }
        if self.records.len() == MAX_RECORDS {
            self.findings.insist(format!("a call can name at most {MAX_RECORDS} records"));
        } else {
            self.records.push(record);
        }
    }
}

fn name_at(arg: &Arg, depth: usize) -> &str {
    arg.path.get(depth).map_or("", String::as_str)
}

/// A claim is text, but an API may want a tenant's id as a number.
fn bound_value(claim: &str, arg: &Arg) -> Json {
    let number = (arg.roles == [Role::Number]).then(|| Json::parse(claim).ok()).flatten();
    number.unwrap_or_else(|| claim.into())
}

fn items_mut(value: &mut Json) -> &mut [Json] {
    match value {
        Json::Array(items) => items,
        _ => std::slice::from_mut(value),
    }
}

fn each_string(value: &Json, visit: &mut impl FnMut(&str)) {
    match value {
        Json::Array(items) => items.iter().for_each(|item| each_string(item, visit)),
        Json::Object(object) => object.iter().for_each(|(key, value)| {
            visit(key);
            each_string(value, visit);
        }),
        _ => value.as_word().into_iter().for_each(visit),
    }
}
