//! Releases that a pipeline can leave unattended.

mod chaos;
mod faults;
mod fencing;
mod history;
mod homes;
mod locking;
mod ordering;
mod overtaking;
mod process;
mod readiness;
mod recovery;
mod rollback;
mod swept_jobs;
mod values;
