//! Missing operands as OPA treats them. The rules are rewritten, each statement on its own line.
//!
//! OPA works out the operands of a negated expression first, so `not input.n > 1` fails when there
//! is no `n`. The interpreter would let it succeed, so it becomes `v := input.n; not v > 1`. And
//! the interpreter's `in` gives a boolean for a missing operand, so it becomes a call, which fails.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use regorus::Value;
use regorus::unstable::{BoolOp, Expr, LiteralStmt, Ref, Span};

/// The name by which rewritten rules call [`member`].
pub(super) const MEMBER: &str = "__member__";

pub(super) struct Edit {
    whole: Range<usize>,
    /// In the order written.
    operands: Vec<Range<usize>>,
    form: Form,
}

enum Form {
    /// `is_bare` if it is a rule's whole body, with no braces.
    Negation {
        modifiers: Vec<Range<usize>>,
        is_bare: bool,
    },
    Membership,
}

impl Edit {
    pub fn membership(expr: &Expr) -> Self {
        let operands = parts(expr).into_iter().map(|part| range(part.span())).collect();
        Self { whole: range(expr.span()), operands, form: Form::Membership }
    }

    /// `None` if it means the same as it stands. `globals` are the names of rules and imports.
    pub fn negation(
        statement: &LiteralStmt,
        negated: &Expr,
        is_bare: bool,
        globals: &BTreeSet<String>,
    ) -> Option<Self> {
        let operands = match negated {
            Expr::BoolExpr { op: BoolOp::Eq, lhs, rhs, .. } | Expr::AssignExpr { lhs, rhs, .. } => {
                [lhs, rhs].into_iter().flat_map(|side| beneath_reference(side)).collect()
            }
            Expr::RefDot { .. } | Expr::RefBrack { .. } | Expr::Var { .. } => {
                beneath_reference(negated)
            }
            _ => parts(negated),
        };
        let operands = operands.into_iter().filter(|operand| may_be_undefined(operand, globals));
        let operands: Vec<_> = operands.map(|operand| range(operand.span())).collect();
        let modifiers = statement.with_mods.iter().map(|with| range(&with.span)).collect();
        let (whole, form) = (range(&statement.span), Form::Negation { modifiers, is_bare });
        (!operands.is_empty()).then_some(Self { whole, operands, form })
    }
}

pub(super) fn rewrite(text: &str, edits: &mut [Edit]) -> String {
    edits.sort_by_key(|edit| (edit.whole.start, Reverse(edit.whole.end)));
    render(text, 0..text.len(), edits)
}

/// Each edit comes before those inside it.
fn render(text: &str, part: Range<usize>, edits: &[Edit]) -> String {
    let (mut out, mut done) = (String::new(), part.start);
    let first = edits.partition_point(|edit| edit.whole.start < part.start);
    for (index, Edit { whole, operands, form }) in edits.iter().enumerate().skip(first) {
        if whole.start >= part.end {
            break;
        } else if whole.start < done {
            continue;
        }
        let inner = |part: Range<usize>| render(text, part, edits.get(index + 1..).unwrap_or(&[]));
        out += text.get(done..whole.start).unwrap_or_default();
        done = whole.end;
        let Form::Negation { modifiers, is_bare } = form else {
            let list = operands.iter().cloned().map(inner).collect::<Vec<_>>().join(", ");
            let lines = text.get(whole.clone()).unwrap_or_default().lines().count();
            let breaks = "\n".repeat(lines.saturating_sub(list.lines().count()));
            out += &format!("{MEMBER}([{list}{breaks}])");
            continue;
        };
        let with: String =
            modifiers.iter().map(|with| format!(" {}", inner(with.clone()))).collect();
        out += if *is_bare { "{ " } else { "" };
        let (mut rest, mut from) = (String::new(), whole.start);
        for operand in operands {
            let name = format!("__operand{}__", operand.start);
            out += &format!("{name} := {}{with}; ", inner(operand.clone()));
            rest += &(inner(from..operand.start) + &name);
            from = operand.end;
        }
        out += &(rest + &inner(from..whole.end));
        out += if *is_bare { " }" } else { "" };
    }
    out + text.get(done..part.end).unwrap_or_default()
}

/// `in`. Its one argument lists the key, if there is one, the value and the collection.
pub(super) fn member(args: Vec<Value>) -> anyhow::Result<Value> {
    let Some(Value::Array(operands)) = args.first() else { return Ok(Value::Undefined) };
    let operands: Vec<&Value> = operands.iter().collect();
    let is_member = match *operands.as_slice() {
        [value, Value::Array(items)] => items.iter().any(|item| item == value),
        [value, Value::Object(members)] => members.values().any(|item| item == value),
        [value, Value::Set(items)] => items.contains(value),
        [key, value, Value::Set(items)] => key == value && items.contains(value),
        [key, value, Value::Object(members)] => members.iter().any(|one| one == (key, value)),
        [key, value, Value::Array(items)] => {
            items.iter().enumerate().any(|(at, item)| item == value && Value::from(at) == *key)
        }
        _ => false,
    };
    Ok(is_member.into())
}

/// A `_` that nothing can bind. OPA refuses it; the interpreter would ask if any element differs.
pub(super) fn wildcard(negated: &Expr) -> Option<&Span> {
    let is_own = |part: &&Expr| !matches!(part, Expr::Call { .. } | Expr::ArithExpr { .. });
    match negated {
        Expr::Var { span, .. } => Some(span).filter(|span| span.text() == "_"),
        _ => parts(negated).into_iter().filter(is_own).find_map(wildcard),
    }
}

/// A reference stays under the `not`, but what it is indexed with does not.
fn beneath_reference(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::Var { .. } => Vec::new(),
        Expr::RefDot { refr, .. } => beneath_reference(refr),
        Expr::RefBrack { refr, index, .. } => [beneath_reference(refr), vec![&**index]].concat(),
        _ => vec![expr],
    }
}

fn may_be_undefined(expr: &Expr, globals: &BTreeSet<String>) -> bool {
    match expr {
        Expr::Var { span, .. } => globals.contains(span.text()),
        Expr::Array { .. } | Expr::Set { .. } | Expr::Object { .. } | Expr::UnaryExpr { .. } => {
            parts(expr).into_iter().any(|part| may_be_undefined(part, globals))
        }
        _ => !parts(expr).is_empty(),
    }
}

/// What an expression is directly made of. A comprehension is a scope of its own, and has none.
fn parts(expr: &Expr) -> Vec<&Expr> {
    let parts: Vec<&Ref<Expr>> = match expr {
        Expr::Array { items, .. } | Expr::Set { items, .. } | Expr::Call { params: items, .. } => {
            items.iter().collect()
        }
        Expr::Object { fields, .. } => fields.iter().flat_map(|(_, k, v)| [k, v]).collect(),
        Expr::UnaryExpr { expr, .. } | Expr::RefDot { refr: expr, .. } => vec![expr],
        Expr::RefBrack { refr: lhs, index: rhs, .. }
        | Expr::BinExpr { lhs, rhs, .. }
        | Expr::BoolExpr { lhs, rhs, .. }
        | Expr::ArithExpr { lhs, rhs, .. }
        | Expr::AssignExpr { lhs, rhs, .. } => vec![lhs, rhs],
        Expr::Membership { key, value, collection, .. } => {
            key.iter().chain([value, collection]).collect()
        }
        _ => Vec::new(),
    };
    parts.into_iter().map(|part| &**part).collect()
}

/// With the quote that a span leaves out where it starts or ends with a string.
fn range(span: &Span) -> Range<usize> {
    let (text, start, end) = (span.source.contents(), span.start as usize, span.end as usize);
    let opens = text.get(..start).is_some_and(|before| before.ends_with(['"', '`']));
    let closes = text.get(end..).is_some_and(|after| after.starts_with(['"', '`']));
    start - usize::from(opens)..end + usize::from(closes)
}
