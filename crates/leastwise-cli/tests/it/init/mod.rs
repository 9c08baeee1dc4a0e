//! `leastwise init`, and the wiring checks of `doctor`, in a scratch home.

mod doctor;
mod files;
mod servers;
mod undo;
mod wiring;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::project::Ran;

const POLICY: &str = "~/.config/leastwise/leastwise.toml";
const SETTINGS: &str = "~/.claude/settings.json";
const TOKEN: &str = "dummy-token-value";

/// Every path in it needs quoting.
struct Machine {
    _scratch: tempfile::TempDir,
    top: PathBuf,
    home: PathBuf,
    project: PathBuf,
    /// All that is on `PATH`.
    bin: PathBuf,
    env: Vec<(&'static str, PathBuf)>,
}

impl Machine {
    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        let [home, project, bin] =
            ["José M", "my project", "José's bin"].map(|name| top.join(name));
        [&home, &project, &bin].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        symlink(env!("CARGO_BIN_EXE_leastwise"), bin.join("leastwise")).unwrap();
        Self { _scratch: scratch, top, home, project, bin, env: Vec::new() }
    }

    /// Each agent has one server, and the same credential in it.
    fn with_every_agent() -> Self {
        let machine = Self::new();
        let servers =
            json!({"mcpServers": {"github": {"command": "gh-mcp", "env": {"GH_TOKEN": TOKEN}}}});
        for file in ["~/.claude.json", "~/.gemini/settings.json", "~/.cursor/mcp.json"] {
            machine.write(file, format!("{servers:#}\n"));
        }
        let table = "[mcp_servers.github]\ncommand = \"gh-mcp\"\n\n[mcp_servers.github.env]\n";
        machine.write(
            "~/.codex/config.toml",
            format!("model = \"m\"\n\n{table}GH_TOKEN = \"{TOKEN}\"\n"),
        );
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        name.strip_prefix("~/").map_or_else(|| self.project.join(name), |rest| self.home.join(rest))
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    fn edit(&self, name: &str, change: impl FnOnce(&mut Value)) {
        let mut settings = self.json(name);
        change(&mut settings);
        self.write(name, format!("{settings:#}"));
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.project).env_clear();
        command.env("HOME", &self.home).env("PATH", &self.bin).envs(self.env.clone());
        command
    }

    fn run(&self, args: &[&str]) -> Ran {
        feed(self.command(self.bin.join("leastwise")).args(args), "")
    }

    fn init(&self) -> Ran {
        self.succeed(&["init", "--yes"])
    }

    fn succeed(&self, args: &[&str]) -> Ran {
        let ran = self.run(args);
        assert_eq!(ran.code, 0, "{}{}", ran.out, ran.err);
        ran
    }

    /// Claude Code's answer to a call, through the wired hook.
    fn hook(&self, tool: &str, input: Value) -> Value {
        let command = &self.json(SETTINGS)["hooks"]["PreToolUse"][0]["hooks"][0]["command"];
        let event = json!({"hook_event_name": "PreToolUse", "cwd": self.project, "tool_name": tool, "tool_input": input});
        let ran = feed(
            self.command("/bin/sh").args(["-c", command.as_str().unwrap()]),
            &event.to_string(),
        );
        assert_eq!(ran.code, 0, "{}", ran.err);
        ran.json_lines().pop().unwrap_or_default()["hookSpecificOutput"]["permissionDecision"]
            .take()
    }

    /// Each file's mode and bytes, and each folder.
    fn snapshot(&self) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
        let (mut found, mut pending) =
            (BTreeMap::new(), vec![self.home.clone(), self.project.clone()]);
        while let Some(path) = pending.pop() {
            let mode = path.symlink_metadata().unwrap().permissions().mode();
            pending.extend(
                fs::read_dir(&path).into_iter().flatten().map(|entry| entry.unwrap().path()),
            );
            let bytes = fs::read(&path).unwrap_or_default();
            found.insert(path, (mode, bytes));
        }
        found
    }

    /// The same, without the state folder.
    fn settings(&self) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
        let mut found = self.snapshot();
        found.retain(|path, _| !path.starts_with(self.path("~/.local")));
        found
    }

    fn holders_of(&self, credential: &str) -> Vec<(PathBuf, u32)> {
        let files = self.snapshot().into_iter();
        let holders =
            files.filter(|(_, (_, bytes))| String::from_utf8_lossy(bytes).contains(credential));
        holders.map(|(path, (mode, _))| (path, mode & 0o777)).collect()
    }
}

fn feed(command: &mut Command, input: &str) -> Ran {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
