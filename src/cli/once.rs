//! `weir once`: run a command only as the original, under a lease.

use std::time::Duration;

use clap::{ArgMatches, Args, Command, FromArgMatches};
use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::{
    child::Child,
    client::{Client, RETRY_PAUSE},
    exit::{self, Failure},
    flags::{self, Input},
    guarded::{self, Guarded, Signals, TARGET},
};
use crate::{
    dedup::{Claim, Confirm, Delete, Renew, View},
    input::FieldDoc,
    model::{DAY, Id, Span},
    service::Operation,
};

const PASSED_ON: [Signal; 6] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2];

#[derive(Args)]
struct Options {
    /// How soon after a crash another run may take over
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = flags::field::<Span<DAY>>)]
    lease: Span<DAY>,
    /// Keep the claim when the command fails, so that it is not tried again within the period
    #[arg(long)]
    keep_on_failure: bool,
    /// The exit status of a duplicate
    #[arg(long, value_name = "STATUS", default_value_t = 0)]
    duplicate_exit_code: u8,
}

fn fields() -> Vec<FieldDoc> {
    guarded::fields::<Claim>(&["period", "label"])
}

pub fn command() -> Command {
    Guarded::declare(Options::augment_args(Command::new("once")), &fields())
        .about("Run a command unless it has run, or is running, under this key")
}

pub async fn run(flags: &ArgMatches) -> Result<u8, Failure> {
    let options = Options::from_arg_matches(flags).map_err(anyhow::Error::from)?;
    let Guarded { client, input, program, arguments } = Guarded::read(&fields(), flags)?;
    let length =
        input.get::<Span<DAY>>("period").map_or(options.lease.0, |period| period.0.min(options.lease.0));

    let asked = Instant::now();
    let claim = input.clone().with("lease", length.as_secs_f64()).with_some("request_id");
    let reply = client.call(Claim::NAME, claim).await?;
    if reply["duplicate"] != false {
        let text = |name| reply[name].as_str().unwrap_or_default();
        let (key, owner, at) = (text("key"), text("originating_execution_id"), text("claimed_at"));
        return Err(Failure::new(
            options.duplicate_exit_code,
            format!("duplicate: {key} was claimed by {owner} at {at}"),
        ));
    }

    let lease = Lease {
        client,
        target: input.only(&TARGET),
        owner: reply["originating_execution_id"].clone(),
        length,
    };
    // A claim that took long to be answered may have little of its lease left.
    let renewed =
        if asked.elapsed() > length / 3 { lease.renew(Instant::now() + length).await? } else { asked };
    let mut signals = Signals::catch(&PASSED_ON)?;
    let status = match Child::spawn(&program, &arguments, length / 6) {
        Ok(mut child) => tokio::select! {
            status = child.wait(&mut signals) => status,
            lost = lease.keep(renewed) => {
                child.stop().await;
                return Err(Failure::new(lost.status, lost.message + ", so the command was stopped"));
            }
        },
        Err(failure) => Err(failure),
    };

    let keep = matches!(status, Ok(0)) || options.keep_on_failure && status.is_ok();
    let settle = lease.call(if keep { Confirm::NAME } else { Delete::NAME }, lease.owned());
    match timeout(length, settle).await {
        Ok(Ok(reply)) if reply["confirmed"] != false => status,
        _ if !matches!(status, Ok(0)) => status,
        _ => Err(Failure::new(
            exit::UNAVAILABLE,
            "the command succeeded, but its claim is not confirmed, so it may run again",
        )),
    }
}

struct Lease {
    client: Client,
    target: Input,
    owner: Value,
    length: Duration,
}

impl Lease {
    fn owned(&self) -> Input {
        self.target.clone().with("if_owner", &self.owner)
    }

    async fn call(&self, operation: &str, input: Input) -> Result<Value, Failure> {
        self.client.call(operation, input.with("request_id", Id::random())).await
    }

    /// Returns only when the lease is lost, or must be presumed so, with time left to stop the command.
    async fn keep(&self, mut renewed: Instant) -> Failure {
        loop {
            sleep_until(renewed + self.length / 3).await;
            match self.renew(renewed + self.length * 5 / 6).await {
                Ok(at) => renewed = at,
                Err(lost) => return lost,
            }
        }
    }

    /// Gives the time from which the renewed lease is sure to run.
    async fn renew(&self, deadline: Instant) -> Result<Instant, Failure> {
        loop {
            let asked = Instant::now();
            // One stalled attempt must not use up the time of all.
            match timeout_at(deadline.min(asked + self.length / 4), self.extend()).await {
                Ok(Ok(true)) => return Ok(asked),
                Ok(Ok(false)) => return Err(Failure::new(exit::TRY_LATER, "the lease was lost")),
                _ => sleep_until(deadline.min(asked + RETRY_PAUSE)).await,
            }
            if Instant::now() >= deadline {
                return Err(Failure::new(exit::UNAVAILABLE, "the lease could not be renewed"));
            }
        }
    }

    /// Tells whether the claim is still ours.
    async fn extend(&self) -> Result<bool, Failure> {
        let renewal = self.owned().with("lease", self.length.as_secs_f64());
        // The command may have confirmed the claim itself, by setting its metadata.
        Ok(self.call(Renew::NAME, renewal).await?["renewed"] == true
            || self.call(View::NAME, self.target.clone()).await?["originating_execution_id"] == self.owner)
    }
}
