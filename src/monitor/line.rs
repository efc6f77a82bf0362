//! A status in one line: a progress bar if the input is finite.

use super::diagnosis::Cause;
use super::status::Status;
use crate::terminal::printable;

const BAR_WIDTH: usize = 24;

pub(super) fn of(status: &Status) -> String {
    let Status { counts, diagnosis, .. } = status;
    let (read, written) = (thousands(counts.read), thousands(counts.written));
    let flow = format!("{read} read, {}/s, {written} written", thousands(status.read_rate as u64));
    let is_at_work = matches!(diagnosis.cause, Cause::Work | Cause::Input) && status.read_rate > 0.0;
    let why = if is_at_work { String::new() } else { format!(". {}", printable(&diagnosis.sentence)) };
    match status.progress {
        Some((done, seconds_left)) => {
            let filled = (done * BAR_WIDTH as f64) as usize;
            let bar = "█".repeat(filled) + &"░".repeat(BAR_WIDTH - filled);
            let left = seconds_left.filter(|_| done < 1.0).map(|seconds| format!(", {} left", span(seconds)));
            format!("{bar} {:.0}%{}: {flow}{why}", (done * 100.0).floor(), left.unwrap_or_default())
        }
        None if is_at_work && status.left.records > 0 => {
            format!("{}: {flow}, {} behind", span(status.seconds), thousands(status.left.records))
        }
        None => format!("{}: {flow}{why}", span(status.seconds)),
    }
}

/// Such as `812`, `81.2k` or `8.12M`.
pub(super) fn thousands(count: u64) -> String {
    let power = (count.max(1).ilog10() / 3).min(4);
    let scaled = count as f64 / 1000_f64.powi(power as i32);
    let decimals = if power == 0 { 0 } else { 2 - (scaled as u64).ilog10().min(2) as usize };
    format!("{scaled:.decimals$}{}", ["", "k", "M", "G", "T"][power as usize])
}

/// Such as `42 s`, `3 min 5 s` or `2 h 10 min`.
pub(super) fn span(seconds: f64) -> String {
    match seconds.round() as u64 {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds @ ..172_800 => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{} days", seconds / 86_400),
    }
}
