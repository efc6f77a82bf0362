use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use magnetar_proto::pb::{self, base_command::Type};
use sluiceway_connector::{Error, Result};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::TcpStream;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::{TlsConnector, rustls};

use super::entry::Entry;
use super::wire::{self, command, lost, refusal};
use crate::lock;
use crate::topic::{Address, Token};

const CLIENT_VERSION: &str = concat!("sluiceway-", env!("CARGO_PKG_VERSION"));
const PROTOCOL_VERSION: i32 = 21;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// A broker that has been silent for this long is pinged, and after as long again given up.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
const SOCKET_BUFFER_BYTES: usize = 128 << 10;

/// What a broker tells a consumer or producer.
pub enum Event {
    Entry(Arc<Entry>),
    /// The batch that starts with this sequence id is stored.
    Receipt(u64),
    /// The consumer or producer is of no further use.
    Ended(Error),
}

/// Where a connection leads.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Route {
    pub(super) address: Address,
    /// The broker to ask for, if the address is a proxy's.
    pub(super) proxied_broker: Option<Address>,
}

/// A connection to a broker, shared by the consumers and producers of its partitions.
pub(super) struct Connection {
    pub(super) max_message_size: usize,
    outgoing: UnboundedSender<Bytes>,
    token: Option<Token>,
    next_id: AtomicU64,
    heard: AtomicBool,
    waiting: Mutex<Waiting>,
}

#[derive(Default)]
struct Waiting {
    requests: HashMap<u64, oneshot::Sender<Result<Box<pb::BaseCommand>>>>,
    listeners: HashMap<u64, UnboundedSender<Event>>,
    ended: Option<Error>,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

impl Connection {
    pub(super) async fn open(route: &Route, tls: Option<&TlsConnector>, token: Option<&Token>) -> Result<Arc<Self>> {
        let opening = async {
            let mut stream = dial(&route.address, tls).await?;
            let connected = log_in(&mut stream, route, token).await?;
            Ok((stream, connected))
        };
        let opened: Result<_> = timeout(CONNECT_TIMEOUT, opening).await.unwrap_or_else(|_| Err(silent()));
        let (stream, connected) = opened.map_err(|error| error.at(format_args!("connecting to {}", route.address)))?;
        let (outgoing, frames) = unbounded_channel();
        let connection = Arc::new(Self {
            max_message_size: connected.max_message_size.and_then(|size| size.try_into().ok()).unwrap_or(5 << 20),
            outgoing,
            token: token.cloned(),
            next_id: AtomicU64::new(0),
            heard: AtomicBool::new(true),
            waiting: Mutex::default(),
        });
        tokio::spawn(connection.clone().run(stream, frames));
        Ok(connection)
    }

    pub(super) fn is_open(&self) -> bool {
        lock(&self.waiting).ended.is_none()
    }

    /// An id for a request, consumer or producer. None is used twice, so late news of an old one reaches nobody.
    pub(super) fn new_id(&self) -> u64 {
        self.next_id.fetch_add(1, Relaxed)
    }

    /// The id and the events of a new consumer or producer.
    pub(super) fn listen(&self) -> (u64, UnboundedReceiver<Event>) {
        let (id, (sender, events)) = (self.new_id(), unbounded_channel());
        lock(&self.waiting).listeners.insert(id, sender);
        (id, events)
    }

    pub(super) fn stop_listening(&self, id: u64) {
        lock(&self.waiting).listeners.remove(&id);
    }

    /// Queues whole frames. If the connection has ended, its listeners have been told.
    pub(super) fn send_frames(&self, frames: Bytes) {
        let _ = self.outgoing.send(frames);
    }

    pub(super) fn send(&self, command: &pb::BaseCommand) {
        match wire::encode(command) {
            Ok(frame) => self.send_frames(frame),
            Err(error) => self.end(&error),
        }
    }

    /// Sends the command that `build` makes from a request id, and waits for the answer.
    pub(super) async fn request(&self, build: impl FnOnce(u64) -> pb::BaseCommand) -> Result<Box<pb::BaseCommand>> {
        let (id, (sender, answer)) = (self.new_id(), oneshot::channel());
        {
            let mut waiting = lock(&self.waiting);
            waiting.ended.clone().map_or(Ok(()), Err)?;
            waiting.requests.insert(id, sender);
        }
        self.send(&build(id));
        let answer = timeout(REQUEST_TIMEOUT, answer).await;
        lock(&self.waiting).requests.remove(&id);
        answer.ok().and_then(Result::ok).unwrap_or_else(|| Err(silent()))
    }

    async fn run(self: Arc<Self>, stream: Box<dyn Stream>, frames: UnboundedReceiver<Bytes>) {
        let (input, output) = tokio::io::split(stream);
        let outcome = tokio::select! {
            outcome = self.receive(input) => outcome,
            outcome = transmit(output, frames) => outcome.map_err(lost),
            error = self.keep_alive() => Err(error),
        };
        self.end(&outcome.err().unwrap_or_else(silent));
    }

    fn end(&self, error: &Error) {
        let mut waiting = lock(&self.waiting);
        waiting.requests.drain().for_each(|(_, request)| drop(request.send(Err(error.clone()))));
        waiting.listeners.drain().for_each(|(_, listener)| drop(listener.send(Event::Ended(error.clone()))));
        waiting.ended = Some(error.clone());
    }

    async fn keep_alive(&self) -> Error {
        let mut pinged = false;
        loop {
            sleep(KEEP_ALIVE).await;
            let quiet = !self.heard.swap(false, Relaxed);
            if quiet && pinged {
                return silent();
            }
            if quiet {
                self.send(&command!(Ping, ping: pb::CommandPing {}));
            }
            pinged = quiet;
        }
    }

    async fn receive(&self, input: impl AsyncRead + Unpin) -> Result<()> {
        let mut input = BufReader::with_capacity(SOCKET_BUFFER_BYTES, input);
        loop {
            let (command, rest) = wire::read(&mut input).await?;
            self.heard.store(true, Relaxed);
            self.dispatch(command, rest)?;
            if input.buffer().is_empty() {
                // The listeners share this thread, and it is they who bound what is buffered.
                tokio::task::yield_now().await;
            }
        }
    }

    fn dispatch(&self, command: Box<pb::BaseCommand>, rest: Bytes) -> Result<()> {
        let closed = || Event::Ended(Error::passing("the broker has let go of the topic"));
        if let Some(message) = &command.message {
            self.tell(message.consumer_id, Event::Entry(Arc::new(Entry::new((&message.message_id).into(), rest))));
        } else if let Some(receipt) = &command.send_receipt {
            self.tell(receipt.producer_id, Event::Receipt(receipt.sequence_id));
        } else if let Some(failure) = &command.send_error {
            self.tell(failure.producer_id, Event::Ended(refusal(failure.error, &failure.message)));
        } else if let Some(close) = &command.close_consumer {
            self.tell(close.consumer_id, closed());
        } else if let Some(close) = &command.close_producer {
            self.tell(close.producer_id, closed());
        } else if let Some(failure) = &command.error {
            self.answer(failure.request_id, Err(refusal(failure.error, &failure.message)));
        } else if let Some(id) = request_id(&command) {
            self.answer(id, Ok(command));
        } else if command.r#type() == Type::Ping {
            self.send(&command!(Pong, pong: pb::CommandPong {}));
        } else if command.r#type() == Type::AuthChallenge {
            let (auth_method_name, auth_data) = credentials(self.token.as_ref())?;
            self.send(&command!(AuthResponse, auth_response: pb::CommandAuthResponse {
                client_version: Some(CLIENT_VERSION.into()),
                response: Some(pb::AuthData { auth_method_name, auth_data }),
                protocol_version: Some(PROTOCOL_VERSION),
            }));
        }
        Ok(())
    }

    fn tell(&self, id: u64, event: Event) {
        if let Some(listener) = lock(&self.waiting).listeners.get(&id) {
            let _ = listener.send(event);
        }
    }

    fn answer(&self, id: u64, answer: Result<Box<pb::BaseCommand>>) {
        if let Some(request) = lock(&self.waiting).requests.remove(&id) {
            let _ = request.send(answer);
        }
    }
}

fn request_id(command: &pb::BaseCommand) -> Option<u64> {
    match command.r#type() {
        Type::Success => Some(command.success.as_ref()?.request_id),
        Type::ProducerSuccess => Some(command.producer_success.as_ref()?.request_id),
        Type::LookupResponse => Some(command.lookup_topic_response.as_ref()?.request_id),
        Type::PartitionedMetadataResponse => Some(command.partition_metadata_response.as_ref()?.request_id),
        Type::GetLastMessageIdResponse => Some(command.get_last_message_id_response.as_ref()?.request_id),
        Type::AckResponse => command.ack_response.as_ref()?.request_id,
        _ => None,
    }
}

async fn transmit(output: impl AsyncWrite + Unpin, mut frames: UnboundedReceiver<Bytes>) -> std::io::Result<()> {
    let mut output = BufWriter::with_capacity(SOCKET_BUFFER_BYTES, output);
    while let Some(frame) = frames.recv().await {
        output.write_all(&frame).await?;
        if frames.is_empty() {
            output.flush().await?;
        }
    }
    Ok(())
}

async fn dial(address: &Address, tls: Option<&TlsConnector>) -> Result<Box<dyn Stream>> {
    let host = address.host.trim_matches(['[', ']']);
    let socket = TcpStream::connect((host, address.port)).await.map_err(Error::passing)?;
    socket.set_nodelay(true).map_err(Error::passing)?;
    let Some(tls) = tls else { return Ok(Box::new(socket)) };
    let name = ServerName::try_from(host.to_owned()).map_err(Error::lasting)?;
    match tls.connect(name, socket).await {
        Ok(stream) => Ok(Box::new(stream)),
        Err(cause) if cause.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => {
            Err(Error::lasting(format_args!("TLS failed: {cause}; for a private authority, give `ca`")))
        }
        Err(cause) => Err(Error::passing(format_args!("TLS failed: {cause}"))),
    }
}

async fn log_in(stream: &mut Box<dyn Stream>, route: &Route, token: Option<&Token>) -> Result<pb::CommandConnected> {
    let (auth_method_name, auth_data) = credentials(token)?;
    let hello = wire::encode(&command!(Connect, connect: pb::CommandConnect {
        client_version: CLIENT_VERSION.into(),
        protocol_version: Some(PROTOCOL_VERSION),
        auth_method_name,
        auth_data,
        proxy_to_broker_url: route.proxied_broker.as_ref().map(Address::to_string),
        feature_flags: Some(pb::FeatureFlags { supports_auth_refresh: Some(true), ..Default::default() }),
        ..Default::default()
    }))?;
    stream.write_all(&hello).await.map_err(lost)?;
    stream.flush().await.map_err(lost)?;
    let (answer, _) = wire::read(stream).await?;
    match answer.error {
        Some(failure) => Err(refusal(failure.error, &failure.message)),
        None => answer.connected.ok_or_else(wire::unexpected),
    }
}

/// The name of the login method, and its data.
fn credentials(token: Option<&Token>) -> Result<(Option<String>, Option<Bytes>)> {
    let (method, data) = match token {
        Some(token) => ("token", token.read()?),
        None => ("none", String::new()),
    };
    Ok((Some(method.into()), Some(data.into())))
}

fn silent() -> Error {
    Error::passing("the broker does not answer")
}
