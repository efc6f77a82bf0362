use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// How long a server has to answer a request whose connection is about to be cut.
const REPLY_WAIT: Duration = Duration::from_secs(2);

/// Forwards TCP connections from one loopback port to another, and breaks them on request.
///
/// Dropping it cuts every connection and frees the port.
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    acceptor: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    mode: Mode,
    links: Vec<Weak<Link>>,
    trap: Option<Trap>,
    lost_replies: usize,
}

type Trap = Box<dyn FnMut(&[u8]) -> bool + Send>;

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Forwarding,
    Silent,
    Refusing,
    Dropped,
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    /// Nothing more may reach the client.
    doomed: AtomicBool,
}

impl Proxy {
    /// Listens on a free port, for the server at `127.0.0.1:server_port`.
    pub fn to(server_port: u16) -> Self {
        Self::between(0, server_port)
    }

    /// Listens on a given port, for a server that tells its clients where to connect.
    pub fn between(port: u16, server_port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).expect("the proxy cannot listen");
        let address = listener.local_addr().expect("a listener has an address");
        let shared = Arc::<Shared>::default();
        let acceptor = thread::spawn({
            let shared = shared.clone();
            move || shared.accept(&listener, server_port)
        });
        Self { address, shared, acceptor: Some(acceptor) }
    }

    /// Where clients should connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The port of [`address`](Self::address).
    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// Cuts every open connection. New ones are still taken.
    pub fn cut(&self) {
        self.shared.lock().links.drain(..).filter_map(|link| link.upgrade()).for_each(|link| link.cut());
        self.shared.changed.notify_all();
    }

    /// Cuts every connection, and each new one at once, until [`restore`](Self::restore): a server that is down.
    pub fn refuse(&self) {
        self.enter(Mode::Refusing);
        self.cut();
    }

    /// Holds back all traffic but closes nothing, until [`restore`](Self::restore): a network that has gone quiet.
    pub fn silence(&self) {
        self.enter(Mode::Silent);
    }

    /// Forwards again, starting with whatever was held back.
    pub fn restore(&self) {
        self.enter(Mode::Forwarding);
    }

    /// Forwards the next request that `matches`, then cuts its connection in place of the reply. It happens once.
    ///
    /// `matches` sees the clients' bytes as they are read, so a long request comes in pieces.
    pub fn cut_after(&self, matches: impl FnMut(&[u8]) -> bool + Send + 'static) {
        self.shared.lock().trap = Some(Box::new(matches));
    }

    /// As [`cut_after`](Self::cut_after), for a request that holds these bytes, such as `COMMIT`.
    pub fn cut_after_bytes(&self, bytes: impl Into<Vec<u8>>) {
        let bytes = bytes.into();
        self.cut_after(move |request| request.windows(bytes.len()).any(|window| window == bytes));
    }

    /// How many requests have matched [`cut_after`](Self::cut_after), so that a test can tell that its fault happened.
    pub fn lost_replies(&self) -> usize {
        self.shared.lock().lost_replies
    }

    fn enter(&self, mode: Mode) {
        self.shared.lock().mode = mode;
        self.shared.changed.notify_all();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.enter(Mode::Dropped);
        self.cut();
        // Only a connection wakes the thread that waits for one.
        if let (Ok(_), Some(acceptor)) = (TcpStream::connect(self.address), self.acceptor.take()) {
            let _ = acceptor.join();
        }
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn accept(self: Arc<Self>, listener: &TcpListener, server_port: u16) {
        for client in listener.incoming().flatten() {
            let mut state = self.lock();
            match state.mode {
                Mode::Dropped => return,
                Mode::Refusing => continue,
                Mode::Forwarding | Mode::Silent => {}
            }
            let Ok(server) = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port)) else { continue };
            let _ = (client.set_nodelay(true), server.set_nodelay(true));
            let link = Arc::new(Link { client, server, doomed: AtomicBool::new(false) });
            state.links.push(Arc::downgrade(&link));
            for forward in [Self::forward_requests, Self::forward_replies] {
                let (shared, link) = (self.clone(), link.clone());
                thread::spawn(move || forward(&shared, &link));
            }
        }
    }

    fn forward_requests(&self, link: &Link) {
        let mut buffer = vec![0; 64 << 10];
        while let Some(request) = self.receive(link, &link.client, &mut buffer) {
            let last = self.springs_trap(request);
            link.doomed.fetch_or(last, SeqCst);
            if (&link.server).write_all(request).is_err() {
                return link.cut();
            }
            if last {
                // The reply cuts the link sooner, once the server has surely acted.
                thread::sleep(REPLY_WAIT);
                return link.cut();
            }
        }
        let _ = link.server.shutdown(Shutdown::Write);
    }

    fn forward_replies(&self, link: &Link) {
        let mut buffer = vec![0; 64 << 10];
        while let Some(reply) = self.receive(link, &link.server, &mut buffer) {
            if (&link.client).write_all(reply).is_err() {
                break;
            }
        }
        link.cut();
    }

    /// The next bytes from one end, held back through any silence. `None` once there is nothing more to forward.
    fn receive<'a>(&self, link: &Link, mut from: &TcpStream, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let length = from.read(buffer).unwrap_or(0);
        drop(self.changed.wait_while(self.lock(), |state| state.mode == Mode::Silent && !link.doomed.load(SeqCst)));
        (length > 0 && !link.doomed.load(SeqCst)).then_some(&buffer[..length])
    }

    fn springs_trap(&self, request: &[u8]) -> bool {
        let mut state = self.lock();
        let sprung = state.trap.take_if(|matches| matches(request)).is_some();
        state.lost_replies += usize::from(sprung);
        sprung
    }
}

impl Link {
    fn cut(&self) {
        self.doomed.store(true, SeqCst);
        let _ = (self.client.shutdown(Shutdown::Both), self.server.shutdown(Shutdown::Both));
    }
}
