//! What the agent may not touch, whatever the rules say.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use leastwise_shell::{Breadth, Entry};

use super::{Anchors, Label, PathPattern, Rule, RuleList, Scene, Spelling};
use crate::Verb;

/// Files that make git or an agent run a program, or that choose a policy, in any folder.
const SETTINGS_ANYWHERE: [&str; 21] = [
    "leastwise.toml",
    ".git/config",
    ".git/config.worktree",
    ".git/commondir",
    ".git/hooks",
    ".git/modules/**/config",
    ".git/modules/**/hooks",
    ".git/worktrees/*/config.worktree",
    ".git/worktrees/*/commondir",
    ".mcp.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/hooks",
    ".codex/config.toml",
    ".codex/hooks.json",
    ".gemini/settings.json",
    ".cursor/hooks.json",
    ".cursor/hooks",
    ".cursor/mcp.json",
    ".github/hooks",
    ".vscode/mcp.json",
];

const SETTINGS_FIXED: [&str; 23] = [
    "~/.config/leastwise",
    "~/.gitconfig",
    "~/.config/git/config",
    "~/.claude.json",
    "~/.claude/plugins",
    "~/.codex/plugins",
    "~/.gemini/.env",
    "~/.gemini/extensions",
    "~/.copilot/hooks",
    "~/.copilot/mcp-config.json",
    "~/.codeium/windsurf/mcp_config.json",
    "~/.config/Claude/claude_desktop_config.json",
    "~/.config/Code/User/mcp.json",
    "~/Library/Application Support/Claude/claude_desktop_config.json",
    "/Library/Application Support/ClaudeCode",
    "/Library/Application Support/Cursor",
    "/Library/Application Support/GeminiCli",
    "/etc/gitconfig",
    "/etc/claude-code",
    "/etc/codex",
    "/etc/gemini-cli",
    "/etc/cursor",
    "/etc/github-copilot",
];

/// Through these, the gate's own credentials could be read.
const PROCESS_SECRETS: [&str; 4] =
    ["/proc/*/environ", "/proc/*/mem", "/proc/*/task/*/environ", "/proc/*/task/*/mem"];

const ORIGIN: &str = "self-protection";
const SETTINGS: &str = "it controls what the gate, git or an agent runs";

pub(crate) struct Protection {
    /// Neither read nor written.
    pub private: RuleList<PathPattern>,
    /// Not written: these paths,
    pub fixed: RuleList<PathPattern>,
    /// and these names in any folder.
    pub anywhere: LazyLock<RuleList<PathPattern>>,
    /// Why `leastwise` is not run.
    pub command: Label,
}

impl Protection {
    pub fn new(anchors: Anchors, private: &[PathBuf], read_only: &[PathBuf]) -> Self {
        let parse = |text: &str| PathPattern::parse(text, anchors).unwrap_or_default();
        let literal = |path: &PathBuf| PathPattern::literal(path, anchors.disk);
        // Where `.claude` or the like is a link, its target holds the settings under another name.
        let could_be_linked = |base: Option<&Path>, name: &str| {
            let first = base.map(|base| base.join(name.split('/').next().unwrap_or(name)));
            let entry = first.map(|path| anchors.disk.entry(&path));
            entry.is_some_and(|entry| !matches!(entry, Ok(Entry::Missing | Entry::File)))
        };
        let places = [(Some(anchors.root), ""), (anchors.home, "~/")];
        let linked = SETTINGS_ANYWHERE.iter().flat_map(|name| {
            let places = places.into_iter().filter(|(base, _)| could_be_linked(*base, name));
            places.map(move |(_, start)| format!("{start}{name}"))
        });
        let linked =
            linked.map(|text| parse(&text)).filter(|spellings| spellings.len() > 1).flatten();
        let fixed = SETTINGS_FIXED.into_iter().flat_map(parse).chain(linked);
        let secrets = PROCESS_SECRETS.into_iter().flat_map(parse);
        Self {
            private: list(
                private.iter().flat_map(literal).chain(secrets),
                "it is private to the gate",
            ),
            fixed: list(read_only.iter().flat_map(literal).chain(fixed), SETTINGS),
            anywhere: LazyLock::new(|| {
                list(SETTINGS_ANYWHERE.into_iter().filter_map(PathPattern::anywhere), SETTINGS)
            }),
            command: label("it is the gate's own command"),
        }
    }

    /// The lists that guard against `verb`. Settings in a folder that is deleted whole control
    /// nothing afterwards, so `discarded` leaves those out.
    pub fn lists(
        &self,
        verb: Verb,
        discarded: bool,
    ) -> impl Iterator<Item = &RuleList<PathPattern>> {
        let count = match verb {
            Verb::Read => 1,
            _ if discarded => 2,
            _ => 3,
        };
        // A call that only reads never pays for building the last.
        let anywhere = std::iter::once_with(|| &*self.anywhere);
        [&self.private, &self.fixed].into_iter().chain(anywhere).take(count)
    }

    pub fn find(
        &self,
        verb: Verb,
        discarded: bool,
        path: &Spelling,
        scene: Scene,
    ) -> Option<&Label> {
        self.lists(verb, discarded).find_map(|list| list.find(path, Breadth::Broad, scene))
    }

    /// The settings whose place in a project or a home folder is fixed.
    pub fn fixed_names() -> impl Iterator<Item = &'static str> {
        SETTINGS_ANYWHERE.into_iter().filter(|name| !name.contains('*'))
    }

    /// Whether this is a `.git`, a `.claude` or the like.
    pub fn is_settings_folder(path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default();
        let mut folders = SETTINGS_ANYWHERE.iter().filter_map(|settings| settings.split_once('/'));
        folders.any(|(folder, _)| name.eq_ignore_ascii_case(folder))
    }

    /// A link or file put in place of a folder that holds settings would redirect them all.
    pub fn find_within(&self, path: &Path) -> Option<&Label> {
        if Self::is_settings_folder(path) {
            return self.anywhere.rules().first().map(|rule| &rule.label);
        }
        let mut rules = self.private.rules().iter().chain(self.fixed.rules());
        rules.find(|rule| rule.pattern.base().starts_with(path)).map(|rule| &rule.label)
    }
}

fn label(reason: &str) -> Label {
    Label { origin: ORIGIN.into(), text: String::new(), reason: Some(reason.into()) }
}

fn list(patterns: impl Iterator<Item = PathPattern>, reason: &str) -> RuleList<PathPattern> {
    let label = label(reason);
    let mut list = RuleList::default();
    list.extend(patterns.map(|pattern| Rule { pattern, except: Vec::new(), label: label.clone() }));
    list
}
