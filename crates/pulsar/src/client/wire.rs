//! Frames: a size, a command, and for a message its metadata and payload.

use bytes::{Buf, Bytes, BytesMut};
use magnetar_proto::{frame, pb};
use prost::Message as _;
use sluiceway_connector::{Error, ErrorKind, Result};
use tokio::io::{AsyncRead, AsyncReadExt};

/// Far above the 5 MiB that brokers allow by default, and below the first bytes of an HTTP or TLS reply.
const MAX_FRAME_BYTES: usize = 256 << 20;

/// Wraps a command in its envelope.
macro_rules! command {
    ($kind:ident, $field:ident: $body:expr) => {
        pb::BaseCommand { r#type: pb::base_command::Type::$kind as i32, $field: Some($body), ..Default::default() }
    };
}
pub(super) use command;

pub(super) fn encode(command: &pb::BaseCommand) -> Result<Bytes> {
    let mut bytes = BytesMut::new();
    frame::encode_command(&mut bytes, command).map_err(Error::lasting)?;
    Ok(bytes.freeze())
}

/// Reads a command and whatever follows it.
///
/// The codec's own decoder is not used, as it fails the whole stream for one message that is over 5 MiB, is damaged
/// or has a key that is not UTF-8. Each frame has its own allocation, so that a message that waits pins no other.
pub(super) async fn read(stream: &mut (impl AsyncRead + Unpin)) -> Result<(Box<pb::BaseCommand>, Bytes)> {
    let foreign = || Error::lasting("it does not speak Pulsar's protocol; check the port, and whether it needs TLS");
    let size = stream.read_u32().await.map_err(lost)? as usize;
    if !(4..=MAX_FRAME_BYTES).contains(&size) {
        return Err(foreign());
    }
    let mut frame = vec![0; size];
    stream.read_exact(&mut frame).await.map_err(lost)?;
    let mut frame = Bytes::from(frame);
    let command_size = frame.get_u32() as usize;
    let mut command = Box::<pb::BaseCommand>::default();
    command.merge(frame.get(..command_size).ok_or_else(foreign)?).map_err(|_| foreign())?;
    frame.advance(command_size);
    Ok((command, frame))
}

pub(super) fn lost(cause: std::io::Error) -> Error {
    Error::passing(format_args!("the connection was lost: {cause}"))
}

/// A broker's refusal.
pub(super) fn refusal(code: i32, message: &str) -> Error {
    use pb::ServerError::*;
    let code = pb::ServerError::try_from(code).unwrap_or(UnknownError);
    let message = message.lines().next().unwrap_or_default();
    let kind = match code {
        TopicNotFound => return Error::lasting("there is no such topic; check the name, or create it"),
        AuthenticationError => {
            return Error::lasting(format_args!("the login was refused; check the token: {message}"));
        }
        AuthorizationError
        | IncompatibleSchema
        | InvalidTopicName
        | NotAllowedError
        | ProducerFenced
        | SubscriptionNotFound
        | TopicTerminatedError
        | UnsupportedVersionError => ErrorKind::Lasting,
        _ => ErrorKind::Passing,
    };
    Error::new(kind, format_args!("the broker said {}: {message}", code.as_str_name()))
}

pub(super) fn unexpected() -> Error {
    Error::passing("the broker gave an answer of the wrong kind")
}
