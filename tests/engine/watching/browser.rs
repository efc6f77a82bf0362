//! The page as Chromium draws it. Its screenshots are left in Cargo's `target/tmp`.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use super::{Clicks, MARKUP, Page};
use crate::support::{Folder, assert_mentions, stop};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --no-proxy-server --window-size=1400,1000 --virtual-time-budget=1500 \
    --dump-dom";

/// The page's markup once its script has run.
fn open(page: &Page, screenshot: &str) -> String {
    let profile = Folder::new();
    let is_root = std::fs::metadata(profile.path("")).unwrap().uid() == 0;
    let output = Command::new("chromium")
        .args(FLAGS.split_whitespace())
        .args(is_root.then_some("--no-sandbox"))
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        .arg(format!("--user-data-dir={}", profile.path("")))
        .arg(format!("--screenshot={}/{screenshot}.png", env!("CARGO_TARGET_TMPDIR")))
        .arg(format!("http://{}/", page.0))
        .output()
        .expect("cannot run chromium");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs chromium"]
fn the_page_draws_the_job_names_what_it_waits_for_and_shows_markup_as_text() {
    let Clicks { topic, warehouse, page, job, _folder } = Clicks::start();
    topic.send(0, (0..500).map(|second| (second, if second == 499 { MARKUP } else { "home" })));
    topic.send(1, [(100, "cart")]);
    page.until_it_says(&["has stood at"]);
    let drawn = open(&page, "stalled");
    assert_mentions(&drawn, &["and waits for clicks, partition 1.", "<title>clicks &lt;b&gt; · Sluiceway</title>"]);
    assert_mentions(
        &drawn,
        &["&lt;script&gt;document.title='ran'&lt;/script&gt;&lt;img src=x&gt;", "write → warehouse"],
    );
    let count = |markup| drawn.matches(markup).count();
    assert_eq!([count("<script"), count("<img"), count("<b>")], [1, 0, 0]);
    assert_eq!([count(r#"class="box""#), count(r#"<path class="edge"#), count(r#"class="chart""#)], [6, 4, 6]);

    *warehouse.0.lock() = Some("the door is locked");
    topic.send(1, [(300, "cart")]);
    page.until_it_says(&["blocked for"]);
    let drawn = open(&page, "blocked");
    assert_mentions(&drawn, &["The job waits for the output warehouse, blocked for", "the door is locked"]);
    assert_eq!(drawn.matches("edge held").count(), 4);
    *warehouse.0.lock() = None;
    stop(job);
}
