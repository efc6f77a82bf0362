//! Queues between the steps of one worker.
//!
//! A worker polls its steps in graph order whenever anything may have changed, so nothing here registers a waker.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;

use sluiceway_connector::Result;

pub(crate) struct Pipe<M>(Rc<Shared<M>>);

struct Shared<M> {
    queue: RefCell<VecDeque<M>>,
    tap: Option<Tap<M>>,
}

/// Is shown each message.
type Tap<M> = Box<dyn Fn(&M)>;

impl<M> Pipe<M> {
    pub(crate) fn new(tap: Option<Tap<M>>) -> Self {
        Self(Rc::new(Shared { queue: RefCell::default(), tap }))
    }

    pub(crate) fn send(&self, message: M) {
        self.0.tap.iter().for_each(|tap| tap(&message));
        // With no other end, as for a stream that the job never uses, keeping it would keep its round open.
        if Rc::strong_count(&self.0) > 1 {
            self.0.queue.borrow_mut().push_back(message);
        }
    }

    pub(crate) async fn next(&self) -> M {
        until(|| self.0.queue.borrow_mut().pop_front()).await
    }
}

impl<M> Clone for Pipe<M> {
    fn clone(&self) -> Self {
        Self(Rc::clone(&self.0))
    }
}

/// A pipe's two ends.
pub(crate) fn pipe<M>() -> (Pipe<M>, Pipe<M>) {
    let pipe = Pipe::new(None);
    (pipe.clone(), pipe)
}

/// Lets other steps run until `ready` gives something.
pub(crate) async fn until<T>(mut ready: impl FnMut() -> Option<T>) -> T {
    poll_fn(|_| ready().map_or(Poll::Pending, Poll::Ready)).await
}

/// Runs the halves of a step side by side, so that the first can work rounds ahead while the second waits for peers.
pub(crate) async fn both(
    first: impl Future<Output = Result<()>>,
    second: impl Future<Output = Result<()>>,
) -> Result<()> {
    let (mut first, mut second) = (pin!(first), pin!(second));
    poll_fn(|cx| match first.as_mut().poll(cx) {
        Poll::Pending => second.as_mut().poll(cx),
        ended => ended,
    })
    .await
}
