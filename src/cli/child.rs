//! The command that `once` runs. It must not outlive the lease that it runs under.

use std::{
    ffi::{OsStr, OsString},
    io::{IsTerminal, Write, stdin},
    os::unix::process::CommandExt,
    process::Stdio,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{
    process::Command,
    time::{sleep, timeout},
};

use super::{
    exit::{self, Failure},
    guarded::Signals,
};

/// A shell script that stops the command (`$1`, with `$2` seconds' grace) if `weir` is killed outright.
/// It notices by its standard input closing without the line that `weir` writes on a normal exit.
const WATCHDOG: &str = r#"
read -r _ && exit
kill -s TERM -- "$1"
left=$2
while [ $((left -= 1)) -ge 0 ]; do sleep 1; kill -s 0 -- "$1" || exit; done
kill -s KILL -- "$1"
"#;

pub struct Child {
    process: tokio::process::Child,
    /// The command's process group, so that its own children get signals too. On a terminal it stays in
    /// ours, or it could not read, and then this is the command alone.
    addressee: Pid,
    on_terminal: bool,
    /// Between SIGTERM and SIGKILL.
    grace: Duration,
    watchdog: std::process::Child,
}

impl Child {
    pub fn spawn(program: &OsStr, arguments: &[OsString], grace: Duration) -> Result<Self, Failure> {
        let on_terminal = stdin().is_terminal();
        let mut command = Command::new(program);
        if !on_terminal {
            command.process_group(0);
        }
        let process = command
            .args(arguments)
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| Failure::cannot_run(program, &error))?;
        let pid = process.id().expect("it has not been waited for").cast_signed();
        let addressee = Pid::from_raw(if on_terminal { pid } else { -pid });
        let watchdog = std::process::Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "sh", &addressee.to_string(), &grace.as_secs().max(1).to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map_err(|error| Failure::cannot_run("/bin/sh".as_ref(), &error))?;
        Ok(Self { process, addressee, on_terminal, grace, watchdog })
    }

    /// Passes signals on until the command ends, and gives its status.
    pub async fn wait(&mut self, signals: &mut Signals) -> Result<u8, Failure> {
        loop {
            tokio::select! {
                status = self.process.wait() => return Ok(exit::of(status.map_err(anyhow::Error::from)?)),
                signal = signals.next() => {
                    // The terminal has sent these to the command already.
                    if !(self.on_terminal && matches!(signal, Signal::SIGINT | Signal::SIGQUIT)) {
                        let _ = kill(self.addressee, signal);
                    }
                }
            }
        }
    }

    pub async fn stop(&mut self) {
        let _ = kill(self.addressee, Signal::SIGTERM);
        let all_gone = async {
            let _ = self.process.wait().await;
            // A shell dies at once, and may leave children that do not.
            while kill(self.addressee, None).is_ok() {
                sleep(Duration::from_millis(20)).await;
            }
        };
        if timeout(self.grace, all_gone).await.is_err() {
            let _ = kill(self.addressee, Signal::SIGKILL);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Some(mut all_clear) = self.watchdog.stdin.take() {
            let _ = all_clear.write_all(b"\n");
        }
        let _ = self.watchdog.wait();
    }
}
