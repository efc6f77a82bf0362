//! How much memory the process may have.

use std::fs::read_to_string;
use std::path::Path;
use std::sync::LazyLock;

/// The lesser of the machine's memory and its container's limit, where the system tells.
pub(super) static CEILING: LazyLock<Option<u64>> = LazyLock::new(|| ceiling(Path::new("/")));

fn ceiling(root: &Path) -> Option<u64> {
    let read = |path: &str| read_to_string(root.join(path)).unwrap_or_default();
    let machine = read("proc/meminfo").lines().find_map(|line| {
        let kib: u64 = line.strip_prefix("MemTotal:")?.trim().strip_suffix(" kB")?.parse().ok()?;
        Some(kib << 10)
    });
    read("proc/self/cgroup").lines().filter_map(|line| group_limit(root, line)).chain(machine).min()
}

/// Every group above ours limits us too. In a container only the top one may be visible.
fn group_limit(root: &Path, line: &str) -> Option<u64> {
    let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
    let (mount, file) = match controllers {
        "" => ("sys/fs/cgroup", "memory.max"),
        _ if controllers.split(',').any(|name| name == "memory") => ("sys/fs/cgroup/memory", "memory.limit_in_bytes"),
        _ => return None,
    };
    let limit = |group| read_to_string(root.join(mount).join(group).join(file)).ok()?.trim().parse().ok();
    Path::new(group).ancestors().filter_map(limit).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ceiling_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            std::fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(path), text).unwrap();
        }
        ceiling(root.path())
    }

    #[test]
    fn the_tightest_limit_counts() {
        let machine = ("proc/meminfo", "MemTotal:       8 kB\nMemFree:        1 kB\n");
        let (version_2, unlimited) =
            (("proc/self/cgroup", "0::/pod/job\n"), ("sys/fs/cgroup/pod/job/memory.max", "max\n"));
        let version_1 = ("proc/self/cgroup", "5:cpu:/\n4:memory:/docker/unseen\n0::/\n");
        assert_eq!(ceiling_with(&[]), None);
        assert_eq!(ceiling_with(&[machine, version_2, unlimited]), Some(8192));
        assert_eq!(
            ceiling_with(&[machine, version_2, unlimited, ("sys/fs/cgroup/pod/memory.max", "700\n")]),
            Some(700)
        );
        assert_eq!(ceiling_with(&[machine, version_1, ("sys/fs/cgroup/memory/memory.limit_in_bytes", "9\n")]), Some(9));
    }
}
