//! Why an expression has no value.

use std::{
    fmt,
    io::{Cursor, Write},
    panic::{AssertUnwindSafe, catch_unwind},
};

use cel::ExecutionError;

pub type Outcome<T> = Result<T, Fault>;

/// Continues a sentence about whatever holds the expression.
#[derive(Clone, Debug)]
pub struct Complaint {
    pub problem: String,
    pub fix: String,
}

impl Complaint {
    pub fn new(problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { problem: problem.into(), fix: fix.into() }
    }
}

impl fmt::Display for Complaint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.problem, self.fix)
    }
}

#[derive(Debug)]
pub enum Fault {
    /// An object lacks the member of this name.
    Missing(String),
    Failed(String),
    Library(Box<ExecutionError>),
    /// Ends the evaluation, whereas CEL lets `a || true` and `a.?b` pass over the other faults.
    Refused(Complaint),
}

impl Fault {
    pub fn refused(problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::Refused(Complaint::new(problem, fix))
    }

    pub fn complaint(self) -> Complaint {
        let cause = match self {
            Self::Refused(complaint) => return complaint,
            Self::Missing(name) => {
                let problem = format!("needs `{name}`, which is missing or null");
                return Complaint::new(problem, "Send that field, or give it a default.");
            }
            Self::Failed(cause) => cause,
            Self::Library(error) => beginning(&error),
        };
        Complaint::new(format!("has an expression that fails: {cause}"), "Check the types of what it reads.")
    }
}

/// The first 200 bytes of a library's message, which may quote a whole input. The rest is never formatted.
pub fn beginning(message: &impl fmt::Display) -> String {
    let mut buffer = Cursor::new([0; 200]);
    _ = write!(buffer, "{message}");
    String::from_utf8_lossy(&buffer.get_ref()[..buffer.position() as usize]).into_owned()
}

/// A panic in the CEL library must cost one caller a 400, and no more.
pub fn contained<T>(work: impl FnOnce() -> T) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(work))
        .map_err(|_| Fault::refused("has an expression that cannot be evaluated", "Simplify it."))
}
