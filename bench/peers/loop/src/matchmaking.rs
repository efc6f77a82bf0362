//! In each step every thread decodes one chunk of the side that is behind, and hands it out by hobby. Then each takes
//! its own hobbies, in time order, up to the time that both sides have passed.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Mutex;

use compact_str::CompactString;
use foldhash::HashMap;
use foldhash::fast::FixedState;
use serde::{Deserialize, Serialize};

use crate::io::{Input, Output, json_lines};
use crate::threads::{Barrier, THREADS, on_each};

const TIMEOUT: i64 = 5000;

#[derive(Deserialize)]
#[expect(dead_code, reason = "every field is decoded")]
struct Person {
    name: CompactString,
    hobby: CompactString,
    intro: Option<CompactString>,
    time: i64,
}

#[derive(Serialize)]
struct Outcome<'a> {
    hobby: &'a str,
    left: Option<&'a str>,
    right: Option<&'a str>,
}

/// The people that one thread decoded for another, and the latest time that it saw.
type Mailbox = Mutex<(Vec<Person>, i64)>;
type PerThread<T> = [T; THREADS as usize];

pub fn run(sides: [&Input; 2]) {
    let (mail, barrier) = (PerThread::<PerThread<Mailbox>>::default(), Barrier::default());
    on_each(|me| {
        let (mut buffer, mut parts, mut lobby) = (Vec::new(), PerThread::<Vec<Person>>::default(), Lobby::default());
        let (mut next, mut reached) = ([me; 2], [i64::MIN; 2]);
        while reached != [i64::MAX; 2] {
            let (side, mut latest) = (usize::from(reached[1] < reached[0]), i64::MIN);
            if next[side] < sides[side].chunks() {
                json_lines(sides[side].read(next[side], &mut buffer), |person: Person| {
                    latest = person.time;
                    parts[owner(&person.hobby)].push(person);
                });
            }
            barrier.wait();
            for (inbox, part) in mail.iter().zip(&mut parts) {
                let (people, time) = &mut *inbox[me as usize].lock().unwrap();
                std::mem::swap(people, part);
                *time = latest;
            }
            barrier.wait();
            for mailbox in &mail[me as usize] {
                let (people, time) = &mut *mailbox.lock().unwrap();
                reached[side] = reached[side].max(*time);
                lobby.arriving[side].extend(people.drain(..));
            }
            next[side] += THREADS;
            if next[side] - me >= sides[side].chunks() {
                reached[side] = i64::MAX;
            }
            lobby.advance(reached[0].min(reached[1]));
        }
    });
}

fn owner(hobby: &str) -> usize {
    (((FixedState::default().hash_one(hobby) >> 32) * THREADS) >> 32) as usize
}

/// One thread's hobbies.
#[derive(Default)]
struct Lobby {
    arriving: [VecDeque<Person>; 2],
    /// All have the same timeout, so this is also the queue of timers. Waiters are numbered in the order they came.
    waiters: VecDeque<Waiter>,
    oldest: u32,
    lines: HashMap<CompactString, Line>,
    output: Output,
}

struct Waiter {
    deadline: i64,
    name: CompactString,
    hobby: CompactString,
    next_in_line: u32,
    on_the_right: bool,
    paired: bool,
}

/// The waiters of one hobby, linked by their numbers.
#[derive(Default)]
struct Line {
    head: u32,
    tail: u32,
    on_the_right: bool,
    occupied: bool,
}

impl Lobby {
    fn advance(&mut self, until: i64) {
        loop {
            let [left, right] = [0, 1].map(|side| self.arriving[side].front().map_or(i64::MAX, |person| person.time));
            let (on_the_right, now) = (right < left, left.min(right));
            self.give_up_before(now.min(until));
            if now >= until {
                return self.output.flush();
            }
            let person = self.arriving[usize::from(on_the_right)].pop_front().unwrap();
            self.arrive(person, on_the_right);
        }
    }

    fn give_up_before(&mut self, time: i64) {
        while let Some(waiter) = self.waiters.pop_front_if(|waiter| waiter.deadline < time) {
            if !waiter.paired {
                let line = self.lines.get_mut(&waiter.hobby).unwrap();
                (line.occupied, line.head) = (line.tail != self.oldest, waiter.next_in_line);
                self.output.put(&waiter.leaving_with(None));
            }
            self.oldest += 1;
        }
    }

    fn arrive(&mut self, Person { name, hobby, time, .. }: Person, on_the_right: bool) {
        let line = self.lines.entry(hobby.clone()).or_default();
        if line.occupied && line.on_the_right != on_the_right {
            let waiter = &mut self.waiters[(line.head - self.oldest) as usize];
            (waiter.paired, line.occupied, line.head) = (true, line.head != line.tail, waiter.next_in_line);
            return self.output.put(&waiter.leaving_with(Some(&name)));
        }
        let number = self.oldest + self.waiters.len() as u32;
        if line.occupied {
            self.waiters[(line.tail - self.oldest) as usize].next_in_line = number;
        } else {
            line.head = number;
        }
        (line.tail, line.on_the_right, line.occupied) = (number, on_the_right, true);
        let deadline = time + TIMEOUT;
        self.waiters.push_back(Waiter { deadline, name, hobby, next_in_line: 0, on_the_right, paired: false });
    }
}

impl Waiter {
    fn leaving_with<'a>(&'a self, partner: Option<&'a str>) -> Outcome<'a> {
        let me = Some(self.name.as_str());
        let (left, right) = if self.on_the_right { (partner, me) } else { (me, partner) };
        Outcome { hobby: &self.hobby, left, right }
    }
}
