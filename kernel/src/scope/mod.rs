//! Structured concurrency: subtasks that share a fate, values that they inherit, and a thread-per-task executor.
//!
//! ```
//! use hata::scope::{ScopeError, ScopedValue, TaskScope};
//! use hata::thread::{self, Interrupted};
//! use hata::time::Duration;
//!
//! static REQUEST: ScopedValue<u32> = ScopedValue::new();
//!
//! fn look_up(table: u32) -> Result<u32, Interrupted> {
//!     thread::sleep(Duration::from_millis(1))?;
//!     Ok(table + REQUEST.get())
//! }
//!
//! let page: Result<_, ScopeError<Interrupted>> = REQUEST.bind(7, || {
//!     TaskScope::all().timeout(Duration::from_secs(60)).run(|scope| {
//!         let user = scope.fork(|| look_up(100));
//!         let order = scope.fork(|| look_up(200)); // a failure of either cancels the other
//!         Ok((user.join()?, order.join()?))
//!     })
//! });
//! assert_eq!(page.unwrap(), (107, 207));
//! ```

#![deny(unsafe_code)]

mod error;
mod executor;
mod policy;
mod task_scope;
mod value;

pub use error::ScopeError;
pub use executor::{Executor, Task, TaskError, TaskState};
pub use policy::{All, Any, Each, Judge, Outcome, Policy, Until};
pub use task_scope::{Subtask, TaskScope, Tasks};
pub(crate) use value::Bindings;
pub use value::ScopedValue;
