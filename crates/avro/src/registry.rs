//! A client of the Confluent schema registry's HTTP API.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use sluiceway_connector::{Cause, Error, Result, ServiceUri};
use ureq::Agent;
use ureq::tls::{Certificate, TlsConfig};
use url::Url;

use crate::schema::Schemas;

const TIMEOUT: Duration = Duration::from_secs(10);
/// In milliseconds, before a registry that is busy, as in an election, is asked again.
const PAUSES: [u64; 3] = [200, 1000, 3000];
const MAX_REFERENCES: usize = 1000;

/// A schema registry. Each schema is fetched once, by the worker that first meets it.
pub struct Registry {
    /// With no login in it.
    base: Url,
    authorization: Option<String>,
    /// The system's, unless given.
    authorities: Option<Vec<CertificateDer<'static>>>,
    by_id: RwLock<HashMap<u32, Arc<Schemas>>>,
    has_answered: AtomicBool,
}

#[derive(Deserialize)]
struct Stored {
    #[serde(default)]
    id: u32,
    #[serde(default)]
    schema: String,
    references: Option<Vec<Reference>>,
}

#[derive(Clone, Deserialize, PartialEq)]
struct Reference {
    subject: String,
    version: i64,
}

impl Registry {
    /// At `http://HOST:PORT/PATH` or `https://…`, with any `USER:PASSWORD@`. It connects to nothing yet.
    pub fn new(address: &str) -> Result<Self> {
        let invalid = || Error::lasting("a schema registry's address is http://HOST:PORT or https://HOST:PORT");
        if !address.starts_with("http://") && !address.starts_with("https://") {
            return Err(invalid());
        }
        let uri: ServiceUri = address.parse()?;
        uri.refuse_others(&["none"])?;
        let (base, (by_id, has_answered)) = (uri.to_string().parse().map_err(|_| invalid())?, Default::default());
        let registry = Self { base, authorization: None, authorities: None, by_id, has_answered };
        Ok(uri.user.iter().fold(registry, |it, user| it.login(user, uri.password.as_deref().unwrap_or_default())))
    }

    /// Logs in with a password.
    #[must_use]
    pub fn login(self, user: &str, password: &str) -> Self {
        Self { authorization: Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))), ..self }
    }

    /// Logs in with a bearer token.
    #[must_use]
    pub fn token(self, token: &str) -> Self {
        Self { authorization: Some(format!("Bearer {token}")), ..self }
    }

    /// Trusts the authorities in a PEM file, in place of the system's.
    pub fn ca(self, file: impl AsRef<Path>) -> Result<Self> {
        let found = CertificateDer::pem_file_iter(&file).and_then(Iterator::collect);
        let found = found.map_err(|cause| Error::lasting(cause).at(file.as_ref().display()))?;
        Ok(Self { authorities: Some(found), ..self })
    }

    /// An id with no Avro schema is the message's fault. Any other failure is an [`Error`], and so the job's.
    pub(crate) fn schema(&self, id: u32) -> Result<Arc<Schemas>, Cause> {
        if let Some(known) = self.by_id.read().unwrap_or_else(PoisonError::into_inner).get(&id) {
            return Ok(Arc::clone(known));
        }
        let stored = self.ask(&["schemas", "ids", &id.to_string()], None)?;
        let stored: Stored = stored.ok_or_else(|| format!("{self} has no schema {id}"))?;
        let schemas = Schemas::parse(&stored.schema, &self.references(&stored)?);
        let schemas = schemas.map_err(|cause| format!("its schema, {id}: {cause}"))?;
        self.by_id.write().unwrap_or_else(PoisonError::into_inner).insert(id, Arc::clone(&schemas));
        Ok(schemas)
    }

    /// Registers the schema, or with none finds the subject's newest.
    pub(crate) fn for_writing(&self, subject: &str, schema: Option<&str>) -> Result<(u32, Arc<Schemas>)> {
        let stored: Option<Stored> = match schema {
            Some(schema) => self.ask(&["subjects", subject, "versions"], Some(json!({ "schema": schema })))?,
            None => self.ask(&["subjects", subject, "versions", "latest"], None)?,
        };
        let stored = stored.ok_or_else(|| Error::lasting(format_args!("{self} has no subject `{subject}`")))?;
        Ok((stored.id, Schemas::parse(schema.unwrap_or(&stored.schema), &self.references(&stored)?)?))
    }

    /// The texts of all the schemas that one refers to, each after those that it needs itself.
    fn references(&self, stored: &Stored) -> Result<Vec<String>> {
        let mut found = Vec::new();
        self.gather(stored, &mut Vec::new(), &mut found).map(|()| found)
    }

    fn gather(&self, stored: &Stored, met: &mut Vec<Reference>, found: &mut Vec<String>) -> Result<()> {
        for reference @ Reference { subject, version } in stored.references.iter().flatten() {
            if met.len() == MAX_REFERENCES {
                return Err(Error::lasting(format_args!("a schema refers to over {MAX_REFERENCES} others")).at(self));
            } else if !met.contains(reference) {
                met.push(reference.clone());
                let missing = || Error::lasting(format_args!("{self} has no version {version} of `{subject}`"));
                let inner = self.ask(&["subjects", subject, "versions", &version.to_string()], None)?;
                let inner: Stored = inner.ok_or_else(missing)?;
                self.gather(&inner, met, found)?;
                found.push(inner.schema);
            }
        }
        Ok(())
    }

    /// `None` if the registry says that it has no such thing.
    fn ask<T: DeserializeOwned>(&self, path: &[&str], body: Option<serde_json::Value>) -> Result<Option<T>> {
        let send = || self.send(path, body.as_ref()).map_err(|cause| self.away(cause));
        let (mut status, mut answer) = send()?;
        for pause in PAUSES.into_iter().map(Duration::from_millis) {
            if is_busy(status) {
                std::thread::sleep(pause);
                (status, answer) = send()?;
            }
        }
        let complaint = serde_json::from_slice::<serde_json::Value>(&answer).unwrap_or_default();
        let why = complaint["message"].as_str().map(|message| format!(": {message}")).unwrap_or_default();
        let found = match status {
            200..300 => serde_json::from_slice(&answer).map(Some).map_err(|_| "its answer is not a schema".to_owned()),
            // A plain 404 is of a wrong path, which would make every record bad.
            404 if matches!(complaint["error_code"].as_u64(), Some(40401..=40403)) => Ok(None),
            _ if is_busy(status) => return Err(self.away(format_args!("it answers with status {status}{why}"))),
            _ => Err(format!("it answers with status {status}{why}")),
        };
        found.inspect(|_| self.has_answered.store(true, Relaxed)).map_err(|cause| Error::lasting(cause).at(self))
    }

    /// One that has never answered is more likely a wrong address.
    fn away(&self, cause: impl Display) -> Error {
        if self.has_answered.load(Relaxed) { Error::passing(cause) } else { Error::lasting(cause) }.at(self)
    }

    fn send(&self, path: &[&str], body: Option<&serde_json::Value>) -> Result<(u16, Vec<u8>), Cause> {
        let mut url = self.base.clone();
        url.path_segments_mut().map_err(|()| "its address has no path")?.pop_if_empty().extend(path);
        let mut request = ureq::http::Request::builder().uri(url.as_str());
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let mut response = match body {
            Some(body) => {
                let request = request.method("POST").header("Content-Type", "application/vnd.schemaregistry.v1+json");
                self.agent().run(request.body(body.to_string())?)
            }
            None => self.agent().run(request.body(())?),
        }?;
        Ok((response.status().as_u16(), response.body_mut().read_to_vec()?))
    }

    fn agent(&self) -> Agent {
        let system = || rustls_native_certs::load_native_certs().certs;
        let authorities = (self.base.scheme() == "https").then(|| self.authorities.clone().unwrap_or_else(system));
        let roots = authorities.iter().flatten().map(|der| Certificate::from_der(der).to_owned());
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(roots.into());
        let config = Agent::config_builder().tls_config(tls.build()).proxy(None).max_redirects(0);
        config.http_status_as_error(false).timeout_global(Some(TIMEOUT)).build().into()
    }
}

fn is_busy(status: u16) -> bool {
    matches!(status, 408 | 429 | 500..)
}

impl Display for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the schema registry at {}", self.base)
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
