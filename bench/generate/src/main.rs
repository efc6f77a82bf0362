//! `generate KIND ROWS SEED SHAPE`: a seeded input on standard output. Event time runs at 10,000 records a second.

mod random;

use std::io::{self, BufWriter, Write};

use crate::random::Random;

const USAGE: &str = "usage: generate actions|behavior|news|ids|left|right|readings ROWS SEED \
                     usual|one-key|distinct-keys|wide|nested";
const START_MILLIS: u64 = 1_511_658_000_000;
const NESTED: &str =
    r#","context":{"page":{"path":["home","shoes","running"],"referrer":{"site":"example.com","rank":3}}}"#;

fn main() -> io::Result<()> {
    let args: Vec<String> = std::env::args().collect();
    let [_, kind, rows, seed, shape] = &args[..] else { panic!("{USAGE}") };
    let (rows, seed) = (rows.parse().expect(USAGE), seed.parse().expect(USAGE));
    let (keys, extra) = match shape.as_str() {
        "usual" => (Keys::Usual, String::new()),
        "one-key" => (Keys::One, String::new()),
        "distinct-keys" => (Keys::Distinct, String::new()),
        "wide" => (Keys::Usual, format!(r#","note":"{}""#, "Nothing of note here. ".repeat(88))),
        "nested" => (Keys::Usual, NESTED.to_owned()),
        _ => panic!("{USAGE}"),
    };
    let write_row = match kind.as_str() {
        "actions" => Generator::action,
        "behavior" => Generator::visit,
        "news" => Generator::article,
        "ids" => Generator::id,
        "left" => Generator::left,
        "right" => Generator::right,
        "readings" => Generator::reading,
        _ => panic!("{USAGE}"),
    };
    let random = Random(kind.bytes().fold(seed, |hash: u64, byte| hash.wrapping_mul(131).wrapping_add(byte.into())));
    let mut generator = Generator { random, seed, keys, extra, row: 0, articles: 0 };
    let mut out = BufWriter::with_capacity(1 << 20, io::stdout().lock());
    while generator.row < rows {
        write_row(&mut generator, &mut out)?;
        generator.row += 1;
    }
    out.flush()
}

type Out = BufWriter<io::StdoutLock<'static>>;

enum Keys {
    Usual,
    One,
    Distinct,
}

struct Generator {
    random: Random,
    seed: u64,
    keys: Keys,
    /// Further members for each JSON record.
    extra: String,
    row: u64,
    articles: u64,
}

impl Generator {
    fn now(&self) -> u64 {
        START_MILLIS + self.row / 10
    }

    fn key(&self, usual: u64) -> u64 {
        match self.keys {
            Keys::Usual => usual,
            Keys::One => 1_234_567,
            Keys::Distinct => self.row,
        }
    }

    /// The mix of the public Taobao click log.
    fn behavior(&mut self) -> &'static str {
        match self.random.below(1000) {
            0..895 => "pv",
            895..950 => "cart",
            950..980 => "fav",
            _ => "buy",
        }
    }

    fn action(&mut self, out: &mut Out) -> io::Result<()> {
        // The popular items drift, so that the ranking changes from window to window.
        let item = (self.random.zipf(1_000_000) + self.row / 200_000) * 7919 % 5_000_000;
        let (user, behavior) = (self.random.below(1_000_000), self.behavior());
        let (time, category) = (self.now() - self.random.below(2500), item % 9439);
        write!(out, r#"{{"behavior":"{behavior}","categoryId":{category},"eventTimeAction":{time},"#)?;
        writeln!(out, r#""itemId":{},"userId":{user}{}}}"#, self.key(item), self.extra)
    }

    fn visit(&mut self, out: &mut Out) -> io::Result<()> {
        let item = self.random.zipf(1_000_000) * 7919 % 5_000_000;
        let (user, behavior) = (self.random.below(1_000_000), self.behavior());
        writeln!(out, "{},{item},{},{behavior},{}", self.key(user), item % 9439, self.now() / 1000)
    }

    /// One record in four is new; the others repeat any earlier article.
    fn article(&mut self, out: &mut Out) -> io::Result<()> {
        let fresh = self.articles == 0 || self.random.below(4) == 0;
        self.articles += u64::from(fresh);
        let usual = if fresh { self.articles - 1 } else { self.random.below(self.articles) };
        let id = self.key(usual);
        let mut article = Random(id.wrapping_mul(0xD134_2543_DE82_EF95) ^ self.seed);
        let (high, low, page, change) = (article.next(), article.next(), article.next() >> 1, article.below(900));
        write!(out, r#"{{"uuid": "{high:016x}{low:016x}", "#)?;
        write!(out, r#""title": "第{id}号成长混合基金今日净值变动{}.{:02}% 敬请留意", "#, change / 100, change % 100)?;
        write!(out, r#""url": "http://news.example.com/item/{page}/","#)?;
        writeln!(out, r#""ctime": {}, "utime": 0{}}}"#, self.now() / 1000, self.extra)
    }

    /// Articles with nothing but an id. Every eleventh repeats any earlier one.
    fn id(&mut self, out: &mut Out) -> io::Result<()> {
        let fresh = self.row % 11 < 10;
        self.articles += u64::from(fresh);
        let id = if fresh { self.articles - 1 } else { self.random.below(self.articles) };
        let mut article = Random(id.wrapping_mul(0xD134_2543_DE82_EF95) ^ self.seed);
        writeln!(out, r#"{{"uuid":"{:016x}{:016x}"}}"#, article.next(), article.next())
    }

    fn left(&mut self, out: &mut Out) -> io::Result<()> {
        self.person(out, 'L', "")
    }

    fn right(&mut self, out: &mut Out) -> io::Result<()> {
        self.person(out, 'R', r#""intro":"likes to travel","#)
    }

    fn person(&mut self, out: &mut Out, side: char, intro: &str) -> io::Result<()> {
        let usual = self.random.below(100_000);
        // Distinct hobbies differ between the sides too, so that everyone waits for a timer.
        let hobby =
            if matches!(self.keys, Keys::Distinct) { 2 * self.row + u64::from(side == 'R') } else { self.key(usual) };
        write!(out, r#"{{"name":"{side}{}","hobby":"hobby-{hobby}",{intro}"#, self.row)?;
        writeln!(out, r#""time":{}{}}}"#, self.now(), self.extra)
    }

    fn reading(&mut self, out: &mut Out) -> io::Result<()> {
        let (device, var1, var2) = (self.random.below(100_000), self.random.unit() * 100.0, self.random.unit() * 100.0);
        write!(out, r#"{{"deviceId":{},"timestamp":{},"#, self.key(device), self.now())?;
        writeln!(out, r#""data":{{"var1":{var1:?},"var2":{var2:?}}}{}}}"#, self.extra)
    }
}
