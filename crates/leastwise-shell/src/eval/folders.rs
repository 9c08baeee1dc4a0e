//! `cd`, `pushd` and `popd`. Each can fail and leave the shell where it was.

use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use super::world::{self, FOLDER_STACK, Outcome, Value, World};
use super::{Evaluator, Use};
use crate::argument::Argument;
use crate::{collapse, resolve};

impl Evaluator<'_> {
    pub(super) fn change_folder(&mut self, name: &str, rest: &[Argument], world: World) -> Outcome {
        let is_option =
            |word: &&Argument| name == "cd" && matches!(word.value(), Some("-L" | "-P" | "--"));
        let options = rest.iter().take_while(is_option).count();
        let ends = rest.iter().take(options).position(|word| word.text == "--");
        let (options, operands) = rest.split_at(ends.map_or(options, |at| at + 1));
        let physical =
            options.iter().rfind(|word| word.text != "--").is_some_and(|o| o.text == "-P");

        let mut moved = world.clone();
        let here = world.cwd.as_deref().and_then(Path::to_str);
        let here = here.map_or(Argument::unknown("the working folder", false), Argument::known);
        let mut stack = match world.get(FOLDER_STACK) {
            Some(Value::Array(stack)) => stack.to_vec(),
            _ => Vec::new(),
        };
        let variable = |name| match self.lookup(name, &world) {
            Value::Text(text) => Some(text.to_string()),
            _ => None,
        };
        let target = match (name, operands) {
            ("cd", []) => variable("HOME"),
            ("cd", [only]) if only.value() == Some("-") => variable("OLDPWD"),
            ("popd", []) => stack.pop().and_then(|folder| folder.value().map(str::to_owned)),
            ("cd" | "pushd", [only]) if !only.text.starts_with(['-', '+']) => {
                stack.extend((name == "pushd").then(|| here.clone()));
                only.value().map(str::to_owned)
            }
            _ => {
                stack.clear();
                None
            }
        };
        if name != "cd" {
            moved.set(FOLDER_STACK, Value::Array(stack.into()));
        }
        moved.set(
            "OLDPWD",
            if world.get("PWD").is_none() { Value::of(here) } else { Value::Unknown },
        );
        Rc::make_mut(&mut moved.variables).remove("PWD");

        let mut passed = Vec::new();
        for cwd in self.destinations(target.as_deref(), physical, &world) {
            world::add(&mut passed, [World { cwd: cwd.map(Rc::from), ..moved.clone() }]);
        }
        Outcome { passed, failed: vec![world] }
    }

    /// Bash drops `name/..` from the text first, and asks the kernel only if that fails.
    fn destinations(
        &mut self,
        target: Option<&str>,
        physical: bool,
        world: &World,
    ) -> Vec<Option<PathBuf>> {
        let searches = |t: &&str| world.get("CDPATH").is_some() && !t.starts_with('/');
        let Some(target) = target.filter(|target| !searches(target)) else { return vec![None] };
        let Some(path) = world.absolute(target) else { return vec![None] };
        if path.as_os_str().len() > 4096 {
            return vec![None];
        }
        let climbs = path.components().any(|part| part == Component::ParentDir);
        if !physical && !climbs {
            return vec![Some(collapse(&path))];
        }
        self.record(Use::Path, &path, target);
        let real = |path: &Path| resolve(self.context.disk, path, true).ok().map(|r| r.real);
        let (logical, by_kernel) = (collapse(&path), real(&path));
        match physical {
            true => vec![by_kernel],
            false if real(&logical) == by_kernel => vec![Some(logical)],
            false => vec![Some(logical), by_kernel],
        }
    }

    /// The world of a program that moves to `folder` itself, as with `git -C`.
    pub fn moved_to(&mut self, folder: &Argument, world: &World) -> World {
        let path = self.touch(folder, super::Touch::Read, None, world);
        let real = path.and_then(|path| resolve(self.context.disk, &path, true).ok());
        World { cwd: real.map(|resolved| resolved.real.into()), ..world.clone() }
    }
}

impl World {
    pub fn absolute(&self, path: &str) -> Option<PathBuf> {
        if path.starts_with('/') { Some(path.into()) } else { Some(self.cwd.as_ref()?.join(path)) }
    }
}
