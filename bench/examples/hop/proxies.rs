//! The proxies, each in a scratch folder and on loopback.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

pub const SCOPE: &str = "docs:read";

/// Stopped when it is dropped.
pub struct Process(pub Child);

/// A policy, and its state folder.
pub struct Project {
    binary: PathBuf,
    top: PathBuf,
}

impl Project {
    /// `settings` are further keys of the policy, and `server` says how to reach the echo server.
    pub fn new(binary: &Path, top: &Path, settings: &str, server: &str) -> Result<Self> {
        fs::create_dir_all(top.join("docs"))?;
        fs::write(top.join("docs/notes.txt"), "notes")?;
        let policy = format!(
            r#"allow.read = ["docs"]
deny.read = ["**/.env"]
limits.calls = "1000000/second"
{settings}

[servers.echo]
{server}
tools.echo = {{ scopes = ["{SCOPE}"], args = {{ path = "read", text = "text" }} }}
"#
        );
        fs::write(top.join("leastwise.toml"), policy)?;
        let found = fs::canonicalize(binary);
        let binary = found.with_context(|| format!("cannot find {}", binary.display()))?;
        Ok(Self { binary, top: top.into() })
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(args).args(["--policy", "leastwise.toml", "--state", "state"]);
        command.current_dir(&self.top).stdout(Stdio::piped()).stderr(Stdio::inherit());
        command
    }

    /// Gives its address and a token for it.
    pub fn serve(&self) -> Result<(Process, SocketAddr, String)> {
        let minted = self.command(&["token", "--user", "ana", "--scope", SCOPE]).output()?;
        ensure!(minted.status.success(), "no token was minted");
        let mut gate = Process(self.command(&["serve", "--listen", "127.0.0.1:0"]).spawn()?);
        let mut line = String::new();
        BufReader::new(gate.0.stdout.take().context("no output")?).read_line(&mut line)?;
        let address = line.trim().trim_start_matches("listening on http://").parse()?;
        Ok((gate, address, String::from_utf8(minted.stdout)?.trim().into()))
    }

    pub fn expect_logged(&self, calls: usize) -> Result<()> {
        let mut logged = 0;
        for entry in self.top.join("state").read_dir()? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "log") {
                let lines = BufReader::new(File::open(path)?).lines().map_while(Result::ok);
                logged += lines.filter(|line| line.contains(r#""outcome":"succeeded""#)).count();
            }
        }
        ensure!(logged == calls, "{calls} calls were made, and {logged} logged");
        Ok(())
    }
}

/// One worker, which is the only process, with connections kept open on both sides and no log.
pub fn nginx(top: &Path, echo: SocketAddr) -> Result<(Process, SocketAddr)> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let scratch = scratch.map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let settings = format!(
        r#"daemon off; master_process off; pid nginx.pid;
events {{}}
http {{
    access_log off; keepalive_requests 100000000; {scratch}
    upstream echo {{ server {echo}; keepalive 64; keepalive_requests 100000000; }}
    server {{
        listen {address};
        location / {{ proxy_pass http://echo; proxy_http_version 1.1; proxy_set_header Connection ""; }}
    }}
}}"#
    );
    fs::write(top.join("nginx.conf"), settings)?;
    // Debian keeps it off a user's path.
    let program = Some("/usr/sbin/nginx").filter(|path| Path::new(path).exists());
    let mut command = Command::new(program.unwrap_or("nginx"));
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(top);
    let nginx = Process(command.spawn().context("cannot run nginx (Debian: nginx-light)")?);
    Ok((nginx, once_up(address)?))
}

pub fn fastmcp(python: &Path, echo: SocketAddr) -> Result<(Process, SocketAddr)> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut command = Command::new(python);
    command.args(["-c", include_str!("fastmcp_proxy.py"), &format!("http://{echo}/mcp")]);
    command.arg(address.port().to_string()).env("FASTMCP_LOG_LEVEL", "ERROR");
    Ok((Process(command.spawn()?), once_up(address)?))
}

fn once_up(address: SocketAddr) -> Result<SocketAddr> {
    let is_up = (0..400).any(|_| {
        sleep(Duration::from_millis(50));
        TcpStream::connect(address).is_ok()
    });
    ensure!(is_up, "the proxy did not start");
    Ok(address)
}

impl Process {
    /// The most resident memory so far, as Linux counts it.
    pub fn peak_mib(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        Ok(peak.context("no VmHWM")?.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
