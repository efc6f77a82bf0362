//! A mistake gets one line that names it, and an exit status.

use std::net::TcpListener;

use crate::harness::{Folder, Running, Workload, rows};

const GOOD: &str = r#"{"itemId":7,"behavior":"pv","eventTimeAction":1511658000000}"#;

#[test]
fn a_missing_input_is_named() {
    Folder::new().run("dedup --input news.jsonl").failure(&["news.jsonl", "no such file"]);
    Folder::new().run("dedup --input news/*.jsonl").failure(&["news/*.jsonl", "match"]);
}

#[test]
fn a_window_of_no_length_is_refused() {
    Folder::new().run("hot_items --size 0s").failure(&["size must not be zero"]);
    Folder::new().run("unique_visitors --slide 0ms").failure(&["slide must not be zero"]);
}

#[test]
fn a_wrong_flag_has_status_2() {
    for flag in ["--colour red", "--size soon", "--parallelism 0", "--delivery twice"] {
        let exit = Folder::new().run(&format!("hot_items {flag}"));
        assert_eq!((exit.status.code(), exit.stdout.as_str()), (Some(2), ""), "{}", exit.log);
        assert!(exit.log.lines().next().unwrap().contains(flag.split(' ').next().unwrap()), "{}", exit.log);
    }
}

#[test]
fn exactly_once_needs_checkpoints() {
    Folder::new().run("dedup --output out --delivery exactly-once").failure(&["--checkpoints"]);
}

#[test]
fn an_input_is_never_overwritten() {
    let folder = Folder::new();
    folder.write("in.jsonl", GOOD);
    std::os::unix::fs::symlink("in.jsonl", folder.path("link")).unwrap();
    std::fs::hard_link(folder.path("in.jsonl"), folder.path("twin")).unwrap();
    for output in ["--output in.jsonl", "--output ./in.jsonl", "--output link", "--output twin", "--rejects in.jsonl"] {
        folder.run(&format!("hot_items --input in.jsonl {output} --overwrite")).failure(&["is also the input"]);
    }
    let mut redirected = folder.command("hot_items --input - --output in.jsonl --overwrite");
    redirected.stdin(std::fs::File::open(folder.path("in.jsonl")).unwrap());
    Running::start(&mut redirected).wait().failure(&["is also the input"]);
    assert_eq!(folder.read("in.jsonl"), GOOD);
}

#[test]
fn places_that_cannot_work_are_named() {
    let folder = Folder::new();
    folder.run("dedup --output both/ --checkpoints both").failure(&["also the folder of the checkpoints"]);
    folder.run("dedup --output file:///out").failure(&["plain path"]);
    folder.run("dedup --output jdbc:mysql://127.0.0.1/shop").failure(&["without `jdbc:`"]);
    folder.run("matchmaking --left - --right -").failure(&["only once"]);
}

#[test]
fn a_job_that_failed_at_its_start_can_be_run_again() {
    let folder = Folder::new();
    let command = "hot_items --input in.jsonl --output out.jsonl.gz --checkpoints state --checkpoint-interval 1h";
    folder.write("in.jsonl", format!("oops\n{GOOD}"));
    folder.run(command).failure(&["line 1"]);
    folder.write("in.jsonl", GOOD);
    folder.run(command).success("1 read");
}

#[test]
fn an_output_that_holds_data_is_replaced_only_on_request() {
    let folder = Folder::new();
    folder.write("out", "precious");
    folder.run("dedup --output out").failure(&["out", "--overwrite"]);
    folder.run("dedup --input missing --output out --overwrite").failure(&["missing"]);
    assert_eq!(folder.read("out"), "precious");
    folder.run("dedup --output out --overwrite").success("finished");
    assert_eq!(folder.read("out"), folder.run("dedup").stdout);
}

#[test]
fn a_full_disk_is_named() {
    Folder::new().run("dedup --output /dev/full").failure(&["/dev/full", "disk is full"]);
}

#[test]
fn a_bad_record_is_named_by_file_line_field_and_cause() {
    let folder = Folder::new();
    folder.write("in.jsonl", [GOOD, GOOD, &GOOD.replace(":7", r#":"seven""#), GOOD].join("\n"));
    folder.write("in.csv", "ann,1,2,pv,1511658000\nbob,1,2,pv,noon\n");
    for flags in ["--parallelism 1", "--parallelism 3 --chunk-bytes 10", "--checkpoints state"] {
        folder.run(&format!("hot_items --input in.jsonl {flags}")).failure(&["in.jsonl", "line 3", "itemId", "seven"]);
    }
    folder.run("unique_visitors --input in.csv").failure(&["in.csv", "line 2", "timestamp", "noon"]);
}

#[test]
fn a_job_that_a_bad_record_stopped_goes_on_with_rejects() {
    let folder = Folder::new();
    let command = Workload::Dedup.in_files(&folder, 2000);
    let expected = folder.run(&command).success("finished").stdout;
    let mut lines = Workload::Dedup.records(1, 2000);
    lines.insert(1500, "oops".into());
    folder.write("input", lines.join("\n"));

    let command = format!("{command} --output out --checkpoints state --checkpoint-interval 1ms --chunk-bytes 200");
    for _ in 0..2 {
        folder.run(&command).failure(&["input", "line 1501"]);
    }
    folder.run(&format!("{command} --rejects rejects")).success("1 bad");
    assert!(folder.read("out") == expected);
    assert!(matches!(&rows(&folder.read("rejects"))[..], [reject] if reject.contains("oops")));
}

#[test]
#[cfg(not(all(feature = "kafka", feature = "mysql", feature = "postgres", feature = "pulsar", feature = "rabbitmq")))]
fn a_uri_whose_feature_is_off_names_it() {
    for (built, feature, flag) in [
        (cfg!(feature = "kafka"), "`kafka` feature", "--input kafka://127.0.0.1:PORT/topic"),
        (cfg!(feature = "pulsar"), "`pulsar` feature", "--input pulsar://127.0.0.1:PORT/public/default/topic"),
        (cfg!(feature = "rabbitmq"), "`rabbitmq` feature", "--output amqp://127.0.0.1:PORT/%2f?queue=q"),
        (cfg!(feature = "mysql"), "`mysql` feature", "--output mysql://127.0.0.1:PORT/shop?table=t"),
        (cfg!(feature = "postgres"), "`postgres` feature", "--output postgres://127.0.0.1:PORT/shop?table=t"),
        (cfg!(feature = "s3"), "`s3` feature", "--checkpoints s3://sluiceway/state"),
    ] {
        if !built {
            Folder::new().run(&format!("dedup {}", flag.replace("PORT", &closed_port()))).failure(&[feature]);
        }
    }
}

#[test]
fn no_message_shows_a_password() {
    let (folder, port) = (Folder::new(), closed_port());
    let jobs = [
        "--input kafka://me:hunter2@127.0.0.1:PORT/topic",
        "--input kafka://127.0.0.1:PORT/topic?sasl.password=hunter2&until=never",
        "--input pulsar://127.0.0.1:PORT/public/default/topic?token=hunter2",
        "--input mysql://me:hunter2@127.0.0.1:PORT/shop?table=t",
        "--output amqp://me:hunter2@127.0.0.1:PORT/%2f?queue=q",
        "--output mysql://me:hunter2@127.0.0.1:PORT/shop?table=t",
        "--output mysql://me:hunter2@127.0.0.1:no-port/shop?table=t",
        "--output postgres://127.0.0.1:PORT/shop?table=t&password=hunter2",
        "--rejects postgres://me:hunter2@127.0.0.1:PORT/shop?table=t",
        "--output jdbc:mysql://me:hunter2@127.0.0.1:PORT/shop?table=t",
        "--output mysql:/me:hunter2@127.0.0.1:PORT/shop?table=t",
        "--output mysql//me:hunter2@127.0.0.1:PORT/shop?table=t",
        "--output gopher://me:hunter2@127.0.0.1:PORT/",
        "--checkpoints s3://me:hunter2@bucket/state",
        "--checkpoints ftp://me:hunter2@127.0.0.1:PORT/state",
    ]
    .map(|flag| folder.start(&format!("dedup {}", flag.replace("PORT", &port))));
    for job in jobs {
        let log = job.wait().failure(&[]).log;
        assert!(!log.contains("hunter2"), "{log}");
    }
}

fn closed_port() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string()
}
