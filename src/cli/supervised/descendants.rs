//! Finds and stops every process that a command started.
//!
//! On Linux a subreaper inherits the orphans below it, so a new group, a new session or a double fork
//! hides nothing from it. Other systems know only the command's process group.

use std::{collections::HashMap, fs, time::Duration};

use nix::{
    sys::{
        signal::{Signal, kill},
        wait::{WaitPidFlag, waitpid},
    },
    unistd::Pid,
};
use tokio::time::{Instant, sleep};

const LOOK_AGAIN: Duration = Duration::from_millis(20);

pub struct Descendants {
    /// Children from before the command, such as the `tee` of a shell's `> >(tee log)`.
    strangers: Vec<Pid>,
    /// The command or its group, as `kill` takes it.
    addressee: Option<Pid>,
    /// When SIGKILL is due, once SIGTERM has been sent.
    kill_at: Option<Instant>,
}

impl Descendants {
    /// Call it before the command starts.
    pub fn adopt() -> anyhow::Result<Self> {
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_child_subreaper(true)?;
        let strangers = children_by_parent().remove(&Pid::this()).unwrap_or_default();
        Ok(Self { strangers, addressee: None, kill_at: None })
    }

    pub fn known_as(&mut self, addressee: Pid) {
        self.addressee = Some(addressee);
    }

    /// Clears away orphans that have exited, which would otherwise pile up during a long command.
    pub fn reap_all_but(&self, command: Pid) {
        for child in children_by_parent().remove(&Pid::this()).unwrap_or_default() {
            if child != command {
                let _ = waitpid(child, Some(WaitPidFlag::WNOHANG));
            }
        }
    }

    /// Sends SIGTERM, and SIGKILL after `grace`. It returns only when all are gone, and is safe to cancel.
    pub async fn stop(&mut self, grace: Duration) {
        loop {
            while waitpid(None, Some(WaitPidFlag::WNOHANG)).is_ok_and(|status| status.pid().is_some()) {}
            let remaining = self.remaining();
            if remaining.is_empty() {
                return;
            }
            let send = |signal| remaining.iter().for_each(|&pid| _ = kill(pid, signal));
            match self.kill_at {
                None => {
                    send(Signal::SIGTERM);
                    // A suspended process could not act on it.
                    send(Signal::SIGCONT);
                    self.kill_at = Some(Instant::now() + grace);
                }
                Some(due) if due <= Instant::now() => send(Signal::SIGKILL),
                Some(_) => {}
            }
            sleep(LOOK_AGAIN).await;
        }
    }

    /// Zombies count. A process that forks and exits while the list is read thus never leaves it empty.
    fn remaining(&self) -> Vec<Pid> {
        if !cfg!(target_os = "linux") {
            return Vec::from_iter(self.addressee.filter(|&addressee| kill(addressee, None).is_ok()));
        }
        let mut children = children_by_parent();
        let mut unvisited = children.remove(&Pid::this()).unwrap_or_default();
        unvisited.retain(|child| !self.strangers.contains(child));
        let mut found = Vec::new();
        while let Some(pid) = unvisited.pop() {
            unvisited.extend(children.remove(&pid).unwrap_or_default());
            found.push(pid);
        }
        found
    }
}

fn children_by_parent() -> HashMap<Pid, Vec<Pid>> {
    let mut children = HashMap::<Pid, Vec<Pid>>::new();
    let names = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.file_name());
    for pid in names.filter_map(|name| name.to_str()?.parse().ok().map(Pid::from_raw)) {
        if let Some(parent) = parent_of(pid) {
            children.entry(parent).or_default().push(pid);
        }
    }
    children
}

fn parent_of(pid: Pid) -> Option<Pid> {
    // The file reads `pid (name) state parent ...`, and the name may hold any byte.
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    stat.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok().map(Pid::from_raw)
}
