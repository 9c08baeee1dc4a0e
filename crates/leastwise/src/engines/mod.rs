//! Compiles what `[engines]` names. Each language is a feature of this crate.

#[cfg(feature = "rego")]
mod bundle;
#[cfg(feature = "rego")]
mod download;
#[cfg(feature = "rego")]
mod polling;

use leastwise_core::Policy;
use leastwise_core::engine::{Engine, Label, Settings};
use leastwise_core::policy::{Diagnostic, Diagnostics};

#[cfg(feature = "rego")]
pub(crate) use polling::Polling;

/// An engine, with what the log says of it and its warnings.
type Loaded = (Label, Box<dyn Engine>, Vec<Diagnostic>);

/// The policy that `read` gives, with its engines.
pub(crate) fn complete(
    read: &dyn Fn() -> Result<Policy, Diagnostics>,
) -> Result<Policy, Diagnostics> {
    let mut policy = read()?;
    let Some(settings) = policy.engine_settings() else { return Ok(policy) };
    let engines = match compile(&policy, settings) {
        Ok(engines) => engines,
        #[cfg(feature = "rego")]
        Err(_) if bundle::fill_cache(settings)? => {
            policy = read()?;
            policy
                .engine_settings()
                .map_or(Ok(Vec::new()), |settings| compile(&policy, settings))?
        }
        Err(faults) => return Err(faults),
    };
    for (label, engine, warnings) in engines {
        policy.attach(label, engine, warnings);
    }
    Ok(policy)
}

/// Reports the faults of every engine at once.
fn compile(policy: &Policy, settings: &Settings) -> Result<Vec<Loaded>, Diagnostics> {
    let (mut engines, mut faults) = (Vec::new(), Vec::new());
    let cedar = (!settings.cedar.is_empty()).then(|| cedar(policy, settings));
    for compiled in cedar.into_iter().chain(rego(settings)) {
        match compiled {
            Ok(engine) => engines.push(engine),
            Err(more) => faults.extend(more.0),
        }
    }
    if faults.is_empty() { Ok(engines) } else { Err(Diagnostics(faults)) }
}

#[cfg(feature = "cedar")]
fn cedar(policy: &Policy, settings: &Settings) -> Result<Loaded, Diagnostics> {
    let sources: Vec<_> = settings.cedar.iter().map(Into::into).collect();
    let disk = &leastwise_core::RealDisk;
    let compiled = leastwise_engines::cedar::compile(&sources, policy, settings.timeout, disk)?;
    Ok((Label { engine: "cedar", revision: None }, compiled.engine, compiled.warnings))
}

/// The schema of the requests that Cedar rules get under a policy, whether or not they fit it.
#[cfg(feature = "cedar")]
pub fn cedar_schema(options: &crate::Options) -> Result<String, crate::OpenError> {
    let policy = crate::source::without_engines(&crate::source::locate(options)?)?;
    let files = policy.engine_settings().into_iter().flat_map(|settings| &settings.cedar);
    let sources: Vec<_> = files.map(Into::into).collect();
    Ok(leastwise_engines::cedar::schema(&sources, &policy, &leastwise_core::RealDisk))
}

#[cfg(feature = "rego")]
fn rego(settings: &Settings) -> Vec<Result<Loaded, Diagnostics>> {
    let files = (!settings.rego.is_empty()).then(|| {
        let sources: Vec<_> = settings.rego.iter().map(Into::into).collect();
        let compiled = leastwise_engines::rego::compile(&sources, settings.timeout)?;
        Ok((Label { engine: "rego", revision: None }, compiled.engine, compiled.warnings))
    });
    let bundled = settings.bundle.as_ref().map(|named| bundle::compile(named, settings.timeout));
    files.into_iter().chain(bundled).collect()
}

#[cfg(not(feature = "cedar"))]
fn cedar(_: &Policy, settings: &Settings) -> Result<Loaded, Diagnostics> {
    Err(settings.fault("this build has no Cedar", "turn on the feature `cedar` of `leastwise`"))
}

#[cfg(not(feature = "rego"))]
fn rego(settings: &Settings) -> Option<Result<Loaded, Diagnostics>> {
    let hint = "turn on the feature `rego` of `leastwise`";
    settings.has_rego().then(|| Err(settings.fault("this build has no Rego", hint)))
}
