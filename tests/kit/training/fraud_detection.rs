//! Reports an account whose payment of under $1 is followed, next and within a minute, by one of over $500.

use serde::{Deserialize, Serialize};
use sluiceway::testing::JobHarness;
use sluiceway::{Context, Process, Stream, Timestamp};

use crate::MINUTE;

#[derive(Serialize, Deserialize)]
struct Payment {
    account: u64,
    dollars: f64,
}

fn suspects(payments: Stream<Payment>) -> Stream<u64> {
    payments.key_by(|payment| payment.account).process(Detector)
}

struct Detector;

impl Process<u64, Payment> for Detector {
    /// Until when a large payment is suspect.
    type State = Option<Timestamp>;
    type Out = u64;

    fn record(&self, payment: Payment, deadline: &mut Self::State, cx: &mut Context<u64, u64>) {
        if let Some(deadline) = deadline.take() {
            cx.cancel_wall_timer(deadline);
            if payment.dollars > 500.0 {
                cx.emit(payment.account);
            }
        }
        if payment.dollars < 1.0 {
            cx.wall_timer_at(*deadline.insert(cx.now() + MINUTE));
        }
    }

    fn timer(&self, _: Timestamp, deadline: &mut Self::State, _: &mut Context<u64, u64>) {
        *deadline = None;
    }
}

#[test]
fn only_a_large_payment_right_after_a_small_one_is_suspect() {
    let test = JobHarness::new();
    let (payments, stream) = test.input();
    let alerts = suspects(stream).collect();
    let pay =
        |all: &[(u64, f64)]| payments.send_all(all.iter().map(|&(account, dollars)| Payment { account, dollars }));

    pay(&[(1, 0.5), (2, 0.5), (3, 0.5), (4, 0.5), (2, 20.0), (5, 900.0)]).unwrap();
    test.advance_clock(MINUTE / 2).unwrap();
    pay(&[(1, 900.0), (1, 900.0), (2, 900.0), (4, 0.5)]).unwrap();
    assert_eq!(alerts.take(), [1]);
    test.advance_clock(MINUTE / 2).unwrap();
    pay(&[(3, 900.0), (4, 900.0)]).unwrap();
    assert_eq!(alerts.take(), [4]);
}
