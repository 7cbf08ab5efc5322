//! `deploy`: a Kubernetes deployer for jsonnet and YAML.

mod cli;
mod object;
mod problem;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
