//! The planner, from facts to steps, against a cluster in memory.

mod cases;
mod hooks;
mod laws;
mod world;
