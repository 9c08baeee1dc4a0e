//! The addresses from which a package manager is told to fetch.

use crate::Action;
use crate::argument::Argument;
use crate::eval::{Call, Evaluator};
use crate::programs::Role;

const NODE: [&str; 7] = ["npm", "pnpm", "yarn", "bun", "npx", "pnpx", "bunx"];
const OTHERS: [&str; 14] = [
    "pip", "uv", "uvx", "pipx", "poetry", "pipenv", "pdm", "hatch", "cargo", "go", "deno", "gem",
    "bundle", "composer",
];
const SCHEMES: [&str; 5] = ["https", "http", "ssh", "git", "ftp"];
const FORGES: [(&str, &str); 4] = [
    ("github:", "github.com"),
    ("gist:", "gist.github.com"),
    ("gitlab:", "gitlab.com"),
    ("bitbucket:", "bitbucket.org"),
];
/// Go turns to a module's own host when its proxy has no copy. These are as good as the proxy.
const GO_HOSTS: &str = "github.com gitlab.com bitbucket.org golang.org google.golang.org gopkg.in \
    cloud.google.com go.uber.org go.opentelemetry.io go.etcd.io go.mongodb.org k8s.io sigs.k8s.io \
    gorm.io honnef.co mvdan.cc modernc.org";

/// The address in `--index=URL`, `name@git+URL`, `git@host:path` or `github:owner/name`.
fn address(text: &str) -> Option<String> {
    if let Some((before, rest)) = text.split_once("://") {
        let before = before.to_ascii_lowercase();
        let scheme = SCHEMES.into_iter().find(|scheme| before.ends_with(scheme))?;
        return Some(format!("{scheme}://{}", rest.trim_end()));
    }
    if let Some((host, path)) = text.split_once("git@").and_then(|(_, rest)| rest.split_once(':')) {
        return Some(format!("ssh://git@{host}/{path}"));
    }
    let mut pieces = text.split(['@', '=']);
    pieces.find_map(|piece| {
        let mut forges = FORGES.iter();
        forges
            .find_map(|(name, host)| Some(format!("https://{host}/{}", piece.strip_prefix(name)?)))
    })
}

/// The words that the manager reads itself, and not those that it hands to what it starts.
fn own_words<'c>(call: &'c Call, verb: Option<&str>) -> &'c [Argument] {
    let launches = call.mode.rest == Some(Role::Launch);
    if !launches && !matches!(verb, Some("run" | "test" | "start" | "task" | "bench")) {
        return call.words;
    }
    let started = firm_operands(call).nth(if launches { call.parsed.subcommands } else { 1 });
    let ends = |word: &Argument| Some(&*word.text) == started || (!launches && word.text == "--");
    call.words.split_inclusive(ends).next().unwrap_or_default()
}

fn firm_operands<'c>(call: &'c Call) -> impl Iterator<Item = &'c str> {
    let firm = call.parsed.leading.iter().filter(|word| !word.doubtful);
    firm.filter_map(|word| word.text.as_deref())
}

impl Evaluator<'_> {
    pub(super) fn package_sources(&mut self, call: &Call) {
        let family = self.context.programs.family(call.name);
        if !NODE.contains(&family) && !OTHERS.contains(&family) {
            return;
        }
        let verb = firm_operands(call).next();
        for text in own_words(call, verb).iter().filter_map(Argument::value) {
            let is_here =
                |name| call.world.absolute(name).and_then(|p| self.kind(&p, true)).is_some();
            let implied = || {
                let (first, rest) = text.split_once('/')?;
                if !first.starts_with(|c: char| c.is_ascii_alphanumeric())
                    || first.contains(['@', ':', '='])
                    || is_here(first)
                {
                    return None;
                }
                match (family, verb?) {
                    ("go", "get" | "install" | "run" | "mod") if first.contains('.') => {
                        let is_known = GO_HOSTS.split(' ').any(|host| host == first);
                        (!is_known).then(|| format!("https://{text}"))
                    }
                    (_, "install" | "add") if NODE.contains(&family) && !rest.contains('/') => {
                        let is_operand = firm_operands(call).any(|operand| operand == text);
                        is_operand.then(|| format!("https://github.com/{text}"))
                    }
                    _ => None,
                }
            };
            if let Some(url) = address(text).or_else(implied) {
                self.emit(Action::Fetch(url));
            }
        }
    }
}
