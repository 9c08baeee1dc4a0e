//! A walk over the parsed rules. The interpreter finds an unknown function or an operand of the
//! wrong type only when a call gets that far; OPA finds them on loading, and so does this.

use std::collections::{BTreeMap, BTreeSet};

use leastwise_core::policy::{Diagnostic, Severity};
use regorus::Value;
use regorus::unstable::{
    ArithOp, AssignOp, BoolOp, Expr, Literal, Module, Parser, Query, Ref, Rule, RuleHead, Span,
};

use super::builtins;
use super::kinds::{self, Kind};
use super::undefined::{self, Edit};
use crate::is_phrase;

#[derive(Default)]
pub(super) struct Survey {
    pub faults: Vec<Diagnostic>,
    /// Those that are called.
    pub builtins: BTreeSet<String>,
    /// The first file that defines it.
    pub decision: Option<String>,
    pub has_reason: bool,
    pub reads_effects: bool,
    /// The last part of the name of each function that the rules define.
    functions: BTreeSet<String>,
    /// The first part of each rule's name, and the names of imports.
    globals: BTreeSet<String>,
    /// By file.
    pub edits: BTreeMap<String, Vec<Edit>>,
    /// The texts of several words.
    pub phrases: BTreeSet<String>,
}

impl Survey {
    pub fn of(modules: &[Ref<Module>]) -> Self {
        let mut survey = Self::default();
        for rule in modules.iter().flat_map(|module| &module.policy) {
            if let Rule::Spec { head: RuleHead::Func { refr, .. }, .. }
            | Rule::Default { refr, .. } = rule.as_ref()
            {
                survey.functions.extend(dotted(refr).rsplit('.').next().map(Into::into));
            }
        }
        modules.iter().for_each(|module| survey.note_globals(module));
        survey.check_defaults(modules);
        for module in modules {
            let is_entry = dotted(&module.package.refr) == "leastwise";
            module.imports.iter().for_each(|import| survey.expr(&import.refr));
            module.policy.iter().for_each(|rule| survey.rule(rule, is_entry));
        }
        survey
    }

    fn note_globals(&mut self, module: &Module) {
        for rule in &module.policy {
            let (Rule::Default { refr, .. }
            | Rule::Spec {
                head:
                    RuleHead::Set { refr, .. }
                    | RuleHead::Compr { refr, .. }
                    | RuleHead::Func { refr, .. },
                ..
            }) = rule.as_ref();
            self.globals.extend(refr.span().text().split(['.', '[']).next().map(Into::into));
        }
        for import in &module.imports {
            let last = || dotted(&import.refr).rsplit('.').next().map(Into::into);
            self.globals.extend(import.r#as.as_ref().map(|name| name.text().into()).or_else(last));
        }
    }

    fn check_defaults(&mut self, modules: &[Ref<Module>]) {
        let mut seen = BTreeSet::new();
        for module in modules {
            for rule in &module.policy {
                if let Rule::Default { refr, .. } = rule.as_ref()
                    && !seen.insert(format!("{}.{}", dotted(&module.package.refr), dotted(refr)))
                {
                    self.report(refr.span(), &format!("`{}` has a default already", dotted(refr)));
                }
            }
        }
    }

    fn rule(&mut self, rule: &Rule, is_entry: bool) {
        let (name, mut values, bodies): (_, Vec<&Ref<Expr>>, &[_]) = match rule {
            Rule::Default { refr, value, .. } => (refr, vec![value], &[]),
            Rule::Spec { head: RuleHead::Set { refr, key, .. }, bodies, .. } => {
                (refr, key.iter().collect(), bodies)
            }
            Rule::Spec {
                head: RuleHead::Compr { refr, assign, .. } | RuleHead::Func { refr, assign, .. },
                bodies,
                ..
            } => (refr, assign.iter().map(|assign| &assign.value).collect(), bodies),
        };
        values.extend(bodies.iter().filter_map(|body| Some(&body.assign.as_ref()?.value)));
        self.expr(name);
        values.iter().for_each(|value| self.expr(value));
        bodies.iter().for_each(|body| self.statements(&body.query, true));

        let name = if is_entry { dotted(name) } else { return };
        self.has_reason |= name == "reason";
        if name == "decision" {
            self.decision.get_or_insert_with(|| rule.span().source.file().clone());
            let answers = ["allow", "ask", "deny"].map(Value::from);
            for value in values {
                if literal(value).is_some_and(|given| !answers.contains(given)) {
                    let message = "this denies, as it is not \"allow\", \"ask\" or \"deny\"";
                    self.report(value.span(), message).severity = Severity::Warning;
                }
            }
        }
    }

    fn query(&mut self, query: &Query) {
        self.statements(query, false);
    }

    fn statements(&mut self, query: &Query, is_body: bool) {
        for statement in &query.stmts {
            statement.with_mods.iter().for_each(|with| self.expr(&with.r#as));
            match &statement.literal {
                Literal::SomeVars { .. } => {}
                Literal::SomeIn { key, value, collection, .. } => {
                    key.iter().chain([value, collection]).for_each(|expr| self.expr(expr));
                }
                Literal::Expr { expr, .. } => self.condition(expr),
                Literal::NotExpr { expr, span } => {
                    if let Some(wildcard) = undefined::wildcard(expr) {
                        self.report(wildcard, "`_` is unsafe under `not`").hint =
                            Some("write `not x in list`, or negate a rule of its own".into());
                    }
                    let is_bare = is_body && query.span.start == span.start;
                    let edit = Edit::negation(statement, expr, is_bare, &self.globals);
                    self.edits.entry(span.source.file().clone()).or_default().extend(edit);
                    match expr.as_ref() {
                        Expr::Membership { key, value, collection, .. } => {
                            key.iter().chain([value, collection]).for_each(|part| self.expr(part));
                        }
                        _ => self.expr(expr),
                    }
                }
                Literal::Every { domain, query, .. } => {
                    self.expr(domain);
                    self.query(query);
                }
            }
        }
    }

    /// Here a plain `in` needs no edit, as being false and being undefined come to the same.
    fn condition(&mut self, expr: &Ref<Expr>) {
        match expr.as_ref() {
            Expr::Membership { key: None, value, collection, .. } => {
                self.expr(value);
                self.expr(collection);
            }
            _ => self.expr(expr),
        }
    }

    fn expr(&mut self, expr: &Ref<Expr>) {
        let mut inner: Vec<&Ref<Expr>> = Vec::new();
        match expr.as_ref() {
            Expr::String { value, .. } | Expr::RawString { value, .. } => self.note_phrases(value),
            Expr::Number { .. } | Expr::Bool { .. } | Expr::Null { .. } => {}
            // Taken whole, it could be looked into anywhere.
            Expr::Var { span, .. } => self.reads_effects |= span.text() == "input",
            Expr::RefDot { refr, field: (field, _), .. } => match refr.as_ref() {
                Expr::Var { .. } => self.reads_effects |= field.text() == "effects",
                _ => inner.push(refr),
            },
            Expr::Array { items, .. } | Expr::Set { items, .. } => inner.extend(items),
            Expr::Object { fields, .. } => inner.extend(fields.iter().flat_map(|(_, k, v)| [k, v])),
            Expr::ArrayCompr { term, query, .. } | Expr::SetCompr { term, query, .. } => {
                self.query(query);
                inner.push(term);
            }
            Expr::ObjectCompr { key, value, query, .. } => {
                self.query(query);
                inner.extend([key, value]);
            }
            Expr::Call { fcn, params, .. } => {
                self.call(fcn, params);
                inner.extend(params);
            }
            Expr::UnaryExpr { expr, .. } => inner.push(expr),
            Expr::ArithExpr { op, lhs, rhs, .. } => {
                let fits =
                    |kind: Kind| kind == Kind::Number || (kind, op) == (Kind::Set, &ArithOp::Sub);
                for operand in [lhs, rhs] {
                    if !self.kind(operand).is_none_or(fits) {
                        self.report(operand.span(), "arithmetic needs a number here");
                    }
                    inner.push(operand);
                }
            }
            Expr::BoolExpr { span, op, lhs, rhs, .. } => {
                self.compare(span, [lhs, rhs], matches!(op, BoolOp::Eq));
                inner.extend([lhs, rhs]);
            }
            Expr::AssignExpr { span, op: AssignOp::Eq, lhs, rhs, .. } => {
                self.compare(span, [lhs, rhs], true);
                inner.extend([lhs, rhs]);
            }
            Expr::RefBrack { refr: lhs, index: rhs, .. }
            | Expr::BinExpr { lhs, rhs, .. }
            | Expr::AssignExpr { lhs, rhs, .. } => inner.extend([lhs, rhs]),
            Expr::Membership { span, key, value, collection, .. } => {
                let edits = self.edits.entry(span.source.file().clone()).or_default();
                edits.push(Edit::membership(expr));
                inner.extend(key.iter().chain([value, collection]));
            }
        }
        inner.into_iter().for_each(|expr| self.expr(expr));
    }

    /// OPA refuses only an equality, but no other comparison can be meant either.
    fn compare(&mut self, span: &Span, [lhs, rhs]: [&Ref<Expr>; 2], is_equality: bool) {
        if self.kind(lhs).zip(self.kind(rhs)).is_some_and(|(left, right)| left != right) {
            self.report(span, "this compares values of different types").severity =
                if is_equality { Severity::Error } else { Severity::Warning };
        }
    }

    fn kind(&self, expr: &Expr) -> Option<Kind> {
        kinds::of(expr, &|name| self.functions.contains(name))
    }

    pub fn note_phrases(&mut self, value: &Value) {
        match value {
            Value::String(text) if is_phrase(text) => drop(self.phrases.insert(text.to_string())),
            Value::Array(items) => items.iter().for_each(|item| self.note_phrases(item)),
            Value::Object(members) => {
                members.iter().flat_map(|(k, v)| [k, v]).for_each(|part| self.note_phrases(part));
            }
            _ => {}
        }
    }

    fn call(&mut self, function: &Ref<Expr>, params: &[Ref<Expr>]) {
        let (name, span) = (dotted(function), function.span());
        let may_be_own = name.rsplit('.').next().is_some_and(|last| self.functions.contains(last));
        let Some(count) = builtins::arity(&name) else {
            if !may_be_own && name != "print" {
                let hint = "rules cannot reach the network, files, the environment or chance, \
                            and some of OPA's other built-ins are missing";
                self.report(span, &format!("there is no function `{name}`")).hint =
                    Some(hint.into());
            }
            return;
        };
        self.builtins.insert(name.clone());
        let constants: Option<Vec<Value>> = params.iter().map(|p| literal(p).cloned()).collect();
        match params.len().checked_sub(count.into()) {
            _ if may_be_own => {}
            Some(0) => {
                builtins::begin(0);
                let tried = constants.map(|args| builtins::metered(&name, count)?(args));
                let error = tried.and_then(Result::err).map(|error| error.to_string());
                // A bad value of the right type is, as in OPA, a failure of the call that meets it.
                let is_of_type =
                    |text: &String| text.contains("` expects") || text.contains("` requires");
                if let Some(error) = error.filter(is_of_type) {
                    self.report(span, &error);
                }
            }
            // The last one takes the result.
            Some(1) => {}
            _ => _ = self.report(span, &format!("`{name}` takes {count} arguments")),
        }
    }

    fn report(&mut self, span: &Span, message: &str) -> &mut Diagnostic {
        let (file, text) = (span.source.file(), span.source.contents());
        let range = span.start as usize..span.end as usize;
        self.faults.push_mut(Diagnostic::within(file, text, range, message))
    }
}

fn dotted(name: &Ref<Expr>) -> String {
    let parts = Parser::get_path_ref_components(name).unwrap_or_default();
    parts.iter().map(Span::text).collect::<Vec<_>>().join(".")
}

fn literal(expr: &Expr) -> Option<&Value> {
    match expr {
        Expr::String { value, .. }
        | Expr::RawString { value, .. }
        | Expr::Number { value, .. }
        | Expr::Bool { value, .. }
        | Expr::Null { value, .. } => Some(value),
        _ => None,
    }
}
