//! One process among its peers: dialling them, and admitting those that dial.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};
use sluiceway_connector::{Error, Result};

use crate::handshake::{self, Secret};
use crate::link::{self, Link};
use crate::listener::Listener;
use crate::terms::{self, Term};
use crate::wire::{self, Wire};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// Refusals are logged at most this often, as anyone can cause one.
const WARNING_PACE: Duration = Duration::from_secs(1);

/// Who is in a cluster, and on what terms.
#[derive(Debug)]
pub struct Roster {
    /// Each process's `HOST:PORT`.
    pub hosts: Vec<String>,
    /// Which of them this is.
    pub process: usize,
    /// How many worker threads it offers.
    pub threads: usize,
    /// What all must hold.
    pub secret: Secret,
    /// What all must agree on, besides the hosts.
    pub terms: Vec<Term>,
}

/// What a link is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// To take orders from process 0.
    Control,
    /// To exchange records, in the attempt with this id.
    Records(u64),
}

/// A process that dialled this one, and was admitted.
pub struct Visitor {
    /// The link to it.
    pub link: Link,
    /// How many worker threads it offers.
    pub threads: usize,
    purpose: Purpose,
}

/// The first message on a link. The answer is `None`, or the reason for a refusal.
#[derive(Serialize, Deserialize)]
struct Hello {
    from: usize,
    to: usize,
    purpose: Purpose,
    threads: usize,
    terms: Vec<Term>,
}

/// This process in its cluster. It listens until it is dropped.
pub struct Member {
    lobby: Arc<Lobby>,
    _listener: Listener,
}

struct Lobby {
    roster: Roster,
    /// By process and whether it is for control. A newer visitor replaces an older, which has most likely died.
    visitors: Mutex<BTreeMap<(usize, bool), Visitor>>,
    arrival: Condvar,
    last_warning: Mutex<Option<Instant>>,
}

impl Member {
    /// Starts to listen on `address`.
    pub fn listen(mut roster: Roster, address: &str) -> Result<Self> {
        roster.terms.insert(0, Term::new("host list", roster.hosts.join(",")));
        let (visitors, arrival, last_warning) = Default::default();
        let lobby = Arc::new(Lobby { roster, visitors, arrival, last_warning });
        let greeter = Arc::clone(&lobby);
        match Listener::start(address, move |stream| greeter.greet(stream)) {
            Ok(listener) => Ok(Self { lobby, _listener: listener }),
            Err(cause) => Err(Error::lasting(format_args!("cannot listen on {address}: {cause}"))),
        }
    }

    /// Who is in the cluster.
    pub fn roster(&self) -> &Roster {
        &self.lobby.roster
    }

    /// Tries once to reach a process. The error is lasting if that refuses this one, and otherwise passing.
    pub fn dial(&self, to: usize, purpose: Purpose) -> Result<Link> {
        let Roster { hosts, process: from, threads, secret, terms } = self.roster();
        let introduce = || {
            let mut link = handshake::open(connect(&hosts[to])?, secret).map_err(link::explain)?;
            send(&link, &Hello { from: *from, to, purpose, threads: *threads, terms: terms.clone() })?;
            Ok((receive::<Option<String>>(&mut link)?, link))
        };
        let name = self.roster().name(to);
        let refused = |why: &str| Error::lasting(format_args!("{name} refused this process: {why}"));
        match introduce() {
            Ok((None, link)) => Ok(link),
            Ok((Some(why), _)) => Err(refused(&why)),
            Err(cause) if is_another_secret(&cause) => Err(refused("their secrets differ")),
            Err(cause) => Err(Error::passing(format_args!("cannot reach {name}: {cause}"))),
        }
    }

    /// The processes that have yet to dial this one for the purpose, after waiting up to `patience` for them.
    pub fn await_visitors(
        &self,
        processes: impl Iterator<Item = usize>,
        purpose: Purpose,
        patience: Duration,
    ) -> Vec<usize> {
        let mut absent: Vec<_> = processes.collect();
        let any_absent = |visitors: &mut BTreeMap<_, Visitor>| {
            absent.retain(|&process| visitors.get(&seat(process, purpose)).is_none_or(|it| it.purpose != purpose));
            !absent.is_empty()
        };
        self.lobby.arrival.wait_while_for(&mut self.lobby.visitors.lock(), any_absent, patience);
        absent
    }

    /// Takes a process that has dialled this one for the purpose.
    pub fn take_visitor(&self, process: usize, purpose: Purpose) -> Result<Visitor> {
        let visitor = self.lobby.visitors.lock().remove(&seat(process, purpose));
        visitor.filter(|visitor| visitor.purpose == purpose).ok_or_else(|| {
            let [them, us] = [process, self.roster().process].map(|process| self.roster().name(process));
            Error::passing(format_args!("{them} has not connected to {us}"))
        })
    }
}

impl Roster {
    /// Such as `process 1 (10.0.0.2:7100)`.
    pub fn name(&self, process: usize) -> String {
        format!("process {process} ({})", self.hosts[process])
    }
}

impl Lobby {
    fn greet(&self, stream: TcpStream) {
        let Ok(address) = stream.peer_addr() else { return };
        match handshake::answer(stream, &self.roster.secret).and_then(|link| self.admit(link)) {
            Ok(None) => {}
            Ok(Some(refusal)) => tracing::warn!("refused {refusal}"),
            Err(cause) if is_another_secret(&cause) && self.may_warn() => {
                tracing::warn!("refused a process at {}: {cause}", address.ip());
            }
            Err(cause) => tracing::debug!("dropped a connection from {address}: {cause}"),
        }
    }

    /// Says who was refused and why, if the caller was.
    fn admit(&self, mut link: Link) -> io::Result<Option<String>> {
        let Roster { hosts, process, terms: ours, .. } = &self.roster;
        let Hello { from, to, purpose, threads, terms } = receive(&mut link)?;
        let is_astray = to != *process || from <= to || from >= hosts.len();
        let refusal = terms::difference(&terms, ours, *process)
            .or_else(|| is_astray.then(|| format!("it dialled process {to}, but reached process {process}")));
        send(&link, &refusal)?;
        if refusal.is_none() {
            self.visitors.lock().insert(seat(from, purpose), Visitor { link, threads, purpose });
            self.arrival.notify_all();
        }
        Ok(refusal.map(|why| format!("process {from}: {why}")))
    }

    fn may_warn(&self) -> bool {
        let mut last = self.last_warning.lock();
        last.take_if(|last| last.elapsed() >= WARNING_PACE);
        last.is_none() && last.replace(Instant::now()).is_none()
    }
}

fn seat(process: usize, purpose: Purpose) -> (usize, bool) {
    (process, purpose == Purpose::Control)
}

/// A firewall's refusal is of the same kind, but comes from the system.
fn is_another_secret(cause: &io::Error) -> bool {
    cause.kind() == ErrorKind::PermissionDenied && cause.raw_os_error().is_none()
}

/// The name is looked up each time, as a replacement may have another address.
fn connect(host: &str) -> io::Result<TcpStream> {
    let unknown = Err(io::Error::other("its name has no address"));
    host.to_socket_addrs()?
        .fold(unknown, |so_far, address| so_far.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)))
}

fn send(link: &Link, message: &impl Wire) -> io::Result<()> {
    link.sender.send(&wire::encode(message).map_err(io::Error::other)?);
    Ok(())
}

fn receive<M: Wire>(link: &mut Link) -> io::Result<M> {
    wire::decode(link.receiver.message()?).map_err(io::Error::other)
}
