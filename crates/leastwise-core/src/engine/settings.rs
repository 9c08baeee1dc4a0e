//! What `[engines]` says.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use url::Url;

use crate::policy::{Diagnostic, Diagnostics, Part, SecretText};

/// As it is stored and sent.
pub const MAX_BUNDLE_BYTES: u64 = 8 << 20;

#[derive(Clone)]
pub struct Settings {
    pub cedar: Vec<Part>,
    pub rego: Vec<Part>,
    pub bundle: Option<Bundle>,
    /// For each engine, on each call.
    pub timeout: Duration,
    pub(crate) place: Diagnostic,
}

#[derive(Clone)]
pub struct Bundle {
    /// `None` for a URL that has not been fetched yet.
    pub archive: Option<Arc<[u8]>>,
    pub source: Option<BundleSource>,
    pub key: Option<BundleKey>,
    /// What the signature's `scope` claim must be.
    pub scope: String,
    pub(crate) place: Diagnostic,
}

/// A server that is polled.
#[derive(Clone)]
pub struct BundleSource {
    pub url: Url,
    pub headers: Vec<(String, SecretText)>,
    pub poll: Duration,
    /// Holds the last good bundle. It is one of the policy's files, so replacing it is an edit.
    pub cache: PathBuf,
}

#[derive(Clone)]
pub enum BundleKey {
    /// In PEM.
    Public(Arc<str>),
    Shared(SecretText),
}

impl Settings {
    pub fn has_rego(&self) -> bool {
        !self.rego.is_empty() || self.bundle.is_some()
    }

    /// An error at `[engines]`.
    pub fn fault(&self, message: &str, hint: &str) -> Diagnostics {
        self.place.saying(message, hint)
    }
}

impl Bundle {
    /// An error at `bundle`.
    pub fn fault(&self, message: &str, hint: &str) -> Diagnostics {
        self.place.saying(message, hint)
    }
}
