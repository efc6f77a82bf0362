//! Sessions, early results and corrections, against a model that goes through time a millisecond at a time.

use proptest::prelude::*;
use sluiceway::aggregate::Collect;
use sluiceway::window::{Session, Sliding, Timing, Update, Updating, Window};

use crate::support::*;

#[derive(Clone, Copy, Debug, Default)]
struct Options {
    period: Option<i64>,
    records: Option<u64>,
    lateness: i64,
}

fn options() -> impl Strategy<Value = Options> {
    (prop::option::of(1..7_i64), prop::option::of(1..4_u64), prop_oneof![1 => Just(0), 3 => 1..20_i64])
        .prop_map(|(period, records, lateness)| Options { period, records, lateness })
}

impl Options {
    fn on<W>(self, shape: W) -> Updating<W> {
        let updating = Updating::of(shape).allow_lateness(ms(self.lateness));
        let updating = self.period.into_iter().fold(updating, |updating, period| updating.early_every(ms(period)));
        self.records.into_iter().fold(updating, Updating::early_after)
    }
}

struct Open {
    window: Window,
    events: Vec<Event>,
    unreported: u64,
    has_closed: bool,
}

impl Open {
    fn new(window: Window) -> Self {
        Self { window, events: Vec::new(), unreported: 0, has_closed: false }
    }

    fn report(&mut self, timing: Timing, now: i64) -> Row {
        (self.unreported, self.has_closed) = (0, self.has_closed || timing != Timing::Early);
        row(Update { window: self.window, key: self.events[0].key, value: self.events.clone(), timing }).at(now)
    }
}

fn row(Update { window, key, value, timing }: Update<u8, Vec<Event>>) -> Row {
    Row { timing: Some(timing), ..Row::of(key, &value).within(window) }
}

/// It never frees a window. `place` makes room for an event, and says which windows take it.
fn model(events: &[Event], options: Options, place: &dyn Fn(&mut Vec<Open>, &Event) -> Vec<usize>) -> Vec<Row> {
    let mut rows = Vec::new();
    for key in 0..KEYS {
        let mut windows = Vec::new();
        for now in -100..300 {
            for event in events.iter().filter(|it| it.key == key && it.time.max(it.watermark + 1) == now) {
                for index in place(&mut windows, event) {
                    let open = &mut windows[index];
                    open.events.push(*event);
                    open.unreported += 1;
                    if open.window.last().millis() < now {
                        rows.push(open.report(Timing::Corrected, now));
                    } else if options.records.is_some_and(|records| open.unreported >= records) {
                        rows.push(open.report(Timing::Early, now));
                    }
                }
            }
            windows.sort_by_key(|open| open.window.end);
            for open in &mut windows {
                if open.window.last().millis() == now {
                    rows.push(open.report(if open.has_closed { Timing::Corrected } else { Timing::OnTime }, now));
                } else if open.unreported > 0 && options.period.is_some_and(|period| (now + 1) % period == 0) {
                    rows.push(open.report(Timing::Early, now));
                }
            }
        }
    }
    rows
}

/// The rows, and how many events are late.
fn session_model(input: &Input, options: Options, gap: &dyn Fn(&Event) -> i64) -> (Vec<Row>, u64) {
    let (taken, late): (Vec<_>, Vec<_>) =
        input.events().into_iter().partition(|event| event.time + options.lateness > event.watermark);
    let rows = model(&taken, options, &|sessions, event| {
        let own = window(event.time, event.time + gap(event));
        let mut merged = Open::new(own);
        sessions.sort_by_key(|open| open.window);
        for other in sessions.extract_if(.., |open| open.window.start < own.end && own.start < open.window.end) {
            merged.window.start = merged.window.start.min(other.window.start);
            merged.window.end = merged.window.end.max(other.window.end);
            merged.events.extend(other.events);
            merged.unreported += other.unreported;
            merged.has_closed |= other.has_closed;
        }
        sessions.push(merged);
        vec![sessions.len() - 1]
    });
    (rows, late.len() as u64)
}

fn own_gap(event: &Event) -> i64 {
    1 + i64::from(event.id * 7 % 11)
}

proptest! {
    #![proptest_config(cases(32))]

    #[test]
    fn sessions_equal_the_model(input in input(), gap in 1..12_i64) {
        let (rows, counts) = input.run(&|job| {
            let sessions = input.keyed(job).window(Session::with_gap(ms(gap)));
            sessions.apply(|key, window, events| {
                [Row { timing: Some(Timing::OnTime), ..Row::of(key, &events).within(window) }]
            })
        });
        prop_assert_eq!((rows, counts.late), session_model(&input, Options::default(), &|_| gap));
    }

    #[test]
    fn updating_sessions_with_their_own_gaps_equal_the_model(input in input(), options in options()) {
        let shape = options.on(Session::with_gap_of(|event: &Event| ms(own_gap(event))));
        let (rows, counts) = input.run(&|job| {
            // An update that was late for the next step would be dropped here.
            input.keyed(job).window(shape).aggregate(Collect).results().map(row).in_time_order()
        });
        let (expected, late) = session_model(&input, options, &own_gap);
        prop_assert_eq!((sorted(rows), counts.late), (sorted(expected), late));
    }

    #[test]
    fn updating_windows_equal_the_model(input in input(), options in options(), size in 1..15_i64, slide in 1..9_i64) {
        let shape = options.on(Sliding::of(ms(size)).every(ms(slide)));
        let (rows, counts) = input.run(&|job| input.keyed(job).window(shape).aggregate(Collect).results().map(row));

        let (windows, events) = (all_windows(&[size], slide, 0), input.events());
        let expected = model(&events, options, &|opens, event| {
            let takes = |&&window: &&Window| {
                holds(window, event) && window.last().millis() + options.lateness > event.watermark
            };
            let index = |&window: &Window| {
                opens.iter().position(|open| open.window == window).unwrap_or_else(|| {
                    opens.push(Open::new(window));
                    opens.len() - 1
                })
            };
            windows.iter().filter(takes).map(index).collect()
        });
        prop_assert_eq!(rows, expected);
        let late = late_for(&windows, &events, options.lateness);
        prop_assert_eq!(counts.late, late.len() as u64);
        let between = events.iter().filter(|event| windows.iter().all(|&window| !holds(window, event)));
        prop_assert_eq!(counts.between_windows, between.count() as u64);

        let (rows, counts) = input.run(&|job| {
            let (windows, late) = input.keyed(job).window(shape).split_late();
            windows.aggregate(Collect).results().for_each(drop).name("updates");
            late.map(|event| Row::of(event.key, &[event]))
        });
        let late = late.iter().map(|&event| Row::of(event.key, &[event]).at(event.time));
        prop_assert_eq!((sorted(rows), counts.late), (sorted(late.collect()), 0));
    }
}
