//! Jobs that read and write Parquet.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sluiceway::testing::Crashes;
use sluiceway::{Delivery, Job, Settings, Timestamp};
use sluiceway_parquet::Parquet;
use tempfile::tempdir;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/parquet/sample.parquet");

fn read<T: DeserializeOwned + Send + 'static>(path: impl AsRef<Path>) -> sluiceway::Result<Vec<T>> {
    let job = Job::new("read", Settings::default());
    let records = job.read(path.as_ref()).collect();
    job.run().map(|_| records.take())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u64,
    note: Option<String>,
    size: Size,
    tags: Vec<i16>,
    stock: BTreeMap<String, f64>,
    at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Size {
    Small,
    Large,
}

fn orders(count: u64) -> Vec<Order> {
    let order = |n: u64| Order {
        id: u64::MAX - n,
        note: n.is_multiple_of(3).then(|| format!("note {n}")),
        size: if n.is_multiple_of(2) { Size::Small } else { Size::Large },
        tags: (0..n as i16 % 4).collect(),
        stock: (0..n % 3).map(|nth| (nth.to_string(), n as f64 / 7.0)).collect(),
        at: Timestamp::from_millis(n as i64),
    };
    (0..count).map(order).collect()
}

#[test]
fn it_reads_every_type_that_another_implementation_wrote() {
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Sample {
        order_id: u64,
        note: Option<String>,
        price: Option<String>,
        weight: f64,
        day: Option<i32>,
        opens: Option<String>,
        at: Option<Timestamp>,
        tags: Option<Vec<Option<String>>>,
        stock: Option<BTreeMap<u8, f32>>,
        place: Option<(Option<i64>, Vec<u8>)>,
        absent: Option<bool>,
    }
    let rows: Vec<Sample> = read(SAMPLE).unwrap();
    let first = Sample {
        order_id: u64::MAX,
        note: Some("lamp".into()),
        price: Some("123456789012345678.91".into()),
        weight: 1.0,
        day: Some(19_782),
        opens: Some("09:30:00.250".into()),
        at: Some(Timestamp::from_millis(1_709_214_330_123)),
        tags: Some(vec![Some("a".into()), None]),
        stock: Some([(7, 1.5)].into()),
        place: Some((Some(1), vec![0xFF])),
        absent: None,
    };
    assert_eq!((rows.len(), &rows[0]), (3, &first));
    assert_eq!((rows[1].day, rows[1].at), (Some(-1), Some(Timestamp::from_secs(253_370_764_800))));
    assert_eq!((&rows[1].tags, &rows[2].tags, &rows[1].place), (&Some(vec![]), &None, &None));
}

#[test]
fn a_row_that_does_not_fit_is_a_reject_with_its_place() {
    #[derive(Debug, Deserialize, Serialize)]
    struct Light {
        weight: u8,
    }
    let error = read::<Light>(SAMPLE).unwrap_err().to_string();
    assert!(error.contains("sample.parquet, record 3: field `weight`") && error.contains("300"), "{error}");

    let (folder, mut settings) = (tempdir().unwrap(), Settings::default());
    settings.rejects = Some(folder.path().join("rejects.jsonl").into());
    let job = Job::new("read", settings);
    job.read::<Light>(SAMPLE).for_each(drop);
    assert_eq!(job.run().unwrap().counts.written, 2);
    assert_eq!(read::<Value>(folder.path().join("rejects.jsonl")).unwrap()[0]["content"], json!(r#"{"weight":300}"#));
}

#[test]
fn a_file_that_is_not_whole_is_named() {
    let (folder, sample) = (tempdir().unwrap(), fs::read(SAMPLE).unwrap());
    for contents in [&b""[..], b"{}\n", &sample[..sample.len() - 9]] {
        fs::write(folder.path().join("a.PARQUET"), contents).unwrap();
        let error = read::<Value>(folder.path()).unwrap_err().to_string();
        assert!(error.contains("a.PARQUET: it is not whole Parquet"), "{error}");
    }
}

#[test]
fn what_is_written_reads_back_with_any_delivery() {
    for delivery in [None, Some(Delivery::AtLeastOnce), Some(Delivery::ExactlyOnce)] {
        let (folder, mut settings) = (tempdir().unwrap(), Settings::default());
        settings.checkpoints = delivery.map(|_| folder.path().join("state").display().to_string());
        (settings.delivery, settings.checkpoint_interval, settings.chunk_bytes) =
            (delivery, Duration::from_millis(5), 6400);
        let (job, out) = (Job::new("write", settings), folder.path().join("out"));
        job.iter(orders(5000)).write_to(Parquet::sink(out.to_str().unwrap()).unwrap().part_size(100_000));
        job.run().unwrap();
        let names =
            Vec::from_iter(out.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()));
        assert!(names.len() > 2 && names.iter().all(|name| name.starts_with("part-") && name.ends_with(".parquet")));
        assert_eq!(read::<Order>(out).unwrap(), orders(5000));
    }
}

#[test]
fn reading_resumes_within_a_row_group() {
    let (folder, job) = (tempdir().unwrap(), Job::new("write", Settings::default()));
    job.iter(orders(400)).write_to(Parquet::sink(folder.path().to_str().unwrap()).unwrap());
    job.run().unwrap();
    assert_eq!(Crashes::seeded(1).check(|job| job.read::<Order>(folder.path())).unwrap(), orders(400));
    let weights = Crashes::seeded(2)
        .check(|job| job.read::<BTreeMap<String, serde::de::IgnoredAny>>(SAMPLE).map(|row| row.len()));
    assert_eq!(weights.unwrap(), [10; 3]);
}

#[test]
fn what_parquet_cannot_hold_is_refused_before_any_checkpoint_has_it() {
    #[derive(Serialize, Deserialize)]
    struct Event {
        kind: Result<u8, String>,
    }
    assert!(Parquet::sink::<Event>("out").is_err() && Parquet::sink::<Value>("out").is_err());

    let (folder, job) = (tempdir().unwrap(), Job::new("write", Settings::default()));
    let fields = vec![arrow_schema::Field::new("n", arrow_schema::DataType::Int8, false).into()];
    let sink = Parquet::sink_with(folder.path().to_str().unwrap(), fields, |n: &i64, rows| rows.push((n,)));
    job.iter([1, 1000]).write_to(sink.unwrap());
    assert_eq!(job.run().unwrap_err().kind(), sluiceway::ErrorKind::BadRecord);
    assert_eq!(read::<(i8,)>(folder.path()).unwrap(), [(1,)]);
}
