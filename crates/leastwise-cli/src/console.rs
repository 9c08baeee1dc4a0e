//! `leastwise console`

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use leastwise::Gate;
use leastwise::identity::Person;
use leastwise_core::policy::Identity;
use leastwise_gateway::console::{Alone, link};
use url::Url;

use crate::options::{Files, duration};

const DEFAULT_PORT: u16 = 8471;

#[derive(clap::Args)]
#[command(after_help = "The link works once, within five minutes. Without --user it logs in as \
    the owner of the state folder, who sees everything.")]
pub struct Args {
    /// Only print a link, for the `serve` or `console` that runs at this address
    #[arg(long, value_name = "URL", conflicts_with = "port")]
    url: Option<Url>,
    /// The port on 127.0.0.1; 0 takes any free one [default: that of `[approvals] url`, else 8471]
    #[arg(long)]
    port: Option<u16>,
    /// How long the session lasts, such as 15m or 7d
    #[arg(long, value_name = "DURATION", default_value = "12h", value_parser = duration)]
    ttl: Duration,
    /// Log in as this person
    #[arg(long, help_heading = "Whom the link is for")]
    user: Option<String>,
    /// The person's tenant
    #[arg(long, help_heading = "Whom the link is for")]
    tenant: Option<String>,
    /// A scope that the person holds (repeatable)
    #[arg(long = "scope", value_name = "SCOPE", help_heading = "Whom the link is for")]
    scopes: Vec<String>,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let Args { url, port, ttl, user, tenant, scopes } = args;
    let principal = leastwise::Principal { user, tenant, scopes, ..Default::default() };
    let person: Option<Person> =
        crate::token::person(&leastwise::Caller { principal, ..Default::default() })?;
    let until = Timestamp::now().checked_add(ttl)?;
    let gate = Arc::new(if url.is_some() { files.open_issuer()? } else { files.open_queue()? });
    let key = gate.signing_key()?;
    let print = |origin: &str| writeln!(io::stdout(), "{}", link(&key, origin, person, until)?);
    if let Some(url) = url {
        let example = "such as http://127.0.0.1:8470";
        ensure!(matches!(url.scheme(), "http" | "https"), "--url must be a web address, {example}");
        print(&url.origin().ascii_serialization())?;
        return Ok(ExitCode::SUCCESS);
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let console = bind(gate, port).await?;
        let origin = console.url();
        crate::warn(&format!("The console is at {origin} until you press Ctrl-C. Log in with:"));
        print(&origin)?;
        console.run().await;
        Ok(ExitCode::SUCCESS)
    })
}

/// Notifications link to `[approvals] url`, so that is where it should be.
async fn bind(gate: Arc<Gate>, port: Option<u16>) -> anyhow::Result<Alone> {
    let linked = gate.policy().approvals().url.clone().filter(Identity::is_loopback);
    let wanted = port.or(linked.and_then(|url| url.port())).unwrap_or(DEFAULT_PORT);
    let bound = match Alone::bind(Arc::clone(&gate), wanted).await {
        Err(error) if error.kind() == ErrorKind::AddrInUse && port.is_none() => {
            crate::warn(&format!("leastwise: port {wanted} is in use, so another is taken"));
            Alone::bind(gate, 0).await
        }
        bound => bound,
    };
    bound.with_context(|| format!("cannot serve the console on port {wanted}"))
}
