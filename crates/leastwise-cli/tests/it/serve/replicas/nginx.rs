//! A real nginx, with the configuration in `deploy/`.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};

use super::eventually;

const DEPLOYED: &str = include_str!("../../../../../../deploy/nginx.conf");

#[derive(PartialEq)]
pub enum Routing {
    AsDeployed,
    RoundRobin,
}

pub struct Nginx {
    pub address: String,
    child: Child,
}

impl Nginx {
    /// `start_replicas` is given nginx's address, and gives theirs.
    pub fn start(
        folder: &Path,
        routing: Routing,
        start_replicas: impl FnOnce(&str) -> Vec<String>,
    ) -> Self {
        let reserved = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = reserved.local_addr().unwrap().to_string();
        configure(folder, routing, &address, &start_replicas(&address));
        drop(reserved);
        // Debian keeps it off a user's path.
        let program = Some("/usr/sbin/nginx").filter(|path| Path::new(path).exists());
        let mut command = Command::new(program.unwrap_or("nginx"));
        command.arg("-p").arg(folder).args(["-c", "nginx.conf", "-e", "nginx.log"]);
        let mut nginx = Self { address, child: command.spawn().expect("nginx is installed") };
        eventually("nginx listens", || {
            assert!(nginx.child.try_wait().unwrap().is_none(), "nginx has ended");
            TcpStream::connect(&nginx.address).is_ok()
        });
        nginx
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn configure(folder: &Path, routing: Routing, address: &str, replicas: &[String]) {
    let certified = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    fs::write(folder.join("chain.pem"), certified.cert.pem()).unwrap();
    fs::write(folder.join("key.pem"), certified.signing_key.serialize_pem()).unwrap();
    let mut site = DEPLOYED.to_owned();
    let mut replace = |old: &str, new: &str| {
        assert!(site.contains(old), "{old}");
        site = site.replace(old, new);
    };
    let socket = folder.join("tls");
    replace("listen 443 ssl;", &format!("listen {address}; listen unix:{} ssl;", socket.display()));
    replace("/etc/ssl/leastwise/", "");
    for (n, replica) in (1..).zip(replicas) {
        replace(&format!("10.0.0.1{n}:8470"), replica);
    }
    if routing == Routing::RoundRobin {
        replace("hash $leastwise_route consistent;", "");
    }
    let mut servers = site.lines().filter_map(|line| line.trim().strip_prefix("server "));
    assert!(servers.all(|rest| rest == "{" || rest.starts_with("127.0.0.1:")), "{site}");
    let scratch = ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"];
    let scratch = scratch.map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let whole = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ access_log off; {scratch}\n{site}}}"
    );
    fs::write(folder.join("nginx.conf"), whole).unwrap();
}
