//! Three hosts on a network of their own, which are killed, frozen and cut off in turn.

use std::fs::File;
use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::harness::{Cluster, Folder, Running, Workload, pause_up_to};

const HOSTS: usize = 3;
const FAULTS: usize = 30;
const HELPING: usize = 200;
const LIMIT: Duration = Duration::from_secs(5);

/// A namespace for each host, and one more for the bridge between them. None has a way out.
struct Network {
    prefix: String,
}

impl Network {
    fn new() -> Self {
        let network = Self { prefix: format!("sluiceway-{}", std::process::id()) };
        let hub = network.name(HOSTS);
        ip(&format!("netns add {hub}"));
        ip(&format!("-n {hub} link add name switch up type bridge"));
        for host in 0..HOSTS {
            let name = network.name(host);
            ip(&format!("netns add {name}"));
            ip(&format!("-n {hub} link add name port{host} up type veth peer name eth0 netns {name}"));
            ip(&format!("-n {name} address add {}/24 dev eth0", Self::address(host)));
            ["lo", "eth0"].iter().for_each(|device| ip(&format!("-n {name} link set dev {device} up")));
            network.plug(host, true);
        }
        network
    }

    fn name(&self, host: usize) -> String {
        format!("{}-{host}", self.prefix)
    }

    fn address(host: usize) -> String {
        format!("10.77.0.{}", host + 1)
    }

    /// Off the bridge, a host's packets vanish and nothing tells it so.
    fn plug(&self, host: usize, on: bool) {
        ip(&format!(
            "-n {} link set dev port{host} {}",
            self.name(HOSTS),
            if on { "master switch" } else { "nomaster" }
        ));
    }

    fn start(&self, host: usize, command: &Command) -> Running {
        let mut inside = Command::new("ip");
        inside.args(["netns", "exec", &self.name(host)]).arg(command.get_program()).args(command.get_args());
        Running::start(
            inside.current_dir(command.get_current_dir().unwrap()).env("SLUICEWAY_CLUSTER_SECRET", Cluster::SECRET),
        )
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        (0..=HOSTS).for_each(|host| drop(Command::new("ip").args(["netns", "delete", &self.name(host)]).status()));
    }
}

#[track_caller]
fn ip(arguments: &str) {
    let status = Command::new("ip").args(arguments.split(' ')).status().expect("iproute2 is not installed");
    assert!(status.success(), "`ip {arguments}` failed; it needs root");
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Freeze,
    Partition,
}

#[test]
#[ignore = "needs root and iproute2"]
fn thirty_faults_lose_nothing_and_each_heals_in_seconds() {
    let (network, folder, mut random) = (Network::new(), Folder::new(), fastrand::Rng::with_seed(30));
    let records = Workload::Dedup.records(1, ((2 * FAULTS + 1) * HELPING) as u64);
    let (mut helpings, mut input) = (records.chunks(HELPING), File::create(folder.path("input")).unwrap());
    let mut feed = || input.write_all((helpings.next().unwrap().join("\n") + "\n").as_bytes()).unwrap();
    let undisturbed = || folder.run("dedup --by-title --input input").success("finished").stdout;

    let line =
        "dedup --by-title --input input --follow --output out --checkpoints state --parallelism 2 --chunk-bytes 500";
    let mut cluster = Cluster::new(&folder, line, HOSTS);
    cluster.hosts = (0..HOSTS).map(|host| format!("{}:7100", Network::address(host))).collect();
    let start = |host| network.start(host, &cluster.command(host));
    let mut processes: Vec<_> = (0..HOSTS).map(start).collect();
    feed();
    let mut expected = undisturbed();
    processes[0].until("the first output", || folder.size("out") == expected.len() as u64);

    for nth in 0..FAULTS {
        let (victim, fault) = (nth % HOSTS, [Fault::Kill, Fault::Freeze, Fault::Partition][nth / HOSTS % 3]);
        let said: Vec<_> = processes.iter().map(|process| process.log().len()).collect();
        feed();
        pause_up_to([20, 1100][nth % 2], &mut random);
        let struck = Instant::now();
        match fault {
            Fault::Kill => processes[victim].child.kill().unwrap(),
            Fault::Freeze => processes[victim].signal("STOP"),
            Fault::Partition => network.plug(victim, false),
        }
        feed();
        expected = undisturbed();
        // The second time round, the repair comes before a silence is noticed.
        if nth / 9 == 1 {
            pause_up_to(2800, &mut random);
        } else {
            for other in (0..HOSTS).filter(|&other| other != victim) {
                processes[other].until_it_says_after(said[other], &format!("lost {}", cluster.name(victim)));
            }
            assert!(struck.elapsed() < LIMIT, "fault {nth} was noticed only after {:?}", struck.elapsed());
        }

        let repaired = Instant::now();
        match fault {
            Fault::Kill => processes[victim] = processes[victim].child.wait().map(|_| start(victim)).unwrap(),
            Fault::Freeze => processes[victim].signal("CONT"),
            Fault::Partition => network.plug(victim, true),
        }
        processes[0].until("the output catches up", || folder.size("out") >= expected.len() as u64);
        let (down, healing) = (repaired - struck, repaired.elapsed());
        println!("{fault:?} of process {victim} for {down:.1?}: the output caught up {healing:.2?} after the repair");
        assert!(healing < LIMIT, "{}", processes[0].log());
        assert!(folder.read("out") == expected, "rows were lost or doubled");
    }
    processes[1].signal("TERM");
    Cluster::success(processes, &format!("{} read, {} written", records.len(), expected.lines().count()));
}
