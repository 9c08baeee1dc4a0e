//! `send_email`: through the policy's relay, or else into the outbox.

use std::collections::HashSet;
use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use leastwise::{Gate, Permit};
use leastwise_core::email::mailboxes;
use leastwise_core::policy::{Relay, Security};
use leastwise_core::text::{quote, visible};
use lettre::address::Envelope;
use lettre::message::header::{self, ContentTransferEncoding, HeaderName, HeaderValue};
use lettre::message::{Body, Mailbox, Mailboxes, SinglePart};
use lettre::transport::smtp::authentication::Credentials as Login;
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use secrecy::ExposeSecret;

use super::{Failure, blocking, optional_text};
use crate::credentials::Credentials;

const MAX_RECIPIENTS: usize = 1000;
/// A line of a mail holds 998 bytes.
const MAX_PLAIN_SUBJECT_BYTES: usize = 900;
/// Encoded, this fits the 76 bytes that RFC 2047 allows a line.
const ENCODED_WORD_BYTES: usize = 39;
/// For the whole conversation with the relay.
const TIME_LIMIT: Duration = Duration::from_secs(30);

type Transport = AsyncSmtpTransport<Tokio1Executor>;

pub async fn run(gate: &Gate, permit: &Permit) -> Result<String, Failure> {
    let relay = permit.policy().smtp().relay.clone();
    let message = compose(permit, relay.is_none())?;
    let recipients: Vec<&str> = message.envelope().to().iter().map(AsRef::as_ref).collect();
    let recipients = visible(&recipients.join(", ")).into_owned();
    if let Some(relay) = relay {
        let login = login(gate, permit, &relay).await?;
        send(relay, login, message).await?;
        return Ok(format!("sent to {recipients}"));
    }
    let (outbox, name) = (gate.state_dir().join("outbox"), format!("{}.eml", permit.id()));
    blocking(move || match save(&outbox, &name, &message) {
        Ok(()) => Ok(format!(
            "mail to {recipients} was saved as outbox/{name}; no relay is set up to deliver it"
        )),
        Err(error) => Err(format!("cannot save the mail in the outbox: {}", error.kind())),
    })
    .await
}

/// A file has no envelope, so there the `Bcc` header stays, as `sendmail -t` expects.
fn compose(permit: &Permit, for_outbox: bool) -> Result<Message, Failure> {
    let from = &permit.policy().smtp().from;
    let from: Mailbox = from.parse().map_err(|error| format!("sender {}: {error}", quote(from)))?;
    let [to, cc, bcc] = ["to", "cc", "bcc"].map(|field| {
        let value = permit.args().get(field).filter(|value| !value.is_absent());
        value.map_or(Ok(Vec::new()), mailboxes)
    });
    let (to, cc, bcc) = (to?, cc?, bcc?);
    let mut builder = Message::builder()
        .envelope(envelope(&from, to.iter().chain(&cc).chain(&bcc))?)
        .message_id(Some(format!("<{}@{}>", permit.id(), from.email.domain())))
        .from(from)
        .raw_header(subject(optional_text(permit, "subject")?.unwrap_or_default()));
    if !to.is_empty() {
        builder = builder.header(header::To::from(Mailboxes::from(to)));
    }
    if !cc.is_empty() {
        builder = builder.header(header::Cc::from(Mailboxes::from(cc)));
    }
    if !bcc.is_empty() && for_outbox {
        builder = builder.header(header::Bcc::from(Mailboxes::from(bcc))).keep_bcc();
    }
    // Some relays take a dot between bare carriage returns for the end of the message, and what
    // follows for commands that name new recipients.
    let body = optional_text(permit, "body")?.unwrap_or_default();
    let body = body.replace("\r\n", "\n").replace('\r', "\n");
    // The library would send a NUL as it is, which mail cannot carry.
    let body = match body.contains('\0') {
        true => Body::new_with_encoding(body, ContentTransferEncoding::Base64)
            .map_err(|_| "the body cannot be encoded".to_owned())?,
        false => Body::new(body),
    };
    Ok(builder.singlepart(SinglePart::plain(body)).map_err(|error| error.to_string())?)
}

/// The library leaves ASCII words alone: one may be too long for a line, or be an encoded word,
/// which a reader shows as other text than was judged.
fn subject(text: &str) -> HeaderValue {
    let name = HeaderName::new_from_ascii_str("Subject");
    if text.len() <= MAX_PLAIN_SUBJECT_BYTES && !text.contains("=?") {
        return HeaderValue::new(name, text.into());
    }
    let (mut words, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(rest.floor_char_boundary(ENCODED_WORD_BYTES));
        words.push(format!("=?utf-8?b?{}?=", STANDARD.encode(piece)));
        rest = after;
    }
    HeaderValue::dangerous_new_pre_encoded(name, text.into(), words.join("\r\n "))
}

fn envelope<'a>(
    from: &Mailbox,
    recipients: impl Iterator<Item = &'a Mailbox>,
) -> Result<Envelope, String> {
    let mut addresses: Vec<_> = recipients.map(|mailbox| mailbox.email.clone()).collect();
    if addresses.len() > MAX_RECIPIENTS {
        return Err(format!("a mail may have at most {MAX_RECIPIENTS} recipients"));
    }
    let mut seen = HashSet::new();
    addresses.retain(|address| seen.insert(address.clone()));
    Envelope::new(Some(from.email.clone()), addresses).map_err(|error| error.to_string())
}

async fn login(gate: &Gate, permit: &Permit, relay: &Relay) -> Result<Option<Login>, String> {
    let Some(login) = &relay.login else { return Ok(None) };
    let password = Credentials::new(gate).fill(&login.password, permit.caller()).await?;
    Ok(Some(Login::new(login.user.clone(), password.expose_secret().into())))
}

async fn send(relay: Relay, login: Option<Login>, message: Message) -> Result<(), Failure> {
    // Setting up TLS reads the system's certificates from disk.
    let transport = blocking(move || transport(&relay, login)).await?;
    let cause = match tokio::time::timeout(TIME_LIMIT, transport.send(message)).await {
        Ok(Ok(_)) => return Ok(()),
        // The relay may have queued the mail before the connection broke.
        Ok(Err(error)) if error.is_response() || error.to_string().starts_with("network") => {
            format!("the relay broke off ({error}); the mail may or may not have been sent")
        }
        Ok(Err(error)) => format!("the relay did not accept the mail: {error}"),
        Err(_) => format!(
            "the relay did not finish in {} seconds; the mail may or may not have been sent",
            TIME_LIMIT.as_secs()
        ),
    };
    Err(Failure::Failed(visible(&cause).into_owned()))
}

fn transport(relay: &Relay, login: Option<Login>) -> Result<Transport, String> {
    let builder = match relay.security {
        Security::Tls => Transport::relay(&relay.host),
        Security::StartTls => Transport::starttls_relay(&relay.host),
        Security::None => Ok(Transport::builder_dangerous(&relay.host)),
    };
    let mut builder = builder.map_err(|error| format!("cannot set up TLS: {error}"))?;
    if let Some(login) = login {
        builder = builder.credentials(login);
    }
    Ok(builder.port(relay.port).build())
}

/// A program that watches the outbox never sees half of an `.eml`.
fn save(outbox: &Path, name: &str, message: &Message) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(outbox)?;
    let mut draft = tempfile::NamedTempFile::new_in(outbox)?;
    draft.write_all(&message.formatted())?;
    draft.as_file().sync_all()?;
    draft.persist(outbox.join(name))?;
    Ok(())
}
