use std::time::Duration;

/// The pauses between tries: 50 ms, doubling up to 2 s.
#[derive(Clone, Debug, Default)]
pub struct Backoff {
    tries: u32,
}

impl Backoff {
    /// How long to wait before the next try.
    pub fn next_pause(&mut self) -> Duration {
        let pause = Duration::from_millis(50 << self.tries.min(6));
        self.tries = self.tries.saturating_add(1);
        pause.min(Duration::from_secs(2))
    }
}
