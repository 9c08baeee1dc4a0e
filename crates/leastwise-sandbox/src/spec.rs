//! What a sandboxed program is, and all that it may reach.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::Layer;

/// Paths are absolute, and each covers all beneath it. A restriction wins over a grant.
/// System folders are readable and `/tmp` is private without being listed.
#[derive(Clone, Debug, Default)]
pub struct Spec {
    /// A program with no `/` in its name is sought on `env`'s `PATH`, inside the sandbox.
    pub argv: Vec<OsString>,
    /// Nothing is inherited. `HOME`, `TMPDIR` and the proxy variables are added.
    pub env: BTreeMap<OsString, OsString>,
    /// Looks empty unless it is granted.
    pub cwd: PathBuf,
    /// Private and empty, but for what is granted in it.
    pub home: Option<PathBuf>,
    /// Files to put in the private home, relative to it, unless a grant shows the real one.
    pub home_files: Vec<(PathBuf, String)>,

    pub readable: Vec<PathBuf>,
    /// Readable too. A missing one with no extension is made as a folder, and kept only if used.
    pub writable: Vec<PathBuf>,
    /// Cannot be read, changed or moved. A final link is itself hidden, not its target.
    pub hidden: Vec<PathBuf>,
    /// Hidden files, named with no link, that must look like plain ones. The others look like
    /// devices, which programs that load a file if there is one pass over.
    pub looked_at: Vec<PathBuf>,
    /// Cannot be changed or moved, and neither can a link that leads there. Alone among the
    /// restrictions, it yields to a `writable` path that lies beneath it.
    pub read_only: Vec<PathBuf>,
    /// Cannot be changed, moved or created: a placeholder stands there if it is missing.
    pub reserved: Vec<PathBuf>,

    /// Opens a loopback port inside, whose connections arrive at [`crate::Child::take_proxy`].
    pub proxy: bool,
    /// Lets the program open Unix sockets where Landlock is too old to keep it from the host's.
    pub unconfined_unix_sockets: bool,
    /// The layers that the program may run without, if the machine lacks them.
    pub accept_missing: Vec<Layer>,
}

/// What the sandbox chose, which the program must be told.
pub(crate) struct Surroundings<'a> {
    pub home: &'a Path,
    pub temporary: &'a Path,
    pub proxy_port: Option<u16>,
}

impl Spec {
    pub(crate) fn environment(&self, around: &Surroundings) -> BTreeMap<OsString, OsString> {
        let mut env = self.env.clone();
        env.insert("HOME".into(), around.home.into());
        env.insert("TMPDIR".into(), around.temporary.into());
        if let Some(port) = around.proxy_port {
            for name in ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"] {
                env.insert(name.into(), format!("http://127.0.0.1:{port}").into());
            }
        }
        env
    }

    pub(crate) fn start_error(&self, source: std::io::Error) -> crate::Error {
        let program = self.argv.first().map(|name| name.to_string_lossy().into_owned());
        crate::Error::Start { program: program.unwrap_or_default(), source }
    }
}
