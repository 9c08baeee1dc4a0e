//! `sslmode` and `sslrootcert`, as libpq reads them.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::config::SslMode;

use super::{Result, StoreError};

pub(super) type Connector = tokio_postgres_rustls::MakeRustlsConnect;

/// Encrypts, and takes the server's word for who it is.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

/// `verify-ca` checks the host's name too, which is stricter than libpq.
pub(super) fn connector(mode: &str, roots: Option<&str>) -> Result<(SslMode, Connector)> {
    let (mode, verifies) = match mode {
        "disable" => (SslMode::Disable, false),
        "allow" | "prefer" if roots.is_none() => (SslMode::Prefer, false),
        "allow" | "prefer" | "require" => (SslMode::Require, roots.is_some()),
        "verify-ca" | "verify-full" => (SslMode::Require, true),
        _ => return Err(StoreError("`sslmode` is disable, prefer, require or verify-full".into())),
    };
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let any = AnyCertificate(provider.signature_verification_algorithms);
    let builder = ClientConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions().map_err(fault)?;
    let builder = match roots {
        _ if !verifies => builder.dangerous().with_custom_certificate_verifier(Arc::new(any)),
        None | Some("system") => builder.with_platform_verifier().map_err(fault)?,
        Some(path) => {
            let unfit = |error: &dyn std::fmt::Display| fault(format!("{path}: {error}"));
            let mut trusted = RootCertStore::empty();
            for found in CertificateDer::pem_file_iter(path).map_err(|error| unfit(&error))? {
                trusted.add(found.map_err(|error| unfit(&error))?).map_err(|e| unfit(&e))?;
            }
            builder.with_root_certificates(trusted)
        }
    };
    Ok((mode, Connector::new(builder.with_no_client_auth())))
}

fn fault(error: impl std::fmt::Display) -> StoreError {
    StoreError(format!("cannot set up TLS for PostgreSQL: {error}"))
}

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> std::result::Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
