//! The shipped groups, and the programs that are installed outside the system folders.

use std::path::{Path, PathBuf};

use leastwise_shell::{Entry, Resolved, resolve};

use super::rights::{Right, Rights};
use super::{Footprint, Variables, existing};

pub(super) const SYSTEM_PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];

/// What an installation keeps beside its `bin`. The folder above them may be someone's home.
const INSTALLED: [&str; 6] = ["bin", "include", "lib", "lib64", "libexec", "pyvenv.cfg"];

/// Files that hold tokens, such as `~/.npmrc` and `~/.cargo/credentials.toml`, are in no group.
pub(crate) struct Group {
    pub name: &'static str,
    /// Each installation of these that is on `PATH` is readable.
    programs: &'static [&'static str],
    folders: &'static [Folder],
    pub hosts: &'static [&'static str],
    pub(super) variables: &'static [&'static str],
}

struct Folder {
    /// Moves it from its usual place under the home folder.
    variable: &'static str,
    usual: &'static str,
    /// The parts that are shown; `""` is the whole.
    parts: &'static [&'static str],
    holds: Holds,
}

#[derive(Clone, Copy)]
enum Holds {
    Tools,
    /// Writable where the group stands under `write`, and otherwise readable.
    Sources,
    /// Shown only if writable: its tool fails on a read-only one, and does well with an empty one.
    Cache,
}

impl Holds {
    const fn at(
        self,
        variable: &'static str,
        usual: &'static str,
        parts: &'static [&'static str],
    ) -> Folder {
        Folder { variable, usual, parts, holds: self }
    }
}

pub(crate) static GROUPS: [Group; 3] = [
    Group {
        name: "@rust",
        programs: &["cargo", "rustc"],
        folders: &[
            Holds::Tools.at(
                "RUSTUP_HOME",
                ".rustup",
                &["settings.toml", "toolchains", "update-hashes"],
            ),
            Holds::Tools.at("CARGO_HOME", ".cargo", &["bin", "config.toml"]),
            Holds::Sources.at("CARGO_HOME", ".cargo", &["git", "registry"]),
        ],
        hosts: &["https://crates.io", "https://index.crates.io", "https://static.crates.io"],
        variables: &["CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"],
    },
    Group {
        name: "@node",
        programs: &["node", "npm", "pnpm", "yarn"],
        folders: &[
            Holds::Tools.at("NVM_DIR", ".nvm", &["versions"]),
            Holds::Tools.at("VOLTA_HOME", ".volta", &["bin", "tools"]),
            Holds::Tools.at("COREPACK_HOME", ".cache/node/corepack", &[""]),
            Holds::Cache.at("npm_config_cache", ".npm", &["_cacache", "_npx"]),
            Holds::Cache.at("YARN_CACHE_FOLDER", ".cache/yarn", &[""]),
        ],
        hosts: &["https://registry.npmjs.org", "https://registry.yarnpkg.com"],
        variables: &[
            "COREPACK_HOME",
            "NVM_DIR",
            "VOLTA_HOME",
            "YARN_CACHE_FOLDER",
            "npm_config_cache",
        ],
    },
    Group {
        name: "@python",
        programs: &["python3", "python", "pytest", "uv"],
        folders: &[
            Holds::Tools.at("PYENV_ROOT", ".pyenv", &[""]),
            Holds::Tools.at("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", &[""]),
            Holds::Tools.at("PYTHONUSERBASE", ".local", &["lib"]),
            Holds::Cache.at("PIP_CACHE_DIR", ".cache/pip", &[""]),
            Holds::Cache.at("UV_CACHE_DIR", ".cache/uv", &[""]),
        ],
        hosts: &["https://pypi.org", "https://files.pythonhosted.org"],
        variables: &[
            "PIP_CACHE_DIR",
            "PYENV_ROOT",
            "PYENV_VERSION",
            "PYTHONUSERBASE",
            "UV_CACHE_DIR",
            "UV_PYTHON_INSTALL_DIR",
            "VIRTUAL_ENV",
        ],
    },
];

#[derive(Default)]
pub(super) struct Grants {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
}

pub(super) fn grants(rights: &Rights, host: &Variables) -> Grants {
    let mut grants = Grants::default();
    for (group, writes) in &rights.policy.sandbox.groups {
        for folder in group.folders {
            let moved =
                host.get(folder.variable).map(PathBuf::from).filter(|path| path.is_absolute());
            let usual = || Some(rights.policy.places.home.as_ref()?.join(folder.usual));
            let Some(top) = moved.or_else(usual) else { continue };
            let parts = folder.parts.iter().map(|part| top.join(part));
            match (folder.holds, writes) {
                (Holds::Sources | Holds::Cache, true) => grants.writable.extend(parts),
                (Holds::Tools | Holds::Sources, _) => grants.readable.extend(parts),
                (Holds::Cache, false) => {}
            }
        }
        for program in group.programs.iter().filter_map(|name| find(rights, host, name)) {
            let files = existing(rights.disk(), &program).into_iter().chain([program.clone()]);
            let tops = files.filter_map(|file| installation(&file).map(Path::to_owned));
            grants.readable.extend(tops.flat_map(|top| INSTALLED.map(|part| top.join(part))));
            grants.readable.push(program);
        }
    }
    // Where the agent writes, it could have left a link to anything.
    grants.readable.retain(|path| !rights.agent_writes(path));
    grants.writable.retain(|path| !rights.agent_writes(path));

    let is_system = |name: &String| {
        SYSTEM_PATH
            .iter()
            .any(|folder| existing(rights.disk(), &Path::new(folder).join(name)).is_some())
    };
    let names = rights.footprint.programs().filter(|name| !name.contains('/') && !is_system(name));
    grants.readable.extend(names.filter_map(|name| find(rights, host, &name)));
    grants.readable.extend(started_files(rights));
    grants
}

/// A program that was started by its path, and the files that a server's command names.
fn started_files(rights: &Rights) -> Vec<PathBuf> {
    let Footprint { command, cwd, is_server, .. } = rights.footprint;
    let fixed = rights.policy.protection.fixed.rules();
    let is_meant = |(place, word): &(usize, &String)| {
        let path = cwd.join(word);
        let Ok(Resolved { real, entry: Entry::File, .. }) = resolve(rights.disk(), &path, true)
        else {
            return false;
        };
        let is_program = *place == 0 && word.contains('/') && !rights.agent_writes(&path);
        let is_script = *is_server && fixed.iter().any(|rule| rule.pattern.base() == real);
        (is_program || is_script) && rights.access(&real).read != Right::Restricted
    };
    let words = command.iter().enumerate().take(if *is_server { usize::MAX } else { 1 });
    words.filter(is_meant).map(|(_, word)| cwd.join(word)).collect()
}

fn find(rights: &Rights, host: &Variables, name: &str) -> Option<PathBuf> {
    let folders = host.get("PATH")?.split(':').map(Path::new).filter(|folder| folder.is_absolute());
    let mut files = folders.map(|folder| folder.join(name));
    files.find(|file| existing(rights.disk(), file).is_some() && !rights.agent_writes(file))
}

fn installation(program: &Path) -> Option<&Path> {
    let top = program.parent().filter(|folder| folder.ends_with("bin"))?.parent()?;
    (top.parent().is_some() && !top.starts_with("/usr")).then_some(top)
}
