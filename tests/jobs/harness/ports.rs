//! Addresses for the processes of a cluster.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// They are below the ports that outgoing connections take, so they stay free while a process is down.
pub(crate) fn free_addresses(count: usize) -> Vec<String> {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next =
        || format!("127.0.0.1:{}", 20_000 + (std::process::id() % 97 * 120 + TAKEN.fetch_add(1, Relaxed)) % 12_000);
    std::iter::repeat_with(next).filter(|address| TcpListener::bind(address).is_ok()).take(count).collect()
}
