//! The policy's tools, as a typed language needs to know them.

use std::collections::BTreeMap;

use crate::policy::{Arg, Host, Layers, Role, ToolView};
use crate::{Disk, Policy};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ArgKind {
    /// It may come as a list of such, and a record's id as a number.
    Text,
    Number,
    Boolean,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Parameter {
    pub kind: ArgKind,
    /// Every call that reaches an engine has it.
    pub is_required: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Signature {
    /// The top-level arguments that have a type.
    pub parameters: BTreeMap<String, Parameter>,
    /// It takes no other.
    pub is_closed: bool,
}

impl Policy {
    /// Of a declared tool.
    pub fn signature(&self, server: Option<&str>, tool: &str) -> Option<Signature> {
        Some(self.tool(server, tool)).filter(|view| view.is_declared).map(signature)
    }

    /// Of a tool that a coding agent's hook would declare. It loads the policy again.
    pub fn host_signature(&self, tool: &str, disk: &dyn Disk) -> Option<Signature> {
        let own = self.parts().first()?;
        Host::ALL.into_iter().find_map(|host| {
            let layers = Layers { host: Some(host), ..self.layers.clone() };
            Self::load_with(&own.text, self.places.clone(), layers, disk)
                .ok()?
                .signature(None, tool)
        })
    }
}

fn signature(view: ToolView) -> Signature {
    let Some(args) = view.args() else { return Signature::default() };
    let is_closed = !view.entries.iter().any(|entry| entry.is_open);
    let mut signature = Signature { is_closed, ..Signature::default() };
    let carriers = args.iter().filter(|arg| arg.carries_effects()).count();
    for arg in args {
        let Some(kind) = kind(arg) else {
            signature.is_closed = false;
            continue;
        };
        let is_required = arg.is_required()
            || arg.bind.is_some()
            || arg.default.is_some()
            || (arg.carries_effects() && carriers == 1);
        let known = signature.parameters.entry(arg.name());
        known.or_insert(Parameter { kind, is_required }).is_required |= is_required;
    }
    signature
}

fn kind(arg: &Arg) -> Option<ArgKind> {
    match arg.roles.first() {
        _ if arg.path.len() > 1 => None,
        Some(Role::Number) => Some(ArgKind::Number),
        Some(Role::Boolean) => Some(ArgKind::Boolean),
        None if arg.record.is_none() && arg.bind.is_none() => None,
        _ => Some(ArgKind::Text),
    }
}
