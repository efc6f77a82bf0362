//! An example as several processes.

use std::process::Command;

use super::ports::free_addresses;
use super::{Exit, Folder, Running};

pub(crate) struct Cluster<'a> {
    folder: &'a Folder,
    line: String,
    pub(crate) hosts: Vec<String>,
}

impl<'a> Cluster<'a> {
    pub(crate) const SECRET: &'static str = "the secret of the tests";

    pub(crate) fn new(folder: &'a Folder, line: &str, processes: usize) -> Self {
        Self { folder, line: line.to_owned(), hosts: free_addresses(processes) }
    }

    pub(crate) fn command(&self, process: usize) -> Command {
        let mut command =
            self.folder.command(&format!("{} --hosts {} --process {process}", self.line, self.hosts.join(",")));
        command.env("SLUICEWAY_CLUSTER_SECRET", Self::SECRET);
        command
    }

    pub(crate) fn start(&self, process: usize) -> Running {
        Running::start(&mut self.command(process))
    }

    pub(crate) fn start_all(&self) -> Vec<Running> {
        (0..self.hosts.len()).map(|process| self.start(process)).collect()
    }

    /// Waits for all to end well, with these words and the same counts, and gives how process 0 did.
    #[track_caller]
    pub(crate) fn success(processes: Vec<Running>, words: &str) -> Exit {
        let mut exits: Vec<_> = processes.into_iter().map(|process| process.wait().success(words)).collect();
        assert!(exits[1..].iter().all(|exit| exit.counts() == exits[0].counts() && exit.stdout.is_empty()));
        exits.swap_remove(0)
    }

    /// How messages call a process.
    pub(crate) fn name(&self, process: usize) -> String {
        format!("process {process} ({})", self.hosts[process])
    }
}
