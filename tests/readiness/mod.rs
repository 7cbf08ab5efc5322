//! The readiness rules, against what the real controllers report.

mod node;
