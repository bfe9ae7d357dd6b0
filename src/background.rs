//! Tasks that work behind the requests. One that dies is started again, so no replica looks healthy while idle.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

/// Keeps a task that fails at once from taking a core.
const RESTART_PAUSE: Duration = Duration::from_millis(100);

/// Stops the task when it is dropped.
pub type Task = AbortOnDropHandle<()>;

/// Runs what `start` gives until it returns, and calls `start` again after each panic.
pub fn supervise<F>(task: &'static str, mut start: impl FnMut() -> F + Send + 'static) -> Task
where
    F: Future<Output = ()> + Send,
{
    AbortOnDropHandle::new(tokio::spawn(async move {
        while AssertUnwindSafe(start()).catch_unwind().await.is_err() {
            tracing::error!(task, "a background task died; starting it again");
            sleep(RESTART_PAUSE).await;
        }
    }))
}

#[cfg(test)]
mod tests {
    #[tokio::test]
    async fn a_task_is_started_again_after_each_panic_and_not_after_it_returns() {
        let (report, mut starts) = tokio::sync::mpsc::unbounded_channel();
        let mut count = 0;
        let task = super::supervise("test", move || {
            count += 1;
            report.send(count).unwrap();
            async move { assert!(count > 2, "this start fails") }
        });
        task.await.unwrap();
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| starts.try_recv().ok())), [1, 2, 3]);
    }
}
