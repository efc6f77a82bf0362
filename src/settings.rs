//! How a job runs, as a struct and as command-line flags.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Command, FromArgMatches, ValueEnum};
use sluiceway_connector::{Error, Result};

use crate::monitor::parse_address;
use crate::runtime::clock::WallClock;
use crate::state::key::KEY_GROUPS;
use crate::state::spill::{Budget, parse_size};
use crate::{Location, Secret, parse_duration};

pub(crate) const CHUNK_BYTES: usize = 256 << 10;

/// The flags of a job with one input and one output. Put `#[command(flatten)]` on a field of this type.
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct JobArgs {
    /// A file, folder or glob, `-` for standard input, or a connector's URI. It may be repeated
    #[arg(long, value_name = "URI")]
    pub input: Vec<Location>,

    /// `-` for standard output, a file, a folder (ending in `/`), or a connector's URI
    #[arg(long, value_name = "URI", default_value = "-")]
    pub output: Location,

    /// The rest.
    #[command(flatten)]
    pub settings: Settings,
}

/// How a job runs. Start from the default, or flatten it into a clap parser.
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None, next_help_heading = "Running")]
#[non_exhaustive]
pub struct Settings {
    /// How far behind its split's newest time a record may be [default: 3s, or no bound for a finite input]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub out_of_orderness: Option<Duration>,

    /// Worker threads in this process [default: the cores]
    #[arg(long, value_name = "N")]
    pub parallelism: Option<NonZeroUsize>,

    /// For state and buffers, such as `256MiB`. Beyond it, state goes to disk [default: half the machine or container]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub memory: Option<u64>,

    /// Where state goes that does not fit in memory [default: $TMPDIR, or /var/tmp]
    #[arg(long, value_name = "FOLDER")]
    pub scratch: Option<PathBuf>,

    /// A folder or `s3://BUCKET/PATH`. The same command run again resumes from it
    #[arg(long, value_name = "URI")]
    pub checkpoints: Option<String>,

    /// How often to take a checkpoint
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_duration)]
    pub checkpoint_interval: Duration,

    /// When output shows [default: with checkpoints, the strongest that the input and output allow]
    #[arg(long, value_name = "GUARANTEE")]
    pub delivery: Option<Delivery>,

    /// Where bad and late records go, with their place, cause and content [default: a bad record stops the job]
    #[arg(long, value_name = "URI")]
    pub rejects: Option<Location>,

    /// When a silent split that is caught up stops holding the watermark, or `never`
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration_or_never)]
    pub idle_timeout: Duration,

    /// While every input is idle, move event time on by the wall clock, so that open windows close
    #[arg(long)]
    pub advance_when_idle: bool,

    /// Keep reading input files as they grow, and folders as they gain files
    #[arg(long)]
    pub follow: bool,

    /// Let a fresh run replace a file or folder that holds data
    #[arg(long)]
    pub overwrite: bool,

    /// Keep the last checkpoint under this name when the job stops
    #[arg(long, value_name = "NAME", requires = "checkpoints")]
    pub keep_as: Option<String>,

    /// Start from a kept checkpoint: `NAME`, or `URI#NAME` for one in another location
    #[arg(long, value_name = "NAME", requires = "checkpoints")]
    pub start_from: Option<String>,

    /// Resume without the state of this step, which the job has lost or changed. It may be repeated
    #[arg(long, value_name = "STEP", requires = "checkpoints")]
    pub drop_state: Vec<String>,

    /// Serve the job's page, `/metrics` and `/healthz` at HOST:PORT, or at a port of loopback [default: 8081]
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = "8081", value_parser = parse_address)]
    pub web: Option<String>,

    /// Show no progress bar or status line on a terminal
    #[arg(long)]
    pub no_progress: bool,

    /// Run as a cluster of these processes, whose secret is in `SLUICEWAY_CLUSTER_SECRET`
    #[arg(long, value_name = "HOST:PORT,…", value_delimiter = ',', requires = "process")]
    pub hosts: Vec<String>,

    /// Which of the hosts this is, from 0. A pod's name, such as `clicks-2`, gives its number
    #[arg(long, value_name = "I", requires = "hosts", value_parser = process_number)]
    pub process: Option<usize>,

    /// Where to listen for the other processes [default: this one's entry in --hosts]
    #[arg(long, value_name = "HOST:PORT", requires = "hosts")]
    pub listen: Option<String>,

    /// The cluster's secret, in place of the one in the environment.
    #[arg(skip)]
    pub cluster_secret: Option<Secret>,

    /// About how much input a worker decodes at a time. It never changes a result, which tests use it to show
    #[arg(long, value_name = "BYTES", default_value_t = CHUNK_BYTES, hide = true)]
    pub chunk_bytes: usize,

    /// What a worker's tables may hold, in place of their part of the memory. With 0, all state spills in every round
    #[arg(long, value_name = "BYTES", hide = true)]
    pub table_bytes: Option<usize>,

    #[arg(skip)]
    pub(crate) clock: WallClock,

    /// Whether the job is the whole program, so that the program and its arguments identify it.
    #[arg(skip)]
    pub(crate) is_program: bool,
}

/// When a job's output shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Delivery {
    /// At each checkpoint, and never twice
    ExactlyOnce,
    /// At once, and after a crash perhaps again
    AtLeastOnce,
}

fn duration_or_never(text: &str) -> Result<Duration> {
    if text == "never" { Ok(Duration::MAX) } else { parse_duration(text) }
}

fn process_number(text: &str) -> Result<usize> {
    let number = text.rsplit_once('-').filter(|(name, _)| !name.is_empty()).map_or(text, |(_, number)| number);
    number.parse().map_err(|_| Error::lasting("expected a number from 0, or a name that ends in one"))
}

/// What the flags give when none is passed.
impl Default for Settings {
    fn default() -> Self {
        let no_flags = Self::augment_args(Command::new("job")).get_matches_from(["job"]);
        Self::from_arg_matches(&no_flags).expect("every flag is optional")
    }
}

impl Settings {
    pub(crate) fn workers(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(KEY_GROUPS));
        self.parallelism.map_or_else(cores, NonZeroUsize::get)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.workers() > KEY_GROUPS {
            Err(Error::lasting(format_args!("the parallelism can be at most {KEY_GROUPS}")))
        } else if self.checkpoints.is_none() && self.delivery == Some(Delivery::ExactlyOnce) {
            Err(Error::lasting("exactly-once delivery needs --checkpoints"))
        } else if self.checkpoints.is_none() && (self.keep_as.is_some() || self.start_from.is_some()) {
            Err(Error::lasting("keeping a checkpoint, or starting from one, needs --checkpoints"))
        } else if self.checkpoint_interval.is_zero() {
            Err(Error::lasting("the checkpoint interval must not be zero"))
        } else {
            Budget::check(self)
        }
    }
}
