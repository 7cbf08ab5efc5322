// `deploy`: a Kubernetes deployer for jsonnet and YAML. `lib.rs` includes this file, so it can have no `//!` comment.

mod api;
mod cli;
mod cluster;
mod decode;
mod encode;
mod event;
mod execute;
mod external;
mod fetch;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod health;
mod history;
mod images;
mod jsonnet;
#[cfg(test)]
#[path = "../tests/lab/mod.rs"]
pub mod lab;
mod limits;
mod merge;
mod object;
mod parallel;
mod plan;
mod problem;
mod project;
mod registry;
mod report;
mod run;
mod schema;
mod source;
mod state;
mod survey;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    decode::hide_caught_panics();
    cli::main()
}
