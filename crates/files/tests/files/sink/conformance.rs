macro_rules! suites {
    ($($module:ident: $name:literal,)*) => {$(
        mod $module {
            sluiceway_conformance::sink_tests!(crate::sink::Place::new($name).part_size(20_000));
        }
    )*};
}

suites! {
    file: "out.jsonl",
    gzip_file: "out.jsonl.gz",
    zstd_file: "out.jsonl.zst",
    folder: "out/",
    zstd_folder: "out.zst/",
}
