//! The two proxies, each in a scratch folder and on loopback.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

/// Stopped when it is dropped.
pub struct Process(Child);

/// Gives its address and a token for it.
pub fn gate(binary: &Path, top: &Path, echo: SocketAddr) -> Result<(Process, SocketAddr, String)> {
    let (root, state) = (top.join("project"), top.join("state"));
    fs::create_dir_all(root.join("docs"))?;
    fs::write(root.join("docs/notes.txt"), "notes")?;
    let policy = format!(
        r#"allow.read = ["docs"]
deny.read = ["**/.env"]
limits.calls = "1000000/second"

[servers.echo]
url = "http://{echo}/mcp"
tools.echo = {{ scopes = ["docs:read"], args = {{ path = "read", text = "text" }} }}
"#
    );
    fs::write(root.join("leastwise.toml"), policy)?;
    let command = |args: &[&str]| {
        let mut command = Command::new(binary);
        command.args(args).arg("--policy").arg(root.join("leastwise.toml"));
        command.arg("--state").arg(&state).stdout(Stdio::piped()).stderr(Stdio::inherit());
        command
    };
    let minted = command(&["token", "--user", "ana", "--scope", "docs:read"]).output();
    let minted = minted.with_context(|| format!("cannot run {}", binary.display()))?;
    ensure!(minted.status.success(), "no token was minted");
    let mut gate = Process(command(&["serve", "--listen", "127.0.0.1:0"]).spawn()?);
    let mut line = String::new();
    BufReader::new(gate.0.stdout.take().context("no output")?).read_line(&mut line)?;
    let address = line.trim().trim_start_matches("listening on http://").parse()?;
    Ok((gate, address, String::from_utf8(minted.stdout)?.trim().into()))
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
    let is_up = (0..100).any(|_| {
        sleep(Duration::from_millis(50));
        TcpStream::connect(address).is_ok()
    });
    ensure!(is_up, "nginx did not start");
    Ok((nginx, address))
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
