//! An example as a process, in a temporary folder.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::{NamedTempFile, TempDir};

const PATIENCE: Duration = Duration::from_secs(120);

/// The program that Cargo built beside this test.
pub(crate) fn example(name: &str) -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let path = test.ancestors().nth(2).unwrap().join("examples").join(name);
    assert!(path.is_file(), "{} is missing; build the examples, with the features of this test", path.display());
    path
}

/// Where jobs run. Their paths are relative to it.
pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// The text of a file, or of a folder's parts.
    pub(crate) fn read(&self, name: &str) -> String {
        self.files_of(name).iter().map(|file| fs::read_to_string(file).unwrap()).collect()
    }

    /// The bytes in a file, or in a folder's parts.
    pub(crate) fn size(&self, name: &str) -> u64 {
        self.files_of(name).iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
    }

    fn files_of(&self, name: &str) -> Vec<PathBuf> {
        if name.ends_with('/') { self.list(name, |name| name.starts_with("part-")) } else { vec![self.path(name)] }
    }

    /// The chosen entries of a folder, in order of name.
    pub(crate) fn list(&self, folder: &str, choose: impl Fn(&str) -> bool) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten().flatten();
        let chosen = entries.filter(|entry| choose(&entry.file_name().to_string_lossy()));
        let mut paths: Vec<_> = chosen.map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }

    /// An example's name and its arguments, with spaces between.
    pub(crate) fn command(&self, line: &str) -> Command {
        let (name, arguments) = line.split_once(' ').unwrap_or((line, ""));
        self.command_for(&example(name), arguments)
    }

    /// Its environment holds only what leads to the local S3 server.
    pub(crate) fn command_for(&self, program: &Path, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(&self.0).stdin(Stdio::null()).env_clear().envs([
            ("AWS_ENDPOINT_URL", "http://127.0.0.1:8333"),
            ("AWS_ALLOW_HTTP", "true"),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ACCESS_KEY_ID", "sluiceway"),
            ("AWS_SECRET_ACCESS_KEY", "sluiceway"),
        ]);
        command
    }

    pub(crate) fn start(&self, line: &str) -> Running {
        Running::start(&mut self.command(line))
    }

    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> Exit {
        self.start(line).wait()
    }
}

/// Dropping it kills the process.
pub(crate) struct Running {
    pub(crate) child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self::start_with(command, Stdio::from)
    }

    /// With a standard output of the caller's choice, in place of the file that would capture it.
    pub(crate) fn start_with(command: &mut Command, output: impl FnOnce(File) -> Stdio) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let child = command.stdout(output(stdout.reopen().unwrap())).stderr(stderr.reopen().unwrap()).spawn().unwrap();
        Self { child, stdout, stderr }
    }

    /// What it has written to standard error so far.
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    /// Waits for the condition, or else for the job's end, and says whether the condition came first.
    #[track_caller]
    pub(crate) fn runs_until(&mut self, what: &str, mut condition: impl FnMut() -> bool) -> bool {
        let started = Instant::now();
        while self.child.try_wait().unwrap().is_none() {
            if condition() {
                return true;
            }
            assert!(started.elapsed() < PATIENCE, "waited in vain for {what}; the job said:\n{}", self.log());
            thread::sleep(Duration::from_millis(1) + started.elapsed() / 20);
        }
        false
    }

    /// Waits for the condition, which the job must live to see.
    #[track_caller]
    pub(crate) fn until(&mut self, what: &str, condition: impl FnMut() -> bool) {
        assert!(self.runs_until(what, condition), "the job ended before {what}:\n{}", self.log());
    }

    #[track_caller]
    pub(crate) fn until_it_says(&mut self, words: &str) {
        self.until_it_says_after(0, words);
    }

    /// Passes over so many bytes of its log.
    #[track_caller]
    pub(crate) fn until_it_says_after(&mut self, said: usize, words: &str) {
        let log = self.stderr.path().to_owned();
        self.until(words, || fs::read_to_string(&log).unwrap()[said..].contains(words));
    }

    /// Sends a signal such as `TERM`.
    #[track_caller]
    pub(crate) fn signal(&self, signal: &str) {
        let kill = format!("kill -{signal} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Sends a signal, and waits for the job's end.
    #[track_caller]
    pub(crate) fn stop(self, signal: &str) -> Exit {
        self.signal(signal);
        self.wait()
    }

    #[track_caller]
    pub(crate) fn kill(mut self) -> Exit {
        self.child.kill().unwrap();
        self.wait()
    }

    #[track_caller]
    pub(crate) fn wait(mut self) -> Exit {
        self.runs_until("its end", || false);
        Exit { status: self.child.wait().unwrap(), stdout: fs::read_to_string(&self.stdout).unwrap(), log: self.log() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

pub(crate) struct Exit {
    pub(crate) status: ExitStatus,
    pub(crate) stdout: String,
    pub(crate) log: String,
}

impl Exit {
    pub(crate) fn was_killed(&self) -> bool {
        self.status.signal() == Some(9)
    }

    /// Asserts that it ended well, and said these words.
    #[track_caller]
    pub(crate) fn success(self, words: &str) -> Self {
        assert!(self.status.success() && self.log.contains(words), "{}, without {words:?}:\n{}", self.status, self.log);
        self
    }

    /// Asserts that it ended with status 1, and one line of error that has all these words.
    #[track_caller]
    pub(crate) fn failure(self, words: &[&str]) -> Self {
        let is_remark = |line: &&str| line.starts_with("note: ") || line.starts_with("warning: ");
        let lines: Vec<_> = self.log.lines().filter(|line| !is_remark(line)).collect();
        let says_so = |line: &str| line.starts_with("error: ") && words.iter().all(|words| line.contains(words));
        assert!(
            self.status.code() == Some(1) && matches!(lines[..], [line] if says_so(line)),
            "expected one line of error with {words:?}, but got {}:\n{}",
            self.status,
            self.log
        );
        self
    }

    /// The end of the closing summary, such as `10 read, 4 written`.
    pub(crate) fn counts(&self) -> &str {
        self.log.trim_end().rsplit_once(": ").map_or("", |(_, counts)| counts)
    }

    /// The rows on standard output.
    #[track_caller]
    pub(crate) fn rows(&self) -> Vec<String> {
        super::rows(&self.stdout)
    }
}
