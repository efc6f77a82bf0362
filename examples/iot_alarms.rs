//! Threshold alarms on device readings, with limits that can change while it runs. Usually from Pulsar to Pulsar.

use std::collections::BTreeMap;
use std::process::ExitCode;

use clap::Parser;
use compact_str::CompactString;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use sluiceway::formats::AnyNumber;
use sluiceway::{Generator, Job, JobArgs, Location, Random, Timestamp};
use smallvec::SmallVec;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Raises an alarm for each reading and limit that it breaks.
#[derive(Parser)]
struct Args {
    /// An upper limit. It may be repeated
    #[arg(long, value_name = "NAME=X", value_parser = limit)]
    above: Vec<(Name, f64)>,
    /// A lower limit. It may be repeated
    #[arg(long, value_name = "NAME=X", value_parser = limit)]
    below: Vec<(Name, f64)>,
    /// Changes to the limits, such as {"var":"var2","above":0.9}
    #[arg(long, value_name = "URI")]
    rules: Vec<Location>,
    #[command(flatten)]
    job: JobArgs,
}

type Name = CompactString;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reading {
    device_id: u64,
    timestamp: Timestamp,
    data: Numbers,
}

#[derive(Clone, Serialize, Deserialize)]
struct Rule {
    var: Name,
    above: Option<f64>,
    below: Option<f64>,
}

/// The upper and the lower limit of each name.
type Limits = BTreeMap<Name, (Option<f64>, Option<f64>)>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Alarm {
    device_id: u64,
    timestamp: Timestamp,
    alarm_var: Name,
    alarm_value: f64,
}

fn main() -> ExitCode {
    let mut args = Args::parse();
    if args.job.input.is_empty() && args.above.is_empty() && args.below.is_empty() {
        args.above.push(("var2".into(), 0.9));
    }
    let mut flags = Limits::new();
    args.above.into_iter().for_each(|(name, limit)| flags.entry(name).or_default().0 = Some(limit));
    args.below.into_iter().for_each(|(name, limit)| flags.entry(name).or_default().1 = Some(limit));

    let job = Job::new("iot-alarms", args.job.settings);
    let rules = job.read_or(&args.rules, Generator::empty()).broadcast(|rules: &mut Limits, rule: Rule| {
        let (above, below) = rules.entry(rule.var).or_default();
        (*above, *below) = (rule.above.or(*above), rule.below.or(*below));
    });
    job.read_or(&args.job.input, Generator::new(100, made_up))
        .with_broadcast(rules, move |Reading { device_id, timestamp, data }, rules, alarms| {
            for &(ref name, value) in &data.0 {
                let [rule, flag] = [rules, &flags].map(|limits| limits.get(name).copied().unwrap_or_default());
                let above = rule.0.or(flag.0).filter(|&limit| value > limit);
                let below = rule.1.or(flag.1).filter(|&limit| value < limit);
                for _ in above.into_iter().chain(below) {
                    alarms.emit(Alarm { device_id, timestamp, alarm_var: name.clone(), alarm_value: value });
                }
            }
        })
        .key_by(|alarm| alarm.device_id)
        .write(args.job.output);
    job.main()
}

/// The members of an object. A map would do, but this allocates nothing for a short reading.
#[derive(Default)]
struct Numbers(SmallVec<[(Name, f64); 2]>);

impl<'de> Deserialize<'de> for Numbers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Numbers {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut members: M) -> Result<Self, M::Error> {
        while let Some(name) = members.next_key()? {
            self.0.push((name, members.next_value::<AnyNumber>()?.0));
        }
        Ok(self)
    }
}

fn limit(text: &str) -> Result<(Name, f64), &'static str> {
    let (name, limit) = text.rsplit_once('=').ok_or("expected NAME=X")?;
    Ok((name.into(), limit.parse().ok().filter(|limit: &f64| !limit.is_nan()).ok_or("X must be a number")?))
}

fn made_up(number: u64, random: &mut Random) -> Reading {
    Reading {
        device_id: random.below(10),
        timestamp: Timestamp::from_millis(1_711_859_596_000 + 100 * number as i64),
        data: Numbers([("var1".into(), random.unit()), ("var2".into(), random.unit())].into()),
    }
}
