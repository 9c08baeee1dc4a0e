//! `leastwise token`

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{bail, ensure};
use jiff::Timestamp;
use leastwise::Caller;
use leastwise::identity::{Pass, Person, Purpose};
use leastwise_core::flow::Notes;
use leastwise_core::text::quote;
use secrecy::ExposeSecret;

use crate::options::{Files, Identity, duration};

#[derive(clap::Args)]
#[command(after_help = "Any `serve` that shares the state folder, or the policy's \
    PostgreSQL store, accepts the token. With --profile, it works for that profile alone.")]
pub struct Args {
    /// How long the token lasts, such as 15m, 8h or 30d
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration)]
    ttl: Duration,
    /// The agent that will hold the token
    #[arg(long)]
    agent: Option<String>,
    /// For a person, or with no --user for the owner: it answers requests, and calls no tool
    #[arg(long, conflicts_with_all = ["agent", "profile"])]
    person: bool,
    /// What the user asked for, for data flow; needs the policy that `serve` runs
    #[arg(long, value_name = "TEXT", conflicts_with = "person")]
    prompt: Option<String>,
    /// Print the token with its id and expiry, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    identity: Identity,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let mut caller = args.identity.caller();
    caller.principal.agent = args.agent;
    check(&caller)?;
    let now = Timestamp::now();
    let expires =
        now.checked_add(args.ttl)?.min(caller.principal.valid_until.unwrap_or(Timestamp::MAX));
    ensure!(expires > now, "--valid-until is in the past");
    let gate = match args.prompt {
        Some(_) => files.with_its_store(files.open_gate()?)?,
        None => files.open_issuer()?,
    };
    let key = gate.signing_key()?;
    let (token, id) = if args.person {
        let pass = Pass::new(person(&caller)?, expires);
        (key.sign(Purpose::Api, &pass)?, pass.id)
    } else {
        let minted = key.mint(&caller, expires)?;
        if let Some(prompt) = &args.prompt {
            ensure!(gate.policy().flow().is_some(), "--prompt needs a policy with `[flow]`");
            caller.conversation = minted.serial.conversation();
            gate.tell(&caller, &Notes::of_prompt(prompt))?;
        }
        (minted.token, minted.serial.id.to_string())
    };
    let token = token.expose_secret();
    if args.json {
        writeln!(
            io::stdout(),
            "{}",
            serde_json::json!({"token": token, "id": id, "expires": expires})
        )?;
    } else {
        writeln!(io::stdout(), "{token}")?;
    }
    Ok(ExitCode::SUCCESS)
}

/// `None` is the owner of the state folder.
pub fn person(caller: &Caller) -> anyhow::Result<Option<Person>> {
    check(caller)?;
    let leastwise::Principal { user, tenant, scopes, .. } = caller.principal.clone();
    let is_unnamed = tenant.is_none() && scopes.is_empty();
    ensure!(user.is_some() || is_unnamed, "a person with a tenant or a scope needs --user too");
    Ok(user.map(|user| Person { user, tenant, scopes, from_provider: false }))
}

/// An empty value is usually an unset shell variable.
fn check(caller: &Caller) -> anyhow::Result<()> {
    let who = &caller.principal;
    let values = [
        ("user", &who.user),
        ("tenant", &who.tenant),
        ("agent", &who.agent),
        ("profile", &caller.profile),
    ];
    for (flag, value) in values {
        ensure!(value.as_deref() != Some(""), "--{flag} is empty");
    }
    if let Some(scope) = who.scopes.iter().find(|scope| scope.is_empty() || scope.contains(' ')) {
        bail!("{} is not one scope; repeat --scope for each", quote(scope));
    }
    Ok(())
}
