//! Seeded sequences of runs, each checked against a model of what may go.

mod mistakes;
mod ownership;
