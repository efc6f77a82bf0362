//! Taking connections from anyone, in bounded memory.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;

/// How many connections may be unproven at once. One more drops the oldest, so idle ones cannot keep a peer out.
const MAX_UNPROVEN: usize = 64;

/// Dropping it frees the port.
pub(crate) struct Listener {
    address: SocketAddr,
    closed: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Listener {
    /// Gives each connection to `greet`, on a thread of its own.
    pub(crate) fn start(address: &str, greet: impl Fn(TcpStream) + Send + Sync + 'static) -> io::Result<Self> {
        let (socket, closed) = (TcpListener::bind(address)?, Arc::<AtomicBool>::default());
        let (address, is_closed) = (socket.local_addr()?, Arc::clone(&closed));
        let (greet, unproven) = (Arc::new(greet), Arc::<Mutex<BTreeMap<usize, TcpStream>>>::default());
        let admit = move |number, stream: TcpStream| {
            let mut waiting = unproven.lock();
            if waiting.len() == MAX_UNPROVEN
                && let Some((_, oldest)) = waiting.pop_first()
            {
                let _ = oldest.shutdown(Shutdown::Both);
            }
            let (greet, unproven, copy) = (Arc::clone(&greet), Arc::clone(&unproven), stream.try_clone()?);
            thread::Builder::new().name("handshake".to_owned()).spawn(move || {
                greet(stream);
                unproven.lock().remove(&number);
            })?;
            waiting.insert(number, copy);
            Ok(())
        };
        let accept = move || {
            for (number, stream) in socket.incoming().take_while(|_| !is_closed.load(SeqCst)).enumerate() {
                // Files or threads have run out, which takes a moment to pass.
                if stream.and_then(|stream| admit(number, stream)).is_err() {
                    thread::sleep(Duration::from_millis(10));
                }
            }
        };
        Ok(Self { address, closed, thread: Some(thread::Builder::new().name("listener".to_owned()).spawn(accept)?) })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.closed.store(true, SeqCst);
        match self.address {
            SocketAddr::V4(any) if any.ip().is_unspecified() => self.address.set_ip(Ipv4Addr::LOCALHOST.into()),
            SocketAddr::V6(any) if any.ip().is_unspecified() => self.address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        // Only a connection wakes a thread that waits for one.
        if TcpStream::connect_timeout(&self.address, Duration::from_secs(1)).is_ok() {
            self.thread.take().map(JoinHandle::join);
        }
    }
}
