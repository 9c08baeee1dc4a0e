use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use leastwise_sandbox::{Child, Ending, Error, Kernel, Output, Spec};
use tempfile::TempDir;

pub const NOBODY: u32 = 65534;
pub const PATIENCE: Duration = Duration::from_secs(60);

/// `no CMD` fails the script if the command succeeds; `is A B` if the two differ.
const PRELUDE: &str = r#"set -e
no() { if (eval "$1") >/dev/null 2>&1; then echo "succeeded: $1"; exit 1; fi; }
is() { if [ "$1" != "$2" ]; then echo "got '$1', expected '$2'"; exit 1; fi; }
"#;

/// `no(f, ...)` fails the script unless the call raises an `OSError`.
const PYTHON_PRELUDE: &str = "import ctypes, errno, os, socket, sys
def no(call, *arguments):
    try: call(*arguments)
    except OSError as error: return error.errno
    sys.exit(f'succeeded: {call} {arguments}')
";

/// A project that is granted, inside a folder that is not.
pub struct Scene {
    pub outside: PathBuf,
    pub project: PathBuf,
    pub spec: Spec,
    pub kernel: Kernel,
    _folder: TempDir,
}

/// A script that has printed its first line, and reads on when `input` is closed.
pub struct Waiting {
    pub child: Child,
    pub input: PipeWriter,
    pub output: PipeReader,
}

/// The current test alone, in a new process.
pub fn this_test_again() -> Command {
    let mut command = Command::new("/proc/self/exe");
    let thread = std::thread::current();
    command.args([thread.name().unwrap(), "--exact", "--include-ignored", "--nocapture"]);
    command.current_dir("/");
    command
}

/// Runs the test and, if that was as root, again as an ordinary user.
pub fn as_each_user(test: impl FnOnce(Scene)) {
    test(Scene::new());
    if rustix::process::geteuid().is_root() {
        passes(this_test_again().uid(NOBODY).gid(NOBODY).env_remove("TMPDIR"));
    }
}

pub fn passes(test: &mut Command) {
    let output = test.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(text.contains(" 1 passed"), "in a second process:\n{text}");
}

pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn names(folder: &Path) -> Vec<String> {
    let name = |entry: io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string().unwrap();
    let mut names: Vec<_> = fs::read_dir(folder).unwrap().map(name).collect();
    names.sort();
    names
}

impl Scene {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let outside = folder.path().canonicalize().unwrap();
        let project = outside.join("my project");
        fs::create_dir(&project).unwrap();
        let spec = Spec {
            env: [("PATH".into(), "/usr/bin:/bin".into())].into(),
            cwd: project.clone(),
            writable: vec![project.clone()],
            ..Spec::default()
        };
        Self { outside, project, spec, kernel: Kernel::current(), _folder: folder }
    }

    /// Runs a script in the project with no sandbox.
    pub fn host(&self, script: &str) {
        let mut bash = Command::new("bash");
        bash.args(["-c", &format!("{PRELUDE}{script}")]).env("HOME", &self.outside);
        let output = bash.current_dir(&self.project).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    pub fn paths(&self, names: &[&str]) -> Vec<PathBuf> {
        names.iter().map(|name| self.project.join(name)).collect()
    }

    pub fn start(&self, argv: &[&str], input: PipeReader) -> Result<(Child, PipeReader), Error> {
        let spec = Spec { argv: argv.iter().map(Into::into).collect(), ..self.spec.clone() };
        let (reader, writer) = io::pipe().unwrap();
        let stdio = [input.into(), writer.try_clone().unwrap().into(), writer.into()];
        Ok((self.kernel.spawn(&spec, stdio)?, reader))
    }

    pub fn run(&self, argv: &[&str], time_limit: Duration, cap: usize) -> Result<Output, Error> {
        let (child, output) = self.start(argv, io::pipe().unwrap().0)?;
        Ok(child.collect(output, time_limit, cap).unwrap())
    }

    pub fn run_to(&self, script: &str, output: File) -> Ending {
        let argv = ["bash", "-c", &format!("{PRELUDE}{script}")].map(Into::into).into();
        let stdio = [(); 3].map(|()| output.try_clone().unwrap().into());
        let child = self.kernel.spawn(&Spec { argv, ..self.spec.clone() }, stdio).unwrap();
        child.wait(Some(PATIENCE)).unwrap()
    }

    #[track_caller]
    pub fn bash(&self, script: &str) {
        let argv = ["bash", "-c", &format!("{PRELUDE}{script}")];
        succeeded(&self.run(&argv, PATIENCE, 1 << 16).unwrap());
    }

    #[track_caller]
    pub fn python(&self, script: &str) {
        let argv = ["python3", "-c", &format!("{PYTHON_PRELUDE}{script}")];
        succeeded(&self.run(&argv, PATIENCE, 1 << 16).unwrap());
    }

    pub fn pause_between(&self, before: &str, after: &str) -> Waiting {
        let script = format!("{PRELUDE}{before}\necho ready\nread || true\n{after}");
        let (reader, input) = io::pipe().unwrap();
        let (child, output) = self.start(&["bash", "-c", &script], reader).unwrap();
        let mut line = String::new();
        BufReader::with_capacity(1, &output).read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n");
        Waiting { child, input, output }
    }
}

impl Waiting {
    #[track_caller]
    pub fn finish(self) {
        drop(self.input);
        succeeded(&self.child.collect(self.output, PATIENCE, 1 << 16).unwrap());
    }
}

#[track_caller]
fn succeeded(output: &Output) {
    assert_eq!(output.ending, Ending::Exited(0), "{}", String::from_utf8_lossy(&output.head));
}
