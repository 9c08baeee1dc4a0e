//! What the rules could look at. A request is built only that far, as building a part of it costs
//! more than most rules do.

use std::collections::{BTreeSet, HashSet};

use cedar_policy::{ActionConstraint, PolicySet, ResourceConstraint};
use cedar_policy_core::ast::{self, ExprKind, Literal};

use crate::{Source, is_phrase};

const ATTRIBUTES: &str = "user tenant agent scopes verb target relative program operands arguments host tool server profile undetermined records args now";

pub(super) struct Vocabulary {
    /// `None` if an escape could spell any word.
    words: Option<HashSet<String>>,
    /// Those of [`ATTRIBUTES`] that are among them.
    attributes: Vec<&'static str>,
    pub reads_resource: bool,
    pub actions: BTreeSet<String>,
    /// Each `Run` id, and each text of several words.
    pub commands: Vec<String>,
}

impl Vocabulary {
    pub fn of(sources: &[Source], set: &PolicySet) -> Self {
        let words = || sources.iter().flat_map(|source| source.text.split(is_separator));
        // Each rule says it once, in its scope.
        let in_conditions =
            words().filter(|word| *word == "resource").count() > set.policies().count();
        let in_scope = set.policies().any(|r| r.resource_constraint() != ResourceConstraint::Any);
        let escapes = |source: &Source| source.text.contains("\\u") || source.text.contains("\\x");
        let literals = set.policies().flat_map(|rule| {
            let in_scope = match rule.action_constraint() {
                ActionConstraint::Any => Vec::new(),
                ActionConstraint::Eq(action) => vec![action],
                ActionConstraint::In(actions) => actions,
            };
            rule.entity_literals().into_iter().chain(in_scope)
        });
        let actions = literals.filter(|entity| entity.type_name().basename() == "Action");
        let mut vocabulary = Self {
            attributes: Vec::new(),
            commands: Vec::from_iter(set.policies().flat_map(commands).collect::<BTreeSet<_>>()),
            words: (!sources.iter().any(escapes)).then(|| words().map(Into::into).collect()),
            reads_resource: in_conditions || in_scope,
            actions: actions.map(|action| action.id().unescaped().into()).collect(),
        };
        vocabulary.attributes = ATTRIBUTES.split(' ').filter(|name| vocabulary.has(name)).collect();
        vocabulary
    }

    /// As [`Self::has`], and quicker, for an attribute that every request could have.
    pub fn uses(&self, attribute: &str) -> bool {
        self.attributes.contains(&attribute)
    }

    /// Whether the rules may use an attribute of this name.
    pub fn has(&self, name: &str) -> bool {
        let is_word = !name.is_empty() && !name.contains(is_separator);
        !is_word || self.words.as_ref().is_none_or(|words| words.contains(name))
    }
}

fn commands(rule: &cedar_policy::Policy) -> Vec<String> {
    let named = |expr: &ast::Expr| match expr.expr_kind() {
        ExprKind::Lit(Literal::EntityUID(uid)) if uid.entity_type().to_string() == "Run" => {
            Some(AsRef::<str>::as_ref(uid.eid()).to_owned())
        }
        ExprKind::Lit(Literal::String(text)) => Some(text.to_string()).filter(is_phrase),
        ExprKind::Like { pattern, .. } => Some(pattern.to_string()).filter(is_phrase),
        _ => None,
    };
    rule.as_ref().condition().subexpressions().filter_map(named).collect()
}

fn is_separator(letter: char) -> bool {
    !(letter.is_ascii_alphanumeric() || letter == '_')
}
