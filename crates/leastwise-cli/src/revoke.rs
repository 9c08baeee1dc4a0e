//! `leastwise revoke`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::builder::NonEmptyStringValueParser;
use leastwise::Revocation;
use leastwise_core::text::quote;

use crate::options::Files;

#[derive(clap::Args)]
#[command(after_help = "This ends tokens from `leastwise token`, not an identity provider's.")]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Args {
    /// The token, or its id from `token --json`
    #[arg(long, group = "what")]
    token: Option<String>,
    /// End every token that this user has been given so far
    #[arg(long, group = "what", value_parser = NonEmptyStringValueParser::new())]
    user: Option<String>,
    /// End every token and console session, and replace the key that signs them
    #[arg(long, group = "what")]
    all: bool,
    /// The user's tenant [default: every tenant]
    #[arg(long, conflicts_with_all = ["token", "all"], value_parser = NonEmptyStringValueParser::new())]
    tenant: Option<String>,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let gate = files.open_issuer()?;
    let (what, named) = match (args.token, args.user, args.tenant) {
        (Some(token), ..) => {
            let id = match token.contains('.') {
                true => (gate.signing_key()?.id_of(token.trim()))
                    .context("this token was not made with this gate's key")?,
                false => token,
            };
            (Revocation::Token(id.clone()), format!("the token {}", quote(&id)))
        }
        (_, Some(user), tenant) => {
            let of = tenant.as_deref().map(|name| format!(" of {}", quote(name)));
            let named = format!("every token so far of {}{}", quote(&user), of.unwrap_or_default());
            (Revocation::User { user, tenant }, named)
        }
        _ if args.all => (Revocation::All, "every token so far, and their key".into()),
        _ => bail!("name a --token or a --user"),
    };
    gate.revoke(what)?;
    writeln!(io::stdout(), "Revoked {named}, in {}.", crate::approvals::place(&gate))?;
    Ok(ExitCode::SUCCESS)
}
