//! A follower's part in one attempt: it stands in for the leader and the coordinator, before its own workers.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};
use std::time::Instant;

use parking_lot::Mutex;
use sluiceway_checkpoint::{Fetch, Restored, Segment};
use sluiceway_cluster::Sender;
use sluiceway_connector::{Error, Result};

use super::messages::{Directive, Envelope, Note, Question, Start, encode};
use super::share::{Bell, InputShare};
use crate::runtime::control::{Control, Stopper, guarded};
use crate::runtime::coordinator::Outlet;
use crate::runtime::leader::{Inputs, Queues};
use crate::runtime::round::{Report, Round};
use crate::runtime::run::{Attempt, Run};
use crate::runtime::seat::Seat;
use crate::runtime::watch::PULSE;

pub(super) struct Service {
    pub(super) attempt: Arc<Attempt>,
    queues: Arc<Queues>,
    finished: Mutex<mpsc::Receiver<Arc<Round>>>,
    share: Mutex<InputShare>,
    questions: Mutex<VecDeque<Question>>,
    lent: Mutex<Lent>,
}

/// The blocks of state that process 0 has yet to fetch.
#[derive(Default)]
struct Lent {
    blocks: BTreeMap<u64, Fetch>,
    next_number: u64,
}

struct WakeReporter(Arc<Control>);

impl Wake for WakeReporter {
    fn wake(self: Arc<Self>) {
        self.0.wake_coordinator();
    }
}

impl Service {
    /// To be called on the thread that will [`report`](Self::report).
    pub(super) fn open(run: &Run, seat: Seat, start: Start, control: &Arc<Control>) -> Result<Self> {
        let Run { job, graph, settings, stopper, .. } = run;
        let checkpoint = settings.checkpoints.as_ref().zip(start.checkpoint);
        let restored = checkpoint.map(|(location, description)| Restored::open(location, &description)).transpose()?;
        let (bell, queues) = (Bell::for_this_thread(), Arc::new(Queues::new(seat.threads)));
        let inputs = Inputs::open(graph, job, settings, start.positions, seat, &Waker::from(Arc::clone(&bell)))?;
        stopper.wakes(Waker::from(Arc::new(WakeReporter(Arc::clone(control)))));
        let (attempt, finished) =
            Attempt::new(run, seat, control, Arc::clone(&queues) as _, restored.map(Arc::new), start.is_watched);
        let (finished, share) = (Mutex::new(finished), Mutex::new(InputShare::new(inputs, bell)));
        Ok(Self { attempt, queues, finished, share, questions: Mutex::default(), lent: Mutex::default() })
    }

    pub(super) fn take(&self, directive: Directive) -> Result<()> {
        let control = &self.attempt.control;
        match directive {
            Directive::Round(plan) => {
                self.queues.push(&self.share.lock().read(plan)?);
                control.wake_workers();
            }
            Directive::CheckpointCompleted(number) => self.share.lock().checkpoint_completed(number)?,
            Directive::Question(question) => {
                self.questions.lock().push_back(question);
                control.wake_coordinator();
            }
            Directive::Start(_) | Directive::Verdict(_) => return Err(out_of_turn()),
        }
        Ok(())
    }

    /// Tells process 0 all that it needs to know, until the attempt is over.
    pub(super) fn report(&self, stopper: &Stopper, to: &Sender) -> Result<()> {
        let (control, finished, mut stop) = (&self.attempt.control, self.finished.lock(), Some(Note::Stop));
        let mut next_pulse = self.attempt.activity.as_ref().map(|_| Instant::now());
        while control.failure().is_none() {
            let note = self.answer()?.or_else(|| stop.take_if(|_| stopper.is_requested()));
            let note = note.or_else(|| self.pulse_if_due(next_pulse.as_mut()?));
            let envelope = match note.map_or_else(|| self.share.lock().news(), Ok) {
                Ok(note) => note.into(),
                Err(_) if let Ok(round) = finished.try_recv() => self.finish(&round)?,
                Err(until) => {
                    let until = until.into_iter().chain(next_pulse).min();
                    until.map_or_else(std::thread::park, |it| std::thread::park_timeout(it - Instant::now()));
                    continue;
                }
            };
            to.send(&encode(&envelope));
            control.count_remote_messages(1);
        }
        Ok(())
    }

    fn pulse_if_due(&self, due: &mut Instant) -> Option<Note> {
        (*due <= Instant::now()).then(|| {
            *due = Instant::now() + PULSE;
            Note::Pulse(self.attempt.pulse(self.share.lock().view()))
        })
    }

    fn answer(&self) -> Result<Option<Note>> {
        let question = self.questions.lock().pop_front();
        let answer = |question| match question {
            Question::Originals { round, wanted } => Ok(Note::Originals(self.share.lock().originals(round, &wanted))),
            Question::Block(number) => {
                let fetch = self.lent.lock().blocks.remove(&number).ok_or_else(out_of_turn)?;
                Ok(Note::Block(fetch()?.into()))
            }
        };
        question.map(answer).transpose()
    }

    /// Gives the round's records to this process's callbacks, as they need not be serializable, and packs the rest.
    fn finish(&self, round: &Round) -> Result<Envelope> {
        let Attempt { graph, restored, .. } = &*self.attempt;
        restored.lock().take();
        let mut reports = std::mem::take(&mut *round.reports.lock());
        let watermarks: Vec<_> = reports.iter_mut().flat_map(|report| report.feedback.watermarks.drain(..)).collect();
        let intake = self.share.lock().round_finished(round, &watermarks);
        let Lent { blocks, next_number } = &mut *self.lent.lock();
        for fetch in reports.iter_mut().flat_map(Report::segments).flat_map(Segment::lend) {
            *next_number += 1;
            blocks.insert(*next_number, fetch);
        }

        let mut parts: Vec<Vec<Box<dyn Any + Send>>> = graph.outlets.iter().map(|_| Vec::new()).collect();
        reports.iter_mut().flat_map(|it| it.deliveries.drain(..)).for_each(|(outlet, part)| parts[outlet].push(part));
        let mut outputs = Vec::new();
        for (outlet, (entry, parts)) in graph.outlets.iter().zip(parts).enumerate() {
            if let Outlet::Callback(callback) = &entry.outlet {
                reports[0].counts.written += guarded(graph.name(entry.step), || callback.lock()(parts, None))?;
            } else {
                outputs
                    .extend(parts.into_iter().map(|it| (outlet, *it.downcast().expect("a sink's parts are encoded"))));
            }
        }
        Ok(Envelope { note: Note::Finished { reports, intake }, outputs })
    }
}

fn out_of_turn() -> Error {
    Error::lasting("process 0 spoke out of turn")
}
