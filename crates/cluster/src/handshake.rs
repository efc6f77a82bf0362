//! Proving that both ends hold the secret, and agreeing on keys, by the Noise protocol.

use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;

use sha2::{Digest, Sha256};
use snow::{Builder, HandshakeState};

use crate::link::{Link, SILENCE};

/// The keys are new for each connection, so a secret that leaks later does not open recorded traffic.
const PROTOCOL: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";
/// Tells a peer with another secret from a stranger.
const GREETING: &[u8; 10] = b"sluiceway1";
/// A public key and a tag. This is all that is ever read from a stranger.
type Proof = [u8; 48];
const REFUSAL: Proof = [0; 48];

/// What every process of a cluster must hold.
#[derive(Clone)]
pub struct Secret([u8; 32]);

impl Secret {
    /// From text of any length.
    pub fn new(text: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(text).into())
    }

    fn builder(&self) -> Result<Builder<'_>, snow::Error> {
        Builder::new(PROTOCOL.parse()?).prologue(GREETING)?.psk(0, &self.0)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(…)")
    }
}

/// The dialling end. A peer with another secret is [`ErrorKind::PermissionDenied`].
pub(crate) fn open(mut stream: TcpStream, secret: &Secret) -> io::Result<Link> {
    configure(&stream)?;
    let mut noise = secret.builder().and_then(Builder::build_initiator).map_err(failed)?;
    stream.write_all(&[GREETING.as_slice(), &prove(&mut noise)?].concat())?;
    match read(&mut stream)? {
        REFUSAL => Err(another_secret()),
        proof if noise.read_message(&proof, &mut []).is_ok() => link(stream, noise),
        _ => Err(stranger()),
    }
}

/// The listening end. The caller may be replaying a recording until its first message has been read from the link.
pub(crate) fn answer(mut stream: TcpStream, secret: &Secret) -> io::Result<Link> {
    configure(&stream)?;
    if read(&mut stream)? != *GREETING {
        return Err(stranger());
    }
    let mut noise = secret.builder().and_then(Builder::build_responder).map_err(failed)?;
    let proof: Proof = read(&mut stream)?;
    if noise.read_message(&proof, &mut []).is_err() {
        stream.write_all(&REFUSAL)?;
        return Err(another_secret());
    }
    stream.write_all(&prove(&mut noise)?)?;
    link(stream, noise)
}

fn configure(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(SILENCE))
}

fn prove(noise: &mut HandshakeState) -> io::Result<Proof> {
    let mut proof = [0; _];
    noise.write_message(&[], &mut proof).map_err(failed)?;
    Ok(proof)
}

fn read<const N: usize>(stream: &mut TcpStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

fn link(stream: TcpStream, noise: HandshakeState) -> io::Result<Link> {
    Link::new(stream, noise.into_stateless_transport_mode().map_err(failed)?)
}

fn failed(cause: snow::Error) -> io::Error {
    io::Error::other(format!("the handshake failed: {cause}"))
}

fn another_secret() -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, "it holds another secret")
}

fn stranger() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "it is not a Sluiceway process")
}
