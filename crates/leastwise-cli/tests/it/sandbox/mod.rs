//! `exec`, `run_shell`, sandboxed servers and `doctor`, on real files and the tests' own listeners.

mod exec;
mod limits;
mod network;
mod rules;
mod shell;
mod work;

use std::fs::File;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::project::{Project, Ran};

const NOBODY: u32 = 65534;

/// `no CMD` fails the script if the command succeeds; `is A B` if the two differ.
const PRELUDE: &str = r#"set -e
no() { if (eval "$1") >/dev/null 2>&1; then echo "succeeded: $1"; exit 1; fi; }
is() { if [ "$1" != "$2" ]; then echo "got '$1', expected '$2'"; exit 1; fi; }
"#;

/// A project, and who works in it.
struct Session {
    project: Project,
    is_demoted: bool,
    env: Vec<(&'static str, String)>,
    flags: Vec<&'static str>,
}

/// Runs the test as the current user and, if that is root, again as an ordinary one.
fn as_each_user(policy: &str, test: impl Fn(Session)) {
    test(Session::new(policy));
    if rustix::process::geteuid().is_root() {
        let env = vec![("PATH", "/usr/local/bin:/usr/bin:/bin".into())];
        test(Session { is_demoted: true, env, ..Session::new(policy) });
    }
}

impl Session {
    fn new(policy: &str) -> Self {
        Self {
            project: Project::new(policy),
            is_demoted: false,
            env: Vec::new(),
            flags: Vec::new(),
        }
    }

    /// Runs a script in the project with no sandbox.
    #[track_caller]
    fn host(&self, script: &str) {
        let mut bash = Command::new("bash");
        bash.args(["-c", &format!("{PRELUDE}{script}")]).current_dir(&self.root);
        let output = bash.output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    fn exec(&self, argv: &[&str]) -> Ran {
        let template = self.project.command(&[]);
        // An ordinary user may be unable to reach the binary by its path.
        let binary = File::open(template.get_program()).unwrap();
        let mut command = Command::new(format!("/proc/self/fd/{}", binary.as_raw_fd()));
        command.env_clear().envs(template.get_envs().map(|(name, value)| (name, value.unwrap())));
        command.envs(self.env.clone()).current_dir(&self.root);
        command.arg("exec").args(&self.flags).arg("--").args(argv);
        if self.is_demoted {
            // A file with other names is borrowed from an installation, and keeps its owner.
            self.host(&format!(
                "find .. \\( -type d -o -links 1 \\) -exec chown -h {NOBODY}:{NOBODY} {{}} +"
            ));
            command.uid(NOBODY).gid(NOBODY);
        }
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            code: output.status.code().unwrap(),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }

    #[track_caller]
    fn bash(&self, script: &str) -> Ran {
        let ran = self.exec(&["bash", "-c", &format!("{PRELUDE}{script}")]);
        assert_eq!(ran.code, 0, "{}{}", ran.out, ran.err);
        ran
    }

    fn events(&self, event: &str) -> Vec<serde_json::Value> {
        let log = std::fs::read_to_string(self.top.join("state/audit.log")).unwrap();
        let lines = log.lines().map(|line| line.parse::<serde_json::Value>().unwrap());
        lines.filter(|line| line["event"] == event).collect()
    }
}

impl Deref for Session {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}
