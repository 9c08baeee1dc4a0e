use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use Builtin::SendEmail;
use rustls::ServerConfig;

use super::loopback::{Peer, Server};
use super::*;

const RULES: &str = "allow.email = ['*@corp.example']\n[smtp]\nfrom = 'Agent <agent@corp.example>'";

/// Refuses the user `gone`, never answers for `slow`, and offers STARTTLS if it has an identity.
fn smtp(peer: &mut Peer, tls: Option<&Arc<ServerConfig>>) -> Option<()> {
    peer.send("220 ready\r\n")?;
    loop {
        match peer.line()?.as_str() {
            line if line.starts_with("EHLO") => {
                let offer = if tls.is_some() { "250-STARTTLS\r\n" } else { "" };
                peer.send(format!("250-hello\r\n{offer}250-8BITMIME\r\n250 AUTH PLAIN\r\n"))
            }
            "STARTTLS" => peer.send("220 go\r\n").map(|()| peer.start_tls(tls.unwrap())),
            line if line.starts_with("AUTH") => peer.send("235 welcome\r\n"),
            "RCPT TO:<gone@corp.example>" => peer.send("550 no such user\r\n"),
            "RCPT TO:<slow@corp.example>" => Some(()),
            "DATA" => {
                peer.send("354 go\r\n")?;
                while peer.line().filter(|line| line != "hang up")? != "." {}
                peer.send("250 queued\r\n")
            }
            _ => peer.send("250 ok\r\n"),
        }?;
    }
}

fn relayed(server: &Server, settings: &str) -> Project {
    Project::new(&format!("{RULES}\nhost = 'localhost'\nport = {}\n{settings}", server.port))
}

fn plain_relay() -> (Server, Project) {
    let server = Server::start(|peer| smtp(peer, None));
    let project = relayed(&server, "security = 'none'");
    (server, project)
}

fn mail(to: &str) -> Value {
    json!({ "to": to, "subject": "Hi", "body": "Hello" })
}

fn mail_to_many() -> Value {
    json!({
        "to": "\"Team, Ops\" <ops@Corp.Example>; ana@corp.example",
        "cc": ["ana@corp.example", { "email": "bo@corp.example" }],
        "bcc": "hidden@corp.example",
        "subject": "Café",
        "body": "Bcc: x@other.example\n.\nlast\r.\rRCPT TO:<x@other.example>",
    })
}

#[tokio::test]
async fn the_envelope_holds_exactly_the_judged_recipients() {
    let (server, project) = plain_relay();
    project.run(SendEmail, mail_to_many()).await.unwrap();
    let heard = server.heard();
    let parts: Vec<&[String]> = heard.split(|line| ["DATA", "", "."].contains(&&**line)).collect();
    let (envelope, headers, body) = (&parts[0][1..], parts[1], parts[2]);
    let recipients =
        ["ops", "ana", "bo", "hidden"].map(|it| format!("RCPT TO:<{it}@corp.example>"));
    assert_eq!(envelope[0], "MAIL FROM:<agent@corp.example>");
    assert_eq!(envelope[1..], recipients);
    for header in [
        "From: Agent <agent@corp.example>",
        "To: =?utf-8?b?VGVhbSwgT3Bz?= <ops@corp.example>, ana@corp.example",
        "Cc: ana@corp.example, bo@corp.example",
        "Subject: =?utf-8?b?Q2Fmw6k=?=",
    ] {
        assert!(headers.contains(&header.into()), "{header} is not in {headers:#?}");
    }
    assert!(!headers.concat().contains("hidden"));
    assert_eq!(body, ["Bcc: x@other.example", "..", "last", "..", "RCPT TO:<x@other.example>"]);
    assert!(!project.gate.state_dir().join("outbox").exists());
}

#[tokio::test]
async fn with_no_relay_each_mail_is_a_private_file_that_keeps_its_blind_copies() {
    let project = Project::new(RULES);
    let outbox = project.gate.state_dir().join("outbox");
    for args in [mail_to_many(), json!({ "bcc": "hidden@corp.example" })] {
        let permit = project.permit(SendEmail, args);
        let answer = builtin::run(&project.gate, SendEmail, &permit).await.unwrap();
        assert!(answer.contains("no relay"), "{answer}");
        let file = outbox.join(format!("{}.eml", permit.id()));
        assert!(fs::read_to_string(&file).unwrap().contains("\r\nBcc: hidden@corp.example\r\n"));
        let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        assert_eq!([&outbox, &file].map(mode), [0o700, 0o600]);
    }
    assert_eq!(fs::read_dir(&outbox).unwrap().count(), 2);
}

#[tokio::test]
async fn odd_names_stay_names() {
    let (server, project) = plain_relay();
    let names = [r#""x@other.example""#, r#""a\" <x@other.example>, \"b""#, r#""Zoë, O'Neil""#];
    for name in names {
        project.run(SendEmail, mail(&format!("{name} <ana@corp.example>"))).await.unwrap();
    }
    let mut heard = server.heard();
    heard.retain(|line| line.starts_with("RCPT"));
    assert_eq!(heard, ["RCPT TO:<ana@corp.example>"; 3]);
}

#[tokio::test]
async fn one_refused_recipient_sends_to_nobody() {
    let (server, project) = plain_relay();
    let result = project.run(SendEmail, mail("ana@corp.example, gone@corp.example")).await;
    assert_fails(result, "no such user");
    assert!(!server.heard().contains(&"DATA".into()));
}

#[tokio::test]
async fn a_relay_that_stalls_runs_out_of_time() {
    let (server, project) = plain_relay();
    let sent = project.run(SendEmail, mail("slow@corp.example"));
    assert_fails(tokio::join!(sent, server.stall_at("RCPT")).0, "may or may not have been sent");
}

#[tokio::test]
async fn a_relay_that_hangs_up_on_the_data_may_have_sent_it() {
    let (_server, project) = plain_relay();
    let mail = json!({ "to": "ana@corp.example", "body": "hang up" });
    assert_fails(project.run(SendEmail, mail).await, "may or may not have been sent");
}

#[tokio::test]
async fn what_mail_cannot_carry_or_would_reread_is_encoded() {
    let (server, project) = plain_relay();
    for subject in ["=?utf-8?q?a?=".into(), "é".repeat(600), "x".repeat(2000)] {
        let mail = json!({ "to": "ana@corp.example", "subject": subject, "body": "a\0b" });
        project.run(SendEmail, mail).await.unwrap();
    }
    let heard = server.heard();
    assert!(heard.iter().all(|line| line.len() <= 76 && !line.contains('\0')), "{heard:#?}");
    for line in ["Subject: =?utf-8?b?PT91dGYtOD9xP2E/PQ==?=", "YQBi"] {
        assert!(heard.contains(&line.into()), "{line} is not in {heard:#?}");
    }
}

fn login(variable: &str) -> String {
    format!("user = 'agent'\npassword = '{{secrets.smtp}}'\n[secrets]\nsmtp.env = '{variable}'")
}

#[tokio::test]
async fn a_missing_password_is_named_before_connecting() {
    let server = Server::start(|peer| smtp(peer, None));
    let project = relayed(&server, &login("LEASTWISE_TEST_UNSET"));
    assert_fails(project.run(SendEmail, mail("ana@corp.example")).await, "LEASTWISE_TEST_UNSET");
    assert_eq!(server.connections(), 0);
}

/// Only on Linux can a test choose the trusted certificates.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_login_goes_only_over_trusted_tls() {
    let roots = tempfile::NamedTempFile::new().unwrap();
    if rerun_with(&[("SSL_CERT_FILE", roots.path().to_str().unwrap()), ("PASSWORD", "sesame")]) {
        return;
    }
    let (trusted, certificate) = super::loopback::identity();
    fs::write(env::var_os("SSL_CERT_FILE").unwrap(), certificate).unwrap();
    let relays = [
        ("starttls", Some(trusted.clone()), true),
        ("tls", Some(trusted), true),
        ("starttls", Some(super::loopback::identity().0), false),
        ("tls", Some(super::loopback::identity().0), false),
        ("starttls", None, false),
    ];
    for (security, config, works) in relays {
        let server = Server::start(move |peer| {
            config.iter().filter(|_| security == "tls").for_each(|config| peer.start_tls(config));
            smtp(peer, config.as_ref())
        });
        let login = format!("security = '{security}'\n{}", login("PASSWORD"));
        let result = relayed(&server, &login).run(SendEmail, mail("ana@corp.example")).await;
        assert_eq!(result.is_ok(), works, "{security}: {result:?}");
        assert_eq!(server.heard().contains(&"AUTH PLAIN AGFnZW50AHNlc2FtZQ==".into()), works);
    }
}
