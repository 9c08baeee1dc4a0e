//! `test`, `[` and `[[`. They look at files, and some of their operators evaluate subscripts.

use super::{Evaluator, Value, World};
use crate::argument::{Argument, Certainty};
use crate::syntax::{Word, bare, is_name};

const COMPARES_FILES: [&str; 3] = ["-nt", "-ot", "-ef"];
const COMPARES_NUMBERS: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];
const COMPARES_TEXT: [&str; 6] = ["=", "==", "!=", "<", ">", "=~"];

fn tests_file(operator: &str) -> bool {
    operator.len() == 2
        && operator.strip_prefix('-').is_some_and(|l| "abcdefghkprsuwxGLNOS".contains(l))
}

fn is_binary(operator: &str) -> bool {
    COMPARES_FILES.iter().chain(&COMPARES_NUMBERS).chain(&COMPARES_TEXT).any(|op| *op == operator)
}

/// Whether a test, as written, compares numbers and looks at no file.
pub(super) fn compares_numbers(words: &[Word]) -> bool {
    let mut operators = words.iter().filter_map(|word| bare(word));
    operators.clone().any(|word| COMPARES_NUMBERS.contains(&word))
        && !operators.any(|word| tests_file(word) || COMPARES_FILES.contains(&word))
}

impl Evaluator<'_> {
    pub(super) fn double_brackets(&mut self, words: &[Word], world: &mut World) {
        let compares = compares_numbers(words);
        let values: Vec<Argument> = self.comparing(compares, |this| {
            words.iter().map(|word| this.expand_single(word, world)).collect()
        });
        for (at, word) in words.iter().enumerate() {
            let Some(operator) = bare(word) else { continue };
            let (left, right) =
                (at.checked_sub(1).and_then(|at| values.get(at)), values.get(at + 1));
            self.operator(operator, left, right, world);
            let is_number = |side: &Argument| match side.value() {
                Some(name) if is_name(name) => self.lookup(name, world).is_number(),
                _ => Value::of(side.clone()).is_number(),
            };
            if COMPARES_NUMBERS.contains(&operator) && !left.into_iter().chain(right).all(is_number)
            {
                self.undetermined(format!(
                    "`[[ {operator} ]]` evaluates its sides, which could run commands; use `[ ]`"
                ));
            }
        }
    }

    /// Here an operator can come from an expansion, so an unknown word must be plainly an operand.
    pub(super) fn test(&mut self, mut words: &[Argument], world: &World) {
        if let Some((_, inner)) = words.split_last().filter(|(last, _)| last.value() == Some("]")) {
            words = inner;
        }
        let text = |at: Option<usize>| at.and_then(|at| words.get(at)?.value()).unwrap_or_default();
        for (at, word) in words.iter().enumerate() {
            let (before, after) = (text(at.checked_sub(1)), text(Some(at + 1)));
            let is_last = at + 1 == words.len();
            let is_operand = is_last
                || is_binary(after)
                || ((is_binary(before) || ["-n", "-z"].contains(&before))
                    && ["-a", "-o"].contains(&after));
            match word.value() {
                // Between two tests, `-a` means "and".
                Some("-a") if at > 0 && before != "!" => {}
                Some(_) if at > 0 && is_binary(before) && !is_binary(after) && words.len() == 3 => {
                }
                Some(operator) => {
                    let left = at.checked_sub(1).and_then(|at| words.get(at));
                    self.operator(operator, left, words.get(at + 1), world);
                }
                None if word.certainty == Certainty::Numbered || (is_operand && !word.splits()) => {
                }
                None => self.undetermined(word.doubt("an operator of `test`, unless it is quoted")),
            }
        }
    }

    fn operator(
        &mut self,
        operator: &str,
        left: Option<&Argument>,
        right: Option<&Argument>,
        world: &World,
    ) {
        let Some(right) = right else { return };
        if tests_file(operator) {
            self.look_at(right, false, matches!(operator, "-L" | "-h").then_some(false), world);
        } else if COMPARES_FILES.contains(&operator) {
            left.into_iter()
                .chain([right])
                .for_each(|side| self.look_at(side, false, Some(true), world));
        } else if matches!(operator, "-v" | "-R") && !right.value().is_some_and(is_name) {
            self.undetermined(
                "`-v` evaluates a subscript, which could run commands; give a plain name",
            );
        }
    }
}
