//! `deploy`: a Kubernetes deployer for jsonnet and YAML.

mod cli;
mod encode;
mod object;
mod problem;
mod registry;
mod report;
mod source;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
