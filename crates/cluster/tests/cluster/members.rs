use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sluiceway_cluster::{Link, Member, Purpose, Roster, SILENCE, Secret, Term};
use sluiceway_connector::{Error, ErrorKind};

const ANY_PORT: &str = "127.0.0.1:0";

fn free_address() -> String {
    TcpListener::bind(ANY_PORT).unwrap().local_addr().unwrap().to_string()
}

fn roster(first: &str, process: usize) -> Roster {
    let (hosts, terms) = (vec![first.to_owned(), ANY_PORT.to_owned()], vec![Term::new("job", "clicks")]);
    Roster { hosts, process, threads: 3, secret: Secret::new("open sesame"), terms }
}

/// Process 0 listens at `address`, and is dialled at `dialled`.
fn pair(address: &str, dialled: &str) -> [Member; 2] {
    [(0, address), (1, ANY_PORT)].map(|(process, at)| Member::listen(roster(dialled, process), at).unwrap())
}

fn join([first, second]: &[Member; 2]) -> [Link; 2] {
    let dialled = second.dial(0, Purpose::Control).unwrap();
    assert!(first.await_visitors(1..2, Purpose::Control, SILENCE).is_empty());
    [first.take_visitor(1, Purpose::Control).unwrap().link, dialled]
}

/// Relays one connection to `target`. `tap` sees what flows that way, may alter it, and says whether it goes on.
fn relay(target: &str, mut tap: impl FnMut(&mut [u8]) -> bool + Send + 'static) -> String {
    let (listener, target) = (TcpListener::bind(ANY_PORT).unwrap(), target.to_owned());
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || -> io::Result<()> {
        let (mut near, mut far) = (listener.accept()?.0, TcpStream::connect(target)?);
        let (mut from, mut to) = (far.try_clone()?, near.try_clone()?);
        thread::spawn(move || io::copy(&mut from, &mut to));
        let mut buffer = [0; 4096];
        while let size @ 1.. = near.read(&mut buffer)? {
            if tap(&mut buffer[..size]) {
                far.write_all(&buffer[..size])?;
            }
        }
        Ok(())
    });
    address
}

#[test]
fn messages_of_any_size_arrive_whole_and_unreadable_on_the_way() {
    let (address, seen) = (free_address(), Arc::<Mutex<Vec<u8>>>::default());
    let recording = Arc::clone(&seen);
    let tapped = relay(&address, move |bytes| recording.lock().write_all(bytes).is_ok());
    let [mut first, second] = join(&pair(&address, &tapped));
    for size in [1, 65_518, 65_519, 65_520, 2 * 65_519] {
        let message: Vec<_> = b"clicks".iter().copied().cycle().take(size).collect();
        thread::scope(|threads| {
            threads.spawn(|| second.sender.send(&message));
            assert!(first.receiver.message().unwrap() == message);
        });
    }
    assert!(seen.lock().len() > 300_000 && !seen.lock().windows(6).any(|window| window == b"clicks"));
}

#[test]
fn an_altered_message_breaks_the_link() {
    let address = free_address();
    let tapped = relay(&address, |bytes| {
        bytes.iter_mut().skip(900).for_each(|byte| *byte ^= 1);
        true
    });
    let [mut first, second] = join(&pair(&address, &tapped));
    second.sender.send(&[7; 2000]);
    assert_eq!(first.receiver.message().unwrap_err().to_string(), "a message was altered on its way");
}

#[test]
fn a_quiet_peer_is_kept_and_a_silent_one_is_lost() {
    let (address, cut) = (free_address(), Instant::now() + Duration::from_secs(2));
    let [mut first, _second] = join(&pair(&address, &relay(&address, move |_| Instant::now() < cut)));
    assert_eq!(first.receiver.message().unwrap_err().to_string(), "it has been silent for 3 s");
    assert!(cut.elapsed() > SILENCE / 2);
}

fn refusal(change: impl FnOnce(&mut Roster)) -> Error {
    let address = free_address();
    let (first, mut other) = (Member::listen(roster(&address, 0), &address).unwrap(), roster(&address, 1));
    change(&mut other);
    let error = Member::listen(other, ANY_PORT).unwrap().dial(0, Purpose::Control).err().unwrap();
    assert_eq!(first.await_visitors(1..2, Purpose::Control, Duration::from_millis(20)), [1]);
    assert_eq!(error.kind(), ErrorKind::Lasting);
    error
}

#[test]
fn a_process_that_differs_is_told_how() {
    let says = |words: &str, error: Error| assert!(error.to_string().contains(words), "{error}");
    says("their secrets differ", refusal(|roster| roster.secret = Secret::new("open barley")));
    says("its host list is", refusal(|roster| roster.hosts.push(ANY_PORT.to_owned())));
    says("its job is views, but that of process 0 is clicks", refusal(|it| it.terms = vec![Term::new("job", "views")]));
    let hidden = refusal(|roster| roster.terms.push(Term::hidden("--output", "hunter2"))).to_string();
    assert!(hidden.contains("its --output differs") && !hidden.contains("hunter2"), "{hidden}");
}

#[test]
fn an_absent_peer_is_named_and_a_dropped_member_frees_its_port() {
    let address = free_address();
    let [first, second] = pair(&address, &address);
    drop(first);
    let error = second.dial(0, Purpose::Control).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Passing);
    assert!(error.to_string().starts_with(&format!("cannot reach process 0 ({address})")), "{error}");
    join(&pair(&address, &address));
}

#[test]
fn a_visitor_from_another_attempt_is_not_taken() {
    let address = free_address();
    let [first, second] = pair(&address, &address);
    let _link = second.dial(0, Purpose::Records(1)).unwrap();
    assert!(first.await_visitors(1..2, Purpose::Records(1), SILENCE).is_empty());
    assert_eq!(first.await_visitors(1..2, Purpose::Records(2), Duration::ZERO), [1]);
    assert!(first.take_visitor(1, Purpose::Records(2)).is_err());
}

#[test]
fn strays_are_dropped_and_keep_no_peer_out() {
    let address = free_address();
    let members = pair(&address, &address);
    let is_dropped = |stream: &mut TcpStream| {
        stream.set_read_timeout(Some(SILENCE / 2)).unwrap();
        !stream.read_to_end(&mut Vec::new()).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    };
    for garbage in [b"GET / HTTP/1.1\r\n\r\n".to_vec(), [b"sluiceway1".as_slice(), &[0xFF; 1000]].concat()] {
        let mut stray = TcpStream::connect(&address).unwrap();
        stray.write_all(&garbage).unwrap();
        assert!(is_dropped(&mut stray));
    }
    let mut idle: Vec<_> = (0..100).map(|_| TcpStream::connect(&address).unwrap()).collect();
    join(&members);
    assert!(idle[..36].iter_mut().all(is_dropped), "the oldest make room");
}
