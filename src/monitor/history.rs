//! What the page charts. It reaches back to the start in bounded memory, by growing coarser.

use serde::Serialize;
use sluiceway_connector::Timestamp;

use super::status::Status;

const MOST_POINTS: usize = 512;

#[derive(Default, Serialize)]
pub(super) struct History {
    /// Oldest first. The last may stand for fewer statuses than the others.
    points: Vec<Point>,
    /// How often the points have been halved.
    #[serde(skip)]
    halvings: u32,
    #[serde(skip)]
    statuses: u64,
}

/// Rates are means over its stretch of time. The rest are the highest in it, so that no spike is lost.
#[derive(Clone, Copy, Serialize)]
struct Point {
    time: Timestamp,
    read: f64,
    written: f64,
    bytes_left: u64,
    records_left: u64,
    watermark: Option<Timestamp>,
    memory_bytes: u64,
    stored_bytes: u64,
    checkpoint_seconds: f64,
    checkpoint_bytes: u64,
}

impl Point {
    /// `weight` is the part of the stretch that the later point stands for.
    fn and(self, later: Self, weight: f64) -> Self {
        let mean = |earlier: f64, later: f64| earlier + (later - earlier) * weight;
        Self {
            read: mean(self.read, later.read),
            written: mean(self.written, later.written),
            bytes_left: self.bytes_left.max(later.bytes_left),
            records_left: self.records_left.max(later.records_left),
            memory_bytes: self.memory_bytes.max(later.memory_bytes),
            stored_bytes: self.stored_bytes.max(later.stored_bytes),
            checkpoint_seconds: self.checkpoint_seconds.max(later.checkpoint_seconds),
            checkpoint_bytes: self.checkpoint_bytes.max(later.checkpoint_bytes),
            ..later
        }
    }
}

impl History {
    pub(super) fn add(&mut self, status: &Status) {
        self.push(Point {
            time: status.now,
            read: status.read_rate,
            written: status.written_rate,
            bytes_left: status.left.bytes,
            records_left: status.left.records,
            watermark: status.watermark,
            memory_bytes: status.memory_bytes(),
            stored_bytes: status.checkpoint.state_bytes,
            checkpoint_seconds: status.checkpoint.seconds,
            checkpoint_bytes: status.checkpoint.written_bytes,
        });
    }

    fn push(&mut self, point: Point) {
        if self.statuses == (MOST_POINTS as u64) << self.halvings {
            self.points = self.points.chunks(2).map(|pair| pair[0].and(pair[1], 0.5)).collect();
            self.halvings += 1;
        }
        match (self.statuses % (1 << self.halvings), self.points.last_mut()) {
            (before @ 1.., Some(last)) => *last = last.and(point, 1.0 / (before + 1) as f64),
            _ => self.points.push(point),
        }
        self.statuses += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_history_is_short_and_keeps_its_start_its_means_and_its_spikes() {
        let mut history = History::default();
        for second in 0..65_536 {
            history.push(Point {
                time: Timestamp::from_secs(second),
                read: (second % 2) as f64,
                written: 0.0,
                bytes_left: 0,
                records_left: u64::from(second == 777),
                watermark: None,
                memory_bytes: 0,
                stored_bytes: 0,
                checkpoint_seconds: 0.0,
                checkpoint_bytes: 0,
            });
        }
        let points = &history.points;
        assert_eq!((points.len(), points[0].time), (MOST_POINTS, Timestamp::from_secs(127)));
        assert!(points.iter().all(|point| (point.read - 0.5).abs() < 1e-9));
        assert_eq!(points.iter().map(|point| point.records_left).sum::<u64>(), 1);
    }
}
