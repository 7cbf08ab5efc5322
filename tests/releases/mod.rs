//! Releases that a pipeline can leave unattended.

mod chaos;
mod faults;
mod history;
mod locking;
mod ordering;
mod readiness;
mod rollback;
