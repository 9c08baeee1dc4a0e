//! A real PostgreSQL server for the tests of several crates, which include this file by path.

#![allow(dead_code, reason = "each crate uses a part")]

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

/// Unless told otherwise, it is reachable only through a socket in its scratch folder.
pub struct Postgres {
    folder: TempDir,
    programs: PathBuf,
    port: u16,
}

pub fn succeed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Postgres {
    pub fn start() -> Self {
        // Debian keeps the server's programs off the path.
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let programs = versions.map(|version| version.path().join("bin"));
        let programs = programs.filter(|bin| bin.join("initdb").exists()).max().unwrap_or_default();
        let server = Self { folder: tempfile::tempdir_in("/tmp").unwrap(), programs, port: 5432 };
        server.hand_over(server.folder.path(), 0o700);
        let init =
            ["-D", "data", "-U", "admin", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"];
        succeed(server.run("initdb", &init));
        server.resume("");
        server
    }

    /// Restarts it on a free loopback port too, where it asks for a password.
    pub fn listen(&mut self, options: &str) -> u16 {
        self.stop();
        let rules = "local all all trust\nhost all all 127.0.0.1/32 scram-sha-256\n";
        self.write("pg_hba.conf", rules);
        self.port =
            std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        self.resume(&format!("-c listen_addresses=127.0.0.1 {options}"));
        self.port
    }

    /// As a crash would.
    pub fn stop(&self) {
        self.run("pg_ctl", &["stop", "-D", "data", "-m", "immediate"]);
    }

    pub fn resume(&self, options: &str) {
        let (folder, port) = (self.folder.path().display(), self.port);
        let options = format!("-c listen_addresses= -c fsync=off -k {folder} -p {port} {options}");
        succeed(self.run("pg_ctl", &["start", "-w", "-D", "data", "-l", "log", "-o", &options]));
    }

    /// A private file in the data folder.
    pub fn write(&self, name: &str, text: &str) {
        let path = self.folder.path().join("data").join(name);
        fs::write(&path, text).unwrap();
        self.hand_over(&path, 0o600);
    }

    /// Makes an empty database, and gives its URL.
    pub fn database(&self, name: &str) -> String {
        succeed(self.execute(&[&format!("CREATE DATABASE {name}")]));
        format!("postgres://admin@/{name}?host={}&port={}", self.folder.path().display(), self.port)
    }

    /// Sends each piece to the server as it is, in one session.
    pub fn execute(&self, pieces: &[&str]) -> Output {
        let (socket, port) = (self.folder.path().to_str().unwrap(), self.port.to_string());
        let mut args = vec!["-X", "-h", socket, "-p", &port, "-U", "admin", "-d", "postgres"];
        args.extend(["-v", "ON_ERROR_STOP=1"]);
        args.extend(pieces.iter().flat_map(|piece| ["-c", piece]));
        self.run("psql", &args)
    }

    fn hand_over(&self, path: &Path, mode: u32) {
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        if is_root() {
            succeed(Command::new("chown").arg("postgres").arg(path).output().unwrap());
        }
    }

    fn run(&self, program: &str, args: &[&str]) -> Output {
        let program = self.programs.join(program);
        let mut command =
            Command::new(if is_root() { Path::new("/usr/sbin/runuser") } else { &program });
        if is_root() {
            command.args(["-u", "postgres", "--"]).arg(&program);
        }
        command.args(args).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.current_dir(self.folder.path()).output().expect("PostgreSQL is installed")
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

fn is_root() -> bool {
    tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0
}
