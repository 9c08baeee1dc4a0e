//! `leastwise serve`

use std::io::{self, Write};
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use leastwise_gateway::http::{Server, Settings, TlsFiles};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use url::Url;

use crate::options::{Files, duration};

/// Decisions that walk a folder run on these; more of them would only cost memory.
const BLOCKING_THREADS: usize = 64;

#[derive(clap::Args)]
pub struct Args {
    /// The address and port; port 0 takes any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8470")]
    listen: String,
    /// The certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Where clients reach the gate, such as https://gate.corp.example
    #[arg(long, value_name = "URL", env = "LEASTWISE_PUBLIC_URL")]
    public_url: Option<Url>,
    /// Another name to accept in the Host header (repeatable)
    #[arg(long = "allow-host", value_name = "NAME")]
    hosts: Vec<String>,
    /// A web page that may call the gate from a browser (repeatable)
    #[arg(long = "allow-origin", value_name = "URL")]
    origins: Vec<Url>,
    /// Connections past this many are turned away
    #[arg(long, value_name = "N", default_value = "10000")]
    max_connections: NonZero<u32>,
    /// How long a client may take over its headers, or stall in its body
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    client_timeout: Duration,
    /// How long open requests may go on after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "25s", value_parser = duration)]
    drain_timeout: Duration,
    /// Threads that serve connections; one has the lowest latency
    #[arg(long, value_name = "N", default_value = "1")]
    threads: NonZero<u8>,
    /// Decide and record, but stop only identity, ownership and self-protection failures
    #[arg(long)]
    observe: bool,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let gate = files.open_gate_observing(args.observe)?;
    let mut builder = match args.threads.get() {
        1 => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    builder.worker_threads(args.threads.get().into()).max_blocking_threads(BLOCKING_THREADS);
    let runtime = builder.enable_all().build()?;
    let served = runtime.block_on(serve(gate, &args.settings()));
    runtime.shutdown_timeout(Duration::from_secs(1));
    served.map(|()| ExitCode::SUCCESS)
}

async fn serve(gate: leastwise::Gate, settings: &Settings) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let server = Server::bind(gate, settings).await?;
    let behind_tls = settings.public_url.as_ref().is_some_and(|url| url.scheme() == "https");
    if !(server.address().ip().is_loopback() || settings.tls.is_some() || behind_tls) {
        crate::warn("leastwise: tokens will cross the network in the clear; see --tls-cert");
    }
    // Nobody need be reading.
    let _ = writeln!(io::stdout(), "listening on {}", server.url());
    let stop = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    server.run(stop).await;
    Ok(())
}

impl Args {
    fn settings(self) -> Settings {
        let tls = self.tls_cert.zip(self.tls_key);
        Settings {
            listen: self.listen,
            tls: tls.map(|(certificate, key)| TlsFiles { certificate, key }),
            public_url: self.public_url,
            hosts: self.hosts,
            origins: self.origins,
            max_connections: self.max_connections.get(),
            client_timeout: self.client_timeout,
            drain_timeout: self.drain_timeout,
        }
    }
}
