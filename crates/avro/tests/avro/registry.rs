//! Against a real registry: Apicurio, through its Confluent API.

use std::net::TcpListener;

use sluiceway_avro::{Avro, Registry};
use sluiceway_conformance::{Proxy, unique_name};
use sluiceway_connector::{Cause, Decoder, Error, ErrorKind};

use crate::{ORDER, Order, SCHEMA, encode, order};

fn registry(address: impl std::fmt::Display) -> Registry {
    Registry::new(&format!("http://jobs:hunter2@{address}/apis/ccompat/v6")).unwrap()
}

fn decode(avro: &Avro, bytes: &[u8]) -> Result<Order, Cause> {
    avro.decode(bytes)
}

/// What the job makes of a failure, unless it is only a bad record.
fn kind(cause: Cause) -> Option<ErrorKind> {
    assert!(!cause.to_string().contains("hunter2"));
    cause.downcast_ref().map(Error::kind)
}

#[test]
#[ignore = "needs registry"]
fn a_schema_is_registered_named_in_each_message_and_fetched() {
    let (subject, address) = (unique_name("orders-"), "127.0.0.1:8085");
    let unregistered = encode(&Avro::framed(registry(address), &subject), &order()).unwrap_err();
    assert!(unregistered.to_string().contains("has no subject") && kind(unregistered) == Some(ErrorKind::Lasting));

    let message = encode(&Avro::framed_with(registry(address), &subject, SCHEMA).unwrap(), &order()).unwrap();
    assert_eq!((message[0], &message[5..]), (0, ORDER));
    let newest = Avro::framed(registry(address), &subject);
    assert_eq!(decode(&newest, &message).unwrap(), order());
    assert_eq!(encode(&newest, &order()).unwrap()[5..], *ORDER);
    for bad in [&b"{}"[..], &[0, 0x7F, 0, 0, 0, 1], &message[..9]] {
        assert_eq!(kind(decode(&newest, bad).unwrap_err()), None);
    }
}

#[test]
#[ignore = "needs registry"]
fn an_outage_or_a_wrong_path_makes_no_record_bad() {
    let writer = Avro::framed_with(registry("127.0.0.1:8085"), unique_name("orders-"), SCHEMA).unwrap();
    let (message, proxy) = (encode(&writer, &order()).unwrap(), Proxy::to(8085));
    let reader = Avro::framed(registry(proxy.address()), "unused");
    assert!(decode(&reader, &message).is_ok());
    proxy.refuse();
    assert!(decode(&reader, &message).is_ok());
    assert_eq!(kind(decode(&reader, &[0, 0x7F, 0, 0, 0, 1]).unwrap_err()), Some(ErrorKind::Passing));

    let lost = Avro::framed(Registry::new("http://127.0.0.1:8085/elsewhere").unwrap(), "unused");
    assert_eq!(kind(decode(&lost, &message).unwrap_err()), Some(ErrorKind::Lasting));
}

#[test]
fn a_registry_that_has_never_answered_ends_the_job() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let avro = Avro::framed(registry(listener.local_addr().unwrap()), "unused");
    std::thread::spawn(move || drop(listener.accept()));
    assert_eq!(kind(decode(&avro, &[0, 0, 0, 0, 1]).unwrap_err()), Some(ErrorKind::Lasting));
}
