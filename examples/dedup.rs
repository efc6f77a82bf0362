//! News articles, first copy only. Usually from a file to RabbitMQ.

use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use serde::{Deserialize, Serialize};
use sluiceway::{Dedup, Generator, Job, JobArgs, Random, Timestamp, parse_duration};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Passes on the first copy of each article.
#[derive(Parser)]
struct Args {
    /// Also drop an article whose title was seen before
    #[arg(long)]
    by_title: bool,
    /// How to remember what was seen
    #[arg(long, default_value = "exact")]
    filter: Filter,
    /// The share of new articles that a Bloom filter may drop
    #[arg(long, default_value_t = 0.001)]
    false_positive_rate: f64,
    /// Take a copy for new if it was created this long after the kept one
    #[arg(long, value_parser = parse_duration)]
    ttl: Option<Duration>,
    #[command(flatten)]
    job: JobArgs,
}

#[derive(Clone, ValueEnum)]
enum Filter {
    Exact,
    Bloom,
}

#[derive(Deserialize)]
struct Article {
    uuid: String,
    title: Option<String>,
    url: Option<String>,
    ctime: Option<i64>,
    utime: Option<i64>,
}

#[derive(Serialize)]
struct Message {
    msg_header: Header,
    msg_body: Body,
}

#[derive(Serialize)]
struct Header {
    uuid: String,
    ctime: Option<i64>,
    utime: Option<i64>,
    duplicate_filter: u8,
    duplicate: u8,
}

#[derive(Serialize)]
struct Body {
    title: Option<String>,
    stocks: [String; 0],
    url: Option<String>,
    tags: [String; 0],
}

fn main() -> ExitCode {
    let args = Args::parse();
    let dedup = match args.filter {
        Filter::Exact => Dedup::exact().ttl(args.ttl),
        Filter::Bloom => Dedup::bloom(args.false_positive_rate).ttl(args.ttl),
    };
    let job = Job::new("dedup", args.job.settings);
    let mut articles = job.read_or(&args.job.input, Generator::new(100, made_up));
    if args.ttl.is_some() {
        articles = articles.event_time(|article| article.ctime.map(Timestamp::from_secs));
    }
    articles = articles.key_by_ref(|article| &article.uuid).dedup(dedup).name("by uuid");
    if args.by_title {
        articles = articles.key_by_ref(|article| &article.title).dedup(dedup).name("by title");
    }
    articles
        .map(|Article { uuid, title, url, ctime, utime }| Message {
            msg_header: Header { uuid, ctime, utime, duplicate_filter: 0, duplicate: 0 },
            msg_body: Body { title, stocks: [], url, tags: [] },
        })
        .write(args.job.output);
    job.main()
}

fn made_up(number: u64, random: &mut Random) -> Article {
    let id = random.below(20);
    Article {
        uuid: format!("article-{id}"),
        title: Some(format!("Story {}", id % 15)),
        url: Some(format!("https://news.example.com/{id}")),
        ctime: Some(1_590_019_056 + number as i64),
        utime: Some(0),
    }
}
