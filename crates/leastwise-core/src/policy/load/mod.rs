//! Text to a [`Policy`].

mod approvals;
mod args;
mod engines;
mod files;
mod flow;
mod narrowing;
mod programs;
mod reader;
mod records;
mod remembered;
mod rules;
mod sandbox;
#[cfg(test)]
mod schema_tests;
mod secrets;
mod servers;
mod serving;
mod settings;
mod tools;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leastwise_shell::{Disk, Entry, Programs};
use wildmatch::WildMatch;

use super::{
    Approvals, Builtin, Database, Diagnostics, Layers, Narrowing, Notify, Places, Policy, Profile,
    Record, RecordSource, Secret, SecretSource, Server, Standalone, Transport,
};
use crate::Verdict;
use crate::rules::{Anchors, Protection};
use files::Files;
pub use narrowing::only_narrows;
use reader::suggest;
pub(crate) use reader::{Document, Node};
use remembered::Remembered;
use tools::Catalogue;

const KEYS: [&str; 21] = [
    "version",
    "otherwise",
    "builtin",
    "programs",
    "allow",
    "ask",
    "deny",
    "tools",
    "secrets",
    "servers",
    "records",
    "profiles",
    "identity",
    "limits",
    "flow",
    "approvals",
    "store",
    "audit",
    "smtp",
    "sandbox",
    "engines",
];
const PROFILE_KEYS: [&str; 4] = ["tools", "allow", "ask", "deny"];

/// What every part of the file is read against.
#[derive(Clone, Copy)]
struct Context<'a> {
    anchors: Anchors<'a>,
    files: &'a Files<'a>,
    programs: &'a Programs,
    record_kinds: &'a [&'a str],
    secrets: &'a [Arc<Secret>],
    /// Tools are expected to say what their results hold.
    wants_labels: bool,
}

impl Context<'_> {
    fn record(self, node: Node) -> Option<String> {
        let kind = node.string()?;
        if !self.record_kinds.contains(&kind) {
            node.error(format!("there is no `[records.{kind}]`"), suggest(kind, self.record_kinds));
        }
        Some(kind.into())
    }

    /// A file that the policy names.
    fn file(self, text: &str) -> PathBuf {
        self.files.path(text)
    }
}

pub(super) fn policy(
    text: &str,
    places: Places,
    layers: Layers,
    disk: &dyn Disk,
) -> Result<Policy, Diagnostics> {
    let document = Document::parse(&places.policy.to_string_lossy(), text);
    if document.has_errors() {
        return Err(document.diagnostics());
    }
    let top = document.top().expect_keys(&KEYS);
    let table = |key| top.get(key).map(Node::entries).unwrap_or_default();
    if let Some(version) =
        top.get("version").filter(|node| node.number().is_some_and(|n| n.as_str() != "1"))
    {
        version.error("unknown policy version", "this program reads `version = 1`");
    }
    let otherwise = otherwise(top);

    let record_kinds: Vec<&str> = table("records").iter().map(|entry| entry.key).collect();
    let disk = &Remembered::new(disk);
    let anchors = Anchors { root: &places.root, home: places.home.as_deref(), disk };
    let base = places.policy.parent().filter(|_| layers.distrusts_root).unwrap_or(&places.root);
    let files = &Files::new(base, anchors.home, disk);
    let programs = programs::read(top, files);
    let context = Context {
        anchors,
        files,
        programs: &programs,
        record_kinds: &record_kinds,
        secrets: &[],
        wants_labels: top.get("flow").is_some(),
    };
    let secrets = secrets::read(&table("secrets"), context);
    let context = Context { secrets: &secrets, ..context };

    let builtins = builtins(top);
    let mut catalogue = Catalogue::default();
    catalogue.add(tools::read(top, tools::builtins(&builtins, context), context), None, "", top);
    let hash = files::hash(text);
    let (apart, together): (Vec<_>, Vec<_>) =
        table("servers").into_iter().partition(|entry| servers::is_standalone(*entry));
    let server = |entry| servers::read(entry, &mut catalogue, &hash, false, context);
    let servers: Vec<Server> = together.into_iter().filter_map(server).collect();
    let standalone = |entry| {
        let mut own = Catalogue::default();
        let server = servers::read(entry, &mut own, &hash, true, context)?;
        Some(Standalone { server, tools: own.exact, tool_globs: own.globs })
    };
    let standalone: Vec<Standalone> = apart.into_iter().filter_map(standalone).collect();
    let record = |entry: Node| Some((entry.key.into(), records::read(entry, &catalogue, context)?));
    let records = table("records").into_iter().filter_map(record).collect();
    let profile = |entry: Node| {
        (entry.key.into(), profile(entry, &catalogue, &standalone, otherwise, context))
    };
    let profiles = table("profiles").into_iter().map(profile).collect();
    let identity = top.get("identity").and_then(|table| serving::identity(table, context));
    let flow = top.get("flow").map(flow::settings);
    let limits = serving::limits(top.get("limits"));
    let approvals = approvals::read(top.get("approvals"), context);
    let database = top.get("store").and_then(|table| approvals::database(table, context));
    let rules = rules::read(top, context);
    let sandbox = sandbox::read(top.get("sandbox"), context);
    let engines = top.get("engines").and_then(|table| engines::read(table, &places, context));
    let (smtp, audit) =
        (settings::smtp(top.get("smtp"), context), settings::audit(top.get("audit")));

    if document.has_errors() {
        return Err(document.diagnostics());
    }
    if let Some(host) = layers.host {
        catalogue = Catalogue::default();
        catalogue.add(tools::read(top, tools::host(host, context), context), None, "", top);
        if document.has_errors() {
            return Err(document.diagnostics());
        }
    }
    let narrowing = layers.narrowing.iter().map(|path| narrowing::read(path, context));
    let narrowing: Vec<Narrowing> = narrowing.collect::<Result<_, _>>()?;
    let parts = files.parts(&places.policy, text);
    let named = parts.iter().map(|part| &part.path).chain(&layers.protected).cloned().collect();
    let all: Vec<&Server> =
        servers.iter().chain(standalone.iter().map(|one| &one.server)).collect();
    let protection =
        protection(&places, &all, &records, (&approvals, database.as_ref()), named, context);
    Ok(Policy {
        base: base.into(),
        places,
        parts,
        layers,
        otherwise: if narrowing.iter().any(|n| n.denies_the_rest) {
            Verdict::Deny
        } else {
            otherwise
        },
        narrowing,
        rules,
        protection,
        programs,
        tools: catalogue.exact,
        tool_globs: catalogue.globs,
        profiles,
        records,
        secrets,
        servers,
        standalone,
        builtins,
        smtp,
        sandbox,
        audit,
        identity,
        limits,
        flow,
        approvals,
        database,
        engines: crate::engine::Engines::new(engines),
        warnings: document.diagnostics(),
    })
}

fn otherwise(top: Node) -> Verdict {
    let Some(node) = top.get("otherwise") else { return Verdict::Deny };
    if node.text() == Some("allow") {
        node.error("`otherwise` cannot allow", "write `deny` or `ask`, and list what is allowed");
        return Verdict::Deny;
    }
    node.choice("answer", &[("deny", Verdict::Deny), ("ask", Verdict::Ask)])
        .unwrap_or(Verdict::Deny)
}

fn builtins(top: Node) -> Vec<Builtin> {
    let choices = Builtin::ALL.map(|builtin| (builtin.name(), builtin));
    let named = top.get("builtin").into_iter().flat_map(Node::list);
    let named: Vec<Builtin> =
        named.filter_map(|node| node.choice("built-in tool", &choices)).collect();
    Builtin::ALL.into_iter().filter(|builtin| named.contains(builtin)).collect()
}

fn profile(
    entry: Node,
    catalogue: &Catalogue,
    standalone: &[Standalone],
    otherwise: Verdict,
    context: Context,
) -> Profile {
    let list = entry.expect_keys(&PROFILE_KEYS).require("tools", "[\"*\"]");
    let pattern = |node: Node| {
        let name = node.string()?;
        if name != "*"
            && !catalogue.could_match(name)
            && !standalone.iter().any(|one| one.could_offer(name))
            && !tools::any_host_has(name, context)
        {
            let (message, hint) =
                (format!("no declared tool matches `{name}`"), catalogue.suggest(name));
            // With `otherwise = "ask"`, a person can still let an undeclared tool run.
            if otherwise == Verdict::Ask {
                node.warn(message, hint)
            } else {
                node.error(message, hint)
            }
        }
        Some(WildMatch::new(name))
    };
    Profile {
        tools: list.into_iter().flat_map(Node::list).filter_map(pattern).collect(),
        rules: rules::read(entry, context),
        origin: list.unwrap_or(entry).origin(),
    }
}

fn protection(
    places: &Places,
    servers: &[&Server],
    records: &BTreeMap<String, Record>,
    (approvals, database): (&Approvals, Option<&Database>),
    mut read_only: Vec<PathBuf>,
    context: Context,
) -> Protection {
    let mut private = vec![places.state.clone()];
    private.extend(records.values().filter_map(|record| match &record.source {
        RecordSource::File(path) => Some(path.clone()),
        RecordSource::Lookup(_) => None,
    }));
    if servers.iter().any(|server| server.written_credentials().next().is_some())
        || database.is_some_and(Database::has_written_password)
    {
        private.push(places.policy.clone());
    }
    // A server's program or script would run with that server's credentials.
    let is_file = |path: &PathBuf| is_script(path) || is_file(context.anchors.disk, path);
    let files = |words: &[String]| -> Vec<PathBuf> {
        let values = words.iter().filter_map(|word| word.rsplit('=').next());
        values.map(|word| context.files.base.join(word)).filter(is_file).collect()
    };
    for server in servers {
        if let Transport::Stdio(program) = &server.launch.transport {
            read_only.extend(files(&program.command));
            // A standalone server starts in the project.
            let words = program.command.iter().filter(|_| program.inherits_env);
            read_only.extend(words.map(|word| places.root.join(word)).filter(is_file));
        }
    }
    for secret in context.secrets {
        match &secret.source {
            SecretSource::File(path) => private.push(path.clone()),
            SecretSource::Command(command) => {
                read_only.extend(Some(command.program.clone()).filter(|path| path.is_absolute()));
                read_only.extend(files(&command.args));
            }
            SecretSource::Env(_) | SecretSource::Exchange(_) => {}
        }
    }
    if let Some(Notify::Command { program, args, .. }) = &approvals.notify {
        read_only.extend(Some(program.clone()).filter(|path| path.is_absolute()));
        read_only.extend(files(args));
    }
    read_only.extend(crate::git_config::named_paths(context.anchors));
    read_only.extend(places.binary.clone());
    Protection::new(context.anchors, &private, &read_only)
}

/// It counts even before it exists, since the agent could be the one to create it.
fn is_script(path: &Path) -> bool {
    let endings = ["js", "mjs", "cjs", "ts", "py", "rb", "sh", "jar"];
    path.extension().is_some_and(|ending| endings.iter().any(|known| ending == *known))
}

fn is_file(disk: &dyn Disk, path: &Path) -> bool {
    leastwise_shell::resolve(disk, path, true).is_ok_and(|found| found.entry == Entry::File)
}
