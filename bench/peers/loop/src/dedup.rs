//! Threads decode and encode side by side, and take turns at one table of keys.

use std::hash::BuildHasher;
use std::sync::Mutex;

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use crate::io::{Input, Output, json_lines};
use crate::threads::{THREADS, Turn, on_each};

#[derive(Deserialize)]
struct Article {
    uuid: String,
    title: Option<String>,
    url: Option<String>,
    ctime: Option<i64>,
    utime: Option<i64>,
}

#[derive(Serialize)]
struct Message<'a> {
    msg_header: Header<'a>,
    msg_body: Body<'a>,
}

#[derive(Serialize)]
struct Header<'a> {
    uuid: &'a str,
    ctime: Option<i64>,
    utime: Option<i64>,
    duplicate_filter: u8,
    duplicate: u8,
}

#[derive(Serialize)]
struct Body<'a> {
    title: Option<&'a str>,
    stocks: [u8; 0],
    url: Option<&'a str>,
    tags: [u8; 0],
}

/// Keys lie end to end in one buffer; the table holds each one's hash, start and length.
#[derive(Default)]
struct Seen {
    table: HashTable<(u64, u32, u32)>,
    keys: Vec<u8>,
}

impl Seen {
    fn insert(&mut self, hash: u64, key: &[u8]) -> bool {
        let same = |&(other, start, len): &_| other == hash && &self.keys[start as usize..][..len as usize] == key;
        let new = self.table.find(hash, same).is_none();
        if new {
            let start = self.keys.len().try_into().unwrap();
            self.table.insert_unique(hash, (hash, start, key.len() as u32), |&(hash, ..)| hash);
            self.keys.extend_from_slice(key);
        }
        new
    }
}

pub fn run(input: &Input) {
    let (seen, checking, writing) = (Mutex::new(Seen::default()), Turn::default(), Turn::default());
    on_each(|me| {
        let (mut buffer, mut batch, mut kept, mut output) = (Vec::new(), Vec::new(), Vec::new(), Output::default());
        for chunk in (me..input.chunks()).step_by(THREADS as usize) {
            json_lines(input.read(chunk, &mut buffer), |article: Article| {
                batch.push((FixedState::default().hash_one(&article.uuid), article));
            });
            checking.take(chunk, || {
                let mut seen = seen.lock().unwrap();
                kept.extend((0..batch.len()).filter(|&at| seen.insert(batch[at].0, batch[at].1.uuid.as_bytes())));
            });
            kept.drain(..).for_each(|at| output.put(&message(&batch[at].1)));
            batch.clear();
            writing.take(chunk, || output.flush());
        }
    });
}

fn message(Article { uuid, title, url, ctime, utime }: &Article) -> Message<'_> {
    Message {
        msg_header: Header { uuid, ctime: *ctime, utime: *utime, duplicate_filter: 0, duplicate: 0 },
        msg_body: Body { title: title.as_deref(), stocks: [], url: url.as_deref(), tags: [] },
    }
}
