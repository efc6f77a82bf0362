//! Joining a cluster, on terms that tell this job from any other.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};

use sluiceway_cluster::{Member, Roster, Secret, Term};
use sluiceway_connector::{Error, Result};
use xxhash_rust::xxh3::Xxh3Default;

use crate::runtime::graph::Step;
use crate::runtime::run::Run;
use crate::state::key::KEY_GROUPS;

const SECRET_VARIABLE: &str = "SLUICEWAY_CLUSTER_SECRET";
/// Whoever has recorded a handshake can try guesses at leisure.
const SHORT_SECRET: usize = 16;
/// The flags that may differ between processes.
const OWN_FLAGS: &[&str] = &[
    "--process",
    "--listen",
    "--hosts",
    "--parallelism",
    "--memory",
    "--scratch",
    "--checkpoints",
    "--web",
    "--no-progress",
];

/// Starts to listen for the job's other processes, if its settings make it one of a cluster.
pub(crate) fn enrol(run: &Run) -> Result<Option<Member>> {
    let settings = &run.settings;
    let (hosts, process) = match (settings.hosts.clone(), settings.process) {
        (hosts, None) if hosts.is_empty() => return Ok(None),
        (_, None) => return Err(Error::lasting("--hosts needs --process, to say which of them this is")),
        (hosts, Some(process)) => (hosts, process),
    };
    check_hosts(&hosts, process)?;
    let secret = settings.cluster_secret.clone().map_or_else(secret_from_environment, Ok)?;
    let address = settings.listen.clone().unwrap_or_else(|| hosts[process].clone());
    let threads = settings.workers().min(KEY_GROUPS / hosts.len());
    Member::listen(Roster { hosts, process, threads, secret, terms: terms(run) }, &address).map(Some)
}

fn check_hosts(hosts: &[String], process: usize) -> Result<()> {
    let is_address = |host: &str| {
        host.rsplit_once(':').is_some_and(|(name, port)| !name.is_empty() && port.parse::<u16>().is_ok_and(|it| it > 0))
    };
    let count = hosts.len();
    Err(Error::lasting(if let Some(host) = hosts.iter().find(|host| !is_address(host)) {
        format!("`{host}` in --hosts is not HOST:PORT")
    } else if count > KEY_GROUPS {
        format!("a cluster can have at most {KEY_GROUPS} processes")
    } else if let Some(nth) = (0..count).find(|&nth| hosts[..nth].contains(&hosts[nth])) {
        format!("`{}` is in --hosts twice", hosts[nth])
    } else if process >= count {
        format!("--process {process} is not among the {count} of --hosts, which count from 0")
    } else {
        return Ok(());
    }))
}

fn secret_from_environment() -> Result<Secret> {
    let text = std::env::var_os(SECRET_VARIABLE).unwrap_or_default();
    // A secret that comes from a file may or may not bring its line end.
    match text.as_encoded_bytes().trim_ascii() {
        [] => Err(Error::lasting(format_args!(
            "a cluster needs a secret; set {SECRET_VARIABLE} in every process to the same long, random text"
        ))),
        text => {
            if text.len() < SHORT_SECRET {
                tracing::warn!("{SECRET_VARIABLE} is short enough to guess; `openssl rand -hex 32` makes a good one");
            }
            Ok(Secret::new(text))
        }
    }
}

/// The most telling come first, as a refusal names only one.
fn terms(Run { job, graph, settings, .. }: &Run) -> Vec<Term> {
    let mut terms =
        vec![Term::new("version of Sluiceway", env!("CARGO_PKG_VERSION")), Term::new("job", format!("`{job}`"))];
    terms.extend(graph.steps.iter().enumerate().map(|(nth, Step { role, inputs, .. })| {
        let shape = role.shape.as_ref().map(|shape| format!(" ({shape})")).unwrap_or_default();
        Term::new(format!("step {}", nth + 1), format!("`{}`{shape} of the streams {inputs:?}", role.name))
    }));
    terms.extend([
        Term::new("use of checkpoints", if settings.checkpoints.is_some() { "on" } else { "off" }),
        Term::hidden("--out-of-orderness", format!("{:?}", settings.out_of_orderness)),
        Term::hidden("--idle-timeout", format!("{:?}", settings.idle_timeout)),
        Term::hidden("--advance-when-idle", settings.advance_when_idle),
    ]);
    // The graph cannot show what its closures do, or the flags that they have captured.
    if settings.is_program {
        let arguments = arguments(std::env::args_os().skip(1));
        terms.extend(
            arguments.iter().map(|(flag, values)| Term::hidden(format!("argument {flag}"), format!("{values:?}"))),
        );
        terms.extend(hash_of_program().map(|hash| Term::new("program", format!("the build {hash:016x}"))));
    }
    terms
}

fn hash_of_program() -> io::Result<u64> {
    let (mut program, mut hash, mut buffer) =
        (File::open(std::env::current_exe()?)?, Xxh3Default::new(), vec![0; 1 << 18]);
    while let size @ 1.. = program.read(&mut buffer)? {
        hash.update(&buffer[..size]);
    }
    Ok(hash.digest())
}

/// What follows each flag, so that neither their order nor an `=` matters.
fn arguments(words: impl Iterator<Item = OsString>) -> BTreeMap<String, Vec<String>> {
    let (mut arguments, mut flag) = (BTreeMap::<_, Vec<_>>::new(), "list".to_owned());
    for word in words.map(|word| word.to_string_lossy().into_owned()) {
        let value = if word.starts_with("--") {
            let mut parts = word.splitn(2, '=').map(str::to_owned);
            flag = parts.next().unwrap_or_default();
            parts.next()
        } else {
            Some(word)
        };
        arguments.entry(flag.clone()).or_default().extend(value);
    }
    arguments.retain(|flag, _| !OWN_FLAGS.contains(&flag.as_str()));
    arguments
}
