//! Seeded input for the five jobs. Records are 50 ms apart, and up to 2.5 s out of order.

use fastrand::Rng;

use super::Folder;

const START: u64 = 1_700_000_000_000;

#[derive(Clone, Copy)]
pub(crate) enum Workload {
    Dedup,
    HotItems,
    IotAlarms,
    Matchmaking,
    UniqueVisitors,
}

impl Workload {
    pub(crate) fn example(self) -> &'static str {
        match self {
            Self::Dedup => "dedup",
            Self::HotItems => "hot_items",
            Self::IotAlarms => "iot_alarms",
            Self::Matchmaking => "matchmaking",
            Self::UniqueVisitors => "unique_visitors",
        }
    }

    /// Writes about so many records to files, and gives the command that reads them.
    pub(crate) fn in_files(self, folder: &Folder, count: u64) -> String {
        let write = |name, seed, count| folder.write(name, self.records(seed, count).join("\n") + "\n");
        let inputs = match self {
            Self::Matchmaking => {
                write("left", 1, count / 2);
                write("right", 2, count / 2);
                "--left left --right right"
            }
            Self::IotAlarms => {
                write("input", 1, count);
                folder.write("rules", r#"{"var":"var1","below":0.2}"#.to_owned() + "\n");
                "--input input --rules rules --above var2=0.8"
            }
            _ => {
                write("input", 1, count);
                "--input input"
            }
        };
        format!("{} {inputs}", self.example())
    }

    pub(crate) fn records(self, seed: u64, count: u64) -> Vec<String> {
        let mut random = Rng::with_seed(seed);
        (0..count).map(|number| self.record(number, &mut random)).collect()
    }

    /// A purchase, which no job counts, long enough after all other records to close their windows.
    #[allow(dead_code, reason = "only the pipeline tests have endless input")]
    pub(crate) fn closing_record(self) -> Option<String> {
        matches!(self, Self::HotItems | Self::UniqueVisitors).then(|| self.action(0, 0, "buy", START + 86_400_000))
    }

    fn record(self, number: u64, random: &mut Rng) -> String {
        let time = START + 50 * number - random.u64(..2500);
        match self {
            Self::Dedup => {
                // A copy may follow its original by any distance, so old state matters to the end.
                let [uuid, title] = [(); 2].map(|()| if random.u8(..3) == 0 { random.u64(..=number) } else { number });
                format!(r#"{{"uuid":"u{uuid}","title":"Story {title}","url":"/{number}","ctime":{}}}"#, time / 1000)
            }
            Self::HotItems | Self::UniqueVisitors => {
                let behavior = if random.u8(..5) == 0 { "cart" } else { "pv" };
                self.action(random.u64(..500), random.u64(..8) * random.u64(..8), behavior, time)
            }
            Self::IotAlarms => {
                let (device, var1, var2) = (number % 12, random.f64(), random.f64());
                format!(r#"{{"deviceId":{device},"timestamp":{time},"data":{{"var1":{var1},"var2":{var2}}}}}"#)
            }
            Self::Matchmaking => format!(r#"{{"name":"p{number}","hobby":"h{}","time":{time}}}"#, random.u64(..60)),
        }
    }

    fn action(self, user: u64, item: u64, behavior: &str, time: u64) -> String {
        match self {
            Self::UniqueVisitors => format!("user-{user},{item},9,{behavior},{}", time / 1000),
            _ => format!(r#"{{"userId":{user},"itemId":{item},"behavior":"{behavior}","eventTimeAction":{time}}}"#),
        }
    }
}
