//! Processes that take turns, and the faults that befall their steps.
//!
//! Each process has a thread, but only one runs at a time and all draw on one generator, so a seed fixes everything.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{mem, thread};

use object_store::memory::InMemory;
use sluiceway_connector::{Error, ErrorKind, Result};

use super::job;
use super::sinks::Destinations;
use crate::host::{Host, Limits};

/// Marks the errors that the simulation causes. A process may end with no other lasting one.
pub(super) const INJECTED: &str = "injected";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    /// The process dies before the step.
    Crash,
    /// It dies with the step half done.
    Torn,
    /// It dies with the step done.
    CrashAfter,
    /// The step fails, and may be tried again.
    Outage,
    /// The step fails for good, as on a full disk.
    Refusal,
    /// The step is done, but seems to have failed.
    LostReply,
    /// The step seems to have failed, and a write then lands later.
    Delayed,
    /// The process stands still while others start and run, and then goes on.
    Stall,
}

impl Fault {
    pub(super) const ALL: [Self; 8] = [
        Self::Crash,
        Self::Torn,
        Self::CrashAfter,
        Self::Outage,
        Self::Refusal,
        Self::LostReply,
        Self::Delayed,
        Self::Stall,
    ];
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Plan {
    Calm,
    Once(u64, Fault),
    Storm,
}

/// Flaws around the protocol, each of which acts as if one of its safeguards had been left out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Bug {
    /// A run never notices a newer epoch.
    NoFencing,
    /// A crash takes the process's last manifest with it.
    NoSync,
    /// Deleting a state object also deletes another.
    EagerCleanup,
    /// A sink publishes a commit whole, whatever count it has stored.
    CountIgnored,
    /// A sink overwrites its destination at each open.
    ResumedIgnored,
}

impl Bug {
    pub(super) const ALL: [Self; 5] =
        [Self::NoFencing, Self::NoSync, Self::EagerCleanup, Self::CountIgnored, Self::ResumedIgnored];
}

#[derive(Default)]
pub(super) struct Report {
    pub(super) steps: u64,
    pub(super) faults: Vec<(String, Fault)>,
    pub(super) trace: Vec<String>,
    pub(super) violation: Option<String>,
}

type Work = Box<dyn FnOnce() + Send>;

pub(super) struct World {
    pub(super) seed: u64,
    pub(super) bug: Option<Bug>,
    pub(super) disk: Arc<InMemory>,
    pub(super) destinations: Mutex<Destinations>,
    /// Writes that are still on their way to the disk.
    pub(super) delayed: Mutex<Vec<Work>>,
    /// Manifests that a crash left half written. No real store shows those, but the protocol should cope.
    pub(super) torn: Mutex<Vec<String>>,
    state: Mutex<State>,
}

struct State {
    random: fastrand::Rng,
    plan: Plan,
    /// A storm has its own mix of faults and its own pace, so that some storms are nearly all of one kind.
    mix: Vec<Fault>,
    steps_per_fault: u64,
    faults_left: u64,
    report: Report,
}

impl World {
    pub(super) fn run(seed: u64, plan: Plan, bug: Option<Bug>) -> Report {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut mix = vec![Fault::Stall; random.usize(0..8)];
        mix.extend((0..random.usize(1..8)).filter_map(|_| random.choice(Fault::ALL)));
        let (steps_per_fault, faults_left) = (3 << random.u32(0..4), random.u64(1..60));
        let world = Arc::new(Self {
            seed,
            bug,
            disk: Arc::default(),
            destinations: Mutex::new(Destinations::new()),
            delayed: Mutex::default(),
            torn: Mutex::default(),
            state: Mutex::new(State { random, plan, mix, steps_per_fault, faults_left, report: Report::default() }),
        });
        world.schedule();
        mem::take(&mut world.state().report)
    }

    /// Starts and resumes processes until the job has ended, and then judges what they left.
    fn schedule(self: &Arc<Self>) {
        let mut stalled: Vec<Running> = Vec::new();
        let mut finished = false;
        for id in 0.. {
            let running =
                if !stalled.is_empty() && (finished || self.state().report.violation.is_some() || self.one_in(2)) {
                    stalled.swap_remove(self.below(stalled.len() as u64) as usize)
                } else if finished || self.state().report.violation.is_some() {
                    break;
                } else if id > 1000 {
                    self.violation("the job never ends".into());
                    continue;
                } else {
                    self.start(id, if self.one_in(6) { job::keep_from_outside } else { job::run })
                };
            match running.resume() {
                Some(ended) => finished |= ended,
                None => stalled.push(running),
            }
        }
        mem::take(&mut *lock(&self.delayed)).into_iter().for_each(|write| write());
        self.state().plan = Plan::Calm;
        let steps = self.state().report.steps;
        self.start(u64::MAX, job::judge).resume();
        self.state().report.steps = steps;
    }

    fn start(self: &Arc<Self>, id: u64, main: fn(&Arc<Process>) -> Result<bool>) -> Running {
        let ((go, wait), (tell, told)) = (mpsc::channel(), mpsc::channel());
        let process = Arc::new(Process {
            world: self.clone(),
            id,
            turn: Mutex::new(wait),
            tell,
            dead: AtomicBool::new(false),
            in_background: AtomicBool::new(false),
            holds_lock: AtomicBool::new(false),
            background: Mutex::default(),
            on_crash: Mutex::default(),
        });
        thread::spawn(move || {
            lock(&process.turn).recv().unwrap();
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| main(&process)));
            let finished = process.end(result.unwrap_or_else(|_| Err(Error::lasting("it panicked"))));
            process.tell.send(Some(finished)).unwrap();
        });
        Running { go, told }
    }

    pub(super) fn below(&self, bound: u64) -> u64 {
        self.state().random.u64(..bound)
    }

    pub(super) fn one_in(&self, odds: u64) -> bool {
        self.below(odds) == 0
    }

    pub(super) fn violation(&self, what: String) {
        self.state().report.violation.get_or_insert(what);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl State {
    fn next_fault(&mut self) -> Option<Fault> {
        self.report.steps += 1;
        match self.plan {
            Plan::Once(step, fault) if step + 1 == self.report.steps => Some(fault),
            Plan::Storm if self.faults_left > 0 && self.random.u64(..self.steps_per_fault) == 0 => {
                self.faults_left -= 1;
                self.random.choice(&self.mix).copied()
            }
            _ => None,
        }
    }
}

struct Running {
    go: Sender<()>,
    told: Receiver<Option<bool>>,
}

impl Running {
    /// Lets it run until it stalls, or until it ends and says whether the job has finished.
    fn resume(&self) -> Option<bool> {
        self.go.send(()).unwrap();
        self.told.recv().unwrap()
    }
}

/// How much of a step takes effect.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    None,
    Half,
    Later,
    Whole,
}

pub(super) struct Process {
    pub(super) world: Arc<World>,
    pub(super) id: u64,
    /// While it is set the process cannot stall, as if the others had to wait for a lock.
    pub(super) holds_lock: AtomicBool,
    pub(super) on_crash: Mutex<Option<Work>>,
    turn: Mutex<Receiver<()>>,
    tell: Sender<Option<bool>>,
    dead: AtomicBool,
    in_background: AtomicBool,
    background: Mutex<Vec<Work>>,
}

impl Process {
    /// Decides the fate of a step: what it does, and what the process is told.
    pub(super) fn step(&self, kind: &str, detail: &str) -> (Effect, Result<()>) {
        self.let_others_work();
        if self.dead.load(SeqCst) {
            return (Effect::None, Err(Error::lasting(INJECTED)));
        }
        let mut state = self.world.state();
        let fault = state.next_fault();
        state.report.faults.extend(fault.map(|fault| (kind.to_owned(), fault)));
        let outcome = fault.map(|fault| format!("  <- {fault:?}")).unwrap_or_default();
        state.report.trace.push(format!("{}: {kind} {detail}{outcome}", self.id));
        drop(state);

        let (effect, kind) = match fault {
            None => return (Effect::Whole, Ok(())),
            Some(Fault::Stall) => {
                self.stall();
                return (Effect::Whole, Ok(()));
            }
            Some(Fault::Crash) => (Effect::None, self.die()),
            Some(Fault::Torn) => (Effect::Half, self.die()),
            Some(Fault::CrashAfter) => (Effect::Whole, self.die()),
            Some(Fault::Outage) => (Effect::None, ErrorKind::Passing),
            Some(Fault::Refusal) => (Effect::None, ErrorKind::Lasting),
            Some(Fault::LostReply) => (Effect::Whole, ErrorKind::Passing),
            Some(Fault::Delayed) => (Effect::Later, ErrorKind::Passing),
        };
        (effect, Err(Error::new(kind, INJECTED)))
    }

    fn let_others_work(&self) {
        let pick = |queue: &Mutex<Vec<Work>>, odds| {
            let mut queue = lock(queue);
            let len = queue.len() as u64;
            (len > 0 && self.world.one_in(odds)).then(|| queue.swap_remove(self.world.below(len) as usize))
        };
        if let Some(write) = pick(&self.world.delayed, 10) {
            write();
        }
        if !self.in_background.swap(true, SeqCst) {
            if let Some(work) = pick(&self.background, 2 << (self.world.seed % 4)) {
                work();
            }
            self.in_background.store(false, SeqCst);
        }
    }

    fn stall(&self) {
        if !self.holds_lock.load(SeqCst) {
            self.tell.send(None).unwrap();
            lock(&self.turn).recv().unwrap();
        }
    }

    fn die(&self) -> ErrorKind {
        self.dead.store(true, SeqCst);
        lock(&self.on_crash).take().into_iter().for_each(|work| work());
        ErrorKind::Lasting
    }

    fn end(&self, result: Result<bool>) -> bool {
        lock(&self.background).clear();
        self.world.state().report.trace.push(format!("{}: ends with {result:?}", self.id));
        result.unwrap_or_else(|error| {
            let text = error.to_string();
            let excused = text.contains(INJECTED) || error.kind() != ErrorKind::Lasting || self.dead.load(SeqCst);
            if !excused && !super::store::remove_torn(&self.world, &text) {
                self.world.violation(format!("process {} failed: {text}", self.id));
            }
            false
        })
    }
}

impl Host for Process {
    /// So small that a few records fill blocks and objects, and make a compaction spill and take several passes.
    fn limits(&self) -> Limits {
        Limits {
            block_bytes: 80,
            object_bytes: 200,
            small_bytes: 100,
            sort_bytes: 150,
            fan_in: 2 + self.world.seed as usize % 3,
        }
    }

    fn random(&self) -> Result<u64> {
        Ok(self.id)
    }

    fn sleep(&self, _: Duration) {}

    fn spawn(&self, work: Work) -> Result<()> {
        lock(&self.background).push(work);
        Ok(())
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
