//! What `weir doctor` says.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Ok,
    Repaired,
    /// Answers are right for now, or it cannot be seen whether they are.
    Warning,
    /// Weir refuses calls, or can answer them wrongly.
    Fault,
}

#[derive(Clone)]
pub struct Finding {
    pub level: Level,
    check: &'static str,
    /// What was seen and, unless all is well, what to change.
    message: String,
}

impl Level {
    pub fn of(self, check: &'static str, message: impl Into<String>) -> Finding {
        Finding { level: self, check, message: message.into() }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = match self.level {
            Level::Ok => "ok",
            Level::Repaired => "repaired",
            Level::Warning => "warning",
            Level::Fault => "FAULT",
        };
        // A message can quote what is stored in Redis, which must not steer the terminal.
        write!(f, "{level:9}{:15}{}", self.check, self.message.replace(char::is_control, " "))
    }
}
