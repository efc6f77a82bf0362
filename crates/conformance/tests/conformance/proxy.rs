use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use sluiceway_conformance::Proxy;

/// A proxy to a server that echoes lines, and the lines that reach that server.
fn echo() -> (Proxy, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = Proxy::to(listener.local_addr().unwrap().port());
    let (seen, lines) = channel();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let seen = seen.clone();
            thread::spawn(move || {
                for line in BufReader::new(&stream).lines().map_while(Result::ok) {
                    let _ = seen.send(line.clone());
                    let _ = (&stream).write_all(line.as_bytes());
                }
            });
        }
    });
    (proxy, lines)
}

fn connect(proxy: &Proxy) -> TcpStream {
    TcpStream::connect(proxy.address()).unwrap()
}

fn ask(mut stream: &TcpStream, line: &str) -> io::Result<()> {
    stream.write_all(format!("{line}\n").as_bytes())?;
    expect(stream, line)
}

fn expect(mut stream: &TcpStream, line: &str) -> io::Result<()> {
    let mut reply = vec![0; line.len()];
    stream.read_exact(&mut reply)?;
    assert_eq!(reply, line.as_bytes());
    Ok(())
}

#[test]
fn a_cut_ends_open_connections_only() {
    let (proxy, _) = echo();
    let stream = connect(&proxy);
    ask(&stream, "one").unwrap();
    proxy.cut();
    ask(&stream, "two").unwrap_err();
    ask(&connect(&proxy), "three").unwrap();
}

#[test]
fn refusal_lasts_until_restored() {
    let (proxy, _) = echo();
    proxy.refuse();
    ask(&connect(&proxy), "one").unwrap_err();
    proxy.restore();
    ask(&connect(&proxy), "two").unwrap();
}

#[test]
fn silence_holds_traffic_and_closes_nothing() {
    let (proxy, lines) = echo();
    let stream = connect(&proxy);
    proxy.silence();
    stream.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    assert_eq!(ask(&stream, "one").unwrap_err().kind(), ErrorKind::WouldBlock);
    assert!(lines.try_recv().is_err());
    proxy.restore();
    stream.set_read_timeout(None).unwrap();
    expect(&stream, "one").unwrap();
}

#[test]
fn a_matching_request_arrives_but_its_reply_is_lost_once() {
    let (proxy, lines) = echo();
    proxy.cut_after_bytes("COMMIT");
    let stream = connect(&proxy);
    ask(&stream, "INSERT").unwrap();
    ask(&stream, "COMMIT").unwrap_err();
    assert_eq!(lines.iter().take(2).collect::<Vec<_>>(), ["INSERT", "COMMIT"]);
    ask(&connect(&proxy), "COMMIT").unwrap();
    assert_eq!(proxy.lost_replies(), 1);
}

#[test]
fn dropping_it_ends_its_connections() {
    let (proxy, _) = echo();
    let stream = connect(&proxy);
    ask(&stream, "one").unwrap();
    drop(proxy);
    ask(&stream, "two").unwrap_err();
}
