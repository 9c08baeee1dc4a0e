//! `export`, `declare`, `readonly` and `local`.

use super::world::READ_ONLY;
use super::{Evaluator, Value, World, excerpt};
use crate::argument::Argument;
use crate::syntax::is_name;

/// The shell sets these itself, and would fail to.
const SHELLS_OWN: [&str; 6] = ["_", "IFS", "MAPFILE", "OLDPWD", "PWD", "REPLY"];

impl Evaluator<'_> {
    pub(super) fn declare(&mut self, name: &str, rest: &[Argument], world: &mut World) {
        let has = |letter| {
            rest.iter().any(|word| word.text.starts_with('-') && word.text.contains(letter))
        };
        let exported = name == "export" || has('x');
        let freezes = name == "readonly" || has('r');
        let expands_again = !matches!(name, "export" | "readonly");
        for (at, word) in rest.iter().enumerate() {
            if word.text.starts_with(['-', '+']) {
                let letters = word.value().and_then(|text| text.strip_prefix('-'));
                let is_known = |letters: &str| match letters {
                    // With names after it, `-p` only prints them.
                    "-" | "p" => !rest.iter().any(|word| word.text.contains('=')) || letters == "-",
                    _ => expands_again && letters.chars().all(|letter| "arx".contains(letter)),
                };
                // After the first name, it is no option.
                let is_first = rest.iter().take(at).all(|word| word.text.starts_with('-'));
                if !(at < 4 && is_first && letters.is_some_and(is_known)) {
                    let shown = excerpt(&word.text);
                    self.undetermined(format!(
                        "`{name} {shown}` is not followed; use `name=value`"
                    ));
                }
                continue;
            }
            let (variable, value) = word.text.split_once('=').unwrap_or((&word.text, ""));
            if self.assign_argument(word, exported, world) {
                // Outside a function `local` fails; and `declare` expands a `(...)` once more.
                if expands_again && (word.value().is_none() || value.starts_with('(')) {
                    self.undetermined(format!(
                        "`{name}` could expand this value again; use `name=value`"
                    ));
                } else if name == "local" {
                    world.set(variable, Value::Unknown);
                }
            } else if self.require(word, "a variable's name").is_some() {
                if !is_name(variable) {
                    self.assign_named(word, Value::Unknown, world);
                } else if exported {
                    self.note_assignment(variable, true, None);
                }
            }
            if freezes {
                self.freeze(variable, world);
            }
        }
    }

    fn freeze(&mut self, name: &str, world: &mut World) {
        if SHELLS_OWN.contains(&name) {
            self.undetermined(format!("the shell must be able to set `{name}`; drop `readonly`"));
        }
        world.set(&format!("{READ_ONLY}{name}"), Value::Unknown);
    }

    /// Setting a read-only variable fails, and may or may not end the line that it is on.
    pub(super) fn doubt_read_only(&mut self, name: &str, world: &World) {
        if world.get(&format!("{READ_ONLY}{name}")).is_some() {
            let shown = excerpt(name);
            self.undetermined(format!("`{shown}` may be read-only by now; use another name"));
        }
    }
}
