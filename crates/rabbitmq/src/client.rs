//! What the source and the sink share in their use of `lapin`.

use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use lapin::options::QueueDeclareOptions;
use lapin::types::{FieldTable, ShortString};
use lapin::{Channel, ErrorKind};
use sluiceway_connector::{Error, Result};
use tokio::runtime::{Builder, Runtime};

const OPEN_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) const ACCESS_REFUSED: u16 = 403;
pub(crate) const NOT_FOUND: u16 = 404;
const CONNECTION_FORCED: u16 = 320;
const PRECONDITION_FAILED: u16 = 406;
const RESOURCE_ERROR: u16 = 506;
const INTERNAL_ERROR: u16 = 541;

/// One for the process, because a connection's thread goes on using it for a while after the connection is dropped.
pub(crate) fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("rabbitmq").enable_all().build());
    RUNTIME.as_ref().map_err(Error::lasting)
}

/// Connects and declares, giving up after a few seconds.
pub(crate) fn open<T>(opening: impl Future<Output = Result<T>>) -> Result<T> {
    let opened = runtime()?.block_on(async { tokio::time::timeout(OPEN_TIMEOUT, opening).await });
    opened.map_err(|_| Error::passing(format_args!("the broker did not answer within {OPEN_TIMEOUT:?}")))?
}

pub(crate) fn short(what: &str, name: &str) -> Result<ShortString> {
    (ShortString::try_new(name).ok().filter(|_| !name.contains('\0')))
        .ok_or_else(|| Error::lasting(format_args!("the {what} must be at most 255 bytes, with no NUL")))
}

/// An empty name would stand for a queue of the broker's choosing.
pub(crate) fn queue_name(name: &str) -> Result<ShortString> {
    if name.is_empty() { Err(Error::lasting("the queue's name is empty")) } else { short("queue's name", name) }
}

/// How many messages wait in a queue. It creates nothing, and an error closes the channel.
pub(crate) async fn queue_length(channel: &Channel, queue: &ShortString) -> lapin::Result<u32> {
    let passive = QueueDeclareOptions { passive: true, ..QueueDeclareOptions::default() };
    Ok(channel.queue_declare(queue.clone(), passive, FieldTable::default()).await?.message_count())
}

/// The code with which the broker refused, if it did.
pub(crate) fn reply_code(error: &lapin::Error) -> Option<u16> {
    if let ErrorKind::ProtocolError(refusal) = error.kind() { Some(refusal.get_id()) } else { None }
}

pub(crate) fn explain(error: lapin::Error) -> Error {
    match error.kind() {
        ErrorKind::ProtocolError(refusal) => {
            let message = refusal.get_message().as_str();
            match refusal.get_id() {
                // A queue whose node is down is also "not found", in other words.
                NOT_FOUND if !message.contains("no queue") && !message.contains("no exchange") => {
                    Error::passing(message)
                }
                PRECONDITION_FAILED if message.contains("timed out") => Error::passing(message),
                CONNECTION_FORCED | RESOURCE_ERROR | INTERNAL_ERROR => Error::passing(message),
                _ => Error::lasting(message),
            }
        }
        ErrorKind::IOError(cause) if is_bad_certificate(cause) => {
            Error::lasting(format_args!("TLS failed: {cause}; name the broker's authority with ?ca=FILE"))
        }
        ErrorKind::IOError(cause) => Error::passing(cause),
        _ if error.can_be_recovered() => Error::passing(format_args!("the connection was lost: {error}")),
        _ => Error::lasting(error),
    }
}

fn is_bad_certificate(error: &io::Error) -> bool {
    matches!(error.get_ref().and_then(|cause| cause.downcast_ref()), Some(rustls::Error::InvalidCertificate(_)))
}
