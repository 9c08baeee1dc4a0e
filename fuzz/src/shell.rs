//! Analysis of a command, with the checks that hold for every command.

use std::path::Path;

use leastwise_shell::{Action, Context, Programs, analyse};

use crate::disk::Tree;

pub struct Actions(pub Vec<Action>);

impl Actions {
    /// What `command` would do where every file, such as `input`, holds `content`.
    pub fn of(command: &str, content: &str) -> Self {
        let context = Context {
            cwd: Path::new("/work"),
            home: Some(Path::new("/home")),
            disk: &Tree { content },
            programs: &Programs::default(),
        };
        let effects = analyse(command, &context);
        for effect in &effects {
            assert!(command.get(effect.span.clone()).is_some(), "a bad span: {effect:?}");
            match &effect.action {
                Action::Read(access) | Action::Look(access) | Action::Write(access, _) => {
                    assert!(access.path.is_absolute(), "a relative path: {effect:?}");
                }
                Action::Undetermined(why) => assert!(!why.is_empty(), "a doubt with no cause"),
                _ => {}
            }
        }
        Self(effects.into_iter().map(|effect| effect.action).collect())
    }

    pub fn is_undetermined(&self) -> bool {
        self.0.iter().any(|action| matches!(action, Action::Undetermined(_)))
    }

    /// A write to `/marker` is reported, unless the whole is undetermined.
    #[track_caller]
    pub fn assert_marker_is_not_hidden(&self) {
        let is_marker = |action: &Action| matches!(action, Action::Write(access, _) if access.path == Path::new("/marker"));
        assert!(self.is_undetermined() || self.0.iter().any(is_marker), "hidden: {:?}", self.0);
    }
}

pub fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
