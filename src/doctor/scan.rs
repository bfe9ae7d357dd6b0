//! Goes over keys or members in steps that Redis barely notices.

use redis::{Cmd, FromRedisValue};

use crate::store::{Primary, keys};

pub const STEP: usize = 100;

/// A `SCAN` or `ZSCAN` in progress.
pub struct Scan {
    set: Option<String>,
    /// None once the end is reached.
    cursor: Option<u64>,
}

impl Scan {
    pub fn keys() -> Self {
        Self { set: None, cursor: Some(0) }
    }

    pub fn members(set: String) -> Self {
        Self { set: Some(set), cursor: Some(0) }
    }

    pub async fn next<T: FromRedisValue>(&mut self, primary: &Primary) -> redis::RedisResult<Option<Vec<T>>> {
        let Some(cursor) = self.cursor else {
            return Ok(None);
        };
        let mut command = Cmd::new();
        match &self.set {
            Some(set) => command.arg("ZSCAN").arg(set).arg(cursor),
            None => command.arg("SCAN").arg(cursor).arg("MATCH").arg(keys::TENANTS_PATTERN),
        };
        let (cursor, page): (u64, _) = primary.query(command.arg("COUNT").arg(STEP)).await?;
        self.cursor = (cursor != 0).then_some(cursor);
        Ok(Some(page))
    }
}
